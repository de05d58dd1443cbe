"""Prints comparisons: as conditions, as indicators and as Kronecker deltas."""

from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import Index
from ...equations.nodes import Access
from ...equations.sizes import affine
from ..symbols import subscript_list
from . import tex
from .positions import tight
from .tex import Tex

if TYPE_CHECKING:
    from .typesetter import At, Typesetter

_RELATIONS = {"<": "<", "<=": r"\le", ">": ">", ">=": r"\ge", "==": "=", "!=": r"\ne"}


def comparisons(node: s.Node) -> list[s.Comparison]:
    """The comparisons of which `node` is the product; none if it is anything else."""
    if isinstance(node, s.Binary) and node.op == "*":
        left, right = comparisons(node.left), comparisons(node.right)
        return left + right if left and right else []
    return [node] if isinstance(node, s.Comparison) else []


def comparison(setter: "Typesetter", node: s.Comparison, at: "At") -> Tex:
    """1 if the comparison holds, else 0."""
    sides = _positions(setter, node)
    if sides and node.op == "==" and r"\delta" not in setter.symbols.bases:
        return Tex(rf"\delta_{{{subscript_list(list(map(tight, sides)))}}}")
    return Tex(r"\mathbb{I}" + tex.fenced(condition(setter, node, at), "[", "]"))


def condition(setter: "Typesetter", node: s.Node, at: "At") -> str:
    """`node` as a statement that is true or false."""
    relations = [_relation(setter, part, at) for part in comparisons(node)]
    return r" \text{ and } ".join(relations) or rf"{setter.operand(node, at).text} \ne 0"


def _relation(setter: "Typesetter", node: s.Comparison, at: "At") -> str:
    sides = _positions(setter, node)
    left, right = sides or (setter.operand(side, at).text for side in (node.left, node.right))
    return f"{left} {_RELATIONS[node.op]} {right}"


def _positions(setter: "Typesetter", node: s.Comparison) -> list[str]:
    """Both sides, counted as they are printed, if `node` compares positions."""
    sides = node.left, node.right
    exprs = [setter.value(side).expr for side in sides]
    integers = setter.printer.scope.index_inputs
    looked_up = [expr for expr in exprs if isinstance(expr, Access) and expr.tensor in integers]
    if setter.shape(node) or not all(expr in looked_up or affine(expr) for expr in exprs):
        return []
    if not looked_up and not any(expr.has(Index) for expr in exprs):
        return []
    positions = setter.positions
    origin = positions.origin(exprs[0] if exprs[0].has(Index) else exprs[1])
    return [positions.text(positions.position(side) + origin) for side in sides]
