"""The backward pass, one gradient after another, and the closing summary."""

from collections.abc import Iterator, Sequence

from sympy import Expr

from ..calculus.steps import Step
from ..equations.atoms import Tensor, gradient_of, total_gradient_of
from ..equations.nodes import Partial
from ..equations.program import blocks, dependents
from ..equations.traversal import tensors
from ..notation.forms.shifts import without_deltas
from .document import Block, Heading, Math, Paragraph, Text
from .forward import batch_equations, changed_equations, computed, forward_equations, rewritten
from .layers import WRITTEN_OUT, Equation, alike, folded, for_all, split_name
from .measure import width
from .typesetter import Typesetter

_UPDATES = 8  # more than these would only repeat each other
_NOTE = 11.0  # ems of symbols in a note


def reason(page: Typesetter, step: Step) -> Text:
    """Why a step holds, in a few words."""
    slots: dict[str, Text] = {}
    if step.tensors and width(",".join(map(page.symbol, step.tensors))) < _NOTE:
        slots["tensors"] = page.listed(step.tensors)
    elif step.assumption:
        slots["assumption"] = (Math(page.printer.latex(step.assumption.node)),)
    key = "reason." + step.rule.replace(" ", "_")
    detailed = f"{key}_{''.join(slots)}"
    return page.say(detailed, **slots) if detailed in page.say else page.say(key)


def chain(page: Typesetter, gradient: Tensor) -> list[Equation]:
    """The steps to a gradient, in index form. Those that lead back to a line are left out."""
    steps = page.derivation.steps_of(gradient)
    notes = [reason(page, step) for step in steps]
    if len(steps) > 1 and isinstance(steps[0].after, Partial):  # it only repeats the left side
        del steps[0], notes[0]
    elif len(steps) > 1 and _has_side_paths(page, steps[0]):
        notes[:2] = [page.say("reason.both", first=notes[0], then=notes[1])]
        del steps[0]
    if not steps:
        return []
    # The last line is the result, in the form that the summary gives it.
    bodies = [*(step.after for step in steps[:-1]), without_deltas(steps[-1].after)]
    if bodies[-1] != steps[-1].after and steps[-1].rule == "simplify":
        notes[-1] = page.say("reason.shift")
    *parts, whole = page.derived(gradient, bodies, "index")
    shown: dict[str, Text] = {whole.left: ()}
    for right, note in zip(whole.rights, notes, strict=True):
        shown.setdefault(right, note)
        while next(reversed(shown)) != right:
            shown.popitem()
    del shown[whole.left]
    return [*parts, Equation(whole.left, tuple(shown), tuple(shown.values()))] if shown else []


def _has_side_paths(page: Typesetter, step: Step) -> bool:
    """Whether a derivative in the chain rule holds fixed a tensor that moves with its variable.

    In print it would look like the whole derivative, as in dE/dW = dE/dW + ..., and be false.
    """
    tensor, forward = page.primal[step.target], page.derivation.forward
    reading = page.readers[tensor]
    if step.rule != "chain rule" or (len(reading) == 1 and not page.system.scope.initials):
        return False
    moving = dependents(forward, reading)
    return any(
        not moving.isdisjoint(tensors(forward[reader])) for reader in reading if reader in page.felt
    )


def _derived(page: Typesetter) -> list[Tensor]:
    """The gradients that the results rest on, each parameter's as early as it can be found."""
    forward, system = page.derivation.forward, page.system
    wanted = [page.primal[gradient] for gradient in page.derivation.named]
    moving = dependents(forward, wanted) & page.felt - {system.loss}
    gradients = [g for g in page.derivation.gradients if page.primal[g] in moving]
    place = {page.primal[gradient]: number for number, gradient in enumerate(gradients)}

    def when(gradient: Tensor) -> tuple[int, int]:
        tensor = page.primal[gradient]
        if tensor in forward:
            return place[tensor], 0
        last = max(place.get(reader, -1) for reader in page.readers[tensor])
        return last, 1 + (tensor in system.inputs)

    return sorted(gradients, key=when)


