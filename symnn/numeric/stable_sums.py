"""Sums whose terms cancel where a function nears its limit, rewritten as products."""

from collections import defaultdict
from functools import cache

import sympy
from sympy import Expr

from ..equations import functions as fn
from ..equations.binders import LogSoftmax, Softmax
from ..equations.nodes import ONE, Apply, Compare, Function, Where
from ..equations.program import Program
from ..equations.rewriting import (
    argument,
    factors,
    is_kind,
    rewriter,
    terms,
    through,
    without,
)
from .stable_kernels import erfc

_x = sympy.Dummy("x")
_HIGHEST_DEGREE = 16

# For x = f(u): the polynomials in x that vanish at a limit of f, with their accurate forms.
_IDENTITIES = {
    fn.sigmoid: {1 - _x: lambda u: fn.sigmoid(-u), 2 * _x - 1: lambda u: fn.tanh(u / 2)},
    fn.tanh: {
        1 - _x**2: lambda u: fn.cosh(u) ** -2,
        1 - _x: lambda u: 2 * fn.sigmoid(-2 * u),
        1 + _x: lambda u: 2 * fn.sigmoid(2 * u),
    },
    fn.exp: {_x - 1: fn.expm1},
    fn.expm1: {_x + 1: fn.exp},
    fn.erf: {1 - _x: erfc, 1 + _x: lambda u: erfc(-u)},
    fn.normal_cdf: {1 - _x: lambda u: fn.normal_cdf(-u)},
    fn.cos: {1 - _x**2: lambda u: fn.sin(u) ** 2, 1 - _x: lambda u: 2 * fn.sin(u / 2) ** 2},
    fn.cosh: {_x - 1: lambda u: 2 * fn.sinh(u / 2) ** 2},
    Softmax: {1 - _x: lambda p: -fn.expm1(p.rebuilt(LogSoftmax, p.at))},
}


class Sums:
    """Rewrites the sums of a program, whose equations it looks through."""

    def __init__(self, definitions: Program) -> None:
        self.definitions = definitions
        self._formula = cache(lambda expr: through(expr, definitions, *_IDENTITIES))
        self.rewrite = rewriter(self._rule, self._wanted)

    def _wanted(self, node: Expr) -> bool:
        return is_kind(node, fn.log) or (node.is_Add and bool(self._limited(node)))

    def _rule(self, node: Expr) -> Expr:
        if is_kind(node, fn.log):
            return _logarithm(node)
        if not node.is_Add:
            return node
        node = self.factored(node)
        return self._residual(node) or node

    def _kind(self, expr: Expr) -> type | Function:
        formula = self._formula(expr)
        return formula.function if isinstance(formula, Apply) else type(formula)

    def _limited(self, total: Expr) -> list[Expr]:
        """The functions with a limit that the terms of `total` have as factors."""
        bases = (factor.as_base_exp()[0] for term in terms(total) for factor in factors(term))
        return [base for base in dict.fromkeys(bases) if self._kind(base) in _IDENTITIES]

    def factored(self, total: Expr) -> Expr:
        """`1 - sigmoid(u) = sigmoid(-u)` and its like, also as a factor of a polynomial."""
        for atom in self._limited(total):
            polynomials: dict[Expr, Expr] = defaultdict(int)
            for term in terms(total):
                number, product = term.as_coeff_Mul(rational=True)
                power = next((f for f in factors(product) if _degree(f, atom)), ONE)
                polynomials[without(product, power)] += number * _x ** _degree(power, atom)
            kind, formula = self._kind(atom), self._formula(atom)
            inner = formula.arguments[0] if isinstance(formula, Apply) else formula
            for cofactor, polynomial in polynomials.items():
                if polynomial.is_Add and (found := _divided(polynomial, kind)):
                    quotient, divisors = found
                    accurate = sympy.Mul(*(_IDENTITIES[kind][d](inner) for d in divisors))
                    total -= sympy.Add(*(cofactor * t.subs(_x, atom) for t in terms(polynomial)))
                    total += cofactor * accurate * quotient.subs(_x, atom)
        return total

    def _residual(self, total: Expr) -> Expr | None:
        """`c*p - y = (c - y)*p - y*(1 - p)`: where `p` nears a target, no term cancels."""
        probabilities = [p for p in self._limited(total) if self._kind(p) in (fn.sigmoid, Softmax)]
        inner = {argument(p, fn.sigmoid, self.definitions) for p in probabilities} - {None}
        for p in probabilities if total.is_Add and not any(-u in inner for u in inner) else ():
            shared = [f for f in factors(total.args[0]) if not f.is_Number]
            shared = [f for f in shared if all(f in factors(term) for term in total.args)]
            parts = [without(term, *shared) for term in total.args]
            scales = [without(part, p) for part in parts if p in factors(part)]
            others = [part for part in parts if p not in factors(part)]
            signs = {part.could_extract_minus_sign() for part in parts}
            rest = sympy.Add(*others)
            if scales and not rest.is_Number and (len(signs) > 1 or self._kind(p) is Softmax):
                at_one = self.factored(sympy.Add(*scales, rest))
                return sympy.Mul(*shared, at_one * p + rest * self.factored(1 - p))
        return None


def _degree(factor: Expr, atom: Expr) -> int:
    base, power = factor.as_base_exp()
    return int(power) if base == atom and power.is_Integer and 0 < power <= _HIGHEST_DEGREE else 0


@cache
def _divided(polynomial: Expr, kind: type | Function) -> tuple[Expr, tuple[Expr, ...]] | None:
    """What is left of `polynomial` without its factors from `_IDENTITIES`, and those factors."""
    left, found = sympy.Poly(polynomial, _x, domain="QQ"), []
    for divisor in _IDENTITIES[kind]:
        while not (division := left.div(sympy.Poly(divisor, _x, domain="QQ")))[1]:
            left = division[0]
            found.append(divisor)
    return (left.as_expr(), tuple(found)) if found else None


def _logarithm(call: Apply) -> Expr:
    """`log(1 + x)` and `log(1 - exp(u))` for small `x` and for either end of `u`."""
    (x,) = call.arguments
    if x.is_Add and x.as_coeff_Add()[0] == 1:
        return fn.log1p(x - 1)
    if is_kind(-x, fn.expm1):
        (u,) = (-x).arguments
        return Where(Compare("<", u, -1), fn.log1p(-fn.exp(u)), call)
    return call
