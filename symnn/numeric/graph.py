"""The array program: a graph of whole-array operations with symbolic shapes.

It is pure: nothing in it says what is done in place, in which memory order, or in blocks. An
operation is named after the NumPy function or the helper in `runtime` that does it.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr

from ..equations.atoms import BATCH, Shape, size_symbol

# `BATCH` is the length of the samples' axis, which a block shortens; this is `batch_size()`.
SAMPLE_COUNT = size_symbol("(samples)")
FLOAT_TYPE = sympy.Symbol("(dtype)")
# Operations whose result may share memory with what they read.
CHEAP_VIEWS = frozenset(("permute", "index"))
VIEWS = CHEAP_VIEWS.union(("window", "broadcast_to", "choose", "laid_out", "floats"))

_order = itertools.count()


class Span(NamedTuple):
    """A slice; None leaves a part out."""

    start: Expr | None = None
    stop: Expr | None = None
    step: Expr | None = None


@dataclass(eq=False, repr=False)
class Node:
    """One array. `args` hold nodes, sizes, functions and literals, in tuples at any depth.

    `kind` is NumPy's letter for floats, integers or booleans. The operation "number" is a Python
    number, "argument" is given, and "item" picks one result of a call.
    """

    op: str
    args: tuple[Any, ...]
    shape: Shape
    kind: str = "f"
    name: str | None = None
    order: int = field(default_factory=lambda: next(_order))

    @cached_property
    def inputs(self) -> tuple["Node", ...]:
        """The nodes that this one reads."""
        return tuple(leaf for leaf in leaves(self.args) if isinstance(leaf, Node))

    @property
    def is_number(self) -> bool:
        """Whether this is a Python number, which takes the type of the arrays that it meets."""
        return self.op == "number"


Rule = Callable[[Node], Node]


class Graph:
    """Makes nodes, and makes each distinct one only once."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def add(self, op: str, args: tuple[Any, ...], shape: Iterable[Expr], kind: str = "f") -> Node:
        """The node `op(*args)`."""
        if (op, args) not in self._nodes:
            self._nodes[op, args] = Node(op, args, tuple(shape), kind)
        return self._nodes[op, args]


@dataclass(eq=False, repr=False)
class Function:
    """What is computed between `parameters` and `results`. It takes its `symbols` first."""

    name: str
    parameters: tuple[Node, ...]
    results: tuple[Node, ...]
    counts_samples: bool = False  # whether it takes `BATCH` even if no step uses that

    @cached_property
    def steps(self) -> list[Node]:
        """The nodes that the results need, in the order in which they were made."""
        given = set(self.parameters)
        return [node for node in upstream(self.results, given.__contains__) if node not in given]

    @cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        """The sizes that the steps use, and the float type if they do."""
        used = {leaf for node in self.steps for leaf in leaves(node.args) if isinstance(leaf, Expr)}
        found = {BATCH} if self.counts_samples else set()
        found.update(*(expr.free_symbols for expr in used))
        return tuple(sorted(found, key=lambda symbol: (symbol != BATCH, symbol.name)))

    def rewritten(self, rule: Rule, on_parameters: Rule = lambda node: node) -> "Function":
        """The same function with `rule` applied to each step, after those that it reads."""
        new = {node: on_parameters(node) for node in self.parameters}
        for node in self.steps:
            changed = any(new.get(source, source) is not source for source in node.inputs)
            new[node] = rule(replace(node, args=swapped(node.args, new)) if changed else node)
        return replace(self, results=swapped(self.results, new))


def leaves(args: Iterable[Any]) -> Iterator[Any]:
    """All that nested tuples hold."""
    for arg in args:
        if isinstance(arg, tuple):
            yield from leaves(arg)
        else:
            yield arg


def swapped(args: Any, new: Mapping[Node, Node]) -> Any:
    """Nested tuples with some of their nodes replaced."""
    if type(args) is tuple:
        return tuple(swapped(arg, new) for arg in args)
    return new.get(args, args) if isinstance(args, Node) else args


def upstream(results: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """`results` and what they read, as far as the nodes where it must `stop`; sources first."""
    found: dict[Node, None] = {}
    for root in sorted(_reachable(results, stop), key=lambda node: node.order):
        stack = [root]
        while stack:
            waiting = [] if stop(stack[-1]) else [n for n in stack[-1].inputs if n not in found]
            if waiting:
                stack.extend(reversed(waiting))
            else:
                found[stack.pop()] = None
    return list(found)


def _reachable(results: Iterable[Node], stop: Callable[[Node], bool]) -> set[Node]:
    found = set(results)
    stack = list(found)
    while stack:
        node = stack.pop()
        new = set() if stop(node) else set(node.inputs) - found
        found |= new
        stack.extend(new)
    return found


def boundary(results: Iterable[Node], inside: Callable[[Node], bool]) -> tuple[Node, ...]:
    """The arrays that a function of the nodes `inside` would have to be given."""
    reached = upstream(results, lambda node: not inside(node))
    return tuple(node for node in reached if not inside(node) and not node.is_number)


def owners(node: Node) -> Iterator[Node]:
    """The nodes in whose memory `node` may lie."""
    if node.op in VIEWS:
        for source in node.inputs:
            yield from owners(source)
    else:
        yield node


def is_entrywise(op: str) -> bool:
    """Whether `op` works entry by entry, and takes `out=`."""
    operation = getattr(np, op, None)
    ufunc = isinstance(operation, np.ufunc) and operation.signature is None
    return ufunc or op in ("at_least", "at_most", "is_positive", "clip", "erf", "erfc")
