"""Write a network's forward equations once; get its derivation, its code and a checker."""

import importlib
from typing import Any

from .equations.errors import (
    ArgumentError,
    LimitError,
    MissingDependencyError,
    ModelError,
    ParseError,
    ShapeError,
    SymnnError,
    UnknownNameError,
)
from .model import Model, check, load, mlp

__all__ = [
    "ArgumentError",
    "LimitError",
    "MissingDependencyError",
    "Model",
    "ModelError",
    "ParseError",
    "ShapeError",
    "SymnnError",
    "UnknownNameError",
    "check",
    "load",
    "mlp",
]

# Loaded on first use, to keep `import symnn` quick.
_MODULES = ("catalogue", "export", "testing")
_NAMES = {
    "DivergenceError": "training",
    "Result": "verify.result",
    "fit": "training",
    "from_sklearn": "importing",
    "from_torch": "importing",
    "polynomial_count": "networks.features",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _NAMES:
        return getattr(importlib.import_module(f".{_NAMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
