"""Finds the formulas in LaTeX, Markdown, reStructuredText and notebooks, with their lines."""

import bisect
import itertools
import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...equations import limits
from ...equations.errors import LimitError, ParseError
from ...notation.reader.macros import DEFINERS, Macros
from ...notation.reader.tokens import PARAGRAPH, Cursor, Token, source_text, tokenize
from .prose import AFTER, BEFORE, Prose

_MATH = (
    "equation|align|alignat|flalign|gather|multline|eqnarray|displaymath|math|dmath|IEEEeqnarray"
)
_VERBATIM = re.compile(
    r"%[^\n]*|\\begin\{(verbatim\*?|Verbatim|lstlisting|minted|comment|tikzpicture)\}"
    r"(?:.*?\\end\{\1\}|.*)|\\iffalse\b(?:.*?\\fi\b|.*)|\\end\{document\}.*|\\(?:url|href)\{[^\s{}]*\}|\\.",
    re.S,
)
_OPENS = r"\\?\[(?![-\d. ]{1,9}[a-z]{2}\])"  # a display, and not the space after a row: \\[2pt]
_MARKDOWN = re.compile(
    rf"""^[ \t>]*(?P<fence>`{{3,}}+|~{{3,}}+)[ \t]*+(?P<kind>[^\n`]*+)\n
            (?P<block>.*?)(?:^[ \t>]*(?P=fence)[`~]*[ \t]*$|\Z)
      | <!--(?:.*?-->|.*)
      | (?:\$|\{{math\}})`(?P<quoted>[^`\n]+)`\$?
      | (?<!`)(?P<ticks>`+)[^`\n][^\n]{{0,1000}}?(?<!`)(?P=ticks)(?!`)
      | \$\$(?P<display>.*?)(?:\$\$|\Z)
      | \\{_OPENS}(?P<square>(?:(?!\n\s*\n|\\{_OPENS}).){{0,5000}}?)\\\\?\]
      | \\\\?\((?P<round>(?:(?!\n\s*\n|\\\().){{0,5000}}?)\\\\?\)
      | (?P<environment>\\begin\{{(?P<name>(?:{_MATH}|aligned)\*?)\}}(?:.*?\\end\{{(?P=name)\}}|.*))
      | ^[ \t]*(?P<macro>(?:{"|".join(map(re.escape, DEFINERS))})\b[^\n]*)
      | \\.
      | \$(?!\d[^$]{{0,5000}}\s\$)  # not a price
          (?P<inline>(?:\\.|[^$\\\n]|\n(?![ \t>]*\n)){{1,5000}})\$(?![0-9])""",
    re.S | re.M | re.X,
)
_CELL_END = "\0"
_QUOTE_MARKS = re.compile(r"(?<=\n)[ \t]*(?:>[ \t]?)+")
_OPTION = re.compile(r"^[ \t]*:[\w-]+:.*$", re.M)
_DIRECTIVE = re.compile(r"(\s*(?:[-*+]\s+)?)\.\.(?:\s+([\w:-]+)::(.*)|(?:\s.*)?)$")
_NOT_PROSE = ("code", "code-block", "sourcecode", "literalinclude", "raw", "tikz", None)
_ROLE = re.compile(r"``[^\n]{1,1000}?``|:math:`([^`]+)`|`([^`\n]+)`:math:")
Piece = tuple[int, str, Prose]  # a formula's first line, its source, and the words around it


@dataclass
class Formulas:
    """The tokens of each formula in a file, and for a notebook the place of each of its lines."""

    found: list[list[Token]] = field(default_factory=list)
    prose: list[Prose] = field(default_factory=list)  # around each
    # A line as the tokens count it: its line in the file, its cell, and its line in that.
    places: dict[int, tuple[int, int, int]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.found)

    def add(self, tokens: list[Token], prose: Prose) -> None:
        """Keeps a formula, unless it is empty."""
        if tokens:
            self.found.append(tokens)
            self.prose.append(prose)


