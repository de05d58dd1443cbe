"""Arrays whose axes are labelled by indices, and entrywise arithmetic on them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
from sympy import Expr

from ..equations.atoms import BATCH, Constant, Index
from .graph import FLOAT_TYPE, SAMPLE_COUNT, Graph, Node, Span
from .ordering import Length, Pair, Product, usual_size

COMPARING = {"<": "less", "<=": "less_equal", "==": "equal", "!=": "not_equal"}
_WHOLE = frozenset(("add", "subtract", "multiply", "negative"))
_LONGEST_PRODUCT = 16  # higher powers are left to pow
_LARGEST_INTEGER = 2**31


class Term(NamedTuple):
    """An array with an index for each axis. It does not vary with any other index."""

    node: Node
    indices: tuple[Index, ...] = ()


def sizes_of(indices: Iterable[Index]) -> tuple[Expr, ...]:
    """The shape that these indices run over."""
    return tuple(index.size for index in indices)


@lru_cache(maxsize=1 << 14)
def plain_number(expr: Expr) -> Expr | None:
    """`expr` without named constants, if Python can compute it from the sizes and cannot fail."""
    if isinstance(expr, Constant):
        return expr.value
    if expr.is_Symbol or expr.is_Number or expr.is_NumberSymbol or isinstance(expr, sympy.floor):
        return expr
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow):
        return None
    parts = [part for part in map(plain_number, expr.args) if part is not None]
    if len(parts) < len(expr.args):
        return None
    if expr.is_Pow:
        base, exponent = parts
        natural = exponent.is_Integer and exponent.is_positive
        if not (exponent.is_Rational and (natural or base.is_positive)):
            return None
    return expr.func(*parts)


def joint_indices(terms: Iterable[Term]) -> tuple[Index, ...]:
    """The indices of all terms, in the order of the one that has most; the samples' first."""
    ranked = sorted(terms, key=lambda term: -len(term.indices))
    found = dict.fromkeys(index for term in ranked for index in term.indices)
    return tuple(sorted(found, key=lambda index: index.size != BATCH))


