"""Spends a Kronecker delta on a shifted subscript, as in the gradient of a convolution."""

import sympy
from sympy import Expr

from ...equations.atoms import Index
from ...equations.binders import Sum, accesses, free_indices, substitute
from ...equations.nodes import Access, Delta, Inside, Where
from ...equations.sizes import affine
from ...equations.traversal import transform
from .picking import row_major


def without_deltas(expr: Expr) -> Expr:
    """sum(g[j] * w[k] * (t == j + k), j, k) = sum(g[t - k] * w[k], k), with 0 outside of g."""
    return transform(expr, _spent, lambda node: node.has(Delta))


def _spent(node: Expr) -> Expr:
    if not isinstance(node, Sum):
        return node
    body, bound = node.open()
    factors = sympy.Mul.make_args(body)
    for delta in (factor for factor in factors if isinstance(factor, Delta)):
        gap = delta.args[0] - delta.args[1]
        form = affine(gap)
        if form is None or len(form[0]) < 3 or all(map(row_major, delta.args)):
            continue
        others = [factor for factor in factors if factor != delta]
        solvable = [i for i in bound if form[0].get(i) in (1, -1) and _is_read_once(i, others)]
        if solvable:
            index = min(solvable, key=lambda i: (i.size.is_Atom, not _is_in_data(i, others)))
            position = sympy.expand_mul(index - gap / form[0][index])
            moved = [substitute(factor, {index: position}) for factor in others]
            guarded = (
                Where(Inside(position, index.size), new, 0) if new != old else new
                for old, new in zip(others, moved, strict=True)
            )
            return _spent(Sum.over(sympy.Mul(*guarded), (i for i in bound if i != index)))
    return node


def _is_read_once(index: Index, factors: list[Expr]) -> bool:
    readers = [factor for factor in factors if index in free_indices(factor)]
    plain = len(readers) == 1 and isinstance(readers[0], Access | Where)
    return plain and any(index in access.subscripts for access in accesses(readers[0]))


def _is_in_data(index: Index, factors: list[Expr]) -> bool:
    read = (access for factor in factors for access in accesses(factor))
    return any(index in access.subscripts and access.tensor.per_sample for access in read)
