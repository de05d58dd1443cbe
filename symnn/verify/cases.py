"""Arrays on which to try a user's function: ordinary ones first, then large ones."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from ..equations.atoms import Tensor
from ..equations.program import needed
from ..equations.system import System, assumptions
from .oracle import Point, floats
from .points import Sampler, Style
from .precise import Array, each

_ORDINARY = (
    Style(1, 0.5),
    Style(0.5, 0.5),
    Style(1, 0.5),
    Style(0.5, 0.5, 1),
    Style(),
    Style(4),
    Style(12),
)
_LARGE = (Style(100), Style(1000), Style(1000), Style(1000, sign=-1))
_LOOSEST = 0.05


@dataclass(frozen=True)
class Case:
    """Arrays by name, and the relative error that float32 code may make on them."""

    arrays: Mapping[str, Array]
    sizes: Mapping[str, int]
    tolerance: float
    large: bool  # whether only overflow counts here
    constrained: frozenset[str]  # the arrays that assumptions speak of

    def jittered(self, amount: float, seed: int, free_only: bool = False) -> "Case":
        """The same, with each float changed by up to this relative amount."""
        rng = np.random.default_rng(seed)
        arrays = {
            name: np.asarray(array * (1 + amount * rng.uniform(-1, 1, array.shape)))
            if array.dtype == float and not (free_only and name in self.constrained)
            else array
            for name, array in self.arrays.items()
        }
        return replace(self, arrays=arrays)


def _case(sampler: Sampler, point: Point, reach: float, style: Style) -> Case:
    arrays = {t.name: v if v.dtype == int else floats(v) for t, v in point.values.items()}
    # Plain code loses as many bits as an exponential is far from 1: think of log(1 - p).
    tolerance = min(_LOOSEST, 3e-5 + 2.0 ** (min(reach, 30) - 22))
    constrained = frozenset(tensor.name for tensor in sampler.constraints.given)
    return Case(arrays, point.sizes, tolerance, style in _LARGE, constrained)


def _sampler(system: System) -> Sampler:
    """A classifier's targets stay between 0 and 1, since frameworks' losses refuse others."""
    stated = list(system.assumptions)
    if system.spec.predict not in (None, "identity"):
        read = needed(system.program, [system.output])
        for target in (tensor for tensor in system.inputs if tensor not in read):
            stated += assumptions(system.scope.copy(), f"0 <= {target.name} <= 1")
    return Sampler(system.scope, stated)


def small_cases(system: System) -> Iterator[Case]:
    """Cases from the oracle's points, for a model whose sizes are small or named."""
    sampler = _sampler(system)
    for seed, style in enumerate((*_ORDINARY, *_LARGE), start=1):  # the first has 3 samples
        if (point := sampler.point(seed, style)) is not None:
            trace = sampler.traces[seed, style]
            yield _case(
                sampler, point, 30 if trace.beyond and not style.mild else trace.reach, style
            )


def declared_cases(system: System) -> Iterator[Case]:
    """Cases at the declared sizes, which are too large for the oracle."""
    sampler = _sampler(system)
    for seed, style in enumerate((_ORDINARY[0], _ORDINARY[3], _LARGE[1], _ORDINARY[-1])):
        point, rng = Point(sampler.sizes(seed), {}), np.random.default_rng(seed)
        for tensor in sampler.given:
            point.values[tensor] = _drawn(system, tensor, point, style, rng)
        for tensor in sampler.constraints.movable:
            point.values[tensor] = each(lambda x: Fraction(f"{x:.3g}"), point.values[tensor])
        if sampler.constraints.impose(point, random.Random(seed)):
            yield _case(sampler, point, 9 if style.mild else 30, style)


def _drawn(
    system: System, tensor: Tensor, point: Point, style: Style, rng: np.random.Generator
) -> Array:
    shape = point.shape(tensor)
    if tensor in system.scope.index_inputs:
        return rng.integers(min(map(point.length, system.scope.index_inputs[tensor])), size=shape)
    fan_in = 1 if tensor.per_sample or len(shape) < 2 else np.prod(shape[1:])
    scale = (
        style.vectors if fan_in == 1 else style.matrices / (fan_in if style.sign else fan_in**0.5)
    )
    signs = style.sign or rng.choice([-1, 1], size=shape)
    return np.asarray(rng.uniform(0.1, 1.9, size=shape) * signs * scale)