def kept(page: Typesetter) -> dict[Tensor, Expr]:
    """The equations of the gradients that the results are stated in."""
    named = set(page.derivation.named)
    return {g: page.derivation.gradients[g] for g in _derived(page) if g in named}


def backward_section(page: Typesetter, with_steps: bool) -> Iterator[Block]:
    """The section's blocks."""
    say, system = page.say, page.system
    yield Heading(1, say("backward.heading"))
    opening = [say("backward.introduction", E=page.objective)]
    opening += [say("backward.notes")] * with_steps
    if system.upstream is not None:
        given = Math(page.symbol(system.upstream))
        opening.append(say("backward.upstream", upstream=given, E=page.objective))
    if with_steps and any(block.step for block in blocks(kept(page))):
        opening.append(say("backward.recurrent"))
    if system.scope.initials.get(system.output.name) and system.upstream is not None:
        total = Math(page.symbol(total_gradient_of(system.output)))
        opening.append(say("backward.total", total=total))
    if system.inputs and system.params:
        opening.append(say("backward.samples", n=Math(page.printer.symbols.sample)))
    yield Paragraph(say.joined(opening))
    yield from rewritten(page)
    yield from _error_terms(page)
    if with_steps:
        yield from _each_gradient(page)
    else:
        yield Paragraph(say("backward.results"))
        yield from results(page)


def _error_terms(page: Typesetter) -> Iterator[Block]:
    if equations := [_meaning(page, tensor) for tensor in page.error_terms]:
        yield Paragraph(
            page.say("backward.error_terms" if equations[1:] else "backward.error_term")
        )
        yield page.display(list(map(for_all, alike(equations))))
    given = page.printer.symbols.given
    own = [t for t in page.system.scope.tensors.values() if gradient_of(t).name in given]
    if own := [tensor for tensor in own if tensor not in page.error_terms]:
        yield Paragraph(page.say("backward.own_symbols"))
        yield page.display([_meaning(page, tensor) for tensor in own])


def _meaning(page: Typesetter, tensor: Tensor) -> Equation:
    """Says which derivative the symbol of a tensor's gradient stands for."""
    fraction = rf"\frac{{\partial {page.objective.latex}}}{{\partial {page.symbol(tensor)}}}"
    return Equation(page.symbol(gradient_of(tensor)), (fraction,), relation=r"\equiv")


def _each_gradient(page: Typesetter) -> Iterator[Block]:
    say, gradients, named = page.say, _derived(page), set(page.derivation.named)
    owner = {page.result(gradient)[-1]: gradient for gradient in gradients}
    groups = {owner[group[0]]: group for group in alike(owner)}
    fold = any(len(group) > WRITTEN_OUT for group in groups.values())
    headings = _headings(
        page, [g for g in gradients if g in groups or not fold], groups if fold else {}
    )
    for gradient, heading in headings.items():
        if heading:
            yield Heading(2, heading)
        result = page.result(gradient)
        if gradient not in groups:
            yield Paragraph(say("backward.likewise", tensor=page.listed([page.primal[gradient]])))
            yield page.display(result)
            continue
        steps = chain(page, gradient)
        yield Paragraph(_lead(page, gradient))
        yield page.display(steps or result)
        if fold and gradient in named and len(groups[gradient]) > 1:
            yield Paragraph(say("backward.like_layers"))
            yield page.display([*result[:-1], for_all(groups[gradient])])
        elif steps and gradient in named and result[-1].left != steps[-1].left:
            yield Paragraph(say("backward.matrix"))
            yield page.display(result)


