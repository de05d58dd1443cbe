"""The JAX back end: the array program under `jit`, with the derived backward pass as its VJP."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ..equations.errors import optional_module
from .dialect import Dialect, pullback
from .runtime import Array, Axes
from .signature import Arrays
from .task import Kernel, Specialiser, Task

jax = optional_module("jax", extra="jax")
jnp = jax.numpy


class JaxArrays(Arrays):
    """Types follow JAX: without `jax_enable_x64`, float64 becomes float32."""

    def asarray(self, value: Any) -> Array:
        return value if isinstance(value, jax.Array) else jnp.asarray(np.asarray(value))

    def kind(self, array: Array) -> str:
        return "f" if jnp.issubdtype(array.dtype, jnp.floating) else super().kind(array)

    def float_type(self, arrays: Sequence[Array]) -> Any:
        return jnp.result_type(*[array.dtype for array in arrays] or [float])

    def working_type(self, dtype: Any) -> Any:
        return jnp.promote_types(dtype, jnp.float32)

    def cast(self, array: Array, dtype: Any) -> Array:
        return jnp.asarray(array, dtype)

    def integers(self, array: Array) -> Array:
        return array.astype(int)

    def extremes(self, array: Array) -> tuple[Any, Any] | None:
        ends = array.min(), array.max()
        return None if isinstance(ends[0], jax.core.Tracer) else ends


ARRAYS = JaxArrays()


class JaxDialect(Dialect):
    """`jax.numpy` has NumPy's names already."""

    xp = jnp
    erf, erfc = staticmethod(jax.lax.erf), staticmethod(jax.lax.erfc)

    def cast(self, a: Any, dtype: Any) -> Array:
        return ARRAYS.cast(a, dtype)

    def permute(self, a: Array, axes: Axes) -> Array:
        return a.transpose(axes)

    def _added_at(self, shape: Axes, positions: tuple[Array, ...], values: Array) -> Array:
        return jnp.zeros(shape, values.dtype).at[positions].add(values)

    def _loop(self, advance: Any, state: Any, sequences: Any, length: int, direction: int) -> Any:
        return jax.lax.scan(advance, state, sequences, length, reverse=direction < 0)[1]


def build(task: Task) -> Specialiser:
    """The same code serves all sizes and types; `jit` compiles it for each."""
    code = JaxDialect().code(task)
    backward = cache(lambda places: build(pullback(task, places)))

    def specialise(sizes: Mapping[str, int], dtype: Any) -> Kernel:
        run = partial(_nan_if_out_of_range, task, partial(code.run, *code.bound(sizes, dtype)))
        run = partial(_on_any_mesh, task, run)
        return jax.jit(_with_vjp(run, lambda places: backward(places)(sizes, dtype)))

    return specialise


def _with_vjp(run: Kernel, backward: Callable[[tuple[int, ...]], Any]) -> Kernel:
    """`run`, whose gradients by the arguments at some places are `backward(places)`."""
    function = jax.custom_vjp(run)

    def forward(*arguments: Any) -> tuple[Any, Any]:
        arrays = [argument.value for argument in arguments]
        # The keys are part of the structure, so they are still known in the backward pass.
        moving = {place: () for place, argument in enumerate(arguments) if argument.perturbed}
        return function(*arrays), (arrays, moving)

    def pull(saved: Any, upstream: Sequence[Any]) -> tuple[Any, ...]:
        arrays, moving = saved
        zero = jax.custom_derivatives.SymbolicZero
        upstream = [jnp.zeros(u.shape, u.dtype) if isinstance(u, zero) else u for u in upstream]
        found = dict(zip(moving, backward(tuple(moving))(*arrays, *upstream), strict=True))
        return tuple(found.get(place) for place in range(len(arrays)))

    function.defvjp(forward, pull, symbolic_zeros=True)
    return function


def _nan_if_out_of_range(task: Task, run: Kernel, *arrays: Array) -> Sequence[Array]:
    """Under `jit` the checks cannot refuse a label or index, so they make it negative."""
    results = run(*arrays)
    for tensor, array in zip(task.arguments, arrays, strict=True):
        if tensor in task.integers:
            results = [jnp.where(array.min() < 0, jnp.nan, result) for result in results]
    return results


def _on_any_mesh(task: Task, run: Kernel, *arrays: Array) -> Sequence[Array]:
    """On a mesh with explicit axes, JAX has to be told how the results are to be sharded."""
    shardings = [jax.typeof(array).sharding for array in arrays]
    mesh = next((s.mesh for s in shardings if s.mesh.explicit_axes), None)
    if mesh is None:
        return run(*arrays)
    given = zip(task.arguments, shardings, strict=True)
    samples = next((s.spec[0] for tensor, s in given if tensor.per_sample and s.spec[0]), None)
    specs = [jax.P(samples) if result.per_sample else jax.P() for result in task.results]
    with jax.sharding.use_abstract_mesh(mesh):
        return list(jax.sharding.auto_axes(run, out_sharding=specs)(*arrays))
