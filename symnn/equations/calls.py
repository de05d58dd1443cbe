"""Lowers `name(...)`: checks each function's arguments and hands them to the array operations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import sympy
from sympy import Expr

from . import arrays, derivatives, limits
from . import syntax as s
from .atoms import BATCH, SAMPLE, Index, fresh_index, fresh_indices
from .binders import (
    Binder,
    Det,
    FirstMax,
    Inverse,
    LogSoftmax,
    LogSumExp,
    Max,
    PseudoInverse,
    Softmax,
    Sum,
    free_indices,
    substitute,
)
from .errors import LimitError, ModelError, ShapeError, UnknownNameError, suggestion
from .functions import DEFAULTS, FUNCTIONS
from .nodes import ONE, ZERO, Compare, Delta, Where
from .sizes import is_size, shape_text
from .text import to_text
from .values import Value, is_condition, power

if TYPE_CHECKING:
    from .lowering import Lowerer

Reduction = Callable[[Expr, Sequence[Index]], Expr]
REDUCTIONS: dict[str, Reduction] = {
    "sum": Sum.over,
    "mean": lambda body, over: Sum.over(body, over) / sympy.Mul(*(i.size for i in over)),
    "max": Max.over,
    "min": lambda body, over: -Max.over(-body, over),
    "logsumexp": LogSumExp.over,
    "norm": lambda body, over: sympy.sqrt(Sum.over(body**2, over)),
}


def index_name(declaration: s.Node) -> str:
    """The name in `k` or `k < 3`; empty if the node is neither."""
    match declaration:
        case s.Name(name) | s.Comparison("<", s.Name(name), _):
            return name
    return ""


def bound_indices(node: s.Call) -> tuple[s.Node, ...]:
    """The indices that a call such as `sum(x[k], k)` declares; none for `max(a, b)`."""
    declared = node.args[1:]
    if node.name not in REDUCTIONS or not declared or not all(map(index_name, declared)):
        return ()
    if node.name in FUNCTIONS and len(declared) == 1:
        name = s.Name(index_name(declared[0]))
        subscripts = (part for part in s.walk(node.args[0]) if isinstance(part, s.Subscript))
        if not any(name in s.walk(item) for part in subscripts for item in part.items):
            return ()
    return declared


class _Call:
    """A call's arguments, read on demand."""

    def __init__(self, lowerer: "Lowerer", node: s.Call) -> None:
        self.lowerer, self.scope, self.node = lowerer, lowerer.scope, node
        self.name, self.args = node.name, node.args
        self.keywords = {keyword.name: keyword.value for keyword in node.keywords}

    def expect(self, least: int, most: int | None, *keywords: str) -> None:
        count = len(self.args)
        if count < least or (most is not None and count > most):
            wanted = {None: f"{least} or more", least: least}.get(most, f"{least} to {most}")
            raise ModelError(f"{self.name} takes {wanted} argument(s), got {count}.")
        if len(self.keywords) < len(self.node.keywords):
            raise ModelError(f"{self.name} is given the same keyword twice.")
        for keyword in self.keywords.keys() - set(keywords):
            offer = f" It takes {', '.join(keywords)}." if keywords else ""
            raise ModelError(f"{self.name} has no keyword {keyword!r}.{offer}")

    def values(self, count: int, *keywords: str) -> list[Value]:
        self.expect(count, count, *keywords)
        return [self.lowerer.value(arg) for arg in self.args]

    def axes(self, rank: int, default: Sequence[int]) -> list[int]:
        given = self.keywords.get("axis")
        numbers = default
        if given is not None and given != s.Name("None"):
            items = given.items if isinstance(given, s.Items) else (given,)
            numbers = [self.lowerer.position(item).expr for item in items]
        if not all(n in range(-rank, rank) for n in numbers) or (
            len(axes := [int(n) % rank for n in numbers]) != len(set(axes))
        ):
            raise ShapeError(
                f"{self.name}: axis {', '.join(map(str, numbers))} does not fit an array with"
                f" {rank} axes. Equations describe one sample: batch_sum adds up the samples."
            )
        return axes

    def flag(self, keyword: str) -> bool:
        given = to_text(self.keywords.get(keyword, s.Name("False"))).lower()
        if given not in ("true", "false", "1", "0"):
            raise ModelError(f"{keyword} must be True or False, got {given}.")
        return given in ("true", "1")


