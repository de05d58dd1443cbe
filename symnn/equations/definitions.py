"""Reads one defining statement into a scope: a tensor, a function or an initial state."""

from functools import cache

from sympy import Expr

from . import limits
from . import syntax as s
from .atoms import Placeholder, Tensor
from .calls import NAMES
from .derivatives import define
from .errors import LimitError, ModelError, ShapeError, UnknownNameError
from .lowering import Lowerer, brief, located, lower
from .nodes import Apply, Function
from .scope import Scope
from .sizes import shape_text
from .traversal import operands, tensors
from .values import Value


class StateIsPerSample(Exception):  # noqa: N818 (a signal to start again, not an error)
    """A state that was read as shared by all samples turned out to differ between them."""


def defined_name(left: s.Node) -> str | None:
    """The tensor that a statement with this left side would define."""
    match left:
        case s.Name(name) | s.Subscript(s.Name(name), _):
            return name
    return None


def add_definition(scope: Scope, statement: s.Statement) -> None:
    """Adds what `statement` defines to `scope`."""
    with located(statement.line):
        match statement.sides:
            case (s.Call("initial", (s.Name(name),), ()), right):
                check_unused(scope, name)
                scope.initials[name] = lower(scope, [right]).values[0]
            case (s.Call(name, arguments, ()), right) if name not in ("grad", "total_grad", "diff"):
                _add_function(scope, name, arguments, right)
            case (s.Name(name), right):
                _add_tensor(scope, name, (), right)
            case (s.Subscript(s.Name(name), items), right):
                _add_tensor(scope, name, items, right)
            case (left, _):
                raise ModelError(f"expected a new name on the left of '=', got {brief(left)}.")
            case (only,):
                raise ModelError(f"expected 'name = expression', got {brief(only)}.")
            case _:
                raise ModelError("an equation has one '='. Give each name a line of its own.")


def check_unused(scope: Scope, name: str) -> None:
    """Refuses a name that has a meaning already."""
    if any(name in taken for taken in (scope.tensors, scope.constants, scope.initials)):
        raise ModelError(f"{name} is already declared or defined. Give each value its own name.")


def _add_tensor(scope: Scope, name: str, items: tuple[s.Node, ...], right: s.Node) -> None:
    if name not in scope.initials or scope.tensors.get(name) in scope.program:
        check_unused(scope, name)
    try:
        lowered = lower(scope, [right], items)
    except UnknownNameError as error:
        if items and error.reason.startswith(f"unknown name {name!r}"):
            error.reason = (
                f"{name} reads itself. For a recurrence, state where it starts on an earlier line:"
                f" initial({name}) = zeros(H)."
            )
        raise
    (value,) = lowered.values
    value = Value(value.expr, (*lowered.free, *value.indices))
    if name in scope.initials:
        _add_state(scope, name, value)
    else:
        scope.tensors[name] = define(scope, name, value)


def _add_state(scope: Scope, name: str, value: Value) -> None:
    initial = scope.initials[name]
    tensor = scope.tensors.setdefault(
        name, Tensor(name, (*value.shape[:1], *initial.shape), value.per_sample)
    )
    if value.per_sample and not tensor.per_sample:
        raise StateIsPerSample(name)
    if len(value.shape) != len(initial.shape) + 1 or any(
        scope.meet(mine, other, f"the state {name}") is None
        for mine, other in zip(value.shape, tensor.shape, strict=True)
    ):
        raise ShapeError(
            f"{name} has shape {shape_text(value.shape)} here, but initial({name}) and its reads"
            f" make it {shape_text(tensor.shape)}: the steps, then the shape of one state."
        )
    scope.program[tensor] = value.at(tensor.indices[tensor.per_sample :])


def _add_function(scope: Scope, name: str, arguments: tuple[s.Node, ...], right: s.Node) -> None:
    if name in NAMES or name in scope.functions or name.endswith("'"):
        raise ModelError(f"{name} is a function already. Give yours another name.")
    names = [argument.id for argument in arguments if isinstance(argument, s.Name)]
    if not names or len(set(names)) != len(arguments):
        raise ModelError(f"a function's arguments are distinct plain names, as in {name}(u) = ...")
    lowerer = Lowerer(scope, {})
    lowerer.local = {argument: Placeholder(place) for place, argument in enumerate(names)}
    formula = lowerer.scalar(right)
    if read := tensors(formula):
        raise ModelError(f"{name} reads {read[0].name}. Pass it as one more argument.")
    if _written_out(formula) > limits.FUNCTION_NODES:
        raise LimitError(f"{name}, written out, passes {limits.FUNCTION_NODES:,} operations.")
    scope.functions[name] = Function.named(name, formula, len(names))


def _written_out(formula: Expr) -> int:
    """The size of `formula` with each function replaced by its definition."""

    @cache
    def size(node: Expr, arguments: tuple[int, ...]) -> int:
        if isinstance(node, Placeholder):
            return arguments[node.position] if arguments else 1
        inner = tuple(size(operand, arguments) for operand in operands(node))
        if isinstance(node, Apply) and node.function.definition is not None:
            return min(size(node.function.definition, inner), limits.FUNCTION_NODES + 1)
        return 1 + sum(inner)

    return size(formula, ())
