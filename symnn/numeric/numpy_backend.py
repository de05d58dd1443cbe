"""The NumPy back end: the array program, tuned, as code that `lambdify` makes."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from ..equations.atoms import BATCH
from . import batches, blocking, products, runtime, windows
from .graph import FLOAT_TYPE, Node
from .lowering import lower
from .ordering import are_cheap, lengths
from .printing import Code
from .task import Kernel, Specialiser, Task
from .terms import Terms
from .tuning import buffer_size, tuned

HELPERS = {
    name: helper
    for module in (runtime, products, windows, batches)
    for name, helper in vars(module).items()
    if getattr(helper, "__module__", None) == module.__name__ and not name.startswith("_")
}

# Once glibc has freed a block this large, it keeps smaller ones. Otherwise each call's arrays go
# back to the system, and faulting their pages in again can take as long as the arithmetic.
np.empty(1 << 24, np.uint8)


def code_for(task: Task, terms: Terms | None = None) -> Code:
    """The code of one function."""
    function = lower(task, terms).rewritten(lambda node: node, _cast_if_input)
    return Code(tuned(blocking.in_blocks(function)), {"np": np, **HELPERS}, in_place=True)


def _cast_if_input(node: Node) -> Node:
    """Pixels that come as bytes become floats a block at a time."""
    if node.kind == "f" and BATCH in node.shape:
        return Node("floats", (node, FLOAT_TYPE), node.shape, name=node.name, order=node.order)
    return node


def build(task: Task) -> Specialiser:
    """The same code serves all sizes and types, unless they make another order of products pay."""
    terms = Terms()
    usual, choices = code_for(task, terms), terms.choices

    @cache
    def reordered(*sizes: tuple[str, int]) -> Code:
        return code_for(task, Terms(lengths(dict(sizes))))

    def specialise(sizes: Mapping[str, int], dtype: Any) -> Kernel:
        code, length = usual, lengths(sizes)
        if not are_cheap(choices, length):
            code = reordered(*((name, 1 << size.bit_length() - 1) for name, size in sizes.items()))
        # Stable forms overflow and underflow harmlessly, and a choice computes both its branches.
        kernel = partial(np.errstate(all="ignore")(code.run), *code.bound(sizes, dtype))
        if size := buffer_size(code.function, length):
            kernel = partial(_with_buffers, size, kernel)
        vars(kernel)["casts_inputs"] = True
        return kernel

    return specialise


@np.errstate()  # puts the size back
def _with_buffers(size: int, kernel: Kernel, *arrays: Any) -> Any:
    np.setbufsize(size)
    return kernel(*arrays)
