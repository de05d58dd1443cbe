"""Writes vectors and matrices out entry by entry, with dots for the large ones."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sympy import Expr

from ..equations.atoms import Tensor
from .typesetter import Typesetter

Place = TypeVar("Place")


def positions(page: Typesetter, size: Expr, most: int, first: int = 1) -> list[str | None]:
    """The subscripts to show along an axis that counts from `first`. None stands for dots."""
    if size.is_Integer and size <= most:
        return [str(first + place) for place in range(int(size))]
    return [str(first), str(first + 1), None, page.size(size + first - 1)]


def grid(axes: Sequence[Sequence[Place | None]], cell: Callable[..., str]) -> str:
    """A column for one axis, or a matrix for two; `cell` takes a place on each."""

    def shown(*places: Place | None) -> str:
        if None not in places:
            return cell(*places)
        return (
            r"\cdots"
            if places[0] is not None
            else r"\ddots"
            if places == (None, None)
            else r"\vdots"
        )

    columns = [(place,) for place in axes[1]] if len(axes) > 1 else [()]
    rows = (" & ".join(shown(row, *column) for column in columns) for row in axes[0])
    return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"


def written_out(page: Typesetter, tensor: Tensor) -> str:
    """The entries of a vector or matrix, by their symbols."""
    firsts = [1] * len(tensor.shape)
    firsts[-1] -= tensor.name in page.printer.symbols.from_zero
    axes = [
        positions(page, size, 4, first) for size, first in zip(tensor.shape, firsts, strict=True)
    ]
    return grid(axes, lambda *subscripts: page.printer.entry(tensor.name, *subscripts))
