"""The loss: where it comes from, what it is, and how the output becomes a prediction."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy
from sympy import Expr

from ..equations.atoms import BATCH, SAMPLE, Index, Tensor
from ..equations.binders import Softmax, Sum
from ..equations.functions import log, sigmoid
from ..equations.nodes import Access, Apply
from ..equations.program import needed
from ..equations.traversal import inline, tensors
from .document import Block, Heading, Math, Paragraph, Text
from .layers import Equation
from .typesetter import Typesetter


@dataclass(frozen=True)
class Likelihood:
    """The product, over `indices`, of each probability in `factors` to the power beside it."""

    kind: str
    indices: tuple[Index, ...]
    factors: tuple[tuple[Expr, Expr], ...]


def likelihood(page: Typesetter) -> Likelihood | None:
    """The distribution whose negative logarithm the loss adds up over the samples, if any.

    The exponential of a sum of terms `-c * log(q)` is a product of powers `q**c`. That is a
    likelihood if the `c` are data, and the `q` are probabilities that add up to 1.
    """
    system, forward = page.system, page.derivation.forward
    assert system.loss is not None
    # Names for one sample's loss and its terms are looked through.
    scalars = {t: body for t, body in system.program.items() if not t.shape and t.per_sample}
    scalars = {t: body for t, body in scalars.items() if _has_log(body)}
    body = inline(system.program[system.loss], scalars)
    found: dict[Expr, tuple[Expr, tuple[Index, ...]]] = {}
    for term, indices in _terms(body, ()):
        if not term.has(SAMPLE):  # a penalty on the parameters
            continue
        logs = [f for f in sympy.Mul.make_args(term) if isinstance(f, Apply) and f.function == log]
        if len(logs) != 1 or logs[0].arguments[0] in found:
            return None
        scale, count = (-term / logs[0]).as_independent(Access, as_Add=False)
        if scale not in (1, 1 / BATCH):
            return None
        found[logs[0].arguments[0]] = count, indices
    outputs = [q for q in found if isinstance(q, Access) and q.tensor in forward]
    if len(outputs) != 1:
        return None
    (chance,), (count, indices) = outputs, found[outputs[0]]
    if not isinstance(count, Access) or count.tensor not in system.inputs:
        return None
    source = forward[chance.tensor]
    if len(found) == 1 and isinstance(source, Softmax) and len(indices) == len(source.bound) == 1:
        return Likelihood("categorical", indices, ((chance, count),))
    if len(found) == 2 and found.get(1 - chance) == (1 - count, indices):
        if isinstance(source, Apply) and source.function == sigmoid:
            kind = "bernoullis" if any(index.size != 1 for index in indices) else "bernoulli"
            return Likelihood(kind, indices, ((chance, count), (1 - chance, 1 - count)))
    return None


def _has_log(expr: Expr) -> bool:
    return any(call.function == log for call in expr.atoms(Apply))


def _terms(expr: Expr, indices: tuple[Index, ...]) -> Iterator[tuple[Expr, tuple[Index, ...]]]:
    """One sample's terms, each with the indices that it is summed over."""
    for term in sympy.Add.make_args(expr):
        scale, rest = term.as_independent(Access, as_Add=False)
        if isinstance(rest, Sum):
            own = [index for index in rest.bound if index.size != BATCH]
            new = {i: Index(len(indices) + place, i.size) for place, i in enumerate(own, 1)}
            body = rest.body_at(new.get(index, SAMPLE) for index in rest.bound)
            inner = _terms(body, (*indices, *new.values()))
        elif rest.is_Add:
            inner = _terms(rest, indices)
        else:
            inner = iter([(rest, indices)])
        yield from ((scale * part, over) for part, over in inner)


def loss_section(page: Typesetter) -> Iterator[Block]:
    """The section's blocks; none for a layer."""
    say, system = page.say, page.system
    if system.loss is None:
        return
    yield Heading(1, say("loss.heading"))
    mlp, slots = system.spec.mlp or {}, {"output": page.listed([system.output])}
    sentences: list[Text] = []
    if mlp:
        slots["target"] = page.listed([system.tensor(mlp["target"])])
        sentences.append(
            say("problem.soft_ranks" if mlp["soft_ranks"] else f"problem.{mlp['task']}", **slots)
        )
    if found := likelihood(page):
        yield from _from_likelihood(page, found, sentences)
        sentences = []
    sentences.append(say(f"loss.{mlp.get('loss') or ('likelihood' if found else 'given')}"))
    yield Paragraph(say.joined(sentences))
    yield page.display(page.forward(system.loss, "matrix"))
    closing = [say("loss.per_sample")] if system.loss.per_sample else []
    if mlp.get("l2"):
        closing.append(say("loss.penalty", weight=Math(page.printer.name("lambda"))))
        closing += [say("loss.free_biases")] * mlp["bias"]
    rule = f"predict.{(system.spec.predict or '').strip().lower()}"
    if rule in say and system.output != system.loss:
        closing.append(say(rule, output=slots["output"], half=Math("1/2")))
    if closing:
        yield Paragraph(say.joined(closing))


def _from_likelihood(page: Typesetter, found: Likelihood, opening: list[Text]) -> Iterator[Block]:
    say = page.say
    # The language has no product over an index, so a sum is printed and its sign exchanged.
    powers = Sum.over(sympy.Mul(*(q**c for q, c in found.factors)), found.indices)
    statement = page.writer.statement(Tensor("P", (), per_sample=True), powers, form="index")
    product = page.printer.latex(statement.sides[1]).replace(r"\sum", r"\prod")
    chance, count = found.factors[0]
    given = needed(page.derivation.forward, [chance.tensor]).intersection(page.system.inputs)
    data = ", ".join(page.symbol(tensor) for tensor in page.system.inputs if tensor in given)
    target = ", ".join(map(page.symbol, tensors(count)))
    probability = rf"\Pr({target} \mid {data})" if data else rf"\Pr({target})"
    slots = {"chance": page.listed([chance.tensor]), "count": page.listed(tensors(count))}
    yield Paragraph(say.joined([*opening, say(f"likelihood.{found.kind}", **slots)]))
    yield page.display([Equation(probability, (product,))])
    yield Paragraph(say("likelihood.logarithm"))
    logarithm = -Sum.over(sympy.Add(*(c * log(q) for q, c in found.factors)), found.indices)
    yield page.display(page.scalar(rf"-\log {probability}", logarithm))
