"""Elementary functions as straight-line vector code.

Each reduces its argument to a short interval and evaluates a Chebyshev fit there. They keep their
relative accuracy down to subnormal results, and treat infinities and NaN as IEEE 754 does.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np

from .ir import Code, Operand, Value, Variable, joined

_mp = mpmath.mp.clone()
_mp.dps = 40
_ERFC_CENTRE = 3  # erfc is fitted in 1 / (x + this)


class _Fit:
    """A polynomial for `function` on an interval, with so many terms in float32 and float64."""

    def __init__(self, function: Callable, low: float, high: float, terms: tuple[int, int]) -> None:
        fit = functools.partial(_mp.chebyfit, functools.cache(function), [low, high])
        self._coefficients = functools.cache(lambda double: list(map(float, fit(terms[double]))))

    def __call__(self, x: Value) -> Value:
        leading, *others = self._coefficients(x.kind == "double")
        result = x.code.real(leading)
        for coefficient in others:
            result = _fma(result, x, coefficient)
        return result


def _of_square(function: Callable) -> Callable:
    return lambda square: function(_mp.sqrt(square))


def _scaled_erfc(shifted: Any) -> Any:
    x = 1 / (shifted + 0.125) - _ERFC_CENTRE
    return _mp.erfc(x) * _mp.exp(x * x) * (x + _ERFC_CENTRE)


_EXP = _Fit(lambda r: _mp.hyp1f1(1, 3, r) / 2, -0.347, 0.347, (5, 10))  # (e^r - 1 - r) / r^2
_ATANH = _Fit(_of_square(lambda s: 2 * (_mp.atanh(s) - s) / s**3), 0, 0.0295, (3, 7))
_SIN = _Fit(_of_square(lambda r: (_mp.sin(r) - r) / r**3), 0, 2.49, (4, 8))
_ERF = _Fit(_of_square(lambda x: _mp.erf(x) / x), 0, 0.25, (5, 9))
_ERFC = _Fit(_scaled_erfc, 1 / 31 - 0.125, 1 / _ERFC_CENTRE - 0.125, (10, 21))


def _fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.code.intrinsic("fma", a, b, c)


def _info(x: Value) -> np.finfo:
    return np.finfo(x.code.module.dtype)


def _bits(x: Value) -> Value:
    return x.cast("bitcast", f"i{_info(x).bits}")


def _from_bits(bits: Value) -> Value:
    return bits.cast("bitcast", bits.code.module.real)


def _rounder(x: Value) -> float:
    """Adding this rounds to an integer, which the low bits of the sum then hold."""
    return 1.5 * 2.0 ** _info(x).nmant


def _minus_multiple(x: Value, count: Value, constant: Any, pieces: int) -> Value:
    """`x - count * constant`, with the constant held in several floats."""
    for _ in range(pieces):
        piece = float(x.code.module.dtype.type(float(constant)))
        x, constant = _fma(count, -piece, x), constant - piece
    return x


def _at_least(x: Value, low: float) -> Value:
    return x.code.select(x < low, low, x)


def _at_most(x: Value, high: float) -> Value:
    return x.code.select(x > high, high, x)


def _scaled(x: Value, power: Value) -> Value:
    """`x * 2**power` for a whole `power`, rounded once even if the result is subnormal."""
    code, info = x.code, _info(x)
    x, power = code.alike(x, power)
    if code.module.machine.avx512 and x.width > 1:
        name = f"x86.avx512.mask.scalef.p{'d' if info.bits == 64 else 's'}.512"
        rest = code.constant(-1, f"i{x.width}"), code.constant(4, "i32")
        pairs = zip(x.split(), power.split(), strict=True)
        return joined([code.builtin(name, part, part, k, part, *rest) for part, k in pairs])
    biased = _rounder(x) + info.maxexp - 1
    half = _fma(power, 0.5, biased)
    other = power - (half - biased) + biased
    return x * _from_bits(_bits(half) << info.nmant) * _from_bits(_bits(other) << info.nmant)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`p` and a whole `k` with `exp(x) = (1 + p) * 2**k`."""
    reach = 1.25 * _info(x).maxexp
    x = _at_most(_at_least(x, -reach), reach)
    k = _fma(x, 1 / math.log(2), _rounder(x)) - _rounder(x)
    r = _minus_multiple(x, k, +_mp.ln2, 2)
    return _fma(_EXP(r), r * r, r), k


def _exp(x: Value) -> Value:
    p, k = _reduced(x)
    return _scaled(p + 1, k)


def _expm1_below_overflow(x: Value) -> Value:
    p, k = _reduced(x)
    scale = _scaled(x.code.real(1), k)
    return _fma(scale, p, scale - 1)


def _expm1(x: Value) -> Value:
    return x.code.select(x > 50, _exp(x), _expm1_below_overflow(x))


