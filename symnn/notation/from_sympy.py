"""Turns SymPy equations in index form into text of the equation language. Nothing is evaluated.

Indices count from 0, unless that would read past the end of an axis and counting from 1 does not.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy
from sympy import Expr
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from ..equations import limits
from ..equations import syntax as s
from ..equations.declarations import declare, plain_name
from ..equations.definitions import add_definition
from ..equations.errors import LimitError, ModelError, ShapeError
from ..equations.lowering import located
from ..equations.scope import Scope
from ..equations.sizes import at_most
from ..equations.spec import Spec
from ..equations.syntax import call
from ..equations.text import statement_text, to_text
from .forms.arrays import integer, joined
from .to_sympy import SYMPY_FUNCTIONS

_FUNCTIONS = {function: name for name, function in SYMPY_FUNCTIONS.items()}
_ZERO, _ONE = sympy.S.Zero, sympy.S.One


def formula_text(expr: Expr) -> str:
    """A scalar expression in one symbol, as a formula in `u`."""
    variables = expr.free_symbols if isinstance(expr, Expr) else ()
    if len(variables) != 1:
        raise ModelError(f"expected a SymPy expression in one symbol, got {expr!r:.80}.")
    return to_text(_Reader(Scope(), 0, {variable: s.Name("u") for variable in variables}).top(expr))


def spec_from_eqs(equations: Sequence[Any], spec: Spec) -> Spec:
    """`spec`, with `equations` as its text. Line n of that text is equation n."""
    for line, equation in enumerate(equations, 1):
        if not isinstance(equation, sympy.Eq):
            raise ModelError(
                f"expected a SymPy Eq, got {equation!r:.80}. If SymPy worked it out, pass"
                " evaluate=False; text and SymPy equations do not mix.",
                line,
            )
    spec = _with_shapes(equations, spec)
    ranges = [limit for equation in equations for limit in _ranges(equation)]
    try:
        return _read(equations, spec, origin=0)
    except _OutsideError:
        if not ranges or any(low == 0 for _, low, _ in ranges):
            raise
    return _read(equations, spec, origin=1)


class _OutsideError(ShapeError):
    """A subscript may leave its axis."""


def _read(equations: Sequence[sympy.Eq], spec: Spec, origin: int) -> Spec:
    scope, lines = declare(spec), []
    for line, equation in enumerate(equations, 1):
        with located(line):
            statement = _Reader(scope, origin, {}).definition(equation)
            add_definition(scope, statement)
        lines.append(statement_text(statement))
    return replace(spec, equations="\n".join(lines))


def _name(symbol: Any) -> str:
    while isinstance(symbol, sympy.Indexed | sympy.IndexedBase | sympy.Idx):
        symbol = symbol.args[0]
    if not isinstance(symbol, sympy.Symbol):
        raise ModelError(f"expected a name, got {symbol!r:.80}.")
    return plain_name(symbol.name)


def _with_shapes(equations: Sequence[sympy.Eq], spec: Spec) -> Spec:
    """Completes the declarations: an empty shape, or none, is taken from the `IndexedBase`.

    What is neither declared nor defined is a parameter.
    """
    bases = sorted({b for e in equations for b in e.atoms(sympy.IndexedBase)}, key=_name)
    reader = _Reader(Scope(), 0, {})
    shapes = {
        _name(base): " ".join(to_text(reader.top(size)).replace(" ", "") for size in base.shape)
        for base in bases
        if base.shape
    }
    inputs, params = (
        {
            name: shapes.get(name, "") if shape in ("", None) else shape
            for name, shape in table.items()
        }
        for table in (spec.inputs, spec.params)
    )
    known = {*inputs, *params, *(_name(equation.lhs) for equation in equations)}
    params |= {name: shape for name, shape in shapes.items() if name not in known}
    return replace(spec, inputs=inputs, params=params)


def _ranges(expr: Any) -> Iterator[tuple[Expr, Expr, Expr]]:
    yield from (limit for total in expr.atoms(sympy.Sum) for limit in total.limits)
    yield from ((i, i.lower, i.upper) for i in expr.atoms(sympy.Idx) if i.upper is not None)


class _Reader:
    """One equation. Each index is shifted to count from 0, so `names` says what it stands for."""

    def __init__(self, scope: Scope, origin: int, names: Mapping[Expr, s.Node]) -> None:
        self.scope, self.origin, self.names = scope, origin, names
        self.starts: dict[Expr, Expr] = {}
        self.counts: dict[Expr, Expr] = {}
        self.matched: set[Expr] = set()  # indices whose axes the language checks by itself
        self.tested: set[Expr] = set()  # indices that a Piecewise keeps in range
        self.visits = 0

    def top(self, expr: Any) -> s.Node:
        try:
            return self.node(expr)
        except RecursionError:
            raise LimitError("the expression is nested too deeply. Name a part of it.") from None

    def definition(self, equation: sympy.Eq) -> s.Statement:
        left, right = equation.args
        name = s.Name(_name(left))
        if not isinstance(left, sympy.Indexed):
            return s.Statement((name, self.top(right)))
        if not all(isinstance(index, sympy.Symbol | sympy.Idx) for index in left.indices):
            raise ModelError(f"the subscripts of {left} must be plain indices.")
        declarations = []
        for index, size in zip(left.indices, left.base.shape or [None] * left.rank, strict=True):
            low, high = sympy.S(self.origin), None if size is None else size - 1 + self.origin
            if isinstance(index, sympy.Idx) and index.upper is not None:
                low, high = index.lower, index.upper
            if low != self.origin:
                raise _OutsideError(f"{left} must be defined from {self.origin}, not from {low}.")
            declarations.append(self._declared(index, low, high, right))
        return s.Statement((s.Subscript(name, tuple(declarations)), self.top(right)))

    def _declared(self, index: Expr, low: Expr, high: Expr | None, body: Expr) -> s.Node:
        """`k`, or `k < n` if the subscripts in `body` do not give it just that range."""
        if low.has(*self.starts) or (high is not None and high.has(*self.starts)):
            raise ModelError(
                f"the range of {index} depends on another index. Sum over the whole axis, with a"
                " Piecewise that is 0 outside."
            )
        self.starts[index] = low
        self.counts.pop(index, None)
        self.matched.discard(index)
        name = s.Name(_name(index))
        reads = [(k, size) for k, size in self._reads(body) if k.has(index)]
        if high is None:
            return name
        count = self.counts[index] = self._size(high - low + 1)
        sizes = [size for k, size in reads if k == index and size is not None]
        if low == self.origin and count in sizes and len(sizes) == len(reads):
            self.matched.add(index)
            return name
        return s.Comparison("<", name, self.node(high - low + 1))

    def _reads(self, body: Expr) -> Iterator[tuple[Expr, Expr | None]]:
        """Each subscript in `body`, with the size of its axis."""
        for entry in body.atoms(sympy.Indexed):
            yield from zip(entry.indices, self._shape(entry), strict=True)

    def _shape(self, entry: sympy.Indexed) -> Sequence[Expr | None]:
        tensor = self.scope.tensors.get(_name(entry))
        if tensor and len(tensor.shape) != entry.rank:
            raise ModelError(f"{entry} needs {len(tensor.shape)} subscript(s), one for each axis.")
        return tensor.shape if tensor else [None] * entry.rank

    def _size(self, expr: Expr) -> Expr:
        """`expr` in the model's own size symbols."""
        scope = self.scope
        known = scope.sizes | {name: constant.value for name, constant in scope.constants.items()}
        own = {x: known.get(_name(x), x) for x in expr.atoms(sympy.Symbol)}
        return sympy.expand_mul(expr.xreplace(own))

    def _shifted(self, subscript: Expr) -> Expr:
        """`subscript`, where indices and positions all count from 0."""
        moved = subscript.xreplace({index: index + start for index, start in self.starts.items()})
        return sympy.expand_mul(moved - self.origin)

    def _check_inside(self, entry: sympy.Indexed) -> None:
        """Refuses a read that may be outside its axis, where the language would give 0."""
        for subscript, size in zip(entry.indices, self._shape(entry), strict=True):
            position = self._shifted(subscript)
            indices = [index for index in self.starts if position.has(index)]
            ranged = all(index in self.counts for index in indices)
            if size is None or subscript.has(sympy.Indexed) or subscript in self.matched:
                continue
            if ranged and not self.tested.isdisjoint(indices):
                continue
            ends = [dict.fromkeys(indices, _ZERO), dict.fromkeys(indices, _ZERO)]
            for index in self.counts.keys() & indices:
                ends[not position.coeff(index).is_negative][index] = self.counts[index] - 1
            low, high = (self.scope.resolved(self._size(position.xreplace(end))) for end in ends)
            last = self.scope.resolved(size - 1)
            fits = at_most(high, last) if ranged and indices else not at_most(last + 1, high)
            if not (at_most(0, low) and fits):
                raise _OutsideError(
                    f"{entry} is read from {low + self.origin} to {high + self.origin}, but that"
                    f" axis runs from {self.origin} to {last + self.origin}. Write ranges in the"
                    " declared sizes, and count all indices from 0 or all from 1."
                )

    def node(self, expr: Any) -> s.Node:
        self.visits += 1
        if self.visits > limits.STATEMENT_TOKENS:
            raise LimitError(f"an equation may have at most {limits.STATEMENT_TOKENS:,} symbols.")
        match expr:
            case sympy.Indexed():
                self._check_inside(expr)
                return s.Subscript(s.Name(_name(expr)), tuple(map(self._subscript, expr.indices)))
            case sympy.Symbol() | sympy.Idx() if self.starts.get(expr, 0) != 0:
                return s.Add((s.Name(_name(expr)), self.node(self.starts[expr])))
            case sympy.Symbol() | sympy.Idx():
                return self.names.get(expr) or s.Name(_name(expr))
            case sympy.Sum():
                return self._sum(expr)
            case sympy.Add():
                terms = sorted(expr.as_ordered_terms(), key=lambda t: t.could_extract_minus_sign())
                return s.Add(tuple(map(self.node, terms)))
            case Expr() if (expr.is_Mul or expr.is_Number) and expr.as_coeff_Mul()[
                0
            ].is_extended_negative:
                return s.Neg(self.node(-expr))
            case sympy.Mul() | sympy.Pow():
                return self._product(expr)
            case sympy.Piecewise():
                return self._cases(expr.args)
            case sympy.Max() | sympy.Min():
                name = type(expr).__name__.lower()
                ordered = sorted(expr.args, key=lambda part: (not part.is_number, not part.is_Atom))
                return reduce(lambda a, b: call(name, a, b), map(self.node, ordered))
            case sympy.KroneckerDelta():
                return s.Comparison("==", *map(self.node, expr.args[:2]))
            case sympy.Heaviside():
                u, at_zero = expr.args[0], expr.args[1] if expr.args[1:] else sympy.S.Half
                return self._cases([(_ONE, u > 0), (_ZERO, u < 0), (at_zero, sympy.true)])
            case sympy.log() if len(expr.args) == 2:
                return s.Binary("/", *(call("log", self.node(part)) for part in expr.args))
            case sympy.floor():
                return call("floor", self.node(expr.args[0]))
            case AppliedUndef():
                return call(plain_name(expr.name), *map(self.node, expr.args))
            case sympy.Function() if type(expr) in _FUNCTIONS:
                return call(_FUNCTIONS[type(expr)], self.node(expr.args[0]))
        return _number(expr)

    def _subscript(self, subscript: Expr) -> s.Node:
        if isinstance(subscript, sympy.Indexed):  # the data hold positions from 0
            return self.node(subscript)
        position = self._shifted(subscript)
        outside, self.starts = self.starts, {}
        node = self.node(position)
        self.starts = outside
        return node

    def _sum(self, total: sympy.Sum) -> s.Node:
        outside = dict(self.starts), dict(self.counts), set(self.matched)
        declared = [
            self._declared(k, low, high, total.function) for k, low, high in total.limits[::-1]
        ]
        body = self.node(total.function)
        self.starts, self.counts, self.matched = outside
        return call("sum", body, *declared)

    def _product(self, expr: Expr) -> s.Node:
        above, below = [], []
        for factor in expr.as_ordered_factors():
            base, exponent = factor.args if factor.is_Pow else (factor, _ONE)
            if factor.is_Rational and factor.q > 1:
                above += [integer(factor.p)] * (factor.p != 1)
                below.append(integer(factor.q))
                continue
            divides = bool(exponent.is_Number and exponent < 0)
            node, exponent = self.node(base), -exponent if divides else exponent
            if exponent == sympy.S.Half:
                node = call("sqrt", node)
            elif exponent != 1:
                node = s.Binary("**", node, self.node(exponent))
            (below if divides else above).append(node)
        node = joined("*", above or [integer(1)])
        return s.Binary("/", node, joined("*", below)) if below else node

    def _cases(self, cases: Sequence[Any]) -> s.Node:
        (value, condition), *rest = cases
        if condition == sympy.true:
            return self.node(value)
        if not rest:
            raise ModelError("a Piecewise needs a last case whose condition is True.")
        outside = self.tested
        bare = condition.xreplace(
            {entry: sympy.Dummy() for entry in condition.atoms(sympy.Indexed)}
        )
        self.tested = outside | {index for index in self.starts if bare.has(index)}
        branches = self.node(value), self._cases(rest)
        self.tested = outside
        return call("where", self._test(condition), *branches)

    def _test(self, condition: Any) -> s.Node:
        match condition:
            case Relational():
                return s.Comparison(condition.rel_op, *map(self.node, condition.args))
            case sympy.And():
                return joined("*", map(self._test, condition.args))
            case sympy.Or():
                return s.Comparison(">", s.Add(tuple(map(self._test, condition.args))), integer(0))
            case sympy.Not():
                return s.Comparison("==", self._test(condition.args[0]), integer(0))
        raise ModelError(f"expected a comparison as a condition, got {condition!r:.80}.")


def _number(expr: Any) -> s.Node:
    constants = {sympy.pi: s.Name("pi"), sympy.oo: s.Name("inf"), sympy.E: call("exp", integer(1))}
    if isinstance(expr, sympy.Float) and abs(expr) < sympy.Float("1e300"):
        text = repr(float(expr))
        return s.Number(Fraction(Decimal(text)), text)
    if isinstance(expr, sympy.Rational):
        if max(expr.p, expr.q) > 10**limits.NUMBER_DIGITS:
            raise LimitError(f"a number may have at most {limits.NUMBER_DIGITS} digits.")
        return s.Number(Fraction(expr.p, expr.q))
    if expr in constants:
        return constants[expr]
    raise ModelError(
        f"SymPy's {type(expr).__name__} has no counterpart in the equation language. Use index"
        " form: IndexedBase entries, Sum, Piecewise and elementary functions."
    )
