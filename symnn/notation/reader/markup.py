"""Keeps what has mathematical meaning in a formula's tokens, and gives each one its kind.

Fonts and accents fold into their letters, every argument gets its braces, digits join into numbers,
and each vertical bar becomes an opening or a closing bracket.
"""

import re
from collections.abc import Iterator

from ...equations.errors import LimitError, ParseError
from . import commands, limits
from .tokens import Cursor, Token, letter_name, source_text

OPENING = ("OPEN", "LBRACE", "BEGIN")
CLOSING = ("CLOSE", "RBRACE", "END")
_ENDS_OPERAND = ("GLYPH", "NUMBER", "PRIME", *CLOSING)
_WITH_ARGUMENT = {*commands.BOLD, *commands.UPRIGHT, *commands.TEXTS, *commands.ACCENTS}
_JOINED = {(":", "="): ":=", ("=", ":"): "=", ("=", "="): "=", ("<", "="): "<=", (">", "="): ">="}
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")


def meaningful(tokens: list[Token]) -> list[Token]:
    """The tokens of one formula as the grammar takes them."""
    if len(tokens) > limits.FORMULA_TOKENS:
        reason = f"a formula may have at most {limits.FORMULA_TOKENS:,} tokens."
        raise LimitError(reason, tokens[0].line)
    numbered = [token._replace(place=place) for place, token in enumerate(tokens)]
    return _paired_bars(list(_joined(_read(numbered, 0))))


def with_depth(tokens: list[Token]) -> Iterator[tuple[Token, int]]:
    """Each token, and how many brackets enclose it. A bracket is outside itself."""
    depth = 0
    for token in tokens:
        depth = max(0, depth - (token.kind in CLOSING))
        yield token, depth
        depth += token.kind in OPENING


def _as(token: Token, kind: str, text: str) -> Token:
    return token._replace(kind=kind, text=text)


def _braced(at: Token, inside: list[Token]) -> list[Token]:
    last = inside[-1] if inside else at
    return [_as(at, "LBRACE", "{"), *inside, _as(last, "RBRACE", "}")]


def _read(tokens: list[Token], depth: int) -> list[Token]:
    if depth > limits.NESTING:
        raise LimitError(f"a formula may nest at most {limits.NESTING} deep.", tokens[0].line)
    cursor = Cursor(tokens)
    found: list[Token] = []
    while cursor:
        token = cursor.take()
        if token.text == r"\over":
            rest = _read([cursor.take() for _ in range(len(cursor))] or [token], depth + 1)
            return [_as(token, "FRAC", r"\frac"), *_braced(token, found), *_braced(token, rest)]
        found += _command(token, cursor, depth)
    return found


def _argument(owner: Token, cursor: Cursor, depth: int) -> list[Token]:
    """The meaning of the next argument. `x^\\mathsf{T}` needs no braces of its own."""
    if cursor.peek() in _WITH_ARGUMENT or cursor.peek() in commands.FRACTIONS:
        if depth > limits.NESTING:
            raise LimitError(f"a formula may nest at most {limits.NESTING} deep.", owner.line)
        return _command(cursor.take(), cursor, depth + 1)
    tokens = cursor.argument(owner)
    return _read(tokens, depth + 1) if tokens else []


