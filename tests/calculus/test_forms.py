"""The derived formulas are the compact ones that textbooks and experts write."""

import pytest

import symnn
from symnn.calculus.cost import cost
from symnn.equations.lowering import lower_claim
from symnn.equations.parser import parse_expression
from tests.models import model

LAYER_NORM = "r * (grad(n) - mean(grad(n)) - n * mean(grad(n) * n))"


def assert_as_short(subject, derived, expert):
    """Right by the checker, and no longer than the expert's formula."""
    assert subject.check(str(derived)).ok
    left = str(derived).partition("=")[0]
    assert subject.check(f"{left} = {expert}").ok
    sides = (str(derived).partition("=")[2], expert)
    ours, theirs = lower_claim(
        subject.system.scope.copy(), list(map(parse_expression, sides))
    ).values
    assert cost(ours.expr) <= cost(theirs.expr), str(derived)


@pytest.mark.parametrize(
    ("name", "tensor", "expert"),
    [
        ("softmax", "z", "p - y"),
        ("softmax in one line", "W", "outer(p - y, x)"),
        ("softmax spelled out", "z", "p - y"),
        ("softmax spelled out", "s", "1 / s"),
        ("softmax by index", "z", "p - y"),
        ("sigmoid", "z", "p - y"),
        ("sigmoid spelled out", "z", "p - y"),
        ("layer norm", "x", LAYER_NORM),
        ("layer norm by moments", "x", LAYER_NORM),
        ("layer norm in two lines", "x", LAYER_NORM),
        (
            "batch norm",
            "x",
            "w * r * (grad(y) - batch_mean(grad(y)) - n * batch_mean(grad(y) * n))",
        ),
        ("attention", "M", "P * (grad(P) - sum(grad(P) * P, axis=-1, keepdims=True))"),
        ("attention", "Q", "grad(S) @ K / sqrt(D)"),
        ("symmetric", "x", "2 * A @ x"),
    ],
)
def test_gradient(name, tensor, expert):
    subject = model(name)
    assert_as_short(subject, subject.gradient(tensor), expert)


@pytest.mark.parametrize(
    ("equations", "assume", "tensor", "expert"),
    [
        ("P = softmax(X); E = -sum(log(P[i, i]), i)", [], "X", "P - eye(N)"),
        ("u = a / norm(a); E = u @ b", [], "a", "(b - u * (b @ u)) / norm(a)"),
        ("E = a @ inv(X) @ a", ["X == X.T"], "a", "2 * inv(X) @ a"),
        ("E = log(det(X.T @ X))", [], "X", "2 * inv(X).T"),
        ("E = det(X.T @ A @ X)", [], "X", "2 * det(X.T @ A @ X) * inv(X).T"),
        ("E = log(det(R.T @ R))", [], "R", "2 * R @ inv(R.T @ R)"),
    ],
)
def test_matrix_gradient(equations, assume, tensor, expert):
    params = {"X": "N N", "A": "N N", "R": "4 2", "a": "N", "b": "N"}
    subject = symnn.Model(equations, params=params, loss="E", assume=assume)
    assert_as_short(subject, subject.gradient(tensor), expert)


@pytest.mark.parametrize(
    ("name", "of", "wrt", "expert"),
    [
        ("softmax", "p", "z", "diag(p) - outer(p, p)"),
        ("softmax", "z", "x", "W"),
        ("softmax", "E", "b", "p - y"),
        ("layer norm", "n", "x", "r * (eye(D) - 1 / D - outer(n, n) / D)"),
    ],
)
def test_jacobian(name, of, wrt, expert):
    subject = model(name)
    assert_as_short(subject, subject.jacobian(of, wrt), expert)


def test_a_fold_never_divides_by_what_may_be_zero():
    subject = symnn.Model(
        "h = k * (W @ x + x * x); E = sum((W @ x + x * x)**3) + sum(h)",
        {"x": "I"},
        {"W": "I I"},
        constants={"k": 0},
        loss="E",
    )
    assert subject.check(str(subject.gradient("x"))).ok
    assert "/" not in str(subject.gradient("x"))
