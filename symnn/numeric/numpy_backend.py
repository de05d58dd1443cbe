"""The NumPy back end: the array program, tuned, as code that `lambdify` makes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from . import batches, blocking, runtime
from .lowering import lower
from .printing import Code
from .task import Kernel, Specialiser, Task
from .tuning import tuned

HELPERS = {
    name: helper
    for module in (runtime, batches)
    for name, helper in vars(module).items()
    if getattr(helper, "__module__", None) == module.__name__ and not name.startswith("_")
}


def code_for(task: Task) -> Code:
    """The code of one function."""
    return Code(tuned(blocking.in_blocks(lower(task))), {"np": np, **HELPERS}, in_place=True)


def build(task: Task) -> Specialiser:
    """The same code serves all sizes and types."""
    code = code_for(task)
    # Stable forms overflow and underflow harmlessly, and a choice computes both its branches.
    quiet = np.errstate(all="ignore")(code.run)

    def specialise(sizes: Mapping[str, int], dtype: Any) -> Kernel:
        return partial(quiet, *code.bound(sizes, dtype))

    return specialise