def _tanh(x: Value) -> Value:
    e = _expm1_below_overflow(-2 * abs(x))
    return x.code.intrinsic("copysign", e * (1 / (e + 2)), x)


def sech_squared(x: Value) -> Value:
    """`cosh(x)**-2`. Beside `tanh(x)` it needs no exponential or division of its own."""
    inverse = 1 / (_expm1_below_overflow(-2 * abs(x)) + 2)
    return 4 * _exp(-2 * abs(x)) * (inverse * inverse)


def _cosh(x: Value) -> Value:
    p, k = _reduced(abs(x))
    half = _scaled(p + 1, k - 1)
    return half + 0.25 / half


def _log(x: Value, minus_one: Value | None = None) -> Value:
    """`log(x)`; `minus_one` is `x - 1`, if that is known more exactly than `x`."""
    code, info = x.code, _info(x)
    tiny = x < float(info.smallest_normal)
    normal = _bits(code.select(tiny, x * 2.0**info.nmant, x))
    root_half = _bits(code.real(math.sqrt(0.5)))
    moved = normal + (_bits(code.real(1)) - root_half)
    f = _from_bits((moved & (1 << info.nmant) - 1) + root_half) - 1
    biased = _from_bits(moved >> info.nmant | _bits(code.real(_rounder(x)))) - _rounder(x)
    power = biased - code.select(tiny, info.maxexp - 1 + info.nmant, info.maxexp - 1)
    if minus_one is not None:
        f = code.select(power.equals(0), minus_one, f)
    # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    s = f / (f + 2)
    result = _fma(power, math.log(2), _fma(s, _fma(s * s, _ATANH(s * s), -f), f))
    edge = code.select(x < 0, math.nan, code.select(x.equals(0), -math.inf, x))
    return code.select((x > 0) & (x < math.inf), result, edge)


def _wave(name: str, x: Value) -> Value:
    """The sine or cosine. Where reduction would lose digits, the C library takes over."""
    code, info = x.code, _info(x)
    if name == "sin":
        rounded = _fma(x, 1 / math.pi, _rounder(x))
        turns = rounded - _rounder(x)
    else:
        rounded = _fma(x, 1 / math.pi, 0.5) + _rounder(x)
        turns = rounded - _rounder(x) - 0.5
    r = _minus_multiple(x, turns, +_mp.pi, 3)
    sine = _fma(_SIN(r * r), r * r * r, r)
    result = Variable(_from_bits(_bits(sine) ^ _bits(rounded) << info.bits - 1))
    huge = abs(x) > (1e12 if info.bits == 64 else 3e4)
    anywhere = functools.reduce(operator.or_, huge.split())
    with code.when(code.emit(f"i{x.width}", 1, f"bitcast {anywhere} to i{x.width}").differs(0)):
        result.set(code.select(huge, from_library(name, x), result.get()))
    return result.get()


def from_library(name: str, *operands: Value) -> Value:
    """A function of the C library, applied to one element at a time."""
    code = operands[0].code
    values = code.alike(*operands)
    apart = Code(code.module)
    parameters = [apart.parameter(value.kind, value.width) for value in values]
    function = code.module.define(apart, apart.intrinsic(name, *parameters))
    rows = zip(*(value.split() for value in values), strict=True)
    return joined([code.call(function, row[0], *row, pure=True) for row in rows])


def _upper_tail(x: Value) -> Value:
    """`erfc(|x|)`."""
    size = _at_most(abs(x), 28)
    t, square = 1 / (size + _ERFC_CENTRE), size * size
    factor = t * _ERFC(t - 0.125)
    return _exp(-square) * _fma(factor, _fma(-size, size, square), factor)


def _erfc(x: Value) -> Value:
    return x.code.select(x < 0, 2 - _upper_tail(x), _upper_tail(x))


def _erf(x: Value) -> Value:
    far = x.code.intrinsic("copysign", 1 - _upper_tail(x), x)
    return x.code.select(abs(x) < 0.5, x * _ERF(x * x), far)


def _extreme(beats: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """`a` if it beats `b` or is NaN, else `b`. The test for NaN vanishes if `a` is a constant."""
    if b.width == 1:
        a, b = b, a
    return a.code.select(a.differs(a), a, a.code.select(beats(a, b), a, b))


def _sign(x: Value) -> Value:
    return x.code.select(x > 0, 1, x.code.select(x < 0, -1, x))


CHEAP: dict[str, Callable[..., Value]] = {
    "abs": abs,
    "sign": _sign,
    "max": functools.partial(_extreme, operator.gt),
    "min": functools.partial(_extreme, operator.lt),
}
COSTLY: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": lambda x: _log(x + 1, x),
    "sin": functools.partial(_wave, "sin"),
    "cos": functools.partial(_wave, "cos"),
    "tanh": _tanh,
    "cosh": _cosh,
    "erf": _erf,
    "erfc": _erfc,
}
