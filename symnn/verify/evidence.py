"""Compares the two sides of a claim at many points, with the precision that each point needs.

No tolerance is fixed in advance. A gap counts if it is far above the rounding at the precision in
use, and stays the same when the precision is doubled. So a saturated tail, where every value is
tiny, is tested as sharply as any other place, and rounding is never mistaken for a mistake.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import gmpy2
import numpy as np
import sympy
from sympy import Expr

from ..equations.atoms import BATCH, SAMPLE, Constant
from ..equations.binders import Binder
from ..equations.errors import LimitError, ModelError
from ..equations.nodes import Apply, Compare, Partial
from ..equations.program import needed
from ..equations.traversal import subexpressions, tensors
from .claims import Claim
from .edges import beside_threshold, past_numbers
from .interpreter import Branch, Test, Trace
from .oracle import Oracle, Plan, floats
from .points import STYLES, Sampler, Style, nearest_given
from .precise import Array, difference, each, finite, undefined
from .result import Counterexample
from .shrinking import declared_text

_WORK = 2_500_000  # for one claim, after the first few points
_FEWEST_POINTS = 3
_REPEATS = 2  # points at which each branch should be taken
_NEAR = 160  # a reach that needs no costly precision
_ENOUGH_ENTRIES = 100
_MOST_THRESHOLDS = 8
_POSITIVE = (Style(0.5, 0.5, 1), Style(3, 3, 1), Style(0.1, 0.1, 1), Style(20, 1, 1))


@dataclass(frozen=True)
class Spot:
    """One of a sampler's points, and a precision."""

    seed: int
    style: Style
    bits: int


@dataclass(frozen=True)
class Evidence:
    """At how many points a claim agreed, and the first at which it did not."""

    points: int
    failure: Spot | None = None
    counterexample: Counterexample | None = None
    untried: bool = False  # whether a branch of the claim's own was never taken


