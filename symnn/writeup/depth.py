"""Any depth and any activation: derives one generic layer, made from the model's own equations."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sympy import Expr

from ..calculus.derivation import Derivation
from ..equations import syntax as s
from ..equations.atoms import Tensor, gradient_of
from ..equations.errors import SymnnError
from ..equations.functions import ACTIVATIONS
from ..equations.spec import Spec
from ..equations.system import System
from ..equations.text import statement_text
from ..equations.traversal import tensors
from .activations import elementwise_formula
from .document import Block, Heading, Math, Paragraph
from .forward import computed
from .gradients import kept
from .layers import Equation, shifted, split_name
from .typesetter import Typesetter

_HERE = 10  # the generic layer's number: any that leaves room below it


@dataclass(frozen=True)
class _Layer:
    """The equations with one layer number, which read one tensor from outside."""

    number: int
    defined: tuple[Tensor, ...]
    params: tuple[Tensor, ...]
    incoming: Tensor


def _layers(page: Typesetter) -> list[_Layer]:
    numbered: dict[int, list[Tensor]] = {}
    for tensor in computed(page):
        if (number := split_name(tensor.name)[1]) is not None:
            numbered.setdefault(number, []).append(tensor)
    found, order = [], {tensor: place for place, tensor in enumerate(page.system.params)}
    for number, defined in numbered.items():
        read = dict.fromkeys(x for t in defined for x in tensors(page.system.program[t]))
        params = tuple(sorted(order.keys() & read, key=order.__getitem__))
        outside = [tensor for tensor in read if tensor not in (*params, *defined)]
        own = all(
            abs((split_name(p.name)[1] or 0) - number) <= 1 and p.name[-1].isdigit() for p in params
        )
        if params and own and len(outside) == 1 and outside[0].shape and defined[-1].shape:
            found.append(_Layer(number, tuple(defined), params, outside[0]))
    return found


def _name(layer: _Layer, tensor: Tensor, at: int) -> str:
    """The name of a layer's tensor, were the layer numbered `at`."""
    if tensor == layer.incoming:
        return _name(layer, layer.defined[-1], at - 1)
    stem, number = split_name(tensor.name)
    return f"{stem}{(number or 0) - layer.number + at}"


def _equations(page: Typesetter, layer: _Layer, at: int, f: str) -> list[str]:
    """The layer's equations, were it numbered `at` and its activation called `f`."""
    system = page.system
    names = {t.name: _name(layer, t, at) for t in (*layer.defined, *layer.params, layer.incoming)}
    statements = [system.definitions[tensor.name] for tensor in layer.defined]
    functions = {function.name for function in ACTIVATIONS} | set(system.scope.functions)
    used = {
        getattr(node, "name", "") for x in statements for node in s.walk(x.sides[1])
    } & functions

    def renamed(node: s.Node) -> s.Node:
        if isinstance(node, s.Call) and used == {node.name}:
            return s.Call(f, (renamed(node.args[0]),))
        return (
            s.Name(names.get(node.id, node.id))
            if isinstance(node, s.Name)
            else s.map_children(node, renamed)
        )

    for place, tensor in enumerate(layer.defined):
        body = system.program[tensor]
        if tensor == layer.defined[-1] and elementwise_formula(tensor, body) is not None:
            call = s.Call(f, (s.Name(tensors(body)[0].name),))
            statements[place] = s.Statement((s.Name(tensor.name), call))
    return [statement_text(s.Statement(tuple(map(renamed, x.sides)))) for x in statements]


def _shape(layer: _Layer, tensor: Tensor, widths: tuple[str, str]) -> str:
    """A shape, in terms of the widths before and after the layer."""
    before, after = layer.incoming.shape[-1], layer.defined[-1].shape[-1]
    known: Mapping[Expr, str] = {after: widths[1], before + 1: f"{widths[0]}+1", before: widths[0]}
    if tensor == layer.incoming:
        sizes = [*map(str, tensor.shape[:-1]), widths[0]]
    else:
        sizes = [known.get(size, str(size)) for size in tensor.shape]
        if tensor.shape[:1] == (after,):
            sizes[0] = widths[1]
    return " ".join(size.replace(" ", "") for size in sizes)