def lower_call(lowerer: "Lowerer", node: s.Call) -> Value:
    """The value of a call."""
    call = _Call(lowerer, node)
    stem = node.name.rstrip("'")
    elementwise = len(node.args) == 2 and not bound_indices(node)
    if node.name in _HANDLERS and stem not in call.scope.functions:
        if not (elementwise and stem in FUNCTIONS):
            return _HANDLERS[node.name](call)
    function = call.scope.functions.get(stem) or FUNCTIONS.get(stem)
    if function is None:
        if stem in call.scope.tensors:
            raise UnknownNameError(f"{stem} is not a function. Write a product with * or @.")
        mend = suggestion(stem, [*NAMES, *call.scope.functions])
        raise UnknownNameError(f"unknown function {node.name!r}.{mend}")
    if len(node.name) - len(stem) > limits.DERIVATIVE_ORDER:
        raise LimitError(f"a function may have at most {limits.DERIVATIVE_ORDER} primes.")
    call.expect(function.arity - (function in DEFAULTS), function.arity)
    values = [lowerer.value(arg) for arg in node.args]
    if len(values) < function.arity:
        values.append(Value(DEFAULTS[function]))
    derivative = function.derivative(len(node.name) - len(stem))
    return arrays.elementwise(call.scope, derivative, node.name, *values)


def _reduction(call: _Call) -> Value:
    kind = REDUCTIONS[call.name]
    if declared := bound_indices(call.node):
        call.expect(2, None)
        with call.lowerer.binding(declared) as indices:
            value = call.lowerer.value(call.args[0])
        return Value(kind(value.expr, indices), value.indices, value.row)
    if len(call.args) > 1:
        raise ModelError(f"after its first argument, {call.name} takes indices, or axis=.")
    (value,) = call.values(1, "axis", "keepdims")
    if not value.indices and "axis" not in call.keywords:
        return Value(FUNCTIONS["abs"](value.expr)) if call.name == "norm" else value
    axes = call.axes(len(value.indices), range(len(value.indices)))
    return arrays.reduce(value, kind, axes, call.flag("keepdims"))


def _normalise(kind: type[Binder], call: _Call) -> Value:
    call.expect(1, None, "axis")
    value, *named = map(call.lowerer.value, call.args)
    over = [index.expr for index in named]
    if not all(isinstance(index, Index) for index in over) or len(set(over)) < len(over):
        raise ModelError(f"after its first argument, {call.name} takes indices in scope, or axis=.")
    over = over or [value.indices[axis] for axis in call.axes(len(value.indices), [-1])]
    return arrays.normalise(value, kind, over)


def _where(call: _Call) -> Value:
    call.expect(3, 3)
    lowerer = call.lowerer
    condition = lowerer.value(call.args[0])
    outside = lowerer.guarded
    lowerer.guarded = outside | free_indices(condition.expr)
    branches = [lowerer.value(arg) for arg in call.args[1:]]
    lowerer.guarded = outside

    def choice(test: Expr, then: Expr, otherwise: Expr) -> Expr:
        return Where(test if is_condition(test) else Compare("!=", test, 0), then, otherwise)

    return arrays.elementwise(call.scope, choice, "where", condition, *branches)


def _sqrt(call: _Call) -> Value:
    return arrays.elementwise(call.scope, power, "sqrt", *call.values(1), Value(sympy.S.Half))


def _outer(call: _Call) -> Value:
    left, right = call.values(2)
    if len(left.indices) != 1 or len(right.indices) != 1:
        shapes = f"{shape_text(left.shape)} and {shape_text(right.shape)}"
        raise ShapeError(f"outer takes two vectors, got {shapes}.")
    return arrays.outer(left, right)


def _of_matrix(call: _Call) -> Value:
    (value,) = call.values(1)
    if call.name == "diag" and len(value.indices) == 1:
        column = fresh_index(value.shape[0])
        return Value(Delta(value.indices[0], column) * value.expr, (*value.indices, column))
    body, front, (row, column) = arrays.matrix(call.scope, value, call.name, call.name != "pinv")
    if call.name in ("tr", "diag"):
        diagonal = Value(substitute(body, {column: row}), (*front, row))
        return diagonal if call.name == "diag" else Value(Sum.over(diagonal.expr, [row]), front)
    if call.name == "det":
        return Value(Det.over(body, (row, column)), front)
    at = fresh_indices((column.size, row.size))
    kind = Inverse if call.name == "inv" else PseudoInverse
    return Value(kind.over(body, (row, column), at), (*front, *at))


