"""What a back end receives for one numeric function, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..equations.atoms import Tensor
from ..equations.program import Program

# Takes an array for each of a task's `arguments`; returns a new one for each of its `results`.
# Every array has its tensor's `axes`, so a single sample comes as a batch of one. A kernel with
# the attribute `casts_inputs` gets per-sample arrays in their own type, to convert block by block.
Kernel = Callable[..., Sequence[Any]]
# The kernel for these named sizes (`BATCH` among them) and this float type; None leaves the work
# to NumPy. It is asked once for each combination of shapes and types.
Specialiser = Callable[[Mapping[str, int], Any], Kernel | None]


@dataclass(frozen=True, eq=False)
class Task:
    """Stable index equations, pruned to what `results` need.

    Arguments arrive checked and in the float type, apart from `integers`, which hold 64-bit
    integers that are in range. They may have any strides, and must not be written to.
    """

    name: str
    program: Program
    arguments: tuple[Tensor, ...]
    integers: frozenset[Tensor]
    results: tuple[Tensor, ...]
    # The task for the gradients by some arguments: it takes `arguments`, then each result's.
    pullback: Callable[[tuple[Tensor, ...]], "Task"] | None = None
