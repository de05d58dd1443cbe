"""The forward pass: by unit, in matrix form, and for a batch."""

from collections.abc import Iterator, Mapping
from typing import Any

from sympy import Expr, sympify

from ..equations.atoms import Tensor
from ..equations.nodes import Partial
from ..equations.system import OBJECTIVE
from ..equations.traversal import tensors
from ..networks.features import polynomial_count
from ..notation.batch import BatchPrinter
from .document import Block, Display, Heading, Math, Paragraph, Row
from .grids import written_out
from .layers import WRITTEN_OUT, Equation, folded
from .measure import width
from .parts import monomial_formula
from .typesetter import Typesetter


def computed(page: Typesetter) -> list[Tensor]:
    """The tensors that the user's equations define, other than the loss."""
    defined = map(page.system.scope.tensors.__getitem__, page.system.definitions)
    return [tensor for tensor in defined if tensor != page.system.loss]


def forward_equations(page: Typesetter, some: list[Tensor], form: str) -> list[Equation]:
    """The forward equations of `some`, with like layers stated once."""
    return folded([equation for tensor in some for equation in page.forward(tensor, form)])


def forward_section(page: Typesetter) -> Iterator[Block]:
    """The section's blocks; none if the loss is the only equation."""
    say, system, layers = page.say, page.system, computed(page)
    if not layers:
        return
    yield Heading(1, say("forward.heading"))
    if system.spec.mlp and (
        start := layers.index(system.tensor(system.spec.mlp["layers"][0]["pre"]))
    ):
        yield _features(page, system.spec.mlp)
        yield page.display(forward_equations(page, layers[:start], "matrix"))
        layers = layers[start:]
    whole = forward_equations(page, layers, "matrix")
    by_entry = forward_equations(page, layers, "index")
    if by_entry != whole and any(tensor.shape for tensor in layers):
        yield Paragraph(say("forward.units" if system.spec.mlp else "forward.entries"))
        # Like layers of unlike widths differ in the limits of their sums, and in nothing else.
        is_repetitive = len(by_entry) > len(whole) + WRITTEN_OUT
        yield page.display(
            forward_equations(page, layers[:4], "index") if is_repetitive else by_entry
        )
        if is_repetitive:
            yield Paragraph(say("forward.and_so_on"))
        yield Paragraph(say("forward.matrix"))
    else:
        yield Paragraph(say("forward.only"))
    yield page.display(whole)
    starts = [x for x in system.statements if getattr(x.sides[0], "name", None) == "initial"]
    if starts:
        yield Paragraph(say("forward.recurrence"))
        yield page.display([Equation(a, (b,)) for a, b in map(page.printer.sides, starts)])
    yield from _written_out(page)
    yield from _batch(page, layers)


def rewritten(page: Typesetter) -> Iterator[Block]:
    """The forward equations that the derivation uses in another form than the user's."""
    for key, named in (("forward.derivatives", False), ("forward.recognised", True)):
        if equations := changed_equations(page, named):
            yield Paragraph(page.say(key))
            yield page.display(equations)


def changed_equations(page: Typesetter, named: bool) -> list[Equation]:
    """The equations that the derivation rewrote if `named`, else those it added for `diff`."""
    forward, system = page.derivation.forward, page.system
    changed = (t for t in forward if t != OBJECTIVE and forward[t] != system.program.get(t))
    some = (tensor for tensor in changed if (tensor.name in system.definitions) == named)
    return folded([e for t in some for e in page.derived(t, [forward[t]], "matrix")])


def _features(page: Typesetter, mlp: Mapping[str, Any]) -> Paragraph:
    features, x = page.system.tensor(mlp["layers"][0]["input"]), page.system.inputs[0]
    slots = {"features": page.listed([features]), "input": page.listed([x])}
    slots["count"] = (Math(page.size(features.shape[0])),)
    if not (degree := mlp["polynomial"]):
        return Paragraph(page.say("forward.fourier", frequencies=mlp["fourier"], **slots))
    top = sympify(polynomial_count(mlp["sizes"][0], degree, exact=True), strict=True)
    inputs, is_short = page.size(x.shape[0]), top.is_Integer or degree <= 2
    binomial = rf"\binom{{{inputs} + {degree - 1}}}{{{degree}}}"
    slots["top"] = (
        Math(page.printer.latex(page.writer.expression(top)) if is_short else binomial),
    )
    slots["formula"] = (Math(monomial_formula(inputs, degree)),)
    return Paragraph(page.say("forward.polynomial", degree=degree, **slots))


def _written_out(page: Typesetter) -> Iterator[Block]:
    """The vectors and matrices in the first equations that read a matrix of parameters."""
    program, params = page.system.program, set(page.system.params)
    reading = [
        t for t in computed(page) if any(len(x.shape) == 2 for x in params & {*tensors(program[t])})
    ]
    shown: dict[Tensor, None] = {}
    for place, tensor in enumerate(
        reading[: 2 if len(reading) == 2 and page.system.spec.mlp else 1]
    ):
        read = sorted(tensors(program[tensor]), key=lambda x: (-len(x.shape), x in params, x.name))
        shown |= dict.fromkeys(x for x in read if x in params or not (place or x.shape[1:]))
    lines: list[str] = []
    for tensor in [t for t in shown if len(t.shape) in (1, 2) and t.name.isidentifier()][:6]:
        item = rf"{page.symbol(tensor)} \equiv {written_out(page, tensor)}"
        if lines and width(joined := rf"{lines[-1]}, \quad {item}") <= page.room:
            lines[-1] = joined
        elif width(item) <= page.room:
            lines.append(item)
    if lines:
        yield Paragraph(page.say("forward.written_out"))
        yield from (Display((Row("", line),)) for line in lines)


def batch_equations(page: Typesetter, bodies: dict[Tensor, Expr]) -> list[Equation]:
    """The equations for all samples at once; none unless every one has that form."""
    system = page.system
    # A derivative inside a model is one sample's own, and has no form for a batch.
    if not system.inputs or any(isinstance(body, Partial) for body in system.program.values()):
        return []
    printer = BatchPrinter(system, **page.options)
    vectors = (t for t in system.scope.tensors.values() if t.per_sample and len(t.shape) == 1)
    if any(printer.printer.name(t.name) == page.symbol(t) for t in vectors):  # it has no capital
        return []
    equations = []
    for tensor, body in bodies.items():
        sides = printer.sides(tensor, body)
        if sides is None or not page.fits(equation := Equation(sides[0], (sides[1],))):
            return []
        equations.append(equation)
    return folded(equations)


def _batch(page: Typesetter, layers: list[Tensor]) -> Iterator[Block]:
    if equations := batch_equations(page, {t: page.derivation.forward[t] for t in layers}):
        sentences = [page.say("forward.batch", N=Math(page.printer.symbols.batch_size))]
        if any(t.per_sample and not t.shape for t in (*page.system.inputs, *layers)):
            sentences.append(page.say("forward.batch_scalars"))
        yield Paragraph(page.say.joined([*sentences, page.say("forward.batch_then")]))
        yield page.display(equations)
