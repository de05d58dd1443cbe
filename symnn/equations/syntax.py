"""The syntax tree of the equation language: a formula as a person writes it.

Both readers (text and LaTeX) make these trees and both printers take them. Nodes compare by
content, so their place in the source does not count.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any


@dataclass(frozen=True)
class Node:
    """An expression. `line` and `column` count from 1; 0 means that it has no source."""

    line: int = field(default=0, compare=False, repr=False, kw_only=True)
    column: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Node):
    """A non-negative number, held exactly. `text` is how it was typed, if it was."""

    value: Fraction
    text: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Name(Node):
    """A tensor, size, constant or index."""

    id: str


@dataclass(frozen=True)
class Neg(Node):
    """`-operand`; inside `Add`, a subtraction."""

    operand: Node


@dataclass(frozen=True)
class Add(Node):
    """Terms in the order written: `a - b` is `Add((a, Neg(b)))`."""

    terms: tuple[Node, ...]


@dataclass(frozen=True)
class Binary(Node):
    """`left op right`, with `op` one of `*`, `/`, `@` and `**`."""

    op: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Comparison(Node):
    """`left op right`, with `op` one of `<`, `<=`, `>`, `>=`, `==` and `!=`."""

    op: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Transpose(Node):
    """`operand.T`."""

    operand: Node


@dataclass(frozen=True)
class Slice(Node):
    """`start:stop:step`, as an item of a subscript."""

    start: Node | None = None
    stop: Node | None = None
    step: Node | None = None


@dataclass(frozen=True)
class Subscript(Node):
    """`base[items]`. Axes past the last item stay whole."""

    base: Node
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Items(Node):
    """`(a, b)`, as the value of `axis=`."""

    items: tuple[Node, ...]


@dataclass(frozen=True)
class Keyword(Node):
    """`name=value` in a call."""

    name: str
    value: Node


@dataclass(frozen=True)
class Call(Node):
    """`name(args, keywords)`. Primes are part of the name: `f'`."""

    name: str
    args: tuple[Node, ...]
    keywords: tuple[Keyword, ...] = ()


@dataclass(frozen=True)
class Statement:
    """`a = b`, a chain `a = b = c`, or one side alone (an assumption)."""

    sides: tuple[Node, ...]
    line: int = field(default=0, compare=False)


def _parts(node: Node) -> Iterator[tuple[str, Any]]:
    for part in fields(node):
        value = getattr(node, part.name)
        if isinstance(value, Node | tuple):
            yield part.name, value


def children(node: Node) -> Iterator[Node]:
    """The nodes directly below `node`, left to right."""
    for _, value in _parts(node):
        yield from value if isinstance(value, tuple) else (value,)


def walk(node: Node) -> Iterator[Node]:
    """`node` and everything below it, parents first, left to right."""
    stack = [node]
    while stack:
        current = stack.pop()
        yield current
        stack.extend(reversed(list(children(current))))


def map_children(node: Node, change: Callable[[Node], Node]) -> Node:
    """`node` with `change` applied to each of its children."""
    changed: dict[str, Any] = {
        name: tuple(map(change, value)) if isinstance(value, tuple) else change(value)
        for name, value in _parts(node)
    }
    return replace(node, **changed)


def substituted(node: Node, new: Mapping[Node, Node]) -> Node:
    """`node` with each part that is a key of `new` replaced."""
    if node in new:
        return new[node]
    return map_children(node, lambda child: substituted(child, new))


def names_in(*nodes: Node) -> list[str]:
    """The names in `nodes`, in order, each once."""
    parts = (part for node in nodes for part in walk(node))
    return list(dict.fromkeys(part.id for part in parts if isinstance(part, Name)))


def core(node: Node) -> Node:
    """`node` without its outer subscripts and transposes."""
    while isinstance(node, Subscript | Transpose):
        node = node.base if isinstance(node, Subscript) else node.operand
    return node


def call(name: str, *arguments: Node, **keywords: Node) -> Call:
    """`name(arguments, keywords)`."""
    return Call(name, arguments, tuple(Keyword(*pair) for pair in keywords.items()))


def is_call(node: Node, *names: str) -> bool:
    """Whether `node` calls one of these functions."""
    return isinstance(node, Call) and node.name in names
