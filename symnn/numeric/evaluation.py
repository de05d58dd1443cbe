"""Computes any index equations once, in float64, as for a figure or a worked example."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..equations.atoms import BATCH, Tensor
from ..equations.program import Program, pruned
from ..equations.system import System
from . import numpy_backend, stable
from .functions import Functions, Takes
from .interface import interface_of
from .labels import label_task
from .signature import Arrays, Fit
from .task import Kernel, Task


def evaluate(
    program: Program,
    given: Mapping[Tensor, Any],
    results: Sequence[Tensor],
    sizes: Mapping[str, int],
) -> list[Any]:
    """The `results`, from arrays in the shapes `tensor.axes`. Arrays of integers are indices."""
    equations = pruned(stable.for_numbers(pruned(program, results)), results)
    integers = frozenset(tensor for tensor, array in given.items() if array.dtype.kind == "i")
    task = Task("evaluate", equations, tuple(given), integers, tuple(results))
    return _run(task, list(given.values()), sizes)


def _run(task: Task, arrays: Sequence[Any], sizes: Mapping[str, int]) -> list[Any]:
    kernel = numpy_backend.build(task)({BATCH.name: 1, **sizes}, np.dtype(float))
    assert kernel is not None
    return list(kernel(*arrays))


def checked(system: System, values: Mapping[str, Any]) -> tuple[dict[Tensor, Any], dict[str, int]]:
    """A model's parameters and inputs as `evaluate` takes them, and the sizes that they have."""
    tensors = (*system.params, *system.inputs)
    interface = interface_of(system, ())
    takes = Takes(tuple(tensor.name for tensor in tensors), (), ())
    given: dict[Tensor, Any] = {}
    sizes: dict[str, int] = {}

    def kernel(name: str, labelled: tuple[str, ...], found: Fit, dtype: Any) -> Kernel:
        sizes.update({**found.sizes.known, BATCH.name: found.samples or 1})

        def keep(*arrays: Any) -> Sequence[Any]:
            for tensor, array in zip(tensors, arrays, strict=True):
                if tensor.name in labelled:
                    task = label_task(tensor, str(interface.slots[tensor.name].labels), "labels")
                    (array,) = _run(task, [array], sizes)
                given[tensor] = array.astype(float) if array.dtype.kind == "f" else array
            return ()

        return keep

    only_checks = interface._replace(functions={"values": takes}, upstream=None)
    Functions(only_checks, kernel, Arrays()).values(values)
    return given, sizes
