"""Choices that do not change a formula's value: letters, the order of terms, and signs."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import Index, Placeholder, Tensor
from ...equations.binders import Sum, accesses, free_indices
from ...equations.functions import log
from ...equations.nodes import Access, Apply, Compare, Delta, Inside, Partial, Where
from ...equations.program import blocks
from ...equations.scope import Scope
from ...equations.system import Assumption
from ...equations.text import to_text
from ...equations.traversal import subexpressions, tensors

# `l` is left for layers and `n` for samples.
_LETTERS = "ijkmpqrsuvabcd"
_SIZE_LETTERS = frozenset("cdhijkmopqrstv")
_INDEX_LETTERS = _SIZE_LETTERS.union(_LETTERS)
_Signature = frozenset[tuple[bool, frozenset[Tensor]]]


def is_gradient(tensor: Tensor) -> bool:
    """Whether `tensor` is `grad` of another."""
    return tensor.name.startswith("grad(")


def is_negative(term: Expr) -> bool:
    """Whether `term` is written with a minus sign."""
    return bool(term.as_coeff_Mul()[0].is_extended_negative)


def free_letters(taken: Collection[str], size: Expr, first: str = "") -> Iterator[str]:
    """Letters for an index, best first: its size's own, then `first`, then any."""
    own = size.name.lower() if size.is_Symbol and len(size.name) == 1 else ""
    letters = (own if own in _SIZE_LETTERS else "") + first + _LETTERS
    numbered = (f"i_{number}" for number in itertools.count(1))
    return (letter for letter in itertools.chain(letters, numbered) if letter not in taken)


def taken_letters(scope: Scope) -> set[str]:
    """The names in `scope`, and the letters with which they or their entries are printed."""
    names = {*scope.tensors, *scope.sizes, *scope.constants, *scope.functions}
    stems = {re.split(r"[_\d]", name)[0] for name in names}
    weights = (t for t in scope.tensors.values() if not t.per_sample and t not in scope.program)
    return names | stems | {tensor.name[0].lower() for tensor in weights if len(tensor.shape) > 1}


