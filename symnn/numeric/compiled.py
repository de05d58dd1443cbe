"""A model's numeric functions, as `Model.compile` returns them."""

import threading
from functools import cached_property
from types import ModuleType
from typing import Any, Protocol

from ..equations.atoms import BATCH
from ..equations.system import System
from . import numpy_backend
from .functions import Functions, Interface
from .signature import Arrays, Fit
from .task import Kernel, Specialiser, Task


class Tasks(Protocol):
    """Where a model's tasks come from."""

    system: System
    interface: Interface

    def __call__(self, name: str, labelled: tuple[str, ...] = ()) -> Task:
        """The task of a function, given the inputs that come as integer labels."""


class Compiled(Functions):
    """`forward`, `predict`, `loss`, `grad`, `loss_and_grad`, `hvp`, `values` and `source`.

    `params` is any mapping. Inputs go by position or name, as one sample or with a leading axis of
    samples. Each function is derived and compiled when it is first called.
    """

    def __init__(self, tasks: Tasks, backend: ModuleType, recipe: tuple[Any, ...]) -> None:
        """`recipe` is the call that makes these functions again, for pickling."""
        super().__init__(tasks.interface, self._specialised, getattr(backend, "ARRAYS", Arrays()))
        self._tasks, self._backend, self._recipe = tasks, backend, recipe
        self._built: dict[tuple[ModuleType, Task], Specialiser | None] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that `loss` and `grad` take, in order."""
        takes = self._interface.functions["loss"].inputs
        return tuple(name for name in takes if name != self._interface.upstream)

    @cached_property
    def source(self) -> str:
        """A module with the same functions, which needs only NumPy (and SciPy for erf)."""
        from .source import module_source

        with self._lock:
            return module_source(self._tasks.system, self._interface, self._tasks)

    def _specialised(self, name: str, labelled: tuple[str, ...], found: Fit, dtype: Any) -> Kernel:
        sizes = {**found.sizes.known, BATCH.name: found.count or 1}
        with self._lock:
            task = self._tasks(name, labelled)
            kernel = self._kernel_of(self._backend, task, sizes, dtype)
            kernel = kernel or self._kernel_of(numpy_backend, task, sizes, dtype)
        assert kernel is not None
        return kernel

    def _kernel_of(self, backend: ModuleType, task: Task, sizes: Any, dtype: Any) -> Kernel | None:
        if (backend, task) not in self._built:
            self._built[backend, task] = backend.build(task)
        specialise = self._built[backend, task]
        return specialise(sizes, dtype) if specialise else None
