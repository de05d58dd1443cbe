"""Equations given as SymPy objects, held against SymPy's own evaluation of them."""

import numpy as np
import pytest
import sympy
from sympy import Eq, Idx, IndexedBase, Max, Piecewise, Sum, exp, log

import symnn
from symnn.notation.from_sympy import formula_text

W, b, x, y, z, p, w = map(IndexedBase, "Wbxyzpw")
i, j, k, t, I, K, T, E, u = sympy.symbols("i j k t I K T E u")
DECLARED = {"inputs": {"x": "I", "y": "K"}, "params": {"W": "K I", "b": "K"}, "loss": "E"}
VALUES = np.array([0.3, -1.2, 0.8, 2.0])


@pytest.mark.parametrize("first", [0, 1])
def test_softmax_regression_counted_from(first):
    equations = [
        Eq(z[k], Sum(W[k, i] * x[i], (i, first, I - 1 + first)) + b[k]),
        Eq(p[k], exp(z[k]) / Sum(exp(z[j]), (j, first, K - 1 + first))),
        Eq(E, -Sum(y[k] * log(p[k]), (k, first, K - 1 + first))),
    ]
    model = symnn.Model(equations, **DECLARED, assume=["sum(y) == 1"])
    assert str(model["z"]) == "z[k] = b[k] + sum(W[k, i] * x[i], i)"
    assert str(model.gradient("W")) == "grad(W) = outer(p - y, x)"


def test_shapes_come_from_the_indexed_bases():
    row, column = Idx("r", K), Idx("c", I)
    A, v = IndexedBase("A", shape=(K, I)), IndexedBase("v", shape=(I,))
    model = symnn.Model([Eq(y[row], Sum(A[row, column] * v[column], column))], inputs={"v": ""})
    assert (model.spec.inputs, model.spec.params) == ({"v": "I"}, {"A": "K I"})
    assert str(model.gradient("v")) == "grad(v) = A.T @ grad(y)"


@pytest.mark.parametrize(
    ("first", "right"),
    [
        (0, Sum(x[i] ** 2, (i, 1, 3))),
        (0, Sum(x[i] * i, (i, 0, 2))),
        (1, Sum(x[i] * i, (i, 1, 4)) + x[1]),
        (1, Sum(x[i] - x[i - 1] ** 2, (i, 2, 4))),
        (1, Sum(Piecewise((x[i], x[i] > 0), (i, True)), (i, 1, 4))),
        (0, Sum(Piecewise((x[i - 1], i > 0), (7, True)) * x[i], (i, 0, 3))),
        (0, Sum(x[i] * x[j] * (1 - sympy.KroneckerDelta(i, j)), (i, 0, 3), (j, 0, 3))),
        (0, Max(x[0], x[1], 0) / 3 + sympy.Abs(x[1]) ** 1.5 - 2.5e-3 * sympy.erf(x[2])),
        (0, log(x[3], 2) / sympy.sqrt(sympy.pi * x[0]) + sympy.E * sympy.Heaviside(x[1] + 2)),
        (0, Piecewise((x[0], (x[0] > 1) | (x[1] < 0)), (x[2], True)) - sympy.Rational(2, 3)),
    ],
    ids=str,
)
def test_values(first, right):
    model = symnn.Model([Eq(E, right)], inputs={"x": "4"})
    wanted = right.doit().subs({x[n + first]: value for n, value in enumerate(VALUES)})
    assert model.compile().forward({}, VALUES) == pytest.approx(float(wanted), rel=1e-12)


@pytest.mark.parametrize(
    "right",
    [Sum(w[k] * x[t + k], (k, 0, K - 1)), Sum(w[k] * x[t + k - 1], (k, 1, K))],
    ids=["from 0", "from 1"],
)
def test_convolution(right):
    model = symnn.Model([Eq(y[t], right)], inputs={"x": "T"}, params={"w": "K"})
    got = model.compile().forward({"w": np.array([2.0, -1.0])}, VALUES)
    np.testing.assert_allclose(got, np.correlate(VALUES, [2.0, -1.0]))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (Eq(E, Sum(x[i], (i, 0, I))), "is read from 0 to I"),
        (Eq(E, Sum(x[i], (i, 0, K - 1))), "declared sizes"),
        (Eq(z[i], x[i - 1]), "is read from -1"),
        (Eq(z[i], Sum(x[j], (j, 0, i))), "depends on another index"),
        (Eq(z[i + 1], x[i]), "plain indices"),
        (Eq(E, W[0]), "needs 2 subscript"),
        (Eq(E, sympy.gamma(x[0])), "gamma has no counterpart"),
        (Eq(E, Piecewise((x[0], x[0] > 0))), "last case"),
        (Eq(E, sympy.Symbol("x[0]\nE2 = 1")), "is not a name"),
        (Eq(E, E), "expected a SymPy Eq"),
    ],
    ids=str,
)
def test_refusals(equation, message):
    with pytest.raises(symnn.SymnnError, match=message):
        symnn.Model([equation], inputs=DECLARED["inputs"], params=DECLARED["params"])


def test_activation_formula():
    v = sympy.Symbol("v", real=True)
    assert formula_text(v / (1 + exp(-2 * v))) == "u / (1 + exp(-2 * u))"
    assert formula_text(Max(u, 0)) == "max(0, u)"
    with pytest.raises(symnn.SymnnError, match="one symbol"):
        formula_text(u * v)
