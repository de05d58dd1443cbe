"""Fixed features of a network's input: monomials, or sines and cosines."""

import math
from dataclasses import dataclass

from sympy import Expr

from ..equations import limits
from ..equations.arrays import monomial_count
from ..equations.atoms import size_symbol
from ..equations.errors import LimitError
from .options import Options, read_size, whole_number


@dataclass(frozen=True)
class Features:
    """What the first layer reads: its name, its size, and the equations that make it from `x`."""

    name: str
    size: str
    equations: tuple[str, ...] = ()


def polynomial_count(inputs: int | str, degree: int, exact: bool = False) -> Expr | int:
    """How many monomials of degree 1 to `degree` there are; with `exact`, of that degree alone.

    `inputs` is a number, or a size name for the closed form.
    """
    size = read_size("inputs", inputs)
    degree = whole_number("degree", degree, 1, limits.MONOMIAL_DEGREE)
    variables = size_symbol(size) if isinstance(size, str) else size
    count = monomial_count(variables, degree)
    if exact:
        count = (count + 1) * variables / (variables + degree)
    return int(count) if count.is_Integer else count


def input_features(options: Options) -> Features:
    """The features that the options ask for."""
    inputs = options.sizes[0]
    if options.polynomial:
        size = _polynomial_size(inputs, options.polynomial)
        return Features("phi", size, (f"phi = monomials(x, {options.polynomial})",))
    if options.fourier:
        count = 2 * options.fourier
        equations = (
            f"psi[i, k < {options.fourier}] = 2**k * pi * x[i]",
            "phi = flatten(concat(sin(psi), cos(psi)))",
        )
        size = f"{count}*{inputs}" if isinstance(inputs, str) else str(count * inputs)
        return Features("phi", size, equations)
    return Features("x", str(inputs))


def _polynomial_size(inputs: int | str, degree: int) -> str:
    if isinstance(inputs, str):
        rising = "*".join(f"({inputs}+{k})" for k in range(1, degree + 1))
        return f"{rising}/{math.factorial(degree)}-1"
    count = polynomial_count(inputs, degree)
    if count * degree > limits.MONOMIAL_FACTORS:
        raise LimitError(
            f"polynomial={degree}: {inputs:,} inputs have"
            f" {polynomial_count(inputs, degree, exact=True):,} terms of degree {degree} and"
            f" {count:,} features in all, too many to build: features times degree may be at most"
            f" {limits.MONOMIAL_FACTORS:,}. Lower the degree, or use a hidden layer."
        )
    return str(count)
