"""The first section: a picture of the model, its symbols, and the conventions."""

import re
from collections.abc import Hashable, Iterator

from sympy import Expr

from ..equations.atoms import Tensor, gradient_of
from ..equations.program import blocks, needed, time_shifts
from ..equations.traversal import tensors
from .document import Block, Figure, Heading, Math, Paragraph, Table, Text
from .flow import Box, flow_figure
from .grids import positions
from .layers import WRITTEN_OUT, Equation, elided
from .measure import SUMS, atoms, width
from .typesetter import Typesetter
from .units import DOTS, Column, units_figure

_SHAPE = 11.0  # ems
_DRAWN = 28  # equations in a flow diagram
# For each sign that the prose explains: a pattern that finds it, and how the table shows it.
_SIGNS = {
    "product": (r" \\odot ", r"\odot"),
    "power": (r"\^\{\\odot", r"(\cdot)^{\odot 2}"),
    "indicator": (r"\\mathbb\{I\}", r"\mathbb{I}[\cdot]"),
    "kronecker": (r"\\delta_\{[^{}]{2,}\}", r"\delta_{ij}"),
    "ones": (r"\\mathbf\{1\}", r"\mathbf{1}"),
    "norm": (r"\\lVert", r"\lVert \cdot \rVert"),
    "slice": (r":", r"(\cdot)_{:,1:}"),
    "pseudo_inverse": (r"\^\{\+\}", r"(\cdot)^{+}"),
    "normal_cdf": (r"\\Phi(\\left)?\(", r"\Phi"),
    "floor": (r"\\lfloor", r"\lfloor \cdot \rfloor"),
}
# What each notation of `mlp` also calls the network's output.
_OUTPUTS = {
    "standard": r"\hat{\mathbf{y}}",
    "theta": r"h_{\Theta}(\mathbf{x})",
    "units": r"\mathbf{y}",
}


def overview(page: Typesetter, figures: bool, formulas: str) -> Iterator[Block]:
    """The section's blocks. It explains the signs that occur in `formulas`."""
    say, system = page.say, page.system
    yield Heading(1, say("overview.heading"))
    yield Paragraph(say.joined(_introduction(page)))
    if figures:
        yield _units(page) if system.spec.mlp else _flow(page)
    header = tuple(say(f"table.{column}") for column in ("symbol", "shape", "meaning"))
    yield Table(header, (*_symbols(page, formulas), *_signs(page, formulas)))
    if sizes := page.long_sizes.definitions:
        yield Paragraph(say("overview.sizes"))
        yield page.display(
            [Equation(name, (size,), relation=r"\equiv") for name, size in sizes.items()]
        )
    yield Paragraph(say.joined(_conventions(page, formulas)))
    if system.assumptions:
        stated = (Math(page.printer.latex(each.node)) for each in system.assumptions)
        yield Paragraph(say("overview.assumptions", assumptions=say.listed(stated)))


def _introduction(page: Typesetter) -> Iterator[Text]:
    say, system = page.say, page.system
    output = Math(page.symbol(system.output))
    if mlp := system.spec.mlp:
        hidden = len(mlp["layers"]) - 1
        yield say(
            f"overview.hidden_{min(hidden, 2)}",
            task=say(f"task.{mlp['task']}"),
            count=hidden,
            input=page.listed(system.inputs[:1]),
            output=output,
        )
        if widths := _many_widths(page):
            yield say("overview.widths", widths=say.listed(Math(page.size(x)) for x in widths))
        if not system.spec.symbols:
            yield say("overview.alias", alias=Math(_OUTPUTS[mlp["notation"]]))
    else:
        used = needed(system.program, [system.output])
        given = [t for t in system.inputs if t in used] or [t for t in system.params if t in used]
        if given:
            yield say("overview.model", output=output, given=page.listed(given))
    yield say("overview.goal_loss" if system.loss else "overview.goal_layer", E=page.objective)


def _many_widths(page: Typesetter) -> list[Expr]:
    """A network's widths, if too many differ for the table to give each a row."""
    layers = (page.system.spec.mlp or {}).get("layers", ())
    widths = [page.system.tensor(layer["post"]).shape[0] for layer in layers]
    return widths if len({*widths}) > WRITTEN_OUT + 1 else []


