"""Pieces of LaTeX that know how tightly they bind, so that each gets just the brackets it needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...equations import syntax as s
from ...equations.text import number_text

RELATION, SUM, HADAMARD, PRODUCT, FRACTION, SCRIPTED, ATOM = range(7)
_TALL = re.compile(r"\\frac|\\sum|\\begin|\\left|\\max_|\\min_")
_WORD = re.compile(r"\\(?:mathrm|mathbf|text)\{[^{}]{2,}\}|\\boldsymbol\{\\text\{[^{}]+\}\}")


@dataclass(frozen=True)
class Tex:
    r"""`closed` replaces `text` before another factor, which `\sum` or `\log` would swallow."""

    text: str
    level: int = ATOM
    closed: str = ""

    def within(self, level: int) -> "Tex":
        """This, in brackets if it binds more loosely than `level`."""
        return self if self.level >= level else Tex(fenced(self.text))


def is_tall(text: str) -> bool:
    """Whether `text` is higher than a line."""
    return bool(_TALL.search(text))


def fenced(text: str, left: str = "(", right: str = ")") -> str:
    """`text` between delimiters of its height."""
    gap = " " if left[-1].isalpha() else ""
    if is_tall(text):
        return rf"\left{left} {text} \right{right}"
    return f"{left}{gap}{text}{gap}{right}"


def symbol(text: str) -> Tex:
    """A symbol, which takes no second superscript."""
    return Tex(text, SCRIPTED if "^" in text else ATOM)


def verbatim(text: str) -> Tex:
    """A caller's own LaTeX for a value."""
    return Tex(text, SUM) if text.startswith("-") else symbol(text)


def number(node: s.Number) -> Tex:
    """A number as it was typed, with a power of ten for an exponent."""
    text = (node.text or number_text(node.value)).lower().replace("_", "")
    if "/" in text:
        return fraction(*text.split("/"))
    digits, _, exponent = text.partition("e")
    digits = ("0" if digits.startswith(".") else "") + digits.removesuffix(".")
    if not exponent:
        return Tex(digits)
    power = f"10^{{{int(exponent)}}}"
    return Tex(power, SCRIPTED) if digits == "1" else Tex(rf"{digits} \times {power}", PRODUCT)


def fraction(above: str, below: str) -> Tex:
    """`above` over `below`."""
    return Tex(rf"\frac{{{above}}}{{{below}}}", FRACTION)


def raised(base: Tex, exponent: str) -> Tex:
    """`base` with a superscript."""
    script = exponent if exponent == r"\top" else f"{{{exponent}}}"
    return Tex(f"{base.within(ATOM).text}^{script}", SCRIPTED)


def transposed(base: Tex) -> Tex:
    """The transpose of `base`."""
    if base.level == SCRIPTED and base.text.endswith("^{-1}"):
        return Tex(base.text.removesuffix("^{-1}") + r"^{-\top}", SCRIPTED)
    return raised(base, r"\top")


def lowered(base: Tex, subscript: str) -> Tex:
    """Some entries of `base`."""
    whole = base.level == ATOM and base.text.endswith((")", r"\end{bmatrix}"))
    return Tex(f"{base.text if whole else fenced(base.text)}_{{{subscript}}}")


def applied(name: str, *arguments: str) -> Tex:
    """`name(arguments)`."""
    return Tex(name + fenced(", ".join(arguments)))


def operator(name: str, operand: Tex) -> Tex:
    """A large operator, which acts on the rest of its term. An empty `name` is none."""
    if not name:
        return operand
    text = f"{name} {operand.within(HADAMARD).text}"
    return Tex(text, PRODUCT, fenced(text))


def negated(operand: Tex) -> Tex:
    """`-operand`."""
    return Tex("-" + operand.within(HADAMARD).text, SUM)


def juxtaposed(factors: Sequence[Tex]) -> Tex:
    """The factors side by side."""
    if len(factors) == 1:
        return factors[0]
    *front, last = (factor.within(PRODUCT) for factor in factors)
    text = ""
    for factor in front:
        text = _after(text, factor.closed or factor.text)
    return Tex(_after(text, last.text), PRODUCT, last.closed and _after(text, last.closed))


def _after(left: str, right: str) -> str:
    if not left:
        return right
    numeric = re.match(r"\\frac\{\d+\}\{\d+\}|\\mathbf\{[01]\}", right) and left[-1].isdigit()
    if right[0].isdigit() or numeric:
        return rf"{left} \cdot {right}"
    spaced = _WORD.match(right) or any(found.end() == len(left) for found in _WORD.finditer(left))
    return rf"{left} \, {right}" if spaced else f"{left} {right}"
