"""Prints indices from 1, or from 0 along a bias column, though the language counts from 0."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import Constant, Index
from ...equations.nodes import Access
from ...equations.sizes import is_size
from ..forms.style import free_letters

if TYPE_CHECKING:
    from .typesetter import Typesetter


@dataclass(frozen=True)
class Span:
    """A slice: `count` entries from `start`, `step` apart. `to_end` if no stop was stated."""

    start: Expr
    step: Expr
    count: Expr
    to_end: bool = True


# What a subscript picks along one axis: an entry, a slice, or a look-up that is printed already.
Pick: TypeAlias = Expr | Span | str


def tight(position: str) -> str:
    """A position as a subscript has it."""
    return position.replace(" + ", "+").replace(" - ", "-")


class Positions:
    """The indices of one statement. Each has a letter, and the value printed when it is 0."""

    def __init__(self, typesetter: "Typesetter", nodes: Sequence[s.Node]) -> None:
        self.typesetter = typesetter
        self.letters: dict[Expr, tuple[str, Expr]] = {}
        self.free: list[Index] = []
        self.names = {
            part.id for node in nodes for part in s.walk(node) if isinstance(part, s.Name)
        }
        self.on_bias_axis = {
            typesetter.value(part.items[-1]).expr
            for node in nodes
            for part in s.walk(node)
            if isinstance(part, s.Subscript)
            and not isinstance(part.items[-1], s.Slice)
            and len(part.items) == len(typesetter.shape(part.base))
            and typesetter.counts_from_zero(part.base)
        }

    def declare(self, declaration: s.Node, name: str) -> Index:
        """Gives the declared index its letter."""
        position = self.typesetter.value(declaration).expr
        (index,) = position.atoms(Index)
        letter = self.typesetter.symbols.index(name)
        self.letters[index] = letter, position - index + int(position not in self.on_bias_axis)
        return index

    def invent(self, index: Index, first: str) -> None:
        """Gives a letter to an axis that is summed."""
        taken = (
            self.names | self.typesetter.symbols.bases | {own for own, _ in self.letters.values()}
        )
        name = next(free_letters(taken, index.size, first))
        self.letters[index] = self.typesetter.symbols.index(name), sympy.S.One

    def forget(self, indices: Sequence[Index]) -> None:
        """Frees the letters of indices whose sum has ended."""
        for index in indices:
            del self.letters[index]

    def signs(self, sign: str, indices: Sequence[Index], stated: Collection[Index] = ()) -> str:
        r"""`\sum_{k=1}^{K}` for each index that has more than one value.

        A bulky limit is left out, unless it is `stated` because the subscripts do not imply it.
        """
        signs = []
        for index in (index for index in indices if index.size != 1):
            letter, first = self.letters[index]
            if index.size.has(sympy.floor) and index not in stated:
                signs.append(f"{sign}_{{{letter}}}")
            else:
                last = self._size(first + index.size - 1)
                signs.append(f"{sign}_{{{letter}={self._size(first)}}}^{{{last}}}")
        return " ".join(signs)

    def looked_up(self, text: str) -> Expr:
        """A position that an input holds, printed as `text`."""
        position = sympy.Dummy()
        self.letters[position] = text, sympy.S.One
        return position

    def position(self, node: s.Node) -> Expr:
        """The value of a subscript. A part that is no index or size keeps its own printed form."""
        value = self.typesetter.value(node).expr
        value = value.xreplace({constant: constant.value for constant in value.atoms(Constant)})
        if not value.is_Atom and not value.is_Add and not value.is_Mul and not is_size(value):
            # An input of integers is printed from 1, like the positions that it holds.
            self.letters[value] = (
                self.typesetter.tex(node).text,
                sympy.S(int(isinstance(value, Access))),
            )
        return value

    def origin(self, position: Expr) -> int:
        """The number from which the indices in `position` count."""
        return int(self.on_bias_axis.isdisjoint(position.atoms(Index)))

    def picks(self, picks: Sequence[Pick], last_from_zero: bool = False) -> list[str]:
        """The subscripts of one array."""
        origins = [1] * (len(picks) - 1) + [int(not last_from_zero)]
        texts = (self._pick(pick, origin) for pick, origin in zip(picks, origins, strict=False))
        return list(map(tight, texts))

    def _pick(self, pick: Pick, origin: int) -> str:
        if isinstance(pick, str):
            return pick
        if not isinstance(pick, Span):
            return self.text(pick + origin)
        if (pick.start, pick.step, pick.to_end) == (0, 1, True):
            return ":"
        last = "" if pick.to_end else self._size(pick.start + pick.step * (pick.count - 1) + origin)
        step = "" if pick.step == 1 else f":{self._size(pick.step)}"
        return f"{self._size(pick.start + origin)}:{last}{step}"

    def text(self, position: Expr) -> str:
        """The value of `position` in the printed letters: `t + k - 1`, `2 (t - 1) + a`."""
        units = {index: sympy.S.Zero for index in position.atoms(Index) if index.size == 1}
        rest = sympy.expand_mul(position.xreplace(units))
        terms: list[tuple[bool, str]] = []
        for moving, (letter, first) in self.letters.items():
            stride = sympy.factor(rest.coeff(moving)) if rest.has(moving) else sympy.S.Zero
            if stride == 0:
                continue
            rest = sympy.expand_mul(rest - stride * moving)
            negative = stride.could_extract_minus_sign()
            size = -stride if negative else stride
            if size == 1 or not first.is_Integer or first < 0:
                rest = sympy.expand_mul(rest - stride * first)
            elif first != 0:
                letter = f"({letter} - {first})"
            factor = f"({self._size(size)})" if size.is_Add else self._size(size)
            terms.append((negative, letter if size == 1 else f"{factor} {letter}"))
        number, sizes = rest.as_coeff_Add()
        for term in (*sympy.Add.make_args(sizes), number):
            if term != 0:
                negative = term.could_extract_minus_sign()
                terms.append((negative, self._size(-term if negative else term)))
        terms.sort(key=lambda term: term[0])
        text = "".join(f" {'-' if negative else '+'} {term}" for negative, term in terms)
        return text[3:] if text.startswith(" + ") else "-" + text[3:] if text else "0"

    def _size(self, size: Expr) -> str:
        return self.typesetter.printer.size(size)
