"""Makes tasks that can derive their own backward pass, to any order.

JAX and PyTorch would otherwise differentiate the stable kernels, whose `abs` and `max` give the
wrong slope at 0.
"""

from functools import partial

import sympy

from .calculus.reverse import Sweep
from .calculus.scalar import write_out_primes
from .calculus.tidy import tidy
from .equations.atoms import Tensor, derivative_of
from .equations.binders import Sum
from .equations.nodes import entry
from .equations.program import Program, pruned
from .numeric.stable import for_numbers
from .numeric.task import Task

Tensors = tuple[Tensor, ...]


def numeric_task(
    name: str, program: Program, arguments: Tensors, integers: frozenset[Tensor], results: Tensors
) -> Task:
    """The task that computes `results` by these exact equations."""
    exact = pruned(program, results)
    pullback = partial(_pullback, Task(name, exact, arguments, integers, results))
    return Task(name, pruned(for_numbers(exact), results), arguments, integers, results, pullback)


def _pullback(task: Task, wrt: Tensors) -> Task:
    name = f"{task.name}_pullback"
    weights = tuple(
        Tensor(f"({name} {place})", result.shape, result.per_sample)
        for place, result in enumerate(task.results)
    )
    pairs = zip(weights, task.results, strict=True)
    total = Tensor(f"({name})", (), per_sample=False)
    program = dict(task.program)
    program[total] = sympy.Add(*(Sum.over(entry(w) * entry(r), r.indices) for w, r in pairs))
    adjoint = partial(derivative_of, total)
    for tensor, body in Sweep(program, total, wrt, name=adjoint).equations.items():
        program[tensor] = tidy(write_out_primes(body))
    arguments = (*task.arguments, *weights)
    return numeric_task(name, program, arguments, task.integers, tuple(map(adjoint, wrt)))
