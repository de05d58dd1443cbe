"""Enough training to see a derivation learn, and plots of the result."""

from .fitting import DivergenceError, FitResult, fit
from .plots import plot_decision_regions, plot_losses

__all__ = ["DivergenceError", "FitResult", "fit", "plot_decision_regions", "plot_losses"]
