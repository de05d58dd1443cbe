"""The forward sweep: how each tensor changes when some tensors change."""

from collections.abc import Callable, Iterable, Mapping

from sympy import Expr

from ..equations.atoms import Tensor
from ..equations.nodes import ZERO, Access, entry
from ..equations.program import Program, dependents, needed
from .scalar import differential, write_out_primes
from .tidy import tidy


def between(program: Program, sources: Iterable[Tensor], results: Iterable[Tensor]) -> list[Tensor]:
    """The defined tensors through which `sources` act on `results`, in the program's order."""
    active = dependents(program, sources) & needed(program, results)
    return [tensor for tensor in program if tensor in active]


def pushed(body: Expr, change: Callable[[Access], Expr]) -> Expr:
    """The tidy change of an equation's body, with each f' written out."""
    return tidy(write_out_primes(differential(body, change)))


def tangents(
    program: Program, seeds: Mapping[Tensor, Tensor], results: Iterable[Tensor]
) -> tuple[dict[Tensor, Expr], dict[Tensor, Tensor]]:
    """The equations for a directional derivative, and the tensor that holds it for each result.

    `seeds` gives, for each given tensor that moves, the tensor that holds its direction.
    """
    results = list(results)
    moving = between(program, seeds, results)
    tangent = {t: Tensor(f"tangent({t.name})", t.shape, t.per_sample) for t in (*moving, *results)}
    direction = tangent | dict(seeds)

    def change(access: Access) -> Expr:
        known = access.tensor in direction
        return Access(direction[access.tensor], *access.subscripts) if known else ZERO

    equations = {tangent[tensor]: pushed(program[tensor], change) for tensor in moving}
    for result in results:
        equations.setdefault(tangent[result], change(entry(result)) if result in seeds else ZERO)
    return equations, {result: tangent[result] for result in results}
