"""The normal form of a sum: each term a product of sums that cannot be split or worked out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ..equations.atoms import Index, fresh_index
from ..equations.binders import Inverse, Sum, accesses, free_indices, substitute
from ..equations.nodes import ONE, Access, Delta, Inside
from .polynomials import Number, Polynomial, add, order, product_expr, scale, single, weight

if TYPE_CHECKING:
    from .normal_form import Normaliser

Factors = dict[Expr, Number]


def summed(ring: "Normaliser", polynomial: Polynomial, indices: Sequence[Index]) -> Polynomial:
    """The sum of `polynomial` over `indices`."""
    if not indices:
        return polynomial
    terms = []
    for monomial, coefficient in polynomial.items():
        left = dict(sorted(monomial, key=lambda factor: order(factor[0])))
        parts, waiting = [], list(indices)
        while waiting:
            group, factors = _connected(left, waiting)
            parts.append(_sum(ring, factors, group) if factors else ring.normal(group[0].size))
        terms.append(scale(ring.multiply({frozenset(left.items()): 1}, *parts), coefficient))
    return add(*terms)


def _connected(factors: Factors, indices: list[Index]) -> tuple[list[Index], Factors]:
    """Takes out the first index, and the factors and indices that are tied to it."""
    group, taken = [indices.pop(0)], {}
    for index in group:
        for atom in [atom for atom in factors if index in free_indices(atom)]:
            taken[atom] = factors.pop(atom)
            tied = [other for other in indices if other in free_indices(atom)]
            group += tied
            indices[:] = [other for other in indices if other not in tied]
    return group, taken


def solved(delta: Delta, index: Index) -> Expr | None:
    """The value of `index` at which a delta is 1, if its stride there is 1 or -1."""
    gap = sympy.expand_mul(delta.args[0] - delta.args[1])
    stride = gap.coeff(index)
    value = index - gap * stride
    return value if stride in (1, -1) and index not in free_indices(value) else None


def _sum(ring: "Normaliser", factors: Factors, indices: list[Index]) -> Polynomial:
    ring.spend(20 + sum(map(weight, factors)))
    for atom in (atom for atom in factors if isinstance(atom, Delta)):
        for index in indices:
            if (value := solved(atom, index)) is not None:
                guard = ONE if isinstance(value, Access) else Inside(value, index.size)
                picked = substitute(product_expr((factors | {atom: 0}).items()), {index: value})
                return summed(ring, ring.normal(guard * picked), _without(indices, index))
    for atom, exponent in factors.items():
        if isinstance(atom, Sum) and exponent > 0 and exponent == int(exponent):
            body, inner = ring.open(atom)
            rest = ring.reduced(factors | {atom: exponent - 1})
            return summed(ring, ring.multiply(rest, ring.normal(body)), [*indices, *inner])
    product = product_expr(factors.items())
    for index in indices:
        if not ring.facts.scope.initials and _reads_one_back(product, index):
            # The first term is split off, so that a bias unit leaves a sum over the plain units.
            later = fresh_index(index.size - 1)
            first, rest = (ring.normal(substitute(product, {index: at})) for at in (0, later + 1))
            others = _without(indices, index)
            return add(summed(ring, first, others), summed(ring, rest, [*others, later]))
        part = {atom: e for atom, e in factors.items() if index in free_indices(atom)}
        if (value := _worked_out(ring, part, index, factors)) is not None:
            rest = ring.reduced({atom: e for atom, e in factors.items() if atom not in part})
            return summed(ring, ring.multiply(rest, value), _without(indices, index))
    whole = Sum.over(product, indices)
    return ring.assumed(whole) if isinstance(whole, Sum) else ring.normal(whole)


def _without(indices: Sequence[Index], index: Index) -> list[Index]:
    return [other for other in indices if other != index]


def _reads_one_back(product: Expr, index: Index) -> bool:
    subscripts = {subscript for access in accesses(product) for subscript in access.subscripts}
    return index.size != 1 and index - 1 in subscripts


def _worked_out(
    ring: "Normaliser", part: Factors, index: Index, factors: Factors
) -> Polynomial | None:
    """The sum of `part` over one index, if it is known or cancels against another factor."""
    product = product_expr(part.items())
    for atom in part:
        if isinstance(atom, Inverse) and atom.at.count(index) == 1 and part[atom] == 1:
            place, other = atom.at.index(index), product / atom
            for free in free_indices(other) - {index}:
                entry = atom.body_at((index, free) if place else (free, index))
                if (
                    free.size == index.size
                    and entry == other
                    and index not in free_indices(atom.body) - {*atom.bound}
                ):
                    return ring.normal(Delta(free, atom.at[1 - place]))
    if len(part) == len(factors):
        return None
    total = Sum.over(product, [index])
    value = ring.assumed(total)
    return value if total in factors or value != single(total) else None
