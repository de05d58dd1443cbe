"""Every entry of a formula, written out in SymPy at small sizes."""

import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import sympy
from sympy import Expr

from ..equations import binders as b
from ..equations.atoms import BATCH, Index, Tensor
from ..equations.errors import ArgumentError, LimitError, ShapeError, suggestion
from ..equations.nodes import ONE, ZERO, Access, Delta
from ..equations.scope import Scope
from ..equations.traversal import operands
from .to_sympy import Converter, Relation, Term, Values

EXPLICIT_STEPS = 100_000  # nodes visited while writing entries out
EXPLICIT_NODES = 1_000_000  # in the entries as they would be printed
EXPLICIT_MATRIX = 4  # rows of a determinant or inverse
_CONDITION = 100  # nodes in the condition of a Piecewise, which SymPy searches many times


class Entries(Converter):
    """Writes entries out, down to inputs and parameters, for one sample at given sizes."""

    def __init__(
        self, scope: Scope, sizes: Mapping[str, int], body_of: Callable[[Tensor], Expr | None]
    ) -> None:
        super().__init__(scope)
        for name, value in sizes.items():
            if name not in scope.sizes:
                mend = (
                    suggestion(name, scope.sizes) or f" It has {', '.join(scope.sizes) or 'none'}."
                )
                raise ArgumentError(f"the model has no size {name!r}.{mend}")
            if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
                raise ArgumentError(
                    f"the size {name} must be a whole number from 1, got {value!r}."
                )
        for need in scope.requirements:
            known = {size.name for size in (need.left - need.right).free_symbols} <= sizes.keys()
            if known and not need.holds(sizes):
                raise ShapeError(f"{need.reason} needs {need.left} {need.op} {need.right}.")
        self.sizes, self.body_of = sizes, cache(body_of)
        self.done: dict[object, Expr] = {}
        self.steps, self.nodes = 0, _node_counter()

    def array(self, tensor: Tensor, body: Expr) -> Any:
        """All entries of `tensor`, whose equation is `body`."""
        try:
            points = self._points(tensor.indices, {})
            if len(points) * self._least_nodes(body, {}) > EXPLICIT_NODES:
                raise _too_large()
            entries = [self.convert(body, at) for at in points]
            if sum(map(self.nodes, entries)) > EXPLICIT_NODES:
                raise _too_large()
        except RecursionError:
            raise _too_large() from None
        shape = [self.convert(size, {}) for size in tensor.shape]
        if len(shape) > 2:
            return sympy.Array(entries, shape)
        return sympy.Matrix(*(*shape, 1, 1)[:2], entries)

    def _least_nodes(self, expr: Expr, known: dict[Tensor, int]) -> int:
        """A low estimate of one entry's size, to refuse a hopeless case before any work."""
        if isinstance(expr, Access) and expr.tensor not in known:
            known[expr.tensor] = 1  # a recurrence counts as one step
            if (body := self.body_of(expr.tensor)) is not None:
                known[expr.tensor] = self._least_nodes(body, known)
        if isinstance(expr, Access):
            return known[expr.tensor]
        sizes = [self._least_nodes(part, known) for part in operands(expr)]
        if isinstance(expr, b.Binder) and not expr.body.has(Delta):
            return sizes[0] * math.prod(int(self.convert(i.size, {})) for i in expr.bound)
        return 1 + sum(sizes)

    def suits_piecewise(self, relations: list[Relation]) -> bool:
        small = all(
            self.nodes(left) + self.nodes(right) < _CONDITION for left, _, right in relations
        )
        return small and super().suits_piecewise(relations)

    def _points(self, indices: Sequence[Index], values: Values) -> list[Values]:
        counts = [int(self.convert(index.size, values)) for index in indices]
        if math.prod(counts) > EXPLICIT_STEPS - self.steps:
            raise _too_large()
        points = itertools.product(*(map(sympy.Integer, range(count)) for count in counts))
        return [{**values, **dict(zip(indices, point, strict=True))} for point in points]

    def convert(self, expr: Expr, values: Values) -> Expr:
        self.steps += 1
        if self.steps > EXPLICIT_STEPS:
            raise _too_large()
        if not expr.args:
            return super().convert(expr, values)
        key = expr, frozenset((index, values[index]) for index in b.free_indices(expr))
        if key not in self.done:
            self.done[key] = super().convert(expr, values)
            if self.nodes(self.done[key]) > EXPLICIT_NODES:
                raise _too_large()
        return self.done[key]

    def size(self, size: sympy.Symbol) -> Expr:
        if size == BATCH or size.name in self.sizes:
            return sympy.Integer(1 if size == BATCH else self.sizes[size.name])
        if size in self.scope.aliases:
            return self.convert(self.scope.aliases[size], {})
        raise ArgumentError(f"explicit needs the size {size}, as in explicit({size}=2).")

    def read(self, tensor: Tensor, subscripts: Sequence[Expr]) -> Expr:
        key = tensor, tuple(subscripts)
        if key not in self.done:
            body = self.body_of(tensor)
            if body is None:
                self.done[key] = self.leaf(tensor, subscripts[tensor.per_sample :])
            else:
                self.done[key] = self._looked_up(
                    body, dict(zip(tensor.indices, subscripts, strict=True))
                )
        return self.done[key]

    def _looked_up(self, body: Expr, at: Values) -> Expr:
        """`body` at subscripts of which some may be entries of an input."""
        unknown = [index for index, value in at.items() if not value.is_Integer]

        def term(point: Values) -> Expr:
            picks = (sympy.KroneckerDelta(at[index], point[index]) for index in unknown)
            return sympy.Mul(*picks, self.convert(body, point))

        return self.total(unknown, at, term)

    def total(self, bound: Sequence[Index], values: Values, term: Term) -> Expr:
        return sympy.Add(*map(term, self._points(bound, values)))

    def greatest(self, node: b.Binder, values: Values) -> Expr:
        entries = (self.convert(node.body, at) for at in self._points(node.bound, values))
        return sympy.Max(*entries, evaluate=False)

    def is_first(self, node: b.Binder, there: Values) -> Expr:
        own, op, relations = self.convert(node.body, there), "<", list[Relation]()
        for at in self._points(node.bound, there):
            if at == there:
                op = "<="
            else:
                relations.append((self.convert(node.body, at), op, own))
        return self.choose(relations, ONE, ZERO, finite=True) if relations else ONE

    def matrix(self, node: b.Binder, values: Values) -> Any:
        shape = [self.convert(index.size, values) for index in node.bound]
        if min(shape) > EXPLICIT_MATRIX:
            raise _too_large()
        entries = [self.convert(node.body, at) for at in self._points(node.bound, values)]
        return sympy.ImmutableMatrix(*shape, entries)


def _node_counter() -> Callable[[Expr], int]:
    """Counts the nodes of an expression as printed, visiting each shared part once."""

    @cache
    def count(expr: Expr) -> int:
        return 1 if isinstance(expr, sympy.Indexed) else 1 + sum(map(count, expr.args))

    return count


def _too_large() -> LimitError:
    return LimitError(
        "the entries are too large to write out. Use smaller sizes, or expr for one general entry."
    )
