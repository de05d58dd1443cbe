"""Sums whose terms cancel where a function nears its limit, rewritten as products."""

import itertools
from collections import defaultdict
from functools import cache

import sympy
from sympy import Expr

from ...equations import functions as fn
from ...equations.binders import LogSoftmax, Softmax, Sum, accesses, substitute
from ...equations.nodes import ONE, Access, Apply, Compare, Function, Where
from ...equations.program import Program
from ...equations.rewriting import (
    Rule,
    argument,
    factors,
    is_kind,
    own_entry,
    rewriter,
    terms,
    through,
    without,
)
from ...equations.traversal import instantiate
from .kernels import erfc

_x = sympy.Dummy("x")
_HIGHEST_DEGREE = 16

# For x = f(u): the polynomials in x that vanish at a limit of f, with their accurate forms.
_IDENTITIES: dict[type | Function, dict[Expr, Rule]] = {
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
        if any(factor.is_Add for factor in factors(node)):
            return bool(self._limited(node) or self._unscaled(node) != node)
        return is_kind(node, fn.log)

    def _rule(self, node: Expr) -> Expr:
        if is_kind(node, fn.log):
            return _logarithm(node)
        if node.is_Add:
            inlined = self._unscaled(node)
            product = self.factored(inlined)
            node = self.factored(node) if product == inlined and product.is_Add else product
            return self._paired(node, ONE) or self._residual(node) or node
        for total in (factor for factor in node.args if node.is_Mul and factor.is_Add):
            for p in (factor for factor in node.args if self._kind(factor) is Softmax):
                if paired := self._paired(total, p):
                    return without(node, total, p) * paired
        return node

    def _kind(self, expr: Expr) -> type | Function:
        formula = self._formula(own_entry(expr))
        return formula.function if isinstance(formula, Apply) else type(formula)

    def _limited(self, total: Expr) -> list[Expr]:
        """The functions with a limit that the terms of `total` have as factors."""
        bases = (factor.as_base_exp()[0] for term in terms(total) for factor in factors(term))
        return [base for base in dict.fromkeys(bases) if self._kind(base) in _IDENTITIES]

    def _unscaled(self, expr: Expr) -> Expr:
        """`expr` with each entry written out that is a limited function, scaled or shifted."""
        if expr.is_Add or expr.is_Mul or expr.is_Pow:
            parts = tuple(map(self._unscaled, expr.args))
            return expr if parts == expr.args else expr.func(*parts)
        body = self.definitions.get(expr.tensor) if isinstance(expr, Access) else None
        if body is not None and (body.is_Add or body.is_Mul):
            varying = [f for term in terms(body) for f in factors(term) if accesses(f)]
            if len(varying) == 1 and self._limited(varying[0]):
                return instantiate(body, expr)
        return expr

    def factored(self, total: Expr) -> Expr:
        """`1 - sigmoid(u) = sigmoid(-u)` and its like, also as a factor of a polynomial."""
        for atom in self._limited(total):
            kind, formula = self._kind(atom), self._formula(atom)
            inner = formula.arguments[0] if isinstance(formula, Apply) else formula
            values = {formula: _x} | ({fn.sigmoid(-inner): 1 - _x} if kind == fn.sigmoid else {})
            groups: dict[Expr, dict[Expr, Expr]] = defaultdict(dict)
            for term in terms(total):
                own = {f: value for f in factors(term) if (value := self._in_x(f, values))}
                groups[without(term, *own)][term] = sympy.Mul(*own.values())
            for cofactor, group in groups.items():
                if len(group) > 1 and (found := _divided(sympy.Add(*group.values()), kind)):
                    quotient, divisors = found
                    accurate = sympy.Mul(*(_IDENTITIES[kind][d](inner) for d in divisors))
                    total -= sympy.Add(*group)
                    total += cofactor * accurate * quotient.xreplace({_x: atom})
        return total

    def _in_x(self, factor: Expr, values: dict[Expr, Expr]) -> Expr | None:
        """`factor` as a polynomial in x, if it is a number or a power of one of `values`."""
        if factor.is_Rational:
            return factor
        base, power = factor.as_base_exp()
        value = values.get(self._formula(base))
        return value**power if value and power.is_Integer and 0 < power <= _HIGHEST_DEGREE else None

    def _residual(self, total: Expr) -> Expr | None:
        """`c*p - y = (c - y)*p - y*(1 - p)`: where `p` nears a target, no term cancels."""
        probabilities = [p for p in self._limited(total) if self._kind(p) in (fn.sigmoid, Softmax)]
        logits = {argument(p, fn.sigmoid, self.definitions) for p in probabilities}
        if not total.is_Add or any(u and -u in logits for u in logits):
            return None  # it is in that form already
        for p in probabilities:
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

    def _paired(self, total: Expr, scale: Expr) -> Expr | None:
        """`scale * total`, if `total` holds the backward pass of a softmax or of its logarithm."""
        for term in terms(total):
            outer = [f for f in factors(scale * term) if self._kind(f) is Softmax]
            for p, summed in itertools.product(outer, factors(term)):
                if found := self._backward(p, summed):
                    c = without(scale * term, p, summed)
                    own = -c * found[0] / scale
                    if set(terms(own)) <= set(terms(total)):
                        rest = total - term - own
                        return (self._paired(rest, scale) or scale * rest) - c * found[1]
        return None

    def _backward(self, p: Expr, summed: Expr) -> tuple[Expr, Expr] | None:
        """For `summed = sum(g)`: the entry `g` beside `p`, and an accurate `g - p*sum(g)`."""
        softmax, formula = self._formula(p), through(summed, self.definitions, Sum)
        sizes = [index.size for index in softmax.bound]
        if not isinstance(formula, Sum) or [index.size for index in formula.bound] != sizes:
            return None
        body, indices = formula.open()
        here = dict(zip(indices, softmax.at, strict=True))
        g = substitute(body, here)
        if p not in factors(g):
            return g, (g - summed) * p + g * self.factored(1 - p)
        # For g = p*v and d = v - sum(g), sum(p*d) is 0 but for the rounding in d. Where p nears 1,
        # that rounding is all that d holds, so it is taken out again.
        weight = softmax.rebuilt(Softmax, indices)
        for inner in (factor for factor in factors(body) if self._formula(factor) == weight):
            rounding = Sum.over(inner * (without(body, inner) - summed), indices)
            return g, p * (without(g, p) - summed) - p * rounding
        return None


@cache
def _divided(polynomial: Expr, kind: type | Function) -> tuple[Expr, tuple[Expr, ...]] | None:
    """What is left of `polynomial` without its factors from `_IDENTITIES`, and those factors."""
    left, found = sympy.Poly(polynomial, _x, domain="QQ"), []
    for divisor in _IDENTITIES[kind]:
        while left and not (division := left.div(sympy.Poly(divisor, _x, domain="QQ")))[1]:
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
