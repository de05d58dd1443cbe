"""Runs a function of independent samples over a large batch, in blocks that fit in the cache.

A standalone module gets a copy of this, and runs it on one thread.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .threads import lane_count, share_out

BLOCK_BYTES = 1 << 20  # of one array of each shape


def in_blocks(
    part: Callable[..., Sequence[Any]],
    count: int,
    fixed: Sequence[Any],
    arrays: Sequence[Any],
    totals: int,
    width: int,
    weights: int,
    dtype: Any,
) -> Sequence[Any]:
    """`part(count, *fixed, *arrays)`, whose first `totals` results are sums over the samples.

    A sample has about `width` numbers, and each block reads or writes about `weights` more.
    """
    if count * width * dtype.itemsize <= BLOCK_BYTES:
        return part(count, *fixed, *arrays)
    rows = max(1, BLOCK_BYTES // (width * dtype.itemsize), 2 * weights // width)
    if count <= rows:
        return part(count, *fixed, *arrays)
    lanes = min(lane_count(), -(-count // rows))
    each = -(-count // (rows * lanes))
    blocks = min(each * lanes, count)
    joined: dict[int, Any] = {}
    buffer_size = np.getbufsize()

    def work(lane: int) -> list[Any]:
        """Each lane has its own blocks, so the sums come out the same on every run."""
        sums: list[Any] = []
        with np.errstate(all="ignore"):
            np.setbufsize(buffer_size)
            for block in range(lane, blocks, lanes):
                start, stop = count * block // blocks, count * (block + 1) // blocks
                results = part(stop - start, *fixed, *[a[start:stop] for a in arrays])
                sums = _added(sums, results[:totals])
                for place, piece in enumerate(results[totals:]):
                    if place not in joined:
                        joined.setdefault(place, np.empty((count, *piece.shape[1:]), dtype))
                    joined[place][start:stop] = piece
        return sums

    sums: list[Any] = []
    for more in share_out(work, lanes):
        sums = _added(sums, more)
    return [*sums, *(joined[place] for place in range(len(joined)))]


def _added(sums: list[Any], more: Sequence[Any]) -> list[Any]:
    for place, term in enumerate(more if sums else ()):
        sums[place] += term
    return sums or list(more)
