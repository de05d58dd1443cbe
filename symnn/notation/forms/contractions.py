"""Writes sums of products: as matrix products, traces and reductions, or over named indices."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import BATCH, Index, fresh_index
from ...equations.binders import Sum, accesses, free_indices, substitute
from ...equations.nodes import Access, Delta
from ...equations.syntax import call
from ...equations.text import to_text
from . import picking
from .arrays import Array, Axes, NoForm, matmul
from .binders import natural_order, reduction

if TYPE_CHECKING:
    from .builder import Builder


@dataclass(frozen=True)
class Piece:
    """The sum over `bound` of a product that does not split; without `bound`, one factor."""

    factors: tuple[Expr, ...]
    bound: Axes
    divisor: Expr = sympy.S.One  # of a mean

    @cached_property
    def body(self) -> Expr:
        """The product."""
        return sympy.Mul(*self.factors)

    @cached_property
    def expr(self) -> Expr:
        """The whole sum."""
        return Sum.over(self.body, self.bound) / self.divisor if self.bound else self.body

    def labels(self, builder: "Builder") -> set[Index]:
        """The indices that are its axes."""
        return builder.labels(*self.factors).difference(self.bound)


def pieces(factors: Sequence[Expr], bound: Axes) -> list[Piece]:
    """A sum of a product, split into parts that share no summed index."""
    groups: list[tuple[list[Expr], set[Index]]] = []
    for factor in chain.from_iterable(map(sympy.Mul.make_args, factors)):
        members, indices = [factor], set(free_indices(factor).intersection(bound))
        for group in [group for group in groups if group[1] & indices]:
            groups.remove(group)
            members, indices = group[0] + members, group[1] | indices
        groups.append((members, indices))
    return [Piece(tuple(group), tuple(i for i in bound if i in used)) for group, used in groups]


def count(piece: Piece) -> Expr:
    """What `mean` divides by: the number of samples if they are summed, else of all terms."""
    sizes = [index.size for index in piece.bound]
    return BATCH if BATCH in sizes else sympy.Mul(*sizes)


def mean(builder: "Builder", piece: Piece, axes: Axes) -> Array | None:
    """The piece divided by its `count`, if `mean` is a natural way to say that."""
    free = _free(builder, piece, axes)
    if any(index.size == BATCH for index in piece.bound):
        return _over_samples(builder, "batch_mean", piece, axes)
    if builder.indexed and not axes:
        return _named(builder, "mean", piece, piece.bound, axes)
    if len(piece.bound) == 1 and not free or _is_entrywise(builder, piece, len(free) < len(axes)):
        with suppress(NoForm):
            return builder.fit(reduction(builder, "mean", piece.body, piece.bound, free), axes)
    return None


def contraction(builder: "Builder", piece: Piece, axes: Axes) -> Array:
    """The piece in the first way that works, from the most compact."""
    if any(index.size == BATCH for index in piece.bound):
        return _over_samples(builder, "batch_sum", piece, axes)
    if builder.indexed and not axes:
        return _named(builder, "sum", piece, piece.bound, axes)
    free = _free(builder, piece, axes)
    steps = tuple(i for i in piece.bound if builder.style.counts_steps(i, piece.factors))
    if steps:
        return _named(builder, "sum", piece, steps, free)
    attempt = (piece, free, frozenset(builder.named))
    if attempt in builder.failures:
        raise NoForm
    with suppress(NoForm):
        return _reshaped(builder, piece, free)
    shifted = _shifted(piece)
    if not shifted:
        with suppress(NoForm):
            return _by_axes(builder, piece, free)
    for named in dict.fromkeys((shifted or piece.bound[:1], piece.bound)):
        with suppress(NoForm):
            return _named(builder, "sum", piece, named, free)
    builder.failures.add(attempt)
    raise NoForm


def _free(builder: "Builder", piece: Piece, axes: Axes) -> Axes:
    labels = piece.labels(builder)
    if not labels <= set(axes):
        raise NoForm
    return tuple(index for index in axes if index in labels)


def _shifted(piece: Piece) -> Axes:
    """The summed indices that share a subscript with another index, as in a convolution."""
    subscripts = (k for factor in piece.factors for a in accesses(factor) for k in a.subscripts)
    mixed = [free_indices(k) for k in subscripts if k.is_Add and not picking.row_major(k)]
    return tuple(i for i in piece.bound if any(i in group and len(group) > 1 for group in mixed))


def _is_entrywise(builder: "Builder", piece: Piece, broadcast: bool = False) -> bool:
    """Whether the sum is over a product of like arrays, and so is no matrix product."""
    labels = builder.labels(*piece.factors)
    full = [factor for factor in piece.factors if builder.labels(factor) == labels]
    return len(full) > 1 or len(full) == len(piece.factors) or (bool(full) and broadcast)


def _by_axes(builder: "Builder", piece: Piece, free: Axes) -> Array:
    plain = all(isinstance(factor, Access) for factor in piece.factors)
    nested = any(isinstance(factor, Sum) for factor in piece.factors)
    orders = {
        natural_order(factor, piece.bound)
        for factor in piece.factors
        if free_indices(factor) >= set(piece.bound)
    }
    if not free and len(piece.factors) == 2 and len(piece.bound) == 1:
        reduces = not (plain or nested)
    elif not free and len(piece.bound) == 2 and len(piece.factors) == 2:
        reduces = len(orders) == 1 and not nested and _is_entrywise(builder, piece)
    else:
        reduces = _is_entrywise(builder, piece)
    if reduces:
        with suppress(NoForm):
            return reduction(builder, "sum", piece.body, piece.bound, free)
    for index, parts in _cuts(piece):
        with suppress(NoForm):
            return _across(builder, index, parts, free)
    if not free and len(piece.bound) > 1:
        with suppress(NoForm):
            return _trace(builder, piece)
    with suppress(NoForm):
        return reduction(builder, "sum", piece.body, piece.bound, free)
    for index in piece.bound if len(piece.bound) > 1 else ():
        inner = Sum.over(piece.body, (other for other in piece.bound if other != index))
        with suppress(NoForm):
            return reduction(builder, "sum", inner, (index,), free)
    raise NoForm


def _cuts(piece: Piece) -> Iterator[tuple[Index, list[Piece]]]:
    """Each summed index whose removal splits the piece, with the parts in a fixed order."""
    for index in piece.bound:
        parts = pieces(piece.factors, tuple(other for other in piece.bound if other != index))
        if len(parts) > 1:
            yield index, parts


def _across(builder: "Builder", index: Index, parts: Sequence[Piece], free: Axes) -> Array:
    """The matrix product whose inner index is `index`."""
    labels = [part.labels(builder) - {index} for part in parts]
    if not free:
        return _dot(builder, index, parts)
    if any(not own for own in labels) and all(own in (set(), set(free)) for own in labels):
        on_left = [bool(own) for own in labels]
        left_axes: Axes = (*free, index)
        right_axes: Axes = (index,)
    elif len(free) > 1:
        *front, row, column = free
        on_left = [row in own for own in labels]
        if any(row in own and column in own for own in labels):
            raise NoForm
        stacked = {row in own for own in labels if not own.isdisjoint(front)}
        left_axes = (*(front if True in stacked else ()), row, index)
        right_axes = (*(front if False in stacked else ()), index, column)
    else:
        raise NoForm
    if all(on_left) or not any(on_left):
        raise NoForm
    left, right = (
        sympy.Mul(*(part.expr for part, place in zip(parts, on_left, strict=True) if place == side))
        for side in (True, False)
    )
    array = matmul(builder.exact(left, left_axes), builder.exact(right, right_axes))
    return Array(array.node, free, array.chain)


def _dot(builder: "Builder", index: Index, parts: Sequence[Piece]) -> Array:
    arrays = [(part, builder.exact(part.expr, (index,))) for part in parts]
    if len(parts) > 2:
        return reduction(builder, "sum", sympy.Mul(*(part.expr for part in parts)), (index,), ())
    arrays.sort(key=lambda pair: builder.style.factor_key(pair[0].expr, pair[1].node))
    (_, left), (_, right) = arrays
    return min(matmul(left, right), matmul(right, left), key=_transposes)


def _trace(builder: "Builder", piece: Piece) -> Array:
    """A ring of matrices, opened where that takes the fewest transposes."""
    found = []
    for index in piece.bound:
        ends = [factor for factor in piece.factors if index in free_indices(factor)]
        for end in ends if len(ends) == 2 else ():
            other = fresh_index(index.size)
            factors = [substitute(f, {index: other}) if f == end else f for f in piece.factors]
            inner = Sum.over(sympy.Mul(*factors), (i for i in piece.bound if i != index))
            with suppress(NoForm):
                found.append(builder.exact(inner, (index, other)))
    if not found:
        raise NoForm
    return Array(call("tr", min(found, key=lambda a: (_transposes(a), to_text(a.node))).node))


def _transposes(array: Array) -> int:
    """How many factors of a matrix product are transposed."""
    return sum(isinstance(link.node, s.Transpose) for link in array.links)


def _reshaped(builder: "Builder", piece: Piece, free: Axes) -> Array:
    """A sum that picks the entry with the same row-major position."""
    for delta in (factor for factor in piece.factors if isinstance(factor, Delta)):
        source, target = sorted(
            (picking.row_major(side) or () for side in delta.args),
            key=lambda order: set(order) != set(piece.bound),
        )
        body = piece.body / delta
        sizes = (math.prod(index.size for index in order) for order in (source, target))
        if set(source) != set(piece.bound) or not target or not builder.scope.same_size(*sizes):
            continue
        if not set(target) <= set(free) or not free_indices(body).isdisjoint(target):
            continue
        start = free.index(target[0])
        front, back = free[:start], free[start + len(target) :]
        old = (*front, *source, *back)
        counts = (math.prod(index.size for index in order) for order in (old, free))
        if (*front, *target, *back) == free and builder.scope.same_size(*counts):
            operand = builder.exact(body, old).node
            if len(free) == 1:
                return Array(call("flatten", operand), free)
            return Array(call("reshape", operand, *(builder.scalar(i.size) for i in free)), free)
    raise NoForm


def _named(builder: "Builder", name: str, piece: Piece, indices: Axes, axes: Axes) -> Array:
    """`sum(..., indices)`; the piece's other indices are summed inside."""
    rest = [index for index in piece.bound if index not in indices]
    with builder.naming(natural_order(piece.body, indices), piece.factors) as declarations:
        body = builder.array(Sum.over(piece.body, rest), axes)
    return Array(call(name, body.node, *declarations), body.axes)


def _over_samples(builder: "Builder", name: str, piece: Piece, axes: Axes) -> Array:
    """`batch_sum(...)`. Inside it the hidden index is the summed one, so nothing reads another."""
    sample, *others = sorted(piece.bound, key=lambda index: index.size != BATCH)
    foreign = {builder.sample, *(index for index in others if index.size == BATCH)} - {sample}
    if others and any(foreign & free_indices(factor) for factor in piece.factors):
        own = sympy.Mul(*(factor for factor in piece.factors if sample in free_indices(factor)))
        inner = Sum.over(own, [sample]) / (BATCH if name == "batch_mean" else 1)
        if own == piece.body:
            raise NoForm
        return builder.array(Sum.over(piece.body / own * inner, others), axes)
    outside, builder.sample = builder.sample, sample
    try:
        body = builder.array(Sum.over(piece.body, others), axes)
    finally:
        builder.sample = outside
    return Array(call(name, body.node), body.axes)
