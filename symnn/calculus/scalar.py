"""The derivative of each node by its operands. Only primitives have a rule of their own."""

from collections.abc import Callable
from functools import cache

import sympy
from sympy import Expr

from ..equations import functions as f
from ..equations.atoms import Index, Placeholder, fresh_index
from ..equations.binders import (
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
)
from ..equations.nodes import ONE, ZERO, Access, Apply, Delta, Function, Where
from ..equations.traversal import fill, operands, subexpressions, transform
from .recognise import recognise
from .tidy import collect, tidy

_U = Placeholder(0)
_PRIMITIVE_SLOPES = {
    f.exp: f.exp(_U),
    f.log: 1 / _U,
    f.sin: f.cos(_U),
    f.cos: -f.sin(_U),
    f.erf: 2 * f.exp(-(_U**2)) / sympy.sqrt(sympy.pi),
    f.absolute: f.sign(_U),
    f.sign: ZERO,
    f.monomial_factor: ZERO,
}


def slope(node: Expr, place: int) -> Expr:
    """The derivative of a sum of terms, product, power or function by its operand at `place`."""
    parts = operands(node)
    if node.is_Add:
        return ONE
    if node.is_Mul:
        return sympy.Mul(*parts[:place], *parts[place + 1 :])
    if node.is_Pow:
        return node * f.log(node.base) if place else node.exp * node.base ** (node.exp - 1)
    if not isinstance(node, Apply):
        return ZERO
    function = node.function
    if place == 0 and function not in (*_PRIMITIVE_SLOPES, f.maximum, f.minimum):
        return function.derivative(function.order + 1)(*parts)
    return fill(_partial_formula(function, place), parts)


def binder_slope(node: Binder, entry: tuple[Index, ...]) -> Expr:
    """The derivative of a binder by one entry of its array."""

    def of(kind: type[Binder], *at: Expr) -> Expr:
        return kind(*node.args[:2], sympy.Tuple(*at))

    if isinstance(node, Sum):
        return ONE
    if isinstance(node, FirstMax):
        return ZERO
    if isinstance(node, Max | LogSumExp):
        return of(FirstMax if isinstance(node, Max) else Softmax, *entry)
    if isinstance(node, Softmax | LogSoftmax):
        logarithmic = sympy.Mul(*map(Delta, node.at, entry)) - of(Softmax, *entry)
        return node * logarithmic if isinstance(node, Softmax) else logarithmic
    row, column = entry
    if isinstance(node, Det):
        return node * of(Inverse, column, row)
    (a, b), kind = node.at, type(node)
    square = -of(kind, a, row) * of(kind, column, b)
    if kind is not PseudoInverse:
        return square
    # Golub and Pereyra's two further terms, which hold where the rank is constant.
    r, c = fresh_index(row.size), fresh_index(column.size)
    left = Delta(row, b) - Sum.over(node.body_at((row, c)) * of(kind, c, b), [c])
    right = Delta(a, column) - Sum.over(of(kind, a, r) * node.body_at((r, column)), [r])
    return (
        square
        + Sum.over(of(kind, a, r) * of(kind, column, r), [r]) * left
        + right * Sum.over(of(kind, c, row) * of(kind, c, b), [c])
    )


def differential(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The first-order change of `expr`, given the `change` of each access or placeholder."""

    @cache
    def visit(node: Expr) -> Expr:
        if isinstance(node, Access | Placeholder):
            return change(node)
        if isinstance(node, Where):
            return Where(node.args[0], visit(node.args[1]), visit(node.args[2]))
        if isinstance(node, Binder):
            body, entry = node.open()
            inner = visit(body)
            return Sum.over(binder_slope(node, entry) * inner, entry) if inner != 0 else ZERO
        changes = enumerate(map(visit, operands(node)))
        return sympy.Add(*(slope(node, place) * d for place, d in changes if d != 0))

    return visit(expr)


@cache
def derivative_formula(function: Function) -> Expr | None:
    """The formula of `function` at its order, in placeholders. An abstract function has none."""
    if function.order == 0:
        return function.definition
    base = function.derivative(0)
    if base.definition is None and base not in _PRIMITIVE_SLOPES:
        return None
    return _partial_formula(function.derivative(function.order - 1), 0)


@cache
def _partial_formula(function: Function, place: int) -> Expr:
    if function in _PRIMITIVE_SLOPES:
        return _PRIMITIVE_SLOPES[function]
    formula = derivative_formula(function)
    if function.order == 0 and (own := _in_terms_of_itself(function)) is not None:
        return own
    argument = Placeholder(place)
    derived = differential(formula, lambda leaf: ONE if leaf == argument else ZERO)
    return recognise(tidy(write_out_primes(derived)), {})


def _in_terms_of_itself(function: Function) -> Expr | None:
    """f' as a quadratic in f, if it is one: so it is for a ratio of terms in `exp(u)`."""
    t, value = sympy.Dummy(), sympy.Dummy()
    ratio = sympy.S(function.definition).xreplace({f.exp(_U): t, f.exp(-_U): 1 / t})
    if ratio.has(Placeholder, Apply, Where) or not ratio.is_rational_function(t):
        return None
    derived = t * ratio.diff(t)
    points = {ratio.xreplace({t: k}): derived.xreplace({t: k}) for k in sympy.S((2, 3, 5))}
    if len(points) < 3 or not all(number.is_Rational for pair in points.items() for number in pair):
        return None
    quadratic = sympy.expand(sympy.interpolate(list(points.items()), value))
    if not quadratic.has(value**2) or sympy.cancel(quadratic.xreplace({value: ratio}) - derived):
        return None
    return collect(tidy(quadratic.xreplace({value: function(_U)})))


def is_prime(node: Expr) -> bool:
    """Whether `node` is a function's derivative, still written as f'."""
    return isinstance(node, Apply) and node.function.order > 0


def write_out_primes(expr: Expr, wanted: Callable[[Expr], bool] = lambda formula: True) -> Expr:
    """`expr` with each f' replaced by its formula, if it has one that is `wanted`."""

    def rule(node: Expr) -> Expr:
        formula = derivative_formula(node.function) if is_prime(node) else None
        return fill(formula, node.arguments) if formula is not None and wanted(formula) else node

    return transform(expr, rule) if any(map(is_prime, subexpressions(expr))) else expr
