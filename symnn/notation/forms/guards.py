"""Writes choices. One on a position becomes `pad`, `concat` or `with_bias`, or is left unsaid."""

from dataclasses import replace
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import SAMPLE, Index, Placeholder, fresh_index
from ...equations.binders import Inverse, PseudoInverse, Sum, free_indices, substitute
from ...equations.functions import FUNCTIONS
from ...equations.nodes import Access, Apply, Inside, Where
from ...equations.sizes import affine, at_most, extremes
from ...equations.syntax import call
from ...equations.traversal import subexpressions
from . import picking
from .arrays import Array, Axes, NoForm, along, joined

if TYPE_CHECKING:
    from .builder import Builder


def choice(builder: "Builder", where: Where, axes: Axes) -> Array:
    """`where(condition, then, otherwise)`, or a shorter way to say it."""
    test, then, otherwise = where.args
    tests = sympy.Mul.make_args(test)
    guards = [guard for guard in tests if isinstance(guard, Inside)]
    for guard in sorted(guards, key=lambda g: [i not in free_indices(g) for i in axes[::-1]]):
        others = sympy.Mul(*(other for other in tests if other != guard))
        if builder.labels(guard):
            return _joined(builder, guard, Where(others, then, otherwise), otherwise, axes)
        if _is_implied(builder, guard, then, otherwise):
            return builder.array(Where(others, then, otherwise), axes)
    if otherwise == 1 and isinstance(test, Inside) and not builder.labels(then):
        position, size = test.args
        if isinstance(position + 1, Index) and (position + 1).size == size + 1:
            return _with_bias(builder, position + 1, then) or _where(builder, where, axes)
    return _where(builder, where, axes)


def _where(builder: "Builder", where: Where, axes: Axes) -> Array:
    return builder.apply(lambda *nodes: call("where", *nodes), where.args, axes)


def condition(builder: "Builder", guard: Expr) -> s.Node:
    """`0 <= position < size`, without a half that always holds."""
    position, size = guard.args
    low, high = extremes(position) or (None, None)
    offset, moving = position.as_independent(Index, Access, as_Add=True)
    bounds = []
    if low is None or not at_most(0, low):
        bounds.append((">=", -offset))
    if high is None or not at_most(high + 1, size):
        bounds.append(("<", size - offset))
    left = builder.scalar(moving)
    return joined("*", (s.Comparison(op, left, builder.scalar(end)) for op, end in bounds))


def _is_implied(builder: "Builder", guard: Expr, then: Expr, otherwise: Expr) -> bool:
    """Whether a claim's `then` is `otherwise` by itself, where `guard` fails."""
    position, size = guard.args
    if not free_indices(position) or affine(position) is None:
        return False

    def outside(read: Access) -> Expr | None:
        """The value of `read` where the guard fails, if it is outside its tensor just there."""
        own = read.subscripts[read.tensor.per_sample :]
        for axis, (subscript, length) in enumerate(zip(own, read.tensor.shape, strict=True)):
            if subscript == position and builder.scope.same_size(length, size):
                initial = builder.scope.initials.get(read.tensor.name)
                if initial is None or axis:
                    return sympy.S.Zero
                if not picking.is_step(builder, position, length):
                    return None
                return substitute(initial.at(own[1:]), {SAMPLE: builder.sample})
        return None

    def vanishes(expr: Expr) -> bool:
        if isinstance(expr, Access):
            return outside(expr) == 0
        if expr == 0:
            return True
        if isinstance(expr, Where):
            return vanishes(expr.args[1]) and vanishes(expr.args[2])
        if isinstance(expr, Sum):
            return vanishes(expr.body)
        if expr.is_Add:
            return all(map(vanishes, expr.args))
        return bool(expr.is_Mul) and any(map(vanishes, expr.args))

    if isinstance(then, Access):
        return outside(then) == otherwise
    return otherwise == 0 and vanishes(then) and stays_finite(then, free_indices(position))


def stays_finite(expr: Expr, moving: frozenset[Index] | None = None) -> bool:
    """Whether `expr` is a number whatever its reads give; or those that depend on `moving`."""
    for part in subexpressions(expr):
        if isinstance(part, Apply):
            definition = part.function.definition
            safe = part.function.name in FUNCTIONS or definition is None or stays_finite(definition)
            safe = safe and part.function.name not in ("log", "log1p")
        elif part.is_Pow:
            safe = not part.base.has(Access, Placeholder) or (part.exp.is_Integer and part.exp > 0)
        else:
            safe = not isinstance(part, Inverse | PseudoInverse)
        if part in (sympy.oo, -sympy.oo):
            return False
        if not safe and (moving is None or not moving.isdisjoint(free_indices(part))):
            return False
    return True


def _with_bias(builder: "Builder", index: Index, then: Expr) -> Array | None:
    """The entry `with_bias(a)[index]`, if `then` is `a[index - 1]`."""
    inner = fresh_index(index.size - 1)
    body = substitute(then, {index: inner + 1})
    if not isinstance(body, Access) or body.subscripts[-1] != inner:
        return None
    if body.tensor.shape != (inner.size,):
        return None
    base = call("with_bias", builder.exact(body, (inner,)).node)
    return picking.pick(builder, base, (index.size,), (index,))


def _joined(builder: "Builder", guard: Expr, then: Expr, otherwise: Expr, axes: Axes) -> Array:
    """An array that is `then` on one stretch of an axis, and `otherwise` elsewhere."""
    position, size = guard.args
    strides, offset = affine(position) or ({}, 0)
    if list(strides.values()) != [1]:
        raise NoForm
    (index,) = strides
    before, after = -offset, builder.scope.resolved(index.size + offset - size)
    if not at_most(0, before) or not at_most(0, after):
        raise NoForm
    labels = builder.labels(guard, then, otherwise)
    own = tuple(label for label in axes if label in labels)
    place = own.index(index)

    def stretch(expr: Expr, start: Expr, length: Expr) -> s.Node:
        inner = fresh_index(length)
        moved = substitute(expr, {index: inner + start})
        return builder.exact(moved, (*own[:place], inner, *own[place + 1 :])).node

    middle = stretch(then, before, size)
    node: s.Node
    if otherwise == 1 and (before, after, place) == (1, 0, len(own) - 1):
        node = call("with_bias", middle)
    elif not builder.labels(otherwise) and otherwise != 1:
        node = _padded(builder, middle, place, len(own), (before, after), otherwise)
    else:
        parts = [stretch(otherwise, sympy.S.Zero, before)] if before != 0 else []
        parts += [middle, stretch(otherwise, before + size, after)] if after != 0 else [middle]
        keywords = {} if place == len(own) - 1 else {"axis": along([place], len(own))}
        node = call("concat", *parts, **keywords)
    return builder.fit(Array(node, own), axes)


def _padded(
    builder: "Builder", middle: s.Node, place: int, rank: int, widths: tuple[Expr, Expr], fill: Expr
) -> s.Node:
    """`middle` padded on one axis; in one call with the axis before, if that is padded alike."""
    value = () if fill == 0 else (s.Keyword("value", builder.scalar(fill)),)

    def padded(base: s.Node, *places: int) -> s.Call:
        node = picking.padded(builder, base, places, rank, *widths)
        return replace(node, keywords=(*node.keywords, *value))

    if isinstance(middle, s.Call) and middle.name == "pad":
        if place and middle == padded(middle.args[0], place - 1):
            return padded(middle.args[0], place - 1, place)
    return padded(middle, place)
