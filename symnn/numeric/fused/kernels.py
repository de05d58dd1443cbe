"""Decides whether and how to fuse a task for given sizes, and calls the compiled kernel."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...equations.atoms import BATCH
from ..task import Kernel, Task
from ..threads import lane_count, run_lanes
from .analysis import Declined, Sizes
from .copies import READABLE
from .costs import Costs
from .driver import ALIGNMENT, FINISH, Driver
from .ir import Module
from .machine import Machine
from .native import compiled
from .schedule import scheduled
from .splitting import split
from .storage import Storage

MOST_MEMORY = 256 * 2**20  # bytes for each thread
MOST_INSTRUCTIONS = 150_000

_log = logging.getLogger("symnn")
Made = TypeVar("Made")


def _remembered(store: dict[Any, Made | str], key: Any, make: Callable[[], Made]) -> Made:
    """What `make` gives, or its refusal, from the first time that it was asked."""
    if key not in store:
        try:
            store[key] = make()
        except Declined as reason:
            store[key] = str(reason)
    if isinstance(made := store[key], str):
        raise Declined(made)
    return made


class Kernels:
    """A task's kernels. Batches of any size share a few of them."""

    def __init__(self, task: Task, machine: Machine) -> None:
        self.task, self.machine = task, machine
        self._plans: dict[tuple[Any, ...], _Plan | str] = {}

    def specialise(self, named: Mapping[str, int], dtype: Any) -> Kernel | None:
        """The kernel for these sizes; None if NumPy should do the work."""
        key = (dtype, *sorted(item for item in named.items() if item[0] != BATCH.name))
        make = partial(_Plan, self.task, self.machine, Sizes(named), np.dtype(dtype))
        try:
            return _remembered(self._plans, key, make).kernel(named[BATCH.name])
        except Declined as reason:
            _log.info("NumPy computes %s at these sizes: %s.", self.task.name, reason)
            return None


class _Plan:
    """A task's schedule for all sizes but the number of samples."""

    def __init__(self, task: Task, machine: Machine, sizes: Sizes, dtype: np.dtype) -> None:
        if dtype not in (np.float32, np.float64):
            raise Declined(f"{dtype} has no vector instructions")
        self.task, self.machine, self.sizes, self.dtype = task, machine, sizes, dtype
        program, self.results = split(task, sizes)
        self.schedule = scheduled(program, self.results)
        moved, width = (*task.arguments, *self.results), machine.vector_bytes // dtype.itemsize
        self.costs = Costs(self.schedule, sizes, moved, machine, width)
        self._programs: dict[int, _Program | str] = {}

    def kernel(self, samples: int) -> Kernel:
        """The kernel for so many samples."""
        vectors, threads = self.costs.choose(samples, lane_count())
        program = _remembered(self._programs, vectors, partial(_Program, self, vectors))
        return program.bound(samples, threads)


class _Program:
    """Compiled code for one width of panel, and the memory that its calls take turns to use."""

    def __init__(self, plan: _Plan, vectors: int) -> None:
        self.plan, task = plan, plan.task
        module = Module(plan.machine, plan.dtype)
        storage = Storage(module, plan.sizes, plan.schedule, task.arguments, plan.results, vectors)
        driver = Driver(module, task, plan.schedule, storage)
        if driver.length * plan.dtype.itemsize > MOST_MEMORY:
            raise Declined("a panel of samples takes too much memory")
        if module.length > MOST_INSTRUCTIONS:
            raise Declined("compiling would take too long")
        self.length = driver.length
        self.run = compiled(module.text(), driver.name)
        self._idle: list[np.ndarray] = []

    def bound(self, samples: int, threads: int) -> Kernel:
        """The kernel for so many samples on so many threads."""
        run, dtype, sizes, empty = self.run, self.plan.dtype, self.plan.sizes, np.empty
        shapes = [(samples,) * t.per_sample + sizes.shape(t) for t in self.plan.results]
        length, idle = threads * self.length + ALIGNMENT, self._idle
        dtypes, tensors = [dtype] * len(shapes), self.plan.task.arguments
        # Inputs come in their own type, and a scalar may come without an array's header.
        doubtful = [place for place, t in enumerate(tensors) if t.per_sample or not t.shape]

        def kernel(*arguments: np.ndarray) -> Sequence[np.ndarray]:
            for place in doubtful:
                array = arguments[place]
                if array.dtype not in READABLE or not array.ndim:
                    arguments = (
                        *arguments[:place],
                        np.asarray(array, dtype),
                        *arguments[place + 1 :],
                    )
            results = tuple(map(empty, shapes, dtypes))
            try:
                memory = idle.pop()
            except IndexError:
                memory = empty(length, dtype)
            if threads == 1:
                run(id(arguments), id(results), id(memory), samples, 0, 1)
            else:
                memory = memory if len(memory) >= length else empty(length, dtype)
                _run_threads(run, arguments, results, memory, samples, threads)
            idle.append(memory)
            return results

        vars(kernel)["casts_inputs"] = True
        return kernel


def _run_threads(
    run: Any, arguments: Any, results: Any, memory: Any, samples: int, threads: int
) -> None:
    def share(thread: int) -> None:
        # This closure keeps the arrays alive, even if the caller is interrupted.
        run(id(arguments), id(results), id(memory), samples, thread, threads)

    run_lanes(share, threads)
    share(FINISH)
