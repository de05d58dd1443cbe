"""Lowers `x[...]`: indices, shifts, slices, look-ups by an input, and steps of a recurrence."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from . import calls
from . import syntax as s
from .atoms import Index, Tensor, fresh_index, fresh_indices
from .errors import ModelError, ShapeError
from .nodes import ONE, ZERO, Access, Apply, Where
from .ranges import Use
from .scope import Scope
from .sizes import affine, shape_text
from .text import to_text
from .values import Value

if TYPE_CHECKING:
    from .lowering import Lowerer


def lower_subscript(lowerer: "Lowerer", node: s.Subscript) -> Value:
    """The entries that `node` picks."""
    text = to_text(node)
    state = node.base.id if isinstance(node.base, s.Name) else ""
    initial = None if node is lowerer.variable else lowerer.scope.initials.get(state)
    base = _state(lowerer, state, node) if initial else _base(lowerer, node.base)
    lowerer.parts[id(node.base)] = base
    if len(node.items) > len(base.indices):
        shape = shape_text(base.shape)
        raise ShapeError(f"{text} has too many subscripts: {to_text(node.base)} is {shape}.")
    positions: list[Expr] = []
    indices: list[Index] = []
    guards: list[Expr] = []
    for axis, (item, size) in enumerate(zip(node.items, base.shape, strict=False)):
        if isinstance(item, s.Slice):
            picked, guard = _slice(lowerer, item, size, text), ONE
        else:
            picked, guard = _pick(lowerer, item, size, text, axis, bool(initial) and axis == 0)
        positions.append(picked.expr)
        indices += picked.indices
        guards.append(guard)
    whole = fresh_indices(base.shape[len(node.items) :])
    positions += whole
    expr = base.at(positions)
    if initial:
        expr = Where(guards.pop(0), expr, initial.at(positions[1:]))
    for guard in guards if node is not lowerer.variable or not lowerer.guarded else ():
        expr = Where(guard, expr, 0)
    return Value(expr, (*indices, *whole))


def _base(lowerer: "Lowerer", node: s.Node) -> Value:
    """The array that is subscripted. An index or size of the same name cannot be meant."""
    if isinstance(node, s.Name) and node.id in lowerer.scope.tensors:
        return Value.of(lowerer.scope.tensors[node.id])
    return lowerer.value(node)


def _state(lowerer: "Lowerer", name: str, node: s.Subscript) -> Value:
    """A recurrent state. Before its equation, the first read of it settles its length."""
    scope = lowerer.scope
    if name in scope.tensors and scope.tensors[name] in scope.program:
        return Value.of(scope.tensors[name])
    first = node.items[0]
    strides, offset = (
        None if isinstance(first, s.Slice) else affine(lowerer.position(first).expr)
    ) or ({}, ZERO)
    if list(strides.values()) != [1] or not offset.is_Integer or offset == 0:
        raise ModelError(f"{name} is not computed yet. Read another step of it: {name}[t - 1].")
    if name not in scope.tensors:
        initial = scope.initials[name]
        per_sample = initial.per_sample or name in scope.per_sample_states
        scope.tensors[name] = Tensor(name, (next(iter(strides)).size, *initial.shape), per_sample)
    return Value.of(scope.tensors[name])


def _slice(lowerer: "Lowerer", item: s.Slice, size: Expr, text: str) -> Value:
    def end(node: s.Node | None, default: Expr) -> Expr:
        if isinstance(node, s.Neg):
            return size - lowerer.size(node.operand)
        return default if node is None else lowerer.size(node, least=0)

    start, stop = end(item.start, ZERO), end(item.stop, size)
    step = lowerer.size(item.step) if item.step else ONE
    count = (
        sympy.floor(sympy.expand_mul((stop - start - 1) / step)) + 1 if step != 1 else stop - start
    )
    for left, right in ((ZERO, start), (stop, size), (ONE, count)):
        lowerer.scope.require_at_most(left, right, f"{text} does not fit in its axis")
    index = fresh_index(count)
    return Value(start + step * index, (index,))


def _pick(
    lowerer: "Lowerer", item: s.Node, size: Expr, text: str, axis: int, stepping: bool
) -> tuple[Value, Expr]:
    """One subscript, and the condition under which it is inside its axis."""
    scope = lowerer.scope
    value = lowerer.position(item)
    position = value.expr
    if isinstance(position, Access) and position.tensor in scope.inputs:
        indexed = scope.index_inputs.get(position.tensor, ())
        scope.index_inputs[position.tensor] = tuple(dict.fromkeys((*indexed, size)))
        return value, ONE
    if isinstance(position, Apply) and position.function.name == "monomial_factor":
        return value, ONE
    form = affine(position)
    if form is None or not all(map(_is_whole, (*form[0].values(), form[1]))):
        raise ModelError(
            f"{to_text(item)} cannot be a subscript. Use an index, whole steps of indices such as"
            " 2*t + k, or an entry of an input."
        )
    strides, offset = form
    if not strides:
        position = size + offset if offset.is_negative else offset
        for left, right in ((ZERO, position), (position, size - 1)):
            scope.require_at_most(left, right, f"{text} is outside its axis (indices count from 0)")
        return Value(position), ONE
    key = f"{text} {axis}"
    if not stepping or offset == 0:
        lowerer.uses.append(Use(position, size, lowerer.guarded, text, key))
    elif not size.is_Dummy:  # the steps of a state never narrow the range
        lowerer.uses.append(Use(position - offset, size, lowerer.guarded, text, key))
    kept = any(key in lowerer.kept_inside.get(index, ()) for index in strides)
    loose = stepping or not (kept or (lowerer.padded | lowerer.guarded).isdisjoint(strides))
    return value, scope.inside(position, size) if loose else ONE


def _is_whole(number: Expr) -> bool:
    return bool(number.is_Integer or not number.is_number)


def unbound_indices(scope: Scope, sides: Sequence[s.Node]) -> list[s.Node]:
    """The names in subscripts that no reduction binds and that can only be indices."""
    integers = {tensor.name for tensor in scope.index_inputs}

    def visit(node: s.Node, bound: frozenset[str], subscript: bool) -> Iterator[s.Name]:
        if isinstance(node, s.Name):
            taken = node.id in bound or node.id in scope.sizes or node.id in scope.constants
            if subscript and not taken and node.id not in integers:
                yield node
        elif isinstance(node, s.Subscript):
            yield from visit(node.base, bound, False)
            for item in node.items:
                # A size alone is past the end of its axis, so there the name is an index.
                if isinstance(item, s.Name) and item.id in scope.sizes and item.id not in bound:
                    yield item
                yield from visit(item, bound, True)
        elif isinstance(node, s.Call) and (declared := calls.bound_indices(node)):
            yield from visit(node.args[0], bound | set(map(calls.index_name, declared)), subscript)
        else:
            for child in s.children(node):
                yield from visit(child, bound, subscript)

    return list(dict.fromkeys(name for side in sides for name in visit(side, frozenset(), False)))
