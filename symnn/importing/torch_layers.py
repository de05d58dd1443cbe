"""Says which catalogue entry each PyTorch layer is, and which array each parameter is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..equations.errors import ArgumentError, optional_module
from ..networks.entries.writing import any_shape
from ..networks.initial import Array

torch = optional_module("torch", extra="torch")
nn = torch.nn

_SELU = "1.0507009873554805 * elu(u, 1.6732632423543772)"
_GELU_TANH = "u / 2 * (1 + tanh(sqrt(2 / pi) * (u + 0.044715 * u**3)))"


@dataclass(frozen=True)
class Layer:
    """A catalogue entry with its options, and the tensors that its parameters copy."""

    entry: str
    options: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # which layer of the module it is, for messages


def copied(tensor: Any) -> Array:
    """A tensor's values, in a type that NumPy has."""
    values = tensor.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy().copy()


def _require(module: Any, **supported: Any) -> None:
    for option, value in supported.items():
        if getattr(module, option, value) != value:
            raise ArgumentError(f"{option}={getattr(module, option)!r} is not supported.")


def _present(**tensors: Any) -> dict[str, Any]:
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _softplus(module: Any) -> str:
    smooth = "softplus(u)" if module.beta == 1 else f"softplus({module.beta} * u) / {module.beta}"
    # From PyTorch's default threshold on, the two branches are within 1e-10 of each other's size.
    if module.threshold >= 20:
        return smooth
    return f"where({module.beta} * u > {module.threshold}, u, {smooth})"


_FORMULAS: dict[type, Callable[[Any], str]] = {
    nn.ReLU: lambda _: "relu",
    nn.Sigmoid: lambda _: "sigmoid",
    nn.Tanh: lambda _: "tanh",
    nn.SiLU: lambda _: "silu",
    nn.Mish: lambda _: "mish",
    nn.Softplus: _softplus,
    nn.GELU: lambda m: "gelu" if m.approximate == "none" else _GELU_TANH,
    nn.LeakyReLU: lambda m: f"leaky_relu(u, {m.negative_slope})",
    nn.ELU: lambda m: f"elu(u, {m.alpha})",
    nn.CELU: lambda m: f"where(u > 0, u, {m.alpha} * (exp(u / {m.alpha}) - 1))",
    nn.SELU: lambda _: _SELU,
    nn.ReLU6: lambda _: "min(relu(u), 6)",
    nn.Hardtanh: lambda m: f"min(max(u, {m.min_val}), {m.max_val})",
    nn.Hardsigmoid: lambda _: "min(relu(u + 3), 6) / 6",
    nn.Hardswish: lambda _: "u * min(relu(u + 3), 6) / 6",
    nn.Softsign: lambda _: "u / (1 + abs(u))",
    nn.LogSigmoid: lambda _: "-softplus(-u)",
    nn.Tanhshrink: lambda _: "u - tanh(u)",
}


def _activation(module: Any, axes: int) -> Layer:
    return Layer("activation", {"activation": _FORMULAS[type(module)](module), "axes": axes})


def _softmax(module: Any, axes: int) -> Layer:
    if module.dim not in (-1, axes) and not (module.dim is None and axes == 1):
        raise ArgumentError(f"dim={module.dim} is not supported: only the last axis is.")
    return Layer("softmax", {"log": type(module) is nn.LogSoftmax, "axes": axes})


def _linear(module: Any, axes: int) -> Layer:
    outputs, inputs = module.weight.shape
    options = {"I": inputs, "K": outputs, "bias": module.bias is not None}
    return Layer("dense", options, _present(W=module.weight, b=module.bias))


def _flatten(module: Any, axes: int) -> Layer | None:
    _require(module, start_dim=1, end_dim=axes if module.end_dim == axes else -1)
    return Layer("flatten", {"axes": axes}) if axes > 1 else None


def _dropout(module: Any, axes: int) -> None:
    if module.training and module.p:
        raise ArgumentError("in training mode its output is random. Call module.eval() first.")


def _embedding(module: Any, axes: int) -> Layer:
    _require(module, padding_idx=None, max_norm=None, scale_grad_by_freq=False)
    return Layer(
        "embedding", dict(zip("VD", module.weight.shape, strict=True)), {"W": module.weight}
    )


def _normalised(module: Any, eps: float) -> dict[str, Any]:
    shape = module.normalized_shape
    sizes = dict(zip(any_shape(len(shape)).split(), shape, strict=True))
    return {"eps": eps, "affine": module.weight is not None, "over": len(shape), **sizes}


def _layer_norm(module: Any, axes: int) -> Layer:
    options = _normalised(module, module.eps) | {"bias": module.bias is not None}
    return Layer("layer_norm", options, _present(w=module.weight, b=module.bias))


def _rms_norm(module: Any, axes: int) -> Layer:
    if module.eps is None and module.weight is None:
        raise ArgumentError(
            "without weights, eps=None depends on the input's type. Give it an eps."
        )
    eps = torch.finfo(module.weight.dtype).eps if module.eps is None else module.eps
    return Layer("rms_norm", _normalised(module, eps), _present(w=module.weight))


