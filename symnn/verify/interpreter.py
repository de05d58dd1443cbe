"""Evaluates one index expression over all values of its indices, by broadcasting.

An array's last axes are the probes of the differences under way. Before them is an axis for each
index in scope, the innermost first; an array that does not depend on one has length 1 there.
"""

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import gmpy2
import numpy as np
import sympy
from sympy import Expr

from ..equations import binders as b
from ..equations import nodes as n
from ..equations.atoms import Constant, Index, Placeholder
from ..equations.errors import LimitError
from ..equations.sizes import evaluate_size, is_size
from ..equations.traversal import tensors
from . import precise as p
from .precise import Array

if TYPE_CHECKING:
    from .oracle import _Frame

FARTHEST = 1300  # the greatest `Trace.reach`: exp(-900)
MOST_WORK = 12_000_000  # for one tensor, in operations on short numbers
_MATRIX = {b.Det: p.determinant, b.Inverse: p.inverse, b.PseudoInverse: p.pseudo_inverse}


Test = tuple[Any, ...]  # a comparison, after the calls whose definitions hold it
Branch = tuple[Test, bool]  # one way that it came out


@dataclass
class Trace:
    """What happened during an evaluation, for judging how far its numbers can be trusted."""

    work: float = 0
    reach: float = 0  # how many bits from 1 the farthest exponential or constant was
    beyond: bool = False  # whether an exponential went past `FARTHEST`
    kinked: bool = False  # whether a difference was taken exactly on a kink
    branches: set[Branch] = field(default_factory=set)
    compared: dict[Test, tuple[Array, Array]] = field(default_factory=dict)  # the two sides

    @classmethod
    def merged(cls, traces: Sequence["Trace"]) -> "Trace":
        """The trace of them all."""
        return cls(
            sum(trace.work for trace in traces),
            max(trace.reach for trace in traces),
            any(trace.beyond for trace in traces),
            any(trace.kinked for trace in traces),
            set().union(*(trace.branches for trace in traces)),
            {test: sides for trace in traces for test, sides in trace.compared.items()},
        )

    def spend(self, operations: int, precision: int) -> None:
        """Counts work that is about to be done, and refuses too much."""
        self.work += 30 + operations * (1 + (precision / 1200) ** 1.5)
        if self.work > MOST_WORK:
            raise LimitError("evaluating it in high precision takes too long, even at small sizes.")


