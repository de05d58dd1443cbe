"""Logarithms of probabilities, rewritten in the logits before anything is differentiated."""

from functools import partial, reduce

import sympy
from sympy import Expr

from ...equations import functions as fn
from ...equations.atoms import Constant, fresh_indices
from ...equations.binders import Binder, FirstMax, LogSoftmax, LogSumExp, Max, Softmax, Sum
from ...equations.nodes import ONE, ZERO, Access, Apply, Compare, Function, Where
from ...equations.program import Program
from ...equations.rewriting import (
    REACH,
    factors,
    is_kind,
    is_users,
    redefined,
    rewriter,
    terms,
    through,
    without,
)
from .sums import Sums

_LOGARITHMS = {
    fn.exp: lambda u: u,
    fn.sigmoid: lambda u: -fn.softplus(-u),
    fn.cosh: lambda u: fn.softplus(2 * u) - u - fn.log(2),
}
_POSITIVE: tuple[type | Function, ...]
_POSITIVE = (*_LOGARITHMS, Softmax, Sum, Where, sympy.Add, sympy.Mul, sympy.Pow)


class Logarithms:
    """Rewrites the logarithms of a program, whose equations it looks through."""

    def __init__(self, definitions: Program) -> None:
        self.definitions = definitions
        self._sums = Sums(definitions)
        self.rewrite = rewriter(self._rule, self._wanted)

    def _wanted(self, node: Expr) -> bool:
        if isinstance(node, Access):
            node = self.definitions.get(node.tensor, node)
        kinds = (fn.log, fn.log1p, fn.softplus, LogSumExp, Softmax)
        return is_users(node) or _is_root(node) or any(is_kind(node, kind) for kind in kinds)

    def _rule(self, node: Expr) -> Expr:
        found = None
        if is_kind(node, fn.log):
            found = self._any_log(node.arguments[0])
        elif is_kind(node, fn.log1p):
            found = self._any_log(1 + node.arguments[0])
        elif _is_root(node):
            found = self._log(node, REACH)
            found = None if found is None else fn.exp(found)
        elif node.is_Add:
            found = self._cross_entropy(node) or self._complement(node)
        elif is_users(node):
            found = redefined(node, self.rewrite)
        return node if found is None else found

    def _log(self, expr: Expr, reach: int) -> Expr | None:
        """The logarithm of `expr`, if its form shows that it is positive."""
        logarithm, rest = self._split(expr, reach)
        return logarithm if rest == 1 else None

    def _split(self, expr: Expr, reach: int) -> tuple[Expr, Expr]:
        """`expr` as `exp(logarithm) * rest`, where `rest` is what may not be positive."""
        formula = through(expr, self.definitions, *_POSITIVE)
        formula = self._sums.factored(formula) if formula.is_Add else formula
        found = None
        if isinstance(formula, Softmax):
            found = formula.rebuilt(LogSoftmax, formula.at)
        elif isinstance(formula, Apply) and formula.function in _LOGARITHMS:
            found = _LOGARITHMS[formula.function](formula.arguments[0])
        elif is_kind(formula, fn.expm1) and isinstance(formula.arguments[0], LogSoftmax):
            return _log_of_others(formula.arguments[0]), -ONE
        elif reach and formula.is_Mul:
            logs, rests = zip(*(self._split(f, reach - 1) for f in formula.args), strict=True)
            found, rest = sympy.Add(*logs), sympy.Mul(*rests)
            if found != 0 and rest.is_number and rest.is_positive and rest != 1:
                return found + fn.log(rest), ONE
            return (found, rest) if found != 0 else (ZERO, expr)
        elif reach and formula.is_Pow:
            base, rest = self._split(formula.base, reach - 1)
            if rest == 1 or (formula.exp.is_Integer and base != 0):
                return formula.exp * base, rest**formula.exp
        elif reach and isinstance(formula, Where):
            branches = [self._log(branch, reach - 1) for branch in formula.args[1:]]
            found = None if None in branches else Where(formula.args[0], *branches)
        elif reach and isinstance(formula, Sum):
            body, indices = formula.open()
            inner = self._log(body, reach - 1)
            found = None if inner is None else LogSumExp.over(inner, indices)
        return (ZERO, expr) if found is None else (found, ONE)

    def _any_log(self, expr: Expr) -> Expr | None:
        """The logarithm of `expr`, if there is a better way to it than computing `expr`."""
        logarithm, rest = self._split(expr, REACH)
        if rest == 1:
            return logarithm
        mixed = self._log_of_mixture(through(rest, self.definitions, Sum, sympy.Add))
        return mixed if logarithm == 0 else logarithm + (mixed or fn.log(rest))

    def _log_of_mixture(self, total: Expr) -> Expr | None:
        """`log(sum(y*p)) = m + log(sum(y*exp(log(p) - m)))`, for the top `m` with a weight."""
        body, indices = total.open() if isinstance(total, Sum) else (total, ())
        parts = [self._split(term, REACH) for term in terms(body)]
        if any(logarithm == 0 for logarithm, _ in parts) or not (indices or body.is_Add):
            return None
        weighted = (Where(Compare("==", y, 0), -sympy.oo, logarithm) for logarithm, y in parts)
        top = reduce(fn.maximum, weighted)
        top = Max.over(top, indices) if indices else top
        scaled = sympy.Add(*(y * fn.exp(logarithm - top) for logarithm, y in parts))
        return top + fn.log(Sum.over(scaled, indices))

    def _complement(self, total: Expr) -> Expr | None:
        """`1 - softmax(z)` by way of `log_softmax`, so that one backward pass serves both."""
        constant, rest = total.as_coeff_Add()
        p = through(-rest / constant, self.definitions, Softmax) if constant else None
        return self._sums.factored(total) if isinstance(p, Softmax) else None

    def _cross_entropy(self, total: Expr) -> Expr | None:
        """A cross-entropy that is written as a difference of two large numbers."""
        for term in total.args:
            for factor in factors(term):
                large = through(factor, self.definitions, LogSumExp, fn.softplus)
                if isinstance(large, LogSumExp):
                    join = partial(self._multiclass, without(term, factor), factor, large)
                elif is_kind(large, fn.softplus) and large.arguments[0] != 0:
                    join = partial(self._binary, without(term, factor), large.arguments[0])
                else:
                    continue
                for other in total.args:
                    if other != term and (found := join(other)) is not None:
                        return total - term - other + found
        return None

    def _binary(self, c: Expr, u: Expr, other: Expr) -> Expr | None:
        """`softplus(u) - y*u = (1 - y)*softplus(u) + y*softplus(-u)`."""
        product = through(other, self.definitions, sympy.Mul)
        for sign in (1, -1):
            number, core = (sign * u).as_coeff_Mul()
            if set(factors(core)) <= set(factors(product)):
                y = -sign * without(product, *factors(core)) / number
                return (c - y) * fn.softplus(u) + y * fn.softplus(-u)
        return None

    def _multiclass(self, c: Expr, named: Expr, total: Binder, other: Expr) -> Expr | None:
        """`lse(z) - sum(y*z) = (1 - sum(y))*lse(z) - sum(y*log_softmax(z))`."""
        for factor in factors(other):
            inner = through(factor, self.definitions, Sum)
            if not isinstance(inner, Sum) or len(inner.bound) != len(total.bound):
                continue
            body, indices = inner.open()
            logit = factors(total.body_at(indices))
            same_range = [i.size for i in indices] == [i.size for i in total.bound]
            if same_range and set(logit) <= set(factors(body)):
                y, scale = without(body, *logit), without(other, factor)
                entropy = Sum.over(y * total.rebuilt(LogSoftmax, indices), indices)
                return (c + scale * Sum.over(y, indices)) * named + scale * entropy
        return None


def _is_root(node: Expr) -> bool:
    """Whether `node` is a power whose slope may be infinite at 0."""
    if not node.is_Pow or node.exp.is_Integer or node.base.is_number:
        return False
    power = node.exp.value if isinstance(node.exp, Constant) else node.exp
    return not (power.is_Rational and power >= 1)


def _log_of_others(log_p: Binder) -> Expr:
    """`log(1 - p)`. Only the largest `p` can near 1, and for it the others are added up."""
    j = fresh_indices(index.size for index in log_p.bound)
    others = Where(log_p.rebuilt(FirstMax, j), -sympy.oo, log_p.rebuilt(LogSoftmax, j))
    largest = log_p.rebuilt(FirstMax, log_p.at)
    small = Where(largest, 0, fn.exp(log_p))
    return Where(largest, LogSumExp.over(others, j), fn.log1p(-small))
