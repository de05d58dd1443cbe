"""Reads sums, and other operators with an index: over an axis, the samples or the layers."""

import itertools
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.errors import LimitError, ParseError
from ...equations.syntax import call
from . import limits
from . import typeset as t
from .choices import LayerLetter, NoLayer, Unrelated
from .indices import AXIS, SAMPLE, Letter, arithmetic
from .quantities import Quantity, total, whole_number

if TYPE_CHECKING:
    from .interpreter import Interpreter

SUM, PRODUCT = r"\sum", r"\prod"
BATCH_LETTERS = ("N", "m", "n", "B", "M")


@dataclass(frozen=True)
class Limits:
    """What stands under and over a sum."""

    letters: tuple[str, ...]
    start: t.Box | None
    stop: t.Box | None
    conditions: tuple[t.Box, ...]

    @classmethod
    def of(cls, box: t.Scripted) -> "Limits":
        """The limits of `box`: `k`, `ij`, `k=1`, `j \\ne i`, `1 \\le k \\le K` or `k \\in S`."""
        letters: list[str] = []
        start, stop = None, next(iter(box.sups), None)
        conditions = []
        for item in (item for script in box.subs for item in t.items(script)):
            named = item
            match item:
                case t.Relation((first, named, last), ("<=", "<=")):
                    start, stop = first, last
                case t.Relation((named, first), ("=",)):
                    start = first
                case t.Relation((named, _), ("in",)):
                    pass
                case t.Relation((named, *_), _):
                    conditions.append(item)
                    if letters:
                        continue
                case t.Span(t.Box() as named, _):
                    raise ParseError("a sum over a set cannot be checked.")
            letters += [t.letter_of(part) or "samples" for part in t.factors(named)]
        return cls(tuple(dict.fromkeys(letters)), start, stop, tuple(conditions))


def with_whole_sums(box: t.Terms, free: set[str]) -> t.Terms:
    """The terms, where a sum has taken in those after it that use its index without brackets."""
    for place, term in enumerate(box.terms[:-1]):
        parts = t.factors(term)
        if t.name_of(parts[-1]) == SUM:  # its first term has a sign
            signed = t.Group("(", t.Terms((box.terms[place + 1],), (box.negative[place + 1],)))
            terms = (*box.terms[:place], t.Product((*parts, signed)), *box.terms[place + 2 :])
            signs = box.negative[: place + 1] + box.negative[place + 2 :]
            return with_whole_sums(t.Terms(terms, signs), free)
        for at in reversed([k for k, part in enumerate(parts[:-1]) if t.name_of(part) == SUM]):
            letters = set(Limits.of(t.scripted(parts[at])).letters) - free
            end = place + 1
            while end < len(box.terms) and letters & unbound_letters(box.terms[end]):
                end += 1
            if end > place + 1:
                terms = (t.product(parts[at + 1 :]), *box.terms[place + 1 : end])
                body = t.Group("(", t.Terms(terms, (False, *box.negative[place + 1 : end])))
                whole = t.Product((*parts[: at + 1], body))
                rest = t.Terms(box.terms[end:], box.negative[end:])
                rest = with_whole_sums(rest, free)
                signs = box.negative[: place + 1] + rest.negative
                return t.Terms((*box.terms[:place], whole, *rest.terms), signs)
    return box


def without_dots(box: t.Terms) -> t.Terms:
    """`w_1 x_1 + w_2 x_2 + ... + w_n x_n` as a sum over n of its last term."""
    place = box.terms.index(t.Dots())
    before, (last, *after) = box.terms[:place], box.terms[place + 1 :] or (t.Dots(),)
    for letter in sorted(unbound_letters(last) - t.glyphs(t.Listed(before))):
        texts = [t.flat_text(last).replace(letter, str(number)) for number in range(place + 1)]
        for start, origin in itertools.product(range(place), (0, 1)):
            run = list(map(t.flat_text, before[start:]))
            alike = len(set(box.negative[start : place + 2])) == 1 and t.Dots() not in after
            if alike and run == texts[origin : origin + len(run)]:
                limit = t.Relation((t.Glyph(letter), t.Numeral(str(origin))), ("=",))
                whole = t.Product((t.Scripted(t.Glyph(SUM), (limit,)), t.Group("(", last)))
                signs = box.negative[: start + 1] + box.negative[place + 2 :]
                return t.Terms((*before[:start], whole, *after), signs)
    raise Unrelated("the pattern of a sum with dots cannot be read.")


def unbound_letters(box: t.Box) -> set[str]:
    """The letters in the scripts of `box` that no sum in it declares."""
    scripted = [part for part in t.walk(box) if isinstance(part, t.Scripted)]
    used = {g for part in scripted for script in part.subs + part.sups for g in t.glyphs(script)}
    sums = (part for part in scripted if t.name_of(part) in (SUM, PRODUCT, r"\max"))
    return used - {letter for part in sums for letter in Limits.of(part).letters}


def _only_if(test: s.Node, term: s.Node, name: str) -> s.Node:
    """A term that leaves a sum, `max` or `min` as it is where `test` fails."""
    if name == "sum":
        return s.Binary("*", test, term)
    return call("where", test, term, s.Name("inf") if name == "min" else s.Neg(s.Name("inf")))


