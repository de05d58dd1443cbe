"""Reads a PyTorch `nn.Sequential`: as an `mlp` where it is one, else as a chain of entries."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..equations.errors import ArgumentError, SymnnError, choose
from ..equations.spec import Spec
from ..equations.system import System
from ..model import Model
from ..networks.chain import Chain
from ..networks.entries import entry_spec
from ..networks.entries.losses import task_loss
from ..networks.entries.writing import any_shape
from ..networks.initial import Array
from ..networks.options import read_size, refuse_unknown
from ..networks.renaming import Renaming
from ..networks.tasks import TASKS
from .dense import dense_network

if TYPE_CHECKING:
    from .torch_layers import Layer


def from_torch(
    module: Any,
    task: str | None = None,
    *,
    input_shape: Sequence[int | str] | None = None,
    **options: Any,
) -> tuple[Model, dict[str, Array]]:
    """An `nn.Sequential`, as a model with the task's loss and a copy of its parameters.

    The task is `multiclass` after a closing softmax, else `regression`. `input_shape` is one
    sample's, for when the layers do not tell. `options` are `mlp`'s that leave the output as it is.
    """
    modules = list(_leaves(module, ""))
    shape = _input_shape(modules, input_shape)
    layers = list(_layers(modules, len(shape)))
    closing = _closing_function(layers)
    task = choose("task", task or ("multiclass" if closing == "softmax" else "regression"), TASKS)
    if closing and TASKS[task].output:
        if closing != TASKS[task].output:
            raise ArgumentError(
                f"the module ends in a {closing}, but task={task!r} has a {TASKS[task].output}"
                " output. Choose the task that it was trained for."
            )
        layers.pop()
    if not layers:
        raise ArgumentError("the module has no layer to import.")
    plain = _as_mlp(layers, task, options) if len(shape) == 1 else None
    spec, params = plain or _as_chain(layers, shape, task, options)
    return Model.from_spec(spec), params


@contextmanager
def _about(label: str) -> Iterator[None]:
    try:
        yield
    except SymnnError as error:
        raise type(error)(f"{label}: {error.reason}") from None


def _leaves(module: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The layers in order, each with a label for messages."""
    from .torch_layers import READERS, nn

    name = type(module).__name__
    label = f"layer {path} ({name})" if path else name
    if not isinstance(module, nn.Module):
        raise ArgumentError(f"from_torch takes an nn.Sequential, got {name}.")
    if "forward" in vars(module) or any(
        part._forward_hooks or part._forward_pre_hooks
        for part in ([module] if isinstance(module, nn.Sequential) else module.modules())
    ):
        raise ArgumentError(f"{label} has a hook, which may change its output. Remove it first.")
    if type(module).forward is nn.Sequential.forward:
        for place, part in enumerate(module):
            yield from _leaves(part, f"{path}.{place}".lstrip("."))
    elif type(module) not in READERS:
        raise ArgumentError(
            f"{label} is not supported. Write it as a symnn.Model and join the parts with"
            " symnn.catalogue.chain. from_torch reads an nn.Sequential of"
            f" {', '.join(sorted(kind.__name__ for kind in READERS))}."
        )
    elif any(param.is_meta or param.is_complex() for param in module.parameters()):
        raise ArgumentError(f"{label} must have real weights, but has complex or meta ones.")
    else:
        yield label, module


def _input_shape(
    modules: list[tuple[str, Any]], given: Sequence[int | str] | None
) -> list[int | str]:
    """One sample's sizes: those given, or names for as many axes as the layers imply."""
    from .torch_layers import READERS, nn

    if given is not None:
        if not isinstance(given, list | tuple) or not given:
            raise ArgumentError(f"input_shape must be like (1, 28, 28), got {given!r:.80}.")
        return [read_size("input_shape", size) for size in given]
    axes, seen_linear = 1, False
    for _, module in modules:
        # Convolutions and the like fix the axes. After a Linear, a Flatten does not.
        if type(module) is nn.Flatten and seen_linear:
            break
        if (needed := READERS[type(module)][1]) is not None:
            return list(any_shape(needed).split())
        axes = max(axes, len(getattr(module, "normalized_shape", ())))
        seen_linear |= type(module) is nn.Linear
    return list(any_shape(axes).split())


def _layers(modules: list[tuple[str, Any]], axes: int) -> Iterator["Layer"]:
    from .torch_layers import READERS

    for label, module in modules:
        read, needed = READERS[type(module)]
        with _about(label):
            layer = read(module, axes)
            if layer is not None and layer.entry != "flatten" and needed not in (None, axes):
                raise ArgumentError(
                    f"it takes {needed} axes for each sample, but gets {axes}. Give input_shape."
                )
        if layer is not None:
            yield replace(layer, label=label)
            axes = {"flatten": 1, "embedding": 2}.get(layer.entry, axes)


def _closing_function(layers: list["Layer"]) -> str | None:
    if layers and layers[-1].entry == "softmax":
        return "softmax"
    return "sigmoid" if layers and layers[-1].options.get("activation") == "sigmoid" else None


def _as_mlp(
    layers: list["Layer"], task: str, options: Mapping[str, Any]
) -> tuple[Spec, dict[str, Array]] | None:
    """The network as an `mlp`, if it is dense layers with at most one activation after each."""
    from .torch_layers import copied

    dense: list[Layer] = []
    functions: list[str | None] = []
    for layer in layers:
        if layer.entry == "dense" and (not dense or dense[-1].options["K"] == layer.options["I"]):
            dense.append(layer)
            functions.append(None)
        elif layer.entry == "activation" and functions and functions[-1] is None:
            functions[-1] = layer.options["activation"]
        else:
            return None
    tensors = [tensor for layer in dense for tensor in layer.tensors.values()]
    uniform = len(tensors) in (len(dense), 2 * len(dense))
    untied = len(set(map(id, tensors))) == len(tensors)
    if not (uniform and untied) or task == "ordinal" or (functions[-1] and TASKS[task].output):
        return None
    arrays = [{name: copied(tensor) for name, tensor in layer.tensors.items()} for layer in dense]
    return dense_network(
        [(pair["W"], pair.get("b")) for pair in arrays],
        options,
        task=task,
        activation=[function or "identity" for function in functions[:-1]],
        output_activation=functions[-1],
    )


def _as_chain(
    layers: list["Layer"], shape: list[int | str], task: str, options: Mapping[str, Any]
) -> tuple[Spec, dict[str, Array]]:
    from .torch_layers import copied

    refuse_unknown("option for a network that is not a plain MLP:", options, ["reduction"])
    network = Chain(shape)
    params: dict[str, Array] = {}
    first_names: dict[int, str] = {}
    tied: dict[str, str] = {}
    for layer in layers:
        with _about(layer.label):
            names = network.add(System(entry_spec(layer.entry, layer.options)))
        for name, tensor in layer.tensors.items():
            tied[names[name]] = first_names.setdefault(id(tensor), names[name])
            params[tied[names[name]]] = copied(tensor)
    if task == "binary" and network.shape[-1] != 1:
        raise ArgumentError(
            f"task='binary' has one output, but the module has {network.shape[-1]}."
        )
    head = task_loss("", task, options.get("reduction", "sum"))
    network.add(System(head), last=True)
    return Renaming(System(network.spec()), tied).spec(), params
