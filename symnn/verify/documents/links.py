"""Cuts a document's formulas into links: one side of a chain, to be held against an earlier one."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...equations.errors import LimitError, SymnnError
from ...notation.reader import layout
from ...notation.reader import typeset as t
from ...notation.reader.markup import meaningful
from ...notation.reader.readings import parse_side
from ...notation.reader.sums import unbound_letters
from ...notation.reader.tokens import Token, source_text, tokenize
from ...notation.reader.vocabulary import Vocabulary
from .extraction import Formulas
from .prose import Prose

LINKS = 10_000  # in one file
_NEAR = 4  # lines between a condition in the prose and the equation that it may be meant for
_SHORT = 30  # tokens in such a condition
_CASES = 16  # special cases tried for one equation


@dataclass(frozen=True)
class Side:
    """A side's tree, or why it has none, and its text."""

    tree: t.Box | SymnnError
    text: str
    glyphs: tuple[str, ...]  # those outside scripts


@dataclass(frozen=True, eq=False)
class Link:
    """The side `right`, the chain's `first` side and the one just `before`."""

    line: int
    relation: str
    first: Side
    before: Side
    right: Side
    conditions: tuple[t.Box, ...] = ()
    restricted: bool = False
    hints: tuple[t.Box, ...] = ()  # conditions in the nearest formulas
    prose: Prose = Prose()  # noqa: RUF009 (frozen)

    @property
    def text(self) -> str:
        """The equation as it was written, without the steps between its two sides."""
        sign = {":=": r"\equiv", "<-": r"\leftarrow"}.get(self.relation, "=")
        return f"{self.first.text} {sign} {self.right.text}" if self.right.text else self.first.text


def links_of(vocabulary: Vocabulary, document: Formulas) -> list[Link]:
    """Every link of every equation, in order."""
    formulas = document.found
    cut = [_cut(tokens) for tokens in formulas]
    links: list[Link] = []
    for place, (tokens, found) in enumerate(zip(formulas, cut, strict=True)):
        if isinstance(found, SymnnError):
            if any(token.text in ("=", r"\equiv") for token in tokens):
                whole = Side(found, source_text(tokens), _glyphs_before_sign(tokens))
                links.append(Link(tokens[0].line, "=", whole, whole, Side(found, "", ())))
            continue
        near = [
            condition
            for step in (-1, 1)
            if _is_meant_for(formulas, place + step, -step)
            and not isinstance(neighbour := cut[place + step], SymnnError)
            for condition in neighbour[1]
        ]
        for equation in found[0]:
            hints, prose = _trees(vocabulary, near), document.prose[place]
            chain = _chain(vocabulary, equation, tokens)
            links += (replace(link, hints=hints, prose=prose) for link in chain)
        if len(links) > LINKS:
            raise LimitError(f"a file may have at most {LINKS:,} equations.", tokens[0].line)
    return links


def conditions_in(vocabulary: Vocabulary, texts: list[str]) -> tuple[t.Box, ...]:
    """The trees of those conditions that can be read."""
    cuts = (_cut(list(tokenize(rf"x = x \text{{ if }} {text}"))) for text in texts)
    return _trees(
        vocabulary, [c for cut in cuts if not isinstance(cut, SymnnError) for c in cut[1]]
    )


def special_cases(vocabulary: Vocabulary, sides: t.Box) -> list[t.Box]:
    """What words may mean: equal or unequal indices, a value's sign, or a target of 0 or 1."""
    values = [box for box in dict.fromkeys(t.symbols(sides)) if t.name_of(box)[0] != "\\"]
    letters = sorted(unbound_letters(sides).intersection("ijkmn"))
    pairs = itertools.combinations(map(t.Glyph, letters), 2)
    cases = [t.Relation(pair, (sign,)) for pair in pairs for sign in ("=", "!=")]
    if vocabulary.network and vocabulary.network.target:
        target = t.Glyph(vocabulary.glyphs[vocabulary.network.target])
        cases += [t.Relation((target, t.Numeral(digit)), ("=",)) for digit in "01"]
    cases += [t.Relation((box, t.Numeral("0")), (sign,)) for box in values for sign in "><"]
    return [*cases[:_CASES]]


def _is_meant_for(formulas: list[list[Token]], place: int, step: int) -> bool:
    """Whether the formula at `place` is short, and no farther from the next on this side."""

    def gap(other: int) -> float:
        first, second = sorted((place, other))
        inside = 0 <= first and second < len(formulas)
        return formulas[second][0].line - formulas[first][-1].line if inside else math.inf

    near = gap(place + step) <= min(_NEAR, gap(place - step))
    return near and len(formulas[place]) <= _SHORT


def _cut(tokens: list[Token]) -> tuple[list[layout.Equation], list[list[Token]]] | SymnnError:
    try:
        return layout.equations(meaningful(tokens))
    except SymnnError as error:
        return error


def _glyphs_before_sign(tokens: list[Token]) -> tuple[str, ...]:
    texts = [token.text for token in tokens]
    return tuple(texts[: texts.index("=")] if "=" in texts else texts)


def _trees(vocabulary: Vocabulary, conditions: list[list[Token]]) -> tuple[t.Box, ...]:
    trees = (_tree(vocabulary, tokens) for tokens in conditions)
    return tuple(tree for tree in trees if isinstance(tree, t.Box))


def _tree(vocabulary: Vocabulary, tokens: list[Token]) -> t.Box | SymnnError:
    try:
        return parse_side(vocabulary, tokens)
    except SymnnError as error:
        return error


def _side(vocabulary: Vocabulary, side: layout.Side, source: list[Token]) -> Side:
    tree = _tree(vocabulary, side.tokens)
    if isinstance(tree, t.Box):
        glyphs = tuple(map(t.name_of, t.symbols(tree)))
    else:
        glyphs = tuple(token.text for token in side.tokens if token.kind == "GLYPH")
    return Side(tree, layout.source_of(side.tokens, source), glyphs)


def _chain(
    vocabulary: Vocabulary, equation: layout.Equation, source: list[Token]
) -> Iterator[Link]:
    conditions = _trees(vocabulary, equation.conditions)
    first = before = _side(vocabulary, equation.sides[0], source)
    for written in equation.sides[1:]:
        side = _side(vocabulary, written, source)
        if written.relation in layout.EQUALS:
            yield Link(
                written.line, written.relation, first, before, side, conditions, equation.restricted
            )
        else:
            first = side
        before = side
