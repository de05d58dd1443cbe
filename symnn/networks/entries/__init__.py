"""The catalogue. An entry is a function from options to forward equations, and nothing more."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ...equations.errors import UnknownNameError, suggestion
from ...equations.spec import Spec
from ...equations.system import System
from ..options import flag, read_size, real_number, refuse_unknown
from ..renaming import Renaming
from . import attention, basic, convolution, losses, matrices, normalisation, recurrent

ENTRIES: dict[str, Callable[..., Spec]] = {
    function.__name__: function
    for module in (basic, normalisation, attention, convolution, recurrent, losses, matrices)
    for function in module.ENTRIES
}
_CHECKS: dict[type, Callable[[str, Any], Any]] = {bool: flag, float: real_number}


def entry_name(text: object) -> str | None:
    """The entry that `text` names: `LayerNorm` and `layer-norm` both mean `layer_norm`."""
    bare = "".join(filter(str.isalnum, str(text))).casefold()
    return next((name for name in ENTRIES if name.replace("_", "") == bare), None)


def _function(name: str) -> Callable[..., Spec]:
    if found := entry_name(name):
        return ENTRIES[found]
    raise UnknownNameError(
        f"the catalogue has no entry {name!r:.80}.{suggestion(name, ENTRIES)}"
        f" It has {', '.join(ENTRIES)}."
    )


def entry_options(name: str) -> dict[str, Any]:
    """An entry's options, with their defaults."""
    parameters = inspect.signature(_function(name)).parameters
    return {option: parameter.default for option, parameter in parameters.items()}


def entry_spec(name: str, given: Mapping[str, Any]) -> Spec:
    """The entry with these options. Any other keyword fixes or renames one of its sizes."""
    defaults = entry_options(name)
    options = {
        option: _CHECKS.get(type(defaults[option]), lambda _, value: value)(option, value)
        for option, value in given.items()
        if option in defaults
    }
    spec = _function(name)(**options)
    if len(options) == len(given):
        return spec
    system = System(spec)
    refuse_unknown(f"option of {name}", given, [*defaults, *system.scope.sizes])
    sizes = {key: str(read_size(key, size)) for key, size in given.items() if key not in defaults}
    return Renaming(system, sizes=sizes).spec()
