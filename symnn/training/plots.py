"""Loss curves and decision regions. Each plot returns the matplotlib axes that it is drawn on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..equations.errors import ArgumentError, optional_module
from ..model import Model
from .fitting import FitResult

_GRID = 300


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    return optional_module("matplotlib.pyplot", extra="plot").subplots(layout="constrained")[1]


def plot_losses(result: FitResult, ax: Any = None, **style: Any) -> Any:
    """The loss against the epoch, on a logarithmic scale if it stays above 0."""
    ax = _axes(ax)
    ax.plot(result.losses, **style)
    ax.set(xlabel="epoch", ylabel="loss", yscale="log" if min(result.losses) > 0 else "linear")
    return ax


def plot_decision_regions(
    model: Model, params: Mapping[str, Any], x: Any, y: Any = None, ax: Any = None
) -> Any:
    """The label that `predict` gives at each point of the plane, under the samples `x`."""
    x = np.asarray(x)
    if x.ndim != 2 or x.shape[1] != 2 or not len(x):
        raise ArgumentError(
            f"decision regions need samples of two features; x has shape {x.shape}."
        )
    margin = np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1) / 10
    across, up = np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, _GRID).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    regions = model.compile().predict(params, points)
    if model.spec.predict == "identity" or regions.ndim != 1:
        raise ArgumentError(
            "decision regions need one label a sample: binary, multiclass or ordinal."
        )
    given = regions[:0] if y is None else np.asarray(y).ravel()
    if y is not None and len(given) != len(x):
        raise ArgumentError(
            f"y must hold one label for each of {len(x)} samples, got {np.shape(y)}."
        )
    labels, codes = np.unique(np.concatenate([regions, given]), return_inverse=True)
    many = len(labels) > 10
    colours = {"cmap": "turbo" if many else "tab10", "vmin": 0, "vmax": max(len(labels) - 1, 9)}
    ax = _axes(ax)
    ax.pcolormesh(across, up, codes[: len(points)].reshape(_GRID, _GRID), alpha=0.3, **colours)
    if y is None:
        ax.scatter(*x.T, color="black", edgecolors="white")
    else:
        dots = ax.scatter(*x.T, c=codes[len(points) :], edgecolors="white", **colours)
        shown = labels[np.unique(codes[len(points) :])]
        ax.legend(dots.legend_elements(num=None)[0], list(map(str, shown)), loc="upper right")
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    return ax
