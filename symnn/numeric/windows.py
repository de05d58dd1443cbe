"""Run-time reads at moving subscripts, and their adjoints.

A standalone module gets a copy of those that it uses, so they depend on NumPy alone.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .runtime import FEW, MANY, Array, Axes, in_memory_order, taps


def window(a: Array, shape: Axes, walks: tuple[Any, ...], fill: float) -> Array:
    """A view of `a`, which counts as surrounded by `fill`.

    Each axis of `a` has a walk: where its subscript starts, then `(axis, step)` for each axis of
    the view that moves it.
    """
    room, inside, corner = _room(a.shape, shape, walks)
    if room != a.shape:
        padded = np.full_like(a, fill, shape=room)
        padded[inside] = a
        a = padded
    return _strided(a, corner, shape, walks)


def overlap_add(values: Array, shape: Axes, walks: tuple[Any, ...]) -> Array:
    """The adjoint of `window`: each value is added at the place that a window would read."""
    plan = _overlap_plan(values.shape, values.strides, shape, walks)
    if plan is None:
        return np.array(values, order="C").reshape(shape)
    order, looped, overlaps = plan
    room, inside, corner = _room(shape, values.shape, walks)
    result = in_memory_order(np.zeros, room, order, values.dtype)
    places = _strided(result, corner, values.shape, walks)
    for tap in taps(values.shape, looped):
        if overlaps:
            np.add(places[tap], values[tap], out=places[tap])
        else:
            places[tap] = values[tap]
    return result[inside]


@lru_cache(maxsize=256)
def _overlap_plan(view: Axes, strides: Axes, shape: Axes, walks: tuple[Any, ...]) -> Any:
    """The result's memory order, the axes to loop over, and whether values meet. None reshapes."""
    looped: list[int] = []
    pace, overlaps = [], False
    flat_steps, weight = [0] * len(view), math.prod(shape)
    for size, (_, *steps) in zip(shape, walks, strict=True):
        *short, longest = sorted((axis for axis, _ in steps), key=view.__getitem__) or [None]
        pace.append(0 if longest is None else -abs(strides[longest]))
        extent, meet, weight = 1, False, weight // max(size, 1)
        for axis, step in sorted(steps, key=lambda pair: abs(pair[1])):
            meet |= abs(step) < extent and view[axis] > 1
            extent += abs(step) * (view[axis] - 1)
            flat_steps[axis] += step * weight
        overlaps |= meet
        if meet or (math.prod(view) >= MANY and math.prod(view[k] for k in short) ** 2 <= FEW):
            looped += short
    row_major = [math.prod(view[axis + 1 :]) for axis in range(len(view))]
    fits = math.prod(view) == math.prod(shape) and _room(shape, view, walks)[0] == shape
    if fits and flat_steps == row_major:
        return None
    return sorted(range(len(shape)), key=pace.__getitem__), tuple(set(looped)), overlaps


@lru_cache(maxsize=256)
def _room(shape: Axes, view: Axes, walks: tuple[Any, ...]) -> tuple[Axes, Any, Axes]:
    """The shape that holds all that the walks reach; where the array lies in it, and they start."""
    room, inside, corner = [], [], []
    for size, (start, *steps) in zip(shape, walks, strict=True):
        low = high = start
        for axis, step in steps:
            reach = step * max(view[axis] - 1, 0)
            low, high = low + min(reach, 0), high + max(reach, 0)
        before = max(0, -low)
        room.append(before + max(size, high + 1))
        inside.append(slice(before, before + size))
        corner.append(before + start)
    return tuple(room), tuple(inside), tuple(corner)


def _strided(a: Array, corner: Axes, shape: Axes, walks: tuple[Any, ...]) -> Array:
    offset, strides = _steps(a.strides, corner, len(shape), walks)
    if a.flags.c_contiguous:
        return np.ndarray(shape, a.dtype, a, offset, strides)
    return np.lib.stride_tricks.as_strided(a[(*corner, ...)], shape, strides)


@lru_cache(maxsize=256)
def _steps(strides: Axes, corner: Axes, rank: int, walks: tuple[Any, ...]) -> tuple[int, list[int]]:
    """In bytes: where a view starts, and its strides."""
    moves = [0] * rank
    for stride, (_, *steps) in zip(strides, walks, strict=True):
        for axis, step in steps:
            moves[axis] += step * stride
    return sum(map(math.prod, zip(strides, corner, strict=True))), moves


def packed(a: Array, outer: Axes) -> Array:
    """A window, copied once for the several products that would each have to."""
    order = sorted(range(a.ndim), key=lambda axis: (axis not in outer, -abs(a.strides[axis])))
    result = in_memory_order(np.empty, a.shape, order, a.dtype)
    result[...] = a
    return result


def gather(a: Array, positions: Sequence[Array]) -> Array:
    """`a` at these positions on its first axes. One that is outside reads the nearest entry."""
    if len(positions) == 1:
        return a.take(positions[0], 0, mode="clip")
    return a[tuple(np.clip(p, 0, size - 1) for p, size in zip(positions, a.shape, strict=False))]


def scatter_add(values: Array, positions: Sequence[Array], shape: Axes) -> Array:
    """The adjoint of `gather`, for first axes of this `shape`. Values outside are dropped."""
    count = math.prod(shape)
    rows: Array = 0
    valid = True
    for position, size in zip(positions, shape, strict=True):
        rows, valid = rows * size + position, valid & (position >= 0) & (position < size)
    rest = values.shape[np.ndim(rows) :]
    rows = np.where(valid, rows, count).ravel()
    values = values.reshape(len(rows), math.prod(rest))
    result = np.zeros((count + 1, values.shape[1]), values.dtype)
    if values.size < MANY:
        np.add.at(result, rows, values)
        return result[:count].reshape(shape + rest)
    # Rows go in rounds in which none repeats, as long as a round is worth its calls.
    waiting, owner = np.arange(len(rows)), np.empty(count + 1, np.intp)
    while values.shape[1] > FEW and len(waiting) * values.shape[1] >= MANY:
        targets = rows[waiting]
        owner[targets] = waiting
        won = owner[targets] == waiting
        if 4 * won.sum() < len(waiting):
            break
        result[targets[won]] += values[waiting[won]]
        waiting = waiting[~won]
    entries = rows[waiting, None] * values.shape[1] + np.arange(values.shape[1])
    np.add.at(result.reshape(-1), entries.ravel(), values[waiting].ravel())
    return result[:count].reshape(shape + rest)
