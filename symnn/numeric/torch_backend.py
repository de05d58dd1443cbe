"""The PyTorch back end: the array program on tensors, with its derived backward pass."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ..equations.errors import optional_module
from .dialect import Dialect, pullback
from .runtime import Array, Axes
from .signature import Arrays
from .task import Kernel, Specialiser, Task

torch: Any = optional_module("torch", extra="torch")


class TorchArrays(Arrays):
    """What is not a tensor is read as NumPy reads it."""

    def asarray(self, value: Any) -> Array:
        return value if torch.is_tensor(value) else torch.from_numpy(np.array(value))

    def kind(self, array: Array) -> str:
        return "f" if array.is_floating_point() else "c" if array.is_complex() else "i"

    def float_type(self, arrays: Sequence[Array]) -> Any:
        return reduce(torch.promote_types, [array.dtype for array in arrays] or [torch.float64])

    def working_type(self, dtype: Any) -> Any:
        return torch.promote_types(dtype, torch.float32)

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def integers(self, array: Array) -> Array:
        return array.long()

    def extremes(self, array: Array) -> tuple[Any, Any] | None:
        numbers = array if array.is_floating_point() else array.long()
        return None if array.is_meta else tuple(end.item() for end in numbers.aminmax())


ARRAYS = TorchArrays()


class _NumpyNames:
    """`torch`, with NumPy's meaning where the two differ."""

    def __init__(self, device: Any) -> None:
        self.arange = partial(torch.arange, device=device)
        self.power = torch.pow

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def maximum(self, a: Any, b: Any) -> Array:
        return a.clamp(min=b) if torch.is_tensor(a) else b.clamp(min=a)

    def minimum(self, a: Any, b: Any) -> Array:
        return a.clamp(max=b) if torch.is_tensor(a) else b.clamp(max=a)

    def sign(self, a: Array) -> Array:
        return torch.where(a.isnan(), a, a.sign())


class TorchDialect(Dialect):
    """Makes its constants on one device."""

    def __init__(self, device: Any) -> None:
        self.xp, self._device = _NumpyNames(device), device

    def cast(self, a: Any, dtype: Any) -> Array:
        return torch.as_tensor(a, dtype=dtype, device=self._device)

    def permute(self, a: Array, axes: Axes) -> Array:
        return a.permute(axes)

    def _added_at(self, shape: Axes, positions: tuple[Array, ...], values: Array) -> Array:
        return values.new_zeros(shape).index_put(positions, values, accumulate=True)

    def _loop(self, advance: Any, state: Any, sequences: Any, length: int, direction: int) -> Any:
        steps = []
        for t in range(length)[::direction]:
            state, results = advance(state, [sequence[t] for sequence in sequences])
            steps.append(results)
        return map(torch.stack, zip(*steps[::direction], strict=True))


class _Derived(torch.autograd.Function):
    """`run(*tensors)`, whose gradients by the tensors at some places are `backward(places)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(run: Kernel, backward: Any, *tensors: Array) -> tuple[Array, ...]:
        # Autograd would forbid later changes in place to a result that is a view.
        return tuple(result.detach() for result in run(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.derived = inputs[1]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *upstream: Array) -> tuple[Any, ...]:
        wanted = ctx.needs_input_grad[2:]
        places = tuple(place for place, needed in enumerate(wanted) if needed)
        gradients = iter(ctx.derived(places)(*ctx.saved_tensors, *upstream))
        return None, None, *(next(gradients) if needed else None for needed in wanted)


def build(task: Task) -> Specialiser:
    """The same code serves all sizes and types, on the device that the arguments are on."""
    code_on: Callable[[Any], Any] = cache(lambda device: TorchDialect(device).code(task))
    backward = cache(lambda places: build(pullback(task, places)))

    def specialise(sizes: Mapping[str, int], dtype: Any) -> Kernel:
        def kernel(*tensors: Array) -> Sequence[Array]:
            device = next((t.device for t in tensors if not t.is_cpu), torch.device("cpu"))
            tensors = tuple(tensor.to(device) if tensor.is_cpu else tensor for tensor in tensors)
            code = code_on(device)
            run = partial(code.run, *code.bound(sizes, dtype))
            return _Derived.apply(run, lambda places: backward(places)(sizes, dtype), *tensors)

        return kernel

    return specialise
