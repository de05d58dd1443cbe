"""What a check found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..equations.syntax import Statement
from ..equations.text import statement_text

_WORST_FIRST = ("wrong", "undecided", "agrees", "proved")


def array_text(array: Any) -> str:
    """An array as a Python literal, on one line."""
    if np.ndim(array):
        return f"[{', '.join(map(array_text, array))}]"
    return f"{array:.10g}" if isinstance(array, np.floating | float) else str(array)


@dataclass(frozen=True, eq=False)
class Counterexample(Mapping[str, Any]):
    """Arrays at which a claim fails, by name. Inputs have a leading axis of samples.

    `left` and `right` are the two sides there, and differ most at `entry`.
    """

    arrays: Mapping[str, Any]
    left: Any
    right: Any
    entry: tuple[int, ...]
    sizes: Mapping[str, int]
    note: str = ""

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __str__(self) -> str:
        lines = [f"{name} = {array_text(array)}" for name, array in self.arrays.items()]
        if len(lines) > 12:
            lines[10:] = [f"and {len(lines) - 10} more, in result.counterexample"]
        lines += [f"left side:  {array_text(self.left)}", f"right side: {array_text(self.right)}"]
        return "\n".join([*lines, self.note] if self.note else lines)


@dataclass(frozen=True, repr=False)
class Result:
    """The verdict on one line, or on a whole text: then the details are its first bad line's."""

    verdict: str  # "proved", "agrees", "wrong" or "undecided"
    message: str
    line: int | None = None  # None if nothing fails
    text: str = ""  # the line that was checked
    mistake: str | None = None
    repair: Statement | None = None
    assumption: str | None = None  # the undeclared one under which the line holds
    counterexample: Counterexample | None = None
    shapes: tuple[str, str] | None = None  # of the two sides, if they differ
    claims: tuple["Result", ...] = field(default=(), compare=False)  # a text's, line by line

    @property
    def ok(self) -> bool:
        """Whether it is proved, or agrees numerically."""
        return self.verdict in ("proved", "agrees")

    @property
    def correct(self) -> str | None:
        """The failing line, repaired."""
        return None if self.repair is None else statement_text(self.repair)

    @property
    def summary(self) -> str:
        """The verdict and its reason, on one line."""
        kind = f" ({self.mistake})" if self.mistake else ""
        return f"{self.verdict}{kind}: {self.message}"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"line {self.line}: {self.summary}" if self.line else self.summary]
        if self.text and not self.ok:
            lines.append(f"  written: {self.text}")
        if self.correct:
            lines.append(f"  correct: {self.correct}")
        if self.counterexample is not None:
            lines.append("  counterexample:")
            lines += [f"    {line}" for line in str(self.counterexample).splitlines()]
        return "\n".join(lines)


def combined(results: Sequence[Result]) -> Result:
    """The verdict on a whole text, from those on its lines."""
    if not results:
        return Result("undecided", "there is no claim to check. Write one such as grad(W) = ...")
    worst = min(results, key=lambda result: (_WORST_FIRST.index(result.verdict), result.line or 0))
    if worst.ok and len(results) > 1:
        proved = sum(result.verdict == "proved" for result in results)
        rest = "" if proved == len(results) else ", and the rest agree numerically"
        worst = Result(worst.verdict, f"{proved} of {len(results)} lines are proved{rest}.")
    return replace(worst, claims=tuple(results))
