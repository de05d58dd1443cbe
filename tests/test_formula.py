"""A formula's views: its text, its general entry in SymPy, and its entries written out."""

import itertools

import numpy as np
import pytest
import sympy

import symnn
from symnn.equations.sizes import evaluate_size
from tests.models import model

SIZES = {"I": 2, "K": 3, "T": 4}
# Each has the input x and the parameter W, and the loss E.
CASES = {
    "two relu layers": ("a = relu(W @ x); c = relu(W.T @ a + 1); E = sum((W @ c)**2)", "I", "K I"),
    "softmax": ("p = softmax(W @ x); E = -log(p[0]) + logsumexp(W @ x)", "I", "K I"),
    "bias unit": ("a = gelu(W @ with_bias(x)); E = sum(a**2)", "I", "K I+1"),
    "convolution": ("y[t] = sum(W[k] * x[t + k], k); E = sum(y**2)", "T", "I"),
    "maximum": ("z = W @ x; E = max(z)**2 + sum(abs(z))", "I", "K I"),
    "guarded logarithm": ("E = sum(where(W @ x > 0, log(W @ x), 0)**2)", "I", "K I"),
    "matrices": ("E = x @ inv(W) @ x * det(W + 1)", "I", "I I"),
    "pseudo-inverse": ("E = sum((pinv(W) @ x)**2)", "K", "K I"),
    "monomials": ("E = (W @ monomials(x, 2))**2", "2", "5"),
    "derivative": ("u = sum(tanh(W @ x)); E = sum(diff(u, x)**2)", "I", "K I"),
    "recurrence": (
        "initial(h) = ones(I); h[t] = tanh(W @ h[t - 1]) * x[t]; E = sum(h)",
        "K",
        "I I",
    ),
}


def case(name):
    equations, x, W = CASES[name]
    built = symnn.Model(equations, inputs={"x": x}, params={"W": W}, loss="E")
    sizes = {size: SIZES[size] for size in built.system.scope.sizes}
    tensors = map(built.system.tensor, "xW")
    shapes = ([int(evaluate_size(size, sizes)) for size in tensor.shape] for tensor in tensors)
    rng = np.random.default_rng(1)
    return built, sizes, dict(zip("xW", (rng.normal(size=shape) for shape in shapes), strict=True))


def number(expr, arrays):
    entries = {e: sympy.Float(arrays[e.base.name][e.indices]) for e in expr.atoms(sympy.Indexed)}
    scalars = {sympy.Symbol(n): sympy.Float(a) for n, a in arrays.items() if not np.ndim(a)}
    return float(expr.xreplace(entries).xreplace(scalars).doit())


def by_differences(built, arrays, step=1e-6):
    loss, W = built.compile().loss, arrays["W"]
    units = np.eye(W.size).reshape(-1, *W.shape) * step
    slopes = [loss({"W": W + u}, arrays["x"]) - loss({"W": W - u}, arrays["x"]) for u in units]
    return np.reshape(slopes, W.shape) / (2 * step)


@pytest.mark.parametrize("name", CASES)
def test_explicit_entries(name):
    built, sizes, arrays = case(name)
    entries = built.gradient("W").explicit(**sizes)
    got = np.reshape([number(entry, arrays) for entry in entries], arrays["W"].shape)
    np.testing.assert_allclose(got, by_differences(built, arrays), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"recurrence", "pseudo-inverse"}))
def test_general_entry(name):
    built, sizes, arrays = case(name)
    formula, wanted = built.gradient("W"), by_differences(built, arrays)
    values = {**built.compile().values({"W": arrays["W"]}, arrays["x"]), **arrays}
    for at in itertools.islice(np.ndindex(wanted.shape), 1, 3):
        entry = formula.expr.subs(sizes).subs(dict(zip(formula.indices, at, strict=True))).doit()
        assert number(entry, values) == pytest.approx(wanted[at], rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_general_entry_of_a_pseudo_inverse(shape):
    formula, W = symnn.Model("P = pinv(W)", params={"W": "K I"})["P"], np.eye(*shape) + 0.3
    entry = formula.expr.subs(dict(zip(("K", "I", *formula.indices), (*shape, 1, 0), strict=True)))
    assert number(entry.doit(), {"W": W}) == pytest.approx(np.linalg.pinv(W)[1, 0])


def test_general_entry_lambdifies():
    built, sizes, arrays = case("two relu layers")
    formula = built.gradient("W")
    values = {**built.compile().values({"W": arrays["W"]}, arrays["x"]), **arrays}
    bases = sorted(formula.expr.atoms(sympy.IndexedBase), key=str)
    entry = sympy.lambdify([*formula.indices, *bases], formula.expr.subs(sizes))
    got = [entry(*at, *(values[base.name] for base in bases)) for at in np.ndindex(3, 2)]
    np.testing.assert_allclose(got, by_differences(built, arrays).ravel(), rtol=1e-5, atol=1e-7)


def test_softmax_regression():
    formula = model("softmax").gradient("W")
    p, y, x = map(sympy.IndexedBase, "pyx")
    k, i = formula.indices
    assert str(formula) == "grad(W) = outer(p - y, x)"
    assert formula.text("index") == "grad(W)[k, i] = (p[k] - y[k]) * x[i]"
    assert formula.expr == (p[k] - y[k]) * x[i]
    assert formula.latex() in formula._repr_latex_()


def test_a_formula_that_mixes_samples_gives_them_an_axis():
    formula = symnn.Model("c = x - batch_mean(x)", inputs={"x": "D"})["c"]
    x, (n, d) = sympy.IndexedBase("x"), formula.indices
    assert formula.expr.subs({"N": 2, n: 0}).doit() == x[0, d] / 2 - x[1, d] / 2


def test_jacobian():
    formula = symnn.Model("p = softmax(z)", inputs={"z": "K"}).jacobian("p", "z")
    z = sympy.IndexedBase("z")
    exps = sympy.Matrix([sympy.exp(z[0]), sympy.exp(z[1])])
    wanted = (exps / sum(exps)).jacobian([z[0], z[1]])
    assert str(formula) == "diff(p, z) = diag(p) - outer(p, p)"
    assert sympy.simplify(formula.explicit(K=2) - wanted).is_zero_matrix


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        ("y = 3 + x*2", "y = 3 + x * 2"),
        ("y[t] = x[t] - x[t - 1]", "y = x[1:] - x[:-1]"),
        ("y[t < T] = x[t - 1]", "y[t] = x[t - 1]"),
    ],
)
def test_a_forward_equation_is_a_true_claim(equation, text):
    built = symnn.Model(equation, inputs={"x": "T"})
    assert str(built["y"]) == text
    assert built.check(text).ok


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"I": 2}, "needs the size K"),
        ({"I": 2, "k": 2}, "Did you mean 'K'"),
        ({"I": 2, "K": 0}, "whole number"),
        ({"I": 10**6, "K": 10**6}, "too large"),
    ],
)
def test_explicit_refuses(sizes, message):
    with pytest.raises(symnn.SymnnError, match=message):
        model("softmax").gradient("W").explicit(**sizes)


def test_a_given_tensor_has_no_equation():
    with pytest.raises(symnn.SymnnError, match="W is a parameter"):
        model("softmax")["W"]
