"""Writes a power of `u` that levels off, or goes on as a line, past `abs(u) = c` with a clip.

A choice computes both branches and then picks entries, which costs NumPy several more passes.
"""

import sympy
from sympy import Expr

from ..equations.functions import absolute, sign
from ..equations.nodes import ONE, Apply, Compare, Function, Where
from .terms import plain_number

clip = Function.named("clip", arity=3)
_u, _past = sympy.symbols("u past", cls=sympy.Dummy)


def saturated(choice: Where) -> Expr | None:
    """`choice` without a choice, if it is such a function."""
    test, inner, outer = choice.args
    if not (isinstance(test, Compare) and test.op in ("<", "<=")):
        return None
    size, bound = test.sides
    if plain_number(size) is not None:
        size, bound, inner, outer = bound, size, outer, inner
    c = plain_number(bound)
    if not (isinstance(size, Apply) and size.function == absolute and c and c.is_positive):
        return None
    (u,) = size.arguments
    inside = _polynomial(inner.xreplace({u: _u, -u: -_u}))
    if inside is None or inside.is_Add:  # its terms could cancel at the edge
        return None
    # What each side adds to the value at its edge, in the distance past that edge.
    added = set()
    for side in (ONE, -ONE):
        beyond = _polynomial(outer.xreplace({size: c + _past, sign(u): side}))
        added.add(beyond if beyond is None else beyond - inside.subs(_u, side * c))
    (gain, *others) = added
    if others or gain is None or not (slope := gain / _past).is_number:
        return None
    near = clip(u, -c, c)
    return inside.subs(_u, near) + slope * absolute(u - near)


def _polynomial(expr: Expr) -> Expr | None:
    value = plain_number(expr)
    if value is None or not value.free_symbols <= {_u, _past}:
        return None
    return sympy.expand(value) if value.is_polynomial(_u, _past) else None
