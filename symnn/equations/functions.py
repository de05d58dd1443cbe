"""The built-in scalar functions: a few primitives, and the rest by their defining formulas."""

import sympy

from .atoms import Placeholder
from .nodes import Compare, Function, Where

_u, _a = Placeholder(0), Placeholder(1)

exp = Function.named("exp")
log = Function.named("log")
sin = Function.named("sin")
cos = Function.named("cos")
erf = Function.named("erf")
absolute = Function.named("abs")
sign = Function.named("sign")
# monomial_factor(m, k, n): which of n variables is factor k of monomial m, or -1 past its degree.
# Monomials are ordered by degree from 1, then as `itertools.combinations_with_replacement` does.
monomial_factor = Function.named("monomial_factor", arity=3)

maximum = Function.named("max", Where(Compare(">=", _u, _a), _u, _a), arity=2)
minimum = Function.named("min", Where(Compare("<=", _u, _a), _u, _a), arity=2)
expm1 = Function.named("expm1", exp(_u) - 1)
log1p = Function.named("log1p", log(1 + _u))
tan = Function.named("tan", sin(_u) / cos(_u))
sinh = Function.named("sinh", (exp(_u) - exp(-_u)) / 2)
cosh = Function.named("cosh", (exp(_u) + exp(-_u)) / 2)
normal_cdf = Function.named("normal_cdf", (1 + erf(_u / sympy.sqrt(2))) / 2)

relu = Function.named("relu", Where(Compare(">", _u, 0), _u, 0))
sigmoid = Function.named("sigmoid", 1 / (1 + exp(-_u)))
tanh = Function.named("tanh", (exp(_u) - exp(-_u)) / (exp(_u) + exp(-_u)))
softplus = Function.named("softplus", log(1 + exp(_u)))
silu = Function.named("silu", _u * sigmoid(_u))
mish = Function.named("mish", _u * tanh(softplus(_u)))
gelu = Function.named("gelu", _u * normal_cdf(_u))
leaky_relu = Function.named("leaky_relu", Where(Compare(">=", _u, 0), _u, _a * _u), arity=2)
elu = Function.named("elu", Where(Compare(">", _u, 0), _u, _a * (exp(_u) - 1)), arity=2)

PRIMITIVES = (exp, log, sin, cos, erf, absolute, sign, monomial_factor)
ACTIVATIONS = (relu, sigmoid, tanh, softplus, silu, mish, gelu, leaky_relu, elu)
_OTHERS = (maximum, minimum, expm1, log1p, tan, sinh, cosh, normal_cdf)
FUNCTIONS = {function.name: function for function in (*PRIMITIVES, *ACTIVATIONS, *_OTHERS)}
# The second argument, where a call leaves it out.
DEFAULTS = {leaky_relu: sympy.Rational(1, 100), elu: sympy.S.One}
