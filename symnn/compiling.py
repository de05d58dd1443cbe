"""Joins calculus to the numeric back ends: derives each function's equations when it is needed.

No assumption is used on the way, so the numbers are right for any data.
"""

import importlib
from collections.abc import Sequence
from functools import cached_property

import sympy
from sympy import Expr

from .calculus.forward import tangents
from .calculus.recognise import recognised
from .calculus.resolve import resolved
from .calculus.reverse import gradients
from .calculus.simplify import simplified
from .equations.atoms import BATCH, Tensor, gradient_of
from .equations.binders import Sum
from .equations.errors import ArgumentError, ModelError, choose
from .equations.nodes import Apply
from .equations.program import Program, pruned
from .equations.spec import Spec
from .equations.system import OBJECTIVE, System
from .equations.traversal import transform
from .numeric import stable
from .numeric.compiled import Compiled
from .numeric.interface import interface_of
from .numeric.labels import with_labels
from .numeric.task import Task
from .pullback import numeric_task

BACKENDS = {
    "numpy": "numpy_backend",
    "numba": "fused.backend",
    "jax": "jax_backend",
    "torch": "torch_backend",
}


def compile_system(
    system: System,
    backend: str = "numpy",
    wrt: Sequence[str] | None = None,
    population: int | None = None,
) -> Compiled:
    """A model's numeric functions, with gradients by `wrt`.

    With `population`, a batch stands for a data set of that many samples: `batch_size()` is that
    number, and sums over the samples are scaled up to it. Its labels are positions from 0, as only
    the whole data set can tell those from the model's classes.
    """
    backend = choose("backend", backend, BACKENDS)
    module = importlib.import_module(f".numeric.{BACKENDS[backend]}", __package__)
    _refuse_abstract(system)
    tasks = Tasks(system, _variables(system, wrt), population)
    return Compiled(tasks, module, (_compile_spec, (system.spec, backend, wrt, population)))


def _compile_spec(
    spec: Spec, backend: str, wrt: Sequence[str] | None, population: int | None
) -> Compiled:
    return compile_system(System(spec), backend, wrt, population)


def _refuse_abstract(system: System) -> None:
    abstract = {name for name, f in system.scope.functions.items() if f.definition is None}
    bodies = [*system.program.values(), *(f.definition for f in system.scope.functions.values())]
    for body in filter(None, bodies if abstract else ()):
        for name in abstract & {call.function.name for call in body.atoms(Apply)}:
            raise ModelError(
                f"{name} is an abstract function, so it cannot be computed. Define it in the"
                f" equations instead, as in {name}(u) = tanh(u)."
            )


def _variables(system: System, wrt: Sequence[str] | None) -> tuple[Tensor, ...]:
    """By default the parameters or, if there are none, the inputs that are not indices."""
    inputs = tuple(tensor for tensor in system.inputs if tensor not in system.scope.index_inputs)
    if wrt is None:
        return system.params or inputs
    chosen = tuple(dict.fromkeys(map(system.tensor, wrt)))
    for tensor in set(chosen) - {*system.params, *inputs}:
        what = "holds integer indices" if tensor in system.inputs else "is defined by an equation"
        raise ArgumentError(f"wrt takes parameters and real inputs, but {tensor.name} {what}.")
    return chosen


class Tasks:
    """Called with a function's name and the inputs that come as labels, gives its task."""

    def __init__(self, system: System, wrt: tuple[Tensor, ...], population: int | None) -> None:
        self.system, self.wrt, self.population = system, wrt, population
        self.interface = interface_of(system, wrt, reads_classes=population is None)
        own = (OBJECTIVE, *system.scope.tensors.values(), *filter(None, [system.upstream]))
        self._named = {tensor.name: tensor for tensor in own}
        self._made: dict[tuple[str, tuple[str, ...]], Task] = {}

    def __call__(self, name: str, labelled: tuple[str, ...] = ()) -> Task:
        if (name, labelled) not in self._made:
            task = self(name) if labelled else self._task(name)
            for key in labelled:
                task = with_labels(task, self._named[key], str(self.interface.slots[key].labels))
            self._made[name, labelled] = task
        return self._made[name, labelled]

    @cached_property
    def _forward(self) -> Program:
        program = resolved(stable.before_derivatives(recognised(self.system.program)))
        if self.population is None:
            return program
        return {tensor: _scaled_up(body, self.population) for tensor, body in program.items()}

    @cached_property
    def _both_passes(self) -> Program:
        forward = pruned(self._forward, [OBJECTIVE])
        backward = gradients(forward, OBJECTIVE, self.wrt, self.system.scope)
        return {**forward, **simplified(forward, backward)}

    def _task(self, name: str) -> Task:
        takes = self.interface.functions[name]
        arguments = [self._named[key] for key in (*takes.params, *takes.inputs)]
        results = [self._named[key] for key in takes.results]
        program = self._forward
        if name in ("grad", "loss_and_grad", "hvp"):
            program = self._both_passes
            results[: len(self.wrt)] = map(gradient_of, self.wrt)
        if name == "hvp":
            seeds = {t: Tensor(f"vector({t.name})", t.shape, t.per_sample) for t in self.wrt}
            equations, products = tangents(program, seeds, results)
            program = {**program, **equations}
            arguments += seeds.values()
            results = [products[result] for result in results]
        integers = frozenset(self.system.scope.index_inputs).intersection(arguments)
        return numeric_task(name, program, tuple(arguments), integers, tuple(results))


def _scaled_up(body: Expr, population: int) -> Expr:
    """`body` for a batch that stands for a larger data set."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Sum) and node.over_samples:
            return population * node / BATCH
        return node

    return transform(body.xreplace({BATCH: sympy.Integer(population)}), rule)
