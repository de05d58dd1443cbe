"""What rewrites share that look for a pattern across several equations."""

from collections.abc import Callable
from functools import cache

import sympy
from sympy import Expr

from .atoms import Tensor
from .functions import FUNCTIONS
from .nodes import Access, Apply, Function, Partial, entry
from .program import Program
from .traversal import instantiate, operands, transform

Rule = Callable[[Expr], Expr]
# How many equations deep a pattern may lie. The bound keeps rewriting linear in a model's depth.
REACH = 6


def transparent(program: Program) -> dict[Tensor, Expr]:
    """The equations that may be looked through: not those that a derivative is taken by."""
    nudged = {body.args[1].tensor for body in program.values() if isinstance(body, Partial)}
    return {tensor: body for tensor, body in program.items() if tensor not in nudged}


def through(expr: Expr, definitions: Program, *kinds: type | Function) -> Expr:
    """The formula of a named entry, if it is one of these nodes or calls; otherwise `expr`."""
    chain: list[Access] = []
    formula = expr
    while isinstance(formula, Access) and formula.tensor in definitions and len(chain) < REACH:
        chain.append(formula)
        formula = definitions[formula.tensor]
    if not chain or not any(is_kind(formula, kind) for kind in kinds):
        return expr
    for access in reversed(chain):
        formula = instantiate(formula, access)
    return formula


def own_entry(expr: Expr) -> Expr:
    """An access at its tensor's own indices, where looking through it costs no substitution."""
    return entry(expr.tensor) if isinstance(expr, Access) else expr


def is_kind(expr: Expr, kind: type | Function) -> bool:
    """Whether `expr` is a node of this class, or a call of this function."""
    if isinstance(kind, Function):
        return isinstance(expr, Apply) and expr.function == kind
    return isinstance(expr, kind)


def argument(expr: Expr, function: Function, definitions: Program) -> Expr | None:
    """`u`, if `expr` is `function(u)` or is defined as that."""
    formula = through(expr, definitions, function)
    return formula.arguments[0] if is_kind(formula, function) else None


def is_users(expr: Expr) -> bool:
    """Whether `expr` calls a function that the model defines."""
    if not isinstance(expr, Apply) or expr.function.definition is None:
        return False
    return FUNCTIONS.get(expr.function.name) != expr.function.derivative(0)


def redefined(call: Apply, change: Rule) -> Expr:
    """The same call, with `change` applied to the function's defining formula."""
    old = call.function
    new = Function.named(old.name, change(old.definition), old.arity)
    return new.derivative(old.order)(*call.arguments)


def rewriter(rule: Rule, wanted: Callable[[Expr], bool]) -> Rule:
    """A function that applies `rule`, leaves first, to each node that holds a `wanted` one."""

    @cache
    def holds(node: Expr) -> bool:
        return wanted(node) or any(map(holds, operands(node)))

    return lambda expr: transform(expr, rule, holds)


def factors(expr: Expr) -> tuple[Expr, ...]:
    """The factors of a product; anything else is its own only factor."""
    return tuple(sympy.Mul.make_args(expr))


def terms(expr: Expr) -> tuple[Expr, ...]:
    """The terms of a sum; anything else is its own only term."""
    return tuple(sympy.Add.make_args(expr))


def without(product: Expr, *dropped: Expr) -> Expr:
    """`product` without these factors."""
    return sympy.Mul(*(factor for factor in factors(product) if factor not in dropped))
