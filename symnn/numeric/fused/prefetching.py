"""Fetches memory ahead of time, from inside loops that are busy multiplying."""

import math
from collections.abc import Callable, Sequence

from sympy import Expr

from ...equations.atoms import Index
from ...equations.binders import accesses
from ...equations.traversal import tensors
from .evaluation import Point, Routine
from .ir import Variable
from .schedule import Nest
from .storage import LINE

_ROWS_AHEAD = 16
_CACHED_MATRIX = 2**17  # bytes


def columns(routine: Routine, term: Expr, indices: Sequence[Index], point: Point) -> None:
    """The processor does not foresee a walk down the columns of a large matrix."""
    code, itemsize = routine.code, routine.code.module.dtype.itemsize
    for access in accesses(term):
        buffer = routine.storage.buffers[access.tensor]
        large = routine.sizes.entries(access.tensor) * itemsize > _CACHED_MATRIX
        if large and buffer.lanes == 1 and indices and indices[-1] in access.subscripts[:-1]:
            stride = buffer.strides[access.subscripts.index(indices[-1])]
            ahead = _ROWS_AHEAD * stride + LINE // 2 // itemsize
            code.prefetch(code.at(routine.address(buffer, access, point), ahead))


def next_panel(routine: Routine, nest: Nest) -> Callable[[int], None]:
    """A step for the innermost loop of a sum over an input, given how many entries it works on.

    Together the steps fetch the input's next panel, which would otherwise be waited for.
    """
    code, storage, sizes = routine.code, routine.storage, routine.sizes
    terms = sizes.entries(nest.first) * sizes.volume(nest.lead.bound)
    streams = []
    for tensor in tensors(nest.lead):
        rows = storage.rows.get(tensor)
        length = sizes.entries(tensor) * storage.panel * code.module.dtype.itemsize
        if (
            rows
            and rows.area == "arguments"
            and 32 * LINE <= length
            and terms < length < 32 * terms
        ):
            streams.append((Variable(code.at(routine.given(rows), length, "i8")), length))

    def step(entries: int) -> None:
        for cursor, length in streams:
            stride, position = math.ceil(length * entries / terms), cursor.get()
            for offset in range(0, stride, LINE):
                code.prefetch(code.at(position, offset, "i8"))
            cursor.set(code.at(position, stride, "i8"))

    return step
