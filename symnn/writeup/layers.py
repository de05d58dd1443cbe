"""Finds like layers by comparing their equations, with layer numbers made relative."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from .document import Text

_NUMBER = re.compile(r"\^\{\((\d+)\)")
# Up to this many like layers are easier to read written out.
WRITTEN_OUT = 3


@dataclass(frozen=True)
class Equation:
    """`left = rights[0] = rights[1] ...` in LaTeX, with a note on each step, where `holds`."""

    left: str
    rights: tuple[str, ...]
    notes: tuple[Text, ...] = ()
    holds: str = ""
    relation: str = "="
    once: bool = False  # whether a document shows it only where it is first needed

    @property
    def layer(self) -> int | None:
        """The layer number on the left side."""
        return layer_in(self.left)

    def general(self, letter: str = "l", holds: str = "") -> "Equation":
        """The same, with `letter` for its own layer."""
        left, *rights = (relative(side, self.layer, letter) for side in (self.left, *self.rights))
        return replace(self, left=left, rights=tuple(rights), holds=holds)


def split_name(name: str) -> tuple[str, int | None]:
    """`W12` is layer 12's `W`."""
    stem = name.rstrip("0123456789")
    return stem, int(name[len(stem) :]) if stem != name else None


def layer_in(latex: str) -> int | None:
    """The first layer number in a formula."""
    found = _NUMBER.search(latex)
    return int(found[1]) if found else None


def shifted(letter: str, by: int) -> str:
    """`l`, `l+1` or `l-1`."""
    return f"{letter}{by:+}" if by else letter


def relative(latex: str, layer: int | None, letter: str = "l") -> str:
    """`latex` with every layer number counted from `letter`, which stands for `layer`."""
    if layer is None:
        return latex
    return _NUMBER.sub(lambda found: f"^{{({shifted(letter, int(found[1]) - layer)})", latex)


def alike(equations: Iterable[Equation]) -> list[list[Equation]]:
    """Groups of equations that differ in their layer alone, in order of first appearance."""
    groups: dict[Equation, list[Equation]] = {}
    for equation in equations:
        groups.setdefault(equation.general(), []).append(equation)
    return list(groups.values())


def for_all(group: Sequence[Equation]) -> Equation:
    """One equation that states a group of like ones."""
    if len(group) == 1:
        return group[0]
    numbers = [equation.layer or 0 for equation in group]
    gaps = {second - first for first, second in zip(numbers, numbers[1:], strict=False)}
    shown = list(map(str, numbers))
    if len(gaps) == 1 and len(numbers) > 3:
        shown[1 if gaps <= {1, -1} else 2 : -1] = [r"\dots"]
    return group[0].general(holds=f"l = {', '.join(shown)}")


def folded(equations: Sequence[Equation]) -> list[Equation]:
    """`equations`, with like ones stated once if there are many."""
    groups = alike(equations)
    if max(map(len, groups), default=0) <= WRITTEN_OUT:
        return list(equations)
    return list(map(for_all, groups))


def _runs(parts: Sequence[str]) -> list[list[str]]:
    """Neighbours that are alike, and whose layer numbers go up in steps of 1."""

    def kind(item: tuple[int, str]) -> tuple[str, int]:
        layer = layer_in(item[1])
        return relative(item[1], layer), item[0] - (layer or 0)

    return [[part for _, part in run] for _, run in groupby(enumerate(parts), kind)]


def elided(symbols: Sequence[str]) -> list[str]:
    """`symbols`, with dots inside each long run of layers."""
    runs = (
        run if len(run) <= WRITTEN_OUT else [run[0], r"\dots", run[-1]] for run in _runs(symbols)
    )
    return [symbol for run in runs for symbol in run]


def with_layer_sums(latex: str) -> str:
    """`latex`, with a sum over `l` for each long run of like terms."""
    if latex.count(" + ") < WRITTEN_OUT:
        return latex
    for run in _runs(latex.split(" + ")):
        layer = layer_in(run[0])
        if layer is None or len(run) < WRITTEN_OUT - 1 or not _balanced(run[0]):
            continue
        term = relative(run[0], layer)
        first, last = layer, layer + len(run) - 1
        # The terms at the two ends share their piece of the split with a bracket.
        before, _, after = latex.partition(" + ".join(run))
        lower, upper = _at(term, first - 1) + " + ", " + " + _at(term, last + 1)
        if before.endswith(lower) and re.search(r"[(\[]\s*$", before[: -len(lower)]):
            before, first = before[: -len(lower)], first - 1
        if after.startswith(upper) and re.match(r"\s*(\\right)?[)\]]", after[len(upper) :]):
            after, last = after[len(upper) :], last + 1
        if last - first >= WRITTEN_OUT and " - " not in term:
            # A coefficient's brackets are needless around what is now one term.
            if re.search(r"(\d|N|\\lambda)\}? \($", before) and re.match(r"\)($| [-+] )", after):
                before, after = before[:-1], after[1:]
            latex = rf"{before}\sum_{{l={first}}}^{{{last}}} {term}{after}"
    return latex


def _at(latex: str, layer: int) -> str:
    return re.sub(r"\^\{\(l([-+]\d+)?\)", lambda m: f"^{{({layer + int(m[1] or 0)})", latex)


def _balanced(latex: str) -> bool:
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in latex))
    return min(depths) >= 0 and depths[-1] == 0