class Terms(Graph):
    """Makes the nodes for operations on terms."""

    def __init__(self, length: Length = usual_size) -> None:
        """Products are ordered for axes of this `length`; `choices` records how."""
        super().__init__()
        self.length = length
        self.choices: list[tuple[Product, Pair]] = []

    def term(self, op: str, args: tuple[Any, ...], over: Iterable[Index], kind: str = "f") -> Term:
        """The term `op(*args)`, whose axes are `over`."""
        indices = tuple(over)
        return Term(self.add(op, args, sizes_of(indices), kind), indices)

    def number(self, value: Expr | int) -> Term:
        """A Python number, which may depend on sizes."""
        value = sympy.S(value).xreplace({BATCH: SAMPLE_COUNT})
        small = not value.is_number or (value.is_Integer and abs(value) < _LARGEST_INTEGER)
        return self.term("number", (value,), (), "i" if small and value.is_integer else "f")

    def counter(self, index: Index) -> Term:
        """The index's own values."""
        return self.term("arange", (index.size,), (index,), "i")

    def floats(self, term: Term) -> Term:
        """`term` as an array of the float type."""
        if term.node.kind == "f" and not term.node.is_number:
            return term
        return self.term("cast", (term.node, FLOAT_TYPE), term.indices)

    def ordered(self, term: Term, order: Iterable[Index]) -> Term:
        """`term` with its axes in this order, which may name more."""
        indices = tuple(index for index in order if index in term.indices)
        node, axes = term.node, tuple(map(term.indices.index, indices))
        if indices != term.indices and node.op == "permute":
            node, axes = node.args[0], tuple(node.args[1][axis] for axis in axes)
        if axes == tuple(range(len(axes))):
            return Term(node, indices)
        return self.term("permute", (node, axes), indices, node.kind)

    def aligned(self, term: Term, indices: Sequence[Index]) -> Node:
        """`term`'s array, ready to broadcast against one over `indices`."""
        node, own = self.ordered(term, indices)
        tail = indices[indices.index(own[0]) :] if own else ()
        if len(tail) == len(own):
            return node
        items = tuple(Span() if index in own else None for index in tail)
        shape = (index.size if index in own else sympy.S.One for index in tail)
        return self.add("index", (node, items), shape, node.kind)

    def spread(self, term: Term, indices: Sequence[Index]) -> Term:
        """`term` as floats, with exactly these axes."""
        term = self.floats(term)
        if len(term.indices) == len(indices):
            return self.ordered(term, indices)
        return self.term("broadcast_to", (self.aligned(term, indices), sizes_of(indices)), indices)

    def entrywise(self, op: str, terms: Sequence[Term], kind: str = "f") -> Term:
        """`op` of matching entries, with the terms' types as they are."""
        indices = joint_indices(terms)
        return self.term(op, tuple(self.aligned(term, indices) for term in terms), indices, kind)

    def apply(self, op: str, *terms: Term) -> Term:
        """An arithmetic operation or comparison, in the float type unless it is on integers."""
        arrays = [term.node.kind for term in terms if not term.node.is_number]
        kinds = {term.node.kind for term in terms}
        compares = op in COMPARING.values()
        if op == "multiply" and kinds == {"b"}:
            return self.entrywise("logical_and", terms, "b")
        if arrays and kinds == {"i"} and (compares or op in _WHOLE):
            return self.entrywise(op, terms, "b" if compares else "i")
        if op != "multiply" or sorted(arrays) != ["b", "f"]:
            terms = tuple(t if t.node.is_number and arrays else self.floats(t) for t in terms)
        return self.entrywise(op, terms, "b" if compares else "f")

    def sum(self, added: Sequence[Term], subtracted: Sequence[Term] = ()) -> Term:
        """The sum of some terms less the others, the smallest arrays first."""
        signed = [(term, True) for term in added] + [(term, False) for term in subtracted]
        (result, positive), *rest = sorted(signed, key=lambda pair: _rank(pair[0]))
        for term, plus in rest:
            if plus == positive:
                result = self.apply("add", term, result)
            else:
                result = self.apply("subtract", *((term, result) if plus else (result, term)))
            positive = positive or plus
        return result if positive else self.apply("negative", result)

    def product(self, factors: Sequence[Term], divisors: Sequence[Term] = ()) -> Term:
        """The product of some terms over the others, the smallest arrays first."""
        numbers = [term.node.args[0] for term in factors if term.node.is_number]
        scale = sympy.Mul(*numbers)
        arrays = sorted((term for term in factors if not term.node.is_number), key=_rank)
        if arrays and scale == -1:
            arrays[0] = self.apply("negative", arrays[0])
        elif scale != 1 or not arrays:
            arrays.insert(0, self.number(scale))
        result, *rest = arrays
        steps = [(term, "multiply") for term in rest] + [(term, "divide") for term in divisors]
        for term, op in sorted(steps, key=lambda pair: len(pair[0].indices)):
            result = self.apply(op, result, term)
        return result

    def power(self, base: Term, exponent: sympy.Rational) -> Term:
        """`base` to a positive constant power, by products and a square root where it can."""
        if exponent.q > 2 or exponent > _LONGEST_PRODUCT:
            return self.apply("power", base, self.number(exponent))
        if exponent == sympy.S.Half:
            return self.apply("sqrt", base)
        if exponent == 1:
            return base
        if exponent % 2 == 0:
            return self.apply("square", self.power(base, exponent / 2))
        rest = exponent % 1 or sympy.S.One
        return self.apply("multiply", self.power(base, exponent - rest), self.power(base, rest))

    def select(self, condition: Term, then: Term, otherwise: Term) -> Term:
        """`then` where the condition is not 0, else `otherwise`."""
        if condition.node.kind != "b":
            condition = self.apply("not_equal", condition, self.number(0))
        branches = (then, otherwise)
        if not condition.indices:
            indices = joint_indices(branches)
            nodes = (self.spread(branch, indices).node for branch in branches)
            return self.term("choose", (condition.node, *nodes), indices)
        if not otherwise.node.is_number:
            otherwise = self.floats(otherwise)
        if not then.node.is_number or otherwise.node.is_number:
            then = self.floats(then)
        return self.entrywise("where", (condition, then, otherwise))

    def reduce(self, op: str, term: Term, over: Iterable[Index], *more: Any) -> Term:
        """`op` of `term` along the axes `over`, all of which it has."""
        axes = tuple(sorted(map(term.indices.index, over)))
        rest = (index for axis, index in enumerate(term.indices) if axis not in axes)
        return self.term(op, (self.floats(term).node, axes, *more), rest) if axes else term

    def join(self, pieces: Sequence[tuple[Term, Index]], index: Index) -> Term:
        """The pieces end to end along `index`; each comes with the index that stands for it."""
        own = {part: index for _, part in pieces}
        renamed = [Term(t.node, tuple(own.get(i, i) for i in t.indices)) for t, _ in pieces]
        indices = tuple(dict.fromkeys((*joint_indices(renamed), index)))
        nodes = tuple(
            self.spread(term, [part if i == index else i for i in indices]).node
            for term, part in pieces
        )
        return self.term("concatenate", (nodes, indices.index(index)), indices)


def _rank(term: Term) -> tuple[int, bool]:
    return len(term.indices), not term.node.is_number