class Style:
    """What a model's own equations say about how to write its formulas."""

    def __init__(self, scope: Scope, assumptions: Iterable[Assumption]) -> None:
        self.scope = scope
        self.taken = taken_letters(scope)
        self.symmetric = {tensor for a in assumptions if (tensor := _symmetric(a)) is not None}
        self._places = {name: place for place, name in enumerate(scope.tensors)}

    def letters(self, size: Expr, first: str) -> Iterator[str]:
        """Letters for an index, best first. Those of the model's own equations keep their sizes."""
        written = [(name, own) for name, own in self.scope.index_names if name in _INDEX_LETTERS]
        ours = [name for name, own in written if own == size]
        yield from (name for name in ours if name not in self.taken)
        others = {name for name, _ in written} - {str(size).lower()}
        yield from free_letters(self.taken | others, size, first)

    @cached_property
    def _stepping(self) -> set[str]:
        recurrences = blocks(self.scope.program) if self.scope.initials else []
        names = {t.name for block in recurrences if block.step for t in block.tensors}
        return names | {f"grad({name})" for name in names}

    def counts_steps(self, index: Index, exprs: Iterable[Expr]) -> bool:
        """Whether `index` runs over the steps of a recurrence in `exprs`."""
        return any(
            access.tensor.name in self._stepping
            and index in free_indices(access.subscripts[access.tensor.per_sample])
            for expr in exprs
            for access in accesses(expr)
        )

    @cached_property
    def _differences(self) -> set[_Signature]:
        parts = itertools.chain.from_iterable(map(subexpressions, self.scope.program.values()))
        return {_signature(part) for part in parts if part.is_Add}

    def oriented(self, factors: Sequence[Expr], negative: bool) -> tuple[list[Expr], bool]:
        """The factors of a product, each difference turned the natural way, and the sign left."""
        factors = list(factors)
        free: list[int] = []

        def turn(place: int) -> bool:
            base, exponent = factors[place].as_base_exp()
            factors[place] = sympy.Pow(-base, exponent)
            return bool(exponent.is_odd)

        for place, factor in enumerate(factors):
            base, exponent = factor.as_base_exp()
            if not (base.is_Add and exponent.is_Integer and base.has(Access, Placeholder)):
                continue
            signs = set(map(is_negative, base.args))
            if signs == {False} or (len(signs) == 2 and _signature(base) in self._differences):
                continue
            if signs == {True} or _signature(-base) in self._differences:
                negative ^= turn(place)
                continue
            if base.as_coeff_Add()[0].is_negative:  # 1 - a
                negative ^= turn(place)
            if exponent.is_odd and not factor.as_base_exp()[0].as_coeff_Add()[0].is_positive:
                free.append(place)
        if negative and free:
            negative ^= turn(min(free, key=lambda place: self._plain_key(factors[place])))
        return factors, negative

    def _plain_key(self, expr: Expr) -> tuple[object, ...]:
        names = sorted(tensor.name for tensor in tensors(expr))
        return expr.as_base_exp()[0].as_coeff_Add()[0] != 0, len(names), names

    def term_key(self, term: Expr, node: s.Node) -> tuple[object, ...]:
        """Orders a sum: `p - y`, `W @ x + b`, `1 + exp(u)`, `v + eps`."""
        read = tensors(term)
        if not read:
            kind = 0 if term.is_Number else 1 if free_indices(term) or term.has(Placeholder) else 3
        else:
            kind = 1 if any(map(self.varies, read)) else 2
        count = sum(isinstance(part, s.Name) for part in s.walk(node))
        weighted = kind == 1 and not any(map(is_gradient, read)) and self._is_weighted_sum(term)
        text, order = to_text(node), sorted(map(self._place, read))
        weight = -count if kind == 2 else count
        return is_negative(term), kind, not weighted, weight, order, len(text), text

    def _is_weighted_sum(self, term: Expr) -> bool:
        return isinstance(term, Sum) and not all(map(self.varies, tensors(term)))

    def factor_key(
        self, factor: Expr, node: s.Node, others: Collection[Expr] = ()
    ) -> tuple[object, ...]:
        """Orders a product: constants, gradients, names, functions, sums, then matrix products."""
        base = factor.as_base_exp()[0]
        read = tensors(factor)
        if not read and not free_indices(factor) and not factor.has(Placeholder):
            kind = 0 if factor.is_number else 1 if base.is_Atom else 2
        elif isinstance(base, Access | Placeholder):
            gradient = isinstance(base, Access) and is_gradient(base.tensor)
            kind = 3 if gradient else 6 if others and 1 - factor in others else 4  # q * r * (1 - r)
        elif isinstance(base, Apply | Compare | Delta | Inside | Where | Partial):
            kind = 8 if isinstance(base, Apply) and base.function == log else 5
        elif base.is_Add:
            kind = 6 if base.as_coeff_Add()[0] != 0 else 7
        else:
            kind = 9
        return kind, sorted(map(self._place, read)), base.is_Add, to_text(node)

    def varies(self, tensor: Tensor) -> bool:
        """Whether `tensor` is anything but a parameter."""
        return tensor.per_sample or tensor in self.scope.program or is_gradient(tensor)

    def _place(self, tensor: Tensor) -> tuple[bool, int]:
        """Parameters first, then all else in the order of the forward pass."""
        return self.varies(tensor), self._places.get(tensor.name, -1)


def _signature(total: Expr) -> _Signature:
    return frozenset((is_negative(term), frozenset(tensors(term))) for term in total.args)


def _symmetric(assumption: Assumption) -> Tensor | None:
    left, right = assumption.left, assumption.right
    if assumption.op != "==" or not (isinstance(left, Access) and isinstance(right, Access)):
        return None
    own = left.subscripts[left.tensor.per_sample :]
    whole = len(own) == 2 and set(own) == set(assumption.indices) and own[0] != own[1]
    turned = left.tensor == right.tensor and right.subscripts[-2:] == own[::-1]
    return left.tensor if whole and turned else None
