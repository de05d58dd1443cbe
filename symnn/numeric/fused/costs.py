"""Estimates a schedule's work, to choose its panel and threads, or to leave it to NumPy.

Work is counted in vector instructions, of which a core does about eight in a nanosecond.
"""

import math
from collections.abc import Iterable, Sequence

import sympy

from ...equations.atoms import Tensor
from ...equations.nodes import Delta
from .analysis import Declined, Sizes, scattered, sharing, sums_samples, within_sample
from .machine import Machine
from .schedule import Nest, Schedule, Stage

_WORK_PER_THREAD = 600_000  # from about here, one more thread repays its start
_THREAD_START = 100_000  # what the calling thread spends on each of the others
_NUMPY_CALL = 15_000  # NumPy's overhead for what one nest does
_NUMPY_SLOWNESS = 2  # on long arrays, against a kernel with full lanes
_LONG_CALL = 20_000_000  # long enough for BLAS to use every core
_WIDE_LAYER = 600_000  # weights
_FOLD = 8  # adding one vector of another thread's totals
# How much slower a matrix product is with a panel of 1, 2, ... vectors: its tiles load more.
_NARROW_PANEL = (0.6, 0.15, 0.03, 0.0)
# How much slower each further vector makes a sum that can fill a tile without it.
_WIDE_PANEL = 0.3


class Costs:
    """The work of a schedule for one vector of samples, which holds `width` of them."""

    def __init__(
        self,
        schedule: Schedule,
        sizes: Sizes,
        moved: Sequence[Tensor],
        machine: Machine,
        width: int,
    ) -> None:
        """`moved` are the arguments and results."""
        self.sizes, self.machine, self.width = sizes, machine, width
        nests = _nests(schedule.sweep)
        self.work = sum(map(self._work, nests))
        self.numpy_overhead = _NUMPY_CALL * sum(
            len(stage.nests) * (sizes(stage.nests[0].first.shape[0]) if stage.step else 1)
            for stage in schedule.sweep
        )
        self.moved = sum(sizes.entries(tensor) for tensor in moved if tensor.per_sample)
        self.largest = max((sizes.entries(t) for t in moved if not t.per_sample), default=0)
        self.totals = sum(sizes.entries(n.first) for n in nests if sums_samples(n.lead))
        # The share of the work that is in per-sample sums with 0, 1 and 2 indices to tile.
        self.shares = [0.0] * 3
        for stage in schedule.sweep:
            for nest in (nest for nest in stage.nests if nest.first.per_sample):
                self.shares[self._tiled(nest, bool(stage.step))] += self._work(nest) / self.work
        shared = _nests([*schedule.prepare, *schedule.finish])
        self.shared_products = sum(self._work(nest) for nest in shared if self._tiled(nest, False))
        for nest in schedule.nests():
            factors = sympy.Mul.make_args(scattered(nest.lead)[1]) if nest.reduces else ()
            if any(isinstance(f, Delta) for f in factors) and self._work(nest) > _NUMPY_CALL:
                raise Declined("most terms of a sum would be 0")

    def _work(self, nest: Nest) -> int:
        places = scattered(nest.lead)[0]
        entries = self.sizes.volume(index for index in nest.first.indices if index not in places)
        return entries * max(sum(map(self.sizes.work, nest.equations.values())), 1)

    def _tiled(self, nest: Nest, stepped: bool) -> int:
        if not nest.reduces:
            return 0
        indices = within_sample(nest.first.indices)[stepped:]
        return len(sharing(self.sizes, indices, nest.lead.body))

    def choose(self, samples: int, cores: int) -> tuple[int, int]:
        """How many vectors wide a panel should be, and how many threads should share the batch."""
        vectors = math.ceil(samples / self.width)
        work, overhead = vectors * self.work, self.numpy_overhead
        plain, thin, square = self.shares
        # With a few samples, BLAS is no better off than we are on a product with weights.
        exposed = 1 if samples == 1 else plain + square
        if work * exposed * (1 - _NUMPY_SLOWNESS * samples / self.width) > overhead:
            raise Declined("so few samples of this size leave most lanes empty")
        if self.work < 2.2 * self.moved and vectors * self.moved > overhead:
            raise Declined("there is less to compute than to transpose")
        if self.shared_products > work / 4 + overhead:
            raise Declined("products of parameters are most of the work")
        wide = self.largest >= _WIDE_LAYER
        if wide and samples >= 256 and not self.machine.avx512:
            raise Declined("BLAS is faster for products this large")
        each_thread = _THREAD_START + _FOLD * self.totals / self.width
        limits = (cores, vectors, work // _WORK_PER_THREAD, math.isqrt(int(work / each_thread)))
        threads = max(1, min(limits))
        long = work > _LONG_CALL and self.largest > _WIDE_LAYER / 10
        if (wide and 2 * threads <= cores) or (long and 3 * threads <= cores):
            raise Declined("BLAS can keep more cores busy")

        def time(panel: int) -> float:
            slower = thin * _NARROW_PANEL[panel - 1] + square * _WIDE_PANEL * panel
            return math.ceil(vectors / panel / threads) * panel * (1 + slower)

        panel = min(range(self.machine.most_vectors, 0, -1), key=time)
        return panel, min(threads, math.ceil(vectors / panel))


def _nests(stages: Iterable[Stage]) -> list[Nest]:
    return [nest for stage in stages for nest in stage.nests]
