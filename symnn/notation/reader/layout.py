"""Cuts a formula into equations: joins rows into chains, and sets conditions and remarks aside."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import commands
from .markup import CLOSING, OPENING, with_depth
from .tokens import Token, source_text

EQUALS = ("=", ":=", "<-")
_ARRAYS = ("matrix", "cases", "array")
_SEPARATORS = ("ROW", "GAP", "COMMA", "STOP", "TEXT", "COLON")
_LEADING = (*commands.BOLD, *commands.UPRIGHT, *commands.ACCENTS, *commands.SIZES)
_LEADS_ON = ("REL", "SIGN", "OP")
_CONDITIONAL = re.compile(r"\b(if|when|otherwise|else|unless|provided)\b|とき|場合|なら", re.I)


@dataclass(frozen=True)
class Side:
    """One side of a chain, with the relation before it and that relation's line."""

    tokens: list[Token]
    relation: str
    line: int


@dataclass
class Equation:
    """A chain of sides, and what stands beside it, such as `l = 1, ..., L` or `i \\ne j`."""

    sides: list[Side]
    conditions: list[list[Token]] = field(default_factory=list)
    # Words such as "if" or "otherwise" restrict it in a way that no condition spells out.
    restricted: bool = False


@dataclass
class _Piece:
    tokens: list[Token]
    row: int
    before: list[Token]  # the separators since the last piece

    @property
    def relations(self) -> list[str]:
        return [t.text for t, depth in with_depth(self.tokens) if t.kind == "REL" and not depth]

    def follows(self, *kinds: str) -> bool:
        return any(token.kind in kinds for token in self.before)


def equations(tokens: list[Token]) -> tuple[list[Equation], list[list[Token]]]:
    """The equations of a formula, and the conditions in it that could bear on a neighbour."""
    found: list[tuple[Equation, range]] = []
    conditions: list[_Piece] = []
    pieces = _chained(_pieces(_unwrapped(tokens)))
    for piece, last_row in pieces:
        piece.tokens = _with_update_arrow(piece.tokens)
        beside = bool(found) and piece.row in found[-1][1]
        if _is_condition(piece, beside):
            conditions.append(piece)
        elif set(piece.relations) & set(EQUALS):
            found.append((Equation(list(_sides(piece.tokens))), range(piece.row, last_row + 1)))
    rows: dict[int, list[list[Token]]] = {row: [] for _, span in found for row in span}
    general: list[list[Token]] = []
    for piece in conditions:
        rows.get(piece.row, general).append(piece.tokens)
    worded = {
        piece.row - piece.follows("ROW")
        for piece, _ in pieces
        if any(t.kind == "TEXT" and _CONDITIONAL.search(t.text) for t in piece.before)
    }
    for equation, span in found:
        equation.conditions = [tokens for row in span for tokens in rows[row]] + general
        equation.restricted = not equation.conditions and not worded.isdisjoint(span)
    loose = [p.tokens for p, _ in pieces if _is_condition(p, beside=True)]
    return [equation for equation, _ in found], loose


def source_of(side: list[Token], formula: list[Token]) -> str:
    """The text of a side as it was typed, with the commands and braces at its ends."""
    if not side:
        return ""
    start, end = min(t.place for t in side), max(t.place for t in side) + 1
    while start and (formula[start - 1].text in _LEADING or (
        formula[start - 1].text == "{" and formula[max(0, start - 2)].text in _LEADING
    )):  # fmt: skip
        start -= 1
    if side[-1].kind == "NUMBER":
        end += len(side[-1].text) - 1
    if formula[end - 1].text in (r"\end", *commands.SIZES, *commands.TEXTS, *commands.UPRIGHT):
        end += 1
    texts = [token.text for token in formula[start:end]]
    depth = texts.count("{") - texts.count("}")
    while depth > 0 and end < len(formula):
        depth += (formula[end].text == "{") - (formula[end].text == "}")
        end += 1
    return "{" * -min(depth, 0) + source_text(formula[start:end])