def formulas_in(text: str, suffix: str) -> Formulas:
    """The formulas of a document, with its macros expanded."""
    formulas, macros = Formulas(), Macros()
    if suffix == ".ipynb":
        text = _notebook_text(text, formulas.places)
    _check_length(text)
    if suffix == ".tex":
        blanked = _VERBATIM.sub(
            lambda m: m[0] if len(m[0]) == 2 and m[0] != "%" else _blank(m), text
        )
        for tokens, prose in _delimited(list(macros.expand(tokenize(blanked)))):
            formulas.add(tokens, prose)
        return formulas
    pieces = _restructured(text) if suffix == ".rst" else _cells(text)
    for line, source, prose in pieces:
        try:
            tokens = list(macros.expand(tokenize(source, line)))
        except ParseError:  # it is reported as it stands
            tokens = list(tokenize(source, line))
        tokens = list(itertools.dropwhile(lambda token: token.text == PARAGRAPH, tokens))
        formulas.add(tokens, prose)
    return formulas


def bare_formulas(text: str) -> Formulas:
    """`text` as one formula, in which each line with an equals sign starts a row."""
    tokens = list(Macros().expand(tokenize(text)))
    related = {token.line for token in tokens if token.text in ("=", r"\equiv", r"\coloneqq")}
    rows: list[Token] = []
    for token in tokens:
        if rows and token.line > rows[-1].line and token.line in related:
            rows.append(Token(PARAGRAPH, token.line))
        rows.append(token)
    return Formulas([rows], [Prose()]) if rows else Formulas()


def _check_length(text: str) -> None:
    if len(text) > limits.TEXT_LENGTH:
        raise LimitError(
            f"the text has {len(text):,} characters; the limit is {limits.TEXT_LENGTH:,}."
            " Check it a chapter at a time."
        )


def _blank(match: re.Match[str]) -> str:
    return "%\n" * match[0].count("\n") + "%" * match[0].startswith("%")


def _delimited(tokens: list[Token]) -> Iterator[tuple[list[Token], Prose]]:
    """The formulas between TeX's delimiters. One that is not closed ends with its paragraph."""
    cursor = Cursor(tokens)
    while cursor:
        start, token = len(tokens) - len(cursor), cursor.take()
        if token.text == "$":
            closing = ["$"] * (1 + cursor.skip("$"))
        elif token.text in (r"\[", r"\("):
            closing = [r"\]" if token.text == r"\[" else r"\)"]
        elif token.text == r"\begin" and cursor.peek() == "{":
            name = cursor.argument(token)
            if not re.fullmatch(rf"({_MATH})\*?", source_text(name)):
                continue
            closing = [r"\end", "{", *(part.text for part in name), "}"]
            if source_text(name).startswith(("alignat", "IEEE")):
                cursor.argument(token)
        else:
            continue
        formula: list[Token] = []
        depth = 0
        while cursor and not (cursor.peek() == PARAGRAPH and len(closing) < 3):
            formula.append(cursor.take())
            depth += (formula[-1].text == "{") - (formula[-1].text == "}")
            ends = [part.text for part in formula[-len(closing) :]] == closing
            if ends and (depth <= 0 or closing[0] != "$"):
                del formula[-len(closing) :]
                break
        end = len(tokens) - len(cursor)
        around = tokens[max(0, start - BEFORE) : start], tokens[end : end + AFTER]
        related = len(formula) > 2 and any(token.text == "=" for token in formula)
        yield formula, Prose(*map(source_text, around)) if related else Prose()


def _line_numbers(text: str) -> list[int]:
    """The offset of each line's start, to bisect."""
    return [0, *(match.end() for match in re.finditer("\n", text))]


def _cells(text: str) -> Iterator[Piece]:
    """The formulas of a page, or of each notebook cell: what one leaves open ends with it."""
    before = 0
    for cell in text.split(_CELL_END):
        yield from _markdown(cell, before)
        before += cell.count("\n")


