"""Says what is wrong with a claim, by finding the smallest edit that makes it true.

Edits are tried from the smallest up. Each is screened at the one point where the claim failed, and
one that passes is then checked like any claim. So a repair is never a guess.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..equations import syntax as s
from ..equations.atoms import Tensor
from ..equations.errors import SymnnError
from ..equations.lowering import brief
from ..equations.scope import Scope
from ..equations.text import to_text
from . import edits
from .claims import Link, is_derivative, read_claim
from .evidence import Sides, Spot, Trial
from .factors import scaled, spellings
from .guesses import Guesses
from .points import STYLES
from .precise import finite
from .result import Result
from .subject import Subject

_BUDGET = 600  # edits tried; a costly evaluation counts as several
_WORK_PER_EDIT = 12_000
_ADVICE = {
    "sign": "a sign is wrong",
    "factor": "a constant factor is wrong",
    "transpose": "a transpose is wrong, or two factors are swapped",
    "missing term": "a term or factor is missing",
    "extra term": "a term or factor does not belong",
    "wrong variable": "a name or index is wrong",
    "shape": "a product or reduction is of the wrong kind",
    "other": "the two sides differ",
}
_FIRST = Spot(0, STYLES[0], 192)
Edits = Iterable[s.Node]


class Diagnosis:
    """The search for one repair. `linked` makes the link between any two sides."""

    def __init__(
        self,
        subject: Subject,
        scope: Scope,
        link: Link,
        linked: Callable[[s.Node, s.Node], Link],
        failure: Spot | None,
    ) -> None:
        self.subject, self.scope, self.link, self.linked = subject, scope, link, linked
        self.ill_shaped = failure is None
        self.spot = failure or _FIRST
        self.budget: float = _BUDGET
        # Reading an edit costs more for a long claim, for one with indices, and in a long model.
        nodes = [node for side in (link.anchor, link.side) for node in s.walk(side)]
        indexed = sum(isinstance(node, s.Subscript) for node in nodes)
        self._price = (len(nodes) + 8 * indexed) / 30 + len(scope.program) / 300
        self._tried = {link.side}
        self._paid: set[tuple[Spot, Tensor]] = set()
        self.guesses = Guesses(subject.reference, scope, link, self.ill_shaped)

    def explained(self, found: Result) -> Result:
        """`found`, with the kind of mistake and a repair."""
        anchor, side = self.link.anchor, self.link.side
        assumption = None
        for kind, candidates in self._stages():
            if kind == "assumption":
                assumption = assumption or self._assumption(candidates)
            elif (mended := self._first_true(candidates)) is not None:
                repair: s.Statement | None = s.Statement((anchor, mended))
                message = f"{_ADVICE[kind]}: {_change(side, mended)}."
                break
        else:
            lines = self.subject.reference.lines(anchor, self.scope)
            repair = next((line for line in lines if self._is_true(*line.sides)), None)
            kind = "shape" if self.ill_shaped else "other"
            message = "" if self.ill_shaped else f"{_ADVICE[kind]}, and no small edit mends that."
        if assumption:
            kind, message = "assumption", f"it holds only if {assumption}, which is not assumed."
        if self.ill_shaped:
            message = f"{found.message} {message[:1].upper()}{message[1:]}".strip()
        elif read_claim(self.scope, anchor, side).summed and kind in ("factor", "other"):
            message += (
                " A formula for one sample is summed over the samples, all its terms included."
            )
        return replace(found, message=message, mistake=kind, repair=repair, assumption=assumption)

    def _stages(self) -> Iterator[tuple[str, Iterable[Any]]]:
        tree = self.link.side
        yield "sign", edits.signs(tree)
        yield "transpose", edits.transposes(tree, self.guesses.may_be_array)
        yield "transpose", edits.exchanged_letters(self.link.anchor, tree)
        yield "factor", edits.without_factor(tree, self.guesses.is_constant)
        yield "factor", edits.averages(tree)
        yield "factor", self._summed_apart()
        yield "factor", self._rescaled()
        yield "shape", edits.without_reduction(tree)
        yield "extra term", edits.without_term(tree)
        yield "extra term", edits.without_factor(tree, lambda node: True)
        yield "wrong variable", edits.other_steps(tree)
        yield "wrong variable", edits.other_names(tree, lambda name: self.guesses.rivals(name)[:3])
        yield (
            "missing term",
            self.guesses.with_factor(self.subject.reference.slopes(self.link.anchor, tree)),
        )
        yield "assumption", self.guesses.likely_assumptions()
        yield "missing term", self.guesses.with_pieces(0, 3)
        yield "wrong variable", edits.other_names(tree, self.guesses.rivals)
        yield "shape" if self.ill_shaped else "other", edits.products(tree)
        yield "factor", edits.numbers(tree, exponents=False)
        yield "other", edits.numbers(tree, exponents=True)
        yield "missing term", self.guesses.with_pieces(3, 12)

        yield "wrong variable", edits.other_functions(tree, self.guesses.is_tensor)
        yield "assumption", self.guesses.other_assumptions()
        yield "other", edits.powers(tree)
        yield "missing term", self._with_scaled_piece()
        yield "missing term", self.guesses.with_pieces(12, 60)

    def _first_true(self, candidates: Edits) -> s.Node | None:
        if self.budget <= 0:
            return None
        for side in candidates:
            if side not in self._tried:
                self._tried.add(side)
                if self._passes_screen(side) and self._is_true(self.link.anchor, side):
                    return side
            if self.budget <= 0:
                break
        return None

    def _trials(self, side: s.Node) -> Iterator[Trial]:
        with suppress(SymnnError):
            self.budget -= self._price
            for trial in self.subject.trials(self.linked(self.link.anchor, side)):
                yield trial
                self.budget -= self._price

    def _sides(self, trial: Trial, spot: Spot) -> Sides | None:
        """Both sides at a point. Each tensor's work is paid for the first time that it is read."""
        self.budget -= self._price / 2
        with suppress(SymnnError):
            if (sides := trial.at(spot)) is not None:
                new = [t for t in trial.claim.tensors if (spot, t) not in self._paid]
                self._paid.update((spot, t) for t in new)
                self.budget -= (
                    sides.oracle.history(new) if new else sides.oracle.trace
                ).work / _WORK_PER_EDIT
            return sides
        return None

    def _passes_screen(self, side: s.Node) -> bool:
        # Most edits fail at the first point too, where the precision is low.
        spots = dict.fromkeys(
            [_FIRST, self.spot] if self.spot.seed or self.spot.style.focus else [self.spot]
        )
        return any(
            all(
                (sides := self._sides(trial, spot)) is None or sides.roughly_equal for spot in spots
            )
            for trial in self._trials(side)
        )

    def _is_true(self, anchor: s.Node, side: s.Node) -> bool:
        """Whether a line passes the check, and says more than that a thing equals itself."""
        if side == anchor or (is_derivative(anchor) and anchor in s.walk(side)):
            return False
        self.budget -= 60
        with suppress(SymnnError):
            claim = read_claim(self.scope, anchor, side)
            return self.subject.verdict(self.linked(anchor, side), claim)[0].ok
        return False

    def _summed_apart(self) -> Iterator[s.Node]:
        """The sum over the samples put round the per-sample terms alone."""
        tree = self.link.side
        if isinstance(tree, s.Add) and self.scope.objective is not None:
            for name, (k, term) in itertools.product(
                ("batch_sum", "batch_mean"), enumerate(tree.terms)
            ):
                yield s.Add((*tree.terms[:k], s.Call(name, (term,)), *tree.terms[k + 1 :]))

    def _rescaled(self) -> Iterator[s.Node]:
        """Each term times the factor that closes the gap, if one factor does so everywhere."""
        for place in edits.places(self.link.side):
            if (
                place.is_whole_term
                and self.budget > 0
                and (found := self._fitted(place, place.node))
            ):
                # The factor may replace one that is there: 1 / D by 1 / sqrt(D).
                for rest in edits.without_factor(place.node, self.guesses.is_constant):
                    found += self._fitted(place, rest)
                yield from map(place.put, sorted(found, key=lambda node: len(to_text(node))))

    def _with_scaled_piece(self) -> Iterator[s.Node]:
        """A lost factor put back, along with a constant that was lost with it."""
        tree = self.link.side
        whole = edits.places(tree)[0]
        for side in self.guesses.with_pieces(0, 4):
            if isinstance(side, s.Binary) and side.left == tree and self.budget > 0:
                yield from self._fitted(whole, side)

    def _fitted(self, place: edits.Place, term: s.Node) -> list[s.Node]:
        constants = {name: float(constant.value) for name, constant in self.scope.constants.items()}
        spots = dict.fromkeys(
            [
                self.spot,
                *(
                    Spot(k, STYLES[0], _FIRST.bits if self.spot.seed else self.spot.bits)
                    for k in (0, 1, 4)
                ),
            ]
        )
        pairs = zip(
            *(self._trials(place.put(t)) for t in (term, s.Add((term, term)))), strict=False
        )
        for once, twice in itertools.islice(pairs, 3):
            fits = list(
                itertools.takewhile(bool, (self._ratio(once, twice, spot) for spot in spots))
            )
            if len(fits) > 1:
                ratios, sizes = zip(*fits, strict=True)
                if found := [
                    scaled(term, factor) for factor in spellings(ratios, sizes, constants)
                ]:
                    return found
        return []

    def _ratio(self, once: Trial, twice: Trial, spot: Spot) -> tuple[float, object] | None:
        first, second = self._sides(once, spot), self._sides(twice, spot)
        if first is None or second is None:
            return None
        gap, slope = first.gap.ravel(), np.ravel(first.gap - second.gap)
        if not finite(gap).all() or not finite(slope).all() or not slope.any():
            return None
        ratio = (gap @ slope) / (slope @ slope)
        if np.abs(gap - slope * ratio).max() > 1e-9 * np.abs(gap).max():
            return None
        return float(1 + ratio), first.oracle.point.sizes

    def _assumption(self, candidates: Iterable[str]) -> str | None:
        """The first of these under which the claim holds."""
        for text in candidates if self.budget > 0 else ():
            with suppress(SymnnError):
                trial, evidence = self.subject.evidence(self.link, text, effort=0.05)
                self.budget -= 15 + 10 * self._price + trial.work / _WORK_PER_EDIT
                if evidence.points > 1 and evidence.failure is None:
                    return text.replace("; ", " and ")
            if self.budget <= 0:
                break
        return None


def _change(old: s.Node, new: s.Node) -> str:
    """The smallest part of a formula that an edit has changed, before and after."""
    while type(old) is type(new) and not isinstance(old, s.Subscript | s.Neg):
        before, after = list(s.children(old)), list(s.children(new))
        changed = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
        heads = {s.map_children(node, lambda child: edits.ONE) for node in (old, new)}
        if len(heads) > 1 or len(changed) != 1:
            break
        old, new = changed[0]
    return f"{brief(old)} should be {brief(new)}"
