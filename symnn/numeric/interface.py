"""Describes a model to the argument checks: its arrays, and what each function takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ..equations import limits
from ..equations.arrays import monomial_count
from ..equations.atoms import BATCH, Index, Tensor
from ..equations.errors import ModelError, choose
from ..equations.functions import monomial_factor
from ..equations.nodes import Apply
from ..equations.program import needed
from ..equations.system import OBJECTIVE, System
from .functions import Interface, Takes
from .labels import LABEL_KINDS
from .printing import NumberPrinter, make_function
from .signature import Condition, Formula, Size, Slot

Names = tuple[str, ...]
PREDICTION_RULES = ("argmax", "threshold", "count", "identity")


def interface_of(system: System, wrt: Sequence[Tensor], reads_classes: bool = True) -> Interface:
    """The interface of a model's functions, with gradients by `wrt`."""
    spec, upstream = system.spec, system.upstream
    named = [system.tensor(name) for name in system.definitions]
    labels = _labels(system)
    classes = _classes(spec.classes) if reads_classes else ()
    slots = {}
    for tensor in (*system.params, *system.inputs, *named, OBJECTIVE, *filter(None, [upstream])):
        indexes = tuple(map(size_of, system.scope.index_inputs.get(tensor, ())))
        shape = tuple(map(size_of, tensor.shape))
        name = "upstream" if tensor == upstream else tensor.name
        kind = labels.get(tensor)
        named_by = classes if kind else ()
        slots[tensor.name] = Slot(name, shape, tensor.per_sample, kind, indexes, named_by)
    takes = _arguments(system, [OBJECTIVE, *wrt])
    gradients = _names(wrt)
    return Interface(
        slots,
        inputs=_names(system.inputs),
        functions={
            "forward": Takes(*_arguments(system, [system.output]), (system.output.name,)),
            "loss": Takes(*takes, (OBJECTIVE.name,)),
            "grad": Takes(*takes, gradients),
            "loss_and_grad": Takes(*takes, (*gradients, OBJECTIVE.name)),
            "hvp": Takes(*takes, gradients),
            "values": Takes(*_arguments(system, named), _names(named)),
        },
        wrt=gradients,
        conditions=tuple(_conditions(system)),
        upstream=upstream.name if upstream else None,
        predict=spec.predict and choose("predict", spec.predict, PREDICTION_RULES),
        classes=spec.classes,
    )


def _names(tensors: Iterable[Tensor]) -> tuple[str, ...]:
    return tuple(tensor.name for tensor in tensors)


def _labels(system: System) -> Mapping[Tensor, str]:
    labels = {}
    for name, kind in system.spec.labels.items():
        tensor = system.tensor(name)
        if tensor not in system.inputs or not tensor.shape or tensor in system.scope.index_inputs:
            raise ModelError(f"labels: {name} must be an input whose last axis is the classes.")
        labels[tensor] = choose(f"labels: the kind of {name}", kind, LABEL_KINDS)
    return labels


def _classes(given: Sequence[Any] | None) -> tuple[Any, ...]:
    """The classes as `predict` gives them; none if they are the labels 0, 1, ... themselves."""
    classes = tuple(np.asarray(given or ()).tolist())
    if len(set(classes)) < len(classes):
        raise ModelError(f"classes must all differ, got {list(classes)}.")
    return () if classes == tuple(range(len(classes))) else classes


@lru_cache(maxsize=1024)
def size_of(size: Expr) -> Size:
    """A size as the checks take it."""
    if size.is_Integer or size.is_Symbol:
        return int(size) if size.is_Integer else str(size.name)
    symbols = sorted(size.free_symbols, key=str)
    printer = NumberPrinter(symbols, ())
    value = make_function(
        list(printer.symbols.values()), printer.whole(size), printer, modules=[{}]
    )
    return Formula(str(size), tuple(map(str, symbols)), value)


def _arguments(system: System, results: Iterable[Tensor]) -> tuple[Names, Names]:
    """The parameters and the inputs that `results` read, or take a size from."""
    used = needed(system.program, results)
    given = [*system.params, *system.inputs, *filter(None, [system.upstream])]
    taken = [tensor for tensor in given if tensor in used]
    unknown = set(system.scope.sizes.values()) - _readable(taken)
    if unknown:
        bodies = [system.program[tensor] for tensor in used if tensor in system.program]
        sizes = [index.size for body in bodies for index in body.atoms(Index)]
        sizes += [size for tensor in used for size in tensor.shape]
        unknown &= set().union(*(expr.atoms(sympy.Symbol) for expr in (*bodies, *sizes)))
    for tensor in given:
        if unknown and not unknown.isdisjoint(readable := _readable([*taken, tensor])):
            taken.append(tensor)
            unknown -= readable
    chosen, params = set(taken), set(system.params)
    inputs = (tensor for tensor in given if tensor in chosen and tensor not in params)
    return _names(tensor for tensor in system.params if tensor in chosen), _names(inputs)


def _readable(tensors: Iterable[Tensor]) -> set[sympy.Symbol]:
    """The named sizes that the shapes of these tensors settle."""
    axes = [size.free_symbols for size in {size for tensor in tensors for size in tensor.shape}]
    known = {BATCH}
    while new := [rest for symbols in axes if len(rest := symbols - known) == 1]:
        known = known.union(*new)
    return known


def _conditions(system: System) -> Iterator[Condition]:
    for need in system.scope.requirements:
        yield Condition(size_of(need.left), need.op, size_of(need.right), need.reason)
    if "monomials" not in system.spec.equations:
        return
    degrees: dict[Expr, int] = {}
    for call in (call for body in system.program.values() for call in body.atoms(Apply)):
        if call.function == monomial_factor:
            _, place, variables = call.arguments
            degrees[variables] = max(degrees.get(variables, 0), int(place) + 1)
    for variables, degree in degrees.items():
        reason = (
            f"the monomials of degree 1 to {degree} are too many to build. Lower the degree, or use"
            f" a hidden layer: their count may be at most {limits.MONOMIAL_FACTORS // degree:,}"
        )
        count = size_of(monomial_count(variables, degree))
        yield Condition(count, "<=", limits.MONOMIAL_FACTORS // degree, reason, is_limit=True)