class Sides:
    """Both sides of a claim at one point."""

    def __init__(self, trial: "Trial", base: Oracle) -> None:
        self.claim = claim = trial.claim
        self.oracle = Oracle(trial.plan, base.point, base.bits, base)
        sides = (self.oracle.evaluate(side, claim.indices) for side in (claim.left, claim.right))
        self.left, self.right = sides
        self.defined = ~(undefined(self.left) | undefined(self.right))
        self.gap = difference(self.left, self.right)
        noise = gmpy2.exp2(-(base.bits * 3 // 4))
        size = each(lambda a: max(abs(a), 1) if gmpy2.is_finite(a) else 1, self.left)
        self.noise: Array = np.asarray(size * noise, dtype=object)
        self.apart = self.defined & (abs(self.gap) > self.noise)
        if trial.strict:
            self.apart = self.apart | (finite(self.left) & undefined(self.right))

    @cached_property
    def trace(self) -> Trace:
        """All that went into the two values."""
        return self.oracle.history(self.claim.tensors)

    @property
    def own_branches(self) -> set[Branch]:
        """The branches taken in the claim and its helpers, as against the model."""
        program, traces = self.claim.scope.program, self.oracle.traces
        helpers = (trace for t, trace in traces.items() if not isinstance(program[t], Partial))
        return Trace.merged([self.oracle.trace, *helpers]).branches

    @property
    def roughly_equal(self) -> bool:
        """Whether this one evaluation leaves it open that the sides are equal."""
        with gmpy2.context(precision=self.oracle.bits):
            loose = self.noise * gmpy2.exp2(self.oracle.bits // 8)
        return not (self.apart & ~(abs(self.gap) <= loose)).any()

    def counterexample(self, wrong: Array) -> Counterexample:
        """This point, for a reader."""
        point, claim = self.oracle.point, self.claim
        behind = needed(claim.scope.program, claim.tensors)
        arrays = {
            tensor.name: (value if value.dtype == int else floats(value))[()]
            for tensor, value in point.values.items()
            if tensor in behind
        }
        gaps = np.where(wrong, np.nan_to_num(np.abs(floats(self.gap)), nan=np.inf), -1)
        entry = tuple(map(int, np.unravel_index(np.argmax(gaps), gaps.shape)))
        left, right = floats(self.left), floats(self.right)
        close = math.isclose(left[entry], right[entry], rel_tol=1e-8)
        notes = [f"they differ by {float(self.gap[entry]):.3g}"] if close and gaps[entry] else []
        if shrunk := [
            f"{declared_text(n)} as {k}" for n, k in point.sizes.items() if n != declared_text(n)
        ]:
            notes.append(f"declared sizes are taken smaller: {', '.join(sorted(shrunk))}")
        batched = any(tensor.per_sample for tensor in behind)
        sizes = {n: size for n, size in point.sizes.items() if batched or n != BATCH.name}
        return Counterexample(arrays, left[()], right[()], entry, sizes, "\n".join(notes))


class Trial:
    """A claim under test at a sampler's points."""

    def __init__(self, sampler: Sampler, claim: Claim) -> None:
        self.sampler, self.claim = sampler, claim
        self.plan = Plan(claim.scope.program)
        # A formula for a derivative must be defined wherever the derivative is.
        self.strict = any(
            isinstance(self.plan.program.get(t), Partial) for t in tensors(claim.left)
        )
        self.work = 0.0
        self._branches = Counter[Branch]()  # at how many telling points each was taken
        self._own: set[Branch] = set()  # those in the claim and its helpers
        # Whether even mild points hold huge exponents, as a mask of -1e9 makes them.
        self._masked = False

    def at(self, spot: Spot) -> Sides | None:
        """Both sides at a point, unless the model has no valid point there."""
        base = self.sampler.oracle(spot.seed, spot.style, spot.bits)
        return None if base is None else Sides(self, base)

    def run(self, effort: float = 1) -> Evidence:
        """Tests point after point, until one fails or there has been enough work.

        Only a full effort tests the edges.
        """
        points = entries = invalid = 0
        for seed, style in self._schedule():
            enough = effort if points >= _FEWEST_POINTS else max(effort, 0.3) if points else 4
            if self.work > _WORK * enough or (not points and invalid > 8 * effort):
                break
            if self.sampler.point(seed, style) is None:
                invalid += 1
                self.work += _WORK / 20
                continue
            forward = self.sampler.traces[seed, style]
            self.work += forward.work
            self._masked |= forward.beyond and style.mild
            if forward.beyond and not self._masked:
                continue
            # Smooth functions that differ far out differ nearer too: only a branch needs a tail.
            if forward.reach > _NEAR and points and not self._one_sided():
                continue
            if seed >= len(STYLES) and style in STYLES and entries >= _ENOUGH_ENTRIES * effort:
                continue
            if style in _POSITIVE and points >= len(STYLES) // 2:
                continue
            outcome = self._test(seed, style)
            if isinstance(outcome, Evidence):
                return outcome
            points, entries = points + bool(outcome), entries + outcome
        try:
            for seed, style in self._edges() if points and effort >= 1 else ():
                outcome = 0 if self.sampler.point(seed, style) is None else self._test(seed, style)
                if isinstance(outcome, Evidence):
                    return outcome
                points += bool(outcome)
        except (LimitError, ModelError):  # the sizes that a branch needs are out of reach
            return Evidence(points, untried=True)
        untried = any(not self._branches[key, way] for key, _ in self._own for way in (False, True))
        return Evidence(points, untried=untried)

    def _schedule(self) -> Iterator[tuple[int, Style]]:
        """The usual points, with more for branches not yet taken, scalars and narrow domains."""
        usual = list(enumerate(STYLES * 5))
        yield from usual[:2]
        yield from self._for_branches()
        yield from usual[2:]
        yield from enumerate(_POSITIVE * 3, start=len(usual))

    def _edges(self) -> Iterator[tuple[int, Style]]:
        """Points beside each threshold, the claim's own first, and then at large sizes."""
        yield from self._beside_thresholds()
        yield from ((0, style) for style in past_numbers(self._nodes))

    def _beside_thresholds(self) -> Iterator[tuple[int, Style]]:
        limit, own = self.work + _WORK / 2, {test for test, _ in self._own}
        for seed in range(2):
            sides = self.at(Spot(seed, STYLES[0], _bits(0)))
            tests = sorted(sides.trace.compared if sides else (), key=lambda test: test not in own)
            for test in tests[:_MOST_THRESHOLDS]:
                if self.work > limit:
                    return
                sources = nearest_given(self.plan.program, tensors(test[0]))
                movable = [t for t in sources if t not in self.claim.scope.index_inputs]
                movable.sort(key=lambda t: (t in self.sampler.constraints.given, len(t.shape)))
                margins = partial(self._margins, test, seed)
                yield from ((seed, style) for style in beside_threshold(margins, movable[:3]))

    def _margins(self, test: Test, seed: int, style: Style) -> Array | None:
        """How far each entry of a comparison is from a tie."""
        if (sides := self.at(Spot(seed, style, _bits(0)))) is None:
            return None
        self.work += sides.trace.work
        pair = sides.trace.compared.get(test)
        return None if pair is None else floats(difference(*pair))

    def _for_branches(self) -> Iterator[tuple[int, Style]]:
        """Points that scale one tensor behind a one-sided comparison, while there is one."""
        scales = [t * k for t in self._thresholds() for k in (0.7, 2)] if self._one_sided() else []
        for rest, sign in ((1, 0), (0.1, -1), (0.1, 1), (0.001, 0), (0.001, -1)):
            for seed, scale in enumerate([*scales, 12, 40, 120, 400, 0.01, 1e-4, 1e4]):
                sources = [
                    nearest_given(self.plan.program, tensors(expr))[:2]
                    for expr in self._one_sided()
                ]
                for source in sorted({t for near in sources for t in near}, key=str)[:4]:
                    if self._one_sided() and (rest == 1 or scale > 1):
                        yield seed, Style(rest, min(rest, 0.6), focus=(source, scale, sign))
                if self._one_sided() and rest == 1:
                    yield seed, Style(scale)

    def _one_sided(self) -> list[Expr]:
        """The comparisons, or calls that hold one, that have seldom come out one of the ways."""
        seen = (*self._branches, *self._own)
        return [key[0] for key, way in seen if self._branches[key, not way] < _REPEATS]

    @cached_property
    def _nodes(self) -> set[Expr]:
        """Every part of the claim, of the equations behind it, and of their functions."""
        program = self.plan.program
        stack = [self.claim.left, self.claim.right]
        stack += [program[t] for t in needed(program, self.claim.tensors) if t in program]
        seen = set[Expr]()
        while stack:
            for node in set(subexpressions(stack.pop())) - seen:
                seen.add(node)
                if isinstance(node, Apply) and node.function.definition is not None:
                    stack.append(node.function.definition)
        return seen

    def _thresholds(self) -> list[float]:
        """The sizes of the numbers that take part in branching, other than those near 1."""
        numbers = set[Expr]()
        for node in self._nodes:
            if isinstance(node, Compare) or (isinstance(node, Apply) and node.function.arity > 1):
                parts = (part for part in subexpressions(node) if not isinstance(part, Binder))
                values = (part.value if isinstance(part, Constant) else part for part in parts)
                numbers |= {abs(value) for value in values if isinstance(value, sympy.Rational)}
        return sorted(float(n) for n in numbers if 1e-8 < n < 0.2 or 3 < n < 1e100)[:8]

    def _test(self, seed: int, style: Style) -> Evidence | int:
        """The failure at a point, or else how many entries agree there."""
        spot = Spot(seed, style, _bits(self.sampler.traces[seed, style].reach))
        deepest = spot.bits + 8 * len(self.plan.program)
        while (sides := self.at(spot)) is not None:
            self.work += sides.trace.work
            bits = _bits(sides.trace.reach)
            if bits <= spot.bits and 2 * spot.bits < deepest and self._has_vanished(sides):
                bits = 3 * spot.bits
            if bits <= spot.bits:
                break
            spot = Spot(seed, style, bits)
        assert sides is not None
        self._own |= sides.own_branches
        if not sides.apart.any():
            return self._agreed(sides)
        if sides.trace.kinked or (sides.trace.beyond and not (style.mild or self._masked)):
            return 0
        finer = self.at(Spot(seed, style, spot.bits + max(128, spot.bits // 4)))
        assert finer is not None
        self.work += finer.trace.work
        steady = np.asarray(abs(finer.gap - sides.gap) < abs(finer.gap) / 1000)
        unbounded = ~finite(sides.gap) & ~finite(finer.gap) & (not sides.trace.beyond)
        wrong = sides.apart & finer.apart & (steady | unbounded)
        if wrong.any():
            return Evidence(0, spot, finer.counterexample(wrong))
        if (abs(finer.gap) > sides.noise).any():
            return 0
        return self._agreed(finer)

    def _agreed(self, sides: Sides) -> int:
        """Notes the branches taken, unless a sample's values are all 0 and so would hide a slip."""
        rows = sides.oracle.point.samples if SAMPLE in self.claim.indices else 1
        telling = np.asarray(sides.defined & (abs(sides.left) > sides.noise))
        if telling.reshape(rows, -1).any(axis=1).all() or not self.strict:
            self._branches.update(sides.trace.branches)
        return int(sides.defined.sum())

    def _has_vanished(self, sides: Sides) -> bool:
        """Whether a derivative is so small, as in a deep network, that it may be mere rounding."""
        behind = needed(self.plan.program, self.claim.tensors)
        slopes = (t for t in behind if isinstance(self.plan.program.get(t), Partial))
        least = gmpy2.exp2(-sides.oracle.bits // 2)
        return any((abs(sides.oracle.value(slope)) < least).all() for slope in slopes)


def _bits(reach: float) -> int:
    """The precision at which values this far from 1 still leave 100 bits, even when squared."""
    return 192 if reach <= 16 else 128 * math.ceil(1 + reach / 32)
