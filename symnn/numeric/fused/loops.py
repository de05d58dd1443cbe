"""Writes a nest's loops, with sums tiled to fill the vector registers."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence

import sympy
from sympy import Expr

from ...equations.atoms import BATCH, Index
from ...equations.binders import Binder, Max, free_indices, substitute
from ...equations.nodes import ZERO, Access, Inside, Where, entry
from ...equations.program import time_index
from . import prefetching
from .analysis import ordered, scattered, sharing, sums_samples, within_sample
from .elementary import CHEAP
from .evaluation import Point, Routine
from .ir import Value, Variable
from .schedule import Nest
from .storage import Buffer, Outer, round_up


def write_nest(routine: Routine, nest: Nest, stepped: bool) -> None:
    """Writes the nest. If it is `stepped`, the driver supplies the time index."""
    fixed: Point = {time_index(nest.first): routine.given("time")} if stepped else {}
    if nest in routine.storage.outers:
        _outer_products(routine, nest, routine.storage.outers[nest])
    elif sums_samples(nest.lead):
        _lanewise_sums(routine, nest)
    elif scattered(nest.lead)[0]:
        _scatter(routine, nest, fixed)
    else:
        _entries(routine, nest, fixed)


def _tiles(
    routine: Routine, indices: Sequence[Index], rows: Mapping[Index, int], start: Point
) -> Iterator[list[Point]]:
    """Opens loops over `indices`, taking at most `rows` values of each at a time.

    It yields the points of a tile once for each loop body that has to be written.
    """
    if not indices:
        yield [start]
        return
    code, (index, *inner) = routine.code, indices
    size = routine.sizes(index.size)
    step = math.ceil(size / math.ceil(size / rows.get(index, 1)))

    def body(first: Value, count: int) -> Iterator[list[Point]]:
        for tile in _tiles(routine, inner, rows, start):
            yield [point | {index: first + row} for row in range(count) for point in tile]

    with code.loop(0, size - size % step, step) as first:
        yield from body(first, step)
    if size % step:
        yield from body(code.constant(size - size % step), size % step)


def _points(routine: Routine, indices: Sequence[Index], start: Point) -> Iterator[Point]:
    """Opens plain loops over `indices`."""
    return (tile[0] for tile in _tiles(routine, indices, {}, start))


def _register_tiles(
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
    return _tiles(routine, [i for i in indices if i not in rows] + list(rows), rows, start)


def _vectors(routine: Routine, nest: Nest) -> int:
    """How many vectors each of the nest's entries takes."""
    return routine.storage.panel // routine.storage.width * nest.first.per_sample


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


