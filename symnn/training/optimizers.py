"""Update rules. Each changes `flat` in place, and may overwrite the gradient that it is given."""

import math

import numpy as np

from ..networks.initial import Array

_BLOCK = 1 << 14  # entries: all of an update's passes over a block stay in the cache
_FLUSH_STEPS = 64
_FLUSH_BELOW = 1e-25


class Momentum:
    """Stochastic gradient descent with momentum."""

    def __init__(self, flat: Array, momentum: float) -> None:
        self.flat, self.momentum, self.steps = flat, momentum, 0
        self.velocity = np.zeros_like(flat)

    def step(self, gradient: Array, rate: float) -> None:
        """One update."""
        self.steps += 1
        for start in range(0, len(self.flat), _BLOCK):
            block = slice(start, start + _BLOCK)
            change, velocity = gradient[block], self.velocity[block]
            velocity *= self.momentum
            velocity += change
            self._move(block, change, velocity, rate)
        if self.steps % _FLUSH_STEPS == 0:
            # A dead unit's velocity decays into subnormal numbers, which are many times slower.
            self.velocity[np.abs(self.velocity) < _FLUSH_BELOW] = 0

    def _move(self, block: slice, gradient: Array, velocity: Array, rate: float) -> None:
        self.flat[block] -= np.multiply(velocity, rate, out=gradient)


class Adam(Momentum):
    """Kingma and Ba's Adam. The moments are kept as plain decaying sums, which saves two passes."""

    DECAY, EPSILON = 0.999, 1e-8

    def __init__(self, flat: Array, momentum: float) -> None:
        super().__init__(flat, momentum)
        self.squares = np.zeros_like(flat)

    def _move(self, block: slice, gradient: Array, velocity: Array, rate: float) -> None:
        first = (1 - self.momentum) / (1 - self.momentum**self.steps)
        second = math.sqrt((1 - self.DECAY) / (1 - self.DECAY**self.steps))
        squares, work = self.squares[block], gradient
        squares *= self.DECAY
        squares += np.square(gradient, out=work)
        np.sqrt(squares, out=work)
        work += self.EPSILON / second
        np.divide(velocity, work, out=work)
        work *= rate * first / second
        self.flat[block] -= work
