"""Says what is wrong with a claim, by finding the smallest edit that makes it true.

Edits are tried from the smallest up. Each is screened at the one point where the claim failed, and
one that passes is then checked like any claim. So a repair is never a guess.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..equations import syntax as s
from ..equations.atoms import Tensor
from ..equations.errors import SymnnError
from ..equations.lowering import brief
from ..equations.scope import Scope
from ..equations.text import statement_text, to_text
from . import edits
from .claims import Link, is_derivative, linked, read_claim, with_definitions
from .evidence import Sides, Spot, Trial
from .factors import scaled, spellings
from .guesses import Guesses
from .helpers import without_helpers
from .points import STYLES
from .precise import finite
from .reference import missing_term
from .result import Result
from .subject import Subject

_BUDGET = 600  # edits tried; a costly evaluation counts as several
_MOST_HELPERS = 8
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
Explanation = tuple[str, str, s.Statement | None]  # the kind of mistake, a message and a repair


@dataclass(frozen=True)
class Site:
    """A formula that may hold the mistake: the claim's side, or else a helper's."""

    tree: s.Node
    guesses: Guesses
    helper: s.Statement | None = None

    def mended(self, tree: s.Node) -> s.Statement:
        """The site's line, with another formula."""
        line = self.helper or s.Statement((self.guesses.link.anchor,))
        return replace(line, sides=(line.sides[0], tree))