def _shape(call: _Call, nodes: Sequence[s.Node]) -> tuple[Expr, ...]:
    if len(nodes) == 1 and isinstance(nodes[0], s.Items):
        nodes = nodes[0].items
    return tuple(map(call.lowerer.size, nodes))


def _filled(number: Expr, call: _Call) -> Value:
    call.expect(1, None)
    return Value(number, fresh_indices(_shape(call, call.args)))


def _eye(call: _Call) -> Value:
    call.expect(1, 1)
    indices = fresh_indices([call.lowerer.size(call.args[0])] * 2)
    return Value(Delta(*indices), indices)


def _size(call: _Call) -> Value:
    call.expect(1, 1)
    return Value(call.lowerer.size(call.args[0]))


def _floor(call: _Call) -> Value:
    call.expect(1, 1)
    quotient = call.lowerer.position(call.args[0])
    if quotient.indices or not is_size(quotient.expr):
        raise ShapeError("floor takes sizes and numbers only, as in floor(T / 2).")
    return Value(sympy.floor(quotient.expr))


def _over_samples(call: _Call) -> Value:
    if call.name == "batch_size":
        call.expect(0, 0)
        return Value(BATCH)
    (value,) = call.values(1)
    total = REDUCTIONS[call.name.removeprefix("batch_")](value.expr, [SAMPLE])
    return Value(total, value.indices, value.row)


def _pad(call: _Call) -> Value:
    call.expect(2, 3, "axis", "value")
    value = call.lowerer.value(call.args[0])
    widths = [call.lowerer.size(arg, least=0) for arg in call.args[1:]]
    filler = call.lowerer.scalar(call.keywords["value"]) if "value" in call.keywords else ZERO
    for axis in call.axes(len(value.indices), [-1]):
        value = arrays.pad(value, axis, widths[0], widths[-1], filler)
    return value


def _concat(call: _Call) -> Value:
    call.expect(2, limits.NESTING, "axis")
    parts = [call.lowerer.value(arg) for arg in call.args]
    axes = call.axes(max(1, *(len(part.indices) for part in parts)), [-1])
    if len(axes) > 1:
        raise ShapeError("concat joins along one axis.")
    return arrays.concat(call.scope, parts, axes[0], "concat")


def _with_bias(call: _Call) -> Value:
    (value,) = call.values(1)
    last = max(0, len(value.indices) - 1)
    return arrays.concat(call.scope, [Value(ONE), value], last, "with_bias")


def _reshape(call: _Call) -> Value:
    call.expect(*((1, 1) if call.name == "flatten" else (2, None)))
    value = call.lowerer.value(call.args[0])
    shape = _shape(call, call.args[1:]) or (sympy.Mul(*value.shape),)
    return arrays.reshape(call.scope, value, shape, call.name)


def _monomials(call: _Call) -> Value:
    call.expect(2, 2)
    value, degree = call.lowerer.value(call.args[0]), call.lowerer.size(call.args[1])
    if len(value.indices) != 1:
        raise ShapeError(f"monomials takes a vector, got {shape_text(value.shape)}.")
    if not degree.is_Integer or degree > limits.MONOMIAL_DEGREE:
        raise LimitError(f"the degree must be a number up to {limits.MONOMIAL_DEGREE}.")
    return arrays.monomials(value, int(degree))


def _grad(call: _Call) -> Value:
    call.expect(1, 1)
    return derivatives.lower_grad(call.lowerer, call.args[0], call.name == "total_grad")


def _diff(call: _Call) -> Value:
    call.expect(2, 2)
    return derivatives.lower_diff(call.lowerer, *call.args)


_HANDLERS: dict[str, Callable[[_Call], Value]] = {
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("tr", "det", "inv", "pinv", "diag"), _of_matrix),
    **dict.fromkeys(("batch_sum", "batch_mean", "batch_size"), _over_samples),
    **dict.fromkeys(("reshape", "flatten"), _reshape),
    "softmax": partial(_normalise, Softmax),
    "log_softmax": partial(_normalise, LogSoftmax),
    "first_max": partial(_normalise, FirstMax),
    "zeros": partial(_filled, ZERO),
    "ones": partial(_filled, ONE),
    "where": _where,
    "sqrt": _sqrt,
    "outer": _outer,
    "eye": _eye,
    "size": _size,
    "floor": _floor,
    "pad": _pad,
    "concat": _concat,
    "with_bias": _with_bias,
    "monomials": _monomials,
    "grad": _grad,
    "total_grad": _grad,
    "diff": _diff,
}
NAMES = frozenset((*_HANDLERS, *FUNCTIONS))
