"""Syntax trees that know which index runs along each of their axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import zip_longest

from ...equations import syntax as s
from ...equations.atoms import Index
from ...equations.syntax import call

Axes = tuple[Index, ...]


class NoForm(Exception):  # noqa: N818 (a signal to try another way, not an error)
    """The expression cannot be written with these indices left out."""


@dataclass(frozen=True)
class Array:
    """`node`, whose entry at `axes` is some index expression. None marks an axis of size 1.

    `chain` holds the factors of a product by `@`. `kept` is the same with other axes: a
    reduction with `keepdims=True`, or a symmetric matrix.
    """

    node: s.Node
    axes: tuple[Index | None, ...] = ()
    chain: tuple["Array", ...] = ()
    kept: "Array | None" = None

    @property
    def links(self) -> tuple["Array", ...]:
        """The factors of the matrix product that this is: itself, if it is none."""
        return self.chain or (self,)

    def broadcasts_to(self, axes: Axes) -> bool:
        """Whether each axis meets its own index in `axes`, counting from the last."""
        pairs = zip(reversed(self.axes), reversed(axes), strict=False)
        return len(self.axes) <= len(axes) and all(own in (None, other) for own, other in pairs)

    def fills(self, axes: Axes) -> bool:
        """Whether it has just the shape of `axes`."""
        return len(self.axes) == len(axes) and all(
            own == other or (own is None and other.size == 1)
            for own, other in zip(self.axes, axes, strict=True)
        )


def integer(value: int) -> s.Node:
    """A whole number of either sign."""
    return s.Neg(integer(-value)) if value < 0 else s.Number(Fraction(value))


def joined(op: str, nodes: Iterable[s.Node]) -> s.Node:
    """`a op b op c`."""
    return reduce(lambda left, right: s.Binary(op, left, right), nodes)


def along(places: Sequence[int], rank: int) -> s.Node:
    """The value of `axis=` for these axes."""
    if len(places) > 1:
        return s.Items(tuple(map(integer, sorted(places))))
    return integer(-1 if places[0] == rank - 1 else places[0])


def elementwise(node: s.Node, operands: Iterable[Array]) -> Array:
    """`node`, which combines matching entries of `operands`."""
    columns = zip_longest(*(reversed(operand.axes) for operand in operands))
    axes = [next((index for index in column if index is not None), None) for column in columns]
    return Array(node, tuple(reversed(axes)))


def matmul(left: Array, right: Array) -> Array:
    """`left @ right`, as one chain where grouping does not matter."""
    if len(right.axes) == 1:
        axes = left.axes[:-1]
    else:
        axes = (*left.axes[:-1], right.axes[-1])
    if max(len(left.axes), len(right.axes)) > 2:
        return Array(s.Binary("@", left.node, right.node), axes)
    first = left.links
    if len(left.axes) == 1:  # (A @ u) @ v is u @ A.T @ v
        first = tuple(map(transposed, reversed(first)))
    links = (*first, *right.links)
    if len(links) > 2 and all(isinstance(link.node, s.Transpose) for link in links):
        return Array(s.Transpose(_reversed_chain(links).node), axes, links)
    return Array(joined("@", (link.node for link in links)), axes, links)


def outer(left: Array, right: Array) -> Array:
    """The outer product. Matrices that act on the right vector stay outside of it."""
    if len(right.links) == 1:
        return Array(call("outer", left.node, right.node), (*left.axes, *right.axes))
    core = outer(left.links[-1], right.links[-1])
    return reduce(matmul, (*left.links[:-1], core, *map(transposed, right.links[-2::-1])))


def transposed(array: Array) -> Array:
    """`array` with its last two axes swapped."""
    if len(array.axes) < 2:
        return array
    if array.kept and array.kept.axes == array.axes[::-1]:
        return Array(array.node, array.kept.axes, kept=Array(array.node, array.axes))
    if array.chain:
        return _reversed_chain(array.chain)
    match array.node:
        case s.Transpose(node):
            pass
        case s.Call("outer", (left, right)):
            node = call("outer", right, left)
        case s.Call("eye") as node:
            pass
        case other:
            node = s.Transpose(other)
    return Array(node, (*array.axes[:-2], array.axes[-1], array.axes[-2]))


def _reversed_chain(links: Sequence[Array]) -> Array:
    return reduce(matmul, map(transposed, reversed(links)))


def squeezed(array: Array) -> Array:
    """`array` without its axes of size 1."""
    items = [integer(0) if index is None else s.Slice() for index in array.axes]
    axes = tuple(index for index in array.axes if index is not None)
    return Array(subscripted(array.node, items), axes)


def subscripted(base: s.Node, items: Sequence[s.Node]) -> s.Node:
    """`base[items]`, without the whole axes at the end."""
    items = list(items)
    while items and items[-1] == s.Slice():
        items.pop()
    return s.Subscript(base, tuple(items)) if items else base