def _command(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    text = token.text
    if text in commands.SWITCHES:
        rest = [cursor.take() for _ in range(len(cursor))]
        cursor.push([token._replace(text="{"), *rest, token._replace(text="}")])
        text = commands.SWITCHES[text]
    if text in commands.IGNORED:
        return []
    if text in commands.SKIP_ARGUMENT:
        cursor.skip("*")
        cursor.option()
        cursor.argument(token)
        return [_as(token, "GAP", " ")] if text == r"\hspace" else []
    if text in (r"\intertext", r"\shortintertext"):
        cursor.argument(token)
        return [_as(token, "ROW", r"\\")]
    if text in commands.TRANSPARENT:
        return _argument(token, cursor, depth)
    if text in commands.BRACES:
        inside = _argument(token, cursor, depth)
        if cursor.skip("_") or cursor.skip("^"):
            _argument(token, cursor, depth)
        return _braced(token, inside)
    if text in commands.SIZES:
        return _sized(token, cursor)
    if text in commands.TEXTS:
        return _text(token, cursor.argument(token), depth)
    if text in _WITH_ARGUMENT:
        cursor.skip("*")
        return _styled(text, token, _argument(token, cursor, depth))
    if text in commands.FRACTIONS:
        parts = [_braced(token, _argument(token, cursor, depth)) for _ in range(2)]
        return [_as(token, "FRAC", r"\frac"), *parts[0], *parts[1]]
    if text == r"\sqrt" and cursor.peek() != "[":
        return [_as(token, "SQRT", text), *_braced(token, _argument(token, cursor, depth))]
    if text in ("^", "_", r"\_"):
        return _script(token, _argument(token, cursor, depth))
    if text in (r"\begin", r"\end"):
        name = source_text(cursor.argument(token)).rstrip("*")
        if text == r"\begin" and name in commands.WITH_COLUMNS:
            cursor.option()
            cursor.argument(token)
        return [_as(token, text[1:].upper(), name)]
    if text == "{":
        cursor.push([token])
        inside = _argument(token, cursor, depth)
        plain = all(t.kind not in ("REL", "COMMA") for t, level in with_depth(inside) if not level)
        operand = any(t.kind in ("GLYPH", "NUMBER") for t in inside)
        return _braced(token, inside) if plain and operand else inside
    if text == r"\\":
        cursor.skip("*")
    if text == r"\\" and cursor.peek() == "[":
        option = cursor.option() or []
        if not re.fullmatch(r"-?[\d. ]+(pt|em|ex|mm|cm|in)", source_text(option)):
            cursor.push([token._replace(text="["), *option, token._replace(text="]")])
    if text == r"\not" and cursor.skip("="):
        return [_as(token, "REL", "!=")]
    return _single(token)


def _single(token: Token) -> list[Token]:
    text = token.text
    if text in commands.MARKS:
        return [_as(token, *commands.MARKS[text])]
    if text in "0123456789":
        return [_as(token, "NUMBER", text)]
    if text in "²³":
        return _script(token, [_as(token, "NUMBER", letter_name(text))])
    if text == "\u0177":
        return [_as(token, "GLYPH", r"\hat y")]
    name = commands.GLYPHS.get(text) or (text if len(text) > 1 else letter_name(text))
    known = name.isascii() and (name.isalpha() or name[1:].isalpha())
    return [_as(token, "GLYPH", name) if known else _as(token, "TEXT", text)]


def _sized(token: Token, cursor: Cursor) -> list[Token]:
    """A delimiter after `\\left`, `\\big` and the like, which may say which side it is."""
    side = "OPEN" if token.text == r"\left" or token.text.endswith("l") else ""
    side = "CLOSE" if token.text == r"\right" or token.text.endswith("r") else side
    if cursor.skip("."):
        return [_as(token, "BLANK", ".")] if side == "CLOSE" else []
    kind, text = commands.MARKS.get(cursor.peek(), ("", ""))
    if side and (kind == "BAR" or text in ("<", ">")):
        cursor.take()
        return [_as(token, side, text)]
    return []


def _text(token: Token, inside: list[Token], depth: int) -> list[Token]:
    """A name such as `\\text{softmax}`, or prose with any mathematics that it holds."""
    words = source_text(inside).replace(r"\_", "_")
    if re.fullmatch(r"[A-Za-z][\w-]*'?", words, re.ASCII) and words not in commands.CONNECTIVES:
        glyph = _as(token, "GLYPH", words.rstrip("'"))._replace(bold=token.text == r"\textbf")
        return [glyph, *[_as(token, "PRIME", "'")] * words.endswith("'")]
    parts: list[list[Token]] = [[]]
    for part in inside:
        if part.text in ("$", r"\(", r"\)"):
            parts.append([])
        else:
            parts[-1].append(part)
    found = []
    for place, run in enumerate(parts):
        if run:
            found += _read(run, depth + 1) if place % 2 else [_as(token, "TEXT", source_text(run))]
    return found


def _styled(command: str, token: Token, inside: list[Token]) -> list[Token]:
    if command in commands.BOLD:
        return [x._replace(bold=True, spaced=x.spaced or not k) for k, x in enumerate(inside)]
    if command in commands.ACCENTS:
        place = next((k for k, t in enumerate(inside) if t.kind in ("GLYPH", "NUMBER")), None)
        if place is None:
            raise ParseError(f"{command} needs a letter.", token.line)
        letter = inside[place]
        marked = _as(letter, "GLYPH", f"{commands.ACCENTS[command]} {letter.text}")
        return [*inside[:place], marked, *inside[place + 1 :]]
    word = "".join(t.text for t in inside if t.kind not in ("LBRACE", "RBRACE"))
    if re.fullmatch(r"[A-Za-z]{2}[\w-]*", word, re.ASCII):
        return [_as(token, "TEXT" if word in commands.CONNECTIVES else "GLYPH", word)]
    return inside


def _script(token: Token, inside: list[Token]) -> list[Token]:
    """A script in braces. Primes leave it, and a mark alone in it is a glyph: `x^*`, `A^+`."""
    primes = []
    while inside and inside[-1].kind == "PRIME" and token.text == "^":
        primes.append(inside.pop())
    if len(inside) == 1 and inside[0].kind in ("OP", "SIGN", "TEXT"):
        inside = [inside[0]._replace(kind="GLYPH")]
    elif inside and inside[0].text == "odot":
        inside = inside[1:]
    elif len(inside) > 2 and (inside[0].text, inside[-1].text) == ("<", ">"):
        inside = [_as(token, "OPEN", "<"), *inside[1:-1], _as(token, "CLOSE", ")")]
    inside = [
        _as(part, "COMMA", ",") if part.kind == "ROW" else part
        for part in inside
        if part.kind != "GAP"
    ]
    mark = _as(token, "SUP", "^") if token.text == "^" or token.text in "²³" else None
    script = [mark or _as(token, "SUB", "_"), *_braced(token, inside)] if inside else []
    return script + primes


def _joined(tokens: list[Token]) -> Iterator[Token]:
    """Makes one token of a number, of three dots, of `:=` and of `||`."""
    cursor = Cursor(tokens)
    while cursor:
        token = cursor.take()
        if token.kind == "NUMBER":
            text = token.text
            while cursor and not token.bold and _NUMBER.fullmatch(text + cursor.peek()):
                text += cursor.take().text
                if len(text) > limits.NUMBER_DIGITS:
                    reason = f"a number may have at most {limits.NUMBER_DIGITS} digits."
                    raise LimitError(reason, token.line)
            if text.endswith("."):
                cursor.push([_as(token, "STOP", ".")])
            token = token._replace(text=text.rstrip("."))
        elif token.kind == "STOP" and cursor.skip("."):
            cursor.skip(".")
            token = _as(token, "DOTS", "...")
        elif token.kind == "STOP" and cursor.skip("times"):
            token = _as(token, "OP", "odot")
        elif token.kind == "BAR" and token.text == "|" and cursor.skip("|"):
            token = token._replace(text="||")
        elif token.kind in ("COLON", "REL") and (token.text, cursor.peek()) in _JOINED:
            token = _as(token, "REL", _JOINED[token.text, cursor.take().text])
        elif token.text in ("|", "||") and token.kind in ("OPEN", "CLOSE") and cursor:
            after = cursor.take()
            doubled = (token.text, after.text, after.kind) == ("|", "|", token.kind)
            cursor.push([] if doubled else [after])
            token = token._replace(text="||") if doubled else token
        yield token


def _paired_bars(tokens: list[Token]) -> list[Token]:
    """A bar closes one that is open, if an operand comes between. One left over is "given"."""
    opened: list[int] = []
    for place, token in enumerate(tokens):
        if token.kind == "BAR":
            closes = opened and tokens[opened[-1]][:4:3] == (token.text, "BAR")
            if closes and tokens[place - 1].kind in _ENDS_OPERAND:
                start = opened.pop()
                tokens[start] = tokens[start]._replace(kind="OPEN")
                tokens[place] = token._replace(kind="CLOSE")
            else:
                opened.append(place)
        elif token.kind in OPENING:
            opened.append(place)
        elif token.kind in CLOSING:
            while opened and tokens[opened.pop()].kind == "BAR":
                pass
    return [token._replace(kind="REL") if token.kind == "BAR" else token for token in tokens]