def _markdown(text: str, before: int) -> Iterator[Piece]:
    starts = _line_numbers(text)
    for match in _MARKDOWN.finditer(text):
        names = ("block", "quoted", "display", "square", "round", "environment", "macro", "inline")
        name = next((name for name in names if match[name]), None)
        if name == "block" and match["kind"].startswith("{") and "math" not in match["kind"]:
            if not re.match(r"\{(code|raw|r\b|python)", match["kind"]):  # an admonition holds prose
                first = bisect.bisect_right(starts, match.start(name)) - 1
                yield from _markdown(match[name], before + first)
        elif name and (name != "block" or match["kind"].strip(" {}") == "math"):
            line = bisect.bisect_right(starts, match.start(name))
            quoted = text[starts[line - 1] : match.start(name)].lstrip().startswith(">")
            source = _QUOTE_MARKS.sub("", match[name]) if quoted else match[name]
            source = _OPTION.sub("", source) if name == "block" else source
            yield before + line, source, Prose.around(text, *match.span())


def _restructured(text: str) -> Iterator[Piece]:
    lines = text.expandtabs().split("\n")
    found, prose, place = [], list(lines), 0
    while place < len(lines):
        line, start = lines[place], place
        place += 1
        directive = _DIRECTIVE.match(line)
        if directive and line.lstrip().startswith((".. [", ".. _", ".. |")):
            continue
        if not (
            directive[2] in (*_NOT_PROSE, "math") if directive else line.rstrip().endswith("::")
        ):
            continue
        indent = len(directive[1]) if directive else len(line) - len(line.lstrip())
        while place < len(lines) and not lines[place][: indent + 1].strip():
            place += 1
        prose[start + (not directive) : place] = [""] * (place - start - (not directive))
        if directive and directive[2] == "math":
            body = [
                directive[3],
                *("%" if _OPTION.match(x) else x for x in lines[start + 1 : place]),
            ]
            before, after = "\n".join(prose[max(0, start - 9) : start]), lines[place : place + 1]
            around = Prose(before[-BEFORE:], "".join(after)[:AFTER])
            found.append((start + 1, "\n".join(body), around))
    rest = "\n".join(prose)
    starts = _line_numbers(rest)
    for role in _ROLE.finditer(rest):
        if source := role[1] or role[2]:
            around = Prose.around(rest, *role.span())
            found.append((bisect.bisect_right(starts, role.start()), source, around))
    yield from sorted(found, key=lambda piece: piece[0])


class _Placed(str):
    """A string of a JSON text that knows its offset."""

    offset: int


def _placed_string(text: str, start: int, strict: bool) -> tuple[str, int]:
    value, end = json.decoder.scanstring(text, start, strict)  # type: ignore[attr-defined]
    placed = _Placed(value)
    placed.offset = start
    return placed, end


def _notebook_text(text: str, places: dict[int, tuple[int, int, int]]) -> str:
    """The notebook's Markdown and `%%latex` cells as one page. Fills in where its lines are."""
    decoder: Any = json.JSONDecoder()
    decoder.parse_string = _placed_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    starts, lines = _line_numbers(text), []
    try:
        for number, cell in enumerate(decoder.decode(text)["cells"], 1):
            parts: Any = [cell["source"]] if isinstance(cell["source"], str) else cell["source"]
            source = "".join(parts)
            if cell["cell_type"] != "markdown" and not source.startswith("%%latex"):
                continue
            offsets = [part.offset for part in parts for _ in range(part.count("\n"))]
            offsets += [part.offset for part in parts[-1:]]
            for own, (line, offset) in enumerate(zip(source.split("\n"), offsets, strict=False), 1):
                lines.append(line.rstrip("\r"))
                places[len(lines)] = (bisect.bisect_right(starts, offset), number, own)
            lines.append(_CELL_END)
    except json.JSONDecodeError as error:
        raise ParseError(f"a notebook must be JSON: {error.msg}.", error.lineno) from None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ParseError("expected a notebook of format 4, with a list of cells.") from None
    return "\n".join(lines)