def _batch_norm(module: Any, axes: int) -> Layer:
    running = not module.training and module.running_mean is not None
    channels = {"D" if axes == 1 else "C": module.num_features}
    options = {"eps": module.eps, "affine": module.affine, "running": running, "axes": axes}
    tensors = _present(w=module.weight, b=module.bias)
    if module.affine and module.bias is None:
        raise ArgumentError("bias=False is not supported.")
    if running:
        tensors |= {"mu": module.running_mean, "v": module.running_var}
    return Layer("batch_norm", options | channels, tensors)


def _convolution(module: Any, axes: int) -> Layer:
    _require(module, groups=1, padding_mode="zeros")
    padding = 0 if module.padding == "valid" else module.padding
    if padding == "same":
        reach = [
            step * (n - 1) for step, n in zip(module.dilation, module.kernel_size, strict=True)
        ]
        padding = [(total // 2, total - total // 2) for total in reach]
    spatial = len(module.kernel_size)
    options = {
        **dict(zip("OCK" if spatial == 1 else "OCUV", module.weight.shape, strict=True)),
        "stride": module.stride,
        "padding": padding,
        "dilation": module.dilation,
        "bias": module.bias is not None,
    }
    return Layer(f"conv{spatial}d", options, _present(w=module.weight, b=module.bias))


def _pooling(module: Any, axes: int) -> Layer:
    name = type(module).__name__  # such as MaxPool2d
    _require(module, ceil_mode=False, return_indices=False, divisor_override=None)
    if torch.tensor(module.padding).any():
        _require(module, count_include_pad=True)
    options = {"kernel": module.kernel_size, "stride": module.stride, "padding": module.padding}
    return Layer(name, options | _present(dilation=getattr(module, "dilation", None)))


def _transformer(module: Any, axes: int) -> Layer:
    attention = module.self_attn
    _require(attention, batch_first=True, bias_k=None, add_zero_attn=False)
    _require(module.norm2, eps=module.norm1.eps)
    for dropout in (module.dropout, module.dropout1, module.dropout2):
        _dropout(dropout, axes)
    _dropout(nn.Dropout(attention.dropout).train(attention.training), axes)
    functions = {nn.functional.relu: "relu", nn.functional.gelu: "gelu"}
    if type(module.activation) in _FORMULAS:
        functions[module.activation] = _FORMULAS[type(module.activation)](module.activation)
    if module.activation not in functions:
        raise ArgumentError(f"activation={module.activation!r} is not supported.")
    heads, width, bias = attention.num_heads, attention.embed_dim, module.linear1.bias is not None
    tensors = _present(
        W_O=attention.out_proj.weight.T.reshape(heads, -1, width),
        b_O=attention.out_proj.bias,
        W1=module.linear1.weight.T,
        b1=module.linear1.bias,
        W2=module.linear2.weight.T,
        b2=module.linear2.bias,
        gamma1=module.norm1.weight,
        beta1=module.norm1.bias,
        gamma2=module.norm2.weight,
        beta2=module.norm2.bias,
    )
    for place, name in enumerate("QKV"):
        tensors[f"W_{name}"] = attention.in_proj_weight.reshape(3, heads, -1, width)[place].mT
        if bias:
            tensors[f"b_{name}"] = attention.in_proj_bias.reshape(3, heads, 1, -1)[place]
    options = {
        "norm_first": module.norm_first,
        "activation": functions[module.activation],
        "bias": bias,
        "eps": module.norm1.eps,
    }
    sizes = {"H": heads, "D": width, "A": width // heads, "F": module.linear1.out_features}
    return Layer("transformer_block", options | sizes, tensors)


# For each type: its reader, given the axes of one sample, and how many it has by default. A reader
# gives None for a layer that passes its input on unchanged.
READERS: dict[type, tuple[Callable[[Any, int], Layer | None], int | None]] = {
    **dict.fromkeys(_FORMULAS, (_activation, None)),
    **dict.fromkeys((nn.Softmax, nn.LogSoftmax), (_softmax, None)),
    **dict.fromkeys((nn.Dropout, nn.Dropout1d, nn.Dropout2d), (_dropout, None)),
    **dict.fromkeys((nn.MaxPool1d, nn.AvgPool1d), (_pooling, 2)),
    **dict.fromkeys((nn.MaxPool2d, nn.AvgPool2d), (_pooling, 3)),
    nn.Identity: (lambda module, axes: None, None),
    nn.Linear: (_linear, None),
    nn.Flatten: (_flatten, 3),
    nn.Embedding: (_embedding, 1),
    nn.LayerNorm: (_layer_norm, None),
    nn.RMSNorm: (_rms_norm, None),
    nn.BatchNorm1d: (_batch_norm, None),
    nn.BatchNorm2d: (_batch_norm, 3),
    nn.Conv1d: (_convolution, 2),
    nn.Conv2d: (_convolution, 3),
    nn.TransformerEncoderLayer: (_transformer, 2),
}
