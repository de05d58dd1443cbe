"""Reads a model's declarations into a scope: inputs, parameters, constants and functions."""

import math
import numbers
import re
from collections.abc import Mapping
from fractions import Fraction

import sympy

from . import limits
from . import syntax as s
from .atoms import Constant, Shape, Tensor, size_symbol
from .calls import NAMES
from .definitions import check_unused
from .errors import LimitError, ModelError, SymnnError
from .lowering import Lowerer
from .nodes import Function
from .parser import normal_text, parse_expression
from .scope import Scope
from .spec import Spec


def declare(spec: Spec) -> Scope:
    """The scope in which the first equation is read."""
    scope = Scope()
    for name, number in _table("constants", spec.constants).items():
        scope.constants[name] = Constant(name, _exact(name, number))
    for name in map(plain_name, spec.functions):
        if name in NAMES:
            raise ModelError(f"functions: {name} is built in. Give an abstract one another name.")
        scope.functions[name] = Function.named(name)
    for keyword, table in (("inputs", spec.inputs), ("params", spec.params)):
        for name, text in _table(keyword, table).items():
            check_unused(scope, name)
            try:
                shape = _shape(scope, text)
            except SymnnError as error:
                raise type(error)(f"{keyword}: the shape of {name}: {error.reason}") from None
            scope.tensors[name] = Tensor(name, shape, per_sample=keyword == "inputs")
    scope.inputs = {tensor for tensor in scope.tensors.values() if tensor.per_sample}
    return scope


def plain_name(name: object) -> str:
    """`name` as equations spell it, if it is one that they can."""
    text = normal_text(name).strip() if isinstance(name, str) else ""
    if not text.isidentifier() or len(text) > limits.NAME_LENGTH:
        raise ModelError(f"{name!r:.120} is not a name: use letters, digits and _, as in W1.")
    return text


def _table(keyword: str, table: object) -> dict[str, object]:
    if not isinstance(table, Mapping):
        example = '{"eps": 1e-5}' if keyword == "constants" else '{"W": "K I"}'
        raise ModelError(f"{keyword} must be a table, such as {example}; got {table!r:.80}.")
    return {plain_name(name): value for name, value in table.items()}


def _exact(name: str, number: object) -> sympy.Rational:
    """The number as it was typed: 0.1 is one tenth."""
    if isinstance(number, numbers.Rational) and not isinstance(number, bool):
        if max(abs(int(number.numerator)), int(number.denominator)) > 10**limits.NUMBER_DIGITS:
            raise LimitError(f"constants: {name} has over {limits.NUMBER_DIGITS} digits.")
        return sympy.Rational(int(number.numerator), int(number.denominator))
    if isinstance(number, bool) or not (isinstance(number, numbers.Real) and math.isfinite(number)):
        raise ModelError(f"constants: {name} must be a finite number, got {number!r:.80}.")
    return sympy.Rational(*Fraction(repr(float(number))).as_integer_ratio())


def _shape(scope: Scope, text: object) -> Shape:
    if isinstance(text, numbers.Integral) and not isinstance(text, bool):
        text = str(text)
    if not isinstance(text, str):
        raise ModelError(f'expected sizes in a string, such as "K I" or "3", got {text!r:.80}.')
    joined = re.sub(r" ?([-+*/]) ?", r"\1", " ".join(normal_text(text).replace(",", " ").split()))
    parts = joined.split()
    if len(parts) > limits.AXES:
        raise LimitError(f"an array may have at most {limits.AXES} axes.")
    nodes = list(map(parse_expression, parts))
    for node in (part for size in nodes for part in s.walk(size)):
        if isinstance(node, s.Name) and node.id not in scope.constants:
            scope.sizes.setdefault(node.id, size_symbol(node.id))
    return tuple(map(Lowerer(scope, {}).size, nodes))
