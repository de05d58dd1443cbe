"""Prints `name(...)` in the notation that mathematics has for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...equations import syntax as s
from ...equations.atoms import fresh_indices
from ...equations.calls import NAMES, REDUCTIONS, bound_indices, index_name
from ...equations.functions import FUNCTIONS
from ...equations.syntax import is_call
from ...equations.text import to_text
from ..symbols import given_symbol, word
from . import conditions, tex
from .tex import ATOM, PRODUCT, SCRIPTED, Tex

if TYPE_CHECKING:
    from .typesetter import At, Typesetter

_KNOWN = frozenset("exp log sin cos tan sinh cosh tanh max min det".split())
_LETTERS = {"sigmoid": r"\sigma", "normal_cdf": r"\Phi"}
_NORMALISING = ("softmax", "log_softmax", "first_max")
_GRADIENTS = ("grad", "total_grad")


def takes_picks(setter: "Typesetter", node: s.Call, at: "At") -> bool:
    """Whether subscripts on the call's result can go inside it."""
    if node.name in _GRADIENTS:
        return True
    if node.name == "with_bias":
        return setter.is_entry(node, at) and isinstance(node.args[0], s.Name)
    entrywise = _is_elementwise(node) or node.name in ("where", "sqrt", "outer", "diff")
    return entrywise and setter.is_entry(node, at)


def _is_elementwise(node: s.Call) -> bool:
    stem = node.name.rstrip("'")
    if stem in REDUCTIONS:
        return stem in FUNCTIONS and len(node.args) == 2 and not bound_indices(node)
    return stem in FUNCTIONS or stem not in _HANDLERS


