"""Limits on equation text, far above real use. `docs/limits.md` lists them."""

TEXT_LENGTH = 1_000_000  # characters in all
STATEMENT_TOKENS = 10_000
NAME_LENGTH = 100
NESTING = 100  # levels of brackets, calls and operators
REDUCTION_NESTING = 12  # sums, products with @ and softmaxes inside one another, in one equation
NUMBER_DIGITS = 400  # of a constant's numerator or denominator, written or computed
EXPONENT = 1_000  # a constant power of anything but a number
AXES = 16
SIZE = 10**12
MONOMIAL_DEGREE = 100
MONOMIAL_FACTORS = 20_000_000  # monomials times degree
DERIVATIVE_ORDER = 4  # nested diff, or primes on a function
FUNCTION_NODES = 5_000  # in a user's function, with the functions that it calls written out