def _unwrapped(tokens: list[Token]) -> list[Token]:
    """`tokens` without the environments that only arrange equations. Arrays of values stay."""
    tokens = list(tokens)
    dropped: set[int] = set()
    opened: list[int] = []
    for place, token in enumerate(tokens):
        if token.kind == "BEGIN":
            opened.append(place)
        elif token.kind == "END" and opened:
            start = opened.pop()
            braced = start and tokens[start - 1].text == r"\{"
            if braced := braced and [t.kind for t in tokens[place + 1 : place + 2]] == ["BLANK"]:
                dropped.add(start - 1)
                tokens[start] = tokens[start]._replace(text="cases")
            before = tokens[start - 1 - bool(braced)].kind if start > bool(braced) else "ROW"
            alone = before in (*_SEPARATORS, "BEGIN", "AMP") and not opened[1:]
            related = any(t.text in EQUALS for t in tokens[start:place])
            if not tokens[start].text.endswith(_ARRAYS) or (alone and related):
                dropped |= {start, place}
    return [t for place, t in enumerate(tokens) if place not in dropped and t.kind != "BLANK"]


def _pieces(tokens: list[Token]) -> Iterator[_Piece]:
    """The runs between separators outside brackets. A remark in brackets is opened up."""
    piece, related = _Piece([], 0, []), False
    kept = list(with_depth(tokens))
    remark = False
    for place, (token, depth) in enumerate(kept):
        if remark and not depth:
            remark = False
            continue
        depth -= remark
        if token.text == "(" and not depth and not piece.tokens and _is_remark(piece, kept, place):
            remark = True
            continue
        if token.kind == "AMP" and not depth:
            after = kept[place + 1][0].kind if place + 1 < len(kept) else "ROW"
            leads_on = piece.tokens and piece.tokens[-1].kind in _LEADS_ON
            if not related or leads_on or after in _LEADS_ON:
                continue
            token = token._replace(kind="GAP")
        if token.kind in _SEPARATORS and not depth:
            if piece.tokens:
                yield piece
                piece, related = _Piece([], piece.row, []), False
            piece.before.append(token)
            piece.row += token.kind == "ROW"
        else:
            if token.text == "(" and not depth and related and _is_range(kept, place):
                yield piece
                piece, remark = _Piece([], piece.row, [token._replace(kind="GAP")]), True
                continue
            piece.tokens.append(token)
            related |= token.kind == "REL" and not depth
    yield piece


def _enclosed(kept: list[tuple[Token, int]], start: int) -> list[Token]:
    """The tokens directly inside the bracket that opens at `start`, outside all others."""
    inside = []
    for token, depth in (kept[place] for place in range(start + 1, len(kept))):
        if not depth:
            break
        inside += [token] * (depth == 1)
    return inside


def _is_remark(piece: _Piece, kept: list[tuple[Token, int]], start: int) -> bool:
    inside = _enclosed(kept, start)
    return bool(piece.before) and any(t.kind in ("REL", "TEXT", "COLON", "GAP") for t in inside)


def _is_range(kept: list[tuple[Token, int]], start: int) -> bool:
    """Whether a bracket that follows an equation with no gap holds `l = 1, ..., L` or prose."""
    kinds = {token.kind for token in _enclosed(kept, start)}
    return "TEXT" in kinds or {"REL", "DOTS"} <= kinds


def _chained(pieces: Iterator[_Piece]) -> list[tuple[_Piece, int]]:
    """The pieces, with each one that continues another joined to it; and each one's last row."""
    chained: list[tuple[_Piece, int]] = []
    chain = None  # the place of the last piece that a row starting with = would continue
    for piece in pieces:
        place = len(chained) - 1 if chained else None
        if not piece.tokens or place is None:
            place = None
        elif piece.tokens[0].kind == "REL":
            place = chain
        elif not _continues(piece, chained[place][0]):
            place = None
        elif piece.follows("COMMA"):
            piece.tokens.insert(0, next(t for t in piece.before if t.kind == "COMMA"))
        if place is None:
            starts_row = piece.follows("ROW") or chain is None
            if piece.tokens and (starts_row or piece.relations and not _is_condition(piece, True)):
                chain = len(chained)
            chained.append((piece, piece.row))
        else:
            chained[place][0].tokens += piece.tokens
            chained[place] = (chained[place][0], piece.row)
    return chained


