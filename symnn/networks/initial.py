"""Starting values for parameters, chosen from how the equations use each one."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr

from ..equations import functions
from ..equations import syntax as s
from ..equations.atoms import BATCH, Tensor
from ..equations.binders import Sum, free_indices
from ..equations.errors import ArgumentError, LimitError, ModelError, ShapeError, SymnnError
from ..equations.lowering import Lowerer
from ..equations.nodes import Access, Apply, Scalar
from ..equations.parser import parse_expression
from ..equations.program import readers
from ..equations.sizes import evaluate_size
from ..equations.system import System
from ..equations.traversal import operands, subexpressions, tensors
from .options import refuse_unknown, whole_number

ENTRIES = 2_000_000_000  # in all parameters
Array = np.ndarray[Any, Any]

# Functions that pass about half of their input's variance.
_RECTIFIERS = (
    functions.relu,
    functions.leaky_relu,
    functions.elu,
    functions.gelu,
    functions.silu,
    functions.mish,
    functions.softplus,
    functions.maximum,
)


class Rule(NamedTuple):
    """A kind of filling, and its deviation (`normal`), bound (`uniform`) or value (`constant`)."""

    kind: str
    scale: Expr = sympy.S.One


def initial_params(
    system: System, seed: int | None, sizes: Mapping[str, int], call: str = "init({})"
) -> dict[str, Array]:
    """Each parameter's starting value in float64, at these values of the named sizes.

    `call` shows how the user gives a missing size.
    """
    refuse_unknown("size", sizes, system.scope.sizes)
    refuse_unknown("parameter in init", system.spec.init, [param.name for param in system.params])
    known = {name: whole_number(f"the size {name}", size, 1) for name, size in sizes.items()}
    shapes = _shapes(system, known, call)
    random = generator(seed)
    rules = _default_rules(system)
    values = {}
    for param, shape in shapes.items():
        stated = system.spec.init.get(param.name)
        rule = rules[param] if stated is None else _read_rule(system, param.name, stated)
        scale = _number(system, rule.scale, known, param, call)
        if not (scale.is_real and abs(scale) < 1e300):
            raise ModelError(f"init of {param.name} must be a finite number, but is {scale}.")
        values[param] = _fill(rule.kind, float(scale), shape, random)
    _meet_assumptions(system, values)
    return {param.name: value for param, value in values.items()}


def generator(seed: int | None) -> np.random.Generator:
    """Random numbers from a user's seed. With None they differ from run to run."""
    return np.random.default_rng(None if seed is None else whole_number("seed", seed, 0, 2**128))


def _number(system: System, size: Expr, known: Mapping[str, int], param: Tensor, call: str) -> Expr:
    value = evaluate_size(system.scope.resolved(evaluate_size(size, known)), known)
    if missing := sorted(symbol.name for symbol in value.free_symbols):
        example = ", ".join(f"{name}=4" for name in missing)
        raise ArgumentError(
            f"{param.name} needs the size {' and '.join(missing)}, as in {call.format(example)}."
        )
    return value


def _shapes(system: System, known: Mapping[str, int], call: str) -> dict[Tensor, tuple[int, ...]]:
    shapes = {
        param: tuple(int(_number(system, size, known, param, call)) for size in param.shape)
        for param in system.params
    }
    for need in system.scope.requirements:
        symbols = need.left.free_symbols | need.right.free_symbols
        if all(symbol.name in known for symbol in symbols) and not need.holds(known):
            raise ShapeError(
                f"{need.reason}: the sizes must have {need.left} {need.op} {need.right}."
            )
    if (count := sum(map(math.prod, shapes.values()))) > ENTRIES:
        raise LimitError(
            f"these parameters have {count:,} entries; init makes at most {ENTRIES:,}."
        )
    return shapes


