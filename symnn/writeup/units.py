"""Draws a feed-forward network unit by unit."""

from collections.abc import Sequence
from dataclasses import dataclass

from .document import Figure, Mark, Stroke, Text

DOTS = r"\vdots"
_STEP, _COLUMNS = 1.02, 6


@dataclass(frozen=True)
class Column:
    """A layer: its units' labels (`DOTS` stands for many), and the weights that lead to it."""

    units: tuple[str, ...]
    weights: str
    has_bias_unit: bool


def units_figure(columns: Sequence[Column], caption: Text) -> Figure:
    """The layers from left to right. A deep network's middle layers become dots."""
    shown: list[Column | None] = list(columns)
    if len(shown) > _COLUMNS:
        shown[3:-2] = [None]
    pitch = min(3.0, 11.0 / (len(shown) - 1))
    rows = max(len(column.units) + column.has_bias_unit for column in shown if column)
    figure = Figure(pitch * (len(shown) - 1) + 1.0, rows * _STEP + 0.55, caption)
    senders: list[Mark] = []
    for place, column in enumerate(shown):
        x, middle = 0.5 + place * pitch, rows * _STEP / 2
        if column is None:
            figure.marks.append(Mark("plain", x, middle, r"\cdots"))
            senders = []
            continue
        style = "input" if place == 0 else "output" if place == len(shown) - 1 else "unit"
        labels = [("bias", "1")] * column.has_bias_unit
        labels += [("plain" if label == DOTS else style, label) for label in column.units]
        marks = [
            Mark(kind, x, middle + (row - (len(labels) - 1) / 2) * _STEP, label, 0.86, 0.86)
            for row, (kind, label) in enumerate(labels)
        ]
        figure.strokes += [
            Stroke("edge", ((start.x, start.y), (end.x, end.y)))
            for start in senders
            for end in marks
            if end.style == style
        ]
        if senders:
            figure.marks.append(Mark("plain", x - pitch / 2, rows * _STEP + 0.25, column.weights))
        figure.marks += marks
        senders = [mark for mark in marks if mark.style != "plain"]
    return figure
