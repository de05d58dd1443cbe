"""Points that chance would miss: just beside a threshold, and at sizes past a number in a test.

Without them `(z < 5.9)` passes for `(z < 6)`, and `(j < 8)` for 1.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr, preorder_traversal

from ..equations.atoms import Constant, Index, Tensor
from ..equations.errors import LimitError
from ..equations.functions import maximum, minimum
from ..equations.nodes import Apply, Compare, Delta, Inside
from ..equations.sizes import is_size
from ..equations.traversal import tensors
from .points import STYLES, Style
from .precise import Array
from .shrinking import declared_text

_LARGEST_SIZE = 130
_WIDE = (Style(1, 0.3), Style(0.5, 0.1, 1))  # the second leaves no rectified unit at 0
_USUAL_SIZE = 5  # the most that is drawn
_CLAMPS = (maximum, minimum)
_STEPS = 12
_FIRST_STEP = 0.01
_BESIDE = (1e-4, -1e-4, 1e-13, -1e-13)  # the first two make a counterexample easier to read


def beside_threshold(
    margins: Callable[[Style], Array | None], sources: Iterable[Tensor]
) -> Iterator[Style]:
    """Styles that put one entry of a comparison just either side of a tie.

    `margins` gives the gap between its sides. One of `sources` is shifted until a gap closes.
    """
    for source in sources:

        def shifted(amount: float, source: Tensor = source) -> Style:
            return replace(STYLES[0], shift=(source, amount)) if amount else STYLES[0]

        if (tie := _root(lambda amount: margins(shifted(amount)))) is not None:
            yield from (shifted(tie + step * max(1, abs(tie))) for step in _BESIDE)
            return


def _root(values: Callable[[float], Array | None]) -> float | None:
    """Where one of the values is 0, by the secant method, going for the nearest at each step."""
    last, at = 0.0, _FIRST_STEP
    before = values(last)
    for _ in range(_STEPS):
        if before is None or (now := values(at)) is None:
            return None
        with np.errstate(all="ignore"):
            steps = np.ravel(now * (at - last) / (before - now))
        step = float(min(steps[np.isfinite(steps)], key=abs, default=math.inf))
        if abs(step) > 1e6:
            return None
        if abs(step) < 1e-14 * max(1, abs(at)):
            return at + step
        last, at, before = at, at + step, now
    return None


def past_numbers(nodes: Iterable[Expr]) -> Iterator[Style]:
    """Styles with sizes so large that each test of indices or sizes in `nodes` can go both ways."""
    found = set()
    for number, size in (bound for node in nodes for bound in _bounds(node)):
        declared = declared_text(size.name)
        most = math.inf if declared == size.name else int(declared)
        if 3 < number < most:
            found.add((size.name, int(min(number + 2, most))))
    for name, size in sorted(found):
        if size > _LARGEST_SIZE:
            raise LimitError(f"testing it needs a size of {size}.")
        yield from (replace(style, size=(name, size)) for style in _WIDE)


def _bounds(node: Expr) -> Iterator[tuple[int, sympy.Symbol]]:
    """Pairs of a number and a size that must exceed it, if `node` tests indices or sizes."""
    if isinstance(node, Inside) and isinstance(node.args[0], Index):  # as in sum(x[k], k < 8)
        parts = [node.args[0].size, *node.args[1].free_symbols]
    elif isinstance(node, Compare | Delta) or (
        isinstance(node, Apply) and node.function in _CLAMPS
    ):
        parts = (
            [] if tensors(node) else [p for p in preorder_traversal(node) if isinstance(p, Expr)]
        )
    else:
        return
    ranges = {part.size for part in parts if isinstance(part, Index)}
    names = {name for part in (*parts, *ranges) if is_size(part) for name in part.free_symbols}
    for part in (part.value if isinstance(part, Constant) else part for part in parts):
        if part.is_Rational:
            yield from ((int(abs(part)), name) for name in names)
        elif is_size(part):  # as in j < 4 * K
            usual = part.xreplace(dict.fromkeys(part.free_symbols, sympy.Integer(_USUAL_SIZE)))
            yield from ((int(abs(usual)), name) for name in (names & ranges) - part.free_symbols)