def _fill(kind: str, scale: float, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if kind == "normal":
        return random.normal(0, abs(scale), shape)
    if kind == "uniform":
        return random.uniform(-abs(scale), abs(scale), shape)
    if kind == "descending":
        steps = np.arange(math.prod(shape), dtype=float)
        return (steps.mean() - steps).reshape(shape)
    if kind == "identity":
        if len(shape) < 2:
            raise ModelError(f"init: identity needs a matrix, but the shape is {shape}.")
        return np.zeros(shape) + np.eye(shape[-2], shape[-1])
    return np.full(shape, scale)


def _read_rule(system: System, name: str, text: str) -> Rule:
    try:
        match parse_expression(str(text)):
            case s.Name("zeros" | "ones" as word):
                return Rule("constant", sympy.Integer(word == "ones"))
            case s.Name("descending" | "identity" as word):
                return Rule(word)
            case s.Call("normal" | "uniform", (argument,), ()) as call:
                kind = call.name
            case argument:
                kind = "constant"
        scale = Lowerer(system.scope.copy(), {}).position(argument)
        if scale.indices or scale.expr.has(BATCH, Scalar):
            raise ModelError("it is not arithmetic in numbers and sizes.")
    except SymnnError as error:
        raise ModelError(
            f"init of {name}, {text!r:.80}: {error.reason} Expected zeros, ones, identity,"
            " descending, a number, normal(deviation) or uniform(bound), as in normal(1 / sqrt(D))."
        ) from None
    return Rule(kind, scale.expr)


def _default_rules(system: System) -> dict[Tensor, Rule]:
    nodes = [(t, node) for t, body in system.program.items() for node in subexpressions(body)]
    rectified = {
        found
        for _, node in nodes
        if isinstance(node, Apply) and node.function in _RECTIFIERS
        for found in tensors(node)
    }
    rules: dict[Tensor, Rule] = {}
    fan_ins: dict[Tensor, Expr] = {}  # of the first product in each equation
    for tensor, node in nodes:
        for weight, fan_in in _weights(node):
            # He's variance before a rectifier, and LeCun's elsewhere.
            gain = 2 if tensor in rectified else 1
            rules.setdefault(weight, Rule("normal", sympy.sqrt(gain / fan_in)))
            fan_ins.setdefault(tensor, fan_in)
        for other, rule in _other_uses(node):
            rules.setdefault(other, rule)
    first_readers = readers(system.program)
    for param in set(system.params) - rules.keys():
        # Biases are not 0: that would put units on a kink, and every unit's turn at the origin.
        # Before a rectifier they stay small, so that no unit starts dead.
        reader = first_readers.get(param, [param])[0]
        if len(param.shape) > 1:
            rules[param] = Rule("normal", 1 / sympy.sqrt(param.shape[-1]))
        elif reader in fan_ins and reader not in rectified:
            rules[param] = Rule("uniform", 1 / sympy.sqrt(fan_ins[reader]))
        else:
            rules[param] = Rule("uniform", sympy.Rational(1, 10))
    return rules


def _weights(node: Expr) -> Iterator[tuple[Tensor, Expr]]:
    """The factors of a sum of products, each with how many of its entries the sum takes in."""
    if isinstance(node, Sum) and node.body.is_Mul:
        for weight in _accesses(node.body.args):
            if summed := set(node.bound) & free_indices(weight):
                yield weight.tensor, sympy.Mul(*(index.size for index in summed))


def _other_uses(node: Expr) -> Iterator[tuple[Tensor, Rule]]:
    """The tensors whose role shows in this node, each with the rule for that role."""
    if isinstance(node, Access) and any(map(tensors, node.subscripts)):
        yield node.tensor, Rule("normal")  # a table of embeddings
    elif node.is_Mul and sum(bool(tensors(factor)) for factor in node.args) > 1:
        gains = [factor.tensor for factor in _accesses(node.args) if len(factor.subscripts) < 2]
        yield from ((tensor, Rule("constant")) for tensor in gains)
    elif (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)) or (
        isinstance(node, Apply) and node.function == functions.log
    ):
        # A divisor, or what a root or a logarithm is taken of.
        yield from ((base.tensor, Rule("constant")) for base in _accesses(operands(node)[:1]))


def _accesses(parts: tuple[Expr, ...]) -> list[Access]:
    return [part for part in parts if isinstance(part, Access)]


def symmetric_params(system: System) -> set[Tensor]:
    """The parameters that are assumed to equal their transposes."""
    return {
        entry.tensor
        for entry, other, op in _assumed(system)
        if op == "==" and len(at := entry.subscripts) > 1
        if other == Access(entry.tensor, *at[:-2], at[-1], at[-2])
    }


def _meet_assumptions(system: System, values: dict[Tensor, Array]) -> None:
    """Makes symmetric matrices symmetric, and moves parameters inside their stated bounds."""
    for tensor in symmetric_params(system):
        values[tensor] = np.triu(values[tensor]) + np.triu(values[tensor], 1).mT
    bounds: dict[Tensor, list[float]] = {}
    for entry, other, op in _assumed(system):
        if op[0] in "<>" and other.is_number:
            bounds.setdefault(entry.tensor, [-math.inf, math.inf])[op[0] == "<"] = float(other)
    for tensor, (low, high) in bounds.items():
        value = values[tensor]
        if not np.all((low < value) & (value < high)):
            depth = min(high - low, 2) * (1 + np.tanh(value) / 2) / 2
            values[tensor] = np.asarray(low + depth if low > -math.inf else high - depth)


def _assumed(system: System) -> Iterator[tuple[Access, Expr, str]]:
    """The assumptions as `entry op other`, from each side that is one entry of a parameter."""
    for assumption in system.assumptions:
        left, right, op = assumption.left, assumption.right, assumption.op
        turned = op.translate(str.maketrans("<>", "><"))
        for entry, other, relation in ((left, right, op), (right, left, turned)):
            if isinstance(entry, Access) and entry.tensor in system.params:
                yield entry, other, relation
