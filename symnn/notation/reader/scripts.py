"""A symbol's scripts, in pieces that may each be a label, a layer, an index or a power."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import typeset as t

MARKS = ("T", "+", r"\dagger", "times")


@dataclass(frozen=True)
class Scripts:
    """What is left of a symbol's scripts. Each subscript is a run of pieces typed together."""

    subs: tuple[tuple[t.Box, ...], ...]
    sups: tuple[t.Box, ...]

    @classmethod
    def of(cls, box: t.Scripted) -> "Scripts":
        """The scripts of `box`."""
        subs = tuple(_pieces(item) for script in box.subs for item in t.items(script))
        return cls(subs, tuple(piece for script in box.sups for piece in _upper(script)))

    def without_first_sub(self, count: int = 1) -> "Scripts":
        """Without the first pieces of the first subscript."""
        rest = self.subs[0][count:]
        return replace(self, subs=(*[rest] * bool(rest), *self.subs[1:]))

    def without_sup(self, place: int) -> "Scripts":
        """Without one superscript."""
        return replace(self, sups=self.sups[:place] + self.sups[place + 1 :])

    def without_label(self, label: str) -> "Scripts | None":
        """Without the script that spells `label`, if there is one."""
        if not label:
            return self
        for place, sup in enumerate(self.sups):
            if t.flat_text(sup).casefold() == label.casefold():
                return self.without_sup(place)
        text = ""
        for place, run in enumerate(self.subs):
            for count, piece in enumerate(run, 1):
                text += t.flat_text(piece)
                if text.casefold() == label.casefold():
                    return replace(self, subs=self.subs[place:]).without_first_sub(count)
        if self.subs[1:] and t.flat_text(t.Listed(self.subs[-1])).casefold() == label.casefold():
            return replace(self, subs=self.subs[:-1])
        return None

    def entries(self, room: int) -> list[t.Box]:
        """The subscripts, cut into at most `room` where that can be done: `ji` and `12` are two."""
        pieces = [piece for run in self.subs for piece in run]
        if len(pieces) > room:
            return [t.product(run) for run in self.subs]
        digits = [
            part
            for piece in pieces
            for part in (map(t.Numeral, piece.text) if isinstance(piece, t.Numeral) else [piece])
        ]
        return digits if len(self.subs) == 1 and len(digits) <= room else pieces


def _pieces(box: t.Box) -> tuple[t.Box, ...]:
    parts = t.factors(box)
    return (box,) if any(isinstance(part, t.Operator) for part in parts) else parts


def _upper(script: t.Box) -> Iterator[t.Box]:
    """A superscript in its parts, where it strings together layer, sample and `T`."""
    parts = [part for item in t.items(script) for part in _pieces(item)]
    if isinstance(script, t.Scripted) and not script.subs and isinstance(script.base, t.Group):
        yield from (script.base, *script.sups)
    elif isinstance(script, t.Terms) and t.name_of(t.factors(script.terms[-1])[-1]) == "T":
        *rest, mark = t.factors(script.terms[-1])  # l + 1 T
        yield from (
            [replace(script, terms=(*script.terms[:-1], t.product(rest))), mark]
            if rest
            else [script]
        )
    elif all(is_bracketed(part) or t.name_of(part) in MARKS for part in parts[1:]):
        yield from parts
    elif is_bracketed(parts[0]) and len(parts) == 2:
        yield from parts
    else:
        yield script


def is_bracketed(box: t.Box) -> bool:
    """Whether a superscript is in the brackets that say it is no power."""
    return isinstance(box, t.Group) and box.opening in "([<"
