"""Each construct's value against NumPy, and each mistake's message."""

import numpy as np
import pytest

import symnn
from symnn.verify.oracle import Oracle, Point, floats

SIZES = {"I": 4, "J": 3, "T": 7, "B": 2}
SHAPES = {"u": "I", "v": "J", "x": "T", "W": "J I", "A": "I I", "S": "B J I", "c": ""}
random = np.random.default_rng(0)
ARRAYS = {n: random.normal(size=[SIZES[size] for size in s.split()]) for n, s in SHAPES.items()}
u, v, x, W, A, S, c = ARRAYS.values()


def value(equations):
    model = symnn.Model(equations, params=SHAPES)
    arrays = {tensor: ARRAYS[tensor.name] for tensor in model.system.params}
    point = Point({**SIZES, "batch_size()": 1}, arrays)
    return floats(Oracle(model.system.program, point).value(model.system.output))


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("y = W * u + c", W * u + c),
        ("y = v @ W @ u", v @ W @ u),
        ("y = S @ A @ W.T", S @ A @ W.T),
        ("y = v @ S + S.T @ v", v @ S * 2),
        ("y = u.T @ A @ u", u @ A @ u),
        ("y = v @ u.T", np.outer(v, u)),
        ("y = v @ (2 * u.T @ A)", np.outer(v, 2 * u @ A)),
        ("y = S - mean(S, axis=(0, -1), keepdims=True)", S - S.mean((0, -1), keepdims=True)),
        ("y = max(S, axis=1) + min(u)", S.max(1) + u.min()),
        ("y = max(u, 0) + min(u, c) + (u > 0)", np.maximum(u, 0) + np.minimum(u, c) + (u > 0)),
        ("y = softmax(W, axis=0)", np.exp(W) / np.exp(W).sum(0)),
        ("y[j, i] = softmax(W[j, i], j)", np.exp(W) / np.exp(W).sum(0)),
        ("y = norm(W) / sqrt(I) + pi", np.linalg.norm(W) / 2 + np.pi),
        (
            "y = tr(A) * det(A) * inv(A + eye(I))",
            A.trace() * np.linalg.det(A) * np.linalg.inv(A + np.eye(4)),
        ),
        ("y = pinv(W) @ diag(v)", np.linalg.pinv(W) @ np.diag(v)),
        ("y[i] = A[i, i] * i", np.diag(A) * np.arange(4)),
        ("y[t] = sum(v[k] * x[t + k], k)", np.correlate(x, v, "valid")),
        ("y[t] = sum(v[k] * x[t - k], k)", np.convolve(x, v, "valid")),
        ("y[t] = sum(v[k] * x[2*t + k], k)", np.correlate(x, v, "valid")[::2]),
        ("y[t < T] = sum(v[k] * x[t + k - 1], k)", np.correlate(x, v, "same")),
        ("y[t] = x[t + 1] - x[t]", np.diff(x)),
        ("y[t] = x[t] - x[t - 1]", np.diff(x)),
        ("y[t] = x[T - 1 - t]", x[::-1]),
        ("y[t] = max(x[2*t + a], a < 2)", x[:6].reshape(3, 2).max(1)),
        ("y[t] = x[t] + where(t >= 1, x[t - 1], 0)", x + np.r_[0, x[:-1]]),
        ("y = W[:, 1:] + W[-1, :-1] + sum(x[1::2])", W[:, 1:] + W[-1, :-1] + x[1::2].sum()),
        ("y = pad(W, 1, 2, axis=0, value=5)", np.pad(W, [(1, 2), (0, 0)], constant_values=5)),
        ("y = concat(with_bias(u), c, v)", np.r_[1, u, c, v]),
        ("y = reshape(flatten(S), B, I, J)", S.reshape(2, 4, 3)),
        ("y = reshape(W, I, J)", W.reshape(4, 3)),
        ("f(a, b) = a * b^2\ny = f(u, c)", u * c**2),
        ("initial(y) = 1\ny[t] = y[t - 1] + x[t]", 1 + np.cumsum(x)),
        ("initial(y) = 0\ny[t] = y[t + 1] + x[t]", np.cumsum(x[::-1])[::-1]),
        ("lambda = 2\ne = 3\nI = 5\ny = lambda * e * I * size(I)", 120),
        ("y = abs(c)**0.123456789", abs(c) ** 0.123456789),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_value(equations, expected):
    found = value(equations)
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("equations", "error", "words"),
    [
        ("y = w @ u", symnn.UnknownNameError, "Did you mean 'W'"),
        ("y = sigmod(u)", symnn.UnknownNameError, "Did you mean 'sigmoid'"),
        ("y = z\nz = u", symnn.UnknownNameError, "before line 2"),
        ("y = u(1 - u)", symnn.UnknownNameError, "not a function"),
        ("h[t] = h[t - 1] + x[t]", symnn.UnknownNameError, r"initial\(h\)"),
        ("y = u + v", symnn.ShapeError, "size I meets size J"),
        ("y = W @ v", symnn.ShapeError, "inner sizes"),
        ("y[j] = sum(W[i, j] * u[i], i)", symnn.ShapeError, "order of the subscripts"),
        ("y[j] = c", symnn.ShapeError, "range of the index j"),
        ("y = det(W)", symnn.ShapeError, "square"),
        ("y = sum(u, axis=1)", symnn.ShapeError, "axis 1"),
        ("y = u[i, j]", symnn.ShapeError, "too many"),
        ("y = A^-1", symnn.ModelError, "inv"),
        ("y = u\ny = v", symnn.ModelError, "line 2.*already"),
        ("y = u / 0", symnn.ModelError, "divides by zero"),
        ("y = sqrt(-2) * u", symnn.ModelError, "no real root"),
        ("y = grad(u)", symnn.ModelError, "diff"),
        ("y = sum(u, dim=0)", symnn.ModelError, "no keyword 'dim'"),
        ("y[i] = u[i / 2]", symnn.ModelError, "cannot be a subscript"),
        ("initial(h) = 0\nh[t] = h[t - 1] + h[t + 1] + x[t]", symnn.ModelError, "one side"),
        ("# nothing", symnn.ModelError, "at least one"),
        ("y = 9**9**9", symnn.LimitError, "digits"),
        ("y = (2 * u)**(10**9)", symnn.LimitError, "at most"),
        ("y = 2**(c + 10**30)", symnn.LimitError, "exponent"),
    ],
)
def test_mistake(equations, error, words):
    with pytest.raises(error, match=words):
        symnn.Model(equations, params=SHAPES)


@pytest.mark.parametrize("loss", ["E = e + sum(w**2)", "r = sum(w**2); F = e + r; E = F / 2"])
def test_a_penalty_must_say_how_often_it_counts(loss):
    with pytest.raises(symnn.ModelError, match="batch_sum or batch_mean"):
        symnn.Model(f"e = (w @ x)**2; {loss}", {"x": "I"}, {"w": "I"}, loss="E")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"params": {"u": "0"}}, "shape of u"),
        ({"params": {"u": "I", "u v": "I"}}, "not a name"),
        ({"params": {"u": "I"}, "inputs": {"u": "I"}}, "already"),
        ({"params": {"u": "I"}, "loss": "y"}, "must be a scalar"),
        ({"params": {"u": "I"}, "output": "Y"}, "Did you mean 'y'"),
        ({"params": {"u": "I"}, "assume": ["u"]}, "comparison"),
        ({"params": {"u": "I"}, "constants": {"k": "1"}}, "finite number"),
    ],
)
def test_bad_declaration(keywords, words):
    with pytest.raises(symnn.SymnnError, match=words):
        symnn.Model("y = 2 * u", **keywords)
