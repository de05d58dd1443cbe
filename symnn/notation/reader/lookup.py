"""Finds the value of one symbol: sorts its scripts into label, layer, sample, entry and power."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sympy import Expr

from ...equations import syntax as s
from ...equations.atoms import BATCH
from ...equations.errors import ParseError
from . import typeset as t
from .choices import Convention, NoLayer, UnknownSymbol, Unrelated
from .indices import AXIS, LAYER_LETTERS, SAMPLE, is_count
from .quantities import ZERO, Quantity, transposed, whole_number, with_unit
from .scripts import MARKS, Scripts, is_bracketed
from .vocabulary import CUSTOMARY, Meaning

if TYPE_CHECKING:
    from .interpreter import Interpreter

# How far the document's numbers for units and for parameters are ahead of the model's.
RENUMBERINGS = {
    Convention("numbering", f"its units are numbered {units:+} and its parameters {params:+}"
               " from the model's", 3): (units, params)
    for units, params in ((1, 0), (1, 1), (-1, 0), (-1, -1), (0, 1), (0, -1))
}  # fmt: skip
SWAPPED_LETTERS = Convention("letters", "it swaps the letters of activation and pre-activation", 3)
TRANSPOSED_WEIGHTS = Convention("weights", "its weights are the transposes of the model's", 3)
LAST_HIDDEN = Convention("depth", "its L is the last hidden layer", 1)
Y_IS_OUTPUT = Convention("y", "its y is the output", 2)
SAMPLES_IN_ROWS = Convention("batch", "its matrices of samples hold one sample a row", 1)
_WHOLE_AXIS = (t.Glyph("cdot"), t.Glyph("times"))


@dataclass(frozen=True)
class Found:
    """A meaning that fits a symbol, its member, and the scripts that are left."""

    meaning: Meaning
    node: s.Node
    rest: Scripts


class Lookup:
    """The symbols of one reading."""

    def __init__(self, reader: "Interpreter") -> None:
        self._reader, self._vocabulary = reader, reader.vocabulary
        self._choices, self._indices = reader.choices, reader.indices

    def shift(self, of_params: bool = False) -> int:
        """How far the document's layer numbers are ahead of the model's."""
        adopted = [shifts for habit, shifts in RENUMBERINGS.items() if self._choices.follows(habit)]
        return adopted[0][of_params] if adopted else 0

    def layer(self, box: t.Box) -> int:
        """The document's number for the layer that a script names."""
        last = self._vocabulary.last_layer + self.shift()
        written = self._indices.layer(box, last)
        beyond = written > last and "L" in t.glyphs(box)
        if (beyond or LAST_HIDDEN.topic in self._choices.adopted) and self._choices.follows(
            LAST_HIDDEN
        ):
            return self._indices.layer(box, last - 1)
        return written

    def find(self, box: t.Scripted) -> Found:
        """What the symbol stands for. One with a layer script outranks one without."""
        glyph, scripts = t.name_of(box), Scripts.of(box)
        fitting = [
            (meaning, rest)
            for meaning in self._meanings(glyph)
            if (rest := scripts.without_label(meaning.label)) is not None
        ]
        if not fitting and glyph.startswith(t.PROBABILITY):
            raise UnknownSymbol("it is about a probability that the document does not define.")
        if not fitting or box.primes:
            raise UnknownSymbol(f"{written(box)} is not a symbol of the model.")
        fitting = [pair for pair in fitting if len(pair[0].label) == len(fitting[0][0].label)]
        missing = None
        for meaning, rest in (pair for pair in fitting if pair[0].layered):
            try:
                if found := self._at_layer(glyph, meaning, rest):
                    return found
            except NoLayer as error:
                missing = error
        if missing:
            raise missing
        roomy = [pair for pair in fitting if self._has_room(*pair)] or fitting
        options = sorted(roomy, key=lambda pair: (pair[0].rank, pair[0].layered))
        firm = options[0][0].rank < CUSTOMARY
        meaning, rest = options[0] if firm else self._choices.pick(("glyph", glyph), options)
        return Found(meaning, self._any_member(glyph, meaning, rest), rest)

    def _meanings(self, glyph: str) -> list[Meaning]:
        vocabulary, network = self._vocabulary, self._vocabulary.network
        found = vocabulary.lookup(glyph)
        if network is None or not found or not network.layers:
            return found
        own = set(found[0].members.values())
        if own == {s.Name(network.target or "")} and glyph == "y":
            if self._choices.follows(Y_IS_OUTPUT):
                return vocabulary.lookup(r"\hat y")
        layer = network.layers[0]
        letters = [vocabulary.glyphs[name] for name in (layer.pre, layer.post)]
        if glyph in letters and len(set(letters)) == 2 and self._choices.follows(SWAPPED_LETTERS):
            return vocabulary.lookup(letters[glyph == letters[0]])
        return found

    def _has_room(self, meaning: Meaning, rest: Scripts) -> bool:
        node = next(iter(meaning.members.values()))
        if meaning.role == "loss":
            return True
        shape, per_sample = self._vocabulary.shape(node)
        return sum(map(len, rest.subs)) <= len(shape) + per_sample

    def _at_layer(self, glyph: str, meaning: Meaning, rest: Scripts) -> Found | None:
        """The member that a layer script picks; None if no script is one."""
        shape, per_sample = self._vocabulary.shape(next(iter(meaning.members.values())))
        several = len(meaning.members) > 1
        weights = len(shape) > 1 and not per_sample and meaning.role != "entry"
        for script, left, certain in self._layer_scripts(rest, weights, several):
            written = self.layer(script)
            node = meaning.members.get(written - self.shift(of_params=not per_sample))
            if node is None and certain:
                raise NoLayer(f"the model has no {glyph} at layer {written}.")
            if node is not None and (
                certain or several or self._choices.pick(id(script), (True, False))
            ):
                self._reader.layer_scripts.append(script if script in rest.sups else None)
                return Found(meaning, node, left)
        return None

    def _layer_scripts(
        self, rest: Scripts, weights: bool, several: bool
    ) -> Iterator[tuple[t.Box, Scripts, bool]]:
        """Each script that may number a layer, the other scripts, and whether it must."""
        letters = self._indices.letters

        def names_layer(box: t.Box) -> bool:
            found = t.glyphs(box)
            return self._indices.mentions_layer(box) or bool(
                found & {*LAYER_LETTERS, "L"}
                and not any(k in letters and letters[k].role for k in found)
            )

        for place, sup in sorted(enumerate(rest.sups), key=lambda pair: not names_layer(pair[1])):
            if t.name_of(sup) in MARKS or (isinstance(sup, t.Terms) and sup.negative[0]):
                continue
            sample = t.glyphs(sup) & {"i", "n"} and is_bracketed(sup) and not names_layer(sup)
            if sample and (not several or rest.subs and names_layer(rest.subs[0][0])):
                continue
            if isinstance(sup, t.Numeral):
                if rest.subs and (names_layer(rest.subs[0][0]) or not several):
                    continue
                numbered = rest.subs and isinstance(rest.subs[0][0], t.Numeral)
                if (numbered or self._brackets_layers()) and not rest.sups[1:]:
                    if not self._choices.pick(("power", id(sup)), (True, False)):
                        continue
                yield sup, rest.without_sup(place), several
            elif is_bracketed(sup) or names_layer(sup) or (several and t.letter_of(sup)):
                yield sup, rest.without_sup(place), True
        if rest.subs and not (self._reader.whole_arrays and not rest.subs[1:]):
            first = rest.subs[0][0]
            alone = rest.subs == ((first,),)
            whole_matrix = alone and weights and several and bool(t.glyphs(first))
            if names_layer(first) or whole_matrix:
                yield first, rest.without_first_sub(), True
            elif isinstance(first, t.Numeral) and (len(rest.subs[0]) == 1 or not several):
                yield first, rest.without_first_sub(), False

    def _brackets_layers(self) -> bool:
        """Whether the equation has a superscript in brackets, so that a bare one may be a power."""
        boxes = (t.scripted(box) for side in self._reader.sides for box in t.symbols(side))
        return any(is_bracketed(sup) for box in boxes for sup in Scripts.of(box).sups)

    def _any_member(self, glyph: str, meaning: Meaning, rest: Scripts) -> s.Node:
        """The member that a symbol with no layer script stands for."""
        members = [meaning.members[key] for key in sorted(meaning.members, key=str)]
        network = self._vocabulary.network
        # Where other symbols have their layers, one without is not the input, which has a letter.
        numbered = bool(self._reader.layer_scripts)
        if len(members) > 1 and network and s.Name(network.layers[0].source or "") in members:
            members = members[1:] + members[:1] * (not numbered)
        two = len(members) == 2 and network and len(network.layers) > 1
        if len(members) > 2 or (two and not numbered):
            self._choices.doubt = f"it does not say which layer's {glyph} it means"
            self._reader.guessed_layer = True
        return self._choices.pick(("member", glyph, rest.subs), members)

    def value(self, box: t.Scripted, found: Found) -> Quantity:
        """The value of a symbol, scripts and all."""
        meaning, node = found.meaning, found.node
        shape, per_sample = self._vocabulary.shape(node)
        network = self._vocabulary.network
        name = node.id if isinstance(node, s.Name) else ""
        self._reader.used.append((box, found))
        if meaning.role.endswith("error") and meaning.rank == CUSTOMARY:
            node = self._reader.derivatives.error_term(node, signed=True)
        value = Quantity(node, shape, takes_unit=bool(network and name in network.with_unit))
        if network and len(shape) == 2 and name in (layer.weights for layer in network.layers):
            value = transposed(value) if self._choices.follows(TRANSPOSED_WEIGHTS) else value
        entries, sups, sampled = self._without_sample(box, found, per_sample)
        if entries and not self._reader.whole_arrays:
            from_zero = bool(network and name in network.with_column)
            column = 0 if isinstance(value.node, s.Transpose) else len(shape) - 1
            if len(entries) == 1 < len(shape) and shape[0] == 1 and meaning.role == "entry":
                entries = [t.Numeral("1"), *entries]
            value = self.entry(value, entries, column if from_zero else None)
            value = _squeezed(value, per_sample, as_column=False) if value.rank == 2 else value
        else:
            value = _squeezed(value, per_sample, as_column=meaning.role == "entry")
        if not sampled and all(isinstance(entry, t.Span) for entry in entries):
            if meaning.role.startswith("batch") or self._is_batch(value, per_sample):
                value = replace(value, shape=(*value.shape, BATCH))
                in_rows = self._choices.follows(SAMPLES_IN_ROWS) != self._vocabulary.in_rows
                value = transposed(value) if in_rows == (value.rank > 1) else value
        for sup in sups:
            value = self._reader.raised(value, sup)
        return value

    def _is_batch(self, value: Quantity, per_sample: bool) -> bool:
        """A small letter may hold all samples beside a capital that does, or as rows in `x W`."""
        vocabulary = self._vocabulary
        others = (meaning for glyph in self._reader.bases for meaning in vocabulary.lookup(glyph))
        possible = vocabulary.in_rows or any(m.role.startswith("batch") for m in others)
        possible = possible and per_sample and value.rank < 2
        return possible and self._choices.pick("small letters are batches", (False, True))

    def _without_sample(
        self, box: t.Scripted, found: Found, per_sample: bool
    ) -> tuple[list[t.Box], list[t.Box], bool]:
        """The subscripts of axes, the powers, and whether a script named the sample."""
        rank = len(self._vocabulary.shape(found.node)[0])
        marks = [sup for sup in found.rest.sups if is_bracketed(sup) and t.glyphs(sup)]
        marks += [s for s in found.rest.sups if isinstance(s, t.Group) and s.opening == "<"]
        marks = [m for m in dict.fromkeys(marks) if not self._reader.is_exponent(m)]
        if any(
            is_bracketed(sup) and not t.glyphs(sup) for sup in set(found.rest.sups) - set(marks)
        ):
            raise ParseError(f"{written(box)} has a number in brackets, but no layers.")
        if any(t.glyphs(mark) & {*LAYER_LETTERS, "L"} for mark in marks):
            raise Unrelated(f"{written(box)} has no layers in this model.")
        sups = [sup for sup in found.rest.sups if sup not in marks]
        upper = [mark.inside for mark in marks if isinstance(mark, t.Group)]
        entries = upper + found.rest.entries(rank + per_sample - len(upper))
        if len(entries) > rank and not any(map(t.letter_of, entries)):
            entries = upper + found.rest.entries(rank - len(upper))
        place = self._sample_place(box, entries, rank, len(upper)) if per_sample else None
        if place is not None:
            self._indices.claim(t.letter_of(entries.pop(place)), SAMPLE)
        if len(entries) > rank and not self._reader.whole_arrays:
            raise ParseError(f"{written(box)} has more subscripts than its array has axes.")
        return entries, sups, place is not None

    def _sample_place(
        self, box: t.Scripted, entries: list[t.Box], rank: int, upper: int
    ) -> int | None:
        texts = [t.letter_of(entry) for entry in entries]
        letters = {k: self._indices.letter(x) for k, x in enumerate(texts) if x and not is_count(x)}
        free = [place for place, letter in letters.items() if letter.role != AXIS]
        known = [place for place in free if letters[place].role == SAMPLE]
        if known or not free or self._reader.whole_arrays:
            return known[0] if known else None
        free.sort(key=lambda place: not letters[place].likely_sample)
        if len(entries) > rank:
            return self._choices.pick(("sample among", *texts), free)
        first = free[0]
        bold = isinstance(box.base, t.Glyph) and box.base.bold and rank == 1
        likely = letters[first].likely_sample or bold or (first < upper and texts[first] != "t")
        if first and not likely:
            return None
        return first if self._choices.pick(("sample", texts[first]), (likely, not likely)) else None

    def entry(
        self, value: Quantity, entries: list[t.Box], from_zero: int | None = None
    ) -> Quantity:
        """`value` at these subscripts. `from_zero` is the axis that starts with a bias."""
        if BATCH in value.shape:
            place = value.shape.index(BATCH)
            if place < len(entries):
                self._indices.claim(t.letter_of(entries[place]) or "n", SAMPLE)
                entries = entries[:place] + entries[place + 1 :]
                value = Quantity(value.node, value.own)
        if len(entries) > len(value.own):
            raise ParseError("an expression has more subscripts than axes.")
        if not entries:
            return value
        if value.takes_unit and self._is_position(entries[0]):
            if self._indices.starts_at_zero(entries[0]):
                value, from_zero = with_unit(value), 0
        initial = self._vocabulary.initial(value.node)
        if initial is not None and entries[0] == t.Numeral("0"):  # a state before its first step
            return self.entry(Quantity(initial, value.shape[1:]), entries[1:])
        picked, shape, node = [], [], value.column
        for axis, (box, size) in enumerate(zip(entries, value.own, strict=False)):
            if isinstance(box, t.Span) or box in _WHOLE_AXIS:
                item, length = self._slice(box, size, axis == from_zero)
                shape.append(length)
            elif self._is_position(box):
                if axis != from_zero and (extent := self._indices.extent(box, size)) != size:
                    first = s.Slice(None, whole_number(extent))
                    node, size = s.Subscript(node, (*[s.Slice()] * axis, first)), extent
                item = self._indices.position(box, size, axis == from_zero)
            else:
                looked_up = self._reader.value(box)
                item = looked_up.node
                shape += looked_up.shape
            picked.append(item)
        node = s.Subscript(node, tuple(picked))
        return Quantity(node, (*shape, *value.shape[len(entries) :]))

    def _is_position(self, box: t.Box) -> bool:
        """Whether a subscript is made of indices, and not of an input that holds integers."""
        scope = self._vocabulary.scope
        meanings = self._vocabulary.lookup(t.name_of(box))
        nodes = (meaning.members.get(None) for meaning in meanings if meaning.rank < CUSTOMARY)
        looked_up = {s.Name(tensor.name) for tensor in scope.index_inputs}
        return not isinstance(box, t.Span) and looked_up.isdisjoint(nodes)

    def _slice(self, box: t.Box, size: Expr, from_zero: bool) -> tuple[s.Node, Expr]:
        ends = (box.start, box.stop) if isinstance(box, t.Span) else (None, None)
        start, stop = (self._indices.count(end) if end else None for end in ends)
        start = 0 if start is None else start - int(not from_zero)
        stop = size if stop is None else stop + int(from_zero)
        nodes = [None if end in (0, size) else whole_number(end) for end in (start, stop)]
        return s.Slice(*nodes), stop - start


def _squeezed(value: Quantity, per_sample: bool, as_column: bool) -> Quantity:
    """A vector of one entry as a number, and weights with one row or column as a vector."""
    if value.shape == (1,):
        return Quantity(s.Subscript(value.node, (ZERO,)), takes_unit=False)
    if value.rank != 2 or per_sample or 1 not in value.shape:
        return value
    if value.shape == (1, 1):
        return Quantity(s.Subscript(value.node, (ZERO, ZERO)))
    if value.shape[1] == 1:
        return Quantity(s.Subscript(value.node, (s.Slice(), ZERO)), value.shape[:1])
    vector = Quantity(s.Subscript(value.node, (ZERO,)), value.shape[1:])
    return vector if as_column else transposed(vector)


def written(box: t.Scripted) -> str:
    glyph = t.name_of(box)
    return (glyph.replace(" ", "{") + "}" * glyph.count(" ")) + "'" * box.primes
