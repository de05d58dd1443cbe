"""The array operations that generated code calls beside NumPy's own.

A standalone module gets a copy of those that it uses, so they depend on NumPy alone.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError

Array = Any
Axes = tuple[int, ...]
FEW = 9  # NumPy is slow along axes as short as a pooling window, so those are taken slice by slice
NARROW = 32  # fewer units than this are stored with the samples along the fast axis
MANY = 4096  # entries, from which the work outweighs the cost of a call
KEPT = 1 << 17  # entries in the arrays of zeros and ones that are kept between calls


def cast(a: Array, dtype: Any) -> Array:
    return np.array(a, dtype)


def floats(a: Array, dtype: Any) -> Array:
    return np.asarray(a, dtype)


def copy(a: Array) -> Array:
    return np.array(a)


def permute(a: Array, axes: Axes) -> Array:
    return a.transpose(axes)


def erf(a: Array, out: Array = None) -> Array:
    from scipy import special

    return special.erf(a, out=out)


def erfc(a: Array, out: Array = None) -> Array:
    from scipy import special

    return special.erfc(a, out=out)


def choose(condition: Any, a: Array, b: Array) -> Array:
    return a if condition else b


@lru_cache(maxsize=8)
def _constants(value: float, dtype: Any) -> Array:
    return np.full(KEPT, value, dtype) if value else np.zeros(KEPT, dtype)


@lru_cache(maxsize=256)
def _filled(value: float, shape: Axes, dtype: Any, turned: bool = False) -> Array:
    flat = _constants(value, dtype)[: math.prod(shape)]
    return flat.reshape(shape, order="F" if turned else "C")


def _like(a: Array, value: float) -> Array:
    """NumPy's maximum is several times quicker beside an array than beside a number."""
    flags = a.flags
    if a.size > KEPT or value not in (0, 1) or not flags.forc:
        return value
    return _filled(value, a.shape, a.dtype, flags.f_contiguous)


def at_least(a: Array, value: float, out: Array = None) -> Array:
    return np.maximum(a, _like(a, value), out=out)


def at_most(a: Array, value: float, out: Array = None) -> Array:
    return np.minimum(a, _like(a, value), out=out)


def is_positive(a: Array, out: Array = None) -> Array:
    """The sign of entries that are 0 or more, without the branches of `np.sign`."""
    out = np.ceil(a, out=out)
    return np.minimum(out, _like(out, 1), out=out) if a.ndim else np.sign(a)


def where(condition: Array, a: Array, b: Array) -> Array:
    """`np.where`; for large arrays by arithmetic on the bits, which has no branch to mispredict."""
    if condition.size < MANY or (dtype := np.result_type(a, b)).itemsize > 8:
        return np.where(condition, a, b)
    a, b = (np.asarray(branch, dtype).view(f"i{dtype.itemsize}") for branch in (a, b))
    result = (a ^ b) * condition
    return np.bitwise_xor(result, b, out=result).view(dtype)


def is_narrow(samples: int, units: int) -> bool:
    return units < NARROW and units <= samples


def laid_out(a: Array) -> Array:
    return np.asfortranarray(a) if is_narrow(*a.shape) else np.ascontiguousarray(a)


def product(a: Array, b: Array) -> Array:
    """`a @ b`, with a row for each sample."""
    return b.T.dot(a.T).T if is_narrow(len(a), b.shape[1]) else a.dot(b)


def across(operation: Any, *operands: Array) -> Array:
    """An entrywise operation between values of the samples and values of the units."""
    narrow = is_narrow(*np.broadcast(*operands).shape)
    return operation(*operands, order="F" if narrow else "C")


def total(a: Array, axes: Axes) -> Array:
    """The sum along `axes`; as a product with ones where BLAS can do that."""
    if len(axes) == 1 and (length := a.shape[axes[0]]) <= KEPT:
        if a.ndim <= 2:
            ones = _filled(1, (length,), a.dtype)
            return a.dot(ones) if axes[0] else ones.dot(a)
        if axes[0] == a.ndim - 1 and a.flags.c_contiguous:
            return a @ _filled(1, (length,), a.dtype)
    return _reduced(np.add, a, axes)


def total_less_one(weights: Array, axes: Axes) -> Array:
    """The sum of weights from 0 to 1, less a 1 that is among them, without rounding the rest."""
    part = np.floor(weights)
    ties = total(part, axes) - 1
    return total(np.subtract(weights, part, out=part), axes) + ties


def largest(a: Array, axes: Axes) -> Array:
    return _reduced(np.maximum, a, axes)


def finite_largest(a: Array, axes: Axes) -> Array:
    """A shift for softmax, which stays finite where all entries are -inf."""
    return np.maximum.reduce(a, axes, initial=np.finfo(a.dtype).min)