def call(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    """The call, or its entry `at` if it takes picks."""
    handler = _function if _is_elementwise(node) else _HANDLERS[node.name]
    return handler(setter, node, at)


def _escaped(name: str) -> str:
    return name.replace("_", r"\_")


def _operator_name(name: str) -> str:
    return "\\" + name if name in _KNOWN else rf"\operatorname{{{_escaped(name)}}}"


def _function_name(setter: "Typesetter", name: str) -> str:
    """A scalar function's symbol, with its primes."""
    stem, symbols = name.rstrip("'"), setter.symbols
    primes = name[len(stem) :]
    if stem in symbols.given or stem not in FUNCTIONS:
        symbol = symbols.function(stem)
        if symbol.sup:
            return replace(symbol, sup=symbol.sup + r"\prime" * len(primes)).whole()
        return symbol.whole() + primes
    letter = _LETTERS.get(stem)
    return (letter if letter and letter not in symbols.bases else _operator_name(stem)) + primes


def _function(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    arguments = [setter.operand(argument, at) for argument in node.args]
    if node.name == "abs":
        return Tex(tex.fenced(arguments[0].text, r"\lvert", r"\rvert"))
    printed = tex.applied(_function_name(setter, node.name), *(a.text for a in arguments))
    if node.name == "log" and isinstance(node.args[0], s.Name | s.Subscript):
        if arguments[0].level >= SCRIPTED:
            return Tex(rf"\log {arguments[0].text}", PRODUCT, printed.text)
    return printed


def _axes(setter: "Typesetter", node: s.Call, default: Sequence[int]) -> list[int]:
    """The axes of the first argument along which the call works, from 0."""
    rank = len(setter.shape(node.args[0]))
    given = next((k.value for k in node.keywords if k.name == "axis"), s.Name("None"))
    items = given.items if isinstance(given, s.Items) else (given,)
    numbers = default if given == s.Name("None") else [setter.positions.position(i) for i in items]
    return sorted(int(number) % rank for number in numbers)


def _on_axes(name: str, axes: Sequence[int]) -> str:
    return rf"\operatorname{{{_escaped(name)}}}_{{{','.join(str(axis + 1) for axis in axes)}}}"


def _norm(operand: Tex, rank: int) -> Tex:
    return Tex(tex.fenced(operand.text, r"\lVert", r"\rVert") + ("_F" if rank > 1 else ""))


def _reduction(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    if bound_indices(node):
        return _over_indices(setter, node)
    (operand,) = node.args
    shape = setter.shape(operand)
    if not shape:
        return _norm(setter.tex(operand), 0) if node.name == "norm" else setter.tex(operand)
    axes = _axes(setter, node, range(len(shape)))
    if len(axes) == len(shape):
        return _over_all(setter, node.name, operand)
    inside = setter.tex(operand).text
    if axes == [len(shape) - 1]:
        return tex.applied(_operator_name("row" + node.name), inside)
    if (axes, len(shape)) == ([0], 2):
        columns = tex.applied(_operator_name("col" + node.name), inside)
        return tex.transposed(columns) if len(setter.shape(node)) == 2 else columns
    return tex.applied(_on_axes(node.name, axes), inside)


def _over_all(setter: "Typesetter", name: str, operand: s.Node) -> Tex:
    shape = setter.shape(operand)
    match name, operand:
        case "norm", _:
            return _norm(setter.tex(operand), len(shape))
        case "sum", s.Binary("**", base, s.Number(2)):
            return tex.raised(_norm(setter.tex(base), len(shape)), "2")
        case "sum", _:
            indices = fresh_indices(shape)
            for index in indices:
                setter.positions.invent(index, "k" if len(shape) == 1 else "ji")
            signs = setter.positions.signs(r"\sum", indices)
            printed = tex.operator(signs, setter.tex(operand, indices))
            setter.positions.forget(indices)
            return printed
    return tex.applied(_operator_name(name), setter.tex(operand).text)


def _over_indices(setter: "Typesetter", node: s.Call) -> Tex:
    positions = setter.positions
    indices = [positions.declare(item, index_name(item)) for item in node.args[1:]]
    body = setter.tex(node.args[0])
    sign = "\\" + node.name if node.name in ("max", "min") else r"\sum"
    stated = [i for i, x in zip(indices, node.args[1:], strict=True) if isinstance(x, s.Comparison)]
    signs = positions.signs(sign, indices, stated)
    positions.forget(indices)
    if node.name == "logsumexp":
        return tex.operator(rf"\log {signs}", tex.applied(r"\exp", body.text))
    if node.name == "norm":
        return Tex(rf"\sqrt{{{signs} {tex.raised(body, '2').text}}}")
    if node.name == "mean" and signs:
        count = setter.printer.size(math.prod(index.size for index in indices))
        signs = f"{tex.fraction('1', count).text} {signs}"
    return tex.operator(signs, body)


def _over_samples(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    count = setter.symbols.batch_size
    if node.name == "batch_size":
        return Tex(count)
    outside, setter.in_batch_sum = setter.in_batch_sum, True
    body = setter.tex(node.args[0])
    setter.in_batch_sum = outside
    share = tex.fraction("1", count).text + " " if node.name == "batch_mean" else ""
    return tex.operator(rf"{share}\sum_{{{setter.symbols.sample}=1}}^{{{count}}}", body)


def _normalising(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    operand, *indices = node.args
    name = _operator_name(node.name)
    if indices:
        letters = (setter.symbols.index(to_text(index)) for index in indices)
        name += f"_{{{','.join(letters)}}}"
    elif (axes := _axes(setter, node, [-1])) != [len(setter.shape(operand)) - 1]:
        name = _on_axes(node.name, axes)
    return tex.applied(name, setter.tex(operand).text)


def _where(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    rows = []
    rest: s.Node = node
    while isinstance(rest, s.Call) and rest.name == "where":
        test, then, rest = rest.args
        condition = conditions.condition(setter, test, at)
        rows.append(rf"{setter.operand(then, at).text} & \text{{if }} {condition}")
    rows.append(rf"{setter.operand(rest, at).text} & \text{{otherwise}}")
    text = r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"
    return Tex(text, PRODUCT, tex.fenced(text))


def _gradient(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    (operand,) = node.args
    name = to_text(node)
    if name in setter.printer.verbatim:
        return setter.picked(tex.verbatim(setter.printer.verbatim[name]), at)
    if name in setter.symbols.given:
        symbol = replace(given_symbol(setter.symbols.given[name]), array=bool(setter.shape(node)))
        return setter.symbol(symbol, node, at)
    sign = r"\partial" if node.name == "grad" else r"\mathrm{d}"
    below = setter.tex(operand, at).within(SCRIPTED).text
    return tex.fraction(f"{sign} {setter.symbols.objective}", f"{sign} {below}")


def _derivative(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    below: list[str] = []
    upper: s.Node = node
    while isinstance(upper, s.Call) and upper.name == "diff":
        upper, variable = upper.args
        cut = len(at) - len(setter.shape(variable)) if at else 0
        below.insert(0, r"\partial " + setter.tex(variable, at[cut:]).within(SCRIPTED).text)
        at = at[:cut]
        if any(is_call(part, "diff") for part in s.walk(variable)):
            break  # a derivative by a derivative is no second derivative
    sign = r"\partial" + (f"^{{{len(below)}}}" if len(below) > 1 else "")
    above, variables = setter.tex(upper, at), r" \, ".join(below)
    if above.level >= SCRIPTED:
        return tex.fraction(f"{sign} {above.text}", variables)
    text = f"{tex.fraction(sign, variables).text} {above.within(ATOM).text}"
    return Tex(text, PRODUCT, tex.fenced(text))


def _outer(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    left, right = (arg.operand if isinstance(arg, s.Transpose) else arg for arg in node.args)
    first, second = setter.tex(left, at[:1]), setter.tex(right, at[1:])
    return tex.juxtaposed([first, second if at else tex.transposed(second)])


def _inverse(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    return tex.raised(setter.tex(node.args[0]), "-1" if node.name == "inv" else "+")


def _filled(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    shape = setter.shape(node)
    if node.name != "ones":
        return Tex(r"\mathbf{0}" if node.name == "zeros" else r"\mathbf{I}")
    column = Tex(r"\mathbf{1}")
    if len(shape) < 2 or shape[-1] == 1:
        return column
    return tex.juxtaposed([column, tex.transposed(column)][shape[-2] == 1 :])


def _joined(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    if at:  # the bias unit is entry 0
        assert isinstance(node.args[0], s.Name)
        return setter.symbol(setter.symbols[node.args[0].id], node, at)
    rank = len(setter.shape(node))
    parts = [setter.tex(part).text for part in node.args]
    if node.name == "with_bias":
        parts.insert(0, "1" if rank == 1 else r"\mathbf{1}")
    given = (item for k in node.keywords for item in getattr(k.value, "items", (k.value,)))
    axis = next((setter.positions.position(x) for x in given if x != s.Name("None")), -1) % rank
    if rank > 2:
        return tex.applied(_on_axes("concat", [axis]), *parts)
    return _blocks(parts, axis)


def _padded(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    """One row or column of zeros is shown in place."""
    operand, *widths = node.args
    rank, axes = len(setter.shape(node)), _axes(setter, node, [-1])
    counts = [setter.positions.position(width) for width in widths]
    filled = any(keyword.name == "value" for keyword in node.keywords)
    if filled or rank > 2 or len(axes) > 1 or sorted(counts, key=str) != [0, 1]:
        return _plain(setter, node, at)
    zero = "0" if rank == 1 else r"\mathbf{0}" if axes[0] else r"\mathbf{0}^\top"
    parts = [zero, setter.tex(operand).text]
    return _blocks(parts if counts[0] else parts[::-1], axes[0])


def _blocks(parts: Sequence[str], axis: int) -> Tex:
    return Tex(r"\begin{bmatrix} " + (" & " if axis else r" \\ ").join(parts) + r" \end{bmatrix}")


def _plain(setter: "Typesetter", node: s.Call, at: "At") -> Tex:
    """A call that mathematics has no sign for. Axes are subscripts, counted from 1."""
    arguments = [
        setter.tex(argument).text for argument in node.args if not isinstance(argument, s.Items)
    ]
    arguments += [
        setter.tex(item).text for a in node.args if isinstance(a, s.Items) for item in a.items
    ]
    name = _operator_name(node.name)
    for keyword in node.keywords:
        if keyword.name == "axis":
            name = _on_axes(node.name, _axes(setter, node, [-1]))
        else:
            arguments.append(f"{word(keyword.name, False)}={setter.tex(keyword.value).text}")
    return tex.applied(name, *arguments)


def _around(left: str, right: str) -> Callable[["Typesetter", s.Call, "At"], Tex]:
    return lambda setter, node, at: Tex(tex.fenced(setter.tex(node.args[0]).text, left, right))


_HANDLERS: dict[str, Callable[["Typesetter", s.Call, "At"], Tex]] = {
    **dict.fromkeys(NAMES - FUNCTIONS.keys(), _plain),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(_NORMALISING, _normalising),
    **dict.fromkeys(_GRADIENTS, _gradient),
    **dict.fromkeys(("batch_sum", "batch_mean", "batch_size"), _over_samples),
    **dict.fromkeys(("inv", "pinv"), _inverse),
    **dict.fromkeys(("zeros", "ones", "eye"), _filled),
    **dict.fromkeys(("concat", "with_bias"), _joined),
    "pad": _padded,
    "where": _where,
    "diff": _derivative,
    "outer": _outer,
    "floor": _around(r"\lfloor", r"\rfloor"),
    "size": lambda setter, node, at: setter.tex(node.args[0]),
    "sqrt": lambda setter, node, at: Tex(
        rf"\sqrt{{{setter.operand(node.args[0], at).text}}}", SCRIPTED
    ),
}