class Sums:
    """The sums of one reading."""

    def __init__(self, reader: "Interpreter") -> None:
        self._reader, self._indices, self._choices = reader, reader.indices, reader.choices
        self._unrolled = 0
        # The size that each lone letter over a sum turned out to be.
        self.counts: dict[str, s.Node] = {}

    def read(self, box: t.Scripted, body: t.Box, name: str = "sum") -> Quantity:
        """The sum, `max` or `min` of `body` within the limits of `box`."""
        found = Limits.of(box)
        if t.name_of(box) == PRODUCT:
            if not t.name_of(self._reader.sides[0]).startswith(t.PROBABILITY):
                self._choices.doubt = "a product can be checked only if its factors are positive"
            logarithm = t.Product((t.Glyph(r"\log"), t.Group("(", body)))
            value = self.read(replace(box, base=t.Glyph(SUM)), logarithm)
            return value.holding(call("exp", value.node))
        if not found.letters:
            return self._bare(body)
        try:
            return self._over(found, body, name)
        except LayerLetter as signal:
            if (signal.args[0],) != found.letters or name != "sum":
                raise
        return self._over_layers(found, body)

    def _over_layers(self, found: Limits, body: t.Box) -> Quantity:
        reader, layers, letter = self._reader, self._indices.layers, found.letters[0]
        last = reader.vocabulary.last_layer + 2
        start = max(0, reader.lookup.layer(found.start)) if found.start else 0
        stop = min(last, reader.lookup.layer(found.stop)) if found.stop else last
        terms = []
        for layers[letter] in range(start, stop + 1):
            self._unrolled += 1
            if self._unrolled > limits.UNROLLED_TERMS:
                raise LimitError(f"sums over layers may have {limits.UNROLLED_TERMS:,} terms.")
            try:
                terms.append(reader.value(body))
            except NoLayer:
                continue
        layers.pop(letter, None)
        if not terms:
            raise NoLayer("the sum is over no layer of the model.")
        return reader.algebra.add(terms) if terms[1:] else terms[0]

    def _bare(self, body: t.Box) -> Quantity:
        """A sum with no index is over the indices new in it, or the entries, or the samples."""
        before = {text for text, letter in self._indices.letters.items() if letter.role}
        value = self._reader.value(body)
        new = [text for text, k in self._indices.letters.items() if k.role and text not in before]
        for text in new:
            letter = self._indices.letters.pop(text)
            value = self._reduced(value, letter, s.Name(letter.name), "sum")
        if new:
            return value
        if BATCH in value.shape and self._choices.pick(id(body), (True, False)):
            return total(value, [value.shape.index(BATCH)])
        if value.shape and (BATCH in value.shape or self._choices.pick(id(body), (True, False))):
            return total(value, list(range(value.rank)))
        return value.holding(call("batch_sum", value.node))

    def _over(self, found: Limits, body: t.Box, name: str) -> Quantity:
        reader, indices = self._reader, self._indices
        outside, indices.samples = indices.samples, set()
        stop = t.letter_of(found.stop) if found.stop else ""
        named = (stop, "") in reader.vocabulary.sizes
        conditions = list(found.conditions)
        with ExitStack() as stack:
            letters = [stack.enter_context(indices.bound(text)) for text in found.letters]
            for text, letter in zip(found.letters, letters, strict=True):
                letter.likely_sample |= stop in BATCH_LETTERS[:2] + BATCH_LETTERS[3:] and not named
                conditions += self._from_limits(found, t.Glyph(text), letter)
            was_inside = reader.in_sample_sum
            reader.in_sample_sum |= letters[0].likely_sample
            value = reader.value(body)
            reader.in_sample_sum = was_inside
            for condition in conditions:
                value = value.holding(_only_if(reader.value(condition).node, value.node, name))
        others = indices.samples - set(found.letters)
        indices.samples = outside | others
        for letter in reversed(letters):
            if letter.role != AXIS and others:
                raise ParseError("a sum that mixes different samples cannot be checked.")
            if not letter.role and (named or len(letters) > 1):
                self._choices.doubt = "a sum's index does not occur in it"
            if stop and letter.role != AXIS:
                self.counts[stop] = call("batch_size")
            elif stop and letter.size is not None:
                self.counts[stop] = call("size", whole_number(letter.size))
            value = self._reduced(value, letter, self._declared(found, letter), name)
        return value

    def _from_limits(self, found: Limits, index: t.Glyph, letter: Letter) -> list[t.Box]:
        """Sets where the index starts, and gives the limits that are conditions on it."""
        conditions: list[t.Box] = []
        if found.start in (t.Numeral("0"), t.Numeral("1")):
            letter.origin = int(arithmetic(found.start))
        elif found.start is not None and not self._indices.mentions_layer(found.start):
            letter.origin = 1
            conditions.append(t.Relation((index, found.start), (">=",)))
        known = {text for text, other in self._indices.letters.items() if other.role == AXIS}
        if found.stop is not None and t.glyphs(found.stop) & known - {index.text}:
            if not isinstance(found.stop, t.Scripted):
                conditions.append(t.Relation((index, found.stop), ("<=",)))
        return conditions

    def _declared(self, found: Limits, letter: Letter) -> s.Node:
        """`k`, or `k < n` where the upper limit is short of the axis, or no axis gives one."""
        name = s.Name(letter.name)
        try:
            count = self._indices.count(found.stop) if found.stop else None
        except ParseError:  # the author's own letter for the size
            count = None
        if count is None or letter.role != AXIS:
            return name
        count += int(letter.origin == 0)
        short = letter.size is None or ((gap := letter.size - count).is_Integer and gap > 0)
        return s.Comparison("<", name, whole_number(count)) if short else name

    def _reduced(self, value: Quantity, letter: Letter, declared: s.Node, name: str) -> Quantity:
        if letter.role == AXIS:
            return value.holding(call(name, value.node, declared))
        if name != "sum":
            raise ParseError(f"{name} cannot be taken over the samples.")
        if BATCH in value.shape and letter.role != SAMPLE:
            return total(value, [value.shape.index(BATCH)])
        return value.holding(call("batch_sum", value.node))
