"""Reads an activation (a name, or a formula in `u`) and writes it into a layer's equation."""

import re
from collections.abc import Iterable

from ..equations import syntax as s
from ..equations.calls import NAMES, REDUCTIONS
from ..equations.definitions import add_definition
from ..equations.errors import ArgumentError, SymnnError, suggestion
from ..equations.functions import ACTIVATIONS, FUNCTIONS
from ..equations.nodes import Function
from ..equations.parser import normal_text, parse_expression
from ..equations.scope import Scope
from ..equations.text import to_text

U = s.Name("u")
# Names that stand for a function which is left unspecified.
ABSTRACT = ("f", "g", "h")
FORMULAS = {
    **{name: f"{name}(u)" for name, function in FUNCTIONS.items() if function.arity == 1},
    **{name: f"{name}(u)" for name in ABSTRACT},
    "leaky_relu": "leaky_relu(u, 0.01)",
    "elu": "elu(u, 1)",
    "identity": "u",
    "linear": "u",
    "logistic": "sigmoid(u)",
    "swish": "silu(u)",
    "sine": "sin(30 * u)",
}


def read_activation(option: str, text: object) -> s.Node:
    """The formula in `u` that `text` names or spells."""
    if not isinstance(text, str):
        raise ArgumentError(
            f"{option} must be a name such as 'relu' or a formula in u, got {text!r:.80}."
        )
    try:
        name = re.sub(r"^leaky[- ]?relu$", "leaky_relu", normal_text(text).strip().casefold())
        formula = parse_expression(FORMULAS.get(name, text))
        _check(formula)
    except SymnnError as error:
        raise type(error)(f"{option} {text!r:.80}: {error.reason}") from None
    return formula


def _check(formula: s.Node) -> None:
    for part in s.walk(formula):
        if part == s.Name("softmax") or (isinstance(part, s.Call) and not _is_elementwise(part)):
            mend = " For classes use task='multiclass'." if "softmax" in to_text(part) else ""
            raise ArgumentError(f"an activation acts on each unit alone, and this does not.{mend}")
    if U not in s.walk(formula):
        names = [*(function.name for function in ACTIVATIONS), "identity", "sine"]
        mend = suggestion(formula.id, names) if isinstance(formula, s.Name) else ""
        raise ArgumentError(
            f"expected one of {', '.join(names)}, or a formula in u such as u * tanh(u).{mend}"
        )
    scope = Scope(functions={name: Function.named(name) for name in ABSTRACT})
    add_definition(scope, s.Statement((s.Call("activation", (U,)), formula)))


def _is_elementwise(call: s.Call) -> bool:
    if call.name in REDUCTIONS:
        return call.name in FUNCTIONS and len(call.args) == 2
    return call.name not in NAMES or call.name in (*FUNCTIONS, "sqrt", "where")


def sine_frequency(formula: s.Node) -> str | None:
    """The number w, if the formula is `sin(w * u)`."""
    match formula:
        case s.Call("sin", (s.Name("u"),)):
            return "1"
        case s.Call("sin", (s.Binary("*", s.Number() as number, s.Name("u")),)) | s.Call(
            "sin", (s.Binary("*", s.Name("u"), s.Number() as number),)
        ):
            return to_text(number) if number.value else None
    return None


class Activations:
    """A network's activations. One that is more than a single call becomes a named function."""

    def __init__(self, formulas: Iterable[s.Node]) -> None:
        distinct = list(dict.fromkeys(formulas))
        called = {p.name.rstrip("'") for f in distinct for p in s.walk(f) if isinstance(p, s.Call)}
        self.abstract = tuple(name for name in ABSTRACT if name in called)
        long = [formula for formula in distinct if not _is_short(formula)]
        alone = len(long) == 1 and "f" not in called
        self._names = {formula: "f" if alone else f"f_{k}" for k, formula in enumerate(long, 1)}

    def definitions(self) -> list[str]:
        """The lines that define the named functions."""
        return [f"{name}(u) = {to_text(formula)}" for formula, name in self._names.items()]

    def applied(self, formula: s.Node, argument: str) -> str:
        """The text of the activation at the tensor `argument`."""
        if formula in self._names:
            return f"{self._names[formula]}({argument})"

        def at_argument(node: s.Node) -> s.Node:
            return s.Name(argument) if node == U else s.map_children(node, at_argument)

        return to_text(at_argument(formula))


def _is_short(formula: s.Node) -> bool:
    parts = list(s.walk(formula))
    calls = [part for part in parts if isinstance(part, s.Call)]
    return formula == U or (calls == [formula] and parts.count(U) == 1)
