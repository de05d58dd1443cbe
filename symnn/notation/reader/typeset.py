"""The tree of a formula as it is set on the page, and the parser that makes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import lark

from ...equations.errors import LimitError, ParseError
from . import limits
from .markup import meaningful, with_depth
from .tokens import Token, tokenize

_UNNAMED = ("COMMA", "COLON", "LBRACE", "RBRACE", "CLOSE", "FRAC", "SQRT", "ROW", "AMP", "END")
_LONGEST_WORD = 12
PROBABILITY = "Pr:"  # starts the glyph that a whole probability, such as p(y | x), is made into


@dataclass(frozen=True)
class Box:
    """A part of a formula."""


@dataclass(frozen=True)
class Glyph(Box):
    """A letter with its accents (`\\hat y`), a word or a command."""

    text: str
    bold: bool = False


@dataclass(frozen=True)
class Numeral(Box):
    """Digits."""

    text: str
    bold: bool = False


@dataclass(frozen=True)
class Dots(Box):
    """An ellipsis."""


@dataclass(frozen=True)
class Operator(Box):
    """A sign between two factors: `odot`, `cdot`, `times`, `otimes` or `/`."""

    text: str


@dataclass(frozen=True)
class Scripted(Box):
    """A base with scripts. `{W^{(2)}}^T` has two superscripts."""

    base: Box
    subs: tuple[Box, ...] = ()
    sups: tuple[Box, ...] = ()
    primes: int = 0


@dataclass(frozen=True)
class Group(Box):
    """Brackets, by the one that opens; `{` is TeX's own, which does not print."""

    opening: str
    inside: Box


@dataclass(frozen=True)
class Quotient(Box):
    """A fraction."""

    above: Box
    below: Box


@dataclass(frozen=True)
class Product(Box):
    """Factors side by side, and any operators between them."""

    parts: tuple[Box, ...]


@dataclass(frozen=True)
class Terms(Box):
    """A sum; `negative` marks the terms that are subtracted."""

    terms: tuple[Box, ...]
    negative: tuple[bool, ...]


@dataclass(frozen=True)
class Relation(Box):
    """`a < b`, or a chain of relations."""

    sides: tuple[Box, ...]
    signs: tuple[str, ...]


@dataclass(frozen=True)
class Listed(Box):
    """Items with commas between them."""

    items: tuple[Box, ...]


@dataclass(frozen=True)
class Span(Box):
    """`start:stop`."""

    start: Box | None
    stop: Box | None


@dataclass(frozen=True)
class Array(Box):
    """A matrix or `cases`, as rows of cells."""

    environment: str
    rows: tuple[Listed, ...]


def _children(box: Box) -> Iterator[Box]:
    for value in vars(box).values():
        for child in value if isinstance(value, tuple) else (value,):
            if isinstance(child, Box):
                yield child


def walk(box: Box) -> Iterator[Box]:
    """`box` and everything in it."""
    yield box
    for child in _children(box):
        yield from walk(child)


def symbols(box: Box) -> Iterator[Box]:
    """Each glyph, with its scripts, that is not itself in a script. The exponent of e is none."""
    if name_of(box):
        yield box
    if isinstance(box, Scripted):
        inside = box.sups if name_of(box) == "e" else () if name_of(box) else (box.base,)
    else:
        inside = tuple(_children(box))
    for child in inside:
        yield from symbols(child)


def glyphs(box: Box) -> set[str]:
    """The text of every glyph in `box`."""
    return {part.text for part in walk(box) if isinstance(part, Glyph)}


def items(box: Box) -> tuple[Box, ...]:
    """The items of a list, or `box` alone."""
    return box.items if isinstance(box, Listed) else (box,)


def factors(box: Box) -> tuple[Box, ...]:
    """The parts of a product, or `box` alone."""
    return box.parts if isinstance(box, Product) else (box,)


def product(parts: tuple[Box, ...] | list[Box]) -> Box:
    """The inverse of `factors`."""
    return parts[0] if len(parts) == 1 else Product(tuple(parts))


def scripted(box: Box) -> Scripted:
    """`box` as a base with scripts, of which there may be none."""
    return box if isinstance(box, Scripted) else Scripted(box)


def name_of(box: Box) -> str:
    """The text of a glyph, whatever scripts it has; empty for anything else."""
    base = scripted(box).base
    return base.text if isinstance(base, Glyph) else ""


def letter_of(box: Box) -> str:
    """The text of a lone glyph, with its primes, as an index is written; otherwise empty."""
    whole = scripted(box)
    return "" if whole.subs or whole.sups else name_of(box) and name_of(box) + "'" * whole.primes


def flat_text(box: Box) -> str:
    """The letters and digits of a script, run together, as labels are compared."""
    return "".join(part.text for part in walk(box) if isinstance(part, Glyph | Numeral))


