"""Moves the work on independent samples into a function that can be run block by block."""

import sympy

from ..equations.atoms import BATCH
from .graph import CHEAP_VIEWS, FLOAT_TYPE, VIEWS, Function, Node, boundary, leaves

# Operations that add up over the axes they drop, so that blocks' results can be added.
_ADDING = frozenset(("total", "matmul", "inner", "contract", "scatter_add"))
# Each block runs a recurrence's whole loop, so its size is set by one step's arrays.
_STEP_WEIGHT = 8
_INPUT_DISCOUNT = 8


def in_blocks(function: Function) -> Function:
    """`function` around a call of `in_blocks`; unchanged if samples depend on each other."""
    totals = _totals(function)
    if totals is None:
        return function
    joined = [node for node in function.results if _is_local(node)]
    results = (*totals, *joined)
    if not results:
        return function
    summed, given = set(totals), set(function.parameters)

    def inside(node: Node) -> bool:
        cheap = node.op in CHEAP_VIEWS and node.name is None
        return (node in summed or _is_local(node) or cheap) and node not in given

    shared = boundary(results, inside)
    fixed = [node for node in shared if not _is_local(node)]
    arrays = [node for node in shared if _is_local(node)]
    part = Function(f"{function.name}_block", (*fixed, *arrays), results, counts_samples=True)
    loops = [node.args[0] for node in part.steps if node.op == "scan"]
    width = _STEP_WEIGHT * _width(loops) or _width([part]) + 1
    weights = sympy.Add(*{sympy.Mul(*node.shape) for node in (*fixed, *totals)})
    arguments = (
        part,
        BATCH,
        (*part.symbols[1:], *fixed),
        tuple(arrays),
        len(totals),
        width,
        weights,
    )
    call = Node("in_blocks", (*arguments, FLOAT_TYPE), (), order=min(n.order for n in results))
    items = {  # by order, which a node keeps when it is rewritten
        node.order: Node("item", (call, place), node.shape, name=node.name, order=call.order)
        for place, node in enumerate(results)
    }
    return function.rewritten(lambda node: items.get(node.order, node))


def _width(functions: list[Function]) -> sympy.Expr:
    """A sample's entries in one array of each shape. Inputs, which are only read, count less."""
    steps = [node for function in functions for node in function.steps if _is_local(node)]
    made = {node.shape for node in steps if node.op not in VIEWS or node.op == "window"}
    read = {node.shape for node in steps if node.op == "floats"} - made
    entries = [sympy.Add(*(sympy.Mul(*shape) / BATCH for shape in group)) for group in (made, read)]
    return entries[0] + sympy.floor(entries[1] / _INPUT_DISCOUNT)


def _is_local(node: Node) -> bool:
    return BATCH in node.shape


def _totals(function: Function) -> list[Node] | None:
    """The sums over the samples; None if anything else mixes them, or a sample reads such a sum."""
    totals: list[Node] = []
    late: set[Node] = set()
    for node in function.steps:
        if node.shape.count(BATCH) > 1:
            return None
        if any(_totals(leaf) != [] for leaf in leaves(node.args) if isinstance(leaf, Function)):
            return None
        reads_samples = any(map(_is_local, node.inputs))
        if not late.isdisjoint(node.inputs):
            if reads_samples or _is_local(node):
                return None
            late.add(node)
        elif reads_samples and not _is_local(node):
            if node.op not in _ADDING:
                return None
            totals.append(node)
            late.add(node)
    return totals
