"""Names the functions that a model spells out with `exp`, `log` and `erf`.

Every rewrite is an identity. A definition is looked through only where that completes a pattern,
so all other names stay as the user wrote them.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import sympy
from sympy import Expr

from ..equations import functions as fn
from ..equations.atoms import Index, Tensor
from ..equations.binders import (
    Binder,
    LogSoftmax,
    LogSumExp,
    Max,
    Softmax,
    Sum,
    accesses,
    free_indices,
)
from ..equations.nodes import ONE, ZERO, Access, Apply, Where
from ..equations.program import Program
from ..equations.rewriting import (
    REACH,
    argument,
    factors,
    is_kind,
    is_users,
    redefined,
    rewriter,
    terms,
    through,
    transparent,
    without,
)
from ..equations.traversal import fill, subexpressions
from ..equations.values import is_condition

_CLUES = (fn.exp, fn.log, fn.log1p, fn.erf, fn.sinh, fn.sigmoid, fn.softplus)
_NORMALISERS = (LogSumExp, Softmax, LogSoftmax)
_TRIED_POSITIONS = 256
_HIGHEST_POWER = 8

# The term `number * exp(exponent)`, as (number, exponent).
Exponential = tuple[Expr, Expr]


class Pair(NamedTuple):
    """`a*exp(u) + b*exp(v)`."""

    a: Expr
    u: Expr
    b: Expr
    v: Expr

    @property
    def gap(self) -> Expr:
        """The logarithm of the first term over the second."""
        return self.u - self.v + (fn.log(self.a / self.b) if self.a != self.b else 0)


def recognise(expr: Expr, definitions: Program) -> Expr:
    """`expr` with its spelled-out functions named; `expr` itself if it has none."""
    found = _Recogniser(definitions).rewrite(expr)
    return expr if found == expr else found


def recognised(program: Program) -> dict[Tensor, Expr]:
    """The same equations, with their spelled-out functions named."""
    definitions = transparent(program)
    rewrite = _Recogniser(definitions).rewrite
    result = {}
    for tensor, body in program.items():
        result[tensor] = rewrite(body)
        if tensor in definitions:
            definitions[tensor] = result[tensor]
    return result


class _Recogniser:
    def __init__(self, definitions: Program) -> None:
        self.definitions = definitions
        self.rewrite = rewriter(self._rule, self._is_clue)
        self._spelled: set[Expr] = set()  # the calls that the user did not write by name

    def _call(self, function: fn.Function, u: Expr) -> Expr:
        self._spelled.add(function(u))
        return function(u)

    def _is_clue(self, node: Expr) -> bool:
        if isinstance(node, Access):
            body = self.definitions.get(node.tensor, ZERO)
            return body.is_Pow or any(is_kind(body, k) for k in (fn.exp, LogSumExp, LogSoftmax))
        if isinstance(node, Apply):
            return node.function in _CLUES or is_users(node)
        return isinstance(node, _NORMALISERS) or (node.is_Pow and node.exp.is_negative is True)

    def _rule(self, node: Expr) -> Expr:
        if node.is_Pow:
            return self._reciprocal(node)
        if node.is_Mul:
            return self._product(node)
        if node.is_Add:
            return self._sum(node)
        if isinstance(node, Softmax | LogSoftmax):
            return self._normalised(type(node), node, node.at)
        if is_kind(node, fn.log):
            return self._logarithm(node.arguments[0]) or node
        if is_kind(node, fn.log1p):
            return self._logarithm(1 + node.arguments[0]) or node
        if is_kind(node, fn.exp):
            inner = self._through(node.arguments[0], LogSoftmax)
            return inner.rebuilt(Softmax, inner.at) if isinstance(inner, LogSoftmax) else node
        return redefined(node, self.rewrite) if is_users(node) else node

    def _through(self, expr: Expr, *kinds: type | fn.Function) -> Expr:
        return through(expr, self.definitions, *kinds)

    # The parts that spelled-out functions are made of.

    def _exponential(self, expr: Expr, reach: int = REACH) -> Exponential | None:
        """`expr` as a number times one `exp`. A masked entry has the exponent `-inf`."""
        if expr.is_Rational:
            return expr, ZERO
        if is_condition(expr):
            return ONE, Where(expr, 0, -sympy.oo)
        expr = self._through(expr, fn.exp, sympy.Mul, sympy.Pow, Where)
        if is_kind(expr, fn.exp):
            return ONE, expr.arguments[0]
        if not reach:
            return None
        if expr.is_Pow and expr.base.is_Rational and expr.base > 0 and not expr.is_number:
            return ONE, fn.log(expr.base) * expr.exp
        if expr.is_Pow:
            base = self._exponential(expr.base, reach - 1)
            return (ONE, base[1] * expr.exp) if base and base[0] == 1 else None
        if isinstance(expr, Where) and expr.args[2] == 0:
            then = self._exponential(expr.args[1], reach - 1)
            return then and (then[0], Where(expr.args[0], then[1], -sympy.oo))
        if not expr.is_Mul:
            return None
        number, exponent = ONE, ZERO
        for factor in expr.args:
            if (part := self._exponential(factor, reach - 1)) is None:
                return None
            number, exponent = number * part[0], exponent + part[1]
        return number, exponent

    def _binomial(self, expr: Expr) -> tuple[Exponential, Exponential] | None:
        """`expr` as a sum of two unmasked exponentials; a constant one comes second."""
        expr = self._through(expr, sympy.Add, fn.expm1, fn.sinh, fn.cosh)
        if any(is_kind(expr, function) for function in (fn.expm1, fn.sinh, fn.cosh)):
            expr = fill(expr.function.definition, expr.arguments)
        if len(terms(expr)) != 2:
            return None
        first, second = map(self._exponential, expr.args)
        if not first or not second or (first[1] + second[1]).has(-sympy.oo):
            return None
        swap = first[1] == 0 or (second[1] != 0 and first[1].could_extract_minus_sign())
        return (second, first) if swap else (first, second)

    def _pair(self, expr: Expr) -> Pair | None:
        """`expr` as a sum of two exponentials of the same sign."""
        found = self._binomial(expr)
        return Pair(*found[0], *found[1]) if found and found[0][0] * found[1][0] > 0 else None

    def _log_of_total(self, expr: Expr) -> Expr | None:
        """`logsumexp(z)`, if `expr` is `sum(exp(z))`."""
        total = self._through(expr, Sum)
        if not isinstance(total, Sum):
            return None
        body, indices = total.open()
        found = self._exponential(body)
        if not found or found[0] != 1 or not accesses(found[1]):
            return None
        return LogSumExp.over(found[1], indices)

    def _exponents(self, product: Expr) -> Iterator[tuple[Expr, Expr]]:
        """The ways to write `product` as `exp(exponent) * rest`, as (exponent, rest)."""
        found = {
            factor: part
            for factor in factors(product)
            if not factor.is_Rational and (part := self._exponential(factor))
        }
        for chosen in dict.fromkeys((tuple(found), *((factor,) for factor in found), ())):
            number = sympy.Mul(*(found[factor][0] for factor in chosen))
            yield sympy.Add(*(found[f][1] for f in chosen)), number * without(product, *chosen)

    # The rewrites.

    def _reciprocal(self, power: Expr) -> Expr:
        """`1/(1 + exp(-u)) = sigmoid(u)`, `1/sum(exp(z - z[k])) = softmax(z)[k]`."""
        if power.exp.is_Integer and power.exp < 0:
            if (pair := self._pair(power.base)) and pair.v == 0:
                return (self._call(fn.sigmoid, -pair.gap) / pair.b) ** -power.exp
        total = self._log_of_total(power.base) if power.exp == -1 else None
        return (total and self._over_total(ONE, total)) or power

    def _logarithm(self, expr: Expr) -> Expr | None:
        """`log(1 + exp(u)) = softplus(u)`, `log(sum(exp(z))) = logsumexp(z)`."""
        if (pair := self._pair(expr)) and pair.b > 0:
            return pair.v + fn.softplus(pair.gap) + (fn.log(pair.b) if pair.b != 1 else 0)
        return self._log_of_total(expr)

    def _product(self, product: Expr) -> Expr:
        for factor in factors(product):
            base, power = self._through(factor, sympy.Pow).as_base_exp()
            rest = without(product, factor)
            if not power.is_Integer or abs(power) > _HIGHEST_POWER:
                continue
            if power < 0:
                found = self._over(rest, base, -int(power))
            elif (u := argument(base, fn.sigmoid, self.definitions)) is not None:
                found = self._over_pair(rest, Pair(ONE, -u, ONE, ZERO), int(power))
            else:
                found = None
            if found is not None:
                return self._product(found) if found.is_Mul else found
        return self._gated(product)

    def _over(self, top: Expr, bottom: Expr, power: int) -> Expr | None:
        """`top / bottom**power`, if that holds a named function."""
        if pair := self._pair(bottom):
            return self._over_pair(top, pair, power)
        total = self._log_of_total(bottom) if power == 1 else None
        return None if total is None else self._over_total(top, total)

    def _over_pair(self, top: Expr, pair: Pair, power: int) -> Expr | None:
        """`top / pair**power` in sigmoids or a `tanh`."""
        a, u, b, v = pair
        for exponent, rest in self._exponents(top):
            for count in range(power + 1):
                if exponent == count * u + (power - count) * v != 0:
                    up, down = self._call(fn.sigmoid, pair.gap), self._call(fn.sigmoid, -pair.gap)
                    return rest * (up / a) ** count * (down / b) ** (power - count)
        for factor in factors(top) if a == b else ():
            base, times = factor.as_base_exp()
            match self._binomial(base) if times == power else None:
                case (c, first), (other, second) if c == -other and {first, second} == {u, v}:
                    sign, half = _signed((first - second) / 2)
                    return without(top, factor) * (sign * c / a * fn.tanh(half)) ** power
        return None

    def _over_total(self, top: Expr, total: Binder) -> Expr | None:
        """`exp(z[k]) / sum(exp(z)) = softmax(z)[k]`, also where `top` sums over `k`."""
        for exponent, rest in self._exponents(top):
            for at in _positions(total, exponent):
                if total.body_at(at) == exponent:
                    return rest * self._normalised(Softmax, total, at)
        for factor in factors(top):
            if isinstance(inner := self._through(factor, Sum), Sum):
                body, indices = inner.open()
                if (weighted := self._over_total(body, total)) is not None:
                    return without(top, factor) * Sum.over(weighted, indices)
        return None

    def _gated(self, product: Expr) -> Expr:
        """`u*sigmoid(u) = silu(u)`, `u*normal_cdf(u) = gelu(u)`, if the gate was spelled out."""
        for factor in (factor for factor in factors(product) if factor in self._spelled):
            for gate, named in ((fn.sigmoid, fn.silu), (fn.normal_cdf, fn.gelu)):
                if is_kind(factor, gate) and factor.arguments[0] in factors(product):
                    u = factor.arguments[0]
                    return without(product, factor, u) * named(u)
        return product

    def _sum(self, total: Expr) -> Expr:
        match self._binomial(total):
            case (c, u), (other, v) if u == -v and other in (c, -c):
                return 2 * c * (fn.cosh if c == other else fn.sinh)(u)
        constant = total.as_coeff_Add()[0]
        for term in terms(total):
            c, atom = term.as_coeff_Mul()
            found = None
            if is_kind(atom, fn.sigmoid) and c == -2 * constant:
                sign, half = _signed(atom.arguments[0] / 2)
                found = total - term - constant - constant * sign * fn.tanh(half)
            elif is_kind(atom, fn.erf) and constant in (c, -c):
                u = constant / c * sympy.sqrt(2) * atom.arguments[0]
                if not any(factor.is_Pow and factor.is_number for factor in factors(u)):
                    found = total - term - constant + 2 * constant * self._call(fn.normal_cdf, u)
            elif (u := argument(atom, fn.softplus, self.definitions)) is not None:
                found = self._shifted_softplus(total - term, c, u)
            elif isinstance(inner := self._through(atom, LogSumExp), LogSumExp):
                found = self._beside_logsumexp(total - term, c, inner)
            if found is not None:
                return self._sum(found) if found.is_Add else found
        return total

    def _shifted_softplus(self, rest: Expr, c: Expr, inner: Expr) -> Expr | None:
        """`max(u, 0) + log(1 + exp(-abs(u))) = softplus(u)`."""
        size = argument(-inner, fn.absolute, self.definitions)
        for u in () if size is None else (size, -size):
            for term in terms(rest):
                ramp = self._through(term / c, fn.relu, fn.maximum)
                if ramp in (fn.relu(u), fn.maximum(u, 0), fn.maximum(0, u)):
                    return rest - term + c * fn.softplus(u)
        return None

    def _beside_logsumexp(self, rest: Expr, c: Expr, total: Binder) -> Expr | None:
        """`z[k] - logsumexp(z) = log_softmax(z)[k]`, `m + logsumexp(z - m) = logsumexp(z)`."""
        present = set(terms(rest))
        for at in _positions(total, rest):
            if present.issuperset(terms(own := -c * total.body_at(at))):
                return rest - own - c * self._normalised(LogSoftmax, total, at)
        body, indices = total.open()
        moving, shift = self._split(body, indices)
        if shift != 0 and present.issuperset(terms(-c * shift)):
            return rest + c * shift + c * LogSumExp.over(moving, indices)
        return None

    def _normalised(self, kind: type[Binder], array: Binder, at: tuple[Expr, ...]) -> Expr:
        """`softmax(z - max(z)) = softmax(z)`, and the same for its logarithm."""
        body, indices = array.open()
        return kind.over(self._split(body, indices)[0], indices, at)

    def _split(self, expr: Expr, over: tuple[Index, ...], reach: int = 2) -> tuple[Expr, Expr]:
        """`expr` as `moving + shift`, where `shift` is a maximum that is the same all `over`."""
        if free_indices(expr).isdisjoint(over):
            nodes = (self._through(node, Max) for node in subexpressions(expr))
            return (ZERO, expr) if any(isinstance(n, Max) for n in nodes) else (expr, ZERO)
        formula = self._through(expr, sympy.Add, sympy.Mul) if reach else expr
        reach -= formula != expr
        varying = [f for f in factors(formula) if not free_indices(f).isdisjoint(over)]
        moving, shift = expr, ZERO
        if formula.is_Add:
            parts = [self._split(term, over, reach) for term in formula.args]
            moving, shift = (sympy.Add(*column) for column in zip(*parts, strict=True))
        elif formula.is_Mul and len(varying) == 1:
            scale = without(formula, *varying)
            moving, shift = (scale * part for part in self._split(varying[0], over, reach))
        return (moving, shift) if shift != 0 else (expr, ZERO)


def _signed(expr: Expr) -> tuple[int, Expr]:
    return (-1, -expr) if expr.could_extract_minus_sign() else (1, expr)


def _positions(array: Binder, expr: Expr) -> Iterator[tuple[Expr, ...]]:
    """The entries of `array` that `expr` could be."""
    free = free_indices(expr) | free_indices(array)
    sized = [(index, index.size) for index in sorted(free, key=lambda index: index.number)]
    for access in accesses(expr):
        pairs = zip(access.subscripts, access.tensor.axes, strict=True)
        sized += [(s, n) for s, n in pairs if not isinstance(s, Index) and free_indices(s) <= free]
    choices = [[s for s, size in dict.fromkeys(sized) if size == i.size] for i in array.bound]
    return itertools.islice(itertools.product(*choices), _TRIED_POSITIONS)
