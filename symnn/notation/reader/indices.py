"""The letters in scripts: which number a layer, a sample or an axis, and where each starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sympy
from sympy import Expr

from ...equations import syntax as s
from ...equations.errors import ParseError
from . import typeset as t
from .choices import Choices, LayerLetter
from .quantities import number, whole_number
from .vocabulary import Vocabulary

SAMPLE, AXIS = "sample", "axis"
LAYER_LETTERS = ("l", r"\ell")
_LAST_LAYER = ("nl", r"n\ell")


@dataclass
class Letter:
    """An index. In the equation language it counts from 0, and on the page from `origin`."""

    name: str
    role: str = ""
    origin: int | None = None
    size: Expr | None = None
    likely_sample: bool = False


def arithmetic(box: t.Box) -> Expr:
    """A script such as `l + 1` or `2t + k`, in SymPy symbols that are named as its letters."""
    match box:
        case t.Numeral(text) if text.isdecimal():
            return sympy.Integer(text)
        case t.Group("(" | "[" | "{" | "<", inside):
            return arithmetic(inside)
        case t.Terms(terms, negative):
            signed = zip(terms, negative, strict=True)
            return sympy.Add(*(arithmetic(term) * (-1 if minus else 1) for term, minus in signed))
        case t.Product(parts) if t.Operator("/") not in parts:
            kept = (part for part in parts if not isinstance(part, t.Operator))
            return sympy.Mul(*map(arithmetic, kept))
        case t.Scripted(t.Glyph(), _, ()) | t.Glyph():
            return sympy.Symbol(t.letter_of(box) or t.flat_text(box))
    raise ParseError("a script is not an index, a layer or a power.")


def is_count(letter: str) -> bool:
    """Whether a letter in a script stands for how many there are, and so for the last one."""
    return letter[0].isupper() or letter in _LAST_LAYER


class Indices:
    """The letters of one reading. `layers` has the values of those that number layers."""

    def __init__(self, vocabulary: Vocabulary, choices: Choices, layers: dict[str, int]) -> None:
        self._vocabulary, self._choices = vocabulary, choices
        self.layers = dict(layers)
        self.letters: dict[str, Letter] = {}
        # The sample letters that the expression now being read has used.
        self.samples: set[str] = set()

    def letter(self, text: str) -> Letter:
        """The index that is written so."""
        if text not in self.letters:
            self.letters[text] = self._new(text)
        return self.letters[text]

    def _new(self, text: str) -> Letter:
        scope = self._vocabulary.scope
        name = "".join(filter(str.isalnum, text)) + "_prime" * text.count("'")
        while any(name in names for names in (scope.tensors, scope.sizes, scope.constants)):
            name += "_"
        return Letter(name, likely_sample=text == "n")

    @contextmanager
    def bound(self, text: str) -> Iterator[Letter]:
        """A new index that hides any other of the same letter."""
        hidden = self.letters.get(text)
        self.letters[text] = letter = self._new(text)
        try:
            yield letter
        finally:
            del self.letters[text]
            self.letters |= {text: hidden} if hidden else {}

    def claim(self, text: str, role: str) -> Letter:
        """The index, which from now on has this role."""
        letter = self.letter(text)
        if text in self.layers or letter.role not in ("", role):
            raise ParseError(f"the index {text} counts two different things.")
        letter.role = role
        self.samples |= {text} if role == SAMPLE else set()
        return letter

    def layer(self, box: t.Box, last: int) -> int:
        """The number in a layer's script, where a capital letter is the `last` layer."""
        expr = arithmetic(box)
        for symbol in sorted(expr.free_symbols, key=str):
            if symbol.name not in self.layers and not is_count(symbol.name):
                raise LayerLetter(symbol.name)
        return int(expr.subs({x: self.layers.get(x.name, last) for x in expr.free_symbols}))

    def count(self, box: t.Box) -> Expr:
        """A whole number that is written in the model's sizes."""
        expr, vocabulary = arithmetic(box), self._vocabulary
        sizes = {}
        for symbol in expr.free_symbols:
            if (node := vocabulary.sizes.get((symbol.name, ""))) is None:
                raise ParseError(f"{symbol.name} is not a size of the model.")
            sizes[symbol] = vocabulary.scope.sizes[s.names_in(node)[0]]
        return expr.xreplace(sizes)

    def mentions_layer(self, box: t.Box) -> bool:
        """Whether `box` holds a letter that numbers layers."""
        return not t.glyphs(box).isdisjoint(self.layers)

    def origin(self, text: str, open_question: bool) -> int:
        """Where an index starts: as its sum says, or at 1 unless the question is open."""
        letter = self.letter(text)
        if letter.origin is None and open_question:
            letter.origin = self._choices.pick(("origin", text), (1, 0))
        return 1 if letter.origin is None else letter.origin

    def value(self, text: str) -> s.Node:
        """An index as the number that it is on the page."""
        network = self._vocabulary.network
        name = s.Name(self.claim(text, AXIS).name)
        origin = self.origin(text, bool(network and network.with_unit))
        return s.Add((name, number(origin))) if origin else name

    def starts_at_zero(self, box: t.Box) -> bool:
        """Whether a subscript reaches a bias unit, where one could be meant."""
        text = t.letter_of(box)
        return self.origin(text, True) == 0 if text and not is_count(text) else arithmetic(box) == 0

    def position(self, box: t.Box, size: Expr, from_zero: bool) -> s.Node:
        """The subscript in the equation language, on an axis whose first entry may be number 0."""
        expr = arithmetic(box)
        known = self._vocabulary.sizes
        counts = {x for x in expr.free_symbols if is_count(x.name) and x.name not in self.letters}
        moving = sorted(expr.free_symbols - counts, key=str)
        if counts and not moving:  # counted back from the last entry
            back = expr.subs(dict.fromkeys(counts, 0))
            if len(counts) > 1 or back > 0 or expr - back not in counts:
                raise ParseError(f"the subscript {expr} is past the end of its axis.")
            return number(int(back) - 1)
        if any((x.name, "") not in known for x in counts):
            raise ParseError(f"the subscript {expr} holds a size that the model does not name.")
        letters = [self.claim(x.name, AXIS) for x in moving]
        shifted = len(moving) > 1 or any(expr.coeff(x) != 1 for x in moving)
        open_question = from_zero or (shifted and all(k.origin != 1 for k in letters))
        origins = [self.origin(x.name, open_question) for x in moving]
        start = 0 if from_zero else max(origins, default=1)
        renamed = {
            x: sympy.Symbol(letter.name) + origin
            for x, letter, origin in zip(moving, letters, origins, strict=True)
        }
        position = sympy.expand_mul(expr.xreplace(renamed) - start)
        if not moving and position < 0:
            raise ParseError("entries are counted from 1, so there is no entry 0 here.")
        if expr.is_Symbol:
            self._runs_over(letters[0], size - (origins[0] - start))
        return whole_number(position)

    def extent(self, box: t.Box, size: Expr) -> Expr:
        """How much of an axis a subscript covers: an index up to H covers half of one of 2H."""
        letter = self.letters.get(t.letter_of(box))
        if letter is None or letter.size is None or size.is_number:
            return size
        return letter.size if (size - letter.size).is_positive else size

    def _runs_over(self, letter: Letter, size: Expr) -> None:
        if letter.size is None:
            letter.size = size
        elif not self._vocabulary.scope.same_size(letter.size, size):
            self._choices.misfits(f"{letter.name} runs over both {letter.size} and {size}")
