import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import symnn
from symnn import catalogue


@pytest.mark.parametrize(("activation", "gain"), [("relu", 2), ("tanh", 1)])
@pytest.mark.parametrize("notation", ["standard", "theta"])
def test_weights_keep_the_signals_variance(activation, gain, notation):
    params = symnn.mlp([400, 200, 100], activation=activation, notation=notation).init()
    first, last = (array for array in params.values() if array.ndim == 2)
    assert first.std() == pytest.approx(math.sqrt(gain / 400), rel=0.02)
    assert last.std() == pytest.approx(math.sqrt(1 / 200), rel=0.02)


def test_the_fan_in_is_read_from_the_equations():
    turned = symnn.Model("y = x @ W", {"x": "I"}, {"W": "I K"})
    assert turned.init(I=400, K=25)["W"].std() == pytest.approx(1 / 20, rel=0.03)
    kernel = catalogue.get("conv2d").init(O=100, C=4, U=5, V=5)["w"]
    assert kernel.std() == pytest.approx(1 / 10, rel=0.03)
    assert catalogue.get("embedding").init(V=100, D=100)["W"].std() == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("notation", ["standard", "theta", "units"])
def test_sirens_ranges(notation):
    model = symnn.mlp([2, "H", "H", 50], task="implicit", notation=notation)
    weights = [array for array in model.init(H=256).values() if array.ndim == 2]
    for array, bound in zip(weights, [1 / 2, *[math.sqrt(6 / 256) / 30] * 2], strict=True):
        assert 0.98 * bound < array.max() <= bound
        assert 0.98 * bound < -array.min() <= bound


def test_gains_and_divisors_start_at_one_and_biases_off_zero():
    shapes = dict.fromkeys("wbs", "D")
    params = symnn.Model("y = w * tanh(x) + b + x / s", {"x": "D"}, shapes).init(D=9)
    assert_array_equal([params["w"], params["s"]], 1)
    assert params["b"].all()
    assert abs(params["b"]).max() <= 0.1


def test_rank_thresholds_start_in_order():
    assert (np.diff(symnn.mlp([2, 6], task="ordinal").init()["b"]) < 0).all()


def test_assumptions_are_met():
    model = symnn.Model(
        "y = A @ x + p + q + r",
        {"x": "D"},
        {"A": "D D", "p": "D", "q": "D", "r": ""},
        assume=["A == A.T", "p > 3", "0.5 < q < 0.6", "-1 > r"],
    )
    params = model.init(D=6)
    assert_array_equal(params["A"], params["A"].T)
    assert params["p"].min() > 3
    assert 0.5 < params["q"].min() < params["q"].max() < 0.6
    assert params["r"] < -1


def test_stated_rules():
    rules = {"A": "identity", "B": "uniform(1 / D)", "c": "-0.5", "d": "zeros"}
    shapes = {"A": "D D", "B": "D D", "c": "", "d": "D"}
    params = symnn.Model("y = A @ B @ d + c", params=shapes, init=rules).init(D=20)
    assert_array_equal(params["A"], np.eye(20))
    assert 0.04 < params["B"].max() <= 0.05
    assert params["c"] == -0.5
    assert not params["d"].any()


def test_the_seed_decides_the_values():
    model = symnn.mlp([3, 2])
    assert_array_equal(model.init(seed=5)["W1"], model.init(seed=5)["W1"])
    assert (model.init(seed=5)["W1"] != model.init(seed=6)["W1"]).all()


@pytest.mark.parametrize(
    ("init", "arguments", "message"),
    [
        ({}, {"I": 2}, r"W needs the size K, as in init\(K=4\)"),
        ({}, {"I": 2, "k": 3}, "Did you mean 'K'"),
        ({}, {"I": 2, "K": 0}, "the size K must be"),
        ({}, {"I": 2, "K": 2, "seed": -1}, "seed must be"),
        ({}, {"I": 10**6, "K": 10**6}, "at most"),
        ({"w": "ones"}, {"I": 2, "K": 2}, "Did you mean 'W'"),
        ({"W": "he"}, {"I": 2, "K": 2}, "Expected zeros"),
        ({"W": "normal(x)"}, {"I": 2, "K": 2}, "numbers and sizes"),
        ({"W": "1 / (I - 3)"}, {"I": 3, "K": 2}, "finite"),
    ],
)
def test_bad_calls(init, arguments, message):
    with pytest.raises(symnn.SymnnError, match=message):
        symnn.Model("y = W @ x", {"x": "I"}, {"W": "K I"}, init=init).init(**arguments)
