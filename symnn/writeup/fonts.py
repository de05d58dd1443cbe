"""Chooses the TeX engine and fonts that a document's title and names need."""

from dataclasses import dataclass

from . import escaping
from .prose import Prose

_JAPANESE = "euc_jp"  # what luatexja's fonts cover: kana, kanji, Greek and Cyrillic


@dataclass(frozen=True)
class Fonts:
    """`charset` is what the fonts cover, as the name of a Python codec."""

    engine: str
    charset: str
    preamble: str

    def cover(self, text: str) -> bool:
        """Whether `text` can be set as it is."""
        return len(text.encode(self.charset, "ignore").decode(self.charset)) == len(text)


def fonts_for(say: Prose, text: str) -> Fonts:
    """The language's own fonts, with luatexja's added if `text` needs them.

    pdfLaTeX still compiles such a document, with a code for each character that it lacks.
    """
    own = Fonts(*(say.sentences[f"language.{key}"] for key in ("engine", "charset", "preamble")))
    lacking = [c for c in set(text) if escaping.tex(c, own.charset) != escaping.tex(c, _JAPANESE)]
    if own.charset != "ascii" or not lacking:
        return own
    codes = sorted(
        f"{ord(c):04X}" for c in set(text) if not c.isascii() and c.encode(_JAPANESE, "ignore")
    )
    lines = [
        r"\usepackage{iftex}",
        r"\ifluatex\usepackage{luatexja}\else",
        *(rf"  \DeclareUnicodeCharacter{{{code}}}{{{{\tiny {code}}}}}" for code in codes),
        r"\fi",
        own.preamble,
    ]
    return Fonts("lualatex", _JAPANESE, "\n".join(lines))
