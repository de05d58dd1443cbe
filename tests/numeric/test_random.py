"""Random equations, in matrix and index form, against PyTorch's autograd."""

import numpy as np
import pytest

from symnn.numeric import batches
from tests.support import need_module

torch = need_module("torch")
RandomModel = need_module("tests.numeric.random_models").RandomModel


def assert_close(ours, theirs, what):
    expected = theirs.detach().numpy()
    assert ours.shape == expected.shape, what
    np.testing.assert_allclose(ours, expected, 0, 1e-9 * (1 + abs(expected).max()), err_msg=what)


@pytest.mark.parametrize("seed", range(48))
def test_values_gradients_and_hessian_products(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(batches, "BLOCK_BYTES", 1)
    case = RandomModel(seed)
    wrt = [name for name, array in case.arrays.items() if array.dtype == float]
    f, what = case.model.compile(wrt=wrt), repr(case.model)
    inputs = {name: case.arrays[name] for name in case.shapes["inputs"]}
    tensors = {k: torch.tensor(v, requires_grad=k in wrt) for k, v in case.arrays.items()}
    output = f.forward(case.arrays, **inputs)
    assert_close(output, case.output(tensors), what)

    if case.loss is None:
        inputs["upstream"] = case.rng.normal(size=output.shape)
    objective = case.objective(tensors, inputs.get("upstream"))
    variables = [tensors[name] for name in wrt]
    options = {"allow_unused": True, "materialize_grads": True}
    gradients = torch.autograd.grad(objective, variables, create_graph=True, **options)
    loss, ours = f.loss_and_grad(case.arrays, **inputs)
    assert_close(loss, objective, what)
    for name, gradient in zip(wrt, gradients, strict=True):
        assert_close(ours[name], gradient, f"grad({name}) of\n{what}")

    if seed % 3 == 0:
        vector = {name: case.rng.normal(size=case.arrays[name].shape) for name in wrt}
        slope = sum(
            (g * torch.tensor(vector[k])).sum() for k, g in zip(wrt, gradients, strict=True)
        )
        products = torch.autograd.grad(slope + 0 * objective, variables, **options)
        ours = f.hvp(case.arrays, vector, **inputs)
        for name, product in zip(wrt, products, strict=True):
            assert_close(ours[name], product, f"hvp[{name}] of\n{what}")