def _headings(
    page: Typesetter, gradients: Sequence[Tensor], groups: dict[Tensor, list[Equation]]
) -> dict[Tensor, Text]:
    """For each gradient, the heading of the layer that it starts; empty inside a layer."""
    layers: dict[Tensor, int] = {}
    for tensor in map(page.system.scope.tensors.__getitem__, page.system.definitions):
        if (number := split_name(tensor.name)[1]) is not None:
            read = tensors(page.system.program[tensor])
            layers |= dict.fromkeys(
                (tensor, *(t for t in read if t not in page.system.program)), number
            )
    numbers = [layers.get(page.primal[gradient]) for gradient in gradients]
    known = [number for number in numbers if number is not None]
    headings: dict[Tensor, Text] = dict.fromkeys(gradients, ())
    if len(set(known)) > 1 and known == sorted(known, reverse=True):
        for number in set(known):
            first = gradients[numbers.index(number)]
            own = (g for g, other in zip(gradients, numbers, strict=True) if other == number)
            many = any(len(groups.get(gradient, ())) > 1 for gradient in own)
            headings[first] = page.say(
                "backward.layers" if many else "backward.layer", number=number
            )
    return headings


def _lead(page: Typesetter, gradient: Tensor) -> Text:
    """Says through which tensors the objective feels a change."""
    tensor, system = page.primal[gradient], page.system
    through = [reader for reader in page.readers.get(tensor, ()) if reader in page.felt]
    others = [reader for reader in through if reader != system.loss]
    slots = {"tensor": page.listed([tensor]), "E": (page.objective,)}
    if not others:
        return page.say("backward.direct" if through else "backward.start", **slots)
    key = "backward.through_and_direct" if len(others) < len(through) else "backward.through"
    return page.say(key, readers=page.listed(others), **slots)


def results(page: Typesetter) -> Iterator[Block]:
    """The kept gradients' formulas, with each recurrence set apart."""
    waiting: list[Equation] = []
    resumed = False
    for block in blocks(kept(page)):
        equations = [equation for gradient in block.tensors for equation in page.result(gradient)]
        if not block.step:
            waiting += equations
            continue
        if waiting:
            yield page.display(folded(waiting))
        length = Math(page.size(block.tensors[0].shape[0]))
        direction = "back" if block.step < 0 else "forth"
        yield Paragraph(page.say(f"backward.recurrence_{direction}", T=length))
        yield page.display(equations)
        waiting, resumed = [], True
    if waiting and resumed:
        yield Paragraph(page.say("backward.after_recurrence"))
    if waiting:
        yield page.display(folded(waiting))


def summary_section(page: Typesetter, with_steps: bool) -> list[Block]:
    """One round of training, from the forward pass to the update."""
    found = list(_summary(page, with_steps))
    return [Heading(1, page.say("summary.heading")), *found] if found else []


def _summary(page: Typesetter, with_steps: bool) -> Iterator[Block]:
    say, system = page.say, page.system
    if with_steps and (forward := forward_equations(page, computed(page), "matrix")):
        yield Paragraph(say("summary.forward"))
        yield page.display(forward)
    if with_steps and (derivatives := changed_equations(page, named=False)):
        yield Paragraph(say("summary.derivatives"))
        yield page.display(derivatives)
    if with_steps and kept(page):
        yield Paragraph(say("summary.backward"))
        yield from results(page)
    if batch := batch_equations(page, kept(page)):
        yield Paragraph(say("summary.batch"))
        yield page.display(batch)
    if not system.params:
        return
    rate = Math(page.learning_rate)
    updates = folded([update(page, tensor) for tensor in system.params])
    yield Paragraph(say("summary.update", rate=rate))
    if len(updates) <= _UPDATES:
        yield page.display(updates)
    else:
        first, *others = system.params
        yield page.display([update(page, first)])
        yield Paragraph(
            say("summary.other_updates", others=page.listed(sorted(others, key=_by_layer)))
        )


def _by_layer(tensor: Tensor) -> tuple[str, int]:
    stem, number = split_name(tensor.name)
    return stem, number or 0


def update(page: Typesetter, tensor: Tensor) -> Equation:
    """One step of gradient descent."""
    symbol = page.symbol(tensor)
    step = rf"{symbol} - {page.learning_rate} \, {page.symbol(gradient_of(tensor))}"
    return Equation(symbol, (step,), relation=r"\leftarrow")
