"""The JAX and PyTorch back ends, against the NumPy one and the libraries' own gradient checks."""

import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest

import symnn
from symnn import catalogue
from tests import models
from tests.support import ROOT, need_module

jax, torch = need_module("jax"), need_module("torch")
backends = pytest.mark.parametrize("backend", ["jax", "torch"])
OWN = {"jax": jax.Array, "torch": torch.Tensor}
LAYERS = ["conv2d", "max_pool2d", "gru", "multi_head_attention", "focal"]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def random_arrays(model, samples=2):
    """Parameters, and inputs by name. Every named size is 4, or what the model requires of it."""
    rng, system = np.random.default_rng(0), model.system
    sizes = dict.fromkeys(system.scope.sizes.values(), 4)
    for need in (need for need in system.scope.requirements if need.op == "=="):
        sizes[need.right] = need.left.subs(sizes)

    def draw(tensor):
        shape = [samples] * tensor.per_sample + [int(size.subs(sizes)) for size in tensor.shape]
        if tensor in system.scope.index_inputs:
            return rng.integers(0, 4, shape)
        return rng.uniform(-1, 1, shape) + (3 * np.eye(4) if shape == [4, 4] else 0)

    inputs = {tensor.name: draw(tensor) for tensor in system.inputs}
    inputs |= {"upstream": draw(system.output)} if system.loss is None else {}
    return {tensor.name: draw(tensor) for tensor in system.params}, inputs


def assert_same(actual, expected, rtol=1e-10):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(np.asarray(a), b, rtol, rtol, strict=True),
        actual,
        expected,
    )


@backends
@pytest.mark.parametrize("name", [*models.MODELS, *LAYERS])
def test_gradients_match_numpy(name, backend):
    model = models.model(name) if name in models.MODELS else catalogue.get(name)
    params, inputs = random_arrays(model)
    results = model.compile(backend).loss_and_grad(params, **inputs)
    assert all(isinstance(array, OWN[backend]) for array in jax.tree.leaves(results))
    assert_same(results, model.compile().loss_and_grad(params, **inputs))


def classifier(dtype=np.float64):
    model = symnn.mlp([4, 5, 3], activation="sigmoid", task="multiclass", reduction="mean", l2=0.1)
    params = {name: value.astype(dtype) for name, value in model.init(seed=0).items()}
    x = np.random.default_rng(1).normal(size=(8, 4)).astype(dtype)
    return model, params, x, np.arange(8) % 3


@backends
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_function(backend, dtype):
    model, params, x, labels = classifier(dtype)

    def results(f):
        return [
            f.forward(params, x[0]),
            f.loss(params, x, labels),
            f.hvp(params, params, x, labels),
            f.values(params, x, labels),
            f.predict(params, x),
        ]

    compiled = pickle.loads(pickle.dumps(model.compile(backend)))
    assert_same(results(compiled), results(model.compile()), 1e3 * np.finfo(dtype).eps)


@backends
def test_arguments_are_checked(backend):
    model, params, x, labels = classifier()
    f = model.compile(backend)
    with pytest.raises(symnn.ArgumentError, match="1-based"):
        f.loss(params, x, labels + 1)
    with pytest.raises(symnn.ShapeError, match="transposed"):
        f.loss(params | {"W1": params["W1"].T}, x, labels)
    with pytest.raises(symnn.ArgumentError, match="real numbers"):
        f.forward(params, ["a", "b", "c", "d"])


@backends
def test_tails_and_nan(backend):
    f = symnn.Model("y = sigmoid(x) + relu(-x - 50)", inputs={"x": "D"}).compile(backend)
    slopes = np.asarray(f.grad({}, [40.0, np.nan], upstream=[1.0, 1.0])["x"])
    np.testing.assert_allclose(slopes, [4.248354255291589e-18, np.nan], rtol=1e-12)


