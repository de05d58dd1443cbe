"""TeX's tokens, each with its line, and a cursor that takes arguments as TeX does."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...equations.errors import ParseError
from ...equations.parser import normal_text

_TOKEN = re.compile(r"%[^\n]*|\\verb\*?([^\sa-zA-Z])[^\n]{0,200}?\1|\\[a-zA-Z]+|\\.|\s+|.", re.S)
PARAGRAPH = r"\par"


class Token(NamedTuple):
    """A command or a character. `markup` gives it a `kind`: a terminal of the grammar."""

    text: str
    line: int
    spaced: bool = False  # white space comes before it
    kind: str = ""
    bold: bool = False
    place: int = 0  # among the tokens of its formula


def tokenize(text: str, line: int = 1) -> Iterator[Token]:
    """The tokens of `text`, which starts on `line`, without comments."""
    spaced = False
    for match in _TOKEN.finditer(normal_text(text)):
        found = match.group()
        skipped = found.isspace() or found[0] in "%\u200b\ufeff" or match.group(1)
        if not skipped:
            yield Token(r"\ " if found[1:].isspace() else found, line, spaced)
        elif found.count("\n") > 1:
            yield Token(PARAGRAPH, line)
        spaced = bool(skipped)
        line += found.count("\n")


def source_text(tokens: Iterable[Token]) -> str:
    """The tokens as text again, on one line."""
    parts = [""]
    for token in tokens:
        runs_on = parts[-1][:1] == "\\" and parts[-1][1:].isalpha() and token.text[0].isalpha()
        parts += [" " * bool(token.spaced or runs_on), token.text]
    return "".join(parts).strip()


def glyph_latex(glyph: str) -> str:
    """The LaTeX of a glyph as `markup` spells it: `\\hat{y}` for `\\hat y`."""
    *accents, letter = glyph.split()
    letter = rf"\mathrm{{{letter}}}" if letter[1:] and letter[0] != "\\" else letter
    return "".join(f"{accent}{{" for accent in accents) + letter + "}" * len(accents)


def letter_name(character: str) -> str:
    """A Greek letter as its command, and any other letter in its plain form."""
    plain = unicodedata.normalize("NFKC", character)
    words = unicodedata.name(plain[0], "").replace("LAMDA", "LAMBDA").split()
    if character == "ℓ":
        return r"\ell"
    if words[:1] != ["GREEK"] or len(words) != 4:
        return plain
    return "\\" + (words[-1].title() if words[1] == "CAPITAL" else words[-1].lower())


class Cursor:
    """Tokens that are still to be read. More can be put in front."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._stack = list(tokens)[::-1]

    def __len__(self) -> int:
        return len(self._stack)

    def peek(self) -> str:
        """The next token's text; empty at the end."""
        return self._stack[-1].text if self._stack else ""

    def take(self) -> Token:
        """The next token."""
        return self._stack.pop()

    def skip(self, text: str) -> bool:
        """Takes the next token if it is this one."""
        return self.peek() == text and bool(self.take())

    def push(self, tokens: list[Token]) -> None:
        """Makes `tokens` the next ones."""
        self._stack += tokens[::-1]

    def argument(self, owner: Token) -> list[Token]:
        """The next token, or the inside of the next pair of braces."""
        if self.peek() in ("", "}"):
            raise ParseError(f"{owner.text} needs an argument.", owner.line)
        return self.until("}", self.take()) if self.peek() == "{" else [self.take()]

    def option(self) -> list[Token] | None:
        """The inside of the next `[...]`, if that is what comes."""
        return self.until("]", self.take()) if self.peek() == "[" else None

    def until(self, closing: str, opening: Token) -> list[Token]:
        """The tokens before the next `closing` outside braces, which is dropped."""
        inside: list[Token] = []
        depth = 0
        while self:
            token = self.take()
            if token.text == closing and depth == 0:
                return inside
            depth += (token.text == "{") - (token.text == "}")
            inside.append(token)
        raise ParseError(f"{opening.text} is never closed by {closing}.", opening.line)
