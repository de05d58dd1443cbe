"""A model as a layer for PyTorch or JAX, whose backward pass is the derived one.

Either takes the inputs that the output needs and then its parameters, in the order declared, and
lists their names in `arguments`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from .compiling import compile_system
from .equations.errors import ArgumentError
from .equations.system import System
from .model import Model
from .numeric.interface import interface_of

__all__ = ["to_jax", "to_torch"]


class _Layer:
    """A model's output and its gradients, for arrays that come by position."""

    def __init__(self, model: Model, backend: str) -> None:
        if not isinstance(model, Model):
            raise ArgumentError(f"expected a symnn.Model to export, got a {type(model).__name__}.")
        system = System(replace(model.spec, loss=None))
        takes = interface_of(system, ()).functions["forward"]
        self.inputs, self.names = takes.inputs, (*takes.inputs, *takes.params)
        self.reals = tuple(
            n for n in self.names if system.tensor(n) not in system.scope.index_inputs
        )
        self._compiled = cache(lambda wrt: compile_system(system, backend, wrt))

    def forward(self, arrays: Sequence[Any]) -> Any:
        named = self._named(arrays)
        return self._compiled(self.reals).forward(named, *arrays[: len(self.inputs)])

    def backward(self, arrays: Sequence[Any], upstream: Any, wrt: tuple[str, ...]) -> list[Any]:
        """A gradient for each argument, or None if it is not in `wrt`."""
        functions = self._compiled(wrt)
        named = self._named(arrays)
        found = functions.grad(named, upstream=upstream, **{n: named[n] for n in self.inputs})
        return [found.get(name) for name in self.names]

    def _named(self, arrays: Sequence[Any]) -> dict[str, Any]:
        if len(arrays) != len(self.names):
            raise ArgumentError(
                f"this layer takes {len(self.names)} arrays ({', '.join(self.names)}), got"
                f" {len(arrays)}. Pass the inputs and then the parameters, by position."
            )
        return dict(zip(self.names, arrays, strict=True))


def to_torch(model: Model) -> Any:
    """A subclass of `torch.autograd.Function`: call its `apply(*inputs, *params)`."""
    from .numeric.torch_backend import ARRAYS, torch

    layer = _Layer(model, "torch")

    class Layer(torch.autograd.Function):
        arguments = layer.names
        generate_vmap_rule = True

        @staticmethod
        def forward(*tensors: Any) -> Any:
            return layer.forward(tensors).detach()

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.save_for_backward(*map(ARRAYS.asarray, inputs))

        @staticmethod
        def backward(ctx: Any, upstream: Any) -> tuple[Any, ...]:
            pairs = zip(layer.names, ctx.needs_input_grad, strict=True)
            wrt = tuple(name for name, needed in pairs if needed and name in layer.reals)
            return tuple(layer.backward(ctx.saved_tensors, upstream, wrt))

    return Layer


def to_jax(model: Model) -> Any:
    """A `jax.custom_vjp` function of `(*inputs, *params)`."""
    from .numeric.jax_backend import ARRAYS, jax

    layer = _Layer(model, "jax")

    def backward(arrays: Sequence[Any], upstream: Any) -> tuple[Any, ...]:
        # Under jit, the gradients that nothing reads are not computed.
        gradients = layer.backward(arrays, upstream, layer.reals)
        return tuple(
            None if gradient is None or ARRAYS.kind(given) != "f" else gradient.astype(given.dtype)
            for gradient, given in zip(gradients, map(ARRAYS.asarray, arrays), strict=True)
        )

    function = jax.custom_vjp(lambda *arrays: layer.forward(arrays))
    function.defvjp(lambda *arrays: (layer.forward(arrays), arrays), backward)
    function.arguments = layer.names
    return function
