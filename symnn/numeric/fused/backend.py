"""The entry to the Numba back end. Importing it needs Numba."""

from ...equations.errors import optional_module
from ..task import Specialiser, Task

optional_module("numba", extra="numba")

from .kernels import Kernels  # noqa: E402
from .machine import host  # noqa: E402


def build(task: Task) -> Specialiser | None:
    """The fused kernels for a task; None if this processor cannot run any."""
    machine = host()
    return Kernels(task, machine).specialise if machine else None
