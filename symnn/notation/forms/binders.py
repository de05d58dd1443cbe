"""Writes reductions, softmax and matrix functions, along axes or over named indices."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ...equations import binders as b
from ...equations import syntax as s
from ...equations.atoms import Index, fresh_indices
from ...equations.nodes import Access, Delta
from ...equations.syntax import call
from . import picking
from .arrays import Array, Axes, NoForm, along, joined

if TYPE_CHECKING:
    from .builder import Builder

_REDUCTIONS = {b.Max: "max", b.LogSumExp: "logsumexp"}
_NORMALISING = {b.Softmax: "softmax", b.LogSoftmax: "log_softmax", b.FirstMax: "first_max"}
_OF_MATRIX = {b.Det: "det", b.Inverse: "inv", b.PseudoInverse: "pinv"}


def binder(builder: "Builder", node: b.Binder, axes: Axes) -> Array:
    """Any binder but a sum."""
    kind = type(node)
    body, bound = node.open()  # sums inside it are regrouped, and must not capture its indices
    node = kind(body, sympy.Tuple(*bound), node.args[2])
    free = tuple(index for index in axes if index in builder.labels(node.body))
    if kind in _OF_MATRIX:
        return _of_matrix(builder, node, free)
    if kind in _NORMALISING:
        return _normalising(builder, node, free, axes)
    if axes or not builder.indexed:
        with suppress(NoForm):
            return reduction(builder, _REDUCTIONS[kind], node.body, node.bound, free)
    with builder.naming(node.bound, [node.body]) as declarations:
        array = builder.array(body, free)
    return Array(call(_REDUCTIONS[kind], array.node, *declarations), array.axes)


def natural_order(body: Expr, indices: Axes) -> Axes:
    """`indices` in the order in which the tensor that has most of them has them."""
    orders = (
        [i for subscript in read.subscripts for i in indices if i in b.free_indices(subscript)]
        for read in b.accesses(body)
    )
    longest: list[Index] = max(orders, key=len, default=[])
    best = tuple(dict.fromkeys(longest))
    missing = tuple(index for index in indices if index not in best)
    if not missing:
        return best
    # An offset into a window follows the index that it is added to: 2 * i + u, 2 * j + v.
    ties = [b.free_indices(delta) for delta in body.atoms(Delta)] if missing[1:] else []
    offsets = [i for read in best for i in missing if any({read, i} <= tie for tie in ties)]
    if sorted(offsets, key=missing.index) == list(missing):
        return (*best, *offsets)
    return indices if best == tuple(i for i in indices if i in best) else (*missing, *best)


def reduction(builder: "Builder", name: str, body: Expr, bound: Axes, free: Axes) -> Array:
    """`name(body, axis=...)`."""
    order = natural_order(body, (*free, *bound))
    operand = builder.exact(body, order).node
    if not free:
        match name, operand:
            case "sum", s.Call("diag", (matrix,)) if len(order) == 1:
                return Array(call("tr", matrix))
        return Array(call(name, operand))
    axis = along([order.index(index) for index in bound], len(order))
    kept = Array(
        call(name, operand, axis=axis, keepdims=s.Name("True")),
        tuple(None if index in bound else index for index in order),
    )
    return Array(call(name, operand, axis=axis), tuple(i for i in order if i in free), kept=kept)


def _entry(builder: "Builder", base: s.Node, order: Axes, node: b.Binder) -> Array:
    at = dict(zip(node.bound, node.at, strict=True))
    shape = tuple(index.size for index in order)
    return picking.pick(builder, base, shape, [at.get(index, index) for index in order])


def _normalising(builder: "Builder", node: b.Binder, free: Axes, axes: Axes) -> Array:
    name = _NORMALISING[type(node)]
    with suppress(NoForm):
        order = natural_order(node.body, (*free, *node.bound))
        places = [order.index(index) for index in node.bound]
        if places == sorted(places):  # the first maximum depends on the order
            keywords = {} if places == [len(order) - 1] else {"axis": along(places, len(order))}
            base = call(name, builder.exact(node.body, order).node, **keywords)
            return _entry(builder, base, order, node)
    if builder.labels(*node.at):
        raise NoForm
    if _are_plain(node.at, node):
        body = builder.array(node.body_at(node.at), free)
        return Array(call(name, body.node, *map(builder.scalar, node.at)), body.axes)
    others = fresh_indices(index.size for index in node.bound)
    picks = sympy.Mul(*map(Delta, others, node.at))
    return builder.array(b.Sum.over(picks * node.rebuilt(type(node), others), others), axes)


def _are_plain(subscripts: Sequence[Expr], node: b.Binder) -> bool:
    """Whether `subscripts` can themselves stand for the bound indices."""
    return len(set(subscripts)) == len(subscripts) and all(
        isinstance(at, Index) and at.size == index.size and at not in b.free_indices(node.body)
        for at, index in zip(subscripts, node.bound, strict=True)
    )


def _of_matrix(builder: "Builder", node: b.Binder, free: Axes) -> Array:
    try:
        matrix = builder.exact(node.body, (*free, *node.bound)).node
    except NoForm:
        if free:
            raise
        matrix = _entry_by_entry(builder, node)
    base = call(_OF_MATRIX[type(node)], matrix)
    if not node.at:
        return Array(base, free)
    shape = tuple(index.size for index in (*free, *node.bound[::-1]))
    array = picking.pick(builder, base, shape, (*free, *node.at))
    symmetric = isinstance(node.body, Access) and node.body.tensor in builder.style.symmetric
    return picking.either_way(array, base) if symmetric and isinstance(matrix, s.Name) else array


def _entry_by_entry(builder: "Builder", node: b.Binder) -> s.Node:
    """A matrix that has only an index form, as the sum of its entries times unit matrices."""
    with builder.naming(node.bound, [node.body]) as declarations:
        units = (
            picking.pick(builder, call("eye", builder.scalar(i.size)), (i.size,), (i,)).node
            for i in node.bound
        )
        term = joined("*", (builder.scalar(node.body), call("outer", *units)))
    return call("sum", term, *declarations)
