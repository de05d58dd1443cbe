"""Each named function in terms of the few primitives that a back end implements.

A function and its derivatives share `t = exp(-abs(u))`, which cannot overflow. The kernels have
no branches, so they vectorise, and they give NaN for NaN.
"""

from collections.abc import Callable

import sympy
from sympy import Expr

from ...equations import functions as fn
from ...equations.atoms import Constant, Placeholder
from ...equations.binders import accesses
from ...equations.nodes import ONE, Apply, Compare, Function, Where
from ...equations.rewriting import Rule, factors, is_kind, is_users, rewriter
from ...equations.traversal import fill

_u = Placeholder(0)
erfc = Function.named("erfc", 1 - fn.erf(_u))
sigmoid_slope = Function.named("sigmoid_slope", fn.sigmoid(_u) * fn.sigmoid(-_u))

PRIMITIVES = (*fn.PRIMITIVES, fn.expm1, fn.log1p, fn.tanh, fn.cosh, erfc, fn.maximum, fn.minimum)
# These are as accurate as their parts, which the other rewrites need to see.
_COMPOSITES = (fn.silu, fn.mish, fn.gelu, fn.tan)


def unsigned(u: Expr) -> Expr:
    """The one of `u` and `-u` that both give, so that their kernels share work."""
    return -u if u.could_extract_minus_sign() else u


def decay(u: Expr) -> Expr:
    """`exp(-abs(u))`."""
    return fn.exp(-fn.absolute(unsigned(u)))


def heaviside(u: Expr) -> Expr:
    """1 where `u >= 0`, else 0."""
    return Compare("<=", 0, u) if unsigned(u) == u else Compare("<=", -u, 0)


def _ramp(u: Expr) -> Expr:
    return fn.maximum(u, 0) if unsigned(u) == u else -fn.minimum(-u, 0)


KERNELS: dict[Function, Callable[..., Expr]] = {
    fn.relu: _ramp,
    fn.leaky_relu: lambda u, a: _ramp(u) - a * _ramp(-u),
    fn.elu: lambda u, a: _ramp(u) + a * fn.expm1(-_ramp(-u)),
    fn.sigmoid: lambda u: fn.maximum(decay(u), heaviside(u)) / (1 + decay(u)),
    sigmoid_slope: lambda u: decay(u) / (1 + decay(u)) ** 2,
    fn.softplus: lambda u: _ramp(u) + fn.log1p(decay(u)),
    fn.normal_cdf: lambda u: erfc(-u / sympy.sqrt(2)) / 2,
    fn.sinh: lambda u: fn.tanh(u) * fn.cosh(u),
}


def in_core_functions(users_only: bool) -> Rule:
    """A rewrite that writes out the model's own functions, and perhaps the composite ones."""

    def wanted(node: Expr) -> bool:
        if not isinstance(node, Apply) or node.function.order:
            return False
        return is_users(node) or (not users_only and node.function in _COMPOSITES)

    def rule(node: Expr) -> Expr:
        return fill(rewrite(node.function.definition), node.arguments) if wanted(node) else node

    rewrite = rewriter(rule, wanted)
    return rewrite


def in_primitives() -> Rule:
    """A rewrite that replaces each function by its kernel."""

    comparisons: dict[Expr, Expr] = {}  # what each step was, for a choice to take back

    def wanted(node: Expr) -> bool:
        return isinstance(node, Compare) or (isinstance(node, Apply) and node.function in KERNELS)

    def rule(node: Expr) -> Expr:
        if isinstance(node, Apply) and node.function in KERNELS:
            return KERNELS[node.function](*node.arguments)
        if isinstance(node, Where):
            condition, *branches = node.args
            condition = sympy.Mul(*(comparisons.get(f, f) for f in factors(condition)))
            return _slope(condition, *branches) or Where(condition, *branches)
        if (u := _tested(node, "<")) is not None:
            # As a number this is the slope of relu, which must keep a NaN.
            comparisons[step := fn.sign(_ramp(u))] = node
            return step
        return node

    return rewriter(rule, wanted)


def _tested(condition: Expr, op: str) -> Expr | None:
    """`u`, if `condition` is `0 op u` and `u` is data."""
    if isinstance(condition, Compare) and condition.op == op and condition.sides[0] == 0:
        return condition.sides[1] if accesses(condition.sides[1]) else None
    return None


def _slope(condition: Expr, then: Expr, otherwise: Expr) -> Expr | None:
    """The slopes of `leaky_relu` and `elu`, without a branch."""
    if then != ONE:
        return None
    leak = otherwise.value if isinstance(otherwise, Constant) else otherwise
    if (u := _tested(condition, "<=")) is not None and leak.is_Rational and 0 <= leak <= 1:
        return fn.maximum(1 + fn.sign(-_ramp(-u)), otherwise)
    if is_kind(otherwise, fn.exp) and _tested(condition, "<") == otherwise.arguments[0]:
        return fn.exp(-_ramp(-otherwise.arguments[0]))
    return None
