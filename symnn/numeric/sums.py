"""Lowers a sum: takes its body apart into factors, uses up its deltas, and contracts the rest."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ..equations.atoms import Index, fresh_index
from ..equations.binders import Binder, Sum, accesses, free_indices, substitute
from ..equations.nodes import ONE, ZERO, Access, Compare, Delta, Inside, Where
from ..equations.sizes import affine, extremes
from ..equations.traversal import operands
from .contraction import contracted
from .pieces import cut, guards
from .reads import read, walk
from .saturation import saturated
from .terms import Term, joint_indices, sizes_of

if TYPE_CHECKING:
    from .lowering import Lowerer

Indices = tuple[Index, ...]
_MOST_FACTORS = 12  # past this, inner sums are computed as they are written


def lower_sum(lowerer: "Lowerer", body: Expr, bound: Indices) -> Term:
    """The sum of `body` over `bound`."""
    terms = lowerer.terms
    if not bound or body == ZERO:
        return lowerer.lower(body)
    if lowerer.is_hoisted(body):
        return lowerer.lower(Sum.over(body, bound))
    factors, bound = _factors(lowerer, body, bound)
    inside = [factor for factor in factors if not free_indices(factor).isdisjoint(bound)]
    outside = sympy.Mul(*(factor for factor in factors if free_indices(factor).isdisjoint(bound)))
    return terms.product([_sum_of_product(lowerer, inside, bound), lowerer.lower(outside)])


def _sum_of_product(lowerer: "Lowerer", factors: list[Expr], bound: Indices) -> Term:
    terms = lowerer.terms

    def without(factor: Expr) -> Expr:
        place = factors.index(factor)
        return sympy.Mul(*factors[:place], *factors[place + 1 :])

    deltas = [factor for factor in factors if isinstance(factor, Delta)]
    for delta in deltas:
        if solution := _solve(delta, bound):
            index, value = solution
            body = Where(Inside(value, index.size), substitute(without(delta), {index: value}), 0)
            return lower_sum(lowerer, body, tuple(i for i in bound if i != index))
    for factor in factors:
        if factor.is_Add and _is_better_split(factor, bound, alone=len(factors) == 1):
            rest = without(factor)
            return terms.sum([lower_sum(lowerer, rest * part, bound) for part in factor.args])
    if len(factors) == 1 and isinstance(factors[0], Where) and (clipped := saturated(factors[0])):
        return terms.sum([lower_sum(lowerer, part, bound) for part in sympy.Add.make_args(clipped)])
    if found := cut(sympy.Mul(*factors), lowerer.time):
        if found.along not in bound:
            joined = [(lower_sum(lowerer, piece, bound), part) for piece, part in found.pieces]
            return terms.join(joined, found.along)
        others = tuple(index for index in bound if index != found.along)
        sums = [lower_sum(lowerer, e, (*others, part)) for e, part in found.pieces if e != ZERO]
        return terms.sum(sums or [terms.number(0)])
    if scattered := _scattered(lowerer, factors, bound):
        return scattered
    if len(factors) == 1 and factors[0].is_Pow and factors[0].exp == 2:
        factors = [factors[0].base] * 2
    return _contract(lowerer, factors, bound)


def _contract(lowerer: "Lowerer", factors: Sequence[Expr], bound: Sequence[Index]) -> Term:
    """Factors over the same indices are multiplied first, or divided, where one is a divisor."""
    divisors = [f for f in factors if f.is_Pow and f.exp.is_negative]
    merged = [f for f in factors if f not in divisors]
    for divisor in divisors:
        own = free_indices(divisor)
        place = next((k for k, factor in enumerate(merged) if free_indices(factor) == own), None)
        if place is None:
            merged.append(divisor)
        else:
            merged[place] *= divisor
    return contracted(lowerer.terms, list(map(lowerer.lower, merged)), bound)


def _factors(lowerer: "Lowerer", body: Expr, bound: Indices) -> tuple[list[Expr], Indices]:
    """The factors of `body`, with inner sums opened and guards moved onto what they guard."""
    done: list[Expr] = []
    pending = list(sympy.Mul.make_args(body))
    while pending:
        factor = pending.pop()
        crowded = len(done) + len(pending) >= _MOST_FACTORS
        if free_indices(factor).isdisjoint(bound) or crowded or factor in lowerer.known:
            done.append(factor)
        elif isinstance(factor, Sum):
            inner, more = factor.open()
            pending += sympy.Mul.make_args(inner)
            bound += more
        elif isinstance(factor, Where) and _is_bulky(factor, bound):
            condition, then, otherwise = factor.args
            if otherwise != ZERO:
                opposite = Where(Compare("==", condition, 0), otherwise, 0)
                (pending if then == ZERO else done).append(Where(condition, then, 0) + opposite)
                continue
            inner_factors, bound = _factors(lowerer, then, bound)
            done += _guarded(condition, inner_factors)
        else:
            done.append(factor)
    return done, bound


def _guarded(condition: Expr, factors: list[Expr]) -> list[Expr]:
    """Factors whose product is `Where(condition, product of factors, 0)`."""
    result = list(factors)
    for guard in guards(condition):
        tested = free_indices(guard)
        held = [place for place, factor in enumerate(factors) if _needs_guard(factor, tested)]
        for place in held:
            result[place] = Where(guard, result[place], 0)
        if not held:
            result.append(guard)
    return result


def _needs_guard(factor: Expr, tested: frozenset[Index]) -> bool:
    """Whether a guard on the indices `tested` may be what keeps `factor` finite."""
    if factor.is_number or isinstance(factor, Delta):
        return bool(factor.is_infinite)
    own = free_indices(factor)
    return tested <= own or (
        own <= tested and not isinstance(factor, Access) and bool(accesses(factor))
    )


def _is_bulky(expr: Expr, bound: Indices) -> bool:
    """Whether computing all entries of `expr` would build an array that the sum can do without."""
    return _is_wide(expr) or any(not free_indices(d).isdisjoint(bound) for d in _deltas(expr))


@lru_cache(maxsize=4096)
def _is_wide(expr: Expr) -> bool:
    """Whether `expr` has more indices than any one array in it."""
    indices = free_indices(expr)
    return bool(indices) and not any(free_indices(array) == indices for array in _arrays(expr))


def _arrays(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr, Access | Binder):
        yield expr
    else:
        for operand in operands(expr):
            yield from _arrays(operand)


def _deltas(expr: Expr) -> Iterator[Expr]:
    """The deltas that multiplying out `expr` would make factors."""
    if isinstance(expr, Delta):
        yield expr
    elif isinstance(expr, Sum):
        yield from _deltas(expr.body)
    elif isinstance(expr, Where):
        yield from _deltas(expr.args[1])
    elif expr.is_Add or expr.is_Mul:
        for operand in expr.args:
            yield from _deltas(operand)


def _is_better_split(addition: Expr, bound: Indices, alone: bool) -> bool:
    """A difference of entries stays whole among other factors, as splitting it would cancel."""
    parts = [part for part in addition.args if accesses(part) or any(_deltas(part))]
    return (alone and _is_wide(addition)) or any(_is_bulky(part, bound) for part in parts)


def _solve(delta: Delta, bound: Indices) -> tuple[Index, Expr] | None:
    """A bound index that the delta fixes, and its value, unless a scatter would do better."""
    for side, other in (delta.args, delta.args[::-1]):
        if side in bound and side not in free_indices(other):
            return side, other
    gap = delta.args[0] - delta.args[1]
    strides, _ = affine(gap) or ({}, ZERO)
    moving = [index for index in strides if index in bound]
    if len(moving) == 1 and strides[moving[0]] in (1, -1):
        return moving[0], sympy.expand_mul(moving[0] - gap / strides[moving[0]])
    return None


def _scattered(lowerer: "Lowerer", factors: list[Expr], bound: Indices) -> Term | None:
    """The sum as a scatter, if deltas say where each of its terms goes."""
    places: dict[Index, Expr] = {}  # for each new axis, where on it a term goes
    reads: dict[Index, Expr] = {}  # and where the result reads it
    rest = []
    for factor in factors:
        target = _target(factor, bound, lowerer.time) if isinstance(factor, Delta) else None
        if target is None:
            rest.append(factor)
        else:
            axis = fresh_index(target[0])
            reads[axis], places[axis] = target[1:]
    if not places:
        return None
    moving = frozenset[Index]().union(*map(free_indices, places.values()))
    known = {
        free: places[axis]
        for axis, free in reads.items()
        if isinstance(free, Index) and free not in moving
    }
    rest = [substitute(factor, known) for factor in rest]
    values = lower_sum(lowerer, sympy.Mul(*rest), tuple(i for i in bound if i not in moving))
    strided = moving <= set(bound) and all(map(affine, places.values()))
    scatter = _overlap_add if strided else _scatter_add
    return read(lowerer, scatter(lowerer, values, places, bound), reads)


def _target(delta: Delta, bound: Indices, time: Index | None) -> tuple[Expr, Expr, Expr] | None:
    """The length of the axis that a delta scatters onto, where it is read and where written."""
    for free, place in (delta.args, delta.args[::-1]):
        if isinstance(free, Index) and free not in bound and free != time:
            return free.size, free, place
    gap = delta.args[0] - delta.args[1]
    strides, _ = affine(gap) or ({}, ZERO)
    if not strides or time in strides:
        return None
    place = sympy.Add(*(index * stride for index, stride in strides.items() if index in bound))
    free = sympy.expand_mul(place - gap)
    if all(stride.is_negative for index, stride in strides.items() if index in bound):
        place, free = -place, -free
    low, high = extremes(place) or (ZERO, ZERO)
    return high - low + ONE, free - low, place - low


def _overlap_add(
    lowerer: "Lowerer", values: Term, places: dict[Index, Expr], bound: Indices
) -> Term:
    moved = {index: axis for axis, place in places.items() for index in free_indices(place)}
    indices = tuple(dict.fromkeys((*values.indices, *(i for i in bound if i in moved))))
    result = tuple(dict.fromkeys((*(moved.get(index, index) for index in indices), *places)))
    walks = tuple(walk(places.get(index, index), indices) for index in result)
    arguments = (lowerer.terms.spread(values, indices).node, sizes_of(result), walks)
    return lowerer.terms.term("overlap_add", arguments, result)


def _scatter_add(
    lowerer: "Lowerer", values: Term, places: dict[Index, Expr], bound: Indices
) -> Term:
    terms = lowerer.terms
    positions = {axis: lowerer.lower(place) for axis, place in places.items()}
    front = joint_indices(positions.values())
    positions = {i: terms.counter(i) for i in front if i not in bound} | positions
    rest = [index for index in values.indices if index not in front]
    arrays = tuple(terms.aligned(position, front) for position in positions.values())
    source = terms.spread(values, [*front, *rest]).node
    return terms.term("scatter_add", (source, arrays, sizes_of(positions)), (*positions, *rest))
