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


def _in_every_layer(
    equations: list[Equation], at: int, first: int, skip_last: int
) -> list[Equation]:
    """Equations of the layer numbered `at`, for the layers from `first` to the last, L."""
    offset = (equations[-1].layer or at) - at
    holds = rf"l = {first + offset}, \dots, {shifted('L', offset - skip_last)}"
    return [equation.general(holds=holds) for equation in equations]


def _penalised(page: Typesetter, layers: list[_Layer], first: int) -> list[Equation]:
    """The parameters' gradients, if the layers agree. The first's input has another name."""
    penalised = {tuple(_read_elsewhere(page, x, tensor) for tensor in x.params) for x in layers}
    found = set()
    for layer in (layer for layer in layers if layer.number != first):
        gradients = [g for g in map(gradient_of, layer.params) if g in page.derivation.gradients]
        results = (_in_every_layer(page.result(g), layer.number, first, 0) for g in gradients)
        found.add(tuple(equation for result in results for equation in result))
    return list(found.pop()) if len(found) == len(penalised) == 1 else []


def depth_section(page: Typesetter) -> Iterator[Block]:
    """The section's blocks; none unless the model is a stack of layers."""
    layers, say = _layers(page), page.say
    feeding = {layer.incoming for layer in layers}
    feeding |= {
        page.system.tensor(x["input"]) for x in (page.system.spec.mlp or {}).get("layers", ())
    }
    f = page.free_name("f", "g", "h")
    forms = {layer: tuple(_equations(page, layer, _HERE, f)) for layer in layers}
    hidden = [layer for layer in layers if layer.defined[-1] in feeding]
    symbols = page.system.spec.symbols
    if not hidden or any(t.name in symbols for x in layers for t in (*x.defined, *x.params)):
        return
    if any(_read_elsewhere(page, x, tensor, 1) for x in hidden for tensor in x.defined):
        return
    commonest = Counter(forms[layer] for layer in hidden).most_common(1)[0][0]
    layer = next(layer for layer in hidden if forms[layer] == commonest)
    if not (system := _generic(page, layer, f)):
        return
    named = {
        name: rf"{split_name(name)[0]}^{{({split_name(name)[1]})}}"
        for name in system.scope.sizes
        if name[-1].isdigit()
    }
    generic = Typesetter(Derivation(system), say, page.room, page.unicode, named)
    generic.printer.symbols.objective = page.objective.latex
    first, last = layers[0].number, layers[-1]
    goes_on = last in hidden  # into a layer of another form

    def every(equations: list[Equation], skip_last: int) -> list[Equation]:
        return _in_every_layer(equations, _HERE, first, skip_last)

    own = computed(generic)[: len(layer.defined)]
    reaching = _reaching(page, layer)
    forward = [
        e
        for k, t in enumerate(own)
        for e in every(generic.forward(t, "matrix"), k >= reaching and not goes_on)
    ]
    source = generic.symbol(system.inputs[0]).replace(f"({_HERE - 1})", f"({first - 1})")
    yield Heading(1, say("depth.heading"))
    sentences = [say("depth.stack", number=layer.number, first=first, L=Math("L"))]
    sentences.append(
        say("depth.input", input=Math(f"{source} = {page.symbol(layers[0].incoming)}"))
    )
    if any(f"{f}(" in line for line in forms[layer]):
        sentences.append(
            say("depth.activation", f=Math(generic.printer.symbols.function(f).whole()))
        )
    yield Paragraph(say.joined(sentences))
    yield generic.display(forward)
    gradients = kept(generic)
    errors = [g for g in gradients if generic.primal[g] in own]
    yield Paragraph(say("depth.backward", l=Math("l"), next=Math("l+1")))
    yield generic.display([e for gradient in errors for e in every(generic.result(gradient), 1)])
    names = {_name(layer, tensor, _HERE) for tensor in layer.params}
    weights = [gradient_of(tensor) for tensor in system.params if tensor.name in names]
    equations = [e for gradient in weights for e in every(generic.result(gradient), 0)]
    if any(_read_elsewhere(page, x, tensor) for x in layers for tensor in x.params):
        # The generic layer knows no penalty, so the model's own layers must show the way.
        like = [x for x in layers if forms[x][:reaching] == commonest[:reaching]]
        equations = _penalised(page, like, first)
    if equations:
        yield Paragraph(say("depth.parameters"))
        yield generic.display(equations)
    yield Paragraph(say("depth.closing_rest" if goes_on else "depth.closing", L=Math("L")))
    start = gradient_of(last.defined[:reaching][-1])
    is_like = forms[last][:reaching] == commonest[:reaching]
    if is_like and not goes_on and start in page.derivation.named:
        yield Paragraph(say("depth.start"))
        yield page.display([equation.general("L") for equation in page.result(start)])
