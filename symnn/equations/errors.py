"""The errors that bad input raises."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class SymnnError(Exception):
    """Bad input. `line` and `column` count from 1, and are None where there is no text."""

    def __init__(self, reason: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.column = column

    def __str__(self) -> str:
        if not self.line:
            return self.reason
        column = f", column {self.column}" if self.column else ""
        return f"line {self.line}{column}: {self.reason}"


class ParseError(SymnnError):
    """Text that cannot be read."""


class UnknownNameError(SymnnError):
    """A name that nothing declares or defines."""


class ModelError(SymnnError):
    """Equations or options that do not make a model."""


class ShapeError(SymnnError):
    """Sizes that do not fit together."""


class ArgumentError(SymnnError):
    """A bad argument to a call."""


class LimitError(SymnnError):
    """Input past a stated limit."""


class MissingDependencyError(SymnnError):
    """A feature needs a package or program that is not installed."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    names = sorted(known)
    near = [other for other in names if other.casefold() == str(name).casefold()]
    near = near or difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    return f" Did you mean {near[0]!r}?" if near else ""


def choose(option: str, value: object, choices: Iterable[str]) -> str:
    """The choice that `value` names, in any letter case."""
    names = list(choices)
    for name in names:
        if isinstance(value, str) and value.strip().casefold() == name.casefold():
            return name
    raise ArgumentError(
        f"{option} must be one of {', '.join(names)}; got {value!r}.{suggestion(value, names)}"
    )


def optional_module(name: str, extra: str) -> ModuleType:
    """Imports a package that comes with one of symnn's extras."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise MissingDependencyError(
            f"this needs {name}, from the extra symnn[{extra}]."
            f' In symnn\'s folder, run: pip install ".[{extra}]"'
        ) from error
