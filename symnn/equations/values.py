"""The value of an expression during lowering, and arithmetic on entries within the limits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import sympy
from sympy import Expr

from . import limits
from .atoms import SAMPLE, Constant, Index, Shape, Tensor, fresh_indices
from .binders import free_indices, substitute
from .errors import LimitError, ModelError
from .nodes import Access, Compare, Delta, Inside
from .sizes import is_size


@dataclass(frozen=True)
class Value:
    """An array of one sample: `expr` is its entry at `indices`.

    `expr` holds the index `SAMPLE` if the array differs between samples. `row` marks a
    transposed vector, which matters to `@` alone.
    """

    expr: Expr
    indices: tuple[Index, ...] = ()
    row: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> "Value":
        """A whole tensor."""
        indices = fresh_indices(tensor.shape)
        return cls(Access(tensor, *tensor.indices[: tensor.per_sample], *indices), indices)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return tuple(index.size for index in self.indices)

    @property
    def per_sample(self) -> bool:
        """Whether it differs between samples."""
        return SAMPLE in free_indices(self.expr)

    def at(self, subscripts: Iterable[Expr]) -> Expr:
        """The entry at these subscripts."""
        return substitute(self.expr, dict(zip(self.indices, subscripts, strict=True)))


def _digits(expr: Expr) -> float:
    coefficient = expr.as_coeff_Mul(rational=True)[0]
    return math.log10(max(abs(coefficient.p), coefficient.q))


def checked(expr: Expr) -> Expr:
    """`expr`, unless the arithmetic that made it was undefined or passed a limit."""
    for term in sympy.Add.make_args(expr):
        if any(factor in (sympy.zoo, sympy.nan) for factor in sympy.Mul.make_args(term)):
            raise ModelError(
                "this is undefined: it divides by zero, or takes inf - inf or 0 * inf."
            )
        if _digits(term) > limits.NUMBER_DIGITS:
            raise LimitError(f"a constant may have at most {limits.NUMBER_DIGITS} digits.")
        for factor in sympy.Mul.make_args(term):
            if factor.is_Pow and factor.exp.is_Rational and abs(factor.exp) > limits.EXPONENT:
                raise LimitError(f"a constant exponent may be at most {limits.EXPONENT:,}.")
    return expr


def power(base: Expr, exponent: Expr) -> Expr:
    """`base**exponent`. SymPy works out powers of numbers exactly, so their size is bounded."""
    if exponent.is_infinite or (base.is_infinite and not exponent.is_Integer):
        raise ModelError("inf cannot be used in this power.")
    if not exponent.is_Rational:
        if abs(exponent.as_coeff_Add(rational=True)[0]) > limits.EXPONENT:
            raise LimitError(f"a constant exponent may be at most {limits.EXPONENT:,}.")
        return base**exponent
    if abs(exponent) * sympy.Float(_digits(base)) > limits.NUMBER_DIGITS:
        raise LimitError(f"a constant may have at most {limits.NUMBER_DIGITS} digits.")
    if abs(exponent) > limits.EXPONENT and not base.is_Rational:
        raise LimitError(f"a constant exponent may be at most {limits.EXPONENT:,}.")
    if not exponent.is_Integer and (base.is_number or is_size(base)) and base.is_negative:
        raise ModelError("a negative number has no real root.")
    if exponent.q > 100:
        # An exact root of this order would take SymPy for ever.
        exponent = Constant(repr(float(exponent)), exponent)
    return checked(base**exponent)


def is_condition(expr: Expr) -> bool:
    """Whether `expr` is 0 or 1 by its form."""
    factors = (factor.as_base_exp() for factor in sympy.Mul.make_args(expr))
    return expr in (0, 1) or all(
        isinstance(base, Compare | Delta | Inside) and exponent.is_positive
        for base, exponent in factors
    )
