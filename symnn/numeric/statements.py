"""Groups an array program's nodes into statements, and finds what can be done in place."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from .graph import CHEAP_VIEWS, VIEWS, Function, Node, is_entrywise, owners

_NESTED = 2  # operations that a statement may hold beside its own


@dataclass
class Statement:
    """Computes `node`. Afterwards nothing reads the nodes in `freed`."""

    node: Node
    freed: list[Node] = field(default_factory=list)


def overwritable(function: Function) -> dict[Node, Node]:
    """For each entrywise step that can do so, the operand whose memory it takes over."""
    last_reader: dict[Node, Node | None] = {}
    for node in function.steps:
        last_reader.update((owner, node) for source in node.inputs for owner in owners(source))
    kept = (*function.parameters, *(owner for node in function.results for owner in owners(node)))
    last_reader.update(dict.fromkeys(kept))
    found = {}
    for node in function.steps:
        if node.shape and node.kind == "f" and is_entrywise(node.op):
            for source in node.inputs:
                fits = source.shape == node.shape and source.kind == "f" and source.op not in VIEWS
                if fits and last_reader[source] is node:
                    found[node] = source
                    break
    return found


def statements(function: Function, overwritten: Mapping[Node, Node]) -> list[Statement]:
    """The nodes that get a statement of their own. The others are written where they are read."""
    reads = Counter(source for node in function.steps for source in node.inputs)
    reads.update(function.results)
    reader = {source: node for node in function.steps for source in node.inputs}
    in_place = {*overwritten, *overwritten.values()}
    result: list[Statement] = []
    nested: set[Node] = set()  # in the statement after this one
    for node in reversed(function.steps):
        if node.is_number or (node.name is None and node.op in CHEAP_VIEWS) or node.op == "item":
            continue
        passing = node.name is None and reads[node] == 1 and node not in in_place
        if passing and reader.get(node) in nested and len(nested) <= _NESTED:
            nested.add(node)
        else:
            result.append(Statement(node))
            nested = {node}
    _mark_freed(function, result)
    return result[::-1]


def _mark_freed(function: Function, last_first: list[Statement]) -> None:
    stated = {statement.node for statement in last_first}
    seen = set(function.parameters)

    def first_seen(nodes: tuple[Node, ...]) -> list[Node]:
        found = []
        for node in nodes:
            if node not in seen:
                seen.add(node)
                found += [node] if node in stated or node.op == "item" else first_seen(node.inputs)
        return found

    first_seen(function.results)
    for statement in last_first:
        statement.freed = [node for node in first_seen(statement.node.inputs) if node.shape]
    for statement in last_first[:1]:
        statement.freed = []
