"""Each activation function, with its derivative and a plot."""

from collections.abc import Iterator

from sympy import Expr

from ..calculus.scalar import derivative_formula, write_out_primes
from ..equations.atoms import Placeholder, Tensor
from ..equations.binders import Softmax, Sum, accesses, height
from ..equations.functions import ACTIVATIONS, PRIMITIVES, exp
from ..equations.nodes import Access, Apply, Function, entry
from ..equations.traversal import fill, subexpressions, tensors
from .document import Block, Heading, Math, Paragraph
from .forward import computed
from .layers import Equation, split_name
from .parts import node_count
from .plots import plot_figure
from .typesetter import Typesetter

_U = Placeholder(0)
_LONGEST = 12  # nodes in a formula that can stand for its own name


def elementwise_formula(tensor: Tensor, body: Expr) -> Expr | None:
    """The formula in one placeholder, if `body` applies one to each entry of a single tensor."""
    read = accesses(body)
    if len(read) != 1 or height(body) or read[0].subscripts != tensor.indices:
        return None
    formula = body.xreplace({read[0]: _U})
    return None if formula == _U or formula.has(*tensor.indices) else formula


def activations_section(page: Typesetter, figures: bool) -> Iterator[Block]:
    """The section's blocks; none if the model has no activation."""
    found = [
        block
        for formula, users in _in_use(page).items()
        for block in _scalar(page, formula, users, figures)
    ]
    forward = page.derivation.forward
    softmaxes = (t for t in computed(page) if isinstance(forward[t], Softmax))
    for tensor in [t for t in softmaxes if isinstance(forward[t].body, Access)][-1:]:
        found += _softmax(page, tensor)
    if found:
        yield Heading(1, page.say("activations.heading"))
        yield from found


def _in_use(page: Typesetter) -> dict[Expr, list[Tensor]]:
    """Each activation as a formula in one placeholder, with the tensors whose equations use it."""
    system = page.system
    known = {*ACTIVATIONS, *system.scope.functions.values()}
    found: dict[Expr, list[Tensor]] = {}
    for tensor in map(system.tensor, system.definitions):
        body = page.derivation.forward[tensor]
        calls = (node for node in subexpressions(body) if isinstance(node, Apply))
        named = [call for call in calls if call.function in known]
        whole = elementwise_formula(tensor, body)
        is_layer = split_name(tensor.name)[1] is not None
        if whole is not None and not named and is_layer and node_count(whole) <= _LONGEST:
            found.setdefault(whole, []).append(tensor)
        for call in named:
            others = call.arguments[1:]
            if any(tensors(other) or other.free_symbols for other in others):
                others = tuple(map(Placeholder, range(1, call.function.arity)))
            found.setdefault(call.function(_U, *others), []).append(tensor)
    return found


def _scalar(page: Typesetter, formula: Expr, users: list[Tensor], figures: bool) -> Iterator[Block]:
    say = page.say
    names = [page.free_name("u", "v", "s")]
    names += [page.free_name(f"c_{k}") for k in range(1, len(formula.atoms(Placeholder)))]
    variables = [Tensor(name, (), per_sample=False) for name in names]
    for tensor in variables:
        page.printer.declare(tensor)

    def stated(left: str, expr: Expr) -> list[Equation]:
        return page.scalar(left, fill(expr, tuple(map(entry, variables))))

    def latex(expr: Expr) -> str:
        return stated("", expr)[-1].rights[0]

    named = isinstance(formula, Apply) and formula.function not in PRIMITIVES
    function = formula.function if named else Function.named("f", formula)
    arguments = formula.arguments if named else (_U,)
    variable, label = latex(_U), latex(formula)
    if function.definition is None:
        derivative = Math(latex(function.derivative(1)(*arguments)))
        yield Paragraph(say("activations.abstract", function=Math(label), derivative=derivative))
        return
    slope = fill(derivative_formula(function.derivative(1)), arguments)
    if named:
        prime = latex(function.derivative(1)(*arguments))
        equations = stated(label, fill(function.definition, arguments))
    else:
        prime, equations = rf"\frac{{\partial}}{{\partial {variable}}} \left({label}\right)", []
    equations += stated(prime, slope)
    key = f"function.{function.name}"
    built_in = function in ACTIVATIONS and key in say
    sentences = [say("activations.use", function=Math(label), users=page.listed(users))]
    sentences += [say("activations.prime")] * (len(names) > 1)
    yield Paragraph(
        say.joined(
            [
                *sentences,
                say(key) if built_in else (),
                say("activations.formulas" if named else "activations.derivative"),
            ]
        )
    )
    yield page.display(equations)
    abstract = any(
        call.function.name in page.system.spec.functions
        for call in function.definition.atoms(Apply)
    )
    if (
        figures
        and len(names) == 1
        and not abstract
        and not formula.free_symbols | function.definition.free_symbols
    ):
        curves = [formula, write_out_primes(slope)]
        yield plot_figure(
            curves, (label, prime), variable, say("figure.plot", function=Math(label))
        )


def _softmax(page: Typesetter, tensor: Tensor) -> Iterator[Block]:
    softmax = page.derivation.forward[tensor]
    scores, over = softmax.open()
    spelled = exp(softmax.body_at(softmax.at)) / Sum.over(exp(scores), over)
    key = "activations.softmax" if len(tensor.shape) == 1 else "activations.softmax_along"
    yield Paragraph(page.say(key, tensor=page.listed([tensor])))
    equations = page.derived(tensor, [spelled], "index")
    if len(tensor.shape) == 1:
        jacobian, body = page.derivation.derivative(tensor, softmax.body.tensor)
        equations += page.derived(jacobian, [body], "index")
    yield page.display(equations)
