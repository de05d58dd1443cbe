"""The record of a derivation."""

from dataclasses import dataclass

from sympy import Expr

from ..equations.atoms import Tensor
from ..equations.system import Assumption

# What each rule does. A write-up has a reason for each, in every language.
RULES = {
    "recognise": "a forward equation is a named function, spelled out",
    "seed": "the objective's own derivative starts the backward pass",
    "chain rule": "sum over every entry that reads the tensor; `after` holds `Partial`s",
    "local derivative": "differentiate each forward equation in `tensors` by the entry",
    "delta": "a Kronecker delta picks one term of its sum",
    "function derivative": "write out f'",
    "substitute": "put in the gradient in `tensors`, found earlier",
    "definition": "use the forward equation of the tensor in `tensors`",
    "simplify": "cancel, collect terms and move constant factors out of sums",
    "vanishing sum": "a sum is a constant, by the forward equations of `tensors`",
    "assumption": "use `assumption`",
}


@dataclass(frozen=True)
class Step:
    """One move in finding `target`: `before` equals `after`, at `target.indices`.

    Both may read forward tensors and gradients. A step's `before` is the `after` of the one before
    it; the first has `target`'s own entry there.
    """

    target: Tensor
    rule: str
    before: Expr
    after: Expr
    tensors: tuple[Tensor, ...] = ()
    assumption: Assumption | None = None
