"""Records a document's macro definitions and expands their uses. It only ever copies tokens."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...equations.errors import LimitError, ParseError
from . import limits
from .tokens import Cursor, Token, tokenize

_NEW = (r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareRobustCommand")
_OTHER = (r"\def", r"\gdef", r"\let", r"\DeclareMathOperator", r"\DeclarePairedDelimiter")
DEFINERS = (*_NEW, *_OTHER)
# Marks the command that \let copied: it keeps its meaning when its name is defined again.
_AS_BUILT_IN = "built in"
# What common packages define. A document's own definition replaces these.
_PACKAGES = r"""
\newcommand{\pdv}[2]{\frac{\partial #1}{\partial #2}} \newcommand{\dv}[2]{\frac{d #1}{d #2}}
\newcommand{\odv}[2]{\frac{d #1}{d #2}} \newcommand{\grad}{\nabla} \newcommand{\dd}{\mathrm{d}}
\newcommand{\norm}[1]{\lVert #1 \rVert} \newcommand{\abs}[1]{\lvert #1 \rvert}
"""


@dataclass(frozen=True)
class Macro:
    """`body`, in which #1, #2, ... stand for arguments. With a `default`, the first is optional."""

    body: list[Token]
    arguments: int = 0
    default: list[Token] | None = None


class Macros:
    """The macros defined so far in one document."""

    def __init__(self) -> None:
        self._known: dict[str, Macro] = {}
        self._made = 0
        list(self.expand(tokenize(_PACKAGES)))

    def expand(self, tokens: Iterable[Token]) -> Iterator[Token]:
        """`tokens` without definitions, and with each macro replaced on the line of its use."""
        cursor = Cursor(tokens)
        unread, made = len(cursor), 0
        while cursor:
            if len(cursor) <= unread:  # the next token is the document's own
                made = 0
            token = cursor.take()
            if token.text in DEFINERS:
                self._define(token, cursor)
            elif token.text in self._known and not token.kind:
                body = self._body(token, cursor)
                unread = min(unread, len(cursor))
                made += len(body) + 1
                self._count(token, made, len(body) + 1)
                cursor.push(body)
            else:
                yield token
            unread = min(unread, len(cursor))

    def _count(self, token: Token, made: int, more: int) -> None:
        self._made += more
        if made > limits.MACRO_TOKENS or self._made > limits.DOCUMENT_MACRO_TOKENS:
            raise LimitError(
                f"the macro {token.text} expands too far: one use may make {limits.MACRO_TOKENS:,}"
                f" tokens, and all uses {limits.DOCUMENT_MACRO_TOKENS:,}. Does it use itself?",
                token.line,
            )

    def _body(self, use: Token, cursor: Cursor) -> list[Token]:
        macro = self._known[use.text]
        given = []
        if macro.default is not None:
            option = cursor.option()
            given.append(macro.default if option is None else option)
        elif macro.arguments:
            cursor.skip("*")
        given += [cursor.argument(use) for _ in range(macro.arguments - len(given))]
        body: list[Token] = []
        parts = Cursor(macro.body)
        while parts and len(body) <= limits.MACRO_TOKENS:
            part = parts.take()
            if part.text == "#" and parts.peek() in map(str, range(1, len(given) + 1)):
                body += given[int(parts.take().text) - 1]
            else:
                body.append(part._replace(line=use.line, spaced=part.spaced or not body))
        return body

    def _define(self, definer: Token, cursor: Cursor) -> None:
        cursor.skip("*")
        name = "".join(token.text for token in cursor.argument(definer))
        macro = self._read_definition(definer, cursor)
        # TeX's internal names hold an @, which splits them here; no formula uses them.
        if macro and name.startswith("\\") and name not in (r"\begin", r"\end"):
            if definer.text != r"\providecommand" or name not in self._known:
                self._known[name] = macro

    def _read_definition(self, definer: Token, cursor: Cursor) -> Macro | None:
        if definer.text == r"\let":
            cursor.skip("=")
            (other, *_) = cursor.argument(definer) or [definer]
            return self._known.get(other.text) or Macro([other._replace(kind=_AS_BUILT_IN)])
        if definer.text == r"\DeclareMathOperator":
            return Macro([*tokenize(r"\operatorname{"), *cursor.argument(definer), Token("}", 0)])
        if definer.text == r"\DeclarePairedDelimiter":
            left, right = cursor.argument(definer), cursor.argument(definer)
            return Macro([Token(r"\left", 0), *left, *tokenize(r"#1\right"), *right], 1, None)
        if definer.text in _NEW:
            count = "".join(token.text for token in cursor.option() or []) or "0"
            if count not in list("0123456789"):
                raise ParseError(
                    f"a macro takes 0 to 9 arguments, not {count!r:.20}.", definer.line
                )
            default = cursor.option()
            return Macro(cursor.argument(definer), int(count), default)
        pattern = ""
        while cursor and cursor.peek() != "{":
            pattern += cursor.take().text
        body = cursor.argument(definer)
        simple = "#1#2#3#4#5#6#7#8#9".startswith(pattern)
        return Macro(body, len(pattern) // 2) if simple else None
