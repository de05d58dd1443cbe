"""Plots a scalar function beside its derivative."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sympy import Expr

from ..equations.atoms import Tensor, size_symbol
from ..equations.nodes import entry
from ..equations.traversal import fill
from ..numeric.evaluation import evaluate
from .document import Figure, Mark, Stroke, Text

Curve = NDArray[np.float64]
_WIDE, _HIGH, _LEFT, _TOP, _PITCH = 4.4, 2.3, 1.0, 0.6, 5.9
_REACHES = (4.0, 2.0, 1.0, 0.4, 0.2, 0.04)  # the widest in which the turns can be seen is used
_POINTS = 120  # even, so that no point falls on a kink at 0


def plot_figure(
    formulas: Sequence[Expr], labels: Sequence[str], variable: str, caption: Text
) -> Figure:
    """`formulas` are the function and its derivative, in one placeholder."""
    points = np.outer(_REACHES, np.linspace(-1, 1, _POINTS))
    argument = Tensor("u", map(size_symbol, "RP"), per_sample=False)
    program = {
        Tensor(f"f{order}", argument.shape, per_sample=False): fill(formula, (entry(argument),))
        for order, formula in enumerate(formulas)
    }
    sizes = {"R": len(_REACHES), "P": _POINTS}
    curves = evaluate(program, {argument: points}, list(program), sizes)
    turns = np.count_nonzero(np.diff(curves[1] > 0), axis=1)
    row = int(np.argmax(turns <= max(6, turns.min())))
    reach, values = _REACHES[row], [curve[row] for curve in curves]
    figure = Figure(2 * _PITCH, _TOP + _HIGH + 0.55, caption)
    for place, (style, curve, label) in enumerate(
        zip(("curve", "slope"), values, labels, strict=True)
    ):
        left = _LEFT + place * _PITCH
        figure.marks.append(Mark("plain", left + _WIDE / 2, 0.25, label))
        for share, tick in ((0.0, f"{-reach:g}"), (0.5, "0"), (1.0, f"{reach:g}")):
            figure.marks.append(Mark("plain", left + share * _WIDE, _TOP + _HIGH + 0.3, tick))
        figure.marks.append(Mark("plain", left + _WIDE * 0.75, _TOP + _HIGH + 0.3, variable))
        _panel(figure, left, style, curve)
    return figure


def _panel(figure: Figure, left: float, style: str, curve: Curve) -> None:
    seen = np.abs(curve) < 1e4
    low, high = (_rounded(end) for end in (curve[seen].min(initial=0), curve[seen].max(initial=0)))
    high += high == low

    def height(value: float) -> float:
        return float(_TOP + _HIGH * (high - value) / (high - low))

    middle = left + _WIDE / 2
    figure.strokes.append(Stroke("axis", ((left, height(0)), (left + _WIDE, height(0)))))
    figure.strokes.append(Stroke("axis", ((middle, _TOP), (middle, _TOP + _HIGH))))
    for end in (low, high):
        figure.strokes.append(Stroke("axis", ((left - 0.1, height(end)), (left, height(end)))))
        tick = f"{end:g}"
        figure.marks.append(Mark("plain", left - 0.2 - 0.09 * len(tick), height(end), tick))
    jumps = np.abs(np.diff(np.where(seen, curve, 0))) > 0.3 * (high - low)
    xs = np.linspace(left, left + _WIDE, len(curve))
    for run in np.split(np.arange(len(curve)), np.flatnonzero(jumps | ~seen[1:] | ~seen[:-1]) + 1):
        if len(run) > 1:
            figure.strokes.append(
                Stroke(style, tuple((float(xs[k]), height(curve[k])) for k in run))
            )


def _rounded(end: float) -> float:
    """The nearest round number at or beyond `end`, away from 0."""
    if abs(end) < 1e-3:
        return 0.0
    unit = 10.0 ** np.floor(np.log10(abs(end))) / 4
    return float(
        np.sign(end)
        * min(m for m in (4, 6, 8, 10, 12, 16, 20, 24, 32, 40) if m * unit >= abs(end))
        * unit
    )
