"""Products in which one factor may be 0 while another is infinite."""

from functools import cache, cached_property

import sympy
from sympy import Expr

from ...equations import functions as fn
from ...equations.atoms import Tensor
from ...equations.binders import LogSoftmax, LogSumExp, Softmax, accesses, free_indices
from ...equations.nodes import Access, Compare, Where
from ...equations.program import Program
from ...equations.rewriting import (
    REACH,
    argument,
    factors,
    is_kind,
    own_entry,
    rewriter,
    through,
    without,
)
from ...equations.traversal import operands, subexpressions
from .kernels import decay, heaviside, sigmoid_slope, unsigned

_LOGARITHMS = (LogSoftmax, fn.log, fn.softplus)


class Products:
    """Rewrites the products of a program, whose equations it looks through."""

    def __init__(self, definitions: Program) -> None:
        self.definitions = definitions
        self._is_logarithmic = cache(self._logarithmic)
        self._factors = cache(self._expanded)
        self._share = rewriter(self._shared, self._is_logistic)
        self._guard = rewriter(self._rule, self._wanted)

    def rewrite(self, expr: Expr) -> Expr:
        """`expr`, with its products made safe."""
        return self._guard(self._share(expr))

    def _is_logistic(self, node: Expr) -> bool:
        return is_kind(node, fn.softplus) or is_kind(node, fn.sigmoid)

    def _shared(self, node: Expr) -> Expr:
        """Joins the functions of `u` and of `-u`, which one kernel can compute."""
        if node.is_Add:
            return self._binary_entropy(node)
        return self._slope(node) if node.is_Mul else node

    def _wanted(self, node: Expr) -> bool:
        if not node.is_Mul:
            return False
        parts = [part for factor in node.args for part in self._factors(own_entry(factor), REACH)]
        may_overflow = len(node.args) > 2 or _has_power(node)
        return (
            any(map(_is_singular, parts))
            or (may_overflow and any(map(_decays, parts)))
            or any(self._is_logarithmic(factor, REACH) for factor in node.args)
        )

    def _rule(self, node: Expr) -> Expr:
        for rule in (self._unchosen, self._weighted_log, self._decayed):
            node = rule(node) if node.is_Mul else node
        return node

    def _slope(self, product: Expr) -> Expr:
        """`sigmoid(u)*sigmoid(-u)` has a kernel of its own, also if one of them is in a sum."""
        found: dict[Expr, tuple[Expr, Expr]] = {}
        for factor in factors(product):
            base, power = factor.as_base_exp()
            u = argument(base, fn.sigmoid, self.definitions)
            if u is not None and power.is_Integer and power > 0:
                if -u in found:
                    other, times = found.pop(-u)
                    product *= (sigmoid_slope(unsigned(u)) / base / other) ** min(power, times)
                else:
                    found[u] = base, power
        for u, (base, _) in found.items():
            for total in (factor for factor in factors(product) if factor.is_Add):
                if base in factors(product) and any(fn.sigmoid(-u) in t.args for t in total.args):
                    joined = sympy.Add(*(self._slope(base * term) for term in total.args))
                    return without(product, base, total) * joined
        return product

    def _binary_entropy(self, total: Expr) -> Expr:
        """`(1 - y)*softplus(u) + y*softplus(-u) = ((u >= 0) - y)*u + softplus(-abs(u))`."""
        found: dict[Expr, tuple[Expr, Expr]] = {}
        for term in total.args:
            for call in (factor for factor in factors(term) if is_kind(factor, fn.softplus)):
                found[call.arguments[0]] = term, without(term, call)
        for u, (term, weight) in found.items():
            if u == unsigned(u) and -u in found:
                other, y = found[-u]
                if (both := weight + y).is_Number:
                    miss = both * heaviside(u) - y
                    linear = miss * Where(Compare("==", miss, 0), 0, u)
                    return total - term - other + linear + both * fn.log1p(decay(u))
        return total

    def _unchosen(self, product: Expr) -> Expr:
        """The gradient of a branch that is not chosen is 0, whatever multiplies it."""
        parts = {factor: self._factors(factor, REACH) for factor in product.args}
        for factor, own in parts.items():
            others = (part for other in parts if other != factor for part in parts[other])
            if any(map(_is_singular, others)):
                for condition in filter(None, map(_chosen, own)):
                    return Where(Compare("==", condition, 0), 0, product)
        return product

    def _expanded(self, factor: Expr, reach: int) -> tuple[Expr, ...]:
        """The factors of `factor`, looking through the products that define them."""
        formula = through(factor, self.definitions, sympy.Mul, sympy.Pow, fn.exp, Where, Compare)
        if formula.is_Pow and isinstance(formula.base, Access) and not _is_singular(formula):
            return self._factors(formula.base, reach - 1) if reach else (formula,)
        if not formula.is_Mul or not reach:
            return (formula,)
        return tuple(dict.fromkeys(p for f in formula.args for p in self._factors(f, reach - 1)))

    def _logarithmic(self, expr: Expr, reach: int) -> bool:
        """Whether `expr` is infinite where a probability is 0 or a logit is masked."""
        if isinstance(expr, Access):
            if (body := self.definitions.get(expr.tensor)) is None:
                return expr.tensor in self._given_logits
            activation = is_kind(body, fn.softplus)
            return reach > 0 and not activation and self._is_logarithmic(body, reach - 1)
        if expr.is_Add or expr.is_Mul or is_kind(expr, fn.exp):
            return any(self._is_logarithmic(part, reach) for part in operands(expr))
        if isinstance(expr, Where):
            return any(branch.is_infinite for branch in expr.args[1:] if branch.is_Number)
        return any(is_kind(expr, kind) for kind in _LOGARITHMS) and bool(accesses(expr))

    @cached_property
    def _given_logits(self) -> set[Tensor]:
        """The inputs that reach a softmax through entrywise sums and products alone."""
        nodes = (node for body in self.definitions.values() for node in subexpressions(body))
        stack = [node.body for node in nodes if isinstance(node, Softmax | LogSoftmax | LogSumExp)]
        found: set[Tensor] = set()
        while stack:
            node = stack.pop()
            if node.is_Add or node.is_Mul:
                stack += node.args
            elif isinstance(node, Access) and node.tensor not in found:
                found.add(node.tensor)
                stack.append(self.definitions.get(node.tensor, node))
        return {tensor for tensor in found if tensor.per_sample}

    def _weighted_log(self, product: Expr) -> Expr:
        """`0 * log(0) = 0`, for a masked logit or an impossible class."""
        logs = [factor for factor in product.args if self._is_logarithmic(factor, REACH)]
        weights = [f for f in product.args if f not in logs and _may_vanish(f)]
        if len(logs) != 1 or not weights:
            return product
        if not free_indices(sympy.Mul(*weights)) <= free_indices(logs[0]):
            return product  # a matrix product, which a guard would take out of BLAS
        (log,), absent = logs, Compare("==", sympy.Mul(*weights), 0)
        formula = through(log, self.definitions, *_LOGARITHMS)
        if is_kind(formula, fn.softplus):
            return without(product, log) * fn.minimum(log, 1 / absent)
        if any(is_kind(formula, kind) for kind in _LOGARITHMS):
            # The floor is -1 where the weight is 0, else -inf. Unlike a choice, it keeps NaN.
            return without(product, log) * fn.maximum(log, -1 / absent)
        return without(product, log) * Where(absent, 0, log)

    def _decayed(self, product: Expr) -> Expr:
        """In `u**2 * exp(-u**2)` the exponential is 0 long before the power overflows."""
        number = product.as_coeff_Mul()[0]
        parts = {factor: self._factors(factor, REACH) for factor in product.args}
        decaying = [part for own in parts.values() for part in own if _decays(part)]
        inner = {access for part in decaying for access in accesses(part)}
        growing = [f for f, own in parts.items() if any(_grows(part, inner) for part in own)]
        nested = [  # as `exp(u)` is in `exp(u) * exp(-exp(u))`
            factor
            for factor, own in parts.items()
            if any(is_kind(part, fn.exp) for part in own)
            and any(part not in own and part.has(factor.as_base_exp()[0]) for part in decaying)
        ]
        growing = list(dict.fromkeys(growing + nested))
        small = sympy.Mul(*(f for f in parts if f not in growing and any(map(_decays, parts[f]))))
        steep = nested or len(growing) > 1 or any(_has_power(f) or abs(number) > 1 for f in growing)
        if small == 1 or not steep:
            return product
        own = sympy.Mul(number, small, *growing)
        return without(product, *factors(own)) * Where(Compare("==", small, 0), 0, own)


