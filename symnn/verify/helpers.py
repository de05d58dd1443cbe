"""The definitions that come with claims: which of them a formula rests on, and what they mean."""

from collections.abc import Iterable, Sequence

from ..equations import syntax as s
from ..equations.calls import NAMES
from ..equations.definitions import defined_name

_MOST_NODES = 300


def mentioned(nodes: Iterable[s.Node]) -> list[str]:
    """The tensors, indices and functions that these mention."""
    parts = (part for node in nodes for part in s.walk(node))
    found = (
        p.id if isinstance(p, s.Name) else p.name for p in parts if isinstance(p, s.Name | s.Call)
    )
    return list(dict.fromkeys(name.rstrip("'") for name in found))


def helper_name(statement: s.Statement) -> str:
    """The name that a statement would define, or "" if its left side can define none."""
    match left := statement.sides[0]:
        case s.Call("initial", (s.Name(name),)):
            return name
        case s.Call(name, args) if all(isinstance(argument, s.Name) for argument in args):
            return "" if name in NAMES or name.endswith("'") else name
    return defined_name(left) or ""


def behind(nodes: Iterable[s.Node], definitions: Sequence[s.Statement]) -> tuple[s.Statement, ...]:
    """Those of `definitions` that the nodes rest on, in order."""
    wanted, count = set(mentioned(nodes)), 0
    while count < len(wanted):
        count = len(wanted)
        for statement in reversed(definitions):
            if helper_name(statement) in wanted:
                wanted.update(mentioned(statement.sides))
    return tuple(statement for statement in definitions if helper_name(statement) in wanted)


def without_helpers(node: s.Node, definitions: Sequence[s.Statement]) -> s.Node:
    """`node` with these helpers written out, as far as it stays short enough to read."""
    for left, right in (definition.sides for definition in reversed(definitions)):
        if sum(1 for _ in s.walk(node)) > _MOST_NODES:
            break
        uses = {part: _instance(left, right, part) for part in s.walk(node)}
        node = s.substituted(node, {part: new for part, new in uses.items() if new})
    return node


def _instance(left: s.Node, right: s.Node, use: s.Node) -> s.Node | None:
    """What `use` stands for, if it is an instance of the definition `left = right`."""
    match left, use:
        case s.Subscript(name, own), s.Subscript(other, given):
            pass
        case s.Call(name, own), s.Call(other, given):
            pass
        case _:
            return right if left == use else None
    fits = name == other and len(own) == len(given)
    return s.substituted(right, dict(zip(own, given, strict=True))) if fits else None
