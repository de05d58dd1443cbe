"""Turns other libraries' networks into a model and a copy of their parameters."""

from .pytorch import from_torch
from .scikit import from_sklearn

__all__ = ["from_sklearn", "from_torch"]
