"""The pytest helpers, on functions written by hand in NumPy, PyTorch and JAX."""

import numpy as np
import pytest

import symnn
from symnn.testing import assert_formula, assert_matches
from tests.support import need_module

NET = symnn.mlp(["I", "H", "K"], task="multiclass", reduction="mean")
DIGITS = symnn.mlp([784, 256, 10], task="multiclass", reduction="mean")


def stable_softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def naive_softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)


def backprop(params, x, y, softmax=stable_softmax, cap=np.inf):
    z = x @ params["W1"].T + params["b1"]
    a = np.clip(z, 0, cap)
    d2 = (softmax(a @ params["W2"].T + params["b2"]) - y) / len(x)
    d1 = d2 @ params["W2"] * (z > 0)
    return {"W1": d1.T @ x, "b1": d1.sum(0), "W2": d2.T @ a, "b2": d2.sum(0)}


def altered(name, change):
    def function(params, x, y):
        grads = backprop(params, x, y)
        return grads | {name: change(grads[name], params, x)}

    return function


def failure(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_matches(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("model", [NET, DIGITS])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_right_code_passes(model, dtype):
    def function(params, x, y):
        cast = {name: array.astype(dtype) for name, array in params.items()}
        return backprop(cast, x.astype(dtype), y.astype(dtype))

    assert_matches(model, function)


@pytest.mark.parametrize("model", [NET, DIGITS])
@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("W1", lambda g, p, x: g.T, "grad(W1) is transposed"),
        ("W2", lambda g, p, x: -g, "grad(W2) has the wrong sign"),
        ("b1", lambda g, p, x: g * len(x), "grad(b1) is scaled by N"),
        ("b2", lambda g, p, x: g * 1.001, "grad(b2) is scaled by 1.001"),
        ("W1", lambda g, p, x: g + 0.1 * p["W1"], "grad(W1) is off by 0.1 * W1"),
        ("W2", lambda g, p, x: None, "grad(W2) is missing"),
        ("b2", lambda g, p, x: g**2, "grad(b2) differs in"),
    ],
)
def test_says_how_a_result_is_off(model, name, change, words):
    report = failure(model, altered(name, change))
    assert report.startswith(words)
    assert "overflow" not in report


def test_the_case_is_small_repeatable_and_runs():
    function = altered("W2", lambda g, p, x: -g)
    report = failure(DIGITS, function)
    assert report == failure(DIGITS, function)
    case = {"np": np}
    exec("if True:" + report.partition("A case to paste:")[2], case)
    assert max(array.size for array in case["params"].values()) < 40
    assert function(case["params"], case["x"], case["y"])["W2"].any()


def test_a_clip_that_small_inputs_hide_is_found():
    assert failure(NET, lambda p, x, y: backprop(p, x, y, cap=6)).startswith("grad(W")


def test_a_clip_is_found_in_a_wide_model_too():
    def clipped(params, x):
        return np.clip(x @ params["W"].T, 0, 6)

    wide = symnn.Model("y = relu(W @ x)", {"x": "784"}, {"W": "256 784"})
    with pytest.raises(AssertionError, match="differs"):
        assert_matches(wide, clipped, "forward")


def test_a_result_that_is_no_array_is_refused():
    with pytest.raises(symnn.SymnnError, match="an array for each of W1, b1"):
        assert_matches(symnn.mlp([3, 2]), lambda params, x, y: (0.5, dict(params)))


def test_overflow_is_reported_apart():
    def function(params, x, y):
        return backprop(params, x, y, softmax=naive_softmax)

    assert failure(NET, function).startswith("overflow on large inputs")
    assert_matches(NET, function, large=False)


def test_sizes_written_into_the_function():
    def function(params, x, y):
        return backprop(params, x.reshape(-1, 784), y)

    assert_matches(DIGITS, function)
    assert "sign" in failure(DIGITS, lambda p, x, y: {k: -g for k, g in function(p, x, y).items()})


def test_a_layer_takes_upstream_and_its_input_gradient_is_checked():
    layer = symnn.Model("y = w * abs(x)", {"x": "D"}, {"w": "D"})

    def backward(params, x, upstream, sign=np.sign):
        return {"w": (upstream * abs(x)).sum(0), "x": upstream * params["w"] * sign(x)}

    assert_matches(layer, backward)
    assert_matches(layer, lambda params, x: params["w"] * abs(x), "forward")
    wrong = failure(layer, lambda p, x, upstream: backward(p, x, upstream, np.ones_like))
    assert wrong.startswith("grad(x) differs")


def test_pytorch():
    torch = need_module("torch")

    def loss(params, x, y):
        hidden = torch.relu(torch.nn.functional.linear(x, params["W1"], params["b1"]))
        return torch.nn.functional.cross_entropy(hidden @ params["W2"].T + params["b2"], y)

    def grad(params, x, y):
        return torch.autograd.grad(loss(params, x, y), list(params.values()))

    assert_matches(NET, loss, "loss")
    assert_matches(NET, grad)
    assert "scaled by N" in failure(NET, lambda p, x, y: loss(p, x, y) * len(x), "loss")


def test_jax_in_float32():
    jax = need_module("jax")

    def loss(params, x, y):
        logits = jax.nn.relu(x @ params["W1"].T + params["b1"]) @ params["W2"].T + params["b2"]
        return -(y * jax.nn.log_softmax(logits)).sum() / len(x)

    assert_matches(NET, jax.jit(jax.grad(loss)))


def test_assert_formula():
    assert assert_formula(NET, "grad(z2) = (a2 - y) / batch_size()").verdict == "proved"
    with pytest.raises(AssertionError, match=r"correct: grad\(z2\) = \(a2 - y\) / batch_size"):
        assert_formula(NET, "grad(z2) = a2 - y")
    with pytest.raises(AssertionError, match="undecided"):
        assert_formula(NET, "dz2 = a2 - y")


def test_bad_arguments():
    with pytest.raises(symnn.ArgumentError, match="forward, loss, grad"):
        assert_matches(NET, backprop, "gradient")
    with pytest.raises(symnn.ArgumentError, match="symnn.Model"):
        assert_matches(backprop, NET)