class Diagnosis:
    """The search for one repair. `definitions` are all the helpers that a repair may use."""

    def __init__(
        self,
        subject: Subject,
        scope: Scope,
        link: Link,
        definitions: Sequence[s.Statement],
        failure: Spot | None,
    ) -> None:
        self.subject, self.scope, self.link, self.definitions = subject, scope, link, definitions
        self.ill_shaped = failure is None
        self.spot = failure or _FIRST
        self._first = self.spot if replace(self.spot, bits=_FIRST.bits) == _FIRST else _FIRST
        self.budget: float = _BUDGET
        # Reading an edit costs more for a long claim, for one with indices, and in a long model.
        nodes = [node for side in (link.anchor, link.side) for node in s.walk(side)]
        indexed = sum(isinstance(node, s.Subscript) for node in nodes)
        self._price = (len(nodes) + 8 * indexed) / 30 + len(scope.program) / 300
        self._price += len(link.definitions) / 10
        self._tried = {link}
        self._paid: set[tuple[Spot, Tensor]] = set()
        self._assumed: str | None = None

    def explained(self, found: Result, suspects: Sequence[s.Statement]) -> Result:
        """`found`, with the kind of mistake and a repair. It may lie in one of `suspects`."""
        anchor, side = self.link.anchor, self.link.side
        outcome = self._search([self._site(helper) for helper in (None, *suspects[:_MOST_HELPERS])])
        kind, message, repair = self._by_edit(*outcome) if outcome else self._by_rewriting()
        if self._assumed:
            kind, message = "assumption", f"it holds only if {self._assumed}, which is not assumed."
        if self.ill_shaped:
            message = _joined(found.message, message)
        elif kind == "other" and read_claim(self.scope, anchor, side).summed:
            message += " A formula for one sample is summed over the samples, in all its terms."
        return replace(
            found, message=message, mistake=kind, repair=repair, assumption=self._assumed
        )

    def explained_helper(self, found: Result, helper: s.Statement) -> Result:
        """`found`, for an ill-shaped helper, with the repair under which the claim holds."""
        if (outcome := self._search([self._site(helper)])) is None:
            return found
        kind, [(site, tree)] = outcome
        message = _joined(found.message, f"{_ADVICE[kind]}: {_change(site.tree, tree)}.")
        return replace(found, message=message, mistake=kind, repair=site.mended(tree))

    def _by_edit(self, kind: str, edited: Sequence[tuple[Site, s.Node]]) -> Explanation:
        """The claim's own edit, or else the claim with the mended helper written out in it."""
        site, tree = edited[0]
        message = f"{_ADVICE[kind]}: {_change(site.tree, tree)}."
        for line in (other.mended(new) for other, new in edited if other.helper):
            message += f" {'So' if site.helper else 'Or else'} line {line.line} should be"
            message += f" {statement_text(line)}."
        if site.helper is None:
            return kind, message, site.mended(tree)
        whole = without_helpers(self.link.side, self._edited(site, tree).definitions)
        return kind, message, self._true_line([s.Statement((self.link.anchor, whole))])

    def _by_rewriting(self) -> Explanation:
        """With no edit to mend it: the terms that the normal form lacks, or a derived formula."""
        derived = self._true_line([])
        if self.ill_shaped:
            return "shape", "", derived
        anchor, side = self.link.anchor, self.link.side
        if term := missing_term(self.scope, self.link):
            line = s.Statement((anchor, edits.plus(side, term)))
            if self._is_true(linked(anchor, line.sides[1], self.definitions)):
                line = min(line, derived or line, key=lambda option: len(statement_text(option)))
                message = f"{_ADVICE['missing term']}: {_change(side, line.sides[1])}."
                return "missing term", message, line
        return "other", f"{_ADVICE['other']}, and no small edit mends that.", derived

    def _true_line(self, preferred: Iterable[s.Statement]) -> s.Statement | None:
        """The first line that holds, of these and then of those derived for the anchor."""
        derived = self.subject.reference.lines(self.link.anchor, self.scope)
        for line in itertools.chain(preferred, derived):
            if self._is_true(linked(line.sides[0], line.sides[1], self.definitions)):
                return line
        return None

    def _site(self, helper: s.Statement | None) -> Site:
        link = replace(self.link, side=helper.sides[1]) if helper else self.link
        guesses = Guesses(self.subject.reference, self.scope, link, self.ill_shaped)
        return Site(link.side, guesses, helper)

    def _edited(self, site: Site, tree: s.Node) -> Link:
        if site.helper is None:
            return linked(self.link.anchor, tree, self.definitions)
        definitions = [site.mended(tree) if d is site.helper else d for d in self.definitions]
        return linked(self.link.anchor, self.link.side, definitions)

    def _search(self, sites: Sequence[Site]) -> tuple[str, list[tuple[Site, s.Node]]] | None:
        """The first kind of edit that helps, and where: in the claim, in one helper, or both."""
        for stages in zip(*map(self._stages, sites), strict=True):
            found = []
            for site, (kind, candidates) in zip(sites, stages, strict=True):
                if kind == "assumption":
                    if site.helper is None:
                        self._assumed = self._assumed or self._assumption(candidates)
                elif (tree := self._first_true(site, candidates)) is not None:
                    found.append((site, tree))
                    if site.helper:
                        break
            if found:
                return stages[0][0], found
        return None

    def _stages(self, site: Site) -> Iterator[tuple[str, Iterable[Any]]]:
        tree, guesses = site.tree, site.guesses
        left = site.mended(tree).sides[0]
        yield "extra term", edits.without_clamp(tree)
        yield "sign", edits.signs(tree)
        yield "other", edits.thresholds(tree)
        yield "transpose", edits.transposes(tree, guesses.may_be_array)
        yield "transpose", edits.exchanged_letters(left, tree)
        yield "shape" if self.ill_shaped else "extra term", guesses.bias_units()
        yield "factor", edits.without_factor(tree, guesses.is_constant)
        yield "factor", edits.averages(tree)
        yield "factor", edits.summed_apart(tree) if self.scope.objective else ()
        yield "factor", self._rescaled(site)
        yield "shape", edits.without_reduction(tree)
        yield "extra term", edits.without_term(tree)
        yield "extra term", edits.without_factor(tree, lambda node: True)
        yield "wrong variable", edits.other_steps(tree)
        yield "wrong variable", edits.other_names(tree, lambda name: guesses.rivals(name)[:3])
        yield "missing term", guesses.with_factor(guesses.reference.slopes(self.link.anchor, tree))
        yield "assumption", guesses.likely_assumptions()
        yield "missing term", guesses.with_pieces(0, 3)
        yield "missing term", edits.with_sum(left, tree)
        yield "wrong variable", edits.other_names(tree, guesses.rivals)
        yield "shape" if self.ill_shaped else "other", edits.products(tree)
        yield "factor", edits.numbers(tree, exponents=False)
        yield "other", edits.numbers(tree, exponents=True)
        yield "missing term", guesses.with_pieces(3, 12)
        yield "wrong variable", edits.other_functions(tree, guesses.is_tensor)
        yield "assumption", guesses.other_assumptions()
        yield "other", edits.powers(tree)
        yield "missing term", self._with_scaled_piece(site)
        yield "missing term", guesses.with_pieces(12, 60)

    def _first_true(self, site: Site, candidates: Iterable[s.Node]) -> s.Node | None:
        for tree in candidates if self.budget > 0 else ():
            if (link := self._edited(site, tree)) not in self._tried:
                self._tried.add(link)
                if self._passes_screen(link) and self._is_true(link):
                    return tree
            if self.budget <= 0:
                break
        return None

    def _trials(self, link: Link) -> Iterator[Trial]:
        with suppress(SymnnError):
            self.budget -= self._price
            for trial in self.subject.trials(link):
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

    def _passes_screen(self, link: Link) -> bool:
        # Most edits fail at the first point too, where the precision is low.
        spots = dict.fromkeys([self._first, self.spot])
        return any(
            all(
                (sides := self._sides(trial, spot)) is None or sides.roughly_equal for spot in spots
            )
            for trial in self._trials(link)
        )

    def _is_true(self, link: Link) -> bool:
        """Whether a line passes the check, and says more than that a thing equals itself."""
        anchor, side = link.anchor, link.side
        was_there = not is_derivative(anchor) and anchor in s.walk(self.link.side)
        if side == anchor or (anchor in s.walk(side) and not was_there):
            return False
        self.budget -= 60
        with suppress(SymnnError):
            claim = read_claim(with_definitions(self.subject.scope, link.definitions), anchor, side)
            return self.subject.verdict(link, claim)[0].ok
        return False

    def _rescaled(self, site: Site) -> Iterator[s.Node]:
        """Each term times the factor that closes the gap, if one factor does so everywhere."""
        for place in edits.places(site.tree):
            if (
                place.is_whole_term
                and self.budget > 0
                and (found := self._fitted(site, place, place.node))
            ):
                # The factor may replace one that is there: 1 / D by 1 / sqrt(D).
                for rest in edits.without_factor(place.node, site.guesses.is_constant):
                    found += self._fitted(site, place, rest)
                yield from map(place.put, sorted(found, key=lambda node: len(to_text(node))))

    def _with_scaled_piece(self, site: Site) -> Iterator[s.Node]:
        """A lost factor put back, along with a constant that was lost with it."""
        whole = edits.places(site.tree)[0]
        for side in site.guesses.with_pieces(0, 4):
            if isinstance(side, s.Binary) and side.left == site.tree and self.budget > 0:
                yield from self._fitted(site, whole, side)

    def _fitted(self, site: Site, place: edits.Place, term: s.Node) -> list[s.Node]:
        constants = {name: float(constant.value) for name, constant in self.scope.constants.items()}
        spots = dict.fromkeys([self.spot, *(replace(self._first, seed=k) for k in (0, 1, 4))])
        links = (self._edited(site, place.put(t)) for t in (term, s.Add((term, term))))
        for once, twice in itertools.islice(zip(*map(self._trials, links), strict=False), 3):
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
                # A few points dismiss most, but a slip in a tail hides from a few points too.
                for effort in (0.05, 1):
                    trial, evidence = self.subject.evidence(self.link, text, effort)
                    if evidence.points < 2:
                        self.budget -= 15 + 10 * self._price + trial.work / _WORK_PER_EDIT
                        break
                else:
                    return text.replace("; ", " and ")
            if self.budget <= 0:
                break
        return None


def _joined(first: str, second: str) -> str:
    return f"{first} {second[:1].upper()}{second[1:]}".strip()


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
