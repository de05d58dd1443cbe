"""Walking and rebuilding index expressions."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from sympy import Expr

from .atoms import Placeholder, Tensor
from .binders import Binder, accesses, substitute
from .nodes import Access, Apply, Compare, Delta, Inside


def operands(expr: Expr) -> tuple[Expr, ...]:
    """The scalar expressions that `expr` is computed from. Subscripts are not among them."""
    if isinstance(expr, Access | Delta | Inside):
        return ()
    if isinstance(expr, Binder):
        return (expr.body,)
    return tuple(expr.args[1:] if isinstance(expr, Apply | Compare) else expr.args)


def map_operands(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with `change` applied to each operand. A binder is opened for it and closed again."""
    if isinstance(expr, Binder):
        with expr.opened() as (body, indices):
            new_body = change(body)
        return expr if new_body == body else type(expr).over(new_body, indices, expr.at)
    old = operands(expr)
    new = tuple(map(change, old))
    return expr if new == old else expr.func(*expr.args[: -len(old)], *new)


def transform(
    expr: Expr, rule: Callable[[Expr], Expr], relevant: Callable[[Expr], bool] | None = None
) -> Expr:
    """`expr` with `rule` applied to every node, leaves first, skipping what is not `relevant`."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            skip = relevant is not None and not relevant(node)
            done[node] = node if skip else rule(map_operands(node, visit))
        return done[node]

    return visit(expr)


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """Each distinct node of `expr` once, parents first. Bound indices stay bound."""
    seen, stack = {expr}, [expr]
    while stack:
        node = stack.pop()
        yield node
        for operand in reversed(operands(node)):
            if operand not in seen:
                seen.add(operand)
                stack.append(operand)


@lru_cache(maxsize=1 << 16)
def tensors(expr: Expr) -> tuple[Tensor, ...]:
    """The distinct tensors that `expr` reads."""
    return tuple(dict.fromkeys(access.tensor for access in accesses(expr)))


def read_over_samples(expr: Expr) -> set[Tensor]:
    """The tensors that `expr` reads inside a sum over the samples."""
    binders = (node for node in subexpressions(expr) if isinstance(node, Binder))
    return {tensor for node in binders if node.over_samples for tensor in tensors(node)}


def instantiate(body: Expr, access: Access) -> Expr:
    """`body`, written in the tensor's own indices, at the entry that `access` reads."""
    return substitute(body, dict(zip(access.tensor.indices, access.subscripts, strict=True)))


def inline(expr: Expr, bodies: Mapping[Tensor, Expr]) -> Expr:
    """`expr` with each tensor in `bodies` replaced by its body, one level deep."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Access) and node.tensor in bodies:
            return instantiate(bodies[node.tensor], node)
        return node

    return transform(expr, rule, lambda node: any(t in bodies for t in tensors(node)))


def fill(formula: Expr, arguments: tuple[Expr, ...]) -> Expr:
    """A formula in placeholders, at these arguments."""
    return formula.xreplace({Placeholder(k): argument for k, argument in enumerate(arguments)})
