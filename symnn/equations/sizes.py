"""Reasoning about symbolic sizes and the ranges of subscripts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import sympy
from sympy import Expr

from .atoms import Index


@dataclass(frozen=True)
class Requirement:
    """`left == right` or `left <= right` between sizes, to check once they are numbers."""

    left: Expr
    op: str
    right: Expr
    reason: str  # what asks for it, as a phrase for an error message

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """Whether it holds at these sizes."""
        left, right = evaluate_size(self.left, sizes), evaluate_size(self.right, sizes)
        return bool(left == right if self.op == "==" else left <= right)


def evaluate_size(size: Expr, sizes: Mapping[str, int]) -> Expr:
    """`size` with the named sizes put in."""
    known = {s: sympy.Integer(sizes[s.name]) for s in size.free_symbols if s.name in sizes}
    return size.xreplace(known)


def shape_text(shape: Iterable[Expr]) -> str:
    """A shape as error messages show it."""
    sizes = ", ".join(map(str, shape))
    return f"({sizes})" if sizes else "a scalar"


@lru_cache(maxsize=4096)
def affine(subscript: Expr) -> tuple[dict[Index, Expr], Expr] | None:
    """The stride of each index in `subscript` and its offset; None if it is not of that form."""
    if isinstance(subscript, Index):
        return {subscript: sympy.S.One}, sympy.S.Zero
    strides: dict[Index, Expr] = {}
    offset = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand_mul(subscript)):
        factors = sympy.Mul.make_args(term)
        moving = [factor for factor in factors if not is_size(factor)]
        if not moving:
            offset += term
        elif len(moving) == 1 and isinstance(moving[0], Index):
            strides[moving[0]] = strides.get(moving[0], 0) + term / moving[0]
        else:
            return None
    return strides, offset


def is_size(expr: Expr) -> bool:
    """Whether `expr` is made of numbers and named sizes alone."""
    if expr.is_Rational or expr.is_Symbol:
        return True
    composite = isinstance(expr, sympy.Add | sympy.Mul | sympy.Pow | sympy.floor)
    return composite and all(map(is_size, expr.args))


def extremes(subscript: Expr) -> tuple[Expr, Expr] | None:
    """The least and greatest value of an affine subscript."""
    form = affine(subscript)
    if form is None:
        return None
    low = high = form[1]
    for index, stride in form[0].items():
        reach = stride * (index.size - 1)
        low, high = (low + reach, high) if stride.is_negative else (low, high + reach)
    return sympy.expand_mul(low), sympy.expand_mul(high)


@lru_cache(maxsize=4096)
def at_most(left: Expr, right: Expr) -> bool:
    """Whether `left <= right` is certain, given only that named sizes are at least 1."""
    gap = sympy.expand_mul(sympy.S(right - left))
    if gap.is_Rational:
        return bool(gap >= 0)
    # A floor lies less than 1 below its argument, by a multiple of 1 / its denominator.
    for term in sympy.Add.make_args(gap):
        weight, part = term.as_coeff_Mul()
        if isinstance(part, sympy.floor):
            inner = part.args[0]
            bound = inner if weight < 0 else inner - 1 + 1 / inner.as_numer_denom()[1]
            return at_most(0, gap - term + weight * bound)
    from_zero = {size: sympy.Dummy(nonnegative=True) + 1 for size in gap.free_symbols}
    return bool(sympy.expand(gap.xreplace(from_zero)).is_nonnegative)


def always_inside(subscript: Expr, size: Expr) -> bool:
    """Whether `0 <= subscript < size` is certain."""
    if isinstance(subscript, Index) and subscript.size == size:
        return True
    ends = extremes(subscript)
    return ends is not None and at_most(0, ends[0]) and at_most(ends[1], size - 1)


def never_inside(subscript: Expr, size: Expr) -> bool:
    """Whether `0 <= subscript < size` is impossible."""
    ends = extremes(subscript)
    return ends is not None and (at_most(ends[1], -1) or at_most(size, ends[0]))
