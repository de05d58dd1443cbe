"""Writes a feed-forward network's forward equations."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..equations.parser import parse_expression
from ..equations.spec import Spec
from .activations import Activations, sine_frequency
from .features import Features, input_features
from .notations import NOTATIONS
from .options import Options, read_options
from .tasks import REGRESSION_LOSSES, TASKS, total_loss


@dataclass(frozen=True)
class Layer:
    """One layer's names and sizes: `pre = weight @ input + bias` and `post = activation(pre)`."""

    input: str
    weight: str
    bias: str | None
    pre: str
    post: str
    activation: str  # a formula in u
    fan_in: str
    size: str
    bias_unit: bool = False  # the bias is column 0 of the weights
    shared: bool = False  # all units share one weight vector

    @property
    def params(self) -> dict[str, str]:
        """The shapes of the layer's parameters."""
        columns = _plus(self.fan_in, 1) if self.bias_unit else self.fan_in
        weights = {self.weight: columns if self.shared else f"{self.size} {columns}"}
        return weights | ({self.bias: self.size} if self.bias else {})

    @property
    def affine(self) -> str:
        """The right side of the pre-activation's equation."""
        source = f"with_bias({self.input})" if self.bias_unit else self.input
        return f"{self.weight} @ {source}" + (f" + {self.bias}" if self.bias else "")


def mlp_spec(
    sizes: object,
    *,
    title: str | None = None,
    symbols: Mapping[str, str] | None = None,
    **given: Any,
) -> Spec:
    """The model that `symnn.mlp` describes."""
    options = read_options(sizes, given)
    task, target = TASKS[options.task], NOTATIONS[options.notation].target
    features = input_features(options)
    layers = list(_layers(options, features))
    formulas = [parse_expression(layer.activation) for layer in layers]
    activations = Activations(formulas)
    lines = [*activations.definitions(), *features.equations]
    for layer, formula in zip(layers, formulas, strict=True):
        lines.append(f"{layer.pre} = {layer.affine}")
        lines.append(f"{layer.post} = {activations.applied(formula, layer.pre)}")
    lines.append(f"E = {_loss(options, layers)}")
    labels = "soft_rank" if options.soft_ranks else task.labels
    if options.task == "multilabel" and options.sizes[-1] == 1:
        labels = TASKS["binary"].labels
    return Spec(
        "\n".join(lines),
        inputs={"x": str(options.sizes[0]), target: layers[-1].size},
        params={name: shape for layer in layers for name, shape in layer.params.items()},
        output=layers[-1].post,
        loss="E",
        assume=tuple(text.format(y=target) for text in task.assume),
        constants={"lambda": options.l2} if options.l2 else {},
        symbols={} if symbols is None else symbols,
        title=title,
        functions=activations.abstract,
        labels={target: labels} if labels else {},
        predict=task.predict,
        init=_starting_values(layers),
        mlp={**asdict(options), "target": target, "layers": tuple(map(asdict, layers))},
    )


def _plus(size: str, change: int) -> str:
    return str(int(size) + change) if size.isdecimal() else f"{size}{change:+}"


def _layers(options: Options, features: Features) -> Iterator[Layer]:
    names = NOTATIONS[options.notation]
    output = options.output_activation or f"{TASKS[options.task].output}(u)"
    source, fan_in = features.name, features.size
    for place, activation in enumerate((*options.activation, output)):
        number, unit = names.first_weight + place, names.first_unit + place
        layer = Layer(
            input=source,
            weight=f"{names.weight}{number}",
            bias=f"{names.bias}{number}" if options.bias and names.bias else None,
            pre=f"{names.pre}{unit}",
            post=f"{names.post}{unit}",
            activation=activation,
            fan_in=fan_in,
            size=str(options.sizes[place + 1]),
            bias_unit=options.bias and not names.bias,
        )
        if options.task == "ordinal" and place == len(options.activation):
            size = _plus(layer.size, -1)
            layer = replace(layer, weight="w", bias="b", size=size, bias_unit=False, shared=True)
        yield layer
        source, fan_in = layer.post, layer.size


def _loss(options: Options, layers: list[Layer]) -> str:
    names = NOTATIONS[options.notation]
    template = TASKS[options.task].loss or REGRESSION_LOSSES[str(options.loss)]
    sample_loss = template.replace("{r}", names.residual).format(p=layers[-1].post, y=names.target)
    weights = [layer.weight + ("[:, 1:]" if layer.bias_unit else "") for layer in layers]
    return total_loss(sample_loss, options.reduction, weights if options.l2 else [])


def _starting_values(layers: list[Layer]) -> dict[str, str]:
    """SIREN's ranges for the layers on either side of a sine, and ordered thresholds for ranks."""
    init: dict[str, str] = {}
    before = None
    for place, layer in enumerate(layers):
        own = sine_frequency(parse_expression(layer.activation))
        if frequency := own or before:
            fan_in = layer.fan_in if layer.fan_in.isalnum() else f"({layer.fan_in})"
            bound = f"sqrt(6 / {fan_in}) / {frequency}" if place else f"1 / {fan_in}"
            init |= dict.fromkeys(layer.params, f"uniform({bound})")
        if layer.shared:
            init[str(layer.bias)] = "descending"
        before = own
    return init
