"""Convolution and pooling, channels first.

A step, a kernel or a padding is one number for all axes, or one for each. An axis's padding may
also be a pair: before and after.
"""

from dataclasses import dataclass
from typing import Any

from ...equations.errors import ArgumentError
from ...equations.spec import Spec
from ..options import whole_number
from .writing import entry, optional, plus


@dataclass(frozen=True)
class _Layout:
    """Names for each spatial axis: its size, the kernel's size, and the indices of both."""

    sizes: str
    kernel_sizes: str
    places: str
    offsets: str


_LAYOUTS = {1: _Layout("T", "K", "t", "k"), 2: _Layout("HW", "UV", "ij", "uv")}


def _per_axis(option: str, value: Any, axes: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * axes
    if len(values) != axes:
        raise ArgumentError(f"{option} must be one number, or {axes} in a list; got {value!r:.80}.")
    return values


def _numbers(option: str, value: Any, axes: int, least: int = 1) -> list[int]:
    return [whole_number(option, number, least) for number in _per_axis(option, value, axes)]


def _widths(padding: Any, axes: int) -> list[list[int]]:
    return [_numbers("padding", one, 2, least=0) for one in _per_axis("padding", padding, axes)]


def _window(
    axes: int, stride: Any, padding: Any, dilation: Any, filler: str = ""
) -> tuple[str, str]:
    """The line that pads `x`, if any, and the entry that a window reads."""
    widths = _widths(padding, axes)
    padded = "x"
    for width in dict.fromkeys(tuple(width) for width in widths if any(width)):
        along = [str(axis) for axis, other in enumerate(widths, 1) if tuple(other) == width]
        axis = along[0] if len(along) == 1 else f"({', '.join(along)})"
        amounts = ", ".join(map(str, dict.fromkeys(width)))
        padded = f"pad({padded}, {amounts}, axis={axis}{filler})"

    def scaled(option: str, steps: Any, indices: str) -> list[str]:
        pairs = zip(_numbers(option, steps, axes), indices, strict=True)
        return [index if step == 1 else f"{step} * {index}" for step, index in pairs]

    starts = scaled("stride", stride, _LAYOUTS[axes].places)
    offsets = scaled("dilation", dilation, _LAYOUTS[axes].offsets)
    subscripts = ", ".join(map(" + ".join, zip(starts, offsets, strict=True)))
    if padded == "x":
        return "", f"x[c, {subscripts}]"
    return f"p = {padded}", f"p[c, {subscripts}]"


def _convolution(axes: int, stride: Any, padding: Any, dilation: Any, bias: bool) -> Spec:
    names = _LAYOUTS[axes]
    line, read = _window(axes, stride, padding, dilation)
    places, offsets = ", ".join(names.places), ", ".join(names.offsets)
    equations = f"""
        {line}
        y[o, {places}] = sum(w[o, c, {offsets}] * {read}, c, {offsets}){plus("b[o]", bias)}
    """
    params = {"w": " ".join("OC" + names.kernel_sizes), **optional(bias, b="O")}
    return entry(f"{axes}-D convolution", equations, {"x": " ".join("C" + names.sizes)}, params)


def conv1d(stride: Any = 1, padding: Any = 0, dilation: Any = 1, bias: bool = True) -> Spec:
    return _convolution(1, stride, padding, dilation, bias)


def conv2d(stride: Any = 1, padding: Any = 0, dilation: Any = 1, bias: bool = True) -> Spec:
    return _convolution(2, stride, padding, dilation, bias)


def _pooling(kind: str, axes: int, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Spec:
    names = _LAYOUTS[axes]
    lengths = _numbers("kernel", kernel, axes)
    if any(max(pair) >= n for pair, n in zip(_widths(padding, axes), lengths, strict=True)):
        raise ArgumentError("padding must be less than kernel, or a window holds no input.")
    filler = ", value=-inf" if kind == "max" else ""
    line, read = _window(axes, lengths if stride is None else stride, padding, dilation, filler)
    ranges = ", ".join(f"{k} < {n}" for k, n in zip(names.offsets, lengths, strict=True))
    equations = f"{line}\ny[c, {', '.join(names.places)}] = {kind}({read}, {ranges})"
    title = f"{axes}-D {'max' if kind == 'max' else 'average'} pooling"
    return entry(title, equations, {"x": " ".join("C" + names.sizes)}, {})


def max_pool1d(kernel: Any = 2, stride: Any = None, padding: Any = 0, dilation: Any = 1) -> Spec:
    return _pooling("max", 1, kernel, stride, padding, dilation)


def max_pool2d(kernel: Any = 2, stride: Any = None, padding: Any = 0, dilation: Any = 1) -> Spec:
    return _pooling("max", 2, kernel, stride, padding, dilation)


def avg_pool1d(kernel: Any = 2, stride: Any = None, padding: Any = 0) -> Spec:
    return _pooling("mean", 1, kernel, stride, padding, 1)


def avg_pool2d(kernel: Any = 2, stride: Any = None, padding: Any = 0) -> Spec:
    return _pooling("mean", 2, kernel, stride, padding, 1)


ENTRIES = (conv1d, conv2d, max_pool1d, max_pool2d, avg_pool1d, avg_pool2d)
