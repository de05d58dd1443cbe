"""Works out `grad` and `diff`, so that a program holds plain equations only."""

from functools import partial

import sympy
from sympy import Expr

from ..equations.atoms import Tensor, derivative_of
from ..equations.errors import ModelError
from ..equations.nodes import ONE, ZERO, Access, Delta, Partial
from ..equations.program import Program
from ..equations.system import OBJECTIVE
from ..equations.traversal import read_over_samples
from .forward import between, pushed
from .reverse import Sweep, gradients
from .scalar import write_out_primes
from .tidy import tidy


def resolved(program: Program, keep_primes: bool = False) -> dict[Tensor, Expr]:
    """`program` with each `Partial` replaced by derived equations, and each f' by its formula."""
    plain: dict[Tensor, Expr] = {}
    for tensor, body in program.items():
        if not isinstance(body, Partial):
            plain[tensor] = body if keep_primes else write_out_primes(body)
        elif tensor not in plain:
            of, wrt = (access.tensor for access in body.args)
            known = {t: b for t, b in program.items() if not isinstance(b, Partial)} | plain
            for derived, formula in _derivatives(program, known, of, wrt).items():
                plain.setdefault(derived, formula)
    return plain


def _derivatives(program: Program, known: Program, of: Tensor, wrt: Tensor) -> dict[Tensor, Expr]:
    if of == OBJECTIVE:
        # One sweep serves all the gradients that are asked for.
        asked = (body.args for body in program.values() if isinstance(body, Partial))
        wanted = [lower.tensor for upper, lower in asked if upper.tensor == of]
        return gradients(known, of, [t for t in wanted if t in known or t not in program])
    path = [tensor for tensor in between(known, [wrt], [of]) if tensor != wrt]
    scalar = not of.shape and of != wrt and (wrt.per_sample or not of.per_sample)
    if wrt.per_sample and (of.per_sample or not scalar) and _couples_samples(known, path, wrt):
        raise ModelError(
            f"diff({of.name}, {wrt.name}) passes through batch_sum or batch_mean, so it has an axis"
            " for a second sample. Declare the samples as an axis of the inputs instead."
        )
    if not scalar:
        return _jacobians(known, path, of, wrt)
    sweep = Sweep(known, of, [wrt], name=partial(derivative_of, of))
    return {tensor: tidy(write_out_primes(body)) for tensor, body in sweep.equations.items()}


def _couples_samples(program: Program, path: list[Tensor], wrt: Tensor) -> bool:
    moving = {wrt, *path}
    return any(moving & read_over_samples(program[tensor]) for tensor in path)


def _jacobians(program: Program, path: list[Tensor], of: Tensor, wrt: Tensor) -> dict[Tensor, Expr]:
    """`diff(t, wrt)` for each tensor on the path, by the forward sweep."""

    def change(result: Tensor, access: Access) -> Expr:
        columns = result.indices[len(result.indices) - len(wrt.shape) :]
        if access.tensor == wrt:
            return sympy.Mul(ONE, *map(Delta, access.subscripts[wrt.per_sample :], columns))
        if access.tensor in moving:
            return Access(derivative_of(access.tensor, wrt), *access.subscripts, *columns)
        return ZERO

    moving = set(path)
    equations = {}
    for tensor in path:
        result = derivative_of(tensor, wrt)
        equations[result] = pushed(program[tensor], partial(change, result))
    result = derivative_of(of, wrt)
    equations.setdefault(result, change(result, Access(of, *of.indices)))
    return equations
