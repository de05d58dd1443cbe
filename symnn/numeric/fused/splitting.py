"""Breaks a task into simple equations, in which nothing is computed twice.

Afterwards every binder is a `Sum` or a `Max` and the whole body of its equation. Elementary
functions have equations of their own, so the backward pass finds those of the forward pass.
"""

import math
from collections.abc import Iterable

import sympy
from sympy import Expr

from ...equations import functions
from ...equations.atoms import BATCH, SAMPLE, Index, Tensor, fresh_index
from ...equations.binders import (
    Binder,
    FirstMax,
    LogSoftmax,
    LogSumExp,
    Max,
    Softmax,
    Sum,
    free_indices,
    substitute,
)
from ...equations.nodes import ONE, Access, Apply, Compare, Delta, Where, entry
from ...equations.program import blocks, pruned
from ...equations.sizes import affine
from ...equations.traversal import instantiate, map_operands, subexpressions, tensors
from ..task import Task
from .analysis import (
    Declined,
    Sizes,
    is_costly,
    is_sech_squared,
    ordered,
    reads_samples,
    within_sample,
)
from .elementary import CHEAP, COSTLY

_LONGEST_LOOK_UP = 64


def split(task: Task, sizes: Sizes) -> tuple[dict[Tensor, Expr], list[Tensor]]:
    """The simple equations, and a tensor of its own for each of the task's results."""
    splitter = _Splitter(sizes)
    for block in blocks(task.program):
        splitter.in_recurrence = bool(block.step)
        for tensor in block.tensors:
            body = splitter.visit(task.program[tensor])
            if block.step:
                splitter.program[tensor] = body
            else:
                splitter.aliases[tensor] = splitter.named(body)
    results = []
    for position, tensor in enumerate(task.results):
        results.append(Tensor(f"#result{position}", tensor.shape, tensor.per_sample))
        splitter.program[results[-1]] = splitter.visit(entry(tensor))
    return pruned(splitter.program, results), results


