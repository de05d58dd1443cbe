"""Lowers syntax trees to entries of arrays, checking names and shapes on the way."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import sympy
from sympy import Expr

from . import arrays, calls, limits, subscripts
from . import syntax as s
from .atoms import Constant, Index, fresh_index
from .binders import free_indices, height
from .errors import LimitError, ModelError, ShapeError, SymnnError, UnknownNameError, suggestion
from .nodes import Access, Compare, Delta
from .ranges import Range, Ranges, Use
from .scope import Scope
from .sizes import affine, is_size, shape_text
from .text import to_text
from .values import Value, power

_ARITHMETIC = {"*": operator.mul, "/": operator.truediv, "**": power}
_MATHEMATICAL = {"pi": sympy.pi, "π": sympy.pi, "inf": sympy.oo}


@dataclass(frozen=True)
class Lowered:
    """The values of some expressions, which may all hold the `free` indices."""

    free: tuple[Index, ...]
    values: tuple[Value, ...]
    # By `id` of a syntax node: the value of each part, and of each declared index.
    parts: Mapping[int, Value]


def lower(
    scope: Scope, nodes: Sequence[s.Node], free: Sequence[s.Node] = (), pin: bool = False
) -> Lowered:
    """Lowers `nodes` under the index declarations `free`, adding what they need to `scope`.

    With `pin`, the first node fixes the ranges of the free indices, as a claim's left side does.
    An index's range depends on all of its uses, so a trial run collects them first.
    """
    ranges: dict[int, Range] = {}
    if free or any(
        isinstance(part, s.Subscript | s.Comparison) for n in nodes for part in s.walk(n)
    ):
        trial = Lowerer(scope.copy(), None)
        with trial.binding(free) as indices:
            trial.value(nodes[0])
            left = {use.subscript for use in trial.uses if pin}
            shifted = (free_indices(subscript) for subscript in left - set(indices))
            pinned = frozenset(left.intersection(indices)).difference(*shifted)
            for node in nodes[1:]:
                trial.value(node)
        found = Ranges(scope, trial.names, trial.uses, trial.stated, pinned)
        ranges = {place: found[index] for place, index in enumerate(trial.names)}
    lowerer = Lowerer(scope, ranges)
    with lowerer.binding(free) as indices:
        return Lowered(indices, tuple(map(lowerer.value, nodes)), lowerer.parts)


def lower_claim(scope: Scope, sides: Sequence[s.Node]) -> Lowered:
    """Lowers the sides of a claim. A name in a subscript that nothing binds is a free index."""
    return lower(scope, sides, subscripts.unbound_indices(scope, sides), pin=True)


@contextmanager
def located(line: int, column: int | None = None) -> Iterator[None]:
    """Gives an error that has no place yet this one."""
    try:
        yield
    except SymnnError as error:
        if not error.line:
            error.line, error.column = line, column
        raise


def brief(node: s.Node) -> str:
    """The text of `node`, short enough for a message."""
    text = to_text(node)
    return text if len(text) <= 70 else f"{text[:40]} ... {text[-25:]}"


class Lowerer:
    """One pass over a statement. `ranges` is by order of declaration, or None in the trial run."""

    def __init__(self, scope: Scope, ranges: Mapping[int, Range] | None) -> None:
        self.scope = scope
        self.ranges = ranges
        self.local: dict[str, Expr] = {}  # indices and a function's arguments
        self.names: dict[Index, str] = {}
        self.stated: dict[Index, Expr] = {}
        self.padded: set[Index] = set()
        self.kept_inside: dict[Index, frozenset[str]] = {}
        self.guarded: frozenset[Index] = frozenset()
        self.parts: dict[int, Value] = {}
        self.uses: list[Use] = []
        self.wants_size = False
        self.variable: s.Node | None = None  # what a derivative is being taken by

    @contextmanager
    def binding(self, declarations: Sequence[s.Node]) -> Iterator[tuple[Index, ...]]:
        """Brings indices into scope: each is a name, or `name < size`."""
        outside = self.local
        inside = dict(map(self._declare, declarations))
        if len(inside) < len(declarations):
            raise ModelError("an index is listed twice. For a diagonal, multiply by (i == j).")
        self.local = outside | inside
        yield tuple(self.names)[len(self.names) - len(inside) :]
        self.local = outside

    def _declare(self, node: s.Node) -> tuple[str, Expr]:
        match node:
            case s.Name(name):
                stop = None
            case s.Comparison("<", s.Name(name), limit):
                stop = self.size(limit)
            case _:
                reason = f"expected an index, such as k or k < 3, got {brief(node)}."
                raise ModelError(reason, node.line, node.column)
        if self.ranges is None:
            found = Range(sympy.S.Zero, stop or sympy.Dummy(positive=True, integer=True))
        elif (place := len(self.names)) in self.ranges:
            found = self.ranges[place]
        else:
            raise ShapeError(f"nothing fixes the range of the index {name}: it is in no subscript.")
        index = fresh_index(sympy.expand_mul(found.stop - found.start))
        self.names[index] = name
        if self.scope.objective is None:
            self.scope.index_names[name, index.size] = None
        self.kept_inside[index] = found.kept_inside
        if stop is not None:
            self.stated[index] = stop
        if found.padded:
            self.padded.add(index)
        self.parts[id(node)] = Value(index + found.start)
        return name, index + found.start

    def value(self, node: s.Node) -> Value:
        """The array that `node` stands for."""
        with located(node.line, node.column):
            value = self._value(node)
            if len(value.indices) > limits.AXES:
                raise LimitError(f"an array may have at most {limits.AXES} axes.")
            if self.scope.objective is None and height(value.expr) > limits.REDUCTION_NESTING:
                raise LimitError(
                    f"sums and matrix products are nested past the limit of"
                    f" {limits.REDUCTION_NESTING} levels. Name a part on a line of its own."
                )
            self.parts[id(node)] = value
            return value

    def _value(self, node: s.Node) -> Value:
        match node:
            case s.Number(number):
                return Value(sympy.Rational(number.numerator, number.denominator))
            case s.Name(name):
                return self._named(name)
            case s.Neg(operand):
                value = self.value(operand)
                return Value(-value.expr, value.indices, value.row)
            case s.Add(terms):
                return arrays.elementwise(
                    self.scope, sympy.Add, brief(node), *map(self.value, terms)
                )
            case s.Binary("@", left, right):
                return arrays.matmul(self.scope, self.value(left), self.value(right), brief(node))
            case s.Binary(op, left, right):
                first, second = self.value(left), self.value(right)
                square = len(first.shape) > 1 and self.scope.same_size(*first.shape[-2:])
                named = len(first.shape) > 1 and isinstance(left, s.Name)
                if op == "**" and second.expr == -1 and (square or named):
                    raise ModelError(
                        "a matrix to the power -1 is ambiguous: write inv(A) for the inverse,"
                        " or 1 / A for the reciprocal of each entry."
                    )
                return arrays.elementwise(self.scope, _ARITHMETIC[op], brief(node), first, second)
            case s.Comparison(op, left, right):
                sides = self.value(left), self.value(right)
                delta = op == "==" and all(self._is_subscript(side.expr) for side in sides)
                compare = Delta if delta else lambda a, b: Compare(op, a, b)
                return arrays.elementwise(self.scope, compare, brief(node), *sides)
            case s.Transpose(operand):
                return arrays.transpose(self.value(operand))
            case s.Subscript():
                return subscripts.lower_subscript(self, node)
            case s.Call():
                return calls.lower_call(self, node)
        raise ModelError(f"{brief(node)} is not a value here.")

    def _named(self, name: str) -> Value:
        scope = self.scope
        if name in self.local:
            return Value(self.local[name])
        if name in scope.sizes and (self.wants_size or name not in scope.tensors):
            return Value(scope.sizes[name])
        if name in scope.tensors:
            tensor = scope.tensors[name]
            if name in scope.initials and tensor not in scope.program:
                raise ModelError(
                    f"{name} is not computed yet. Read an earlier step: {name}[t - 1]."
                )
            return Value.of(tensor)
        if name in scope.constants:
            return Value(scope.constants[name])
        if name in _MATHEMATICAL:
            return Value(_MATHEMATICAL[name])
        if name in calls.NAMES or name in scope.functions:
            raise UnknownNameError(f"{name} is a function: write {name}(...).")
        known = [*scope.tensors, *scope.sizes, *scope.constants, *self.local]
        mend = suggestion(name, known) or " Declare it in inputs, params or constants."
        if scope.objective is not None:
            mend = suggestion(name, known) or " Define it on an earlier line."
        if name in ("N", "m") and scope.inputs:
            mend += " The number of samples is batch_size()."
        raise UnknownNameError(f"unknown name {name!r}.{mend}")

    def _is_subscript(self, expr: Expr) -> bool:
        if isinstance(expr, Access):
            return expr.tensor in self.scope.index_inputs
        form = affine(expr)
        return form is not None and all(part.is_integer for part in (*form[0].values(), form[1]))

    def scalar(self, node: s.Node) -> Expr:
        """The one number that `node` stands for."""
        value = self.value(node)
        if value.indices:
            reason = f"expected a scalar, but {brief(node)} has shape {shape_text(value.shape)}."
            raise ShapeError(reason, node.line, node.column)
        return value.expr

    def position(self, node: s.Node) -> Value:
        """`node` where a size or subscript is due: sizes outrank tensors, constants are numbers."""
        outside, self.wants_size = self.wants_size, True
        value = self.value(node)
        self.wants_size = outside
        numbers = {constant: constant.value for constant in value.expr.atoms(Constant)}
        return Value(value.expr.xreplace(numbers), value.indices)

    def size(self, node: s.Node, least: int = 1) -> Expr:
        """The whole number that `node` stands for, in terms of named sizes."""
        value = self.position(node)
        size = value.expr
        if value.indices or not is_size(size) or (size.is_number and not size.is_Integer):
            reason = f"expected a whole number or a size, got {brief(node)}."
            raise ShapeError(reason, node.line, node.column)
        if any(abs(number) > limits.SIZE for number in size.atoms(sympy.Rational)) or any(
            not (part.exp.is_Integer and abs(part.exp) <= limits.AXES)
            for part in size.atoms(sympy.Pow)
        ):
            raise LimitError(f"a size may be at most {limits.SIZE:,}.", node.line, node.column)
        self.scope.require_at_most(sympy.Integer(least), size, f"the size {brief(node)}")
        return size
