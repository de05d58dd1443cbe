"""Writes a nest's loops."""

import itertools
import math
from collections.abc import Callable, Sequence

import sympy

from ...equations.atoms import Index
from ...equations.binders import Max, free_indices, substitute
from ...equations.nodes import ZERO, Access, Inside, entry
from ...equations.program import time_index
from . import prefetching
from .analysis import ordered, scattered, sums_samples, within_sample
from .elementary import CHEAP
from .evaluation import Point, Routine
from .ir import Value, Variable
from .schedule import Nest
from .tiling import accumulate, points, register_tiles
from .totals import lanewise_sums, outer_products


def write_nest(routine: Routine, nest: Nest, stepped: bool) -> None:
    """Writes the nest. If it is `stepped`, the driver supplies the time index."""
    fixed: Point = {time_index(nest.first): routine.given("time")} if stepped else {}
    if nest in routine.storage.outers:
        outer_products(routine, nest, routine.storage.outers[nest])
    elif sums_samples(nest.lead):
        lanewise_sums(routine, nest)
    elif scattered(nest.lead)[0]:
        _scatter(routine, nest, fixed)
    else:
        _entries(routine, nest, fixed)


def _vectors(routine: Routine, nest: Nest) -> int:
    """How many vectors each of the nest's entries takes."""
    return routine.storage.panel // routine.storage.width * nest.first.per_sample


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
        accumulate(routine, binder.body, binder.bound, tile, totals, fetch=fetch)
        return [total.get() for total in totals]
    tops = [_running(routine, nest, -math.inf) for _ in tile]
    for inner in points(routine, binder.bound, {}):
        for point, top in zip(tile, tops, strict=True):
            top.set(CHEAP["max"](routine.number(binder.body, point | inner), top.get()))
    return [top.get() for top in tops]


def _entries(routine: Routine, nest: Nest, fixed: Point) -> None:
    """Computes each entry of each equation, and stores those that are read later."""
    indices = [index for index in within_sample(nest.first.indices) if index not in fixed]
    reduces = nest.reduces
    term = nest.lead.body if reduces else ZERO
    fetch = prefetching.next_panel(routine, nest) if reduces and not fixed else None
    for tile in register_tiles(routine, indices, term, _vectors(routine, nest), fixed):
        tile = [dict(point) for point in tile]
        if reduces:
            for point, value in zip(tile, _reduced(routine, nest, tile, fetch), strict=True):
                point[entry(nest.first)] = value
        for point in tile:
            for tensor, body in itertools.islice(nest.equations.items(), reduces, None):
                point[entry(tensor)] = routine.number(body, point)
            for tensor in nest.stored:
                routine.write(entry(tensor), point[entry(tensor)], point)


def _scatter(routine: Routine, nest: Nest, fixed: Point) -> None:
    """Adds each term of a sum to the entry that its deltas name."""
    code, tensor, buffer = routine.code, nest.first, routine.storage.buffers[nest.first]
    places, term = scattered(nest.lead)
    own = [index for index in within_sample(tensor.indices) if index not in fixed]
    for point in points(routine, own, fixed):
        routine.write(entry(tensor), code.real(0), point)
    term = substitute(term, places)
    placing = ordered(frozenset[Index]().union(*map(free_indices, places.values())))
    summed = [index for index in nest.lead.bound if index not in placing]
    inside = sympy.Mul(*(Inside(place, index.size) for index, place in places.items()))
    target = Access(tensor, *(places.get(index, index) for index in tensor.indices))
    outer = [index for index in own if index not in places] + placing
    for tile in register_tiles(
        routine, outer, term if summed else ZERO, _vectors(routine, nest), fixed
    ):
        totals = [_running(routine, nest, 0) for _ in tile]
        accumulate(routine, term, summed, tile, totals)
        for point, total in zip(tile, totals, strict=True):
            with code.when(routine.truth(inside, point)):
                address = routine.address(buffer, target, point)
                if tensor.per_sample:
                    old = code.load(address, buffer.lanes, pure=False)
                else:
                    old = code.read(address, code.module.real, pure=False)
                routine.write(target, old + total.get(), point)
