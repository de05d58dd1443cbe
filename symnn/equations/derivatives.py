"""Lowers `grad` and `diff` to tensors whose equation is a `Partial`, for calculus to work out."""

from typing import TYPE_CHECKING

from . import limits
from . import syntax as s
from .atoms import SAMPLE, Tensor, derivative_of, gradient_of, total_gradient_of
from .binders import free_indices
from .errors import LimitError, ModelError
from .nodes import Access, Partial, entry
from .program import needed
from .text import to_text
from .traversal import tensors
from .values import Value

if TYPE_CHECKING:
    from .lowering import Lowerer
    from .scope import Scope


def define(scope: "Scope", name: str, value: Value) -> Tensor:
    """Adds the equation `name = value` to the scope's program."""
    tensor = Tensor(name, value.shape, value.per_sample)
    scope.program[tensor] = value.at(tensor.indices[tensor.per_sample :])
    return tensor


def lower_grad(lowerer: "Lowerer", node: s.Node, total: bool) -> Value:
    """`grad(node)` or `total_grad(node)`: the objective's derivative, shaped as `node`."""
    scope = lowerer.scope
    if scope.objective is None:
        raise ModelError("grad needs a whole model, so it belongs in claims. Here use diff(y, x).")
    by, access = _variable(lowerer, node)
    gradient = gradient_of(access.tensor)
    # A layer's objective reads the gradient of its output: that one is given.
    given = gradient in tensors(scope.program[scope.objective])
    if given and total and scope.initials and _is_recurrent(scope, access.tensor):
        gradient, given = total_gradient_of(access.tensor), False
    if not given:
        scope.program[gradient] = Partial(entry(scope.objective), entry(access.tensor))
    return Value(Access(gradient, *access.subscripts), by.indices)


def _is_recurrent(scope: "Scope", tensor: Tensor) -> bool:
    return tensor in needed(scope.program, tensors(scope.program[tensor]))


def lower_diff(lowerer: "Lowerer", node: s.Node, variable: s.Node) -> Value:
    """`diff(node, variable)`, with the axes of `node` first."""
    scope = lowerer.scope
    value = lowerer.value(node)
    by, lower = _variable(lowerer, variable)
    upper = value.expr
    if not isinstance(upper, Access):
        # An expression gets a tensor of its own, with an axis for each index in scope.
        outside = free_indices(upper) - {SAMPLE, *value.indices}
        axes = (*sorted(outside, key=lambda index: index.number), *value.indices)
        name = f"({to_text(node)})"
        while outside and any(tensor.name == name for tensor in scope.program):
            name = f"({name})"
        tensor = define(scope, name, Value(upper, axes))
        upper = Access(tensor, *tensor.indices[: tensor.per_sample], *axes)
    of, wrt = upper.tensor, lower.tensor
    if _order(scope, of) >= limits.DERIVATIVE_ORDER:
        raise LimitError(f"diff may be nested at most {limits.DERIVATIVE_ORDER} deep.")
    result = derivative_of(of, wrt)
    scope.program[result] = partial_equation(of, wrt)
    sample = result.indices[: result.per_sample]
    subscripts = (*upper.subscripts[of.per_sample :], *lower.subscripts[wrt.per_sample :])
    return Value(Access(result, *sample, *subscripts), (*value.indices, *by.indices))


def partial_equation(of: Tensor, wrt: Tensor) -> Partial:
    """The body of the tensor `derivative_of(of, wrt)`."""
    result = derivative_of(of, wrt)
    sample, own = result.indices[: result.per_sample], result.indices[result.per_sample :]
    return Partial(
        Access(of, *sample[: of.per_sample], *own[: len(of.shape)]),
        Access(wrt, *sample[: wrt.per_sample], *own[len(of.shape) :]),
    )


def _order(scope: "Scope", tensor: Tensor) -> int:
    body = scope.program.get(tensor)
    return 1 + _order(scope, body.args[0].tensor) if isinstance(body, Partial) else 0


def _variable(lowerer: "Lowerer", node: s.Node) -> tuple[Value, Access]:
    lowerer.variable = node
    value = lowerer.value(node)
    if not isinstance(value.expr, Access):
        raise ModelError(
            f"cannot differentiate by {to_text(node)}: expected an input, a parameter or a name"
            " that an equation defines."
        )
    if value.expr.tensor in lowerer.scope.index_inputs:
        raise ModelError(f"{to_text(node)} holds integer indices, so it has no derivative.")
    return value, value.expr
