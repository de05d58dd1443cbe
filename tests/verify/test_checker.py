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
    (SOFTMAX, "grad(W) = x @ (p - y).T", "transpose", "(p - y) @ x.T"),
    (SOFTMAX, "grad(W) = 0", "missing term", "outer(grad(z), x)"),
    (SOFTMAX, "p = softmax(W @ x)", "missing term", "softmax(W @ x + b)"),
    (SOFTMAX, "diff(z[i], W[j, k]) = x[k]", "missing term", "x[k] * (i == j)"),
    (SOFTMAX, "grad(W) = outer(p - y, max(min(x, 1000), -1000))", "extra term", "outer(p - y, x)"),
    (SOFTMAX, "grad(x)[i] = W[k, i] * grad(z)[k]", "missing term", "sum(W[k, i] * grad(z)[k], k)"),
    (COURSE, "grad(a2) = Theta2.T @ grad(z3)", "shape", "Theta2[:, 1:].T @ grad(z3)"),
    (
        COURSE,
        "grad(Theta2) = batch_sum(outer(grad(z3), with_bias(a2))) + 2 * Theta2 / batch_size()",
        "extra term",
        "batch_sum(outer(grad(z3), with_bias(a2))) + 2 * pad(Theta2[:, 1:], 1, 0) / batch_size()",
    ),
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
    result = SOFTMAX.check("d = p - x")
    assert (result.verdict, result.line, result.mistake) == ("wrong", 1, "shape")


def test_a_later_claim_repairs_an_ill_shaped_helper():
    result = SOFTMAX.check("d = p - y\ng = W @ d\nh = 2 * g\ngrad(x) = h / 2")
    assert (result.line, result.mistake, result.correct) == (2, "transpose", "g = W.T @ d")
    assert "g = W.T @ d" in result.claims[-1].message


@pytest.mark.parametrize(
    ("helper", "mistake", "mended"),
    [
        ("d = W2 @ grad(z2)", "transpose", "d = W2.T @ grad(z2)"),
        ("d = W2.T @ grad(z1)", "wrong variable", "d = W2.T @ grad(z2)"),
        ("d = -W2.T @ grad(z2)", "sign", "d = W2.T @ grad(z2)"),
        (
            "d[j] = sum(W2[j, k] * grad(z2)[k], k)",
            "transpose",
            "d[j] = sum(W2[k, j] * grad(z2)[k], k)",
        ),
    ],
)
def test_a_mistake_in_a_helper_is_named_there(helper, mistake, mended):
    result = TANH.check(f"{helper}\ngrad(z1)[i] = d[i] * (1 - a1[i]**2)")
    assert (result.verdict, result.line, result.mistake) == ("wrong", 2, mistake)
    assert f"line 1 should be {mended}." in result.message
    assert TANH.check(f"{helper}\n{result.correct}").claims[0].ok


def test_a_helper_that_a_right_claim_has_used_is_not_blamed():
    result = SOFTMAX.check("d = p - y\ngrad(z) = d\ngrad(b) = -d")
    assert result.correct == "grad(b) = d" and "line 1" not in result.message


@pytest.mark.parametrize(
    ("text", "mistake", "right"),
    [
        ("(a + b)**2 = a**2 + b**2", "missing term", "a**2 + b**2 + 2 * a * b"),
        ("exp(a + b) = exp(a) + exp(b)", "other", "exp(a) * exp(b)"),
        ("diff(x**3, x) = 2 * x", "other", "3 * x**2"),
    ],
)
def test_scalar_identities_are_repaired(text, mistake, right):
    result = symnn.check(text)
    assert (result.mistake, result.correct) == (mistake, f"{text.partition(' = ')[0]} = {right}")


def test_an_entry_of_a_jacobian_is_worked_out():
    result = SOFTMAX.check("diff(p[i], z[j]) = p[i] * (1 - p[j])")
    assert "i == j" in result.correct and SOFTMAX.check(result.correct)


