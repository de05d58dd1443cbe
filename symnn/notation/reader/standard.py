"""Symbols that mean the same in any document: e, pi, Kronecker's delta, I, sizes and h(x)."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.syntax import call
from . import typeset as t
from .functions import may_be_function
from .indices import AXIS
from .lookup import Found
from .network import BATCH_SIZE
from .quantities import ONE, Quantity, transposed, whole_number
from .scripts import Scripts
from .sums import BATCH_LETTERS, SUM
from .vocabulary import CUSTOMARY, DELTA, Meaning

if TYPE_CHECKING:
    from .interpreter import Interpreter

LEARNING_RATES = (r"\eta", r"\alpha", r"\epsilon", r"\gamma", r"\mu", r"\rho", "lr")
CONSTANTS = {r"\pi": "pi", r"\infty": "inf"}
SIZE_LETTERS = ("d", "D", "n", "K", "H", "C", "T")
_SLOPES = ("leaky_relu", "elu")


def count_placeholder(letter: str) -> s.Node:
    """Stands for the letter over a sum, until the sum has shown which size that is."""
    return s.Name(f"(count {letter})")


class StandardSymbols:
    """The standard symbols of one reading."""

    def __init__(self, reader: "Interpreter") -> None:
        self._reader, self._vocabulary, self._choices = reader, reader.vocabulary, reader.choices
        self._indices = reader.indices

    def before_model(self, box: t.Scripted) -> Quantity | None:
        """The meaning, if it outranks any that the model or custom has for the glyph."""
        glyph, reader = t.name_of(box), self._reader
        owned = self._vocabulary.owns(glyph)
        letter = t.letter_of(replace(box, sups=()))
        if glyph == "e" and box.sups and not box.subs:
            plain = isinstance(box.sups[0], t.Numeral) or t.name_of(box.sups[0]) == "T"
            if not owned or self._choices.pick(id(box), (not plain, plain)):
                exponent = reader.value(box.sups[0])
                power = exponent.holding(call("exp", exponent.node))
                return reader.scripted(power, replace(box, sups=box.sups[1:]))
        if glyph == DELTA and (kronecker := self._kronecker(box)) is not None:
            return kronecker
        if letter in self._indices.layers:
            return reader.scripted(Quantity(whole_number(self._indices.layers[letter])), box)
        known = self._indices.letters.get(letter)
        if known and (known.role == AXIS or known.origin is not None) and not owned:
            return reader.scripted(Quantity(self._indices.value(letter)), box)
        if glyph in ("I", r"\mathbb I") and not owned:
            size = ("I", "") in self._vocabulary.sizes and box == t.Scripted(t.Glyph("I"))
            other = size or self._vocabulary.lookup(glyph)
            if not other or self._choices.pick(id(box.base), (True, False)):
                return self.filled(box, "identity")
        if glyph == r"\mathbb 1":
            return self.filled(box, "ones")
        return self._size(box, owned)

    def _size(self, box: t.Scripted, owned: bool) -> Quantity | None:
        glyph, vocabulary = t.name_of(box), self._vocabulary
        label = "".join(map(t.flat_text, box.subs))
        if vocabulary.system is None or (isinstance(box.base, t.Glyph) and box.base.bold):
            return None
        options: list[s.Node | None] = [None] * owned
        options += [vocabulary.sizes[glyph, label]] if (glyph, label) in vocabulary.sizes else []
        if not owned:
            sums = (b for side in self._reader.sides for b in t.walk(side) if t.name_of(b) == SUM)
            if not label and any(t.scripted(b).sups == (box.base,) for b in sums):
                options += [count_placeholder(glyph)]
            elif glyph in BATCH_LETTERS and label in ("", "batch", "B"):
                options += [BATCH_SIZE]
            if glyph in SIZE_LETTERS and not options[glyph == "n" :] and not self._is_entry(box):
                sizes = (
                    size for tensor in vocabulary.scope.tensors.values() for size in tensor.shape
                )
                options += [None] * bool(vocabulary.lookup(glyph))
                options += [call("size", whole_number(size)) for size in dict.fromkeys(sizes)][:8]
            if options and vocabulary.lookup(glyph):
                options.append(None)
        node = self._choices.pick(("size", glyph, label), list(dict.fromkeys(options)) or [None])
        return (
            None if node is None else self._reader.scripted(Quantity(node), replace(box, subs=()))
        )

    def _is_entry(self, box: t.Scripted) -> bool:
        """Whether scripts make a letter an array's entry. `d_k` is a size where k is no index."""
        letters = self._indices.letters
        indexed = any(g in letters and letters[g].role for sub in box.subs for g in t.glyphs(sub))
        return indexed or any(isinstance(sup, t.Group) for sup in box.sups)

    def after_model(self, box: t.Scripted) -> Quantity | None:
        """The meaning of a glyph that the model and custom have none for."""
        glyph, reader = t.name_of(box), self._reader
        node: s.Node | None = None
        if glyph in CONSTANTS:
            node = s.Name(CONSTANTS[glyph])
        elif glyph == "e" and not box.subs:
            node = call("exp", ONE)
        elif glyph in LEARNING_RATES and reader.learning_rate:
            return Quantity(ONE)
        elif glyph == r"\alpha" and (slopes := self._slopes()):
            node = slopes[0]
        elif self._vocabulary.system is None and re.fullmatch(r"\\?[A-Za-z]+", glyph):
            name = "_".join((glyph, *map(t.flat_text, box.subs))) + "_prime" * box.primes
            node, box = s.Name(re.sub(r"\W", "", name)), replace(box, subs=(), primes=0)
        return None if node is None or box.primes else reader.scripted(Quantity(node), box)

    def _slopes(self) -> list[s.Node]:
        network = self._vocabulary.network
        formulas = [layer.activation for layer in network.layers] if network else []
        calls = [f for f in formulas if isinstance(f, s.Call) and f.name in _SLOPES]
        return [argument for found in calls for argument in found.args[1:]]

    def filled(self, box: t.Scripted, filler: str) -> Quantity:
        """A vector of ones or an identity matrix, of the size that its neighbours need."""
        entries = Scripts.of(box).entries(2)
        if (
            filler == "identity"
            and len(entries) == 2
            and all(t.letter_of(e).islower() for e in entries)
        ):
            return self._reader.value(t.Relation(tuple(entries), ("=",)))
        value = Quantity(ONE, filler=filler)
        return transposed(value) if box.sups else value

    def _kronecker(self, box: t.Scripted) -> Quantity | None:
        entries = Scripts.of(box).entries(2)
        if len(entries) != 2 or box.sups or not any(map(t.glyphs, entries)):
            return None
        sample = any(self._indices.letter(t.letter_of(e) or "k").likely_sample for e in entries)
        error = sample or self._indices.mentions_layer(entries[0])
        options = (not error, error) if self._vocabulary.lookup(DELTA) else (True,)
        if not self._choices.pick(("kronecker", *entries), options):
            return None
        return self._reader.value(t.Relation(tuple(entries), ("=",)))

    def compared(self, box: t.Box) -> Quantity:
        """A side of a condition, where a small letter that names nothing else is an index."""
        for part in t.symbols(box):
            text = t.letter_of(part)
            known = self._indices.letters.get(text)
            if known and known.role == AXIS and part is box:
                return Quantity(self._indices.value(text))
            plain = len(text.rstrip("'")) == 1 and text.islower() and text != "e"
            if plain and part != self._reader.variable and self._vocabulary.system:
                if all(m.rank == CUSTOMARY and m.weak for m in self._vocabulary.lookup(text)):
                    self._indices.claim(text, AXIS)
        value = self._reader.value(box)
        counted = {tensor.name for tensor in self._vocabulary.scope.index_inputs}
        if t.name_of(box) and counted.intersection(
            s.names_in(value.node)
        ):  # from 1, as indices are
            return value.holding(s.Add((value.node, ONE)))
        return value

    def class_test(self, relation: t.Relation) -> Quantity | None:
        """`y = k`, where the target y is one-hot in the model and a class number on the page."""
        network = self._vocabulary.network
        if network is None or network.target is None or relation.signs != ("=",):
            return None
        glyph = self._vocabulary.glyphs[network.target]
        for label, index in (relation.sides, relation.sides[::-1]):
            if t.name_of(label) == glyph and t.letter_of(index):
                if (target := self._reader.value(label)).rank == 1:
                    return self._reader.lookup.entry(target, [index])
        return None

    def named_result(self, parts: tuple[t.Box, ...]) -> Quantity | None:
        """A left side such as `Attention(Q, K, V)` or `CE(y, p)`: the output or loss, if any."""
        system, (*head, last) = self._vocabulary.system, parts
        if system is None or t.product(parts) != self._reader.sides[0] or self._reader.variable:
            return None
        word = "".join(map(t.letter_of, head))
        if not (word[1:].isalpha() and word[0].isupper() and all(map(t.letter_of, head))):
            return None
        if not isinstance(last, t.Group) or not all(map(t.name_of, t.items(last.inside))):
            return None
        known = (self._vocabulary.owns(t.letter_of(part)) for part in head[:1])
        if any(known) or self._vocabulary.lookup(word) or may_be_function(self._vocabulary, word):
            return None
        self._choices.aside = f"{word} is not the model's output or its loss."
        tensor = self._choices.pick("result", [x for x in (system.output, system.loss) if x])
        return Quantity(s.Name(tensor.name), tensor.shape)

    def network_output(self, parts: tuple[t.Box, ...], place: int) -> Quantity | None:
        """`h_\\Theta(x)` or `f(x; \\theta)`: the model's output."""
        box, system = t.scripted(parts[place]), self._vocabulary.system
        after = t.scripted(parts[place + 1]) if parts[place + 1 :] else None
        glyph = t.name_of(box)
        if system is None or glyph not in ("h", "f", "y", "F") or self._reader.variable is not None:
            return None
        if after is None or not isinstance(after.base, t.Group) or after.base.opening != "(":
            return None
        first, *others = t.items(after.base.inside)
        found = self._vocabulary.lookup(t.name_of(first))
        inputs = {s.Name(tensor.name) for tensor in system.inputs}
        if not found or not inputs.issuperset(found[0].members.values()) or found[0].layered:
            return None
        target = self._vocabulary.network and self._vocabulary.network.target
        if s.Name(target or "") in found[0].members.values():
            return None
        marks = {g for sub in box.subs for g in t.glyphs(sub)}
        parameters = marks & {r"\theta", r"\Theta", "w", "W"}
        taken = self._vocabulary.owns(glyph) or self._vocabulary.functions.get((glyph, ""))
        if not parameters and (taken and not (glyph == "y" and (others or target == "y"))):
            return None
        self._reader.value(first)
        entries = replace(after, subs=(() if parameters else box.subs) + after.subs)
        output = s.Name(system.output.name)
        meaning = Meaning({None: output}, rank=CUSTOMARY)
        whole = replace(entries, base=t.Glyph(""))
        return self._reader.lookup.value(whole, Found(meaning, output, Scripts.of(whole)))
