"""The helpers of `runtime`, for array libraries that have no strides or in-place work to use."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from . import runtime
from .lowering import lower
from .printing import Code
from .runtime import Array, Axes
from .task import Task


def pullback(task: Task, places: Sequence[int]) -> Task:
    """The task for the gradients by the arguments at these places."""
    assert task.pullback is not None
    return task.pullback(tuple(task.arguments[place] for place in places))


class Dialect(ABC):
    """Generated code calls these methods by name, and the functions of `xp` by NumPy's names."""

    xp: Any

    def code(self, task: Task) -> Code:
        """The task's array program, for this library."""
        names = (name for name in dir(self) if not name.startswith("_"))
        helpers = {name: getattr(self, name) for name in names}
        return Code(lower(task), {"np": self.xp, **helpers}, in_place=False)

    @abstractmethod
    def cast(self, a: Any, dtype: Any) -> Array:
        """`a` as an array of the library; None keeps its type."""

    @abstractmethod
    def permute(self, a: Array, axes: Axes) -> Array:
        """`a` with its axes in this order."""

    @abstractmethod
    def _added_at(self, shape: Axes, positions: tuple[Array, ...], values: Array) -> Array:
        """Zeros, with `values` added at these positions on the first axes."""

    @abstractmethod
    def _loop(self, advance: Any, state: Any, sequences: Any, length: int, direction: int) -> Any:
        """The stacked outputs of `state, outputs = advance(state, one step of each sequence)`."""

    def copy(self, a: Array) -> Array:
        return a * 1

    def choose(self, condition: Any, a: Array, b: Array) -> Array:
        return self.xp.where(self.cast(condition, None), a, b)

    def total(self, a: Array, axes: Axes) -> Array:
        return a.sum(axes)

    def total_less_one(self, weights: Array, axes: Axes) -> Array:
        whole = self.xp.floor(weights)
        return (weights - whole).sum(axes) + (whole.sum(axes) - 1)

    def largest(self, a: Array, axes: Axes) -> Array:
        return self.xp.amax(a, axes)

    def finite_largest(self, a: Array, axes: Axes) -> Array:
        return self.xp.clip(self.largest(a, axes), min=self.xp.finfo(a.dtype).min)

    def first_largest(self, a: Array, axes: Axes, top: Array) -> Array:
        rest = tuple(axis for axis in range(a.ndim) if axis not in axes)
        hits = self.permute(a == top, (*rest, *axes))
        flat = hits.reshape(*hits.shape[: len(rest)], math.prod(hits.shape[len(rest) :]))
        return self._restored((flat & (flat.cumsum(-1) == 1)).reshape(hits.shape), (*rest, *axes))

    def inner(self, a: Array, b: Array) -> Array:
        return (a * b).sum()

    def contract(self, spec: str, a: Array, b: Array) -> Array:
        return self.xp.einsum(spec, a, b)

    def gather(self, a: Array, positions: Sequence[Array]) -> Array:
        return a[self._clipped(positions, a.shape)]

    def scatter_add(self, values: Array, positions: Sequence[Array], shape: Axes) -> Array:
        inside = self._inside(positions, shape)
        rest = tuple(values.shape[inside.ndim :])
        values = self.xp.where(inside[(..., *[None] * len(rest))], values, 0)
        return self._added_at((*shape, *rest), self._clipped(positions, shape), values)

    def window(self, a: Array, shape: Axes, walks: Sequence[Any], fill: float) -> Array:
        own_order, view_order, positions = self._route(a.shape, shape, walks)
        a = self.permute(a, own_order)
        if positions:
            inside = self._inside(positions, a.shape)[(..., *[None] * (a.ndim - len(positions)))]
            a = self.xp.where(inside, self.gather(a, positions), fill)
        return self._restored(a, view_order)

    def overlap_add(self, values: Array, shape: Axes, walks: Sequence[Any]) -> Array:
        own_order, view_order, positions = self._route(shape, values.shape, walks)
        values = self.permute(values, view_order)
        if positions:
            sizes = tuple(shape[axis] for axis in own_order[: len(positions)])
            values = self.scatter_add(values, positions, sizes)
        return self._restored(values, own_order)

    def scan(
        self,
        step: Callable[..., Sequence[Array]],
        fixed: Sequence[Any],
        lags: Sequence[tuple[int, int]],
        sequences: Sequence[Array],
        shapes: Sequence[Axes],
        direction: int,
        dtype: Any,
    ) -> Sequence[Array]:
        def advance(queues: list[list[Array]], now: Sequence[Array]) -> tuple[Any, Any]:
            results = step(*fixed, *(queue[0] for queue in queues), *now)
            pairs = zip(queues, lags, strict=True)
            return [[*queue[1:], results[place]] for queue, (place, _) in pairs], results

        zero, length = self.cast(0, dtype), shapes[0][0]
        queues = [[self.xp.broadcast_to(zero, shapes[k][1:])] * min(lag, length) for k, lag in lags]
        return list(self._loop(advance, queues, sequences, length, direction))

    def monomial_factors(self, count: int, place: int, variables: int) -> Array:
        return self.cast(runtime.monomial_factors(count, place, variables).copy(), None)

    def determinant(self, a: Array) -> Array:
        return self.xp.linalg.det(a)

    def log_abs_determinant(self, a: Array) -> Array:
        return self.xp.linalg.slogdet(a)[1]

    def log_determinant(self, a: Array) -> Array:
        sign, magnitude = self.xp.linalg.slogdet(a)
        return magnitude + self.xp.log(sign)

    def inverse(self, a: Array) -> Array:
        return self.xp.linalg.inv(a)

    def pseudo_inverse(self, a: Array) -> Array:
        return self.xp.linalg.pinv(a, rtol=max(a.shape[-2:]) * self.xp.finfo(a.dtype).eps)

    def _restored(self, a: Array, order: Axes) -> Array:
        """Undoes `permute(a, order)`."""
        return self.permute(a, tuple(np.argsort(order).tolist()))

    def _clipped(self, positions: Sequence[Array], shape: Axes) -> tuple[Array, ...]:
        pairs = zip(positions, shape, strict=False)
        return tuple(self.xp.clip(self.cast(p, None), 0, size - 1) for p, size in pairs)

    def _inside(self, positions: Sequence[Array], shape: Axes) -> Array:
        pairs = zip(positions, self._clipped(positions, shape), strict=True)
        return reduce(and_, (clipped == position for position, clipped in pairs))

    def _route(self, shape: Axes, view: Axes, walks: Sequence[Any]) -> tuple[Axes, Axes, list[Any]]:
        """A window as a gather: the axes' orders in the array and the view, and the positions.

        An axis that is taken whole, such as the samples', comes last and is not looked up.
        """
        uses = Counter(axis for _, *steps in walks for axis, _ in steps)
        whole = {
            own: axis
            for own, (start, *steps) in enumerate(walks)
            for axis, step in steps
            if (start, len(steps), step, uses[axis], view[axis]) == (0, 1, 1, 1, shape[own])
        }
        moved = [own for own in range(len(walks)) if own not in whole]
        front = [axis for axis in range(len(view)) if axis not in whole.values()]
        counters = {
            axis: self.xp.arange(view[axis])[(..., *[None] * (len(front) - 1 - place))]
            for place, axis in enumerate(front)
        }
        positions = [
            sum((step * counters[axis] for axis, step in walks[own][1:]), walks[own][0])
            for own in moved
        ]
        return (*moved, *whole), (*front, *whole.values()), positions
