"""What one reading takes for granted where the notation is ambiguous, and how a reading fails."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...equations.errors import ParseError, UnknownNameError

T = TypeVar("T")


class UnknownSymbol(UnknownNameError):
    """A symbol that neither the model, the document nor custom gives a meaning."""


class Unrelated(ParseError):
    """Sound mathematics that states nothing checkable about the model, such as a set."""


class NoLayer(UnknownNameError):
    """A symbol at a layer that does not have it."""


class LayerLetter(Exception):  # noqa: N818 (a signal to start again, not an error)
    """The letter `args[0]` numbers a layer, so it needs a value."""


@dataclass(frozen=True)
class Convention:
    """A habit that an author keeps for a whole document, and that departs from the model's.

    It is adopted if that makes at least `evidence` more equations right. One equation is too
    little for a habit that looks just like a common mistake. Only one of a `topic` is adopted.
    """

    topic: str
    note: str
    evidence: int


@dataclass
class Choices:
    """The decisions of one reading, and what it found on the way."""

    adopted: Mapping[str, Convention] = field(default_factory=dict)
    picked: Mapping[Hashable, int] = field(default_factory=dict)
    # Every decision that came up, in order, with its number of options.
    met: dict[Hashable, int] = field(default_factory=dict)
    consulted: set[Convention] = field(default_factory=set)
    # Why its shapes do not fit, if they do not.
    misfit: str = ""
    # Why a failure would not prove the author wrong, if it would not.
    doubt: str = ""
    # Why a failure would mean that the equation is about something else, if it would.
    aside: str = ""

    def pick(self, key: Hashable, options: Sequence[T]) -> T:
        """One of `options`, the likeliest first. Within a reading, one key gets one answer."""
        self.met[key] = max(self.met.get(key, 0), len(options))
        return options[min(self.picked.get(key, 0), len(options) - 1)]

    def follows(self, convention: Convention) -> bool:
        """Whether the document has this habit."""
        self.consulted.add(convention)
        return self.adopted.get(convention.topic) == convention

    def misfits(self, reason: str) -> None:
        """Notes that shapes do not fit."""
        self.misfit = self.misfit or reason
