"""Loops in tiles that fill the vector registers, and the sums that such a tile takes."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence

import sympy
from sympy import Expr

from ...equations.atoms import Index
from ...equations.binders import free_indices
from ...equations.nodes import ZERO, Inside, Where
from . import prefetching
from .analysis import sharing
from .evaluation import Point, Routine
from .ir import Value, Variable

_LONGEST_RUN = 2048


def tiles(
    routine: Routine, indices: Sequence[Index], rows: Mapping[Index, int], start: Point
) -> Iterator[list[Point]]:
    """Opens loops over `indices`, taking at most `rows` values of each at a time.

    It yields the points of a tile once for each loop body that has to be written.
    """
    if not indices:
        yield [start]
        return
    code, (index, *inner) = routine.code, indices
    size = routine.sizes.length(index.size)
    step = math.ceil(size / math.ceil(size / rows.get(index, 1)))

    def body(first: Value, count: int) -> Iterator[list[Point]]:
        for tile in tiles(routine, inner, rows, start):
            yield [point | {index: first + row} for row in range(count) for point in tile]

    with code.loop(0, size - size % step, step) as first:
        yield from body(first, step)
    if size % step:
        yield from body(code.constant(size - size % step), size % step)


def points(routine: Routine, indices: Sequence[Index], start: Point) -> Iterator[Point]:
    """Opens plain loops over `indices`."""
    return (tile[0] for tile in tiles(routine, indices, {}, start))


def register_tiles(
    routine: Routine, indices: Sequence[Index], term: Expr, vectors: int, start: Point
) -> Iterator[list[Point]]:
    """Loops over `indices` in tiles for sums of `term`, each `vectors` wide; 0 is for scalars."""
    machine, tiled = routine.code.module.machine, sharing(routine.sizes, indices, term)
    across = machine.most_vectors // vectors if vectors else 1
    if not vectors:
        rows = {}
    elif len(tiled) == 2 and across > 1:
        rows = {tiled[1]: across, tiled[0]: machine.tile_rows(across * vectors)}
    elif tiled:
        rows = {tiled[0]: machine.tile_rows(vectors)}
    else:  # nothing is shared, but independent chains of instructions overlap
        rows = dict.fromkeys(indices[-1:], across)
    return tiles(routine, [i for i in indices if i not in rows] + list(rows), rows, start)


def _guards(term: Expr, tile: Sequence[Point]) -> tuple[list[Expr], Expr]:
    """Bounds outside which `term` is 0 all over the tile, and the term inside them."""
    moving = {index for index in tile[0] if tile[0][index].parts != tile[-1][index].parts}
    conditions, factors = [], list(sympy.Mul.make_args(term))
    for place, factor in enumerate(factors):
        if isinstance(factor, Where) and factor.args[2] == ZERO:
            bounds = sympy.Mul.make_args(factor.args[0])
            if all(isinstance(b, Inside) and moving.isdisjoint(free_indices(b)) for b in bounds):
                more, factors[place] = _guards(factor.args[1], tile)
                conditions += [*bounds, *more]
    return conditions, sympy.Mul(*factors)


def accumulate(
    routine: Routine,
    term: Expr,
    indices: Sequence[Index],
    tile: Sequence[Point],
    totals: Sequence[Variable],
    valid: Value | None = None,
    fetch: Callable[[int], None] | None = None,
) -> None:
    """Adds `term`, at every value of `indices` and in the `valid` lanes, to each total."""
    code = routine.code
    conditions, term = _guards(term, tile)
    divides = any(factor.is_Pow and factor.exp.is_negative for factor in term.args)
    factors = term.as_two_terms() if term.is_Mul and not divides else (term,)
    longest_last = sorted(indices, key=lambda index: routine.sizes(index.size))
    for inner, sums in _runs(routine, longest_last, totals):
        tests = (routine.truth(condition, tile[0] | inner) for condition in conditions)
        with code.when(functools.reduce(operator.and_, tests, code.constant(1, "i1"))):
            prefetching.columns(routine, term, longest_last, tile[0] | inner)
            if fetch:
                fetch(len(tile))
            for point, total in zip(tile, sums, strict=True):
                values = [routine.number(factor, point | inner) for factor in factors]
                values = [code.select(valid, value, 0) if valid else value for value in values]
                total.set(_plus_product(total.get(), values))


def _plus_product(total: Value, factors: Sequence[Value]) -> Value:
    if total.width == 1:  # LLVM may reorder this sum, and so vectorise it
        return total.code.binary("fadd reassoc nsz", total, functools.reduce(operator.mul, factors))
    return total.code.intrinsic("fma", *factors, total) if factors[1:] else total + factors[0]


def _runs(
    routine: Routine, indices: Sequence[Index], totals: Sequence[Variable]
) -> Iterator[tuple[Point, Sequence[Variable]]]:
    """Opens a sum's loops. A long sum goes in runs, so that its rounding errors stay small."""
    code, volume = routine.code, routine.sizes.volume(indices)
    if volume <= _LONGEST_RUN:
        yield from ((point, totals) for point in points(routine, indices, {}))
        return
    first, *others = indices
    size = routine.sizes(first.size)
    length = max(_LONGEST_RUN * size // volume, 1)
    with code.loop(0, size, length) as start:
        subtotals = [total.zeroed() for total in totals]
        with code.loop(start, code.intrinsic("smin", start + length, size)) as position:
            for point, sums in _runs(routine, others, subtotals):
                yield point | {first: position}, sums
        for total, subtotal in zip(totals, subtotals, strict=True):
            total.set(total.get() + subtotal.get())
