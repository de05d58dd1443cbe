"""Chooses the points at which claims are tested: small sizes, and values with no symmetry."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from ..equations.atoms import BATCH, Tensor, gradient_of
from ..equations.errors import ModelError
from ..equations.nodes import Partial, entry
from ..equations.program import Program, needed
from ..equations.scope import Scope
from ..equations.sizes import evaluate_size
from ..equations.system import Assumption
from ..equations.traversal import tensors
from .constraints import Constraints
from .interpreter import Trace
from .oracle import Oracle, Plan, Point
from .precise import Array, each, undefined

_ROOMY = 120  # entries in the largest tensor, above which smaller sizes are preferred


@dataclass(frozen=True)
class Style:
    """How values are drawn. `vectors` scales inputs and biases; `matrices` scales the rest."""

    vectors: float = 1
    matrices: float = 0.6
    sign: int = 0  # 0 for both
    spread: float = 0  # each entry is scaled by up to this many powers of ten, either way
    focus: tuple[Tensor, float, int] | None = None  # one tensor, with its own scale and sign
    shift: tuple[Tensor, float] | None = None  # one tensor, moved this far once all are drawn
    size: tuple[str, int] | None = None  # one size, raised to this

    @property
    def mild(self) -> bool:
        """Whether values stay near or below 1."""
        own = self.focus[1] if self.focus else 0
        return max(self.vectors, self.matrices, own) * 10**self.spread <= 1


# The most telling first, since a costly model gets only the first few.
STYLES = (
    Style(),
    Style(4),
    Style(0.5, 0.5, sign=1),
    Style(20),
    Style(),
    Style(0.03, 0.5),
    Style(2.5, 2.5),
    Style(spread=1.3),
    Style(60, 0.5),
    Style(1.5, sign=-1),
    Style(12, 12),
    Style(8, sign=1),
)
_MENDS = (Style(), Style(0.5, 0.5, 1), Style(0.1, 0.1, 1), Style(4, 4, 1), Style(0.3, 0.3))


class Sampler:
    """A reproducible series of points for a model, and its values there.

    Each point meets the sizes' requirements and the assumptions, lies in the domain of every
    equation, and leaves no layer wholly dead, where it would hide all the gradients before it.
    """

    def __init__(self, scope: Scope, assumptions: Sequence[Assumption] = ()) -> None:
        self.scope = scope
        self.forward = Plan(scope.program)
        named = (*scope.tensors.values(), *needed(scope.program, scope.program))
        self.given = sorted({t for t in named if t not in scope.program}, key=lambda t: t.name)
        self.constraints = Constraints(scope, assumptions)
        self._shapes = list({tensor.axes for tensor in (*self.given, *scope.program)})
        self.traces: dict[tuple[int, Style], Trace] = {}  # of each point's forward pass
        self._sizes: dict[object, dict[str, int]] = {}
        self._points: dict[tuple[int, Style], Point | None] = {}
        self._oracles: dict[tuple[int, Style, int], Oracle] = {}

    @cached_property
    def plan(self) -> Plan:
        """The model's equations, and the gradient of each of its tensors."""
        program, objective = dict(self.scope.program), self.scope.objective
        for tensor in self.scope.tensors.values():
            if objective is not None and gradient_of(tensor) not in self.given:
                program.setdefault(gradient_of(tensor), Partial(entry(objective), entry(tensor)))
        return Plan(program)

    def point(self, seed: int, style: Style | None = None) -> Point | None:
        """The point of this number, or None if no valid one was found."""
        style = style or STYLES[seed % len(STYLES)]
        if (seed, style) not in self._points:
            point = Point(self.sizes(seed, style.size), {}, seed)
            oracle = Oracle(self.forward, point, 256)
            fill = self._shift if style.shift else self._settle
            found = fill(oracle, style, random.Random(seed))
            self.traces[seed, style] = oracle.history(self.scope.program)
            self._points[seed, style] = point if found else None
        return self._points[seed, style]

    def oracle(self, seed: int, style: Style, bits: int) -> Oracle | None:
        """The model's values and gradients at a point. They are kept for later claims."""
        point = self.point(seed, style)
        if point is None:
            return None
        return self._oracles.setdefault((seed, style, bits), Oracle(self.plan, point, bits))

    def sizes(self, seed: int, raised: tuple[str, int] | None = None) -> dict[str, int]:
        """Small sizes that meet the requirements: unequal and above 1, as far as possible."""
        seed %= 6
        if (seed, raised) not in self._sizes:
            rng = random.Random(seed)
            found: list[tuple[float, dict[str, int]]] = []
            for attempt in range(600):
                fixed = {BATCH.name: (2, 3, 2, 2, 4, 3)[seed]} | dict([raised] if raised else [])
                sizes = self._draw_sizes(rng, attempt, fixed)
                if (penalty := self._penalty(sizes)) is not None:
                    found.append((penalty, sizes))
                    if not penalty or (len(found) > 11 and min(f[0] for f in found) < 2):
                        break
                if len(found) > 40:
                    break
            if not found:
                raise ModelError("no small sizes meet the conditions that the equations set.")
            self._sizes[seed, raised] = min(found, key=lambda pair: pair[0])[1]
        return self._sizes[seed, raised]

    def _draw_sizes(
        self, rng: random.Random, attempt: int, fixed: dict[str, int]
    ) -> dict[str, int]:
        names = sorted(n for n, size in self.scope.sizes.items() if size not in self.scope.aliases)
        pool = [2, 3, 4, 5][: 4 if len(names) < 5 and attempt % 2 == 0 else 3 - attempt % 2]
        small = rng.sample(pool, len(pool)) + rng.choices(pool, k=len(names))
        sizes = dict(zip(rng.sample(names, len(names)), small, strict=False)) | fixed
        # Raise the sizes that a requirement or an axis of length 1 finds too small.
        gaps = [(r.right - r.left, 0) for r in self.scope.requirements if r.op == "<="]
        gaps += [(size, 2) for shape in self._shapes for size in shape if not size.is_Atom]
        for gap, least in sorted(set(gaps), key=str):
            gap = self.scope.resolved(gap)
            growing = sorted(size.name for size in gap.free_symbols if size != BATCH)
            for _ in range(60 if growing and not gap.has(BATCH) else 0):
                if evaluate_size(gap, sizes) >= least:
                    break
                rng.shuffle(growing)
                trials = (sizes | {name: 2 * sizes[name] + 8} for name in growing)
                name = max(
                    zip(growing, trials, strict=True), key=lambda t: evaluate_size(gap, t[1])
                )[0]
                sizes[name] += 1 + sizes[name] // 16
        if names and attempt > 20:
            sizes[rng.choice(names)] += rng.randrange(attempt // 8)
        for size, value in self.scope.aliases.items():
            number = evaluate_size(value, sizes)
            sizes[size.name] = int(number) if number.is_Integer else 0
        return sizes

    def _penalty(self, sizes: dict[str, int]) -> float | None:
        if min(sizes.values()) < 1 or not all(r.holds(sizes) for r in self.scope.requirements):
            return None
        point = Point(sizes, {})
        largest = max((math.prod(map(point.length, shape)) for shape in self._shapes), default=1)
        roomy = min(_ROOMY, 1500 / (1 + len(self.scope.program)))
        single = any(point.length(s) < 2 for shape in self._shapes for s in shape if s != 1)
        return 2 * single + max(0, math.log(largest / roomy)) / 4

    def _shift(self, oracle: Oracle, style: Style, rng: random.Random) -> bool:
        """Takes the values of the unshifted point, and moves one tensor in a fixed direction."""
        point, start = oracle.point, self.point(oracle.point.variant, replace(style, shift=None))
        if start is None or style.shift is None or style.shift[0] not in start.values:
            return False
        tensor, amount = style.shift
        point.values.update(start.values)
        point.values[tensor] = each(
            lambda x: x + Fraction(amount) * rng.choice((1, 2, 3, 4)) / 4, start.values[tensor]
        )
        if self._constrained([tensor]) and not self.constraints.impose(point, rng):
            return False
        return not any(_is_broken(oracle.value(defined)) for defined in self.forward.blocks)

    def _settle(self, oracle: Oracle, style: Style, rng: random.Random) -> bool:
        """Draws values, then draws again those behind each tensor that is undefined or dead."""
        point, tries = oracle.point, Counter[Tensor]()
        if not self._draw(point, self.given, style, rng):
            return False
        order = list(self.forward.blocks)
        place = 0
        while place < len(order):
            tensor = order[place]
            value = oracle.value(tensor)
            rows = value.reshape(point.samples if tensor.per_sample else 1, -1)
            broken = _is_broken(value)
            dead = rows.shape[1] > 1 and tries[tensor] < 8 and (rows == 0).all(axis=1).any()
            if not (broken or dead):
                place += 1
                continue
            tries[tensor] += 1
            if tries[tensor] > 40 or (broken and oracle.history([tensor]).reach > 100):
                # What is undefined only by rounding is defined again in higher precision.
                return tries[tensor] <= 40
            sources, mend = nearest_given(self.scope.program, [tensor]), style
            if broken:
                mend = style if tries[tensor] < 4 else rng.choice((replace(style, sign=1), *_MENDS))
                if tries[tensor] % 3 == 0:
                    behind = needed(self.scope.program, [tensor])
                    sources = [given for given in self.given if given in behind]
                elif sources:
                    sources = rng.sample(sources, rng.randint(1, len(sources)))
            if not self._draw(point, sources, mend, rng):
                return False
            changed = {*sources, *(self.constraints.given if self._constrained(sources) else ())}
            oracle.forget(changed)
            early = (
                k for k in range(place) if changed & set(tensors(self.scope.program[order[k]]))
            )
            place = next(early, place)
        return True

    def _constrained(self, sources: Iterable[Tensor]) -> bool:
        return not self.constraints.given.isdisjoint(sources)

    def _draw(
        self, point: Point, which: Sequence[Tensor], style: Style, rng: random.Random
    ) -> bool:
        for attempt in range(6):
            for tensor in which:
                point.values[tensor] = self._array(point, tensor, style, rng)
            if not self._constrained(which) or self.constraints.impose(point, rng):
                return True
            which, style = self.constraints.movable, _MENDS[(attempt + 1) % len(_MENDS)]
        return False

    def _array(self, point: Point, tensor: Tensor, style: Style, rng: random.Random) -> Array:
        shape = point.shape(tensor)
        if tensor in self.scope.index_inputs:
            limit = min(map(point.length, self.scope.index_inputs[tensor]))
            return np.array([rng.randrange(limit) for _ in range(math.prod(shape))]).reshape(shape)
        scale = style.vectors if tensor.per_sample or len(shape) < 2 else style.matrices

        sign = style.sign
        if style.focus and style.focus[0] == tensor:
            _, scale, sign = style.focus

        def number() -> Fraction:
            size = rng.uniform(0.1, 1.9) * scale * 10 ** rng.uniform(-style.spread, style.spread)
            return Fraction(f"{size:.3g}") * (sign or rng.choice((-1, 1)))

        return np.array([number() for _ in range(math.prod(shape))], dtype=object).reshape(shape)


def _is_broken(value: Array) -> bool:
    return bool(undefined(value).any() or (value == math.inf).any())


def nearest_given(program: Program, results: Iterable[Tensor]) -> list[Tensor]:
    """The given tensors that are fewest equations behind `results`."""
    level = set(results)
    seen = set(level)
    while level and level <= program.keys():
        level = {source for tensor in level for source in tensors(program[tensor])} - seen
        seen |= level
    return sorted(level - program.keys(), key=lambda tensor: tensor.name)