def _accumulate(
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
    for inner in _points(routine, longest_last, {}):
        tests = (routine.truth(condition, tile[0] | inner) for condition in conditions)
        with code.when(functools.reduce(operator.and_, tests, code.constant(1, "i1"))):
            prefetching.columns(routine, term, longest_last, tile[0] | inner)
            if fetch:
                fetch(len(tile))
            for point, total in zip(tile, totals, strict=True):
                values = [routine.number(factor, point | inner) for factor in factors]
                values = [code.select(valid, value, 0) if valid else value for value in values]
                if total.get().width == 1:  # LLVM may reorder this sum, and so vectorise it
                    product = functools.reduce(operator.mul, values)
                    total.set(code.binary("fadd reassoc nsz", total.get(), product))
                elif len(values) == 2:
                    total.set(code.intrinsic("fma", *values, total.get()))
                else:
                    total.set(total.get() + values[0])


def _running(routine: Routine, nest: Nest, start: float) -> Variable:
    code, vectors = routine.code, _vectors(routine, nest)
    number = code.real(start)
    return Variable(code.spread(number, routine.storage.width, vectors) if vectors else number)


def _reduced(
    routine: Routine, nest: Nest, tile: Sequence[Point], fetch: Callable[[int], None] | None
) -> list[Value]:
    """The value of the nest's binder at each point of a tile."""
    binder = nest.lead
    if not isinstance(binder, Max):
        totals = [_running(routine, nest, 0) for _ in tile]
        _accumulate(routine, binder.body, binder.bound, tile, totals, fetch=fetch)
        return [total.get() for total in totals]
    tops = [_running(routine, nest, -math.inf) for _ in tile]
    for inner in _points(routine, binder.bound, {}):
        for point, top in zip(tile, tops, strict=True):
            top.set(CHEAP["max"](routine.number(binder.body, point | inner), top.get()))
    return [top.get() for top in tops]


def _entries(routine: Routine, nest: Nest, fixed: Point) -> None:
    """Computes each entry of each equation, and stores those that are read later."""
    indices = [index for index in within_sample(nest.first.indices) if index not in fixed]
    reduces = isinstance(nest.lead, Binder)
    term = nest.lead.body if reduces else ZERO
    fetch = prefetching.next_panel(routine, nest) if reduces and not fixed else None
    for tile in _register_tiles(routine, indices, term, _vectors(routine, nest), fixed):
        points = [dict(point) for point in tile]
        if reduces:
            for point, value in zip(points, _reduced(routine, nest, tile, fetch), strict=True):
                point[entry(nest.first)] = value
        for point in points:
            for tensor, body in itertools.islice(nest.equations.items(), reduces, None):
                point[entry(tensor)] = routine.number(body, point)
            for tensor in nest.stored:
                routine.write(entry(tensor), point[entry(tensor)], point)


def _scatter(routine: Routine, nest: Nest, fixed: Point) -> None:
    """Adds each term of a sum to the entry that its deltas name."""
    code, tensor, buffer = routine.code, nest.first, routine.storage.buffers[nest.first]
    places, term = scattered(nest.lead)
    own = [index for index in within_sample(tensor.indices) if index not in fixed]
    for point in _points(routine, own, fixed):
        routine.write(entry(tensor), code.real(0), point)
    term = substitute(term, places)
    placing = ordered(frozenset[Index]().union(*map(free_indices, places.values())))
    summed = [index for index in nest.lead.bound if index not in placing]
    inside = sympy.Mul(*(Inside(place, index.size) for index, place in places.items()))
    target = Access(tensor, *(places.get(index, index) for index in tensor.indices))
    outer = [index for index in own if index not in places] + placing
    for tile in _register_tiles(
        routine, outer, term if summed else ZERO, _vectors(routine, nest), fixed
    ):
        totals = [_running(routine, nest, 0) for _ in tile]
        _accumulate(routine, term, summed, tile, totals)
        for point, total in zip(tile, totals, strict=True):
            with code.when(routine.truth(inside, point)):
                address = routine.address(buffer, target, point)
                if tensor.per_sample:
                    old = code.load(address, buffer.lanes, pure=False)
                else:
                    old = code.read(address, code.module.real, pure=False)
                routine.write(target, old + total.get(), point)


def _add_to_total(routine: Routine, address: Value, value: Value) -> None:
    """Adds to a total in memory, which holds nothing yet if the driver says that it is fresh."""
    code, count = routine.code, value.width * len(value.parts)
    old = code.load(address, count, pure=False)
    code.store(address, code.select(routine.given("fresh", "i1"), value, old + value), count)


def _lanewise_sums(routine: Routine, nest: Nest) -> None:
    """Adds a panel's terms to a vector of partial sums for each entry."""
    code, width, term = routine.code, routine.storage.width, nest.lead.body
    indices, count = list(nest.first.indices), routine.given("count")
    for tile in _register_tiles(routine, indices, term, 1, {}):
        totals = [Variable(code.spread(code.real(0), width)) for _ in tile]
        with code.loop(0, count, width) as lane:
            left = code.real(count - lane)
            valid = code.real(code.vector("i32", range(width))) < left
            points = [point | {BATCH: lane} for point in tile]
            _accumulate(routine, term, within_sample(nest.lead.bound), points, totals, valid)
        for point, total in zip(tile, totals, strict=True):
            address = routine.address(routine.storage.buffers[nest.first], entry(nest.first), point)
            _add_to_total(routine, address, total.get())


def _outer_products(routine: Routine, nest: Nest, outer: Outer) -> None:
    """Adds a block's outer products to the totals, a strip of columns at a time."""
    code, storage, machine = routine.code, routine.storage, routine.code.module.machine
    length, width = routine.sizes(outer.along.size), storage.width
    vectors = round_up(length, width) // width
    strip = width * math.ceil(vectors / math.ceil(vectors / machine.most_vectors))
    indices = [index for index in nest.first.indices if index != outer.along]
    tiled = [index for index in indices if index not in free_indices(outer.row)][-1:]
    order = [index for index in indices if index not in tiled] + tiled

    rows = storage.rows[outer.row.tensor]
    # A strip that many tiles read is worth a compact copy, which stays in the first cache.
    packs = len(outer.row.subscripts) == 2 and routine.sizes.volume(indices) >= 96 and vectors > 8

    def write_strip(start: Value, columns: int) -> None:
        source = _packed(routine, rows, start, columns) if packs else rows
        heights = dict.fromkeys(tiled, machine.tile_rows(round_up(columns, width) // width))
        for tile in _tiles(routine, order, heights, {outer.along: start}):
            _outer_tile(routine, nest, outer, source, tile, columns)

    if length >= strip:
        with code.loop(0, length - length % strip, strip) as start:
            write_strip(start, strip)
    if length % strip:
        write_strip(code.constant(length - length % strip), length % strip)


def _packed(routine: Routine, rows: Buffer, start: Value, columns: int) -> Buffer:
    """Copies some columns of a block's rows. The result's stride of 0 ignores where they were."""
    code, strip = routine.code, routine.storage.strip
    with code.loop(0, routine.given("count")) as sample:
        vectors = code.load(code.at(routine.given(rows), sample * rows.step + start), columns)
        place = code.at(routine.given(strip), sample * strip.step)
        code.store(place, vectors, len(vectors.parts) * vectors.width)
    return strip


def _outer_tile(
    routine: Routine, nest: Nest, outer: Outer, rows: Buffer, tile: list[Point], columns: int
) -> None:
    code, storage, count = routine.code, routine.storage, routine.given("count")
    numbers = storage.buffers[outer.number.tensor]
    zeros = code.spread(code.real(0), storage.width, math.ceil(columns / storage.width))
    totals = [Variable(zeros) for _ in tile]
    targets = [routine.address(storage.buffers[nest.first], entry(nest.first), p) for p in tile]
    if storage.block > storage.panel:
        for target, column in itertools.product(targets, range(0, columns, storage.width)):
            code.prefetch(code.at(target, column))
    for inner in _points(routine, within_sample(nest.lead.bound), {}):
        with code.loop(0, count, storage.panel) as first:
            panel = first * (numbers.step // storage.panel)
            with code.loop(0, code.intrinsic("smin", count - first, storage.panel)) as lane:
                for point, total in zip(tile, totals, strict=True):
                    row = routine.address(rows, outer.row, point | inner)
                    vectors = code.load(code.at(row, (first + lane) * rows.step), columns)
                    place = routine.address(numbers, outer.number, point | inner)
                    number = code.read(code.at(place, panel + lane), code.module.real)
                    total.set(code.intrinsic("fma", number, vectors, total.get()))
    for target, total in zip(targets, totals, strict=True):
        _add_to_total(routine, target, total.get())
