"""Where each tensor lives while a kernel runs.

Samples go through the whole computation a *panel* at a time: a few vectors' worth. A per-sample
tensor holds each entry's panel side by side, so samples are the vector lanes, every subscript is a
scalar, and no width is too narrow or odd to fill a vector. A *block* is a few panels; sums of outer
products, such as a weight's gradient, are taken once for each block.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy

from ...equations.atoms import Index, Tensor
from ...equations.binders import free_indices
from ...equations.nodes import Access, entry
from .analysis import Sizes, ordered, sums_samples, within_sample
from .ir import Module
from .schedule import Nest, Schedule, Stage

LINE = 64  # bytes
_FOLD_WORK = 2.5  # updating a sum in memory, in multiply-adds
_SHUFFLE_WORK = 5  # transposing one vector


@dataclass(frozen=True)
class Buffer:
    """A tensor's place. `area` is "scratch", "totals", "arguments" or "results".

    `offset` counts floats in the first two, and arrays in the others.
    """

    area: str
    offset: int
    strides: tuple[int, ...]  # in floats, for each axis of one sample
    lanes: int = 1  # the floats in one entry, if it is a panel or a vector of partial sums
    step: int = 0  # from one panel to the next or, with one lane, from one sample to the next


@dataclass(frozen=True)
class Outer:
    """A sum over samples of `number * row`, in vectors along the index `along`."""

    number: Access
    row: Access
    along: Index


def round_up(number: int, multiple: int) -> int:
    """The least such multiple that is not below `number`."""
    return -(-number // multiple) * multiple


def _strides(shape: Sequence[int], last: int = 1) -> tuple[int, ...]:
    return tuple(last * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Storage:
    """The layout of one thread's memory: its scratch area, then two areas of totals."""

    def __init__(
        self,
        module: Module,
        sizes: Sizes,
        schedule: Schedule,
        arguments: Sequence[Tensor],
        results: Sequence[Tensor],
        vectors: int,
    ) -> None:
        self.sizes, self.width = sizes, module.width
        self.panel = vectors * module.width
        self._line = LINE // module.dtype.itemsize
        self.lengths = {"scratch": 0, "totals": 0}
        self.buffers: dict[Tensor, Buffer] = {}
        self.rows: dict[Tensor, Buffer] = {}  # per-sample tensors that have a row for each sample
        for area, given in ("arguments", arguments), ("results", results):
            for position, tensor in enumerate(given):
                buffer = Buffer(area, position, _strides(sizes.shape(tensor)))
                if tensor.per_sample:
                    self.rows[tensor] = replace(buffer, step=sizes.entries(tensor))
                else:
                    self.buffers[tensor] = buffer
        totals = [nest for nest in schedule.nests() if sums_samples(nest.lead)]
        self.outers = {nest: outer for nest in totals if (outer := self._outer(nest))}
        # A block should be long enough to pay for a trip to totals that no cache holds.
        spilled = sum(sizes.entries(nest.first) for nest in self.outers) > 2**15
        self.block = round_up(256 if spilled else 48, self.panel)
        widest = module.machine.most_vectors * self.width
        self.strip = Buffer("scratch", self.reserve(self.block * widest), (0,), step=widest)
        # Large totals that are results as they stand. The first thread sums those in place.
        self.copies = self._copies(schedule)
        for nest in totals:
            if nest.first not in self.copies:
                self.buffers[nest.first] = self._total(nest)
        self.small_totals = self.lengths["totals"]
        self.homes: dict[Buffer, Tensor] = {}
        for total, nest in self.copies.items():
            start = self.reserve(sizes.entries(total), "totals")
            self.buffers[total] = Buffer("totals", start, _strides(sizes.shape(total)))
            self.homes[self.buffers[total]] = nest.first
        for outer in self.outers.values():
            if outer.row.tensor not in self.rows:
                self.rows[outer.row.tensor] = self._row_buffer(outer.row.tensor)
            if outer.number.tensor not in self.buffers:
                self.buffers[outer.number.tensor] = self._panels(outer.number.tensor)
        for nest in schedule.nests():
            for tensor in nest.stored:
                if not tensor.per_sample and tensor not in self.buffers:
                    start = self.reserve(sizes.entries(tensor))
                    self.buffers[tensor] = Buffer("scratch", start, _strides(sizes.shape(tensor)))
        self._share_panels(schedule.sweep)

    def reserve(self, length: int, area: str = "scratch") -> int:
        """The offset of this many floats that nothing else uses, at the start of a cache line."""
        start = self.lengths[area]
        self.lengths[area] += round_up(length, self._line)
        return start

    def _outer(self, nest: Nest) -> Outer | None:
        """The best way to take this sum as outer products, if that beats lane-wise products."""
        factors = sympy.Mul.make_args(nest.lead.body)
        if len(factors) != 2 or not all(isinstance(factor, Access) for factor in factors):
            return None
        terms = self.sizes.volume(nest.lead.bound) * self.panel / self.width
        steps = self.sizes.entries(nest.first) * terms
        best, least = None, 1.3 * steps * (1 + _FOLD_WORK / terms)
        for number, row in factors, factors[::-1]:
            if not (number.tensor.per_sample and row.tensor.per_sample and row.tensor.shape):
                continue
            along, elsewhere = row.subscripts[-1], (number, *row.subscripts[:-1])
            if along not in nest.first.indices or any(along in free_indices(e) for e in elsewhere):
                continue
            length = self.sizes(along.size)
            work = steps * round_up(length, self.width) / length
            if row.tensor not in self.rows:
                work += _SHUFFLE_WORK * self.sizes.entries(row.tensor) * self.panel / self.width
            if along != nest.first.indices[-1]:
                work += self.sizes.entries(nest.first) / 2  # it has to be read back transposed
            if work < least and length <= self.sizes(row.tensor.shape[-1]):
                best, least = Outer(number, row, along), work
        return best

    def _copies(self, schedule: Schedule) -> dict[Tensor, Nest]:
        """For such totals, the nest that would copy each to its result."""
        plain = {
            entry(nest.first): nest.first
            for nest, outer in self.outers.items()
            if outer.along == nest.first.indices[-1] and self.sizes.entries(nest.first) > 2**13
        }
        return {
            plain[nest.lead]: nest
            for nest in schedule.nests()
            if nest.lead in plain and len(nest.equations) == 1 and nest.first in self.buffers
            if nest.first.axes == plain[nest.lead].axes
        }

    def _total(self, nest: Nest) -> Buffer:
        indices, outer = within_sample(ordered(nest.first.indices)), self.outers.get(nest)
        if outer is None:
            start = self.reserve(self.sizes.entries(nest.first) * self.width, "totals")
            strides = _strides(self.sizes.shape(nest.first), self.width)
            return Buffer("totals", start, strides, self.width)
        others = [index for index in indices if index != outer.along]
        row = round_up(self.sizes(outer.along.size), self.width)
        steps = dict(zip(others, _strides([self.sizes(i.size) for i in others], row), strict=True))
        start = self.reserve(self.sizes.volume(others) * row, "totals")
        return Buffer("totals", start, tuple(steps.get(index, 1) for index in indices))

    def _row_buffer(self, tensor: Tensor) -> Buffer:
        # An odd number of cache lines, so that a column of rows spreads over the whole cache.
        step = (round_up(self.sizes.entries(tensor), self._line) // self._line | 1) * self._line
        start = self.reserve(step * self.block)
        return Buffer("scratch", start, _strides(self.sizes.shape(tensor)), step=step)

    def _panels(self, tensor: Tensor) -> Buffer:
        """Room for all panels of a block."""
        step = self.sizes.entries(tensor) * self.panel
        start = self.reserve(step * self.block // self.panel)
        strides = _strides(self.sizes.shape(tensor), self.panel)
        return Buffer("scratch", start, strides, self.panel, step)

    def _share_panels(self, stages: list[Stage]) -> None:
        """Gives the other per-sample tensors one panel each, which is reused once they are dead."""
        uses = [
            [t for n in stage.nests if n not in self.outers for t in (*n.reads(), *n.stored)]
            for stage in stages
        ]
        last = {tensor: place for place, used in enumerate(uses) for tensor in used}
        free: dict[int, list[int]] = defaultdict(list)
        for place, used in enumerate(uses):
            panels = [tensor for tensor in dict.fromkeys(used) if tensor.per_sample]
            for tensor in (tensor for tensor in panels if tensor not in self.buffers):
                entries = self.sizes.entries(tensor)
                start = free[entries].pop() if free[entries] else self.reserve(entries * self.panel)
                strides = _strides(self.sizes.shape(tensor), self.panel)
                self.buffers[tensor] = Buffer("scratch", start, strides, self.panel)
            for tensor in panels:
                if last[tensor] == place and not self.buffers[tensor].step:
                    free[self.sizes.entries(tensor)].append(self.buffers[tensor].offset)