@backends
def test_a_missing_library_names_its_extra(backend, monkeypatch):
    monkeypatch.setitem(sys.modules, backend, None)
    monkeypatch.delitem(sys.modules, f"symnn.numeric.{backend}_backend", raising=False)
    model = classifier()[0]
    for call in (lambda: model.compile(backend), getattr(model, f"to_{backend}")):
        with pytest.raises(symnn.MissingDependencyError, match=rf"symnn\[{backend}\]"):
            call()


def test_a_bad_label_under_jit_gives_nan():
    model, params, x, labels = classifier()
    loss = jax.jit(model.compile("jax").loss)
    assert np.isfinite(loss(params, x, labels))
    assert np.isnan(loss(params, x, labels + 1)) and np.isnan(loss(params, x, labels - 1))


def test_jax_transformations_use_the_derived_gradient():
    model, params, x, labels = classifier()
    params = {name: 0 * value if name[-1] == "1" else value for name, value in params.items()}
    f, reference = model.compile("jax"), model.compile()
    expected = reference.grad(params, x, labels)
    assert_same(jax.jit(f.grad)(params, x, labels), expected)
    assert_same(jax.grad(f.loss)(params, x, labels), expected)
    assert_same(jax.vmap(f.forward, (None, 0))(params, x), reference.forward(params, x))
    along = jax.grad(lambda p: f.grad(p, x, labels)["W1"].sum())(params)
    vector = {name: (name == "W1") + 0 * value for name, value in params.items()}
    assert_same(along, reference.hvp(params, vector, x, labels))


@pytest.mark.parametrize("name", models.MODELS)
def test_autograd_through_the_gradient_gives_the_hessian_product(name):
    model = models.model(name)
    params, inputs = random_arrays(model)
    given = {key: torch.tensor(a, requires_grad=True) for key, a in params.items()}
    arrays = {key: torch.tensor(a, requires_grad=not params) for key, a in inputs.items()}
    gradients = model.compile("torch").grad(given, **arrays)
    sum(gradient.sum() for gradient in gradients.values()).backward()
    ones = {key: np.ones(gradient.shape) for key, gradient in gradients.items()}
    products = {key: (given | arrays)[key].grad for key in gradients}
    assert_same(products, model.compile().hvp(params, ones, **inputs))


def test_autograd_uses_the_derived_gradient():
    model, params, x, labels = classifier()
    params = {name: 0 * value if name[-1] == "1" else value for name, value in params.items()}
    tensors = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
    f, expected = model.compile("torch"), model.compile().grad(params, x, labels)
    f.loss(tensors, x, labels.astype(np.uint16)).backward()
    assert_same({name: tensor.grad for name, tensor in tensors.items()}, expected)
    stacked = {name: tensor[None] for name, tensor in tensors.items()}
    loss = torch.func.vmap(lambda each: f.loss(each, x, labels))(stacked)
    assert_same(torch.autograd.grad(loss, tensors["W1"])[0], expected["W1"])


@pytest.mark.parametrize("name", ["conv2d", "rnn", "embedding", "causal_attention"])
def test_torch_stays_on_the_arguments_device(name):
    model = catalogue.get(name)
    params, inputs = random_arrays(model)
    inputs = {key: torch.tensor(value, device="meta") for key, value in inputs.items()}
    gradients = model.compile("torch").grad(params, **inputs)
    assert {gradient.device.type for gradient in gradients.values()} == {"meta"}


def test_two_jax_processes_give_the_one_process_gradient(tmp_path):
    model, params, x, labels = classifier()
    model.save(tmp_path / "model.toml")
    np.savez(tmp_path / "arrays.npz", x=x, labels=labels, **params)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.numeric.sharded_worker", address, str(tmp_path)]
    workers = [subprocess.Popen([*command, str(rank)], cwd=ROOT) for rank in (0, 1)]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    expected = model.compile().loss_and_grad(params, x, labels)
    for rank in (0, 1):
        results = pickle.loads((tmp_path / f"{rank}.pickle").read_bytes())
        assert_same(results, [expected] * 4)
