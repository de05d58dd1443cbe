"""LaTeX to MathML Core, the subset that browsers draw by themselves."""

import html
import unicodedata
from functools import lru_cache
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

_ALPHABETS = {"bold": "BOLD", "bold-italic": "BOLD ITALIC", "sans-serif": "SANS-SERIF"}
_TIGHT = {"lspace": "0", "rspace": "0"}
_BRACKETS = {"[": "matrix", "{": "cases"}


@lru_cache(maxsize=4096)
def mathml(latex: str, display: bool = False) -> str:
    """A `<math>` element. All text in it is escaped."""
    root = convert_to_element(latex or "{}", display="block" if display else "inline")
    del root.attrib["display"]
    root.set("displaystyle", str(display).lower())
    for element in root.iter():
        element.text = html.unescape(element.text or "")
    for element in list(root.iter()):
        _mend_token(element)
        _frame_tables(element)
    for element in root.iter():
        _space(element)
        if element.tag in ("msub", "msup", "msubsup", "munder", "munderover"):
            for sign in (sign for script in element[1:] for sign in script.iter("mo")):
                sign.attrib |= _TIGHT
    return tostring(root, encoding="unicode", short_empty_elements=False)


def _mend_token(element: Element) -> None:
    text = element.text or ""
    # MathML Core has no font variants: Unicode's mathematical alphabets stand for them.
    if alphabet := _ALPHABETS.get(element.get("mathvariant", "")):
        element.text = "".join(_in_alphabet(character, alphabet) for character in text)
        del element.attrib["mathvariant"]
    if element.tag == "mo" and len(text) > 1 and text[0].isalpha():
        element.tag = "mi"
    elif element.tag == "mo" and text in tuple("()[]|‖/") and "stretchy" not in element.attrib:
        element.attrib |= {"stretchy": "false", **_TIGHT}
    elif element.tag == "msup" and set(element[1].text or " ") <= set("′″‴"):
        element.tag = "mrow"  # the glyph of a prime is raised already
    elif text == "^":
        element.text = "ˆ"


def _in_alphabet(character: str, alphabet: str) -> str:
    words = unicodedata.name(character, "").split()
    name = " ".join(word for word in words if word not in ("LATIN", "GREEK", "LETTER", "LUNATE"))
    for style in ("BOLD" if words[:2] == ["GREEK", "CAPITAL"] else alphabet, "BOLD"):
        try:
            return unicodedata.lookup(f"MATHEMATICAL {style} {name}")
        except KeyError:
            continue
    return character


def _frame_tables(parent: Element) -> None:
    """Leaves a table's brackets to the style sheet, as few systems have a font that stretches."""
    children = list(parent)
    for place, child in enumerate(children):
        kind = _BRACKETS.get(children[place - 1].text or "") if place else None
        if child.tag == "mtable" and kind:
            child.set("class", kind)
            parent.remove(children[place - 1])
            if kind == "matrix":
                parent.remove(children[place + 1])


def _space(parent: Element) -> None:
    """Sets `log` apart from its neighbours and a sign close to its number, as TeX does."""
    children = list(parent) if parent.tag == "mrow" else []
    for place, child in enumerate(children):
        if child.tag == "mi" and len(child.text or "") > 1:
            following = "".join(children[place + 1].itertext()) if children[place + 1 :] else "("
            child.set("class", "word" if following[:1] in "(′″" else "word apart")
        elif child.text == "−" and place and children[place - 1].text in tuple("([=,<>"):
            child.attrib |= _TIGHT
