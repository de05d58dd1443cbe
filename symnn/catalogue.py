"""Ready-made layers and losses, and a way to join them and your own models into a network."""

from dataclasses import replace
from typing import Any

from .equations.errors import ArgumentError, SymnnError, suggestion
from .equations.system import System
from .model import Model
from .networks.activations import read_activation
from .networks.chain import Chain
from .networks.entries import ENTRIES, entry_name, entry_options, entry_spec
from .networks.modelfile import model_text

__all__ = ["chain", "get", "model_file", "options", "summaries"]


def summaries() -> dict[str, str]:
    """Each entry's name, and a line that says what it is."""
    return {name: str(write().title) for name, write in ENTRIES.items()}


def options(name: str) -> dict[str, Any]:
    """An entry's options, with their defaults."""
    return entry_options(name)


def get(name: str, /, **options: Any) -> Model:
    """An entry as a model. Besides its options, a keyword may fix or rename a size: `D=64`."""
    return Model.from_spec(entry_spec(name, options))


def model_file(name: str, /, **options: Any) -> str:
    """An entry as the text of a model file, to start a variant from."""
    return model_text(get(name, **options).spec)


def chain(*layers: Model | str, title: str | None = None) -> Model:
    """A network in which each layer's first input is the output of the one before.

    A layer is a model, an entry's name or an activation. Its names end in its number: `W1`, `b1`.
    One that takes fewer axes than it is given acts on each position. Only the last layer's loss
    is kept.
    """
    if not layers:
        raise ArgumentError('chain needs at least one layer, as in chain("dense", "relu").')
    network = Chain()
    for number, layer in enumerate(layers, 1):
        axes = len(network.shape) if number > 1 else None
        network.add(_system(layer, number, axes), last=number == len(layers))
    return Model.from_spec(replace(network.spec(), title=title))


def _system(layer: object, number: int, axes: int | None) -> System:
    if isinstance(layer, Model):
        return layer.system
    if not isinstance(layer, str):
        mend = " Pass the layers one by one: chain(*layers)." if isinstance(layer, list) else ""
        raise ArgumentError(
            f"layer {number} must be a Model or a name, got {type(layer).__name__}.{mend}"
        )
    name, given = layer, dict[str, Any]()
    if entry_name(layer) is None:
        try:
            read_activation("as an activation,", layer)
        except SymnnError as error:
            raise ArgumentError(
                f"layer {number} is not in the catalogue.{suggestion(layer, ENTRIES)} Read {error}"
            ) from None
        name, given = "activation", {"activation": layer}
    if axes and "axes" in entry_options(name):
        given["axes"] = axes
    return System(entry_spec(name, given))
