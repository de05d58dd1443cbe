"""Nodes that bind indices: sums, maxima, softmax and matrix functions.

Bound indices are numbered by the binder's height above the innermost binder, so expressions that
differ only in the names of bound indices are equal, and nested binders never share an index. To
read an expression, use `body` and `bound` as they are. To build a new one from the inside of a
binder, `open` it first and close it again with `over` or `rebuilt`.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, ClassVar

import sympy
from sympy import Expr

from .atoms import BATCH, Index, fresh_indices
from .nodes import ZERO, Access, Scalar

_PER_LEVEL = 1000
_TRIED_ORDERS = 120
_next_open = ContextVar("next_open", default=100)


class Binder(Scalar):
    """A function of the array `body[bound]`; where the result is an array, its entry `at`."""

    __slots__ = ()
    unordered: ClassVar[bool] = False  # whether the order of `bound` has no meaning

    @classmethod
    def over(cls, body: Expr, indices: Iterable[Index], at: Iterable[Expr] = ()) -> Expr:
        """The node that binds `indices` in `body`."""
        indices = tuple(indices)
        level = _PER_LEVEL * (height(body) + 1)
        orders = _candidate_orders(body, indices) if cls.unordered else [indices]
        best: Expr | None = None
        for order in orders:
            bound = [Index(-level - place, index.size) for place, index in enumerate(order)]
            closed = substitute(body, dict(zip(order, bound, strict=True)))
            node = cls(closed, sympy.Tuple(*bound), sympy.Tuple(*at))
            if best is None or node.compare(best) < 0:
                best = node
        return best

    @property
    def body(self) -> Expr:
        """The entry of the array that this is a function of."""
        return self.args[0]

    @property
    def bound(self) -> tuple[Index, ...]:
        """The indices that run over the array."""
        return tuple(self.args[1].args)

    @property
    def at(self) -> tuple[Expr, ...]:
        """Which entry of the result this is; empty if the result is one number."""
        return tuple(self.args[2].args)

    @property
    def over_samples(self) -> bool:
        """Whether one of the bound indices runs over the samples."""
        return any(index.size == BATCH for index in self.bound)

    def open(self) -> tuple[Expr, tuple[Index, ...]]:
        """The body, with fresh indices in place of the bound ones, and those indices."""
        indices = fresh_indices(index.size for index in self.bound)
        return self.body_at(indices), indices

    @contextmanager
    def opened(self) -> Iterator[tuple[Expr, tuple[Index, ...]]]:
        """As `open`, for indices that are bound again before the block ends.

        They are numbered by how many are open, so the same work meets the same caches.
        """
        first = _next_open.get()
        indices = tuple(Index(first + k, index.size) for k, index in enumerate(self.bound))
        token = _next_open.set(first + len(indices))
        try:
            yield self.body_at(indices), indices
        finally:
            _next_open.reset(token)

    def body_at(self, subscripts: Iterable[Expr]) -> Expr:
        """The body with these subscripts in place of the bound indices."""
        return _body_at(self, tuple(subscripts))

    def rebuilt(self, kind: type["Binder"], at: Iterable[Expr] = ()) -> Expr:
        """Another function of the same array."""
        return kind.over(*self.open(), at)

    def _sympystr(self, printer: Any) -> str:
        at = str(list(self.at)) if self.at else ""
        return f"{type(self).__name__}({printer.doprint(self.body)}, {str(self.bound)[1:-1]}){at}"


class Sum(Binder):
    """The sum of the array."""

    __slots__ = ()
    unordered = True

    @classmethod
    def over(cls, body: Expr, indices: Iterable[Index], at: Iterable[Expr] = ()) -> Expr:
        """The sum over `indices`. One that `body` lacks only multiplies it by its size."""
        indices = tuple(indices)
        present = free_indices(body)
        count = sympy.Mul(*(index.size for index in indices if index not in present))
        used = [index for index in indices if index in present]
        if body == ZERO or not used:
            return count * body
        return count * super().over(body, used)


class Max(Binder):
    """The greatest entry."""

    __slots__ = ()


class FirstMax(Binder):
    """1 if `at` is the first greatest entry, in row-major order of `bound`; else 0."""

    __slots__ = ()


class LogSumExp(Binder):
    """`log(sum(exp(body)))`."""

    __slots__ = ()


class Softmax(Binder):
    """`exp(body[at]) / sum(exp(body))`."""

    __slots__ = ()


class LogSoftmax(Binder):
    """`body[at] - log(sum(exp(body)))`."""

    __slots__ = ()


class Det(Binder):
    """The determinant; `bound` is (row, column)."""

    __slots__ = ()


class Inverse(Binder):
    """An entry of the inverse; `bound` and `at` are (row, column)."""

    __slots__ = ()


class PseudoInverse(Binder):
    """An entry of the Moore-Penrose inverse; `bound` and `at` are (row, column)."""

    __slots__ = ()


@lru_cache(maxsize=1 << 12)
def _body_at(node: Binder, subscripts: tuple[Expr, ...]) -> Expr:
    return substitute(node.body, dict(zip(node.bound, subscripts, strict=True)))


@lru_cache(maxsize=1 << 16)
def free_indices(expr: Expr) -> frozenset[Index]:
    """The indices in `expr` that no binder holds."""
    if isinstance(expr, Index):
        return frozenset((expr,))
    if isinstance(expr, Binder):
        return free_indices(expr.body).difference(expr.bound) | free_indices(expr.args[2])
    return frozenset[Index]().union(*map(free_indices, expr.args))


@lru_cache(maxsize=1 << 16)
def height(expr: Expr) -> int:
    """How many levels of binders `expr` holds."""
    if isinstance(expr, Binder):
        return -expr.bound[0].number // _PER_LEVEL
    return max(map(height, expr.args), default=0)


def substitute(expr: Expr, subscripts: Mapping[Index, Expr]) -> Expr:
    """`expr` with its free indices replaced, all at once."""
    moved = {index: sympy.S(new) for index, new in subscripts.items() if index != new}
    done: dict[Expr, Expr] = dict(moved)

    def visit(node: Expr) -> Expr:
        if node not in done:
            untouched = free_indices(node).isdisjoint(moved)
            done[node] = node if untouched else node.func(*map(visit, node.args))
        return done[node]

    return visit(expr) if moved else expr


@lru_cache(maxsize=1 << 16)
def accesses(expr: Expr) -> tuple[Access, ...]:
    """The distinct accesses in `expr`, those in subscripts included. Bound indices stay bound."""
    inner = itertools.chain.from_iterable(map(accesses, expr.args))
    return tuple(dict.fromkeys((expr, *inner) if isinstance(expr, Access) else inner))


def _candidate_orders(body: Expr, indices: tuple[Index, ...]) -> Iterable[tuple[Index, ...]]:
    """Orders of `indices` by where each is used; more than one only if that leaves ties."""
    if len(indices) == 1:
        return [indices]

    def uses(index: Index) -> tuple[bool, list[tuple[str, int]]]:
        places = {
            (access.tensor.name, axis)
            for access in accesses(body)
            for axis, subscript in enumerate(access.subscripts)
            if index in free_indices(subscript)
        }
        return not index.size.is_Symbol, sorted(places)

    groups = [tuple(group) for _, group in itertools.groupby(sorted(indices, key=uses), uses)]
    choices = (itertools.islice(itertools.permutations(g), _TRIED_ORDERS) for g in groups)
    orders = itertools.islice(itertools.product(*choices), _TRIED_ORDERS)
    return [tuple(itertools.chain.from_iterable(order)) for order in orders]
