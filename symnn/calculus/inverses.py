"""Identities of matrix inverses."""

import itertools

import sympy
from sympy import Expr

from ..equations.atoms import Index
from ..equations.binders import Inverse, Sum, free_indices, substitute
from ..equations.nodes import Access, Delta
from ..equations.traversal import transform
from .tidy import expand, summed, tidy


def cancel_inverses(expr: Expr) -> Expr:
    """`expr` with the inverses of products taken apart, and then inv(A) @ A = I."""
    opened = expand(tidy(transform(expr, _inverse_of_factors)))
    return sympy.Add(*(_cancelled(*_flat(term)) for term in sympy.Add.make_args(opened)))


def _inverse_of_factors(node: Expr) -> Expr:
    """inv(A @ B) = inv(B) @ inv(A) for square factors, and inv(A.T) = inv(A).T."""
    if not isinstance(node, Inverse):
        return node
    body, (row, column) = node.open()
    if isinstance(body, Access) and body.subscripts[-2:] == (column, row):
        return Inverse.over(body, (column, row), node.at[::-1])
    if not isinstance(body, Sum) or [index.size for index in body.bound] != [row.size]:
        return node
    product, (k,) = body.open()
    right = sympy.Mul(*(f for f in sympy.Mul.make_args(product) if column in free_indices(f)))
    left = product / right
    if row in free_indices(right) or column in free_indices(left):
        return node
    first = Inverse.over(right, (k, column), (node.at[0], k))
    second = Inverse.over(left, (row, k), (k, node.at[1]))
    return Sum.over(_inverse_of_factors(first) * _inverse_of_factors(second), [k])


def _flat(term: Expr) -> tuple[list[Expr], list[Index]]:
    """A product of nested sums, as factors under one sum."""
    factors: list[Expr] = []
    indices: list[Index] = []
    for factor in sympy.Mul.make_args(term):
        if isinstance(factor, Sum):
            body, opened = factor.open()
            inner, more = _flat(body)
            factors, indices = factors + inner, [*indices, *opened, *more]
        else:
            factors.append(factor)
    return factors, indices


def _cancelled(factors: list[Expr], indices: list[Index]) -> Expr:
    for k in indices:
        holders = [factor for factor in factors if k in free_indices(factor)]
        for inverse, matrix in itertools.permutations(holders) if len(holders) == 2 else ():
            if (pair := _identity_entry(inverse, matrix, k)) is not None:
                rest = [factor for factor in factors if factor not in holders]
                outer = [index for index in indices if index != k]
                if pair[0] not in outer:
                    pair = pair[::-1]
                if pair[0] not in outer or pair[0] == pair[1]:
                    return _cancelled([Delta(*pair), *rest], outer)
                joined = [substitute(factor, {pair[0]: pair[1]}) for factor in rest]
                return _cancelled(joined, [index for index in outer if index != pair[0]])
    return summed(tidy(sympy.Mul(*factors)), indices)


def _identity_entry(inverse: Expr, matrix: Expr, k: Index) -> tuple[Index, Index] | None:
    """The entry of I that the product is when summed over `k`, if it is a matrix by its inverse."""
    if not isinstance(inverse, Inverse) or k in free_indices(inverse.body):
        return None
    row, column = inverse.at
    if not all(isinstance(i, Index) and i.size == inverse.bound[0].size for i in (row, column)):
        return None
    for other in (index for index in free_indices(matrix) - {k} if index.size == k.size):
        if column == k != row and inverse.body_at((k, other)) == matrix:
            return row, other
        if row == k != column and inverse.body_at((other, k)) == matrix:
            return column, other
    return None
