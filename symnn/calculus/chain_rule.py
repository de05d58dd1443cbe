"""The first steps of each gradient: the chain rule in index form, then the local derivatives."""

from collections.abc import Iterator

import sympy
from sympy import Expr

from ..equations.atoms import SAMPLE, Tensor, fresh_indices
from ..equations.binders import Sum
from ..equations.nodes import ONE, ZERO, Access, Delta, Partial, entry
from ..equations.program import Program
from ..equations.system import OBJECTIVE
from ..equations.traversal import instantiate, read_over_samples
from .folding import Folds
from .reverse import Sweep
from .rewrites import Move
from .scalar import differential
from .tidy import collect, tidy


def chain_rule(program: Program, sweep: Sweep, folds: Folds, tensor: Tensor) -> Iterator[Move]:
    """The chain rule for `tensor`'s gradient, and the same with its derivatives worked out.

    There is none to show where one sample's entry depends on another sample's directly.
    """
    reading = tuple(reader for reader in sweep.readers.get(tensor, ()) if reader != OBJECTIVE)
    pooled = (read_over_samples(program[reader]) for reader in reading if reader.per_sample)
    if not reading or (tensor.per_sample and any(tensor in found for found in pooled)):
        return

    def change(access: Access) -> Expr:
        if access.tensor != tensor:
            return ZERO
        return sympy.Mul(ONE, *map(Delta, access.subscripts, tensor.indices))

    given = differential(program[OBJECTIVE], change) if OBJECTIVE in sweep.readers[tensor] else ZERO
    abstract, worked = [tidy(given)], [tidy(given)]
    for reader in reading:
        own = fresh_indices(reader.shape)
        source = Access(reader, *reader.indices[: reader.per_sample], *own)
        over = (SAMPLE, *own) if reader.per_sample and not tensor.per_sample else own
        weight = sweep.weight(reader, source.subscripts)
        local = tidy(differential(instantiate(program[reader], source), change))
        abstract.append(Sum.over(weight * Partial(source, entry(tensor)), over))
        worked.append(Sum.over(weight * collect(folds.named(sweep.reword(local))), over))
    yield Move("chain rule", sympy.Add(*abstract), reading)
    yield Move("local derivative", sympy.Add(*worked), reading)
