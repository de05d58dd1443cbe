"""A model and its data, as a function of one flat vector of parameters."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..compiling import compile_system
from ..equations.errors import ArgumentError, ModelError
from ..equations.system import System
from ..networks.initial import Array, initial_params
from ..networks.options import refuse_unknown
from ..numeric import signature
from ..numeric.compiled import Compiled
from ..numeric.interface import interface_of
from ..numeric.signature import Sizes, Slot


class Problem:
    """`params` are views of `flat`, apart from those that are not trained."""

    def __init__(
        self,
        system: System,
        data: Sequence[Any],
        start: Mapping[str, Any] | None,
        sizes: Mapping[str, int],
        train: Sequence[str] | None,
        seed: int | None,
        backend: str,
    ) -> None:
        if system.loss is None or not system.params:
            raise ModelError(
                "fit needs a model with parameters and a loss. Name the loss, as in loss='E', or"
                " end a chain with one."
            )
        names = [param.name for param in system.params]
        self.trained = names if train is None else list(dict.fromkeys(train))
        refuse_unknown("parameter to train", self.trained, names)
        if not self.trained:
            raise ArgumentError("train must name at least one parameter.")
        self._system, self._backend = system, backend
        self._whole = compile_system(system, backend, self.trained)
        interface = interface_of(system, tuple(map(system.tensor, self.trained)))
        inputs = _inputs([interface.slots[name] for name in interface.inputs], data, system)
        arrays = {name: inputs[name] for name in self._whole.inputs}
        slots = [interface.slots[name] for name in (*names, *arrays)]
        floats = [array.dtype for array in arrays.values() if array.dtype.kind == "f"]
        if start is None:
            known = {**_sizes_in(slots[len(names) :], list(arrays.values())), **sizes}
            start = initial_params(system, seed, known, "fit(..., sizes=dict({}))")
            self._whole.loss(start, *arrays.values())
            given = [start[name] for name in names]
        else:
            self._whole.loss(start, *arrays.values())
            given = [_floats(name, start) for name in names]
            floats += [array.dtype for array in given]
        given += arrays.values()
        kinds = "".join(array.dtype.kind for array in given)
        found = signature.fit(slots, [array.shape for array in given], kinds, ())
        dtype = np.result_type(np.float32, *floats or [np.float64])
        shaped = [array.reshape(shape) for array, shape in zip(given, found.shapes, strict=True)]
        self.count = found.samples or 1
        self.data = [
            np.ascontiguousarray(array, dtype if array.dtype.kind == "f" else None)
            for array in shaped[len(names) :]
        ]
        for slot, array, labelled in zip(slots, given, found.labelled, strict=True):
            if slot.labels and not labelled and not 0 <= array.min() <= array.max() <= 1:
                raise ArgumentError(
                    f"{slot.name} runs from {array.min():g} to {array.max():g}, but these targets"
                    " are probabilities, from 0 to 1."
                )
        self.params = {name: a.astype(dtype) for name, a in zip(names, shaped, strict=False)}
        self.flat = np.concatenate([self.params[name].ravel() for name in self.trained])
        self.params |= self._views(self.flat)
        self._gradient = np.empty_like(self.flat)

    def _views(self, flat: Array) -> dict[str, Array]:
        ends = np.cumsum([self.params[name].size for name in self.trained])
        parts = zip(self.trained, np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(self.params[name].shape) for name, part in parts}

    def params_at(self, flat: Array) -> dict[str, Array]:
        """Separate arrays for all parameters, with the trained ones taken from `flat`."""
        return {name: array.copy() for name, array in (self.params | self._views(flat)).items()}

    def loss(self) -> float:
        """The loss of the whole data set."""
        return float(self._whole.loss(self.params, *self.data))

    def loss_and_gradient(self) -> tuple[float, Array]:
        """The loss of the whole data set and its gradient."""
        loss, gradients = self._whole.loss_and_grad(self.params, *self.data)
        return float(loss), self._joined(gradients)

    def gradients(self, batch_size: int, random: np.random.Generator) -> Iterator[Array]:
        """One epoch's estimates of the whole loss's gradient. Each overwrites the one before."""
        if batch_size >= self.count:
            yield self._joined(self._whole.grad(self.params, *self.data))
            return
        grad, order = self._sampled.grad, random.permutation(self.count)
        # Batches of nearly one size: a small last one would make a noisy step.
        ends = np.linspace(0, self.count, -(-self.count // batch_size) + 1).astype(int).tolist()
        for first, last in zip(ends, ends[1:], strict=False):
            rows = order[first:last]
            yield self._joined(grad(self.params, *[array.take(rows, 0) for array in self.data]))

    def is_summed(self) -> bool:
        """Whether the loss grows with the number of samples, as a sum does and a mean does not."""
        twice = compile_system(self._system, self._backend, self.trained, 2 * self.count)
        return bool(abs(twice.loss(self.params, *self.data)) > 1.1 * abs(self.loss()))

    @cached_property
    def _sampled(self) -> Compiled:
        return compile_system(self._system, self._backend, self.trained, population=self.count)

    def _joined(self, gradients: Mapping[str, Array]) -> Array:
        return np.concatenate(list(gradients.values()), axis=None, out=self._gradient)


def _inputs(slots: list[Slot], data: Sequence[Any], system: System) -> dict[str, Array]:
    """All inputs as arrays, with a target's own class names turned into labels from 0."""
    if len(data) != len(slots):
        call = ", ".join(["model", *(slot.name for slot in slots)])
        raise ArgumentError(f"expected fit({call}), but got {len(data)} array(s) after the model.")
    arrays = {}
    for slot, value in zip(slots, data, strict=True):
        try:
            array = np.asarray(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ArgumentError(f"{slot.name} must be an array of numbers: {error}") from None
        if slot.labels and system.spec.classes and array.ndim == len(slot.shape):
            matches = array[..., None] == np.asarray(system.spec.classes)
            array = matches.argmax(-1) if matches.any(-1).all() else array
        if array.dtype.kind not in "fiub":
            mend = " Pass labels as integers from 0." if slot.labels else ""
            raise ArgumentError(f"{slot.name} must hold real numbers, got {array.dtype}.{mend}")
        if array.size and np.isnan(array.min()):
            place = tuple(np.argwhere(np.isnan(array))[0].tolist())
            raise ArgumentError(
                f"{slot.name} holds nan at {place}. Drop or fill in such samples."
            )
        arrays[slot.name] = array
    return arrays


def _floats(name: str, start: Mapping[str, Any]) -> Array:
    if name not in start:
        raise ArgumentError(f"{name} is missing from params.")
    array = np.asarray(start[name])
    return array if array.dtype.kind == "f" else array.astype(float)


def _sizes_in(slots: list[Slot], arrays: list[Array]) -> dict[str, int]:
    """The named sizes that the data tell. The greatest label tells the number of classes."""
    sizes = Sizes()
    for slot, array in zip(slots, arrays, strict=True):
        shape = array.shape[1:]
        if slot.labels and array.size and shape[len(slot.shape) - 1 :] in ((), (1,)):
            shape = (*shape[: len(slot.shape) - 1], int(array.max()) + (slot.labels != "rank"))
        for size, length in zip(slot.shape, (*shape, 1), strict=False):
            sizes.learn(size, max(length, 1), slot.name)
    return sizes.known
