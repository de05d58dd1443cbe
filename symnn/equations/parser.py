"""Reads the equation language into syntax trees. Nothing is evaluated.

Python's own parser would bind `^` too loosely, and refuse `lambda`, `f'(u)` and `a = b = c`.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypedDict

from . import limits
from . import syntax as s
from .errors import LimitError, ParseError

_TOKEN = re.compile(
    r"""(?P<skip>[^\S\n]+|\#[^\n]*|\\[^\S\n]*\n|[\ufeff\u200b])
      |(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      |(?P<name>[^\W\d](?:\w|[^\x00-\x7f\s\u2000-\u2bff\u3000-\u3004\ufeff\xa0-\xbf\xd7\xf7])*'*)
      |(?P<mark>\*\*|[<>=!]=|[-+*/@^<>=()\[\],:.;\n])
      |(?P<other>.)""",
    re.VERBOSE,
)
# Full-width forms and typographic signs, as input methods and word processors make them.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: 45, 0x2032: 39}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class _Place(TypedDict):
    line: int
    column: int


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int

    @property
    def place(self) -> _Place:
        return {"line": self.line, "column": self.column}


def normal_text(text: str) -> str:
    """`text` with one spelling for each character, so that equal-looking names are equal."""
    return unicodedata.normalize("NFC", text).translate(_PLAIN)


def parse(text: str) -> list[s.Statement]:
    """The statements in `text`: one a line, or more lines while a bracket is open."""
    if not isinstance(text, str):
        raise ParseError(f"expected equations as text, got {type(text).__name__}.")
    if len(text) > limits.TEXT_LENGTH:
        raise LimitError(
            f"the text has {len(text):,} characters; the limit is {limits.TEXT_LENGTH:,}."
        )
    return [_Parser(tokens).statement() for tokens in _statements(text)]


def parse_expression(text: str) -> s.Node:
    """The one expression in `text`."""
    statements = parse(text)
    if len(statements) != 1 or len(statements[0].sides) != 1:
        raise ParseError(f"expected one expression with no '=', got {text[:80]!r}.")
    return statements[0].sides[0]


def check_nesting(node: s.Node) -> None:
    """Refuses a tree that is deeper than the limit."""
    level = [node]
    for _ in range(limits.NESTING):
        level = [child for parent in level for child in s.children(parent)]
        if not level:
            return
    raise _too_deep(node.line, node.column)


def _too_deep(line: int, column: int) -> LimitError:
    reason = f"nested past the limit of {limits.NESTING} levels. Name a part on a line of its own."
    return LimitError(reason, line, column)


def _statements(text: str) -> Iterator[list[_Token]]:
    text = re.sub(r"\r\n?", "\n", normal_text(text)) + "\n"
    tokens: list[_Token] = []
    brackets: list[_Token] = []
    line, start = 1, 0
    for match in _TOKEN.finditer(text):
        token = _Token(match.lastgroup or "", match[0], line, match.start() - start + 1)
        if token.text.endswith("\n"):
            line, start = line + 1, match.end()
        if token.kind == "other":
            hint = " This looks like LaTeX." if token.text in "\\{}$" else ""
            raise ParseError(f"unexpected character {token.text!r}.{hint}", **token.place)
        if token.text in ("\n", ";") and not brackets:
            if tokens:
                yield [*tokens, token._replace(kind="end", text="")]
            tokens = []
        elif token.kind != "skip" and token.text != "\n":
            tokens.append(token)
            if token.text in ("(", "["):
                brackets.append(token)
            elif token.text in (")", "]") and brackets:
                brackets.pop()
            if len(brackets) > limits.NESTING:
                raise _too_deep(**token.place)
            if len(tokens) > limits.STATEMENT_TOKENS:
                reason = f"an equation may have at most {limits.STATEMENT_TOKENS:,} symbols."
                raise LimitError(reason, **tokens[0].place)
    if brackets:
        raise ParseError(f"{brackets[-1].text!r} is never closed.", **brackets[-1].place)
    if tokens:
        raise ParseError("the last line is continued, but nothing follows.", **tokens[-1].place)


def _number(token: _Token) -> s.Number:
    digits, _, exponent = token.text.lower().partition("e")
    if len(token.text) > limits.NUMBER_DIGITS or (
        abs(int(exponent or 0)) + len(digits) > limits.NUMBER_DIGITS
    ):
        reason = f"a number may have at most {limits.NUMBER_DIGITS} digits."
        raise LimitError(reason, **token.place)
    return s.Number(Fraction(Decimal(token.text)), token.text, **token.place)


class _Parser:
    """Recursive descent over the tokens of one statement, with Python's precedence."""

    def __init__(self, tokens: list[_Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> _Token | None:
        token = self.next
        if token.text not in texts:
            return None
        self.position += 1
        return token

    def unexpected(self, expected: str) -> ParseError:
        token = self.next
        came = repr(token.text) if token.text else "the end of the line"
        hint = ""
        if "operator" in expected and (token.kind in ("name", "number") or token.text == "("):
            hint = " Write a product with * or @."
        return ParseError(f"expected {expected}, got {came}.{hint}", **token.place)

    def statement(self) -> s.Statement:
        sides = [self.comparison()]
        while self.take("="):
            sides.append(self.comparison())
        if self.next.kind != "end":
            raise self.unexpected("an operator or the end of the line")
        for side in sides:
            check_nesting(side)
        return s.Statement(tuple(sides), self.tokens[0].line)

    def comparison(self) -> s.Node:
        result = left = self.terms()
        while token := self.take(*_COMPARISONS):
            right = self.terms()
            link = s.Comparison(token.text, left, right, **token.place)
            result = link if result is left else s.Binary("*", result, link, **token.place)
            left = right
        return result

    def terms(self) -> s.Node:
        start = self.next
        terms = [self.product()]
        while token := self.take("+", "-"):
            term = self.product()
            terms.append(s.Neg(term, **token.place) if token.text == "-" else term)
        return terms[0] if len(terms) == 1 else s.Add(tuple(terms), **start.place)

    def product(self) -> s.Node:
        left = self.power()
        while token := self.take("*", "/", "@"):
            left = s.Binary(token.text, left, self.power(), **token.place)
        return left

    def power(self) -> s.Node:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise _too_deep(**self.next.place)
        if token := self.take("-", "+"):
            node = self.power()
            node = s.Neg(node, **token.place) if token.text == "-" else node
        else:
            node = self.postfix(self.atom())
            if token := self.take("**", "^"):
                exponent = self.power()
                if token.text == "^" and exponent == s.Name("T"):
                    reason = "'^T' is not a transpose: write .T (or **T for a power)."
                    raise ParseError(reason, **token.place)
                node = s.Binary("**", node, exponent, **token.place)
        self.depth -= 1
        return node

    def postfix(self, node: s.Node) -> s.Node:
        while token := self.take(".", "["):
            if token.text == "[":
                node = s.Subscript(node, self.items(self.subscript, "]"), **token.place)
            elif self.take("T"):
                node = s.Transpose(node, **token.place)
            else:
                raise self.unexpected("'T' after '.' (functions have plain names, as in exp(u))")
        return node

    def atom(self) -> s.Node:
        token = self.next
        if self.take("("):
            items = self.items(self.comparison, ")")
            return items[0] if len(items) == 1 else s.Items(items, **token.place)
        if token.kind not in ("number", "name"):
            raise self.unexpected("a name, a number or '('")
        self.position += 1
        if token.kind == "number":
            return _number(token)
        if len(token.text) > limits.NAME_LENGTH:
            reason = f"a name may have at most {limits.NAME_LENGTH} characters."
            raise LimitError(reason, **token.place)
        if not token.text.rstrip("'").isidentifier():
            reason = f"{token.text!r} is not a name. Write a power with **, a product with *."
            raise ParseError(reason, **token.place)
        if self.take("("):
            items = () if self.take(")") else self.items(self.argument, ")")
            args = tuple(item for item in items if not isinstance(item, s.Keyword))
            keywords = tuple(item for item in items if isinstance(item, s.Keyword))
            return s.Call(token.text, args, keywords, **token.place)
        if token.text.endswith("'"):
            reason = "a prime marks a function's derivative, as in f'(u). For a transpose write .T."
            raise ParseError(reason, **token.place)
        return s.Name(token.text, **token.place)

    def items(self, item: Callable[[], s.Node], close: str) -> tuple[s.Node, ...]:
        items = [item()]
        while self.take(",") and self.next.text != close:
            items.append(item())
        if not self.take(close):
            raise self.unexpected(f"an operator, ',' or {close!r}")
        return tuple(items)

    def argument(self) -> s.Node:
        token = self.next
        if token.kind == "name" and self.tokens[self.position + 1].text == "=":
            self.position += 2
            return s.Keyword(token.text, self.comparison(), **token.place)
        return self.comparison()

    def subscript(self) -> s.Node:
        start = self.next
        parts: list[s.Node | None] = []
        while not parts or (len(parts) < 3 and self.take(":")):
            parts.append(None if self.next.text in (":", ",", "]") else self.comparison())
        if len(parts) > 1:
            return s.Slice(*parts, **start.place)
        if parts[0] is None:
            raise self.unexpected("an index")
        return parts[0]
