"""How long an expression is to a reader. The simplifier keeps whatever makes this smaller."""

from functools import lru_cache

from sympy import Expr

from ..equations.atoms import Placeholder
from ..equations.nodes import Access, Delta
from ..equations.traversal import operands, tensors


@lru_cache(maxsize=1 << 16)
def cost(expr: Expr) -> float:
    """One for each entry, function and sum; less for sizes, powers and divisions."""
    if isinstance(expr, Access | Placeholder | Delta):
        return 1
    inner = sum(map(cost, operands(expr)))
    if expr.is_Add:
        return inner + 0.125 * sum(term.is_number for term in expr.args)
    if expr.is_Mul:
        return inner
    if expr.is_Pow:
        if not tensors(expr):
            return inner
        return inner + 0.5 * (abs(expr.exp) != 1) + 0.25 * expr.exp.could_extract_minus_sign()
    if expr.is_number:
        return 0
    return inner + 1 if operands(expr) else 0.25
