"""Says what is wrong with a claim, by finding the smallest edit that makes it true.

Edits are tried from the smallest up. Each is screened at the one point where the claim failed, and
one that passes is then checked like any claim. So a repair is never a guess.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from ..equations import syntax as s
from ..equations.atoms import Shape, Tensor
from ..equations.errors import SymnnError
from ..equations.lowering import brief, lower_claim
from ..equations.program import needed
from ..equations.scope import Scope
from ..equations.text import to_text
from . import edits
from .claims import Link, is_derivative, read_claim
from .evidence import Sides, Spot, Trial
from .factors import scaled, spellings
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
        self.spot = failure or Spot(0, STYLES[0], 192)
        self.budget: float = _BUDGET
        self._tried = {link.side}
        self._paid: set[tuple[Spot, Tensor]] = set()
        self._shape = cache(self._shape_of)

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

    def _stages(self) -> Iterator[tuple[str, Iterable]]:  # type: ignore[type-arg]
        tree = self.link.side
        yield "sign", edits.signs(tree)
        yield "transpose", edits.transposes(tree, self._may_be_array)
        yield "factor", edits.without_factor(tree, self._is_constant)
        yield "factor", edits.averages(tree)
        yield "factor", self._summed_apart()
        yield "factor", self._rescaled()
        yield "shape", edits.without_reduction(tree)
        yield "extra term", edits.without_term(tree)
        yield "extra term", edits.without_factor(tree, lambda node: True)
        yield (
            "missing term",
            self._with_factor(self.subject.reference.slopes(self.link.anchor, tree)),
        )
        yield "assumption", self._likely_assumptions()
        yield "wrong variable", edits.other_steps(tree)
        yield "wrong variable", edits.other_names(tree, self._rivals)
        yield "shape" if self.ill_shaped else "other", edits.products(tree)
        yield "factor", edits.numbers(tree, exponents=False)
        yield "other", edits.numbers(tree, exponents=True)
        yield "missing term", self._with_pieces(0, 12)

        yield "wrong variable", edits.other_functions(tree, self._is_tensor)
        yield "assumption", self._other_assumptions()
        yield "other", edits.powers(tree)
        yield "missing term", self._with_pieces(12, 60)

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
        self.budget -= 0.4
        with suppress(SymnnError):
            yield from self.subject.trials(self.linked(self.link.anchor, side))

    def _sides(self, trial: Trial, spot: Spot) -> Sides | None:
        """Both sides at a point. Each tensor's work is paid for the first time that it is read."""
        self.budget -= 0.6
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
        found = (self._sides(trial, self.spot) for trial in self._trials(side))
        return any(sides is None or sides.roughly_equal for sides in found)

    def _is_true(self, anchor: s.Node, side: s.Node) -> bool:
        """Whether a line passes the check, and says more than that a thing equals itself."""
        if side == anchor or (is_derivative(anchor) and anchor in s.walk(side)):
            return False
        self.budget -= 10
        with suppress(SymnnError):
            claim = read_claim(self.scope, anchor, side)
            return self.subject.verdict(self.linked(anchor, side), claim)[0].ok
        return False

    # What the edits need to know about the model.

    def _shape_of(self, node: s.Node) -> Shape | None:
        with suppress(SymnnError):
            return lower_claim(self.scope.copy(), [node]).values[0].shape
        return None

    def _may_be_array(self, node: s.Node) -> bool:
        shape = self._shape(node)
        return shape is None or len(shape) > 1 or (len(shape) == 1 and self.ill_shaped)

    def _is_tensor(self, node: s.Node) -> bool:
        return isinstance(node, s.Name) and node.id in self.scope.tensors

    def _is_constant(self, node: s.Node) -> bool:
        return not any(
            self._is_tensor(part) or isinstance(part, s.Comparison) for part in s.walk(node)
        )

    def _rivals(self, name: str) -> list[str]:
        """The names most easily mistaken for this one: the next layer's, and others of its shape."""
        scope = self.scope
        if name not in scope.tensors:
            peers = [*scope.constants, *scope.sizes] if name in scope.constants else scope.sizes
            return [other for other in peers if name in peers and other != name][:6]
        own, order = scope.tensors[name], {other: k for k, other in enumerate(scope.tensors)}
        stem, layer = _numbered(name)

        def distance(other: str) -> tuple[int, bool, int]:
            its_stem, its_layer = _numbered(other)
            apart = abs(its_layer - layer) if layer and its_layer else 1
            return apart + (its_stem != stem), its_stem != stem, abs(order[other] - order[name])

        def fits(other: Tensor) -> bool:
            loose = self.ill_shaped or not own.shape or not other.shape
            return loose or other.shape == own.shape or _numbered(other.name)[0] == stem

        others = (
            other for other, tensor in scope.tensors.items() if other != name and fits(tensor)
        )
        return sorted(others, key=distance)[:16]

    # Edits that need values, or derived formulas.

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
                for rest in edits.without_factor(place.node, self._is_constant):
                    found += self._fitted(place, rest)
                yield from map(place.put, sorted(found, key=lambda node: len(to_text(node))))

    def _fitted(self, place: edits.Place, term: s.Node) -> list[s.Node]:
        constants = {name: float(constant.value) for name, constant in self.scope.constants.items()}
        spots = dict.fromkeys([self.spot, *(Spot(k, STYLES[0], self.spot.bits) for k in (0, 1, 4))])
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

    def _with_pieces(self, start: int, stop: int) -> Iterator[s.Node]:
        """A term or factor of the derived formulas put in, those not yet in the claim first."""
        link, own = self.link, set(s.walk(self.link.side))
        formulas = self.subject.reference.formulas(link.anchor, link.side, self.scope)
        pieces: dict[s.Node, bool] = {}  # whether each was found as a term
        for formula in formulas:
            for place in sorted(edits.places(formula), key=lambda place: place.node in own):
                above = place.parent.node if place.parent else None
                piece = place.node.operand if isinstance(place.node, s.Neg) else place.node
                if above is None or isinstance(above, s.Add) or edits.is_product(above):
                    if not (edits.is_product(above) and self._is_constant(piece)):
                        pieces.setdefault(piece, not edits.is_product(above))
            if len(pieces) >= stop:
                break
        chosen = list(pieces.items())[start:stop]
        for usual in (True, False):
            for piece, is_term in chosen:
                yield from (
                    self._with_term(piece) if is_term == usual else self._with_factor([piece])
                )

    def _placings(self, piece: s.Node) -> Iterator[tuple[edits.Place, s.Node]]:
        """Where a piece might fit: as it is, or with the subscripts of an array of its shape."""
        link, shape = self.link, self._shape(piece)
        picks = (
            n
            for side in (link.anchor, link.side)
            for n in s.walk(side)
            if isinstance(n, s.Subscript)
        )
        items = dict.fromkeys(n.items for n in picks if shape and self._shape(n.base) == shape)
        for form in (piece, *(self._subscripted(piece, subscripts) for subscripts in items)):
            own = self._shape(form)
            for place in edits.places(link.side):
                there = self._shape(place.node)
                fits = own is None or there is None or not there or len(own) <= len(there)
                if fits and (place.is_whole_term or _is_matrix_factor(place)):
                    yield place, form

    def _subscripted(self, node: s.Node, items: tuple[s.Node, ...]) -> s.Node:
        """`node[items]`, with the subscripts on its names as far as it is elementwise."""
        if self._shape(node) == ():
            return node
        inside = isinstance(node, s.Add | s.Neg | s.Comparison) or (
            (isinstance(node, s.Binary) and node.op != "@")
            or (isinstance(node, s.Call) and node.name.endswith("'"))
        )
        if inside and {self._shape(child) for child in s.children(node)} <= {(), self._shape(node)}:
            return s.map_children(node, lambda child: self._subscripted(child, items))
        return s.Subscript(node, items)

    def _with_factor(self, pieces: Iterable[s.Node]) -> Iterator[s.Node]:
        for piece in pieces:
            for place, form in self._placings(piece):
                node = place.node
                if isinstance(node, s.Neg):
                    yield place.put(s.Neg(edits.times(node.operand, form)))
                    continue
                yield place.put(edits.times(node, form))
                if len(self._shape(form) or ()) > 1:
                    yield from map(
                        place.put, (s.Binary("@", form, node), s.Binary("@", node, form))
                    )
                elif place.parent is None:
                    yield s.Binary("/", node, form)

    def _with_term(self, piece: s.Node) -> Iterator[s.Node]:
        for place, form in self._placings(piece):
            if not (place.parent and isinstance(place.parent.node, s.Add)):
                yield from (place.put(edits.plus(place.node, t)) for t in (s.Neg(form), form))
        for place in edits.places(self.link.side):  # what is left of a bracket with one term gone
            if not place.is_whole_term and not edits.is_product(place.node):
                for form in dict.fromkeys(form for _, form in self._placings(piece)):
                    yield from (place.put(edits.plus(place.node, t)) for t in (s.Neg(form), form))

    # Assumptions.

    def _given(self) -> list[Tensor]:
        if self.ill_shaped:
            return []
        claim = read_claim(self.scope, self.link.anchor, self.link.side)
        behind = needed(claim.scope.program, claim.tensors) - claim.scope.program.keys()
        return [
            t for t in self.scope.tensors.values() if t in behind - self.scope.index_inputs.keys()
        ]

    def _data(self) -> list[Tensor]:
        """The inputs that the claim reads or, if it reads none, the parameters."""
        given = self._given()
        return ([tensor for tensor in given if tensor.per_sample] or given)[::-1][:4]

    def _likely_assumptions(self) -> Iterator[str]:
        for tensor in (t for t in self._data() if t.shape and t.shape[-1] != 1):
            yield f"sum({tensor.name}{', axis=-1' * (len(tensor.shape) > 1)}) == 1"
        square = [
            t.name for t in self._given() if len(t.shape) == 2 and t.shape[0] == t.shape[1] != 1
        ]
        square = square if len(square) < 5 else []
        yield from (f"{name} == {name}.T" for name in square)
        if len(square) > 1:
            yield "; ".join(f"{name} == {name}.T" for name in square)

    def _other_assumptions(self) -> Iterator[str]:
        data = self._data()
        yield from (f"{tensor.name} > 0" for tensor in data)
        if len(data) > 1:
            yield "; ".join(f"{tensor.name} > 0" for tensor in data[::-1])
        for name, shape in ((tensor.name, tensor.shape) for tensor in data):
            if self.scope.objective is not None:
                yield from (f"{name}**2 == {name}", f"{name}**2 == 1")
            if len(shape) == 1 and shape[0] != 1:
                yield from (f"norm({name}) == 1", f"sum({name}) == 0")

    def _assumption(self, candidates: Iterable[str]) -> str | None:
        """The first of these under which the claim holds."""
        for text in candidates if self.budget > 0 else ():
            with suppress(SymnnError):
                trial, evidence = self.subject.evidence(self.link, text, effort=0.05)
                self.budget -= 5 + trial.work / _WORK_PER_EDIT
                if evidence.points > 1 and evidence.failure is None:
                    return text.replace("; ", " and ")
            if self.budget <= 0:
                break
        return None


def _is_matrix_factor(place: edits.Place) -> bool:
    above = place.parent.node if place.parent else None
    return isinstance(above, s.Binary) and above.op == "@"


def _numbered(name: str) -> tuple[str, int]:
    """`W12` as ("W", 12). Without a number, 0."""
    return re.sub(r"\d+", "", name), int("".join(re.findall(r"\d+", name)) or 0)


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
