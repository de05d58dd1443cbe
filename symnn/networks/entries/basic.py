"""Dense layers, their common arrangements, and layers without parameters."""

from ...equations.errors import ArgumentError
from ...equations.spec import Spec
from .writing import activated, any_shape, entry, optional, plus


def dense(bias: bool = True) -> Spec:
    params = {"W": "K I", **optional(bias, b="K")}
    return entry("Dense layer", f"y = W @ x{plus('b', bias)}", {"x": "I"}, params)


def activation(activation: str = "relu", axes: int = 1) -> Spec:
    definition, value = activated(activation, "x")
    return entry("Activation function", f"{definition}\na = {value}", {"x": any_shape(axes)}, {})


def softmax(log: bool = False, axes: int = 1) -> Spec:
    function = "log_softmax" if log else "softmax"
    return entry("Softmax", f"y = {function}(x)", {"x": any_shape(axes)}, {})


def flatten(axes: int = 3) -> Spec:
    return entry("Flattening to a vector", "y = flatten(x)", {"x": any_shape(axes)}, {})


def dropout(rate: float = 0.5, axes: int = 1) -> Spec:
    if rate >= 1:
        raise ArgumentError(f"rate is the share of units dropped, so below 1; got {rate}.")
    inputs = dict.fromkeys(("x", "m"), any_shape(axes))
    title = "Dropout with a given mask"
    return entry(title, "y = m * x / (1 - p)", inputs, {}, constants={"p": rate})


def embedding() -> Spec:
    return entry("Embedding look-up", "h[t, d] = W[token[t], d]", {"token": "T"}, {"W": "V D"})


def residual(activation: str = "relu") -> Spec:
    definition, value = activated(activation, "z")
    equations = f"""
        {definition}
        z = W @ x + b
        a = {value}
        y = x + V @ a + c
    """
    params = {"W": "H D", "b": "H", "V": "D H", "c": "D"}
    return entry("Residual block", equations, {"x": "D"}, params)


def tied_autoencoder(activation: str = "sigmoid") -> Spec:
    definition, value = activated(activation, "z")
    equations = f"""
        {definition}
        z = W @ x + b
        h = {value}
        y = W.T @ h + c
    """
    params = {"W": "H D", "b": "H", "c": "D"}
    return entry("Autoencoder with shared weights", equations, {"x": "D"}, params)


def swiglu(activation: str = "silu") -> Spec:
    definition, gate = activated(activation, "a")
    equations = f"""
        {definition}
        a = W @ x
        v = V @ x
        h = {gate} * v
        y = U @ h
    """
    params = {"W": "H D", "V": "H D", "U": "D H"}
    return entry("Gated linear unit (SwiGLU)", equations, {"x": "D"}, params)


ENTRIES = (
    dense,
    activation,
    softmax,
    flatten,
    dropout,
    embedding,
    residual,
    tied_autoencoder,
    swiglu,
)