class _Splitter:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.program: dict[Tensor, Expr] = {}
        self.aliases: dict[Tensor, Expr] = {}
        self.in_recurrence = False
        self._by_body: dict[Expr, Tensor] = {}
        self._depths: dict[Tensor, int] = {}  # how many binders lie behind each tensor

    def named(self, expr: Expr, only_if_known: bool = False) -> Expr:
        """A read of the tensor that holds `expr` for all values of its indices."""
        if isinstance(expr, Access) or not (free_indices(expr) or tensors(expr)):
            return expr
        indices = ordered(free_indices(expr))
        shape = [index.size for index in indices if index != SAMPLE]
        tensor = Tensor(f"#{len(self.program)}", shape, SAMPLE in indices)
        body = substitute(expr, dict(zip(indices, tensor.indices, strict=True)))
        if body not in self._by_body:
            if only_if_known:
                return expr
            self._by_body[body], self.program[tensor] = tensor, body
            self._depths[tensor] = self._depth(body) + isinstance(body, Binder)
        return Access(self._by_body[body], *indices)

    def visit(self, expr: Expr) -> Expr:
        """`expr` with reads in place of its binders and elementary functions."""
        if isinstance(expr, Access):
            return self._read(expr)
        if isinstance(expr, Binder):
            return self._binder(expr)
        if isinstance(expr, Apply) and expr.function.name not in {*CHEAP, *COSTLY}:
            raise Declined(f"{expr.function.name} has no vector form")
        for factor in sympy.Mul.make_args(expr):
            if isinstance(factor, Delta) and tensors(factor):
                return self._looked_up(factor, expr.xreplace({factor: ONE}))
        if is_sech_squared(expr):
            return self._kept(map_operands(expr.base, self.visit) ** -2)
        expr = map_operands(expr, self.visit)
        if is_costly(expr):
            return self._kept(expr)
        if isinstance(expr, Apply):
            return self.named(expr, only_if_known=True)
        return self._early_factors_named(expr) if expr.is_Mul else expr

    def _read(self, access: Access) -> Expr:
        samples = int(access.tensor.per_sample)
        if samples and access.subscripts[0] != SAMPLE:
            raise Declined("one sample reads another")
        for axis, subscript in enumerate(access.subscripts[samples:], samples):
            if affine(subscript) is None:
                index = fresh_index(access.tensor.axes[axis])
                others = (*access.subscripts[:axis], index, *access.subscripts[axis + 1 :])
                picked = Delta(index, subscript) * Access(access.tensor, *others)
                return self.visit(Sum.over(picked, [index]))
        alias = self.aliases.get(access.tensor)
        return access if alias is None else instantiate(alias, access)

    def _looked_up(self, delta: Delta, value: Expr) -> Expr:
        """Lanes cannot each go to a place of their own, so they all pass by every place."""
        places = [side for side in delta.args if not tensors(side)]
        if not places or self.sizes.volume(free_indices(places[0])) > _LONGEST_LOOK_UP:
            raise Declined("a subscript is looked up in a long axis")
        return self.visit(Where(Compare("==", *delta.args), value, 0))

    def _depth(self, expr: Expr) -> int:
        return max((self._depths.get(tensor, 0) for tensor in tensors(expr)), default=0)

    def _kept(self, expr: Expr) -> Expr:
        """`expr` named, unless that takes far more room than what it reads."""
        read = sum(map(self.sizes.entries, tensors(expr)))
        return self.named(expr) if self.sizes.volume(free_indices(expr)) <= 4 * read + 64 else expr

    def _early_factors_named(self, product: Expr) -> Expr:
        """Factors that are known long before the others, such as an activation's slope, as one."""
        depth = self._depth(product)
        early = [f for f in product.args if reads_samples(f) and self._depth(f) < depth]
        merged = sympy.Mul(*early)
        divides = any(node.is_Pow and node.exp.is_negative for node in subexpressions(merged))
        if self.in_recurrence or not (divides or len(tensors(merged)) > 1):
            return product
        if all(factor.is_Pow and factor.exp.is_negative for factor in early):
            return product  # a reciprocal may overflow where the quotient does not
        return sympy.Mul(self._kept(merged), *(f for f in product.args if f not in early))

    def _binder(self, node: Binder) -> Expr:
        body, indices = node.open()
        over_samples = [index for index in indices if index.size == BATCH]
        if over_samples:
            if not isinstance(node, Sum) or len(over_samples) > 1 or SAMPLE in free_indices(node):
                raise Declined("the samples are coupled")
            body = substitute(body, {over_samples[0]: SAMPLE})
            indices = (SAMPLE, *within_sample(indices))
        body = self.visit(body)
        if isinstance(node, Sum):
            return self._sum(body, list(indices))
        if not isinstance(node, Max | FirstMax | LogSumExp | Softmax | LogSoftmax):
            raise Declined("a matrix function is LAPACK's work")
        if isinstance(node, Max):
            return self.named(Max.over(body, indices))
        body, at = self.named(body), dict(zip(indices, node.at, strict=False))
        top = self.named(Max.over(body, indices))
        if isinstance(node, FirstMax):
            rank = sympy.S.Zero
            for index in indices:
                rank = rank * index.size - index
            first = Max.over(Where(Compare("<", body, top), -sympy.oo, rank), indices)
            return Compare("==", self.named(first), substitute(rank, at))
        top = self.named(Where(Compare("<", functions.absolute(top), sympy.oo), top, 0))
        # The greatest entry's term is 1. Summing the others keeps a small logarithm accurate.
        gap = body - top
        power = self.named(functions.exp(gap))
        ties = self._sum(Compare("==", body, top), list(indices))
        others = self._sum(Where(Compare("==", body, top), 0, power), list(indices))
        rest = self.named(others + self.named(ties - 1))
        if isinstance(node, Softmax):
            return substitute(power, at) / self.named(rest + 1)
        logarithm = self.named(functions.log1p(rest))
        if isinstance(node, LogSumExp):
            return top + logarithm
        return self.named(substitute(self.named(gap), at) - logarithm)

    def _sum(self, body: Expr, indices: list[Index]) -> Expr:
        """The sum, in as few multiplications as summing one index at a time allows."""
        factors = sympy.Mul.make_args(body)
        outside = [f for f in factors if free_indices(f).isdisjoint(indices)]
        inside = [f for f in factors if f not in outside]
        present = _indices(inside)
        outside += [index.size for index in indices if index not in present]
        indices = [index for index in indices if index in present]
        if not indices:
            return sympy.Mul(*outside)
        if len(indices) > 1 and not any(isinstance(factor, Delta) for factor in inside):
            for index in sorted(within_sample(indices), key=lambda i: self._reach(i, inside)):
                if self._reach(index, inside) < self.sizes.volume(present):
                    inner = self._sum(sympy.Mul(*inside), [index])
                    others = [other for other in indices if other != index]
                    return sympy.Mul(*outside, self._sum(inner, others))
        term = sympy.Mul(*self._grouped(inside))
        return sympy.Mul(*outside, self.named(Sum.over(term, indices)))

    def _reach(self, index: Index, factors: list[Expr]) -> float:
        """The steps that summing `index` first takes; infinite if all factors have it."""
        having = [factor for factor in factors if index in free_indices(factor)]
        if not any(tensors(factor) for factor in factors if factor not in having):
            return math.inf
        return self.sizes.volume(_indices(having))

    def _grouped(self, factors: list[Expr]) -> list[Expr]:
        """The factors of a sum's term, those that repeat over some index computed beforehand."""
        everything = _indices(factors)
        groups: dict[frozenset[Index], Expr] = {}
        loose = []
        for factor in sorted(factors, key=lambda f: -len(free_indices(f))):
            own = free_indices(factor)
            if own == everything or not tensors(factor):
                loose.append(factor)
            else:
                key = next((key for key in groups if own <= key), own)
                groups[key] = groups.get(key, 1) * factor
        return [*loose, *map(self._kept, groups.values())]


def _indices(factors: Iterable[Expr]) -> frozenset[Index]:
    return frozenset[Index]().union(*map(free_indices, factors))
