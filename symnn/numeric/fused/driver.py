"""Writes a kernel's top level, which runs the nests over one thread's share of the samples."""

from collections.abc import Callable, Iterable
from functools import partial

from ...equations.atoms import Tensor
from ...equations.program import time_index
from ..task import Task
from . import copies
from .evaluation import Routine
from .ir import Code, Module, Value
from .loops import write_nest
from .schedule import Schedule, Stage
from .storage import Buffer, Storage

# A kernel's parameters, all 64-bit integers. The first three are the addresses of two tuples of
# arrays and of one array of memory for all threads. A `thread` below `threads` sweeps its share.
# `FINISH` adds up the shares, and so does the sweep if it is the only one.
PARAMETERS = ("arguments", "results", "memory", "samples", "thread", "threads")
FINISH = -1
ALIGNMENT = 64
# Totals start afresh after so many blocks, and are added to grand totals: rounding errors would
# otherwise grow with the number of samples.
_BLOCKS_PER_RUN = 128


class Driver:
    """The kernel's function `name`, which needs `length` floats of memory for each thread."""

    def __init__(self, module: Module, task: Task, schedule: Schedule, storage: Storage) -> None:
        self.module, self.task, self.schedule, self.storage = module, task, schedule, storage
        self.code = code = Code(module)
        self.given = {name: code.parameter("i64") for name in PARAMETERS}
        read = {tensor for nest in schedule.nests() for tensor in nest.reads()}
        self.spare = {
            tensor: storage.reserve(
                storage.sizes.entries(tensor) * storage.block**tensor.per_sample
            )
            for tensor in task.arguments
            if tensor in read
        }
        self.length = storage.lengths["scratch"] + 2 * storage.lengths["totals"]
        memory = copies.data(self._object("memory")).cast("ptrtoint", "i64")
        self.memory = (memory + (ALIGNMENT - 1) & -ALIGNMENT).cast("inttoptr", "ptr")
        self.arrays: dict[int, Value] = {}  # each argument's entries, or those of its block
        self.areas: dict[str, Value] = {}
        thread = self.given["thread"]
        own = code.intrinsic("smax", thread, 0)  # finishing uses the first thread's memory
        self.areas["scratch"] = code.at(self.memory, own * self.length)
        self._fetch((t for t in self.spare if not t.per_sample), code.constant(0))
        with code.when(thread.differs(FINISH)):
            self._stages(schedule.prepare)
            self._sweep()
        with code.when(thread.equals(FINISH) | self.given["threads"].equals(1)):
            self.areas["totals"] = self._totals(code.constant(0))
            with code.loop(1, self.given["threads"]) as other:
                self._fold(self.areas["totals"], self._totals(other))
            copying = set(storage.copies.values())
            self._stages(stage for stage in schedule.finish if stage.nests[0] not in copying)
        self.name = module.define(code)

    def _object(self, name: str) -> Value:
        return self.given[name].cast("inttoptr", "ptr")

    def _totals(self, thread: Value) -> Value:
        return self.code.at(self.memory, thread * self.length + self.storage.lengths["scratch"])

    def _fetch(self, wanted: Iterable[Tensor], first: Value, count: Value | None = None) -> None:
        """Finds the entries of some arguments: `count` samples from `first`, or all of them."""
        for tensor in wanted:
            position, shape = self.task.arguments.index(tensor), self.storage.sizes.shape(tensor)
            self.arrays[position] = copies.contiguous(
                copies.item(self._object("arguments"), position),
                len(tensor.axes),
                self.code.at(self.areas["scratch"], self.spare[tensor]),
                first,
                count or self.code.constant(shape[0] if shape else 1),
            )

    def _sweep(self) -> None:
        code, given, storage = self.code, self.given, self.storage
        panels = (given["samples"] + (storage.panel - 1)) / storage.panel
        start, stop = (
            code.intrinsic("smin", panels * k / given["threads"] * storage.panel, given["samples"])
            for k in (given["thread"], given["thread"] + 1)
        )
        grand = self._totals(given["thread"])
        partial_totals = code.at(grand, storage.lengths["totals"])
        with code.loop(start, stop, _BLOCKS_PER_RUN * storage.block) as run:
            self.areas["totals"] = code.select(run.equals(start), grand, partial_totals)
            end = code.intrinsic("smin", run + _BLOCKS_PER_RUN * storage.block, stop)
            with code.loop(run, end, storage.block) as block:
                given["block"] = block
                self._block(code.intrinsic("smin", end - block, storage.block), block.equals(run))
            with code.when(run.differs(start)):
                self._fold(grand, partial_totals)

    def _block(self, count: Value, fresh: Value) -> None:
        code, given, storage = self.code, self.given, self.storage
        self._fetch((t for t in self.spare if t.per_sample), given["block"], count)
        with code.loop(0, count, storage.panel) as first:
            given.update(
                first=first,
                count=code.intrinsic("smin", count - first, storage.panel),
                fresh=fresh & first.equals(0),
            )
            waiting = {t: None for t in self.spare if t.per_sample and t in storage.buffers}
            for stage in self.schedule.sweep:
                for tensor in (t for nest in stage.nests for t in nest.reads()):
                    if tensor in waiting and stage.nests[0] not in storage.outers:
                        del waiting[tensor]
                        self._call(partial(copies.rows_to_panel, tensor=tensor))
                if stage.nests[0] not in storage.outers:
                    self._stages([stage])
            for tensor in waiting:
                self._call(partial(copies.rows_to_panel, tensor=tensor))
        given.update(first=code.constant(0), count=count, fresh=fresh)
        for nest in storage.outers:
            self._call(partial(write_nest, nest=nest, stepped=False))

    def _stages(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            if stage.step:
                steps = self.storage.sizes(time_index(stage.nests[0].first).size)
                with self.code.loop(0, steps) as step:
                    self.given["time"] = step if stage.step > 0 else steps - 1 - step
                    for nest in stage.nests:
                        self._call(partial(write_nest, nest=nest, stepped=True))
            else:
                self._call(partial(write_nest, nest=stage.nests[0], stepped=False))
            for tensor in (tensor for nest in stage.nests for tensor in nest.stored):
                if tensor in self.storage.rows:
                    self._call(partial(copies.panel_to_rows, tensor=tensor))

    def _call(self, write: Callable[[Routine], None]) -> None:
        routine = Routine(self.module, self.storage)
        write(routine)
        wanted = routine.parameters
        values = [self.given[w] if isinstance(w, str) else self._address(w) for w in wanted]
        self.code.call(self.module.define(routine.code), None, *values)

    def _address(self, buffer: Buffer) -> Value:
        """Where a buffer holds the current panel."""
        code = self.code
        if buffer.area == "arguments":
            start = self.arrays[buffer.offset]
        elif buffer.area == "results":
            start = copies.data(copies.item(self._object("results"), buffer.offset))
            start = code.at(start, self.given["block"] * buffer.step) if buffer.step else start
        elif buffer.area == "totals":
            start = self._total(self.areas["totals"], buffer)
        else:
            start = code.at(self.areas["scratch"], buffer.offset)
        if not buffer.step:
            return start
        return code.at(start, self.given["first"] * (buffer.step // buffer.lanes))

    def _fold(self, totals: Value, more: Value) -> None:
        """Adds one area of totals to another."""
        code, storage = Code(self.module), self.storage
        target, source, length = map(code.parameter, ("ptr", "ptr", "i64"))
        with code.loop(0, length) as offset:
            old, new = (code.read(code.at(a, offset), self.module.real) for a in (target, source))
            code.store(code.at(target, offset), old + new)
        add, code = self.module.define(code), self.code
        code.call(add, None, totals, more, code.constant(storage.small_totals))
        for buffer, result in storage.homes.items():
            places = self._total(totals, buffer), code.at(more, buffer.offset)
            code.call(add, None, *places, code.constant(storage.sizes.entries(result)))

    def _total(self, area: Value, buffer: Buffer) -> Value:
        """Where a total is. In the first thread's grand totals, it may be a result itself."""
        code, place = self.code, self.code.at(area, buffer.offset)
        if buffer not in self.storage.homes:
            return place
        result = self._address(self.storage.buffers[self.storage.homes[buffer]])
        return code.select(area.equals(self._totals(code.constant(0))), result, place)