def _reaching(page: Typesetter, layer: _Layer) -> int:
    """How many of a layer's equations it takes to include all that read its input."""
    program = page.system.program
    return 1 + max(k for k, t in enumerate(layer.defined) if layer.incoming in tensors(program[t]))


def _generic(page: Typesetter, layer: _Layer, f: str) -> System | None:
    """The layer, followed by as much of the next one as reads it."""
    system, size = page.system, page.free_name("D", "M")
    definitions = [x for x in system.statements if isinstance(x.sides[0], s.Call)]
    own = _equations(page, layer, _HERE, f)
    equations = own + _equations(page, layer, _HERE + 1, f)[: _reaching(page, layer)]
    # A layer that adds its input to its output, say, needs all widths to be the same.
    for widths in ([f"{size}{_HERE + k}" for k in (-1, 0, 1)], [size] * 3):
        params = {
            _name(layer, tensor, _HERE + k): _shape(layer, tensor, (widths[k], widths[k + 1]))
            for k in (0, 1)
            for tensor in layer.params
        }
        spec = Spec(
            "\n".join([*map(statement_text, definitions), *equations]),
            {_name(layer, layer.incoming, _HERE): _shape(layer, layer.incoming, (widths[0], ""))},
            params,
            constants=system.spec.constants,
            functions=(*system.spec.functions, f),
        )
        try:
            return System(spec)
        except SymnnError:
            continue
    return None


def _read_elsewhere(page: Typesetter, layer: _Layer, tensor: Tensor, reach: int = 0) -> bool:
    """Whether more than the layer's own equations, and those `reach` layers on, read `tensor`."""
    numbers = (split_name(reader.name)[1] for reader in page.readers.get(tensor, ()))
    return any(number not in (layer.number, layer.number + reach) for number in numbers)


