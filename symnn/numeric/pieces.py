"""Cuts an index's range where a guard changes, so that each piece is computed without it."""

from typing import NamedTuple

import sympy
from sympy import Expr

from ..equations.atoms import Index, fresh_index
from ..equations.binders import substitute
from ..equations.nodes import ONE, ZERO, Inside, Where
from ..equations.sizes import affine, at_most


class Cut(NamedTuple):
    """The pieces of an expression along `index`, each written in a shorter index of its own."""

    along: Index
    pieces: list[tuple[Expr, Index]]


def guards(condition: Expr) -> tuple[Expr, ...]:
    """The conditions that must all hold."""
    return tuple(sympy.Mul.make_args(condition))


def cut(expr: Expr, fixed: Index | None) -> Cut | None:
    """`expr` cut at the guard of one of its factors, along any index but `fixed`."""
    for factor in sympy.Mul.make_args(expr):
        for guard in guards(factor.args[0] if isinstance(factor, Where) else factor):
            if isinstance(guard, Inside) and (found := _cut_at(expr, guard, fixed)):
                return found
    return None


def _cut_at(expr: Expr, guard: Inside, fixed: Index | None) -> Cut | None:
    position, size = guard.args
    strides, offset = affine(position) or ({}, ZERO)
    if list(strides.values()) != [1] or fixed in strides:
        return None
    (index,) = strides
    start, stop = _clipped(-offset, index.size), _clipped(size - offset, index.size)
    if start is None or stop is None or not at_most(start, stop):
        return None
    pieces = []
    for low, high, holds in ((ZERO, start, ZERO), (start, stop, ONE), (stop, index.size, ZERO)):
        if (length := sympy.expand_mul(high - low)) != 0:
            part = fresh_index(length)
            pieces.append((substitute(expr.xreplace({guard: holds}), {index: part + low}), part))
    return Cut(index, pieces)


def _clipped(position: Expr, size: Expr) -> Expr | None:
    """The nearest place in `0 ... size`, if the sizes' values do not decide which that is."""
    if at_most(position, 0):
        return ZERO
    if at_most(size, position):
        return size
    return position if at_most(0, position) and at_most(position, size) else None
