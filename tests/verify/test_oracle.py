"""The oracle against published values and closed forms, and its points against their promises."""

import numpy as np
import pytest

import symnn
from symnn.equations.atoms import gradient_of
from symnn.verify.oracle import Oracle, Point, floats
from symnn.verify.points import Sampler
from symnn.verify.subject import subject_of


def gradient(model, name, sizes, **arrays):
    system = model.system
    values = {system.tensor(key): np.array(array) for key, array in arrays.items()}
    oracle = Oracle(Sampler(system.scope).plan, Point({"batch_size()": 1, **sizes}, values))
    return floats(oracle.value(gradient_of(system.tensor(name))))


@pytest.mark.parametrize(
    ("formula", "u", "slope"),
    [
        ("sigmoid(u)", 40, 4.248354255291589e-18),
        ("tanh(u)", 20, 1.699341702116636e-17),
        ("sigmoid'(u)", 40, -4.248354255291589e-18),
        ("diff(diff(u**5, u), u)", 2, 240),
        ("relu(u) + abs(u)", 0, 0),
        ("leaky_relu(u, 0.1)", 0, 1),
        ("relu(u)", 1e-100, 1),
    ],
)
def test_slopes_in_tails_and_on_kinks(formula, u, slope):
    model = symnn.Model(f"E = {formula}", params={"u": ""}, loss="E")
    assert gradient(model, "u", {}, u=float(u)) == pytest.approx(slope, rel=1e-14, abs=0)


def test_a_tie_goes_to_the_first_maximum():
    model = symnn.Model("E = max(u)", params={"u": "K"}, loss="E")
    assert gradient(model, "u", {"K": 3}, u=[1.0, 2.0, 2.0]).tolist() == [0, 1, 0]


def test_matrix_functions_match_numpy():
    model = symnn.Model(
        "E = log(det(X.T @ X)) + tr(inv(A))", params={"X": "M N", "A": "N N"}, loss="E"
    )
    rng = np.random.default_rng(0)
    arrays, sizes = {"X": rng.normal(size=(4, 3)), "A": rng.normal(size=(3, 3))}, {"M": 4, "N": 3}
    inverse = np.linalg.inv(arrays["A"])
    np.testing.assert_allclose(
        gradient(model, "X", sizes, **arrays), 2 * np.linalg.pinv(arrays["X"]).T
    )
    np.testing.assert_allclose(gradient(model, "A", sizes, **arrays), -(inverse @ inverse).T)


@pytest.mark.parametrize("seed", range(6))
def test_points_meet_assumptions_and_domains(seed):
    model = symnn.Model(
        "E = sum(y * log(u)) + v @ A @ Q @ v * sum(x)",
        {"y": "K", "u": "K", "x": "K"},
        {"A": "N N", "Q": "N N", "v": "N"},
        loss="E",
        assume=["sum(y) == 1", "y > 0", "A == A.T", "Q.T @ Q == eye(N)", "5 < x < 6"],
    )
    point = Sampler(model.system.scope, model.system.assumptions).point(seed)
    a = {tensor.name: floats(array) for tensor, array in point.values.items()}
    np.testing.assert_allclose(a["y"].sum(axis=1), 1)
    np.testing.assert_allclose(a["Q"].T @ a["Q"], np.eye(len(a["Q"])), atol=1e-14)
    assert (a["A"] == a["A"].T).all() and (a["y"] > 0).all() and (a["u"] > 0).all()
    assert (abs(a["x"] - 5.5) < 0.5).all() and len(a["x"]) > 1


@pytest.mark.parametrize(
    "model",
    [
        symnn.mlp([10_000, 10_000, 10_000, 10], notation="theta"),
        symnn.mlp([30, 100, 10], polynomial=2, task="ordinal"),
        symnn.mlp([30, 100, 10], fourier=10),
        symnn.Model("y = x[:64] * sigmoid(x[64:])", {"x": "128"}),
        symnn.Model("y = W @ flatten(x)", {"x": "28 28"}, {"W": "10 784"}),
        symnn.Model("y[t] = sum(w[k] * x[2*t + k], k)", {"x": "1000"}, {"w": "50"}),
    ],
)
def test_declared_sizes_are_shrunk(model):
    point = Sampler(subject_of(model.system).miniature.scope).point(0)
    assert max(array.size for array in point.values.values()) < 150


def test_contradictory_assumptions_decide_nothing():
    model = symnn.Model("y = x**2", {"x": "K"}, assume=["x > 1", "sum(x) == 1"])
    assert model.check("grad(x) = 2 * x * grad(y)").verdict == "undecided"


def test_a_mask_of_minus_a_billion_hides_nothing():
    model = symnn.Model("p[t, s] = softmax(where(s <= t, x[t, s], -1e9), s)", {"x": "T T"})
    claim = "grad(x) = p * (grad(p) - sum(grad(p) * p, axis=-1, keepdims=True))"
    assert model.check(claim.replace("grad(x) =", "grad(x)[t, s] = (s <= t) * (") + ")[t, s]")
    assert model.check(f"{claim} * 1.001").verdict == "wrong"
