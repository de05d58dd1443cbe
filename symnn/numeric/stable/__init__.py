"""Rewrites that keep relative accuracy in floating point. Every back end computes their result.

`before_derivatives` removes the divisions by tiny numbers that differentiation would make.
`for_numbers` then removes cancellation and `0 * inf`, and writes each function in `PRIMITIVES`.
"""

from sympy import Expr

from ...equations.atoms import Tensor
from ...equations.program import Program
from ...equations.rewriting import Rule, transparent
from .kernels import PRIMITIVES, in_core_functions, in_primitives
from .logs import Logarithms
from .products import Products
from .sums import Sums

__all__ = ["PRIMITIVES", "before_derivatives", "for_numbers"]


def before_derivatives(program: Program) -> dict[Tensor, Expr]:
    """The same tensors, with no logarithm of a probability that may have rounded to 0."""
    program = _each(program, in_core_functions(users_only=True))
    return _each(program, Logarithms(transparent(program)).rewrite)


def for_numbers(program: Program) -> dict[Tensor, Expr]:
    """The same tensors, in a form that is accurate in the tails and calls only `PRIMITIVES`."""
    program = _each(program, in_core_functions(users_only=False))
    program = _each(program, Sums(program).rewrite)
    program = _each(program, Products(program).rewrite)
    return _each(program, in_primitives())


def _each(program: Program, rewrite: Rule) -> dict[Tensor, Expr]:
    return {tensor: rewrite(body) for tensor, body in program.items()}
