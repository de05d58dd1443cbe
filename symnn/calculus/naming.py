"""Names the functions that a model spells out, where that leaves every gradient's meaning."""

from sympy import Expr

from ..equations.atoms import Tensor
from ..equations.program import Program, needed, readers
from ..equations.traversal import tensors
from .recognise import recognise


def with_named_functions(program: Program) -> dict[Tensor, Expr]:
    """`program` with spelled-out functions named.

    With e = exp(z), p = e / sum(e) becomes softmax(z) only if nothing else reads e. Otherwise the
    backward pass would print, as the gradient by e, only the part that goes the other way.
    """
    named = dict(program)
    reading = readers(program)
    for tensor, body in program.items():
        found = recognise(body, named)
        if found != body and found != (direct := recognise(body, {})):
            skipped = needed(named, tensors(body)) - needed(named, tensors(found))
            private = all(set(reading[t]) <= {tensor, *skipped} for t in skipped)
            if not private or found != recognise(
                body, {t: named[t] for t in skipped if t in named}
            ):
                found = direct
        named[tensor] = found
    return named
