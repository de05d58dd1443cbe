"""NumPy arrays of MPFR numbers: elementwise functions and small matrix algebra.

Every operation rounds to the precision of the current `gmpy2` context. What is undefined is NaN.
"""

import itertools
import zlib
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpfr

Array = np.ndarray[Any, Any]
ZERO, ONE, NAN = mpfr(0), mpfr(1), mpfr("nan")
_WIDEST_ANGLE = 2**200  # reducing a wider one would take too long


def each(function: Callable[..., Any], *arrays: Any) -> Array:
    """`function` of matching entries."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def precise(array: Any) -> Array:
    """Floats, integers or fractions, as MPFR numbers."""
    return each(lambda x: mpfr(gmpy2.mpq(x) if isinstance(x, Fraction) else x), _objects(array))


def _objects(array: Any) -> Array:
    return np.asarray(array).astype(object)


def finite(array: Array) -> Array:
    """Which entries are neither infinite nor NaN."""
    return each(gmpy2.is_finite, array).astype(bool)


def undefined(array: Array) -> Array:
    """Which entries are NaN."""
    return each(gmpy2.is_nan, array).astype(bool)


def difference(first: Array, second: Array) -> Array:
    """`first - second`, which is 0 for equal infinities too."""
    return np.where(first == second, _objects(ZERO), first - second)


def indicator(mask: Any) -> Array:
    """1 where `mask` holds, else 0."""
    return np.where(mask, _objects(ONE), _objects(ZERO))


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda u: function(u) if abs(u) < _WIDEST_ANGLE else NAN


PRIMITIVES = {
    "exp": gmpy2.exp,
    "log": gmpy2.log,
    "erf": gmpy2.erf,
    "sin": _periodic(gmpy2.sin),
    "cos": _periodic(gmpy2.cos),
}


def generic_function(name: str, variant: int) -> Callable[[Any], Any]:
    """A smooth function with no symmetry, for an abstract one. Odd variants lie within (0, 1)."""
    phase = 1 + zlib.crc32(f"{name} {variant}".encode()) % 997
    sin = PRIMITIVES["sin"]

    def function(u: Any) -> Any:
        wave = sin(u * 9 / 7 + phase) / 2 + sin(u * 4 / 11 + 2 * phase) / 3
        return (wave + 1) / 2 if variant % 2 else wave + u * 3 / 5

    return function


@lru_cache(maxsize=16)
def monomial_factors(variables: int, place: int, count: int) -> Array:
    """Which variable is factor `place` of each of the first `count` monomials; -1 for none."""
    degrees = itertools.count(1)
    monomials = (
        m for d in degrees for m in itertools.combinations_with_replacement(range(variables), d)
    )
    return np.array(
        [m[place] if place < len(m) else -1 for m in itertools.islice(monomials, count)]
    )


def _eliminate(matrix: Array, noise: Any) -> tuple[Any, Array]:
    """The determinant and the inverse, by Gauss-Jordan elimination with row pivoting."""
    size = len(matrix)
    rows = np.concatenate([matrix, indicator(np.eye(size, dtype=bool))], axis=1)
    least = noise * np.abs(matrix).max()
    determinant = ONE
    for k in range(size):
        best = k + int(np.argmax(np.abs(rows[k:, k])))
        if best != k:
            rows[[k, best]] = rows[[best, k]]
            determinant = -determinant
        pivot = rows[k, k]
        determinant *= pivot
        if abs(pivot) <= least:
            return ZERO, np.full(matrix.shape, NAN)
        scaled = rows[k] / pivot
        rows -= np.outer(rows[:, k], scaled)
        rows[k] = scaled
    return determinant, rows[:, size:]


def determinant(matrix: Array, noise: Any) -> Array:
    """The determinant, as a 1 x 1 matrix."""
    return np.full((1, 1), _eliminate(matrix, ZERO)[0])


def inverse(matrix: Array, noise: Any) -> Array:
    """The inverse; NaN if a pivot is within relative `noise` of 0."""
    return _eliminate(matrix, noise)[1]


def pseudo_inverse(matrix: Array, noise: Any) -> Array:
    """The Moore-Penrose inverse of a matrix of full rank; NaN for any other."""
    if matrix.shape[0] < matrix.shape[1]:
        return pseudo_inverse(matrix.T, noise).T
    return inverse(matrix.T @ matrix, noise) @ matrix.T


def least_step(jacobian: Array, residual: Array, noise: Any) -> Array:
    """The shortest `step` with `jacobian @ step = residual`, skipping dependent rows."""
    basis: list[tuple[Array, Any]] = []
    for row, target in zip(jacobian, residual, strict=True):
        for direction, amount in basis:
            if overlap := row @ direction:
                row, target = row - direction * overlap, target - overlap * amount
        if (length := gmpy2.sqrt(row @ row)) > noise:
            basis.append((row / length, target / length))
    return sum((direction * amount for direction, amount in basis), jacobian[0] * ZERO)