def _continues(piece: _Piece, last: _Piece) -> bool:
    if not last.tokens or piece.follows("TEXT", "STOP", "COLON"):
        return False
    if piece.follows("COMMA"):  # the next number of `l = 1, 2, ..., L`
        simple = all(t.kind in ("NUMBER", "GLYPH", "SIGN", "DOTS") for t in piece.tokens)
        return simple and len(last.tokens) > 2 and last.tokens[1].kind == "REL" and _short(last)
    if last.tokens[-1].kind in _LEADS_ON or piece.tokens[0].kind == "OP":
        return True
    if piece.tokens[0].kind == "SIGN":
        return not piece.relations or piece.tokens[0].text == "+" or not last.relations
    return False


def _short(piece: _Piece) -> bool:
    """Whether it holds only single letters and numbers, with no product or script."""
    kinds = [token.kind for token in piece.tokens]
    operands = ("GLYPH", "NUMBER")
    return set(kinds) <= {*operands, "SIGN", "REL", "COMMA", "DOTS"} and not any(
        first in operands and second in operands
        for first, second in zip(kinds, kinds[1:], strict=False)
    )


def _with_update_arrow(tokens: list[Token]) -> list[Token]:
    """`w -> w - ...` as `w <- w - ...`."""
    texts = [token.text for token in tokens]
    at = texts.index("->") if "->" in texts else 0
    if at and texts[at + 1 : 2 * at + 2] in ([*texts[:at], sign] for sign in "+-"):
        return [*tokens[:at], tokens[at]._replace(text="<-"), *tokens[at + 1 :]]
    return tokens


def _is_condition(piece: _Piece, beside: bool) -> bool:
    relations = piece.relations
    if not relations:
        return False
    if not set(relations) & set(EQUALS):
        return "~" not in relations and "->" not in relations
    worded = any(t.kind == "TEXT" and _CONDITIONAL.search(t.text) for t in piece.before)
    listed = any(token.kind == "COMMA" for token in piece.tokens)
    indexed = piece.tokens[0].text in (*"ijklmn", r"\ell") and not piece.tokens[0].bold
    letters = {token.text for token in piece.tokens if token.kind == "GLYPH"}
    indexed &= beside or letters <= {*"ijklL", r"\ell"}
    return (beside and worded) or (_short(piece) and (listed or indexed))


def _sides(tokens: list[Token]) -> Iterator[Side]:
    side = Side([], "", tokens[0].line)
    for token, depth in with_depth(tokens):
        if token.kind == "REL" and not depth:
            yield Side(_cells(side.tokens), side.relation, side.line)
            side = Side([], token.text, token.line)
        else:
            side.tokens.append(token)
    yield Side(_cells(side.tokens), side.relation, side.line)


def _cells(tokens: list[Token]) -> list[Token]:
    """A side with rows and columns in its arrays only, and no prose or punctuation in those."""
    kept: list[Token] = []
    enclosing: list[Token] = []
    for token in tokens:
        in_array = bool(enclosing) and enclosing[-1].kind == "BEGIN"
        if in_array and token.kind in ("TEXT", "GAP") and enclosing[-1].text.endswith("cases"):
            token = token._replace(kind="AMP")
        if in_array and token.kind in ("AMP", "ROW", "END"):
            while kept[-1].kind in ("COMMA", "STOP", "AMP") or kept[-1].kind == "ROW" != token.kind:
                if kept[-1].kind == "ROW" and token.kind == "AMP":
                    break
                kept.pop()
        if token.kind != "GAP" and (in_array or token.kind not in ("AMP", "ROW")):
            kept.append(token)
        if token.kind in OPENING:
            enclosing.append(token)
        elif token.kind in CLOSING and enclosing:
            enclosing.pop()
    return kept
