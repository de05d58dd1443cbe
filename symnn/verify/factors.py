"""Names the number by which a term is off: a fraction, times powers of sizes or constants."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from ..equations import syntax as s
from ..equations.parser import parse_expression
from .edits import ONE, negated, times
from .shrinking import declared_text, height

_ROOTS = {
    "sqrt(2)": math.sqrt(2),
    "pi": math.pi,
    "sqrt(pi)": math.sqrt(math.pi),
    "log(2)": math.log(2),
}
Factor = tuple[Fraction, Sequence[tuple[str, int]]]  # a number, and units with exponent 1 or -1


def spellings(
    ratios: Sequence[float], sizes: Sequence[Mapping[str, int]], constants: Mapping[str, float]
) -> Iterator[Factor]:
    """Simple factors that have each of `ratios` as their value at the matching `sizes`."""
    units: dict[str, list[float]] = {}
    for name in list(sizes[0])[:16]:
        values = [float(known[name]) for known in sizes]
        units[name] = values
        units[f"sqrt({name})"] = [math.sqrt(value) for value in values]
        units[f"({name} - 1)"] = [value - 1 for value in values]
    units |= {text: [value] * len(sizes) for text, value in {**constants, **_ROOTS}.items()}
    powers = [(text, way) for text, values in units.items() if all(values) for way in (-1, 1)]
    found = []
    for count in range(3):
        for chosen in itertools.combinations_with_replacement(powers, count):
            rest = [
                r / math.prod(units[u][k] ** e for u, e in chosen) for k, r in enumerate(ratios)
            ]
            if math.isfinite(rest[0]) and all(
                math.isclose(r, rest[0], rel_tol=1e-12) for r in rest
            ):
                number = Fraction(rest[0]).limit_denominator(10**5)
                if number and math.isclose(number, rest[0], rel_tol=1e-13):
                    found.append((height(abs(number)) * 3**count, number, chosen))
    for cost, number, chosen in sorted(found)[:3]:
        if cost < 2 * min(found)[0]:
            yield number, chosen


def scaled(node: s.Node, factor: Factor) -> s.Node:
    """`node` times a factor, changing a number that is there rather than adding one."""
    if isinstance(node, s.Neg):
        return negated(scaled(node.operand, factor))
    number, units = factor
    size = abs(number)
    if size != 1 and (merged := _merged(node, size)) is not None:
        node, size = merged, Fraction(1)
    for text, way in (*units, (str(size.numerator), 1), (str(size.denominator), -1)):
        unit = parse_expression(declared_text(text))
        if unit != ONE:
            node = times(unit, node) if way > 0 else s.Binary("/", node, unit)
    return negated(node) if number < 0 else node


def _merged(node: s.Node, factor: Fraction) -> s.Node | None:
    """`node` times `factor`, if one of its own factors or divisors is a number to absorb that."""
    match node:
        case s.Number(value) if value:
            new = value * factor
            return s.Number(new) if new.denominator == 1 or value.denominator != 1 else None
        case s.Neg(operand):
            merged = _merged(operand, factor)
            return merged and s.Neg(merged)
        case s.Binary("*" | "/" | "@" as op, left, right):
            if (merged := _merged(left, factor)) is not None:
                return right if merged == ONE and op == "*" else s.Binary(op, merged, right)
            if (merged := _merged(right, 1 / factor if op == "/" else factor)) is not None:
                return left if merged == ONE else s.Binary(op, left, merged)
    return None
