"""Small aids to writing an entry's equations."""

from typing import Any

from ...equations.errors import ArgumentError
from ...equations.spec import Spec
from ..activations import Activations, read_activation
from ..options import whole_number

# The sizes of one sample with this many axes.
_SHAPES = {1: "D", 2: "T D", 3: "C H W", 4: "C T H W"}


def entry(
    title: str, equations: str, inputs: dict[str, str], params: dict[str, str], **more: Any
) -> Spec:
    """An entry whose equations may be indented and have empty lines."""
    lines = filter(None, map(str.strip, equations.splitlines()))
    return Spec("\n".join(lines), inputs, params, title=title, **more)


def plus(name: str, present: bool) -> str:
    """The term that adds an optional bias."""
    return f" + {name}" if present else ""


def optional(present: bool, **shapes: str) -> dict[str, str]:
    """These declarations, or none."""
    return shapes if present else {}


def any_shape(axes: int) -> str:
    """Size names for an array with this many axes."""
    return _SHAPES[whole_number("axes", axes, 1, len(_SHAPES))]


def activated(activation: str, argument: str) -> tuple[str, str]:
    """The line that defines the activation (often none), and its value at `argument`."""
    formula = read_activation("activation", activation)
    activations = Activations([formula])
    if activations.abstract:
        raise ArgumentError(
            f"activation {activation!r} is abstract. Give a name such as 'relu' or a formula in u."
        )
    return "".join(activations.definitions()), activations.applied(formula, argument)