def _reduced(combine: Any, a: Array, axes: Axes) -> Array:
    if a.ndim <= 2 or a.ndim == len(axes) or not 1 < math.prod(a.shape[k] for k in axes) <= FEW:
        return combine.reduce(a, axes)
    first, second, *others = (a[tap] for tap in _taps(a.shape, axes))
    result = combine(first, second)
    for other in others:
        combine(result, other, out=result)
    return result


def _taps(shape: Axes, axes: Axes) -> Iterator[tuple[Any, ...]]:
    """Subscripts that fix `axes` at each of their positions, in row-major order."""
    subscript: list[Any] = [slice(None)] * len(shape)
    for positions in itertools.product(*(range(shape[axis]) for axis in axes)):
        for axis, position in zip(axes, positions, strict=True):
            subscript[axis] = position
        yield (*subscript, ...)


def first_largest(a: Array, axes: Axes, top: Array) -> Array:
    """True at the first entry along `axes` that equals `top`."""
    rest = tuple(axis for axis in range(a.ndim) if axis not in axes)
    count = math.prod(a.shape[axis] for axis in axes)
    if count > FEW:
        shape = [a.shape[axis] for axis in (*rest, *axes)]
        hits = (a == top).transpose(*rest, *axes).reshape(*shape[: len(rest)], count)
        first = hits.argmax(-1, keepdims=True) == np.arange(count)
        return first.reshape(shape).transpose(np.argsort((*rest, *axes)))
    top = np.broadcast_to(top, a.shape)
    layout = (*axes, *sorted(rest, key=lambda axis: -abs(a.strides[axis])))
    first = np.empty([a.shape[axis] for axis in layout], bool).transpose(np.argsort(layout))
    taken = np.False_
    for tap in _taps(a.shape, axes):
        hits = a[tap] == top[tap]
        np.greater(hits, taken, out=first[tap])
        taken = taken | hits
    return first


def inner(a: Array, b: Array) -> Array:
    """The sum of the products of matching entries."""
    return np.vdot(a.T, b.T) if a.flags.f_contiguous else np.vdot(a, b)


def contract(spec: str, a: Array, b: Array) -> Array:
    """`np.einsum(spec, a, b)` as a matrix product, copying as little as the strides allow."""
    plan = _product_plan(spec, a.shape, a.strides, b.shape, b.strides)
    if plan is None:
        return np.einsum(spec, a, b)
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
        return None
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


def window(a: Array, shape: Axes, walks: Sequence[Any], fill: float) -> Array:
    """A view of `a`, which counts as surrounded by `fill`.

    Each axis of `a` has a walk: where its subscript starts, then `(axis, step)` for each axis of
    the view that moves it.
    """
    room, inside = _room(a.shape, shape, walks)
    if room != a.shape:
        padded = np.full_like(a, fill, shape=room)
        padded[inside] = a
        a = padded
    return _strided(a, shape, walks, inside)


def overlap_add(values: Array, shape: Axes, walks: Sequence[Any]) -> Array:
    """The adjoint of `window`: each value is added at the place that a window would read."""
    room, inside = _room(shape, values.shape, walks)
    looped: list[int] = []
    pace = []
    for _, *steps in walks:
        axes = sorted((axis for axis, _ in steps), key=values.shape.__getitem__)
        extent, overlaps = 1, False
        for step, axis in sorted((abs(step), axis) for axis, step in steps):
            overlaps |= step < extent and values.shape[axis] > 1
            extent += step * (values.shape[axis] - 1)
        if overlaps or math.prod(values.shape[axis] for axis in axes[:-1]) ** 2 <= FEW:
            looped += axes[:-1]
        pace.append(-abs(values.strides[axes[-1]]) if axes else 0)
    layout = np.argsort(pace, kind="stable")
    result = np.zeros([room[axis] for axis in layout], values.dtype).transpose(layout.argsort())
    places = _strided(result, values.shape, walks, inside)
    for tap in _taps(values.shape, tuple(set(looped))):
        np.add(places[tap], values[tap], out=places[tap])
    return result[inside]


def _room(shape: Axes, view: Axes, walks: Sequence[Any]) -> tuple[Axes, tuple[slice, ...]]:
    """The shape that holds all that the walks reach, and where the array itself lies in it."""
    room, inside = [], []
    for size, (start, *steps) in zip(shape, walks, strict=True):
        low = high = start
        for axis, step in steps:
            reach = step * max(view[axis] - 1, 0)
            low, high = low + min(reach, 0), high + max(reach, 0)
        before = max(0, -low)
        room.append(before + max(size, high + 1))
        inside.append(slice(before, before + size))
    return tuple(room), tuple(inside)