def _decays(factor: Expr) -> bool:
    base, power = factor.as_base_exp()
    if power.is_negative:
        return is_kind(base, fn.cosh)
    return any(is_kind(base, kind) for kind in (fn.exp, fn.sigmoid, sigmoid_slope))


def _is_singular(factor: Expr) -> bool:
    """Whether `factor` can be infinite, or undefined, at finite arguments."""
    base, power = factor.as_base_exp()
    steep = is_kind(base, fn.exp) or is_kind(base, fn.expm1) or not (power.is_Integer and power > 0)
    return steep and bool(accesses(factor))


def _chosen(factor: Expr) -> Expr | None:
    """The condition outside which `factor` is 0, if it has one."""
    if isinstance(factor, Where) and 0 in factor.args[1:]:
        condition, then, _ = factor.args
        return 1 - condition if then == 0 else condition
    complement = factor.is_Add and isinstance(1 - factor, Compare)
    return factor if isinstance(factor, Compare) or complement else None


def _may_vanish(factor: Expr) -> bool:
    return bool(accesses(factor)) and not factor.as_base_exp()[1].is_negative


def _grows(factor: Expr, variables: set[Access]) -> bool:
    """Whether `factor` is a polynomial in some of `variables`."""
    if factor.is_Add or factor.is_Mul:
        return any(_grows(part, variables) for part in factor.args)
    if factor.is_Pow:
        return bool(factor.exp.is_positive) and _grows(factor.base, variables)
    return factor in variables


def _has_power(factor: Expr) -> bool:
    return any(node.is_Pow and accesses(node) for node in subexpressions(factor))