def _conventions(page: Typesetter, formulas: str) -> Iterator[Text]:
    say, system = page.say, page.system
    yield say("overview.layout")
    example = max((*system.params, *system.inputs), key=lambda t: len(t.shape) == 2, default=None)
    if example is not None and example.shape and example not in system.scope.index_inputs:
        gradient = gradient_of(example)
        by_entry = page.writer.statement(gradient, form="index").sides[0]
        yield say(
            "overview.layout_example",
            gradient=Math(page.symbol(gradient)),
            tensor=Math(page.symbol(example)),
            entry=Math(page.printer.latex(by_entry)),
        )
    yield say("overview.operators")
    if r"\sum" in formulas:
        yield say("overview.sums")
    if rf"\sum_{{{(sample := page.printer.symbols.sample)}=" in formulas:
        yield say("overview.samples", n=Math(sample))
    if any(len(tensor.shape) > 2 for tensor in system.program) and r"\top" in formulas:
        yield say("overview.stacks")
    if re.search(r"_\{[^{}]*[a-z][-+]", formulas) and not system.scope.initials:
        yield say("overview.outside")
    if any(layer["bias_unit"] for layer in (system.spec.mlp or {}).get("layers", ())):
        yield say("overview.bias_unit")


def _signs(page: Typesetter, formulas: str) -> Iterator[tuple[Text, ...]]:
    used = {key: sign for key, (pattern, sign) in _SIGNS.items() if re.search(pattern, formulas)}
    if (
        r"\delta" in page.printer.symbols.bases
    ):  # then the printer writes Kronecker's delta as a condition
        used.pop("kronecker", None)
    for name in sorted(set(re.findall(r"\\operatorname\{([\w\\]+)\}", formulas))):
        used[name.replace("\\", "")] = rf"\operatorname{{{name}}}"
    for key, sign in used.items():
        if f"sign.{key}" in page.say:
            yield (Math(sign),), (), page.say(f"sign.{key}")


def _meanings(page: Typesetter) -> dict[str, str]:
    """The key in the prose file's `[meaning]` for each tensor's name."""
    system = page.system
    found = dict.fromkeys(system.definitions, "intermediate")
    found |= {tensor.name: "input" for tensor in system.inputs}
    found |= {tensor.name: "parameter" for tensor in system.params}
    found |= {tensor.name: "integers" for tensor in system.scope.index_inputs}
    found |= dict.fromkeys(system.scope.initials, "state")
    if mlp := system.spec.mlp:
        found[mlp["target"]] = "target"
        if (first := mlp["layers"][0]["input"]) in system.definitions:
            found[first] = "features"
        for layer in mlp["layers"]:
            found |= {layer["pre"]: "pre", layer["post"]: "post", layer["bias"]: "bias"}
            found[layer["weight"]] = "weight_with_bias" if layer["bias_unit"] else "weight"
    found[system.output.name] = "output"
    return found | ({system.loss.name: "loss"} if system.loss else {})


def _names(page: Typesetter, members: list[Tensor]) -> Text:
    symbols = elided([page.symbol(tensor) for tensor in members])
    return tuple(part for symbol in symbols for part in (", ", Math(symbol)))[1:]


def _shape(page: Typesetter, shape: tuple[Expr, ...]) -> Text:
    sizes = [page.size(size) for size in shape]
    if len(sizes) < 2:
        return (Math(sizes[0]),) if sizes else page.say("table.scalar")
    sizes = [f"({x})" if any(atom.head in SUMS for atom in atoms(x)) else x for x in sizes]
    if width(whole := r" \times ".join(sizes)) <= _SHAPE:
        return (Math(whole),)
    # A formula for each axis, so that the cell can wrap.
    return (Math(sizes[0]), *(x for size in sizes[1:] for x in (" ", Math(rf"{{}} \times {size}"))))


