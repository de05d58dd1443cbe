"""Rewrites an array program into the calls that NumPy runs fastest. The values stay the same.

NumPy is quick along long contiguous axes and very slow on operands in different memory orders. So
every (samples, units) array gets the one order that `runtime.is_narrow` picks for its shape.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..equations.atoms import BATCH, Shape
from .graph import Function, Node, is_entrywise, leaves
from .ordering import Length
from .runtime import MANY, is_narrow

_EXTREMES = ("maximum", "minimum")
_ORDER_MATTERS = frozenset(("where", "cast", "inner", "largest", "finite_largest"))
_IN_LAYOUT = frozenset(("product", "across", "where", "cast", "laid_out"))
_LONG_ROW = 512


def tuned(function: Function, in_loop: bool = False) -> Function:
    """`function` and those that it calls, tuned. A recurrence's arrays keep their own order."""
    laid_out: dict[Node, Node] = {}
    windows = _shared_windows(function)

    def in_layout(node: Node) -> Node:
        if not _is_table(node) or is_entrywise(node.op) or node.op in _IN_LAYOUT:
            return node
        if node not in laid_out:
            laid_out[node] = Node("laid_out", (node,), node.shape, node.kind, order=node.order)
        return laid_out[node]

    def rule(node: Node) -> Node:
        op, args = node.op, node.args
        if any(isinstance(leaf, Function) for leaf in leaves(args)):
            return replace(node, args=(tuned(args[0], op == "scan"), *args[1:]))
        if op == "matmul":
            return replace(node, op="product" if _is_table(node) and not in_loop else "dot")
        if op == "window" and node.order in windows:
            return replace(node, op="packed", args=(replace(node, name=None), windows[node.order]))
        if not in_loop and (op in _ORDER_MATTERS or is_entrywise(op)):
            args = tuple(in_layout(arg) if isinstance(arg, Node) else arg for arg in args)
            node = replace(node, args=args)
            if _is_table(node) and is_entrywise(op) and not any(map(_is_table, node.inputs)):
                return replace(node, op="across", args=(op, *args))
        if op in _EXTREMES and node.shape and any(arg.is_number for arg in args):
            number, array = sorted(args, key=lambda arg: not arg.is_number)
            return replace(
                node, op="at_least" if op == "maximum" else "at_most", args=(array, number)
            )
        if op == "sign" and args[0].op == "at_least" and args[0].args[1].args == (0,):
            return replace(node, op="is_positive")
        return node

    return function.rewritten(rule)


def _shared_windows(function: Function) -> dict[int, tuple[int, ...]]:
    """The overlapping windows that several products read, with the axes of a kernel in each."""
    uses = [(a, n) for n in function.steps if n.op == "contract" for a in n.inputs]
    counts = Counter(array for array, _ in uses)
    found = {}
    for array, node in uses:
        if array.op == "window" and counts[array] > 1 and BATCH in node.shape:
            *words, result = node.args[0].replace("->", ",").split(",")
            word = words[node.inputs.index(array)]
            if any(len(walk) > 2 for walk in array.args[2]):
                found[array.order] = tuple(k for k, c in enumerate(word) if c not in result)
    return found


def buffer_size(function: Function, length: Length) -> int | None:
    """A length for NumPy's buffers, if a shorter one than its own would be quicker.

    To broadcast along rows that are shorter than its buffers, NumPy copies several into one. That
    pays only for short rows.
    """
    gain = 0
    for symbolic, count in Counter(_broadcasts(function)).items():
        shape = [int(length(size)) for size in symbolic]
        turned = len(shape) == 2 and symbolic[0] == BATCH and is_narrow(*shape)
        gain += count * math.prod(shape) * (1 if shape[0 if turned else -1] >= _LONG_ROW else -1)
    return _LONG_ROW if gain > 8 * MANY else None


def _broadcasts(function: Function) -> Iterator[Shape]:
    for node in function.steps:
        if node.args and isinstance(node.args[0], Function):
            yield from _broadcasts(node.args[0])
        elif node.op == "across" or is_entrywise(node.op):
            if any(source.shape not in ((), node.shape) for source in node.inputs):
                yield node.shape


def _is_table(node: Node) -> bool:
    return len(node.shape) == 2 and node.shape[0] == BATCH and node.shape[1] != 1
