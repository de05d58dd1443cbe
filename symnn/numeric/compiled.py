"""A model's numeric functions, as `Model.compile` returns them."""

import threading
from functools import cached_property
from types import ModuleType
from typing import Any, Protocol

from ..equations.atoms import BATCH
from ..equations.errors import choose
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
    def interface(self) -> Interface:
        """What each function takes and gives."""
        return self._interface

    @cached_property
    def source(self) -> str:
        """A module with the same functions, which needs only NumPy (and SciPy for erf)."""
        from .source import module_source

        with self._lock:
            return module_source(self._tasks.system, self._interface, self._tasks)

    def prepare(self, *names: str) -> None:
        """Derives and generates these functions now, rather than at their first call."""
        for name in names:
            with self._lock:
                task = self._tasks(choose("a function", name, self._interface.functions))
                _ = self._specialiser(self._backend, task) or self._specialiser(numpy_backend, task)

    def _specialised(self, name: str, labelled: tuple[str, ...], found: Fit, dtype: Any) -> Kernel:
        sizes = {**found.sizes.known, BATCH.name: found.samples or 1}
        with self._lock:
            task = self._tasks(name, labelled)
            specialisers = (self._specialiser(one, task) for one in (self._backend, numpy_backend))
            kernels = (specialise(sizes, dtype) for specialise in specialisers if specialise)
            return next(kernel for kernel in kernels if kernel is not None)

    def _specialiser(self, backend: ModuleType, task: Task) -> Specialiser | None:
        if (backend, task) not in self._built:
            self._built[backend, task] = backend.build(task)
        return self._built[backend, task]