@lark.v_args(inline=True)
class _Build(lark.Transformer[lark.Token, Box]):
    def glyph(self, token: lark.Token) -> Box:
        return Glyph(token.value.text, token.value.bold)

    def numeral(self, token: lark.Token) -> Box:
        return Numeral(token.value.text, token.value.bold)

    def dots(self, _: lark.Token) -> Box:
        return Dots()

    def braced(self, inside: Box) -> Box:
        return inside if isinstance(inside, Glyph | Scripted | Group) else Group("{", inside)

    def group(self, opening: lark.Token, inside: Box) -> Box:
        return Group(opening.value.text, inside)

    def quotient(self, above: Box, below: Box) -> Box:
        return Quotient(above, below)

    def root(self, inside: Box) -> Box:
        return Group("root", inside)

    def array(self, begin: lark.Token, *rows: Listed) -> Box:
        return Array(begin.value.text, tuple(row for row in rows if row.items))

    def row(self, *cells: Box | None) -> Box:
        return Listed(tuple(cell for cell in cells if cell is not None))

    def script(self, mark: lark.Token, inside: Box | None = None) -> tuple[str, Box | None]:
        return mark.type, inside

    def scripted(self, base: Box, *scripts: tuple[str, Box]) -> Box:
        inner = scripted(base)
        subs = tuple(box for kind, box in scripts if kind == "SUB")
        sups = tuple(box for kind, box in scripts if kind == "SUP")
        primes = len(scripts) - len(subs) - len(sups)
        return Scripted(inner.base, inner.subs + subs, inner.sups + sups, inner.primes + primes)

    def product(self, *parts: Any) -> Box:
        boxes: list[Box] = []
        negative = False
        for part in parts:
            if isinstance(part, Box):
                boxes.append(Group("(", Terms((part,), (True,))) if negative else part)
            elif part.type == "OP":
                boxes.append(Operator(part.value.text))
            negative = not isinstance(part, Box) and part.value.text == "-"
        return product(boxes)

    def sum(self, *parts: Any) -> Box:
        terms, signs = [], [False]
        for part in parts:
            if isinstance(part, Box):
                terms.append(part)
                signs.append(False)
            else:
                signs[-1] ^= part.value.text == "-"
        return terms[0] if signs == [False, False] else Terms(tuple(terms), tuple(signs[:-1]))

    def relation(self, *parts: Any) -> Box:
        return Relation(parts[::2], tuple(sign.value.text for sign in parts[1::2]))

    def listed(self, *parts: Box) -> Box:
        return Listed(parts)

    def span(self, start: Box | None, stop: Box | None) -> Box:
        return Span(start, stop)


class _Lexer(lark.lexer.Lexer):
    """Hands over tokens that `markup` has classified."""

    def __init__(self, _: object) -> None:
        pass

    def lex(self, tokens: Any) -> Iterator[lark.Token]:  # type: ignore[override]
        for token in tokens:
            yield lark.Token("_" * (token.kind in _UNNAMED) + token.kind, token)


@cache
def _parser() -> lark.Lark:
    return lark.Lark.open(
        "grammar.lark", rel_to=__file__, parser="lalr", lexer=_Lexer, transformer=_Build()
    )


def parse(tokens: list[Token], is_word: Callable[[str, bool], bool]) -> Box:
    """The tree of one side. Letters are one glyph if `is_word(they, in a subscript)`."""
    if not tokens:
        raise ParseError("one side is empty.")
    if len(tokens) > limits.SIDE_TOKENS:
        raise LimitError(f"one side may have at most {limits.SIDE_TOKENS:,} tokens.")
    if any(depth > limits.NESTING for _, depth in with_depth(tokens)):
        raise LimitError(f"a formula may nest at most {limits.NESTING} deep.")
    try:
        tree: Any = _parser().parse(list(_words(list(_probabilities(tokens)), is_word)))
    except lark.UnexpectedToken as error:
        if error.token.type == "$END":
            raise ParseError("it ends too early: close a bracket or add an operand.") from None
        raise ParseError(f"{error.token.value.text!r:.40} is not expected here.") from None
    return tree


def parse_text(text: str) -> Box:
    """The tree of a short formula, such as the symbol of a tensor."""
    return parse(meaningful(list(tokenize(text))), lambda word, below: False)


def _probabilities(tokens: list[Token]) -> Iterator[Token]:
    """The tokens, with each `\\Pr(y)` or `p(y | x)` as one glyph, which a document may define."""
    depths = [depth for _, depth in with_depth(tokens)]
    place = 0
    while place < len(tokens):
        head, end = tokens[place], place + 1
        if head.text in (r"\Pr", "Pr", "p", "P", r"\mathbb P") and end < len(tokens):
            last = next((k for k in range(end + 1, len(tokens)) if depths[k] <= depths[place]), end)
            inside = tokens[end + 1 : last] if tokens[end].kind == "OPEN" else []
            given = any((part.kind, part.text) == ("REL", "|") for part in inside)
            if given or (inside and head.text.endswith("Pr")):
                text = "".join(part.text.replace(" ", "") for part in inside)
                head, end = head._replace(text=PROBABILITY + text), last + 1
        yield head
        place = end


def _words(tokens: list[Token], is_word: Callable[[str, bool], bool]) -> Iterator[Token]:
    depths = [depth for _, depth in with_depth(tokens)]
    place = below = 0  # the subscript now being read ends at `below`
    while place < len(tokens):
        if tokens[place].kind == "SUB" and place >= below:
            ends = (k for k in range(place + 2, len(tokens)) if depths[k] <= depths[place])
            below = next(ends, len(tokens))
        word, length = "", 1
        for count, token in enumerate(tokens[place : place + _LONGEST_WORD], 1):
            if token.kind != "GLYPH" or len(token.text) > 1 or (word and token.spaced):
                break
            word += token.text
            length = count if count > 1 and is_word(word, place < below) else length
        yield tokens[place]._replace(text=word[:length]) if length > 1 else tokens[place]
        place += length
