"""A model and its data, as a function of one flat vector of parameters."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..compiling import compile_system
from ..equations.system import System
from ..networks.initial import Array, symmetric_params
from .data import Data


class Problem:
    """`params` are views of `flat`, apart from those that are not `trained`."""

    def __init__(self, system: System, data: Data, trained: Sequence[str], backend: str) -> None:
        self.params, self.inputs, self.count = data
        self.trained = trained
        self.flat = np.concatenate([self.params[name] for name in trained], axis=None)
        self.params |= self._views(self.flat)
        self._symmetric = {param.name for param in symmetric_params(system)}.intersection(trained)
        self._gradient = np.empty_like(self.flat)
        self._compile = partial(compile_system, system, backend, trained)
        self._functions = self._compile(population=self.count)

    def _views(self, flat: Array) -> dict[str, Array]:
        ends = np.cumsum([self.params[name].size for name in self.trained])
        parts = zip(self.trained, np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(self.params[name].shape) for name, part in parts}

    def params_at(self, flat: Array) -> dict[str, Array]:
        """Separate arrays for all parameters, with the trained ones taken from `flat`."""
        return {name: array.copy() for name, array in (self.params | self._views(flat)).items()}

    def loss(self, flat: Array) -> float:
        """The whole data set's loss at these parameters."""
        return float(self._functions.loss(self.params | self._views(flat), *self.inputs))

    def estimate(self, inputs: Sequence[Array]) -> tuple[float, Array]:
        """The whole loss and its gradient as these samples see them, until the next call."""
        loss, gradients = self._functions.loss_and_grad(self.params, *inputs)
        for name in self._symmetric:
            # Otherwise rounding errors grow, and lead off the symmetric matrices.
            gradients[name] = (gradients[name] + gradients[name].mT) / 2
        return float(loss), np.concatenate(list(gradients.values()), axis=None, out=self._gradient)

    def batches(self, count: int, random: np.random.Generator) -> Iterator[list[Array]]:
        """One epoch in `count` batches of nearly one size: a small last one would be noisy."""
        if count == 1:
            yield self.inputs
            return
        order = random.permutation(self.count)
        for place in range(count):
            rows = order[place * self.count // count : (place + 1) * self.count // count]
            yield [array.take(rows, 0) for array in self.inputs]

    def is_summed(self) -> bool:
        """Whether the loss grows with the number of samples, as a sum does and a mean does not."""
        twice = self._compile(population=2 * self.count).loss(self.params, *self.inputs)
        return bool(abs(twice) > 1.001 * abs(self.loss(self.flat)))
