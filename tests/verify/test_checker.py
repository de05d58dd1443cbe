"""Verdicts on textbook formulas, written here independently of what symnn derives."""

import numpy as np
import pytest

import symnn
from tests import models

SOFTMAX = models.model("softmax")
TANH = symnn.mlp(["I", "H", "H", "K"], activation="tanh", l2=0.3)
DIGITS = symnn.mlp([784, 256, 256, 10], task="multiclass", reduction="mean")
COURSE = symnn.mlp(
    [400, 25, 10], activation="sigmoid", task="multilabel", reduction="mean", l2=2, notation="theta"
)
MEAN = symnn.Model(
    "z = W @ x; E = mean((z - y)**2)", {"x": "784", "y": "10"}, {"W": "10 784"}, loss="E"
)
NORM = "g = grad(y) * w\ngrad(x) = r * (g - mean(g) - n * mean(g * n))"

TEXTBOOK = [
    (SOFTMAX, "grad(W) = outer(p - y, x)"),
    (SOFTMAX, "grad(W) = (softmax(W @ x + b) - y) @ x.T"),
    (SOFTMAX, "grad(W)[k, i] = (exp(z[k]) / sum(exp(z[j]), j) - y[k]) * x[i]"),
    (SOFTMAX, "diff(p, z) = diag(p) - outer(p, p)"),
    (SOFTMAX, "diff(p[i], z[j]) = p[i] * ((i == j) - p[j])"),
    (SOFTMAX, "grad(z) = grad(p) @ diff(p, z) = p * sum(y) - y = p - y"),
    (SOFTMAX, "d[k] = p[k] - y[k]\ngrad(b) = d = batch_sum(d)"),
    (SOFTMAX, "E == logsumexp(z) - y @ z"),
    (TANH, "grad(z1) = W2.T @ grad(z2) * (1 - a1**2) = grad(a1) / cosh(z1)**2"),
    (TANH, "grad(z1)[j] = tanh'(z1[j]) * sum(W2[k, j] * grad(z2)[k], k)"),
    (
        TANH,
        """d3 = 2 * (a3 - y)
        d2 = W3.T @ d3 * (1 - tanh(z2)**2)
        d1 = diag(1 - a1 * a1) @ W2.T @ d2
        grad(W1) = batch_sum(outer(d1, x)) + lambda * W1""",
    ),
    (DIGITS, "grad(W3) = batch_mean(outer(a3 - y, a2))"),
    (DIGITS, "grad(z1) = W2.T @ grad(z2) * (a1 > 0) = where(z1 >= 0, grad(a1), 0)"),
    (COURSE, "grad(z2) = (Theta2.T @ grad(z3))[1:] * a2 * (1 - a2)"),
    (COURSE, "grad(z2) = Theta2[:, 1:].T @ (a3 - y) * exp(-z2) / (1 + exp(-z2))**2 / batch_size()"),
    (COURSE, "grad(Theta2)[:, 0] = batch_mean(a3 - y)"),
    (
        COURSE,
        "grad(Theta2)[k, j] = batch_mean((a3[k] - y[k]) * with_bias(a2)[j])"
        " + (j > 0) * lambda / batch_size() * Theta2[k, j]",
    ),
    (MEAN, "grad(z) = 2 * (z - y) / 10 = 0.2 * (z - y) = (z - y) / 5"),
    (symnn.mlp([3, 4, 2], loss="huber"), "grad(z2) = max(-1, min(1, a2 - y))"),
    (symnn.mlp([3, 4, 2], loss="absolute"), "grad(z2) = sign(a2 - y)"),
    (symnn.mlp([3, 4, 2], activation="elu"), "grad(z1) = grad(a1) * where(z1 > 0, 1, a1 + 1)"),
    (
        symnn.mlp([3, 4, 2], activation="gelu"),
        "grad(z1) = grad(a1) * (0.5 + erf(z1 / sqrt(2)) / 2 + z1 * exp(-z1**2 / 2) / sqrt(2 * pi))",
    ),
    (symnn.mlp([2, 1], task="binary", polynomial=6), "grad(W1) = outer(a1 - y, phi)"),
    (
        models.model("sigmoid spelled out"),
        "grad(p) = (p - y) / (p * (1 - p))\ngrad(w) = (p - y) * x",
    ),
    (models.model("layer norm"), NORM),
    (models.model("layer norm by moments"), NORM),
    (models.model("batch norm"), NORM.replace("mean", "batch_mean")),
    (
        models.model("attention"),
        """grad(V) = P.T @ grad(O)
        grad(S) = P * (grad(P) - sum(grad(P) * P, axis=-1, keepdims=True))
        grad(Q) = grad(S) @ K / sqrt(D)""",
    ),
    (
        models.model("convolution against targets"),
        "grad(w)[k] = sum(2 * (y[t] - d[t]) * x[t + k], t)",
    ),
    (
        models.model("embedding"),
        "grad(W)[v] = sum((token[t] == v) * grad(h)[t] * (1 - h[t]**2), t)",
    ),
    (
        models.model("recurrence"),
        """grad(h)[t] = (t == T - 1) * 2 * h[t] + W.T @ grad(a)[t + 1]
        grad(W) = sum(outer(grad(h)[t] * (1 - h[t]**2), h[t - 1]), t)""",
    ),
    (models.model("Laplacian"), "diff(u, x) = W.T @ (v * cos(z))"),
    (models.model("symmetric"), "grad(x) = 2 * A @ x"),
    (
        symnn.Model("z = W @ x; E = sum(f(z))", {"x": "I"}, {"W": "K I"}, loss="E", functions="f"),
        "grad(W) = outer(f'(z), x)",
    ),
]


