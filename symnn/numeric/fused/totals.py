"""Writes the sums over samples, such as a loss or a weight's gradient."""

import itertools
import math

from ...equations.atoms import BATCH
from ...equations.binders import free_indices
from ...equations.nodes import entry
from .analysis import within_sample
from .evaluation import Point, Routine
from .ir import Value, Variable
from .schedule import Nest
from .storage import Buffer, Outer, round_up
from .tiling import accumulate, points, register_tiles, tiles


def _add_to_total(routine: Routine, address: Value, value: Value, count: int) -> None:
    """Adds to a total in memory, which holds nothing yet if the driver says that it is fresh."""
    code = routine.code
    old = code.load(address, count, pure=False)
    code.store(address, code.select(routine.given("fresh", "i1"), value, old + value), count)


def lanewise_sums(routine: Routine, nest: Nest) -> None:
    """Adds a panel's terms to a vector of partial sums for each entry."""
    code, width, term = routine.code, routine.storage.width, nest.lead.body
    indices, count = list(nest.first.indices), routine.given("count")
    for tile in register_tiles(routine, indices, term, 1, {}):
        totals = [Variable(code.spread(code.real(0), width)) for _ in tile]
        with code.loop(0, count, width) as lane:
            left = code.real(count - lane)
            valid = code.real(code.vector("i32", range(width))) < left
            lanes = [point | {BATCH: lane} for point in tile]
            accumulate(routine, term, within_sample(nest.lead.bound), lanes, totals, valid)
        for point, total in zip(tile, totals, strict=True):
            address = routine.address(routine.storage.buffers[nest.first], entry(nest.first), point)
            _add_to_total(routine, address, total.get(), width)


def outer_products(routine: Routine, nest: Nest, outer: Outer) -> None:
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
        for tile in tiles(routine, order, heights, {outer.along: start}):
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
    for inner in points(routine, within_sample(nest.lead.bound), {}):
        with code.loop(0, count, storage.panel) as first:
            panel = first * (numbers.step // storage.panel)
            with code.loop(0, code.intrinsic("smin", count - first, storage.panel)) as lane:
                for point, total in zip(tile, totals, strict=True):
                    row = routine.address(rows, outer.row, point | inner)
                    vectors = code.load(code.at(row, (first + lane) * rows.step), columns)
                    place = routine.address(numbers, outer.number, point | inner)
                    number = code.read(code.at(place, panel + lane), code.module.real)
                    total.set(code.intrinsic("fma", number, vectors, total.get()))
    padded = columns if nest.first in storage.copies else round_up(columns, storage.width)
    for target, total in zip(targets, totals, strict=True):
        _add_to_total(routine, target, total.get(), padded)
