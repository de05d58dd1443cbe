"""Writes subscripts: letters, slices, look-ups, and the reshape that a row-major position means."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import Index, Shape, fresh_index
from ...equations.binders import Sum, accesses, free_indices
from ...equations.nodes import Access, Delta
from ...equations.sizes import affine, at_most
from ...equations.syntax import call
from .arrays import Array, NoForm, along, subscripted

if TYPE_CHECKING:
    from .builder import Builder


def is_column(index: Index, exprs: Iterable[Expr]) -> bool:
    """Whether `index` runs along the last axis of a matrix in `exprs`."""
    read = (access for expr in exprs for access in accesses(expr))
    return any(len(a.tensor.shape) > 1 and a.subscripts[-1] == index for a in read)


def is_step(builder: "Builder", position: Expr, length: Expr) -> bool:
    """Whether `position` is `t + shift`, for a `t` that runs over all `length` steps of a state."""
    strides, _ = affine(position) or ({}, 0)
    return list(strides.values()) == [1] and builder.scope.same_size(
        next(iter(strides)).size, length
    )


def row_major(position: Expr) -> tuple[Index, ...] | None:
    """The indices, slowest first, of which `position` is the row-major count."""
    form = affine(position)
    if form is None or form[1] != 0:
        return None
    strides, order, step = dict(form[0]), list[Index](), sympy.S.One
    while strides:
        index = next((i for i in strides if sympy.expand(strides[i] - step) == 0), None)
        if index is None:
            return None
        del strides[index]
        order.insert(0, index)
        step *= index.size
    return tuple(order)


def access(builder: "Builder", read: Access, base: s.Node) -> Array:
    """What `read` takes from `base`, the node of its tensor."""
    tensor = read.tensor
    if tensor.per_sample and read.subscripts[0] != builder.sample:
        raise NoForm
    subscripts = read.subscripts[tensor.per_sample :]
    for subscript, size in zip(subscripts, tensor.shape, strict=True):
        if subscript in builder.free and not builder.scope.same_size(subscript.size, size):
            if not (at_most(size, subscript.size) or at_most(subscript.size, size)):
                # A claim's own index may stand alone only on an axis of its size.
                other = fresh_index(size)
                moved = Access(tensor, *(other if k == subscript else k for k in read.subscripts))
                own = tuple(k for k in subscripts if k in builder.labels(read))
                return builder.array(Sum.over(Delta(subscript, other) * moved, [other]), own)
    array = pick(builder, base, tensor.shape, subscripts, tensor.name in builder.scope.initials)
    return either_way(array, base) if tensor in builder.style.symmetric else array


def either_way(array: Array, symmetric: s.Node) -> Array:
    """`array`; if it is the whole `symmetric` matrix, able to swap its axes without a `.T`."""
    if array.node == symmetric and len(set(array.axes)) == 2:
        return Array(symmetric, array.axes, kept=Array(symmetric, array.axes[::-1]))
    return array


def pick(
    builder: "Builder", base: s.Node, shape: Shape, subscripts: Sequence[Expr], state: bool = False
) -> Array:
    """`base[subscripts]`, with an axis for each index that has no letter."""
    base, pairs = _unflattened(builder, base, shape, subscripts)
    whole = bool(builder.labels(*subscripts)) or not builder.indexed
    items: list[s.Node] = []
    axes: list[Index | None] = []
    for axis, (subscript, size) in enumerate(pairs):
        if size == 1 and subscript == 0 and whole:
            items.append(s.Slice())
            axes.append(None)
        elif not builder.labels(subscript):
            if subscript in builder.free and not builder.scope.same_size(subscript.size, size):
                base = _resized(builder, base, axis, len(pairs), size, subscript.size)
            used = subscript
            if state and axis == 0 and subscript.is_Add and free_indices(subscript):
                if is_step(builder, subscript, size):
                    (used,) = free_indices(subscript)
                else:  # read as an ordinary array, it sets no index's range
                    base = s.Subscript(base, (s.Slice(),))
            builder.uses.append((used, size))
            from_end = not free_indices(subscript) and size.free_symbols and subscript - size == -1
            items.append(builder.scalar(-1 if from_end else subscript))
        elif isinstance(subscript, Access):
            own = subscript.subscripts[subscript.tensor.per_sample :]
            looked_up = builder.array(subscript, tuple(k for k in own if isinstance(k, Index)))
            items.append(looked_up.node)
            axes += looked_up.axes
        else:
            index, item = _slice(builder, subscript, size)
            items.append(item)
            axes.append(index)
    return Array(subscripted(base, items), tuple(axes))


def _unflattened(
    builder: "Builder", base: s.Node, shape: Shape, subscripts: Sequence[Expr]
) -> tuple[s.Node, list[tuple[Expr, Expr]]]:
    """`base`, reshaped where a subscript counts several axes; and each subscript with its size."""
    pairs: list[tuple[Expr, Expr]] = []
    for subscript, size in zip(subscripts, shape, strict=True):
        if len(builder.labels(subscript)) < 2 or isinstance(subscript, Access):
            pairs.append((subscript, size))
            continue
        order = row_major(subscript)
        if not order or not builder.scope.same_size(math.prod(i.size for i in order), size):
            raise NoForm
        pairs += [(index, index.size) for index in order]
    if len(pairs) > len(shape):
        if not builder.scope.same_size(math.prod(shape), math.prod(size for _, size in pairs)):
            raise NoForm  # a claim could not tell that the entries are as many
        base = call("reshape", base, *(builder.scalar(size) for _, size in pairs))
    return base, pairs


def _slice(builder: "Builder", subscript: Expr, size: Expr) -> tuple[Index, s.Node]:
    strides, start = affine(subscript) or ({}, 0)
    if len(strides) != 1:
        raise NoForm
    ((index, step),) = strides.items()
    stop = sympy.expand_mul(start + step * (index.size - 1) + 1)
    to_end = builder.scope.same_size(stop, size)
    if not step.is_positive or not at_most(0, start) or not (to_end or at_most(stop, size)):
        raise NoForm
    return index, s.Slice(
        None if start == 0 else builder.scalar(start),
        None if to_end else builder.scalar(stop - size if (stop - size).is_Integer else stop),
        None if step == 1 else builder.scalar(step),
    )


def _resized(
    builder: "Builder", base: s.Node, axis: int, rank: int, old: Expr, new: Expr
) -> s.Node:
    """`base`, cut or padded with zeros at the end of an axis."""
    if at_most(new, old):
        return s.Subscript(base, (*[s.Slice()] * axis, s.Slice(None, builder.scalar(new))))
    return padded(builder, base, [axis], rank, sympy.S.Zero, new - old)


def padded(
    builder: "Builder", base: s.Node, places: Sequence[int], rank: int, before: Expr, after: Expr
) -> s.Call:
    """`pad(base, before, after)` on the axes at `places`."""
    widths = map(builder.scalar, (before,) if before == after else (before, after))
    keywords = {} if list(places) == [rank - 1] else {"axis": along(places, rank)}
    return call("pad", base, *widths, **keywords)
