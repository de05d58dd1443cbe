"""The stable rewrites are identities, and leave only primitives."""

import random

import numpy as np
import pytest
import sympy

import symnn
from symnn.equations import functions as fn
from symnn.equations.atoms import Placeholder
from symnn.equations.nodes import Apply, Compare, Where
from symnn.equations.traversal import fill
from symnn.numeric import stable
from symnn.numeric.stable.kernels import KERNELS
from tests import models
from tests.support import need_module

SYMPY = {"exp": sympy.exp, "log": sympy.log, "erf": sympy.erf, "abs": abs}


def value(expr):
    """A constant expression, by the functions' defining formulas alone."""
    if isinstance(expr, Apply):
        arguments = tuple(map(value, expr.arguments))
        if expr.function.definition is None:
            return SYMPY[expr.function.name](*arguments).evalf(40)
        return value(fill(expr.function.definition, arguments))
    if isinstance(expr, Compare | Where):
        return type(expr)(*map(value, expr.args))
    return expr.func(*map(value, expr.args)).evalf(40) if expr.args else expr


@pytest.mark.parametrize("function", KERNELS, ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_each_kernel_equals_its_defining_formula(function, sign):
    arguments = (sign * Placeholder(0), sympy.Rational(3, 10))[: function.arity]
    for u in sympy.S("-3, -1/7, 0, 1/7, 3"):
        gap = fill(KERNELS[function](*arguments) - function(*arguments), (u,))
        assert abs(value(gap)) < 1e-30


def test_only_primitives_are_left():
    calls = [f"{name}({', '.join(['x'] * f.arity)})" for name, f in fn.FUNCTIONS.items()]
    every = symnn.Model(f"y = {' + '.join(calls)}", inputs={"x": "D"})
    for model in (every, models.model("activations")):
        bodies = stable.for_numbers(model.system.program).values()
        assert {call.function for body in bodies for call in body.atoms(Apply)} <= {
            *stable.PRIMITIVES
        }


# Each is valid in the equation language and in PyTorch. {p} is between 0 and 1.
PROBABILITIES = [
    "sigmoid({a})",
    "1/(1 + exp(-{a}))",
    "exp({a})/(1 + exp({a}))",
    "exp({a})/(exp({a}) + exp({b}))",
    "softmax({a})",
    "exp({a} - max({a}))/sum(exp({a} - max({a})))",
    "exp({a})/sum(exp({a}))",
    "2*exp({a})/(2*exp({a}) + 3*exp({b}))",
    "1/(2 + 3**({a}))",
    "(1 + tanh({a}))/2",
    "(1 + erf({a}/2))/2",
    "1 - {p}",
    "{p}*{q}",
    "{p} - {p}**3",
    "where({a} > 0.123, {p}, {q})",
    "1 - exp(-softplus({a}))",
]
REALS = [
    "{a} - {b}",
    "{a}*{b}/3",
    "log({p})",
    "{a}*log({p}) + (1 - {a})*log(1 - {p})",
    "log(2*{p}*{q}**2*(1 + {a}**2))",
    "log(sum({p}*{q})) + x",
    "log(sum({p}*(1 + {a}**2))) + x",
    "log({p}*{a}**2 + 2*{q})",
    "(1 - {p})**0.5*{q}**{a}",
    "{p} - {a}",
    "{a}*{p} - {q}",
    "2*{p} - 1",
    "{p}*({a} - sum({p}*{a}))",
    "{a} - {p}*sum({a})",
    "log(1 + exp({a})) - {b}*{a}",
    "2*softplus({a} - {b}) + 3*({a} - {b})*y",
    "log(sum(exp({a}))) - sum({b}*{a}) + x",
    "{a} - log(sum(exp({a})))",
    "log(exp({a}) + 2*exp({b}))",
    "(exp({a}) - 1)/(exp({a}) + 1)",
    "(exp({a}) - exp(-{a}))/(exp({a}) + exp(-{a}))**2",
    "{a}**2*exp(-{a}**2)",
    "(1 - tanh({a})**2)*{b}",
    "1 - cos({a})",
    "log(cosh({a}))",
    "({a} > 0.123)*{b}/{p}",
]


def random_equations(seed):
    """Lines that build on each other; about half of the parts have no name."""
    rng, lines = random.Random(seed), []
    reals, probabilities = ["x", "y"], ["sigmoid(x)"]
    for step in range(6):
        forms, pool = (REALS, reals) if step % 2 else (PROBABILITIES, probabilities)
        parts = {"a": rng.choice(reals), "b": rng.choice(reals), "q": rng.choice(probabilities)}
        text = rng.choice(forms).format(p=probabilities[-1], **parts)
        if len(text) > 60 or rng.random() < 0.5:
            lines.append((f"t{step}", text))
            text = f"t{step}"
        pool.append(f"({text})")
    return [*lines, ("E", f"sum({reals[-1]}*y + {reals[-2]}**2 + {reals[-3]})")]


@pytest.mark.parametrize("seed", range(40))
def test_random_equations_match_autograd(seed):
    torch = need_module("torch")
    names = {name: getattr(torch, name) for name in "exp log erf cos cosh tanh sigmoid".split()}
    names |= {"sum": torch.sum, "max": torch.max, "where": torch.where}
    names |= {"softmax": lambda u: u.softmax(0), "softplus": lambda u: u.exp().log1p()}
    lines = random_equations(seed)

    def loss(both):
        scope = names | {"x": both[0], "y": both[1]}
        for name, text in lines:
            scope[name] = eval(text, scope)
        return scope["E"]

    both, direction = torch.tensor(np.random.default_rng(seed).uniform(-1, 1, (2, 2, 3)))
    equations = [f"{name} = {text}" for name, text in lines]
    f = symnn.Model(equations, params={"x": "3", "y": "3"}, loss="E").compile()
    params, vector = (dict(zip("xy", array.numpy(), strict=True)) for array in (both, direction))
    expected = [loss(both), torch.func.grad(loss)(both)]
    expected.append(torch.autograd.functional.hvp(loss, both, direction)[1])
    actual = [f.loss(params), [*f.grad(params).values()], [*f.hvp(params, vector).values()]]
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, err_msg=str(lines))
