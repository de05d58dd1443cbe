"""Run-time products of arrays of any rank.

A standalone module gets a copy of those that it uses, so they depend on NumPy alone.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .runtime import FEW, MANY, Array, Axes


def inner(a: Array, b: Array) -> Array:
    """The sum of the products of matching entries."""
    # BLAS splits a long float64 sum among its threads, so its last bits would depend on them.
    if a.size < MANY or a.itemsize < 8:
        if a.flags.f_contiguous and b.flags.f_contiguous:
            return np.vdot(a.T, b.T)
        if a.size < MANY or (a.flags.c_contiguous and b.flags.c_contiguous):
            return np.vdot(a, b)
    return np.einsum(a, range(a.ndim), b, range(a.ndim), ())


def contract(spec: str, a: Array, b: Array) -> Array:
    """`np.einsum(spec, a, b)` as a matrix product, copying as little as the strides allow."""
    plan = _product_plan(spec, a.shape, a.strides, b.shape, b.strides)
    if plan == "einsum":
        return np.einsum(spec, a, b)
    if plan == "vecdot":
        return np.vecdot(a, b)
    left, right, turned, shape, axes = plan
    a, b = _matrices(a, *left), _matrices(b, *right)
    return (b.mT @ a.mT if turned else a @ b).reshape(shape).transpose(axes)


def _matrices(a: Array, axes: Axes, shape: Axes, turned: bool) -> Array:
    stack = a.transpose(axes).reshape(shape)
    return stack.mT if turned else stack


@lru_cache(maxsize=1024)
def _product_plan(spec: str, a_shape: Axes, a_strides: Axes, b_shape: Axes, b_strides: Axes) -> Any:
    a, b, result = spec.replace("->", ",").split(",")
    size = dict(zip(a + b, a_shape + b_shape, strict=True))
    a_step = dict(zip(a, map(abs, a_strides), strict=True))
    b_step = dict(zip(b, map(abs, b_strides), strict=True))
    stack = [c for c in result if c in a and c in b]
    rows = sorted((c for c in a if c not in b), key=lambda c: -a_step[c])
    columns = sorted((c for c in b if c not in a), key=lambda c: -b_step[c])
    if not rows and not columns:
        along_rows = a == b and a[:-1] == result and size[a[-1]] > FEW
        return "vecdot" if along_rows and a_step[a[-1]] == b_step[a[-1]] <= 8 else "einsum"
    larger = a_step if math.prod(a_shape) >= math.prod(b_shape) else b_step
    summed = sorted((c for c in a if c not in result), key=lambda c: -larger[c])

    def layout(word: str, step: dict[str, int], first: list[str], second: list[str]) -> Any:
        """A copy is quickest with a long axis of short steps innermost."""
        turned = min(first + second, key=lambda c: (size[c] == 1, step[c] / (size[c] + 1))) in first
        groups = (second, first) if turned else (first, second)
        shape = [size[c] for c in stack] + [math.prod(size[c] for c in group) for group in groups]
        return [word.index(c) for c in stack + groups[0] + groups[1]], shape, turned

    left, right = layout(a, a_step, rows, summed), layout(b, b_step, summed, columns)
    turned = left[2] and len(rows) > 1  # so an image's result has its rows innermost, as it has
    made = stack + (columns + rows if turned else rows + columns)
    return left, right, turned, [size[c] for c in made], [made.index(c) for c in result]
