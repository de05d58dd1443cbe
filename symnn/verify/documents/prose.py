"""Finds the conditions that the words around a formula put on it."""

import re
from dataclasses import dataclass

BEFORE, AFTER = 400, 60  # characters of prose that are looked at

_VALUE = r"-?[\w\\{}^()\[\]]{1,24}?(?:\.\d+)?"
_TEST = rf"(?a:{_VALUE}\s*(?:[<>=]=?|[≠≤≥]|\\[gln]eq?\b|\\[gl]t\b)\s*{_VALUE})"
_OPENS, _CLOSES = r"(?:\$|\\\(|:math:`)?", r"(?:\$|\\\)|`)"
_STATED = re.compile(
    rf"""(?<!\{{)\b(?:if|when|whenever|for|case(?:\ \d:)?|provided|assuming|suppose)
           (?:\ that|\ of|\ where)?
           \s+{_OPENS}({_TEST})(?={_CLOSES}|[.:;)}}]\B|,(?!\s*[\d\\.])|\s+[a-z]{{2}}|\s*\n|\s*\Z)
      | (?<![\\a-z])({_TEST}){_CLOSES}?\s*の?(?:とき|場合|なら)""",
    re.I | re.X,
)
_SENTENCE_END = re.compile(r"\.\$?\s|[。．]|\$\$|\\\]|\\end\{")
_SUPPOSES = re.compile(
    r"\bset(?:ting)?\b.{0,60}\bto (?:zero|0)\b|\bwithout\b.{0,60}\bwould\b"
    r"|\bat (?:the|an?) (?:optimum|minimum|maximum|stationary)",
    re.I | re.S,
)
_NARROWS = re.compile(
    r"\b(?:(?:if|when)(?! (?:we|you)\b)|case|otherwise|diagonal|positive|negative|(?:in)?active)\b"
    r"|とき|場合",
    re.I,
)


@dataclass(frozen=True)
class Prose:
    """The source text on either side of a formula."""

    before: str = ""
    after: str = ""

    @classmethod
    def around(cls, text: str, start: int, end: int) -> "Prose":
        """That of the formula `text[start:end]`."""
        return cls(text[max(0, start - BEFORE) : start], text[end : end + AFTER])

    @property
    def _sentence(self) -> str:
        return _SENTENCE_END.split(self.before)[-1]

    @property
    def stated(self) -> list[str]:
        """The condition right after the formula, or else the last one in its sentence."""
        following = _STATED.match(self.after.lstrip(" \n,("))
        if following and following[1] and following[0][0].islower():
            return [following[1]]
        return _last(self._sentence)

    @property
    def supposes(self) -> bool:
        """Whether its sentence is about a stationary point, or a model with something left out."""
        return bool(_SUPPOSES.search(self._sentence))

    @property
    def earlier(self) -> list[str]:
        """The last condition before the formula, which may or may not be still in force."""
        return _last(self.before)

    @property
    def narrows(self) -> bool:
        """Whether its sentence may name a special case in words alone."""
        return not self.stated and bool(_NARROWS.search(self._sentence))


def _last(text: str) -> list[str]:
    return [match[1] or match[2] for match in _STATED.finditer(text)][-1:]