class _Stack:
    """The layers from `first` to the last, all like `layer`, and the derivation of one of them."""

    def __init__(self, page: Typesetter, layer: _Layer, like: list[_Layer], system: System) -> None:
        self.page, self.layer, self.like, self.first = page, layer, like, like[0].number
        self.last = page.printer.symbols.unused("L", "M", "J", r"\Lambda")
        self.reaching = _reaching(page, layer)
        widths = {
            name: f"{stem}^{{({number})}}"
            for name in system.scope.sizes
            for stem, number in [split_name(name)]
            if number is not None
        }
        self.generic = Typesetter(Derivation(system), page.say, page.room, page.unicode, widths)
        self.generic.printer.symbols.objective = page.objective.latex
        self.own = computed(self.generic)[: len(layer.defined)]

    def in_every_layer(
        self, equations: list[Equation], skip: int, at: int = _HERE
    ) -> list[Equation]:
        """Equations of the layer numbered `at`, for all layers but the last `skip`."""
        offset = (equations[-1].layer or at) - at
        holds = rf"l = {self.first + offset}, \dots, {shifted(self.last, offset - skip)}"
        return [equation.general(holds=holds) for equation in equations]

    def forward(self, f: str, goes_on: bool) -> Iterator[Block]:
        """With `goes_on`, a layer of another form follows the stack."""
        say, generic = self.page.say, self.generic
        source = generic.symbol(generic.system.inputs[0]).replace(
            f"({_HERE - 1})", f"({self.first - 1})"
        )
        given = self.page.symbol(self.like[0].incoming)
        sentences = [
            say("depth.stack", number=self.layer.number, first=self.first, L=Math(self.last))
        ]
        sentences += [say("depth.input", input=Math(f"{source} = {given}"))] * (source != given)
        if f"{f}(" in generic.system.spec.equations:
            sentences.append(
                say("depth.activation", f=Math(generic.printer.symbols.function(f).whole()))
            )
        yield Paragraph(say.joined(sentences))
        equations = []
        for place, tensor in enumerate(self.own):
            only_hidden = place >= self.reaching and not goes_on
            equations += self.in_every_layer(generic.forward(tensor, "matrix"), only_hidden)
        yield generic.display(equations)

    def backward(self, goes_on: bool) -> Iterator[Block]:
        page, say, generic = self.page, self.page.say, self.generic
        recurrence = []
        last_is_whole = goes_on or self.reaching == len(self.own)
        for gradient in (g for g in kept(generic) if generic.primal[g] in self.own):
            read = (generic.primal.get(t) for t in tensors(generic.derivation.gradients[gradient]))
            stays_in_layer = all(t is None or t in self.own for t in read)
            skip = not (last_is_whole and stays_in_layer)
            recurrence += self.in_every_layer(generic.result(gradient), skip)
        if recurrence:
            yield Paragraph(say("depth.backward", l=Math("l"), next=Math("l+1")))
            yield generic.display(recurrence)
        if equations := self.parameters():
            yield Paragraph(say("depth.parameters"))
            yield generic.display(equations)
        yield Paragraph(
            say("depth.closing_rest" if goes_on else "depth.closing", L=Math(self.last))
        )
        start = gradient_of(self.like[-1].defined[: self.reaching][-1])
        if not goes_on and start in page.derivation.named:
            yield Paragraph(say("depth.start"))
            yield page.display([equation.general(self.last) for equation in page.result(start)])

    def parameters(self) -> list[Equation]:
        """The generic layer knows no penalty. With one, the model's own layers must agree."""
        page = self.page
        penalised = {tuple(_read_elsewhere(page, x, t) for t in x.params) for x in self.like}
        if not any(map(any, penalised)):
            names = (_name(self.layer, tensor, _HERE) for tensor in self.layer.params)
            results = (
                self.generic.result(gradient_of(self.generic.system.tensor(n))) for n in names
            )
            return [equation for result in results for equation in self.in_every_layer(result, 0)]
        found = set()
        for layer in self.like[1:]:  # the first one's input has another name
            known = [g for g in map(gradient_of, layer.params) if g in page.derivation.gradients]
            stated = (self.in_every_layer(page.result(g), 0, layer.number) for g in known)
            found.add(tuple(equation for result in stated for equation in result))
        return list(found.pop()) if len(found) == len(penalised) == 1 else []


def depth_section(page: Typesetter) -> Iterator[Block]:
    """The section's blocks; none unless the model is a stack of layers."""
    layers, spec = _layers(page), page.system.spec
    feeding = {layer.incoming.name for layer in layers}
    feeding |= {layer["input"] for layer in (spec.mlp or {}).get("layers", ())}
    hidden = [layer for layer in layers if layer.defined[-1].name in feeding]
    members = [tensor for layer in layers for tensor in (*layer.defined, *layer.params)]
    renamed = any(t.name in spec.symbols for t in (*members, *map(gradient_of, members)))
    if (
        not hidden
        or renamed
        or any(_read_elsewhere(page, x, t, 1) for x in hidden for t in x.defined)
    ):
        return
    f = page.free_name("f", "g", "h")
    forms = {layer: tuple(_equations(page, layer, _HERE, f)) for layer in layers}
    commonest = Counter(forms[layer] for layer in hidden).most_common(1)[0][0]
    layer = next(layer for layer in hidden if forms[layer] == commonest)
    reaching = _reaching(page, layer)
    like = [other for other in layers if forms[other][:reaching] == commonest[:reaching]]
    if system := _generic(page, layer, f):
        stack, goes_on = _Stack(page, layer, like, system), like[-1] in hidden
        yield Heading(1, page.say("depth.heading"))
        yield from stack.forward(f, goes_on)
        yield from stack.backward(goes_on)