@pytest.mark.parametrize(
    ("model", "text"), TEXTBOOK, ids=lambda x: x[-40:] if isinstance(x, str) else ""
)
def test_textbook_formulas_are_proved(model, text):
    result = model.check(text)
    assert (result.verdict, result.line, result.correct) == ("proved", None, None), result


FREE = symnn.Model(
    "z = W @ x; p = softmax(z); E = -sum(y * log(p))", {"x": "I", "y": "K"}, {"W": "K I"}, loss="E"
)
QUADRATIC = symnn.Model("f = x @ A @ x", params={"A": "N N", "x": "N"}, loss="f")
REPAIRS = [
    (SOFTMAX, "grad(W) = outer(y - p, x)", "sign", "outer(p - y, x)"),
    (SOFTMAX, "grad(W) = outer(x, p - y)", "transpose", "outer(p - y, x)"),
    (SOFTMAX, "grad(W) = (p - y) * x", "shape", "outer(p - y, x)"),
    (SOFTMAX, "grad(W)[i, k] = grad(z)[k] * x[i]", "transpose", "grad(z)[i] * x[k]"),
    (SOFTMAX, "grad(b) = sum(p - y)", "shape", "p - y"),
    (SOFTMAX, "grad(W) = outer(p, x)", "missing term", "outer(p - y, x)"),
    (SOFTMAX, "grad(b) = batch_mean(p - y)", "factor", "batch_sum(p - y)"),
    (SOFTMAX, "grad(z) = (p - y) * p * (1 - p)", "other", "p - y"),
    (SOFTMAX, "grad(z) = (p - y) * p", "extra term", "p - y"),
    (SOFTMAX, "grad(W)[k, i] = (z[k] - y[k]) * x[i]", "wrong variable", "(p[k] - y[k]) * x[i]"),
    (SOFTMAX, "grad(z) = p - y + 1e-60", "extra term", "p - y"),
    (FREE, "grad(z) = p - y", "assumption", "p * sum(y) - y"),
    (QUADRATIC, "grad(x) = 2 * A @ x", "assumption", "(A + A.T) @ x"),
    (TANH, "grad(z3) = a3 - y", "factor", "2 * (a3 - y)"),
    (TANH, "grad(z1) = grad(a1)", "missing term", "grad(a1) * tanh'(z1)"),
    (TANH, "grad(a1) = W2 @ grad(z2)", "transpose", "W2.T @ grad(z2)"),
    (TANH, "grad(z1) = grad(a1) * (1 - a2**2)", "wrong variable", "grad(a1) * (1 - a1**2)"),
    (
        TANH,
        "grad(W1) = outer(grad(z1), x) + lambda * W1",
        "factor",
        "batch_sum(outer(grad(z1), x)) + lambda * W1",
    ),
    (DIGITS, "grad(z3) = a3 - y", "factor", "(a3 - y) / batch_size()"),
    (DIGITS, "grad(a1) = W2 @ grad(z2)", "transpose", "W2.T @ grad(z2)"),
    (DIGITS, "grad(z1) = grad(a1) * (a1 >= 0)", "wrong variable", "grad(a1) * (a1 > 0)"),
    (MEAN, "grad(z) = 2 * (z - y) / 784", "factor", "2 * (z - y) / 10"),
    (MEAN, "grad(z) = 0.2002 * (z - y)", "factor", "2 * (z - y) / 10"),
    (models.model("attention"), "grad(Q) = grad(S) @ K / D", "factor", "grad(S) @ K / sqrt(D)"),
    (
        models.model("recurrence"),
        "grad(W) = sum(outer(grad(a)[t], h[t]), t)",
        "wrong variable",
        "sum(outer(grad(a)[t], h[t - 1]), t)",
    ),
]


@pytest.mark.parametrize(
    ("model", "text", "mistake", "right"), REPAIRS, ids=lambda x: x if isinstance(x, str) else ""
)
def test_mistakes_are_named_and_repaired(model, text, mistake, right):
    result = model.check(text)
    assert (result.verdict, result.line, result.mistake) == ("wrong", 1, mistake)
    assert result.correct == f"{text.partition(' = ')[0]} = {right}"


def test_the_missing_assumption_is_named():
    assert FREE.check("grad(z) = p - y").assumption == "sum(y) == 1"
    assert "A == A.T" in str(QUADRATIC.check("grad(x) = 2 * A @ x"))


