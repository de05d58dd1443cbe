"""The forward pass: by unit, in matrix form, and for a batch."""

from collections.abc import Iterator

from sympy import Expr, sympify

from ..equations.atoms import Tensor
from ..equations.system import OBJECTIVE
from ..equations.traversal import tensors
from ..networks.features import polynomial_count
from ..notation.batch import BatchPrinter
from .document import Block, Display, Heading, Math, Paragraph, Row
from .grids import written_out
from .layers import Equation, folded
from .measure import width
from .typesetter import Typesetter


def computed(page: Typesetter) -> list[Tensor]:
    """The tensors that the user's equations define, other than the loss."""
    defined = map(page.system.scope.tensors.__getitem__, page.system.definitions)
    return [tensor for tensor in defined if tensor != page.system.loss]


def forward_equations(page: Typesetter, form: str) -> list[Equation]:
    """The forward pass up to the loss, with like layers stated once."""
    return folded([e for tensor in computed(page) for e in page.forward(tensor, form)])


def forward_section(page: Typesetter) -> Iterator[Block]:
    """The section's blocks; none if the loss is the only equation."""
    say, system = page.say, page.system
    if not computed(page):
        return
    yield Heading(1, say("forward.heading"))
    yield from _features(page)
    whole = forward_equations(page, "matrix")
    by_entry = forward_equations(page, "index")
    if by_entry != whole and any(tensor.shape for tensor in computed(page)):
        yield Paragraph(say("forward.units" if system.spec.mlp else "forward.entries"))
        yield page.display(by_entry)
        yield Paragraph(say("forward.matrix"))
    else:
        yield Paragraph(say("forward.only"))
    yield page.display(whole)
    starts = [x for x in system.statements if getattr(x.sides[0], "name", None) == "initial"]
    if starts:
        yield Paragraph(say("forward.recurrence"))
        yield page.display([Equation(a, (b,)) for a, b in map(page.printer.sides, starts)])
    yield from _written_out(page)
    yield from _batch(page)


def rewritten(page: Typesetter) -> Iterator[Block]:
    """The forward equations that the derivation uses in another form than the user's."""
    forward, program = page.derivation.forward, page.system.program
    changed = [t for t in forward if t != OBJECTIVE and forward[t] != program.get(t)]
    for key, named in (("forward.derivatives", False), ("forward.recognised", True)):
        some = [tensor for tensor in changed if (tensor.name in page.system.definitions) == named]
        if some:
            yield Paragraph(page.say(key))
            yield page.display(
                folded([e for t in some for e in page.derived(t, [forward[t]], "matrix")])
            )


def _features(page: Typesetter) -> Iterator[Block]:
    mlp = page.system.spec.mlp
    if not mlp or not (mlp["polynomial"] or mlp["fourier"]):
        return
    features = page.system.tensor(mlp["layers"][0]["input"])
    slots = {"features": page.listed([features]), "input": page.listed(page.system.inputs[:1])}
    count = Math(page.size(features.shape[0]))
    if degree := mlp["polynomial"]:
        inputs = page.size(page.system.inputs[0].shape[0])
        top = Math(page.size(sympify(polynomial_count(mlp["sizes"][0], degree, True), strict=True)))
        count = Math(rf"\binom{{{inputs} + {degree}}}{{{degree}}} - 1")
        total = Math(page.size(features.shape[0]))
        yield Paragraph(
            page.say(
                "forward.polynomial", degree=degree, formula=count, count=total, top=top, **slots
            )
        )
    else:
        yield Paragraph(
            page.say("forward.fourier", frequencies=mlp["fourier"], count=count, **slots)
        )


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
    printer = BatchPrinter(page.system, **page.options)
    equations = []
    for tensor, body in bodies.items():
        sides = printer.sides(tensor, body)
        if sides is None or not page.fits(equation := Equation(sides[0], (sides[1],))):
            return []
        equations.append(equation)
    return folded(equations)


def _batch(page: Typesetter) -> Iterator[Block]:
    bodies = {t: page.derivation.forward[t] for t in computed(page) if t.per_sample}
    if equations := batch_equations(page, bodies):
        count = Math(page.printer.symbols.batch_size)
        yield Paragraph(page.say("forward.batch", N=count))
        yield page.display(equations)
