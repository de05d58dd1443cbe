"""Each kind of node against plain NumPy, at the edges that random models do not reach."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

import symnn

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(1)
V, U, A = RNG.normal(size=6), RNG.normal(size=6), RNG.normal(size=(6, 6))
STEPS = np.arange(6)


def compiled(equations, wrt=None, **shapes):
    return symnn.Model(equations, params=shapes).compile(wrt=wrt)


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("y = diag(v) + diag(A)", np.diag(V) + np.diag(A)),
        ("y = tr(A @ A) + eye(D) @ v", np.trace(A @ A) + V),
        ("y = ones(D) * 2", np.full(6, 2.0)),
        ("y = (v > 0) + (u > 0) - (v > u) * (u > 0)", 1 * (V > 0) + (U > 0) - (V > U) * (U > 0)),
        ("y[t] = v[t] * 2**t / (t + 1)", V * 2.0**STEPS / (STEPS + 1)),
        ("y[t] = sum(where(s <= t, v[s], 0), s) + u[t]", V.cumsum() + U),
        ("y[t < D] = v[D - 1 - t]", V[::-1]),
        ("y[t < D] = v[t - 2] + u[t + 1]", np.r_[0, 0, V[:-2]] + np.r_[U[1:], 0]),
        ("y = reshape(A, 3, 12)", A.reshape(3, 12)),
        ("y = reshape(v, 2, 3).T", V.reshape(2, 3).T),
        ("y = v[-1] * A[0, 1:3]", V[-1] * A[0, 1:3]),
        ("y = max(A) + min(A, axis=0)", A.max() + A.min(0)),
        ("y = exp(1) * log(2 * pi) * v / sqrt(D)", math.e * math.log(2 * math.pi) * V / 6**0.5),
        ("y = v / (D - 1) + where(D > 3, 1, u)", V / 5 + 1),
        ("y = det(A) * inv(A) @ v", np.linalg.det(A) * np.linalg.solve(A, V)),
        ("y = pinv(A[:, :2])", np.linalg.pinv(A[:, :2])),
        (
            "initial(y) = 1\ny[t] = y[t - 1] * v[t] + t",
            list(itertools.accumulate(STEPS, lambda y, t: y * V[t] + t, initial=1))[1:],
        ),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_and_their_type(equation, expected, dtype):
    size = "6" if "reshape" in equation else "D"
    f = compiled(equation, v=size, u=size, A=f"{size} {size}")
    result = f.forward({"v": V.astype(dtype), "u": U.astype(dtype), "A": A.astype(dtype)})
    assert result.dtype == dtype
    np.testing.assert_allclose(result, expected, rtol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("length", [4, 40])
def test_a_tie_goes_to_the_first_maximum(length):
    x = np.zeros((2, length))
    x[0, 2:] = x[1, :] = 1
    gradient = compiled("y = max(x, axis=1)", x="2 L").grad({"x": x}, upstream=[1.0, 1.0])["x"]
    np.testing.assert_array_equal(gradient, np.eye(length)[[2, 0]])


def test_softmax_keeps_the_small_weights():
    f = compiled("y = log_softmax(z)\ns = logsumexp(z)\np = softmax(z)", z="K")
    assert f.values({"z": [40.0, 0]})["y"][0] == pytest.approx(
        -4.248354255291589e-18, rel=1e-14, abs=0
    )
    tied = f.values({"z": [-800.0, -800.0, -np.inf]})
    assert tied["p"].tolist() == [0.5, 0.5, 0]
    assert tied["s"] == pytest.approx(-800 + math.log(2), rel=1e-15)
    assert f.values({"z": [-np.inf, -np.inf]})["s"] == -np.inf
    assert np.isnan(f.forward({"z": [np.nan, 0]})).all()


@pytest.mark.parametrize("length", [3, 5000])
def test_the_branch_not_chosen_has_no_effect(length):
    x = np.resize([4.0, 0.0, -1.0], length)
    f = compiled("y = where(x > 0, sqrt(x), 2 * x)", x="L")
    np.testing.assert_array_equal(f.forward({"x": x}), np.resize([2, 0, -2], length))
    gradient = f.grad({"x": x}, upstream=np.ones(length))["x"]
    np.testing.assert_array_equal(gradient, np.resize([0.25, 2, 2], length))


def test_a_singular_matrix_is_refused_and_a_badly_scaled_one_is_not():
    f = compiled("y = inv(A)", A="D D")
    for singular in (np.zeros((3, 3)), np.arange(1.0, 10).reshape(3, 3) / 7):
        with pytest.raises(symnn.ArgumentError, match="singular"):
            f.forward({"A": singular})
    np.testing.assert_allclose(f.forward({"A": np.diag([1e-20, 1.0])}), np.diag([1e20, 1.0]))
    assert np.isnan(compiled("y = pinv(A)", A="D D").forward({"A": np.full((2, 2), np.nan)})).all()


def test_a_log_determinant_does_not_overflow():
    f = symnn.Model("E = log(det(A))", params={"A": "D D"}, loss="E").compile()
    loss, gradients = f.loss_and_grad({"A": 1e3 * np.eye(200)})
    assert loss == pytest.approx(200 * math.log(1e3))
    np.testing.assert_allclose(gradients["A"], 1e-3 * np.eye(200))


def test_monomials_come_in_their_stated_order():
    f = symnn.Model("y = monomials(x, 4)", {"x": "I"}).compile()
    choices = (c for k in range(1, 5) for c in itertools.combinations_with_replacement(V[:3], k))
    np.testing.assert_allclose(f.forward({}, V[:3]), list(map(math.prod, choices)))
    step = 1e-6 * U[:3]
    slope = (f.forward({}, V[:3] + step) - f.forward({}, V[:3] - step)).sum() / 2
    assert f.grad({}, V[:3], upstream=np.ones(34))["x"] @ step == pytest.approx(slope, rel=1e-7)


def test_repeated_indices_add_up():
    f = symnn.Model("h[t, d] = W[token[t], d]", {"token": "T"}, {"W": "V D"}).compile()
    gradient = f.grad({"W": A}, [[1, 1, 4], [4, 1, 0]], upstream=np.ones((2, 3, 6)))["W"]
    np.testing.assert_array_equal(gradient[:, 0], [1, 3, 0, 0, 2, 0])


@pytest.mark.parametrize(
    "equation",
    [
        "y = softmax(v)",
        "y = (v - mean(v)) / norm(v - mean(v))",
        "y = outer(v, u) @ v",
        "y = diag(v) @ u",
        "y[t] = sum((v[t] * u[s] + u[t] * v[s]) * u[s], s)",
    ],
)
def test_no_square_matrix_is_built(equation):
    f, length = compiled(equation, v="D", u="D"), 3000
    params = {"v": RNG.normal(size=length), "u": RNG.normal(size=length)}
    f.hvp(params, params, upstream=params["u"])
    tracemalloc.start()
    f.hvp(params, params, upstream=params["u"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < length**2


def test_work_on_parameters_alone_is_done_outside_the_blocks():
    f = symnn.Model("B = relu(A @ A.T)\ny = x @ B @ (A @ A)", {"x": "D"}, {"A": "D D"}).compile()
    np.testing.assert_allclose(f.forward({"A": A}, A), A @ np.maximum(A @ A.T, 0) @ A @ A)


def test_the_quick_float32_erfc_is_accurate_in_the_tail():
    x = np.linspace(-12, 12, 20_001, dtype=np.float32)
    expected = [u * math.erfc(-u / math.sqrt(2)) / 2 for u in x.tolist()]
    np.testing.assert_allclose(compiled("y = gelu(x)", x="L").forward({"x": x}), expected, 4e-5)


@pytest.mark.parametrize("length", [3, 5000])
@pytest.mark.parametrize(("name", "slopes"), [("abs", [1, 0, -1]), ("relu", [1, 0, 0])])
def test_slopes_at_kinks_and_at_nan(name, slopes, length):
    f, x = compiled(f"y = {name}(x)", x="L"), np.resize([1e-320, 0, -np.inf], length)
    expected = np.resize(slopes, length).astype(float)
    np.testing.assert_array_equal(f.grad({"x": x}, upstream=np.ones(length))["x"], expected)
    x[0] = expected[0] = np.nan
    np.testing.assert_array_equal(f.grad({"x": x}, upstream=np.ones(length))["x"], expected)


@pytest.mark.parametrize(
    ("choice", "value", "slope"),
    [
        (
            "where(abs(u - v) <= 2, (v - u)**2 / 2, 2 * abs(u - v) - 2)",
            lambda r: np.where(abs(r) <= 2, r**2 / 2, 2 * abs(r) - 2),
            lambda r: np.clip(r, -2, 2),
        ),
        (
            "where(abs(u - v) > 2, 4, (u - v)**2)",
            lambda r: np.minimum(r**2, 4),
            lambda r: np.where(abs(r) > 2, 0, 2 * r),
        ),
        (
            "where(abs(u - v) < 2, (u - v)**3, 8 * sign(u - v))",
            lambda r: np.clip(r, -2, 2) ** 3,
            lambda r: np.where(abs(r) < 2, 3 * r**2, 0),
        ),
        (  # it jumps at the edge
            "where(abs(u - v) < 2, (u - v)**2, abs(u - v))",
            lambda r: np.where(abs(r) < 2, r**2, abs(r)),
            lambda r: np.where(abs(r) < 2, 2 * r, np.sign(r)),
        ),
        (  # and this one on the left only
            "where(abs(u - v) < 2, u - v, abs(u - v))",
            lambda r: np.where(abs(r) < 2, r, abs(r)),
            lambda r: np.where(abs(r) < 2, 1, np.sign(r)),
        ),
    ],
)
def test_functions_that_change_at_a_magnitude(choice, value, slope):
    r = np.array([-np.inf, -5, -2, -1.5, 0, 1e-9, 0.5, 2, 2.5, 1e100])
    f, params = compiled(f"y = {choice}", u="D", v="D"), {"u": r, "v": np.zeros(len(r))}
    np.testing.assert_allclose(f.forward(params), value(r), 1e-15)
    gradients = f.grad(params, upstream=np.ones(len(r)))
    np.testing.assert_allclose([gradients["u"], -gradients["v"]], [slope(r)] * 2, 1e-15)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("y = A @ B.T @ C", {"A": "T R", "B": "L R", "C": "L R"}),
        ("y = A.T @ B @ C.T", {"A": "T R", "B": "T R", "C": "L R"}),
        ("y = A @ (B.T @ C)", {"A": "T R", "B": "T R", "C": "T R"}),
        ("y = A.T @ (B @ C.T) @ C", {"A": "T R", "B": "T R", "C": "L R"}),
    ],
)
def test_products_are_ordered_for_the_sizes_of_the_call(equation, shapes):
    params = {name: RNG.normal(size=(2000, 3)) for name in shapes}
    f, expected = compiled(equation, **shapes), eval(equation[4:], dict(params))
    np.testing.assert_allclose(f.forward(params), expected, atol=1e-7)
    f.grad(params, upstream=expected)
    tracemalloc.start()
    f.forward(params), f.grad(params, upstream=expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2  # an eighth of one 2000 x 2000 array