def test_a_counterexample_is_small_and_can_be_recomputed():
    case = MEAN.check("grad(W) = outer(z - y, x)").counterexample
    error = case["x"] @ case["W"].T - case["y"]
    assert case["W"].size <= 25 and len(case["x"]) > 1
    np.testing.assert_allclose(case.right, error.T @ case["x"])
    np.testing.assert_allclose(case.left, 2 / error.shape[1] * error.T @ case["x"])


def test_only_a_shared_gradient_is_summed():
    assert SOFTMAX.check("grad(b) = grad(z)") and SOFTMAX.check("diff(E, W) = grad(W)")
    assert not SOFTMAX.check("grad(z) = grad(b)")
    assert not models.model("batch norm").check("grad(x) = 0 * grad(r)")


def test_a_branch_counts_as_tried_only_where_it_can_show():
    assert not DIGITS.check("grad(z1) = grad(a1) * (z1 > 0) * (max(x) > -30)")
    assert not DIGITS.check("grad(W1) = outer(grad(z1), x) * (max(x) > -30)")


def test_binary_targets_take_both_values():
    equations = "p = sigmoid(w @ x); E = -y * log(p) - (1 - y) * log(1 - p)"
    model = symnn.Model(equations, {"x": "I", "y": ""}, {"w": "I"}, loss="E", assume="y**2 == y")
    assert model.check("grad(w) = where(y == 1, p - 1, p) * x")
    assert model.check("grad(w) = where(y == 1, p - 1, -p) * x").mistake == "sign"


def test_unequal_shapes_are_shown():
    assert SOFTMAX.check("grad(W) = p - y").shapes == ("(K, I)", "(K)")


def test_the_first_bad_line_is_found_though_the_last_is_right():
    result = SOFTMAX.check("grad(p) = -y / p\n\ngrad(z) = y - p\ngrad(b) = p - y")
    assert (result.line, [line.ok for line in result.claims]) == (3, [True, False, True])


def test_only_the_bad_link_of_a_chain_is_repaired():
    result = SOFTMAX.check("p + y = grad(z) = p * sum(y) - y")
    assert result.correct == "p - y = grad(z) = p * sum(y) - y"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing", "no claim"),
        ("dW = outer(p - y, x)", "grad(W)"),
        ("u = p\ngrad(b) = p - y", "u"),
    ],
)
def test_nothing_passes_unchecked(text, words):
    result = SOFTMAX.check(text)
    assert result.verdict == "undecided" and not result and words in result.message


def test_an_ill_shaped_helper_is_the_bad_line():
    result = SOFTMAX.check("d = p - x\ngrad(z) = d")
    assert (result.verdict, result.line, result.mistake) == ("wrong", 1, "shape")


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [("grad(b) = p - y\ngrad(W) = p $ y", 2, 13), ("grad(b) = q - y", 1, 11)],
)
def test_unreadable_text_raises_with_its_place(text, line, column):
    with pytest.raises(symnn.SymnnError) as caught:
        SOFTMAX.check(text)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("tanh(u) = 2*sigmoid(2*u) - 1", "proved"),
        ("softplus(u) - softplus(-u) = u", "proved"),
        ("(1 - tanh(u)**2) * cosh(u)**2 = 1", "proved"),
        ("y = x**3\ndiff(y, x) = 3*x**2", "proved"),
        ("f(u) = u * sigmoid(u)\nf'(v) = f(v) + sigmoid(v) * (1 - f(v))", "proved"),
        ("log(x*y) = log(x) + log(y)", "agrees"),
        ("sin(2*u) = 2*sin(u)*cos(u)", "agrees"),
        ("abs(u) * abs'(u) = u", "proved"),
        ("sqrt(u**2) = u", "wrong"),
        ("min(u, 6) = u", "wrong"),
        ("max(u, -5000) = u", "wrong"),
        ("relu(u) / u = 1", "wrong"),
        ("diff(u**3, u) = 3 * exp(2 * log(u))", "wrong"),
        ("sigmoid'(u) = sigmoid(u) * sigmoid(-u) * sign(20 - u)", "wrong"),
        ("sigmoid'(u) = max(sigmoid(u) * sigmoid(-u), 1e-30)", "wrong"),
        ("softplus(u) = where(u > 100, u, log(1 + exp(u)))", "wrong"),
        ("gelu(u) = u * (1 + tanh(sqrt(2/pi) * (u + 0.044715 * u**3))) / 2", "wrong"),
        ("sigmoid(u) = where(u > 1e6, 0, sigmoid(u))", "undecided"),
        ("log(-exp(u)) = u", "undecided"),
    ],
)
def test_scalar_identities(text, verdict):
    assert symnn.check(text).verdict == verdict


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_a_deep_network_hides_nothing(activation):
    model = symnn.mlp([64] * 41, activation=activation)
    claim = f"grad(z2) = W3.T @ grad(z3) * {activation}'(z2)"
    assert model.check(claim).verdict == "proved"
    assert model.check(f"{claim} * 1.001").mistake == "factor"


def test_a_proof_that_would_blow_up_falls_back_to_numbers():
    total = "(a + b + c + d + e + f + g + h)"
    assert (
        symnn.check(f"({total}**2 - 1)**20 = ({total} - 1)**20 * ({total} + 1)**20").verdict
        == "agrees"
    )
