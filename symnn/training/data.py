"""Reads the arrays that `fit` is given: checks them, and settles their sizes, shapes and type."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..equations.errors import ArgumentError
from ..equations.system import System
from ..networks.initial import Array, initial_params
from ..numeric import signature
from ..numeric.interface import interface_of
from ..numeric.signature import Sizes, Slot


class Data(NamedTuple):
    """Fresh starting parameters, and the inputs that the loss takes, all samples first."""

    params: dict[str, Array]
    inputs: list[Array]
    samples: int


def read_data(
    system: System,
    data: Sequence[Any],
    start: Mapping[str, Any] | None,
    sizes: Mapping[str, int],
    seed: int | None,
) -> Data:
    """`data` are all of the model's inputs. Without `start`, the parameters are drawn."""
    interface = interface_of(system, system.params)
    if len(data) != len(interface.inputs):
        call = ", ".join(["model", *interface.inputs])
        raise ArgumentError(f"expected fit({call}), but got {len(data)} array(s) after the model.")
    takes, by_name = interface.functions["grad"], dict(zip(interface.inputs, data, strict=True))
    slots = [interface.slots[name] for name in takes.inputs]
    inputs = [_array(slot, by_name[slot.name], system.spec.classes) for slot in slots]
    typed = list(inputs)
    if start is None:
        known = {**_sizes_in(slots, inputs), **sizes}
        params = initial_params(system, seed, known, "fit(..., sizes=dict({}))")
    else:
        params = {name: _array(interface.slots[name], _entry(start, name)) for name in takes.params}
        typed += params.values()
    floats = [array.dtype for array in typed if array.dtype.kind == "f"]
    dtype = np.result_type(np.float32, *floats or [np.float64])

    slots, arrays = (
        [*(interface.slots[name] for name in params), *slots],
        [*params.values(), *inputs],
    )
    kinds = "".join(array.dtype.kind for array in arrays)
    found = signature.fit(slots, [array.shape for array in arrays], kinds, interface.conditions)
    params, inputs = {}, []
    for slot, array, shape, labelled in zip(
        slots, arrays, found.shapes, found.labelled, strict=True
    ):
        if not slot.per_sample:
            params[slot.name] = array.reshape(shape).astype(dtype)
            continue
        if slot.labels and not labelled and not 0 <= array.min() <= array.max() <= 1:
            raise ArgumentError(
                f"{slot.name} runs from {array.min():g} to {array.max():g}, but these targets are"
                " probabilities, from 0 to 1."
            )
        is_real = array.dtype.kind == "f" and not (labelled or slot.indexes)
        inputs.append(np.ascontiguousarray(array.reshape(shape), dtype if is_real else None))
    return Data(params, inputs, found.samples or 1)


def _entry(start: Any, name: str) -> Any:
    if not hasattr(start, "keys") or name not in start:
        raise ArgumentError(f"{name} is missing from params, which must map names to arrays.")
    return start[name]


def _array(slot: Slot, value: Any, classes: Sequence[Any] | None = None) -> Array:
    """An array of numbers. A target in the model's own `classes` becomes labels from 0."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{slot.name} must be an array of numbers: {error}") from None
    if slot.labels and classes and array.ndim == len(slot.shape):
        matches = array[..., None] == np.asarray(classes)
        array = matches.argmax(-1) if matches.any(-1).all() else array
    if array.dtype.kind not in "fiub":
        mend = " Pass labels as integers from 0." if slot.labels else ""
        raise ArgumentError(f"{slot.name} must hold real numbers, got {array.dtype}.{mend}")
    if array.size and np.isnan(array.min()):
        place = tuple(np.argwhere(np.isnan(array))[0].tolist())
        raise ArgumentError(f"{slot.name} holds nan at {place}. Drop it or fill it in.")
    return array


def _sizes_in(slots: list[Slot], arrays: list[Array]) -> dict[str, int]:
    """The named sizes that the data tell. The greatest label tells the number of classes."""
    sizes = Sizes()
    for slot, array in zip(slots, arrays, strict=True):
        shape, front = array.shape[1:], len(slot.shape) - 1
        if slot.labels and array.size and shape[front:] in ((), (1,)):
            greatest = int(min(max(array.max().item(), 0), signature.LARGEST_SIZE))
            shape = (*shape[:front], greatest + (slot.labels != "rank"))
        for size, length in zip(slot.shape, (*shape, 1), strict=False):
            sizes.learn(size, max(length, 1), slot.name)
    return sizes.known