def _strided(a: Array, shape: Axes, walks: Sequence[Any], inside: tuple[slice, ...]) -> Array:
    strides, corner = [0] * len(shape), []
    for stride, span, (start, *steps) in zip(a.strides, inside, walks, strict=True):
        corner.append(slice(span.start + start, None))
        for axis, step in steps:
            strides[axis] += step * stride
    return np.lib.stride_tricks.as_strided(a[tuple(corner)], shape, strides)


def gather(a: Array, positions: Sequence[Array]) -> Array:
    """`a` at these positions on its first axes. One that is outside reads the nearest entry."""
    if len(positions) == 1:
        return a.take(positions[0], 0, mode="clip")
    return a[tuple(np.clip(p, 0, size - 1) for p, size in zip(positions, a.shape, strict=False))]


def scatter_add(values: Array, positions: Sequence[Array], shape: Axes) -> Array:
    """The adjoint of `gather`, for first axes of this `shape`. Values outside are dropped."""
    count = math.prod(shape)
    rows = np.asarray(np.ravel_multi_index(tuple(positions), shape, mode="clip"))
    for position, size in zip(positions, shape, strict=True):
        rows = np.where((position >= 0) & (position < size), rows, count)
    rest = values.shape[rows.ndim :]
    width = math.prod(rest)
    result = np.zeros((count + 1) * width, values.dtype)
    np.add.at(result, (rows.reshape(-1, 1) * width + np.arange(width)).ravel(), values.ravel())
    return result[: count * width].reshape(shape + rest)


def scan(
    step: Callable[..., Sequence[Array]],
    fixed: Sequence[Any],
    lags: Sequence[tuple[int, int]],
    sequences: Sequence[Array],
    shapes: Sequence[Axes],
    direction: int,
    dtype: Any,
) -> list[Array]:
    """Runs a recurrence along the first axis; gives an array of each of these `shapes`.

    `step` takes `fixed`; then for each `(result, lag)` that result `lag` steps ago, or zeros; then
    one step of each sequence.
    """
    results = [np.empty(shape, dtype) for shape in shapes]
    length = shapes[0][0]
    earlier = []
    for place, lag in lags:
        zeros = [np.zeros(shapes[place][1:], dtype)] * min(lag, length)
        earlier.append(itertools.chain(zeros, results[place][::direction]))
    steps = zip(*earlier, *(sequence[::direction] for sequence in sequences), strict=False)
    for t, arguments in zip(range(length)[::direction], steps, strict=False):
        for result, value in zip(results, step(*fixed, *arguments), strict=True):
            result[t] = value
    return results


@lru_cache(maxsize=8)
def _monomials(count: int, variables: int) -> Array:
    degrees = [np.arange(variables)[:, None]]
    while sum(map(len, degrees)) < count:
        last = degrees[-1]
        choices = variables - last[:, -1]
        starts = np.repeat(choices.cumsum() - variables, choices)
        degrees.append(np.c_[np.repeat(last, choices, axis=0), np.arange(len(starts)) - starts])
    widths = [((0, 0), (0, len(degrees) - part.shape[1])) for part in degrees]
    parts = (np.pad(p, width, constant_values=-1) for p, width in zip(degrees, widths, strict=True))
    return np.concatenate(list(parts))[:count]


def monomial_factors(count: int, place: int, variables: int) -> Array:
    """Which variable is the factor at `place` of each monomial, or -1 past its degree."""
    table = _monomials(count, variables)
    return table[:, place] if place < table.shape[1] else np.full(count, -1)


def determinant(a: Array) -> Array:
    return np.linalg.det(a)


def log_abs_determinant(a: Array) -> Array:
    return np.linalg.slogdet(a).logabsdet


def log_determinant(a: Array) -> Array:
    sign, magnitude = np.linalg.slogdet(a)
    return magnitude + np.log(sign)


def inverse(a: Array) -> Array:
    """Refuses a matrix that rounding cannot tell from a singular one, however it is scaled."""
    try:
        result = np.linalg.inv(a)
        size, inverse_size = np.abs(a), np.abs(result)
        by_rows = (inverse_size @ size.sum(-1, keepdims=True)).max((-2, -1))
        by_columns = (size.sum(-2, keepdims=True) @ inverse_size).max((-2, -1))
        if not np.any(np.minimum(by_rows, by_columns) * np.finfo(a.dtype).eps >= 1):
            return result
    except np.linalg.LinAlgError:
        pass
    raise ArgumentError(
        f"a {a.shape[-1]} x {a.shape[-1]} matrix is singular in {a.dtype}, but inv and the gradient"
        " of det need its inverse. Add a small multiple of eye(n) to it, or use pinv."
    )


def pseudo_inverse(a: Array) -> Array:
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    return np.where(finite, np.linalg.pinv(np.where(finite, a, 0), rtol=None), np.nan)
