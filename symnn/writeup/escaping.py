"""Keeps plain text plain in each format."""

import itertools
import re
import unicodedata

_TEX = {
    **{character: "\\" + character for character in "#$%&_"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\texttt{\char92}",
    "{": r"\texttt{\char123}",
    "}": r"\texttt{\char125}",
    "<": r"\ensuremath{<}",
    ">": r"\ensuremath{>}",
    "|": r"\ensuremath{|}",
    "^": r"\^{}",
    "~": r"\~{}",
    '"': r"\texttt{\char34}",
    "`": "{`}",
    "–": "{--}",
    "—": "{---}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
    "×": r"\ensuremath{\times}",
    "→": r"\ensuremath{\to}",
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ø": r"\o{}", "Ø": r"\O{}", "œ": r"\oe{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
                    "`'^~=u.\"rHvc", strict=True))  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def one_line(text: str) -> str:
    """`text` with a space for each line end or other control character."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)


def tex(text: str, charset: str) -> str:
    """`charset` is what the fonts cover. A character that TeX cannot set shows as its code."""
    # An empty group keeps TeX from joining two hyphens or apostrophes into one glyph.
    runs = re.split(r"(?<=-)(?=-)|(?<=')(?=')", unicodedata.normalize("NFC", text))
    return "{}".join(_tex_run(run, charset) for run in runs)


def _tex_run(text: str, charset: str) -> str:
    """A very long word may be broken anywhere."""
    pieces = re.split(r"([!-~]{25,})", text)
    joints = itertools.cycle(("", r"\allowbreak{}"))
    return "".join(next(joints).join(_tex_character(c, charset) for c in piece) for piece in pieces)


def _tex_character(character: str, charset: str) -> str:
    if character in _TEX:
        return _TEX[character]
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return rf"\ensuremath{{\{name.title() if character.isupper() else name}}}"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return character if character.encode(charset, "ignore") else f"(U+{ord(character):04X})"


def markdown(text: str) -> str:
    """For CommonMark with tables and `$` mathematics."""
    return re.sub(r"[\\`*_\[\]#|~$]", r"\\\g<0>", text.replace("&", "&amp;").replace("<", "&lt;"))


def math_text(text: str) -> str:
    """For text inside a formula, where MathJax knows no escapes."""
    return re.sub(r"[\\{}$%#&_^~`<>]", " ", text)


def rst(text: str) -> str:
    """For reStructuredText."""
    return re.sub(r"[\\`*_|<>\[\]@]|:(?=\S)|^[-=+#~^'\"]", r"\\\g<0>", text)