def _symbols(page: Typesetter, formulas: str) -> Iterator[tuple[Text, ...]]:
    say, system, meanings = page.say, page.system, _meanings(page)
    kinds: dict[str, dict[tuple[Expr, ...], list[Tensor]]] = {}
    for tensor in system.scope.tensors.values():
        kinds.setdefault(meanings[tensor.name], {}).setdefault(tensor.shape, []).append(tensor)
    for meaning, shapes in kinds.items():
        if len(shapes) > WRITTEN_OUT and _many_widths(page):
            members = [t for t in system.scope.tensors.values() if meanings[t.name] == meaning]
            shape = say("table.by_layer_weights" if "weight" in meaning else "table.by_layer")
            yield _names(page, members), shape, say(f"meaning.{meaning}")
        else:
            for sizes, members in shapes.items():
                yield _names(page, members), _shape(page, sizes), say(f"meaning.{meaning}")
    for name, constant in system.scope.constants.items():
        value = Math(page.printer.latex(page.writer.expression(constant.value)))
        yield (
            (Math(page.printer.name(name)),),
            say("table.scalar"),
            say("meaning.constant", value=value),
        )
    for symbol, formula in page.monomial_counts.items():
        yield (Math(symbol),), say("table.scalar"), say("meaning.monomials", count=Math(formula))
    count = page.printer.symbols.batch_size
    if re.search(rf"(?<![A-Za-z])(?<!bf\{{){re.escape(count)}(?![A-Za-z])", formulas):
        yield (Math(count),), say("table.scalar"), say("meaning.samples")


def _units(page: Typesetter) -> Figure:
    system = page.system
    assert system.spec.mlp is not None
    layers = system.spec.mlp["layers"]
    biased = [bool(layer["bias"] or layer["bias_unit"]) for layer in layers]
    columns = []
    for name, weight, has_bias_unit in zip(
        [layers[0]["input"], *(layer["post"] for layer in layers)],
        [None, *(layer["weight"] for layer in layers)],
        [*biased, False],
        strict=True,
    ):
        places = positions(page, system.tensor(name).shape[0], most=4)
        units = tuple(DOTS if k is None else page.printer.entry(name, k) for k in places)
        columns.append(Column(units, page.printer.name(weight) if weight else "", has_bias_unit))
    return units_figure(columns, page.say("figure.units_bias" if any(biased) else "figure.units"))


def _flow(page: Typesetter) -> Figure:
    system, program = page.system, page.system.program
    named = set(system.scope.tensors.values())
    ordered = [(t, block) for block in blocks(program) for t in block.tensors if t in named]
    boxes: dict[Hashable, Box] = {}
    for tensor, block in ordered[:_DRAWN]:
        shifts = list(time_shifts(program, tensor, block.tensors)) if block.step else []
        delayed = {source for source, shift in shifts if shift != 0}
        sources: list[Hashable] = []
        for source in delayed:
            sources.append((source, "earlier"))
            boxes[source, "earlier"] = Box(page.symbol(source), "bias")
        only_delayed = delayed - {source for source, shift in shifts if shift == 0}
        read = [
            source for source in _named_sources(page, tensor, named) if source not in only_delayed
        ]
        own = tuple(source for source in system.params if source in read)
        for source in (source for source in read if source not in own):
            boxes.setdefault(source, Box(page.symbol(source), "input"))
            sources.append(source)
        if own:
            symbols = elided([page.symbol(source) for source in own])
            symbols[4:-1] = [r"\dots"] if len(symbols) > 5 else []
            boxes[own, tensor] = Box(", ".join(symbols), "parameter")
            sources.append((own, tensor))
        style = "output" if tensor in (system.output, system.loss) else "unit"
        boxes[tensor] = Box(page.symbol(tensor), style, tuple(sorted(sources, key=str)))
    sentences = [page.say("figure.flow")]
    styles = {box.style for box in boxes.values()}
    sentences += [
        page.say(f"figure.flow_{x}") for x in ("input", "parameter", "bias") if x in styles
    ]
    if len(ordered) > _DRAWN:
        sentences.append(page.say("figure.flow_cut", count=_DRAWN))
    return flow_figure(boxes, page.say.joined(sentences))


def _named_sources(page: Typesetter, tensor: Tensor, named: set[Tensor]) -> list[Tensor]:
    """What `tensor` reads, looking through tensors that have no name of the user's."""
    read = tensors(page.system.program[tensor])
    found = (x for t in read for x in ([t] if t in named else _named_sources(page, t, named)))
    return list(dict.fromkeys(found))
