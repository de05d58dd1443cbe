"""The array operations that generated code calls beside NumPy's own.

A standalone module gets a copy of those that it uses, so they depend on NumPy alone.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError

Array = Any
Axes = tuple[int, ...]
FEW = 9  # NumPy is slow along axes as short as a pooling window, so those are taken slice by slice
NARROW = 32  # fewer units than this are stored with the samples along the fast axis
MANY = 4096  # entries, from which the work outweighs the cost of a call
# A least-squares fit to exp(x**2) * erfc(x) / t in t = 2 / (2 + x), to float32's precision.
ERFC_FIT = (
    -0.0601908505,
    0.289836309,
    -0.497613715,
    0.289382628,
    -0.0339745888,
    0.205593984,
    0.242423012,
    0.282461211,
    0.282081959,
)
KEPT = 1 << 18  # entries in the arrays of zeros and ones that are kept between calls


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
    if a.dtype == np.float32 and a.size >= MANY:
        return _fitted_erfc(a, out)
    from scipy import special

    if (far := a > 26).any():  # SciPy flushes subnormal results, which gelu's slope multiplies up
        return np.where(far, special.erfcx(a) * np.exp(-a * a), special.erfc(a))
    return special.erfc(a, out=out)


def _fitted_erfc(a: Array, out: Array) -> Array:
    """These passes are several times quicker than SciPy's one."""
    size = np.abs(a)
    t = 2 / (2 + size)
    tail = ERFC_FIT[0] * t
    for coefficient in ERFC_FIT[1:]:
        tail += coefficient
        tail *= t
    size *= size
    tail *= np.exp(np.negative(size, out=size), out=size)
    tail -= np.multiply(a < 0, np.float32(2), out=size)
    return np.abs(tail, out=tail if out is None else out)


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
    return np.minimum(out, _like(out, 1), out=out)


def sign(a: Array, out: Array = None) -> Array:
    """`np.sign`; for large arrays by comparisons, which have no branch to mispredict."""
    if a.size < MANY or np.isnan(a).any():
        return np.sign(a, out=out)
    return ((a > 0).view(np.int8) - (a < 0).view(np.int8)).astype(a.dtype)


def where(condition: Array, a: Array, b: Array) -> Array:
    """`np.where`; for large arrays by arithmetic on the bits, which has no branch to mispredict."""
    if condition.size < MANY or (dtype := np.result_type(a, b)).itemsize > 8:
        return np.where(condition, a, b)
    a, b = (np.asarray(branch, dtype).view(f"i{dtype.itemsize}") for branch in (a, b))
    gap = a ^ b
    result = np.multiply(gap, condition, out=gap if gap.shape == condition.shape else None)
    return np.bitwise_xor(result, b, out=result).view(dtype)


def is_narrow(samples: int, units: int) -> bool:
    return units < NARROW and units <= samples


def laid_out(a: Array) -> Array:
    if is_narrow(*a.shape):
        return np.asfortranarray(a)
    return a if a.strides[1] == a.itemsize else np.ascontiguousarray(a)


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
    if len(axes) == a.ndim and a.size <= KEPT and a.flags.forc:
        return a.ravel("K").dot(_filled(1, (a.size,), a.dtype))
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
    if a.ndim <= 2 or a.ndim == len(axes) or not 1 < math.prod([a.shape[k] for k in axes]) <= FEW:
        return combine.reduce(a, axes)
    first, second, *others = taps(a.shape, axes)
    result = combine(a[first], a[second])
    for tap in others:
        combine(result, a[tap], out=result)
    return result


@lru_cache(maxsize=64)
def taps(shape: Axes, axes: Axes) -> list[tuple[Any, ...]]:
    """Subscripts that fix `axes` at each of their positions, in row-major order."""
    places = itertools.product(*(range(shape[axis]) for axis in axes))
    fixed = (dict(zip(axes, place, strict=True)) for place in places)
    return [(*(at.get(axis, slice(None)) for axis in range(len(shape))), ...) for at in fixed]


def in_memory_order(make: Any, shape: Sequence[int], order: Sequence[int], dtype: Any) -> Array:
    """A new array whose axes lie in memory in this `order`, the slowest first."""
    return make([shape[axis] for axis in order], dtype).transpose(_undoing(tuple(order)))


@lru_cache(maxsize=256)
def _undoing(order: Axes) -> Axes:
    return tuple(map(order.index, range(len(order))))


def first_largest(a: Array, axes: Axes, top: Array) -> Array:
    """True at the first entry along `axes` that equals `top`."""
    rest = [axis for axis in range(a.ndim) if axis not in axes]
    count = math.prod([a.shape[axis] for axis in axes])
    if count > FEW or a.size < MANY:
        turned = a.transpose(*rest, *axes)
        first = np.zeros(a.size, bool)
        first[turned.reshape(-1, count).argmax(1) + np.arange(0, a.size, count)] = True
        return first.reshape(turned.shape).transpose(_undoing((*rest, *axes)))
    top = np.broadcast_to(top, a.shape)
    rest.sort(key=lambda axis: -abs(a.strides[axis]))
    first, taken = in_memory_order(np.empty, a.shape, (*axes, *rest), bool), np.False_
    for tap in taps(a.shape, axes):
        hits = a[tap] == top[tap]
        np.greater(hits, taken, out=first[tap])
        taken = taken | hits
    return first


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
    noise = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    return np.where(finite, np.linalg.pinv(np.where(finite, a, 0), noise), np.nan)
