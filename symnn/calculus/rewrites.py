"""Small moves that keep an expression's value. Each offers candidates; the shortest wins."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import sympy
from sympy import Expr

from ..equations.atoms import Index, Tensor, fresh_indices
from ..equations.binders import Inverse, Sum, free_indices, height, substitute
from ..equations.nodes import Access, Delta
from ..equations.program import Program
from ..equations.system import OBJECTIVE, Assumption
from ..equations.traversal import inline, operands, subexpressions, tensors, transform
from .cost import cost
from .folding import Folds
from .inverses import cancel_inverses
from .matching import match, skeletons
from .tidy import collect, denominators, expand, product, skeleton, summed, tidy

_LONGEST = 150  # past this cost, an expression is left as it is
_UNFOLDINGS = 5
_OCCURRENCES = 8


@dataclass(frozen=True)
class Move:
    """The result of one rule, and what it used."""

    rule: str
    after: Expr
    tensors: tuple[Tensor, ...] = ()
    assumption: Assumption | None = None


class Rewriter:
    """Shortens expressions, given the forward equations and any assumptions."""

    def __init__(self, forward: Program, assumptions: Sequence[Assumption] = ()) -> None:
        # det(X) * inv(X).T says more than the same with the loss's name in place of det(X).
        losses = {t for t in tensors(forward.get(OBJECTIVE, OBJECTIVE)) if not t.shape}
        self.definitions = {t: b for t, b in forward.items() if t not in (*losses, OBJECTIVE)}
        self.folds = Folds(self.definitions)
        self.equalities = [a for a in assumptions if a.op == "=="]
        self._constant_sum = cache(self._find_constant_sum)

    def shortened(self, expr: Expr) -> list[Move]:
        """The moves that shorten `expr`, in order, until none does."""
        moves: list[Move] = []
        while cost(expr) <= _LONGEST and (found := self._next(expr)):
            moves += found
            expr = found[-1].after
        return moves

    def _next(self, expr: Expr) -> list[Move] | None:
        rules = (
            self._fold,
            self._regroup,
            self._drop_constant_sums,
            self._cancel_inverses,
            self._assume,
            self._use_symmetry,
        )
        for rule in rules:
            shorter = [moves for moves in rule(expr) if cost(moves[-1].after) < cost(expr)]
            if shorter:
                return min(shorter, key=lambda moves: cost(moves[-1].after))
        return None

    def _fold(self, expr: Expr) -> Iterator[list[Move]]:
        """With n = c * r, c * r**3 = n * r**2."""
        if found := self.folds.shorter(expr):
            yield [Move("definition", found[0], (found[1],))]

    def _regroup(self, expr: Expr) -> Iterator[list[Move]]:
        """a * (b / a + c) + c * d = b + c * (a + d)."""
        if any(node.is_Add for node in subexpressions(expr)):
            for opened in dict.fromkeys((expr, self._opened(expr), expand(expr))):
                yield [Move("simplify", collect(opened))]
            yield [Move("simplify", tidy(transform(expr, _regrouped_inside, _has_sum)))]
        if any(isinstance(node, Delta) for node in subexpressions(expr)):
            terms = sympy.Add.make_args(expand(expr))
            yield [Move("delta", collect(sympy.Add(*map(_on_the_diagonal, terms))))]

    def _opened(self, expr: Expr) -> Expr:
        """`expr` multiplied out, but for differences such as x - mu that a fold may yet need."""

        def splits(terms: Expr) -> bool:
            return bool(denominators(terms)) or any(t.name[-1] == ")" for t in tensors(terms))

        return expand(expr, splits)

    def _drop_constant_sums(self, expr: Expr) -> Iterator[list[Move]]:
        """With mu = mean(x), sum(x - mu) = 0."""
        used: list[Tensor] = []

        def rule(node: Expr) -> Expr:
            found = self._constant_sum(node) if isinstance(node, Sum) else None
            used.extend(found[1] if found else ())
            return found[0] if found else node

        if _has_sum(expr):
            opened = self._opened(expr)
            after = transform(opened, rule, _has_sum)
            if used:
                before = [Move("simplify", collect(opened))] if collect(opened) != expr else []
                yield [
                    *before,
                    Move("vanishing sum", collect(tidy(after)), (*dict.fromkeys(used),)),
                ]

    def _find_constant_sum(self, node: Sum) -> tuple[Expr, tuple[Tensor, ...]] | None:
        if sum(bool(tensors(factor)) for factor in sympy.Mul.make_args(node.body)) > 1:
            return None
        expr, used = node, []
        for _ in range(_UNFOLDINGS):
            linear = [t for t in _linear_tensors(expr) if t in self.definitions]
            if not linear or cost(expr) > 20:
                return None
            used.append(max(linear, key=self.folds.place.__getitem__))
            expr = collect(expand(tidy(inline(expr, {used[-1]: self.definitions[used[-1]]}))))
            if not tensors(expr):
                return expr, tuple(used)
        return None

    def _cancel_inverses(self, expr: Expr) -> Iterator[list[Move]]:
        """For square matrices, A @ X @ inv(B @ A @ X) = inv(B)."""
        if any(isinstance(node, Inverse) for node in subexpressions(expr)):
            yield [Move("simplify", collect(cancel_inverses(expr)))]

    def _use_symmetry(self, expr: Expr) -> Iterator[list[Move]]:
        """The inverse of a symmetric matrix is symmetric."""
        for node in (node for node in subexpressions(expr) if isinstance(node, Inverse)):
            pattern = node.rebuilt(Inverse, fresh_indices(index.size for index in node.bound))
            body, indices = node.open()
            body = tidy(inline(body, self.definitions))
            turned = tidy(substitute(body, dict(zip(indices, indices[::-1], strict=True))))
            reasons = (
                [None]
                if body == turned
                else [
                    assumption
                    for assumption in self.equalities
                    if (renaming := match(assumption.left, body)) is not None
                    and substitute(assumption.right, renaming) == turned
                ]
            )
            for assumption in reasons:
                rule = "simplify" if assumption is None else "assumption"
                for after in _replacements(expr, pattern, node.rebuilt(Inverse, pattern.at[::-1])):
                    yield [Move(rule, collect(tidy(after)), (), assumption)]

    def _assume(self, expr: Expr) -> Iterator[list[Move]]:
        """With sum(y) == 1, p * sum(y) = p."""
        for assumption in self.equalities:
            left, right = tidy(assumption.left), tidy(assumption.right)
            for pattern, result in ((left, right), (right, left)):
                number, pattern = pattern.as_independent(Access, as_Add=False)
                usable = tensors(pattern) and free_indices(result) <= free_indices(pattern)
                if usable and skeleton(pattern) in skeletons(expr):
                    for after in _replacements(expr, pattern, result / number):
                        yield [Move("assumption", collect(tidy(after)), (), assumption)]


def _has_sum(expr: Expr) -> bool:
    return height(expr) > 0


def _regrouped_inside(node: Expr) -> Expr:
    """A sum with its body multiplied out and collected, if that is shorter."""
    if not isinstance(node, Sum) or not any(part.is_Add for part in subexpressions(node.body)):
        return node
    body, indices = node.open()
    return min(node, summed(collect(expand(tidy(body))), indices), key=cost)


def _on_the_diagonal(term: Expr) -> Expr:
    """delta(i, j) * f[i, j] = delta(i, j) * f[i, i]."""
    for delta in (factor for factor in sympy.Mul.make_args(term) if isinstance(factor, Delta)):
        i, j = delta.args
        if isinstance(i, Index) and isinstance(j, Index) and i.size == j.size:
            return min(term, product([delta, tidy(substitute(term, {j: i}))]), key=cost)
    return term


def _linear_tensors(expr: Expr) -> set[Tensor]:
    """The tensors in the sums of `expr`, outside any function. Its outer factors do not count."""

    def visit(node: Expr, inside: bool) -> Iterator[Tensor]:
        if isinstance(node, Access) and inside:
            yield node.tensor
        elif node.is_Add or node.is_Mul or isinstance(node, Sum):
            for operand in operands(node):
                yield from visit(operand, inside or not node.is_Mul)

    return set(visit(expr, False))


def _replacements(expr: Expr, pattern: Expr, result: Expr) -> Iterator[Expr]:
    """`expr` with every occurrence of `pattern` replaced, and then with each one alone."""
    key = skeleton(pattern)

    def replaced(chosen: int | None) -> Expr:
        count = itertools.count()

        def rule(node: Expr) -> Expr:
            renaming = match(pattern, node)
            if renaming is None or chosen not in (next(count), None):
                return node
            return substitute(result, renaming)

        return transform(expr, rule, lambda node: key in skeletons(node))

    yield replaced(None)
    if tensors(result):
        yield from itertools.takewhile(expr.__ne__, map(replaced, range(_OCCURRENCES)))
