"""Moves a point onto a model's assumptions by Newton's method, whatever their form."""

import random
from collections.abc import Sequence
from fractions import Fraction

import gmpy2
import numpy as np

from ..equations.atoms import SAMPLE, Tensor
from ..equations.binders import free_indices, substitute
from ..equations.nodes import COMPARISONS, Access, Partial
from ..equations.program import needed
from ..equations.scope import Scope
from ..equations.system import Assumption
from .oracle import Oracle, Plan, Point
from .precise import Array, each, finite, least_step, precise

_BITS = 256
_EXACT_BITS = 6000  # an equality holds to this many, if it cannot hold exactly
_ROUNDS = 40
_STALLS = 6


class Constraints:
    """Assumptions as tensors that must be zero or positive, with their slopes."""

    def __init__(self, scope: Scope, assumptions: Sequence[Assumption]) -> None:
        program = dict(scope.program)
        self.ops: dict[Tensor, str] = {}  # each is `0 op tensor`
        for place, stated in enumerate(assumptions):
            gap = stated.left - stated.right if ">" in stated.op else stated.right - stated.left
            sizes = [index.size for index in stated.indices]
            tensor = Tensor(f"(assumption {place})", sizes, SAMPLE in free_indices(gap))
            own = tensor.indices[tensor.per_sample :]
            program[tensor] = substitute(gap, dict(zip(stated.indices, own, strict=True)))
            self.ops[tensor] = stated.op.replace(">", "<")
        self.given = needed(program, self.ops) - program.keys()
        self.movable = sorted(self.given - scope.index_inputs.keys(), key=lambda t: t.name)
        self.slopes: dict[tuple[Tensor, Tensor], Tensor] = {}
        for gap in self.ops:
            for source in self.movable:
                slope = Tensor(f"({gap.name}, {source.name})", gap.axes + source.axes, False)
                first, second = slope.indices[: len(gap.axes)], slope.indices[len(gap.axes) :]
                program[slope] = Partial(Access(gap, *first), Access(source, *second))
                self.slopes[gap, source] = slope
        self.plan = Plan(program)

    def impose(self, point: Point, rng: random.Random) -> bool:
        """Changes the point's values until all the assumptions hold; False if that fails."""
        bits, best, stalls = _BITS, gmpy2.inf(), 0
        for attempt in range(_ROUNDS if self.movable else 0):
            oracle = Oracle(self.plan, point, bits)
            with gmpy2.context(precision=bits):
                rows, misses, noise = [], [], gmpy2.exp2(32 - bits)
                for gap, op in self.ops.items():
                    values = oracle.value(gap).ravel()
                    if not finite(values).all():
                        return False
                    for place, value in enumerate(values):
                        if op == "==":
                            rows.append((gap, place))
                            misses.append(value)
                        elif not COMPARISONS[op](0, value if abs(value) > noise else 0):
                            # A broken inequality is aimed a little inside its bound.
                            slack = Fraction(rng.randint(5, 95), 100 << attempt // 3)
                            rows.append((gap, place))
                            misses.append(value - precise(slack).item())
                worst = max(map(abs, misses), default=0)
                if worst <= noise and (bits >= _EXACT_BITS or self._short(point)):
                    return True
                if worst <= noise:
                    bits = min(2 * bits, _EXACT_BITS)
                    continue
                stalls, best = stalls + (worst > best * 3 / 4), min(best, worst)
                if stalls > _STALLS:
                    return False
                self._step(oracle, rows, np.array(misses))
        return not self.movable

    def _short(self, point: Point) -> bool:
        """Whether all values are short fractions, so that an equality that holds is exact."""
        return all(x.denominator < 10**15 for t in self.movable for x in point.values[t].flat)

    def _step(self, oracle: Oracle, rows: Sequence[tuple[Tensor, int]], misses: Array) -> None:
        values, bits = oracle.point.values, oracle.bits

        def slopes(gap: Tensor, source: Tensor) -> Array:
            return oracle.value(self.slopes[gap, source]).reshape(-1, values[source].size)

        whole = {g: np.hstack([slopes(g, source) for source in self.movable]) for g in self.ops}
        jacobian = np.array([whole[gap][place] for gap, place in rows])
        step = least_step(jacobian, misses, gmpy2.exp2(-bits // 4))

        def fraction(number: gmpy2.mpfr) -> Fraction:
            exact = Fraction(*map(int, number.as_integer_ratio()))
            short = Fraction(float(number)).limit_denominator(10**7)
            return short if abs(exact - short) * 2 ** (bits - 32) < 1 else exact

        if finite(step).all() and np.abs(step).max() < 1e100:
            for source in self.movable:
                mine, step = np.split(step, [values[source].size])
                moved = precise(values[source]) - mine.reshape(values[source].shape)
                values[source] = each(fraction, moved)
