"""The threads that share out a large batch, and BLAS's own threads while they do."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


class _Shared:
    """What all callers in one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="symnn")
        self.lock = threading.RLock()
        self.users = 0
        self.lanes = 1
        self.limit: Any = None


_shared = _Shared()


def _after_fork() -> None:
    """A child has none of its parent's threads."""
    global _shared
    if _shared.users:
        _shared.limit.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def lane_count() -> int:
    """How many threads to use: as many as BLAS is allowed, as by `OMP_NUM_THREADS`."""
    shared = _shared
    with shared.lock:
        if not shared.users:
            counts = [library.num_threads for library in _blas().lib_controllers]
            shared.lanes = min(counts, default=os.cpu_count() or 1)
        return shared.lanes


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The first caller to enter limits BLAS, and the last to leave puts back what it found."""
    shared = _shared
    with shared.lock:
        if not shared.users:
            lane_count()
            shared.limit = _blas().limit(limits=1)
        shared.users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.users -= 1
            if not shared.users:
                shared.limit.restore_original_limits()


def run_lanes(work: Callable[[int], Result], count: int) -> list[Result]:
    """`[work(0), ..., work(count - 1)]`, done at the same time."""
    others = [_shared.pool.submit(work, lane) for lane in range(1, count)]
    try:
        results = [work(0)]
        # A lane that has not started is done here, so that a busy pool cannot stall its callers.
        done = {lane: work(lane) for lane, other in enumerate(others, 1) if other.cancel()}
    finally:
        wait([other for other in others if not other.cancel()])
    return results + [done[k] if k in done else other.result() for k, other in enumerate(others, 1)]


def share_out(work: Callable[[int], Result], count: int) -> list[Result]:
    """`run_lanes` for work that calls BLAS, whose own threads would compete with the lanes."""
    if count == 1:
        return [work(0)]
    with single_threaded_blas():
        return run_lanes(work, count)
