"""Prints a syntax tree in the equation language, with the brackets that it needs and no more."""

from decimal import Decimal
from fractions import Fraction

from . import syntax as s

COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)


def precedence(node: s.Node) -> int:
    """How tightly the outermost operator of `node` binds."""
    match node:
        case s.Comparison():
            return COMPARISON
        case s.Add():
            return SUM
        case s.Binary(op):
            return POWER if op == "**" else PRODUCT
        case s.Neg(operand):
            return PRODUCT if precedence(operand) == PRODUCT else SIGN
        case s.Number(value, text) if "/" in (text or number_text(value)):
            return PRODUCT
    return ATOM


def number_text(value: Fraction) -> str:
    """`value` as an integer, an exact decimal or a quotient."""
    if value.denominator == 1:
        return str(value.numerator)
    decimal = repr(float(value)) if abs(value) < 1e300 else "0"
    return decimal if Fraction(Decimal(decimal)) == value else str(value)


def statement_text(statement: s.Statement) -> str:
    """The text of a whole statement."""
    return " = ".join(map(to_text, statement.sides))


def to_text(node: s.Node, context: int = COMPARISON) -> str:
    """The text of `node`, bracketed if it binds more loosely than `context`."""
    text = _bare(node)
    return f"({text})" if precedence(node) < context else text


def _listed(nodes: tuple[s.Node, ...]) -> str:
    return ", ".join(map(to_text, nodes))


def _bare(node: s.Node) -> str:
    match node:
        case s.Number(value, text):
            return text or number_text(value)
        case s.Name(name):
            return name
        case s.Neg(operand):
            return "-" + to_text(operand, ATOM if isinstance(operand, s.Neg) else PRODUCT)
        case s.Add((first, *rest)):
            return to_text(first, PRODUCT) + "".join(
                f" - {to_text(term.operand, PRODUCT)}"
                if isinstance(term, s.Neg)
                else f" + {to_text(term, PRODUCT)}"
                for term in rest
            )
        case s.Binary("**", left, right):
            return f"{to_text(left, ATOM)}**{to_text(right, SIGN)}"
        case s.Binary(op, left, right):
            # `a * b @ c` is legal, but few readers know how it groups.
            mixed = isinstance(left, s.Binary) and (left.op == "@") != (op == "@") and op != "/"
            return f"{to_text(left, SIGN if mixed else PRODUCT)} {op} {to_text(right, SIGN)}"
        case s.Comparison(op, left, right):
            return f"{to_text(left, SUM)} {op} {to_text(right, SUM)}"
        case s.Transpose(operand):
            return (
                f"({to_text(operand)}).T"
                if isinstance(operand, s.Number)
                else (to_text(operand, ATOM) + ".T")
            )
        case s.Slice(start, stop, step):
            parts = (start, stop, step) if step else (start, stop)
            return ":".join(to_text(part) if part else "" for part in parts)
        case s.Subscript(base, items):
            return f"{to_text(base, ATOM)}[{_listed(items)}]"
        case s.Items(items):
            return f"({_listed(items)})"
        case s.Keyword(name, value):
            return f"{name}={to_text(value)}"
        case s.Call(name, args, keywords):
            return f"{name}({_listed((*args, *keywords))})"
    raise TypeError(f"not a syntax node: {node!r}")
