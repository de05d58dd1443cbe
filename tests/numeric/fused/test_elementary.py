"""The vector forms of the elementary functions, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

from symnn.equations.atoms import BATCH, Tensor
from symnn.equations.nodes import Function, entry
from symnn.numeric.fused import backend
from symnn.numeric.task import Task

NAMES = ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "cosh", "erf", "erfc")
EXACT = {name: getattr(mp, name) for name in NAMES} | {"slope": lambda u: mp.sech(u) ** 2}
UNBOUNDED = ("sin", "cos", "log", "log1p")
ULPS = 8


def evaluate(points):
    """Each function at these points."""
    x = Tensor("x", (), True)
    bodies = {name: Function.named(name)(entry(x)) for name in NAMES}
    bodies["slope"] = bodies["cosh"] ** -2
    program = {Tensor(name, (), True): body for name, body in bodies.items()}
    specialise = backend.build(Task("test", program, (x,), frozenset(), tuple(program)))
    kernel = specialise({BATCH.name: len(points)}, points.dtype)
    return dict(zip(bodies, kernel(points), strict=True))


def exact(name, point):
    if name in ("log", "log1p") and point <= (0 if name == "log" else -1):
        return np.nan if point < (0 if name == "log" else -1) else -np.inf
    # mpmath is slow or fails far out, where these have long been constant in floats.
    bounded = point if name in UNBOUNDED else np.clip(point, -2e3, 2e3)
    return float(EXACT[name](bounded))


@pytest.mark.parametrize("machine", ["host", "avx2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accuracy_and_special_values(dtype, machine, registers):
    registers(machine)
    info, random = np.finfo(dtype), np.random.default_rng(0)
    ends = np.log([float(info.smallest_subnormal), float(info.smallest_normal), float(info.max)])
    sizes = [
        np.exp(random.uniform(ends[0], ends[2], 150)),
        np.exp(random.uniform(-8, 30, 150)),
        random.uniform(0, 3, 150),
        random.uniform(0, 28, 100),
        np.pi / 2 * random.integers(1, 15_000, 50),
        1 + random.normal(0, 1e-4, 20),
        *(abs(end) + np.linspace(-1, 1, 11) for end in ends),
        [0, 1, info.max, info.smallest_subnormal],
    ]
    points = np.concatenate(sizes).astype(dtype)
    points = np.concatenate([points, -points])
    special = np.array([np.inf, -np.inf, np.nan], dtype)
    for name, values in evaluate(np.concatenate([points, special])).items():
        with np.errstate(all="ignore"), mp.workdps(30):
            wanted = np.array([exact(name, float(point)) for point in points])
            wanted[abs(wanted) > float(info.max)] *= np.inf
        tolerances = ULPS * float(info.eps), 4 * float(info.smallest_subnormal)
        np.testing.assert_allclose(values[:-3], wanted, *tolerances, err_msg=name)
        limits = [exact(name, sign * 1e308) for sign in (1, -1)]
        if name in UNBOUNDED:
            limits = [np.inf if "log" in name else np.nan, np.nan]
        np.testing.assert_array_equal(values[-3:], [*limits, np.nan], err_msg=name)
