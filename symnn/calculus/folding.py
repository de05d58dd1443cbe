"""Folds forward equations back into a derived expression, so that it speaks in their names."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy
from sympy import Expr

from ..equations.atoms import Tensor
from ..equations.binders import free_indices, substitute
from ..equations.nodes import ONE, ZERO, Access, entry
from ..equations.program import Program
from ..equations.traversal import tensors, transform
from .cost import cost
from .matching import match, skeletons
from .tidy import content, denominators, product, skeleton, tidy

_MANY_TERMS = 8


@dataclass(frozen=True)
class Fold:
    """A forward equation `tensor = rest * base**exponent`, solved for that power."""

    tensor: Tensor
    base: Expr
    exponent: Expr
    rest: Expr

    def applied(self, expr: Expr) -> Expr:
        """`expr` with each whole multiple of the power put as `tensor / rest`."""
        wanted = {skeleton(self.base), skeleton(-self.base)}
        # In u = x / norm(x), the x inside the norm must stay for the norm to cancel.
        kept = {skeleton(factor.as_base_exp()[0]) for factor in sympy.Mul.make_args(self.rest)}
        kept -= wanted

        def rule(node: Expr) -> Expr:
            base, exponent = (node.base, node.exp) if node.is_Pow else (node, ONE)
            if not node.is_Pow and self.exponent != 1 or node.is_Pow and self.exponent == 1:
                return node
            times = exponent / self.exponent
            number, base = content(base) if exponent.is_Integer else (ONE, base)
            renaming = match(self.base, base) if times.is_Integer else None
            if renaming is None:
                return node
            # An axis that the base lacks has size 1.
            renaming = dict.fromkeys(self.tensor.indices, ZERO) | renaming
            solved = substitute(entry(self.tensor) / self.rest, renaming)
            return number**exponent * solved**times

        def relevant(node: Expr) -> bool:
            return not wanted.isdisjoint(skeletons(node)) and skeleton(node) not in kept

        return tidy(transform(expr, rule, relevant))


class Folds:
    """The ways to solve each forward equation for one of its factors."""

    def __init__(self, definitions: Program) -> None:
        self.by_base: dict[int, list[Fold]] = {}
        self.place = {tensor: place for place, tensor in enumerate(definitions)}
        for tensor, body in definitions.items():
            for fold in _solutions(tensor, tidy(body)):
                self.by_base.setdefault(skeleton(fold.base), []).append(fold)

    def shorter(self, expr: Expr, whole_only: bool = False) -> tuple[Expr, Tensor] | None:
        """`expr` after the fold that shortens it most, and the tensor that this brings in.

        With `whole_only`, only an equation's whole right side is replaced. No fold may bring in a
        division: the divisor might be 0.
        """
        found = (fold for key in skeletons(expr) for fold in self.by_base.get(key, ()))
        best: tuple[Expr, Tensor] | None = None
        for fold in sorted(found, key=lambda fold: (self.place[fold.tensor], skeleton(fold.base))):
            if not (whole_only and tensors(fold.rest)):
                folded = fold.applied(expr)
                safe = denominators(folded) <= denominators(expr)
                if safe and cost(folded) < cost(best[0] if best else expr):
                    best = folded, fold.tensor
        return best

    def named(self, expr: Expr) -> Expr:
        """`expr` with every whole right side replaced by its name."""
        if len(expr.args) > _MANY_TERMS and expr.is_Add:
            return sympy.Add(*map(self.named, expr.args))
        while found := self.shorter(expr, whole_only=True):
            expr = found[0]
        return expr


def _solutions(tensor: Tensor, body: Expr) -> Iterator[Fold]:
    if isinstance(body, Access) or tensor in tensors(body):
        return
    axes = {index for index in tensor.indices if index.size != 1}
    factors = sympy.Mul.make_args(body)
    if sum(bool(tensors(factor)) for factor in factors) > 1 and axes <= free_indices(body):
        yield Fold(tensor, body, ONE, ONE)
    for factor in factors:
        base, exponent = (factor.base, factor.exp) if factor.is_Pow else (factor, ONE)
        if not exponent.is_Rational:
            base, exponent = factor, ONE
        if tensors(base) and axes <= free_indices(base):
            number, base = content(base) if exponent.is_Integer else (ONE, base)
            rest = product([number**exponent, *(f for f in factors if f is not factor)])
            yield Fold(tensor, base, exponent, rest)
