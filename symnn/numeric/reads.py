"""Reads an array at subscripts: slices, strided windows and gathers."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import sympy
from sympy import Expr

from ..equations.atoms import Index, fresh_index
from ..equations.nodes import ZERO
from ..equations.sizes import affine, always_inside
from .graph import Span
from .ordering import usual_size
from .terms import Term, joint_indices, sizes_of

if TYPE_CHECKING:
    from .lowering import Lowerer

# Where a subscript starts, then (axis, step) for each axis that moves it.
Walk = tuple[Any, ...]


def read(lowerer: "Lowerer", term: Term, at: Mapping[Index, Expr], fill: Expr = ZERO) -> Term:
    """`term` with its indices at these subscripts. An affine one past its axis gives `fill`."""
    subscripts = [sympy.S(at.get(index, index)) for index in term.indices]
    looked_up = {}
    for axis, subscript in enumerate(subscripts):
        form = affine(subscript)
        if form is None or lowerer.time in form[0]:
            subscripts[axis] = fresh_index(term.indices[axis].size)
            looked_up[subscripts[axis]] = lowerer.lower(subscript)
    view = _view(lowerer, term, subscripts, fill)
    return _gather(lowerer, view, looked_up) if looked_up else view


def walk(subscript: Expr, indices: tuple[Index, ...]) -> Walk:
    """An affine subscript as `window` and `overlap_add` take it."""
    strides, offset = _affine(subscript)
    steps = ((axis, strides[index]) for axis, index in enumerate(indices) if index in strides)
    return (offset, *steps)


def _affine(subscript: Expr) -> tuple[dict[Index, Expr], Expr]:
    form = affine(subscript)
    assert form is not None
    return form


def _view(lowerer: "Lowerer", term: Term, subscripts: list[Expr], fill: Expr) -> Term:
    forms = list(map(_affine, subscripts))
    # In an order that does not depend on the indices' names, so that equal windows are shared.
    moving = [i for strides, _ in forms for i in sorted(strides, key=partial(_rank, strides))]
    indices = tuple(dict.fromkeys(moving))
    sizes = sizes_of(term.indices)
    items = tuple(map(_item, forms, sizes))
    plain = len(indices) == len(moving) and None not in items
    if plain and all(item == Span() for item in items):
        return Term(term.node, indices)
    if plain and (not lowerer.guarded or all(map(always_inside, subscripts, sizes))):
        return lowerer.terms.term("index", (term.node, items), indices, term.node.kind)
    node = lowerer.terms.floats(term).node if fill != 0 else term.node
    walks = tuple(walk(subscript, indices) for subscript in subscripts)
    arguments = (node, sizes_of(indices), walks, lowerer.terms.number(fill).node)
    return lowerer.terms.term("window", arguments, indices, node.kind)


def _rank(strides: dict[Index, Expr], index: Index) -> tuple[float, int]:
    return -usual_size(abs(strides[index])), index.size.is_Atom


def _item(form: tuple[dict[Index, Expr], Expr], size: Expr) -> Span | Expr | None:
    """The slice or position that a subscript is, if it is one."""
    strides, offset = form
    if not strides:
        return offset
    (index, stride), *others = strides.items()
    if others or not stride.is_positive:
        return None
    stop = sympy.expand_mul(offset + stride * index.size)
    return Span(offset or None, None if stop == size else stop, None if stride == 1 else stride)


def _gather(lowerer: "Lowerer", term: Term, positions: dict[Index, Term]) -> Term:
    """`term` at positions that are arrays. An axis that they vary along is looked up as well."""
    terms = lowerer.terms
    front = joint_indices(positions.values())
    positions = positions | {i: terms.counter(i) for i in term.indices if i in front}
    rest = [index for index in term.indices if index not in positions]
    source = terms.ordered(term, [*positions, *rest]).node
    arrays = tuple(terms.aligned(position, front) for position in positions.values())
    return terms.term("gather", (source, arrays), (*front, *rest), source.kind)
