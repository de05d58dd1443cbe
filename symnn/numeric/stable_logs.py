"""Logarithms of probabilities, rewritten in the logits before anything is differentiated."""

import sympy
from sympy import Expr

from ..equations import functions as fn
from ..equations.binders import Binder, LogSoftmax, LogSumExp, Softmax, Sum
from ..equations.nodes import Access, Where
from ..equations.program import Program
from ..equations.rewriting import (
    REACH,
    argument,
    factors,
    is_kind,
    is_users,
    redefined,
    rewriter,
    through,
    without,
)
from .stable_sums import Sums

_LOGARITHMS = {
    fn.exp: lambda u: u,
    fn.sigmoid: lambda u: -fn.softplus(-u),
    fn.cosh: lambda u: fn.softplus(2 * u) - u - fn.log(2),
}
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
        kinds = (fn.log, fn.log1p, fn.softplus, LogSumExp)
        return is_users(node) or any(is_kind(node, kind) for kind in kinds)

    def _rule(self, node: Expr) -> Expr:
        found = None
        if is_kind(node, fn.log):
            found = self._log(node.arguments[0], REACH, whole=False)
        elif is_kind(node, fn.log1p):
            found = self._log(1 + node.arguments[0], REACH, whole=False)
        elif node.is_Add:
            found = self._cross_entropy(node)
        elif is_users(node):
            found = redefined(node, self.rewrite)
        return node if found is None else found

    def _log(self, expr: Expr, reach: int, whole: bool = True) -> Expr | None:
        """The logarithm of `expr`, if its form shows that it is positive.

        Unless `whole`, some factors may be of unknown sign; they keep their own `log`.
        """
        if expr.is_number:
            return None if not expr.is_positive else fn.log(expr) if expr != 1 else sympy.S.Zero
        expr = through(expr, self.definitions, *_POSITIVE)
        if isinstance(expr, Softmax):
            return expr.rebuilt(LogSoftmax, expr.at)
        for function, logarithm in _LOGARITHMS.items():
            if is_kind(expr, function):
                return logarithm(expr.arguments[0])
        if not reach:
            return None
        if expr.is_Add:
            product = self._sums.factored(expr)
            return None if product.is_Add else self._log(product, reach - 1, whole)
        if expr.is_Pow:
            base = self._log(expr.base, reach - 1)
            return None if base is None else expr.exp * base
        if isinstance(expr, Where):
            branches = [self._log(branch, reach - 1, whole) for branch in expr.args[1:]]
            return None if None in branches else Where(expr.args[0], *branches)
        if isinstance(expr, Sum):
            body, indices = expr.open()
            inner = self._log(body, reach - 1)
            return None if inner is None else LogSumExp.over(inner, indices)
        if not expr.is_Mul:
            return None
        logs = {f: log for f in expr.args if (log := self._log(f, reach - 1)) is not None}
        rest = without(expr, *logs)
        if all(factor.is_number for factor in logs) or (whole and rest != 1):
            return None
        return sympy.Add(*logs.values()) + (0 if rest == 1 else fn.log(rest))

    def _cross_entropy(self, total: Expr) -> Expr | None:
        """A cross-entropy that is written as a difference of two large numbers."""
        for term in total.args:
            for factor in factors(term):
                c, named = without(term, factor), through(factor, self.definitions, LogSumExp)
                u = argument(factor, fn.softplus, self.definitions)
                for other in (other for other in total.args if other != term):
                    if isinstance(named, LogSumExp):
                        found = self._multiclass(c, factor, named, other)
                    else:
                        found = None if u is None else self._binary(c, u, other)
                    if found is not None:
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