@dataclass
class Interpreter:
    """The indices in scope, and the values found under them so far."""

    frame: "_Frame"
    trace: Trace
    probes: int
    rank: int = 0
    indices: Mapping[Index, Array] = field(default_factory=dict)
    call: tuple[Expr, ...] = ()  # the functions whose definitions are being evaluated
    total: bool = False  # whether a `Partial` follows all paths
    known: dict[Expr, Array] = field(default_factory=dict)

    def table(
        self, expr: Expr, indices: Sequence[Index], fixed: Mapping[Index, int] | None = None
    ) -> Array:
        """`expr` with a whole axis for each index; a `fixed` one takes a single value."""
        rank, scope = self.rank, dict(self.indices)
        for index in reversed(indices):
            run = [fixed[index]] if fixed and index in fixed else range(self._length(index))
            scope[index] = np.array(run, dtype=int).reshape(-1, *[1] * rank)
            rank += 1
        value = replace(self, rank=rank, indices=scope, known={}).value(expr)
        rest = (1,) * (rank + self.probes - value.ndim) + value.shape
        shape = (*(len(scope[index]) for index in indices), *rest[len(indices) :])
        return np.broadcast_to(value, shape)

    def value(self, expr: Expr) -> Array:
        """`expr` under the indices in scope."""
        if expr not in self.known:
            value = np.asarray(self._value(expr), dtype=object)
            self.known[expr] = value.reshape((1,) * (self.probes - value.ndim) + value.shape)
        return self.known[expr]

    def _value(self, expr: Expr) -> Any:
        match expr:
            case n.Access():
                return self._pick(self.frame.read(expr.tensor), expr.subscripts)
            case sympy.Add() | sympy.Mul():
                combine = operator.add if expr.is_Add else operator.mul
                parts = sorted(map(self.value, expr.args), key=np.size)
                self._spend(len(parts) - 1, *parts)
                return functools.reduce(combine, parts)
            case sympy.Rational():
                digits = max(abs(expr.p), expr.q).bit_length()
                self.trace.reach = max(self.trace.reach, min(digits / 2, FARTHEST))
                return gmpy2.mpfr(gmpy2.mpq(expr.p, expr.q))
            case Constant():
                return self.value(expr.value)
            case sympy.Pow():
                return self._power(expr)
            case n.Apply() if expr.function.name != "monomial_factor":
                inner = replace(self, call=(*self.call, expr))
                return inner._apply(expr.function, [self.value(a) for a in expr.arguments])
            case b.Binder():
                return self._binder(expr)
            case n.Where():
                condition, then, otherwise = map(self.value, expr.args)
                self._spend(1, condition, then, otherwise)
                chosen = np.where(condition != 0, then, otherwise)
                if tensors(expr.args[0]):
                    self._note_branches(expr, condition != 0)
                return np.where(p.undefined(condition), condition, chosen)
            case n.Compare():
                left, right = map(self.value, expr.sides)
                order = self._order(left, right)
                holds = n.COMPARISONS[expr.op](order, 0)
                if self.call or tensors(expr):
                    self._note_branches(expr, holds)
                    self._note_sides(expr, left, right)
                return np.where(p.undefined(order), order, p.indicator(holds))
            case n.Delta():
                left, right = map(self._integers, expr.args)
                return self._widened(p.indicator(left == right))
            case n.Inside():
                position, size = map(self._integers, expr.args)
                return self._widened(p.indicator((position >= 0) & (position < size)))
            case n.Partial():
                of, wrt = expr.args
                slopes = self.frame.jacobian(of.tensor, wrt.tensor, self.total, self.trace)
                return self._pick(slopes, (*of.subscripts, *wrt.subscripts))
        if expr == sympy.pi:
            return gmpy2.const_pi()
        if expr.is_Number:
            return gmpy2.mpfr(float(expr))
        if expr == sympy.I:  # as in the root of a negative size
            return p.NAN
        return self._widened(p.precise(self._integers(expr)))

    def _length(self, index: Index) -> int:
        return self.frame.point.length(index.size)

    def _spend(self, weight: int, *arrays: Array) -> None:
        size = math.prod(np.broadcast_shapes(*(array.shape for array in arrays)))
        self.trace.spend(weight * size, self.frame.bits * (self.probes + 1))

    def _widened(self, array: Array) -> Array:
        return array.reshape(array.shape + (1,) * self.probes)

    def _unnudged(self, array: Array) -> Array:
        first: tuple[Any, ...] = (..., *[slice(1)] * self.probes)
        return array[first]

    def _integers(self, expr: Expr) -> Array:
        """A subscript, without probe axes."""
        if isinstance(expr, Index):
            return self.indices[expr]
        if is_size(expr) and evaluate_size(expr, self.frame.point.sizes).is_Integer:
            return np.array(self.frame.point.length(expr))
        if isinstance(expr, n.Apply) and expr.function.name == "monomial_factor":
            which, place, variables = map(self._integers, expr.arguments)
            return p.monomial_factors(int(variables), int(place), int(which.max()) + 1)[which]
        if isinstance(expr, sympy.floor):
            above, below = map(self._integers, expr.args[0].as_numer_denom())
            return above // below
        if not isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow | n.Scalar):
            raise TypeError(f"not an index expression: {expr}")
        value = p.each(lambda x: int(gmpy2.rint(x)) if x == x else -1, self.value(expr))
        shape = value.shape[: value.ndim - self.probes]
        return self._unnudged(value).reshape(shape).astype(int)

    def _pick(self, array: Array, subscripts: Iterable[Expr]) -> Array:
        """Entries of an array; NaN outside it."""
        places: list[Any] = []
        outside = np.array(False)
        for subscript, size in zip(subscripts, array.shape, strict=False):
            place = self._integers(subscript)
            if not isinstance(subscript, Index) or place.max(initial=0) >= size:
                outside = outside | (place < 0) | (place >= size)
                place = place % size
            places.append(place)
        places.append(...)
        picked = np.asarray(array[tuple(places)], dtype=object)
        self.trace.spend(picked.size // 16, 0)
        if outside.any():
            return np.where(self._widened(outside), np.asarray(p.NAN, dtype=object), picked)
        return picked

    def _power(self, expr: Expr) -> Array:
        base = self.value(expr.base)
        if expr.exp.is_Integer:
            self._spend(3, base)
            return 1 / base if expr.exp == -1 else base ** int(expr.exp)
        if expr.exp.is_Rational and expr.exp.q == 2:
            self._spend(5, base)
            return p.each(gmpy2.sqrt, base) ** int(expr.exp.p)
        exponent = self.value(expr.exp)
        self._spend(30, base, exponent)
        self._note_reach(self._unnudged(exponent) * p.each(gmpy2.log, abs(self._unnudged(base))))
        return base**exponent

    def _order(self, left: Array, right: Array) -> Array:
        """The sign of `left - right` before any nudge, where a gap of mere rounding is none."""
        noise = gmpy2.exp2(24 - self.frame.bits)

        def sign(first: Any, second: Any) -> Any:
            gap = p.ZERO if first == second else first - second
            if gap != gap:
                return gap
            return p.ZERO if abs(gap) < noise * abs(first) else gmpy2.mpfr(gmpy2.sign(gap))

        self._spend(4, self._unnudged(left), self._unnudged(right))
        order = p.each(sign, self._unnudged(left), self._unnudged(right))
        if self.probes and (order == 0).any():
            gap = abs(left - right)
            self.trace.kinked |= bool(((order == 0) & (gap > noise * noise / 2**48)).any())
        return order

    def _note_branches(self, key: Any, taken: Any) -> None:
        self.trace.branches.update(((*self.call, key), bool(way)) for way in np.unique(taken))

    def _note_sides(self, key: Any, left: Array, right: Array) -> None:
        if not self.frame.depth:
            self.trace.compared[(*self.call, key)] = self._unnudged(left), self._unnudged(right)

    def _note_reach(self, exponents: Any) -> None:
        bits = np.abs(np.asarray(exponents, dtype=object).astype(float)) / math.log(2)
        self.trace.reach = max(self.trace.reach, bits[bits <= FARTHEST].max(initial=0))
        self.trace.beyond |= bool((np.isfinite(bits) & (bits > FARTHEST)).any())

    def _apply(self, function: n.Function, arguments: Sequence[Array]) -> Array:
        if function.order:
            inner = replace(self, probes=self.probes + 1, known={})
            step = gmpy2.exp2(-self.frame.bits)
            with gmpy2.context(precision=self.frame.bits * (inner.probes + 1)):
                first, *rest = (argument[..., None] for argument in arguments)
                nudged = first + np.array([p.ZERO, step])
                both = inner._apply(function.derivative(function.order - 1), [nudged, *rest])
                return np.asarray((both[..., -1] - both[..., 0]) / step, dtype=object)
        if function.definition is not None:
            given = {Placeholder(place): value for place, value in enumerate(arguments)}
            return replace(self, known=given).value(function.definition)
        return self._primitive(function.name, *arguments)

    def _primitive(self, name: str, u: Array) -> Array:
        if name in ("abs", "sign"):
            zero = self.value(sympy.S.Zero)
            sign = self._order(u, zero)
            self._note_branches(name, sign > 0)
            self._note_sides(name, u, zero)
            return np.asarray(sign * u, dtype=object) if name == "abs" else sign
        self._spend(120 if name == "erf" else 12, u)
        if name in ("exp", "erf"):
            self._note_reach(self._unnudged(u) ** (1 if name == "exp" else 2))
        function = p.PRIMITIVES.get(name) or p.generic_function(name, self.frame.point.variant)
        return p.each(functools.cache(function), u)  # a nudge leaves most entries as they were

    def _binder(self, node: b.Binder) -> Array:
        array = self.table(node.body, node.bound)
        own, rest = array.shape[: len(node.bound)], array.shape[len(node.bound) :]
        self._spend(1, array)
        flat = array.reshape(math.prod(own), *rest)
        if isinstance(node, b.Sum):
            return flat.sum(axis=0, initial=p.ZERO)
        if type(node) in _MATRIX:
            return self._entry(self._matrices(node, array), node.at or [sympy.S.Zero] * 2)
        first = np.argmax(self._unnudged(flat), axis=0, keepdims=True)
        top = np.take_along_axis(flat, np.broadcast_to(first, (1, *rest)), axis=0)
        if isinstance(node, b.Max | b.FirstMax):
            order = self._order(flat, top)
            spoiled = (order * p.ZERO).sum(axis=0, keepdims=True)  # NaN if any entry is
            if isinstance(node, b.Max):
                return (top + spoiled)[0]
            places = np.arange(len(flat)).reshape(-1, *[1] * len(rest))
            result = p.indicator(places == np.argmax(order == 0, axis=0, keepdims=True)) + spoiled
        else:
            powers = self._primitive("exp", flat - top)
            total = powers.sum(axis=0, keepdims=True)
            if isinstance(node, b.LogSumExp):
                return (top + self._primitive("log", total))[0]
            softmax = isinstance(node, b.Softmax)
            result = powers / total if softmax else flat - top - self._primitive("log", total)
        return self._entry(result.reshape(*own, *result.shape[1:]), node.at)

    def _matrices(self, node: b.Binder, array: Array) -> Array:
        self._spend(4 * len(array), array)
        noise = gmpy2.exp2(24 - self.frame.bits)
        stack = np.moveaxis(array.reshape(*array.shape[:2], -1), -1, 0)
        results = np.stack([_MATRIX[type(node)](matrix, noise) for matrix in stack], axis=-1)
        return results.reshape(*results.shape[:2], *array.shape[2:])

    def _entry(self, array: Array, at: Sequence[Expr]) -> Array:
        """The entry `at` of the leading axes; the axes of the indices in scope follow them."""
        places = [self._widened(self._integers(subscript)) for subscript in at]
        inside = [place % size for place, size in zip(places, array.shape, strict=False)]
        return array[(*inside, *np.indices(array.shape[len(at) :], sparse=True))]
