"""Estimates how wide TeX sets a formula, in ems, erring a little on the wide side."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\\.|\s+|.", re.DOTALL)
_SCRIPT = 0.76
RELATIONS = frozenset(
    ("=", "<", ">", r"\le", r"\leq", r"\ge", r"\geq", r"\ne", r"\neq", r"\approx")
)
SUMS = frozenset(("+", "-"))
PRODUCTS = frozenset((r"\odot", r"\oslash", r"\cdot", r"\times"))
_BIG = frozenset((r"\sum", r"\prod"))
_WORDS = frozenset("\\" + word for word in "log exp sin cos tan tanh sinh cosh max min det".split())
_OPERATORS = _BIG | _WORDS | {r"\operatorname", r"\nabla", r"\partial"}
_FRACTIONS = {r"\frac": 1.0, r"\dfrac": 1.0, r"\tfrac": _SCRIPT}
_ACCENTS = frozenset(
    "\\" + name for name in "hat bar tilde dot ddot vec check widehat widetilde overline".split()
)
_FONTS = {r"\boldsymbol": 1.16, r"\mathbf": 1.12, r"\mathcal": 1.0, r"\mathbb": 1.0} | {
    "\\" + name: 0.95 for name in "mathrm mathit mathsf text operatorname".split()
}
_WIDTHS = {
    **dict.fromkeys(RELATIONS, 1.34),
    **dict.fromkeys(SUMS | PRODUCTS, 1.23),
    **dict.fromkeys("0123456789/", 0.5),
    **dict.fromkeys("()[],;:ijlt", 0.42),
    **dict.fromkeys(".|'", 0.29),
    **dict.fromkeys("mw", 0.86),
    **dict.fromkeys("MW", 1.08),
    **dict.fromkeys((r"\cdots", r"\dots", r"\ldots", r"\ddots"), 1.35),
    **dict.fromkeys(_BIG, 1.45),
    **dict.fromkeys((r"\Bigl", r"\Bigr"), 0.18),
    **{word: 0.5 * len(word) - 0.2 for word in _WORDS},
    **{r"\,": 0.17, r"\;": 0.28, r"\ ": 0.34, r"\!": 0.0, r"\quad": 1.0, r"\qquad": 2.0},
}


@dataclass(frozen=True)
class Atom:
    """A symbol with its arguments and scripts, and the space after it.

    For `\\left ... \\right`, `inside` holds the atoms between `opening` and `closing`.
    """

    head: str
    latex: str
    width: float
    inside: tuple["Atom", ...] = ()
    opening: str = ""
    closing: str = ""

    @property
    def is_operator(self) -> bool:
        """Whether it acts on what follows, as a sum or a logarithm does."""
        return self.head in _OPERATORS


class _Reader:
    def __init__(self, latex: str) -> None:
        self.tokens: list[str] = [*_TOKEN.findall(latex), ""]
        self.place = 0

    def take(self) -> str:
        self.skip_space()
        token = self.tokens[self.place]
        self.place += bool(token)
        return token

    def skip_space(self) -> None:
        self.place += self.tokens[self.place].isspace()

    def peek(self) -> str:
        self.skip_space()
        return self.tokens[self.place]

    def since(self, start: int) -> str:
        return "".join(self.tokens[start : self.place])

    def run(self) -> list[Atom]:
        atoms = []
        while (token := self.peek()) not in ("", "}", "&", r"\\", r"\right") and (
            not token.startswith(r"\end{")
        ):
            atoms.append(self.atom())
        return atoms

    def atom(self) -> Atom:
        start, head = self.place, self.peek()
        inside: list[Atom] = []
        opening, end = "", start
        if head == r"\left":
            opening = self.take() and self.take()
            inside = self.run()
            self.take()
            end = self.place
            self.take()
            tall = any(_is_tall(atom) for atom in inside)
            size = total(inside) + (1.9 if tall else 1.3)
        else:
            size = self.nucleus()
        scripts = [0.0]
        while self.peek() in ("^", "_"):
            self.take()
            scripts.append(_SCRIPT * self.nucleus() + 0.06)
        size = max(size, *scripts) + 0.17 if head in _BIG else size + max(scripts)
        closing = self.since(end) if opening else ""
        return Atom(head, self.since(start), size, tuple(inside), opening, closing)

    def nucleus(self) -> float:
        token = self.take()
        if token == "{":
            size = total(self.run())
            self.take()
            return size
        if token in _FRACTIONS:
            return _FRACTIONS[token] * max(self.nucleus(), self.nucleus()) + 0.3
        if token in _FONTS:
            return _FONTS[token] * self.nucleus() + 0.3 * (token in (r"\operatorname", r"\text"))
        if token in _ACCENTS or token == r"\sqrt":
            return self.nucleus() + 1.05 * (token == r"\sqrt")
        if token.startswith(r"\begin{"):
            return self.grid()
        if not token.isascii():  # luatexja sets kana, kanji and Cyrillic at full width
            return 1.1
        return _WIDTHS.get(token, 0.82 if token.lstrip("\\")[:1].isupper() else 0.58)

    def grid(self) -> float:
        columns: dict[int, float] = {}
        column, separator = 0, "&"
        while separator in ("&", r"\\"):
            cell = self.run()
            signed = 0.45 * bool(cell and cell[0].head in SUMS)
            columns[column] = max(columns.get(column, 0.0), total(cell) - signed)
            separator = self.take()
            column = column + 1 if separator == "&" else 0
        return sum(columns.values()) + len(columns) + 0.7


def _is_tall(atom: Atom) -> bool:
    return any(mark in atom.latex for mark in (r"\frac", r"\sum", r"\prod", r"\begin"))


@lru_cache(maxsize=1024)
def atoms(latex: str) -> tuple[Atom, ...]:
    """The outermost atoms of a formula."""
    return tuple(_Reader(latex).run())


def total(parts: Iterable[Atom]) -> float:
    """The width of atoms side by side."""
    return sum(atom.width for atom in parts)


def width(latex: str) -> float:
    """The width of a displayed formula."""
    return total(atoms(latex))