def test_e_is_pointed_out_as_a_plain_name():
    assert "exp(...)" in symnn.check("diff(e**x, x) = e**x").message


CLIPPED = symnn.mlp([4, 6, 3], activation="min(max(u, 0), 6)", loss="huber")


@pytest.mark.parametrize(
    "text",
    [
        "grad(z1) = grad(a1) * (z1 > 0) * (z1 < 5.9)",
        "grad(z1) = grad(a1) * (z1 > 0) * (z1 < 6.00001)",
        "grad(z1) = grad(a1) * (z1 > 1e-9) * (z1 < 6)",
        "grad(z2) = where(abs(a2 - y) < 1.001, a2 - y, sign(a2 - y))",
    ],
)
def test_a_threshold_that_is_a_little_off_is_refuted(text):
    result = CLIPPED.check(text)
    assert result.verdict == "wrong" and result.assumption is None
    assert CLIPPED.check(result.correct).verdict == "proved"


WINDOW = symnn.Model(
    "y[t] = sum((s <= t) * (t - s < 9) * x[s] * w[s] * w[t], s)", {"x": "T"}, {"w": "T"}
)


@pytest.mark.parametrize(
    ("model", "text", "verdict"),
    [
        (DIGITS, "grad(b1)[j] = grad(z1)[j] * (j < 40)", "wrong"),
        (MEAN, "grad(x)[j] = sum(W[k, j] * grad(z)[k], k < 7)", "wrong"),
        (SOFTMAX, "grad(b) = (p - y) * (batch_size() < 8)", "wrong"),
        (SOFTMAX, "grad(b)[k] = (p[k] - y[k]) * (k < 3 * I)", "wrong"),
        (SOFTMAX, "grad(b)[k] = (p[k] - y[k]) * (k < 1000000)", "undecided"),
        (WINDOW, "y[t] = sum((s <= t) * x[s] * w[s] * w[t], s)", "wrong"),
    ],
)
def test_sizes_go_past_the_numbers_in_a_condition(model, text, verdict):
    assert model.check(text).verdict == verdict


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
        ("relu(u) = u * (u > 1e-6)", "wrong"),
        ("(sigmoid(u) > 0.5) = (u > 0.001)", "wrong"),
        ("(log(u) > 0) = (u > 1)", "agrees"),
        ("diff(u**3, u) = 3 * exp(2 * log(u))", "wrong"),
        ("sigmoid'(u) = sigmoid(u) * sigmoid(-u) * sign(20 - u)", "wrong"),
        ("sigmoid'(u) = max(sigmoid(u) * sigmoid(-u), 1e-30)", "wrong"),
        ("softplus(u) = where(u > 100, u, log(1 + exp(u)))", "wrong"),
        ("gelu(u) = u * (1 + tanh(sqrt(2/pi) * (u + 0.044715 * u**3))) / 2", "wrong"),
        ("sigmoid(u) = where(u > 1e6, 0, sigmoid(u))", "wrong"),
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


def test_the_declared_sizes_have_the_last_word():
    equations = "p = softmax(x); n = (p - mean(p)) / sqrt(mean(p**2) + 1); E = sum(n**3)"
    model = symnn.Model(equations, {"x": "9"}, loss="E")
    assert model.check(str(model.gradient("x")))  # it holds 3/9 as 1/3
    equations = "v = concat(x, x[::2], c); m[t] = max(v[2*t + a], a < 2); E = sum(m**3)"
    for size, verdict in (("9", True), ("8", True), ("10", False)):
        model = symnn.Model(equations, {"x": size}, {"c": ""}, loss="E")
        assert model.check("grad(c) = 0").ok == verdict  # c is dropped if it is the odd one out


def test_a_proof_that_would_blow_up_falls_back_to_numbers():
    total = "(a + b + c + d + e + f + g + h)"
    assert (
        symnn.check(f"({total}**2 - 1)**20 = ({total} - 1)**20 * ({total} + 1)**20").verdict
        == "agrees"
    )
