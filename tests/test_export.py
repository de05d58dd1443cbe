"""Exported layers, under the libraries' own gradient checks."""

import numpy as np
import pytest

import symnn
from symnn import catalogue
from tests.support import need_module

jax, torch = need_module("jax"), need_module("torch")
check_grads = need_module("jax.test_util").check_grads
SHAPES = {
    "layer_norm": {"x": (2, 3), "w": (3,), "b": (3,)},
    "causal_attention": {"Q": (3, 2), "K": (3, 2), "V": (3, 2)},
    "rnn": {"x": (2, 3, 2), "W": (2, 2), "U": (2, 2), "b": (2,)},
    "conv1d": {"x": (2, 2, 4), "w": (1, 2, 2), "b": (1,)},
}


def arrays_for(name):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in SHAPES[name].values()]


@pytest.mark.parametrize("name", SHAPES)
def test_torch_gradcheck(name):
    layer = catalogue.get(name).to_torch()
    assert issubclass(layer, torch.autograd.Function) and layer.arguments == tuple(SHAPES[name])
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays_for(name)]
    assert torch.autograd.gradcheck(layer.apply, tensors)
    assert torch.autograd.gradgradcheck(layer.apply, tensors)


@pytest.mark.parametrize("name", SHAPES)
def test_jax_check_grads(name):
    layer = catalogue.get(name).to_jax()
    assert isinstance(layer, jax.custom_vjp) and layer.arguments == tuple(SHAPES[name])
    with jax.enable_x64():
        check_grads(jax.jit(layer), arrays_for(name), order=2, modes=["rev"])


def test_a_torch_layer_among_torch_operations():
    layer = catalogue.get("layer_norm").to_torch()
    x, w, b = (torch.tensor(array, dtype=torch.float32) for array in arrays_for("layer_norm"))

    def ours(x):
        return layer.apply(x, w, b).relu_().square().sum()

    def theirs(x):
        return torch.nn.functional.layer_norm(x, (3,), w, b).relu().square().sum()

    expected = torch.func.grad(theirs)(x)
    torch.testing.assert_close(torch.autograd.grad(ours(x.requires_grad_()), x)[0], expected)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(ours))(x), expected)


def test_integer_inputs_have_no_gradient():
    model, tokens, table = catalogue.get("embedding"), np.array([2, 0, 2]), np.ones((3, 2))
    counts = [[1, 1], [0, 0], [2, 2]]
    weights = torch.tensor(table, requires_grad=True)
    model.to_torch().apply(torch.tensor(tokens), weights).sum().backward()
    assert weights.grad.tolist() == counts
    layer = model.to_jax()
    assert jax.grad(lambda w: layer(tokens, w).sum())(table).tolist() == counts


def test_a_model_with_a_loss_exports_its_output():
    model = symnn.mlp([2, 3], task="multiclass")
    layer, params, x = model.to_torch(), model.init(seed=0), np.array([[0.5, -1]])
    assert layer.arguments == ("x", "W1", "b1")
    output = layer.apply(*map(torch.tensor, (x, *params.values())))
    np.testing.assert_allclose(output, model.compile().forward(params, x))
    with pytest.raises(symnn.ArgumentError, match=r"takes 3 arrays \(x, W1, b1\), got 1"):
        layer.apply(torch.tensor(x))
