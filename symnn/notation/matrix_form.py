"""Turns index equations back into statements of the equation language, as a textbook has them.

Whatever is returned, lowered again as a claim, has the value of the expression that it came from.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import sympy
from sympy import Expr

from ..equations import syntax as s
from ..equations.atoms import BATCH, SAMPLE, Tensor
from ..equations.binders import Sum, substitute
from ..equations.errors import ModelError, choose
from ..equations.nodes import entry
from ..equations.scope import Scope
from ..equations.system import Assumption
from ..equations.text import statement_text
from .forms.arrays import Axes, NoForm, subscripted
from .forms.builder import Builder, tensor_node
from .forms.products import with_unit
from .forms.shifts import without_deltas
from .forms.style import Style, is_gradient

FORMS = ("matrix", "index")


class Writer:
    """Writes the formulas of one model. `assumptions` spare a symmetric matrix its `.T`.

    No index gets one of the letters in `taken`, which the model's symbols print as.
    """

    def __init__(
        self, scope: Scope, assumptions: Iterable[Assumption] = (), taken: Iterable[str] = ()
    ) -> None:
        self.style = Style(scope, assumptions)
        self.style.taken.update(taken)

    def statement(
        self, tensor: Tensor, *bodies: Expr, form: str = "matrix", per_sample: bool = True
    ) -> s.Statement:
        """`tensor = body = ...`, with as few indices as `form` and the bodies allow.

        With `per_sample`, a gradient that is wholly a sum over the samples shows one term.
        """
        if per_sample and is_gradient(tensor) and not tensor.per_sample:
            terms = [None if body.has(BATCH) else one_sample(body) for body in bodies]
            bodies = bodies if None in terms else tuple(terms)
        own = tensor.indices[tensor.per_sample :]
        if choose("form", form, FORMS) == "matrix":
            steps = bool(own) and self.style.counts_steps(own[0], (entry(tensor), *bodies))
            bodies = tuple(map(without_deltas, bodies))
            for shown in range(steps, min(2, max(len(own), 1 + steps))):
                found = []
                for variant in _unit_variants(bodies, own[shown:]):
                    with suppress(NoForm):
                        found.append(self._written(tensor, variant, shown, indexed=False))
                if found:
                    return min(found, key=_clumsiness)
        try:
            return self._written(tensor, bodies, len(own), indexed=True)
        except NoForm:
            reason = f"{tensor.name} pairs different samples, which the language cannot write."
            raise ModelError(reason) from None

    def expression(self, expr: Expr, arguments: Sequence[str] = ("u", "a")) -> s.Node:
        """An expression with no free index. `arguments` name its placeholders."""
        return Builder(self.style, {}, False, arguments).scalar(expr)

    def letters(self, tensor: Tensor) -> list[str]:
        """The letter of each axis of `tensor`: `W[j, i]`, unless its sizes suggest others."""
        own = tensor.indices[tensor.per_sample :]
        builder = Builder(self.style, {}, True)
        for index in own:
            first = "ji" if len(own) < 3 else ""
            builder.named[index] = builder.letter(index, [entry(tensor)], first)
        return list(builder.named.values())

    def _written(
        self, tensor: Tensor, bodies: Sequence[Expr], shown: int, indexed: bool
    ) -> s.Statement:
        """The statement with its first `shown` indices as letters."""
        own = tensor.indices[tensor.per_sample :]
        letters = self.letters(tensor)[:shown] if shown else []
        builder = Builder(self.style, dict(zip(own, letters, strict=False)), indexed)
        left = subscripted(tensor_node(tensor), list(map(s.Name, letters)))
        return s.Statement((left, *(builder.exact(body, own[shown:]).node for body in bodies)))


def _clumsiness(statement: s.Statement) -> tuple[int, int]:
    """Whole arrays read better than their rows, and then the shorter text does."""
    parts = (part for side in statement.sides for part in s.walk(side))
    return sum(isinstance(part, s.Subscript) for part in parts), len(statement_text(statement))


def _unit_variants(bodies: Sequence[Expr], axes: Axes) -> Iterator[Sequence[Expr]]:
    """On an axis of size 1, its index and 0 are the same: both spellings are worth a try."""
    units = [index for index in axes if index.size == 1]
    if units:
        zeroed = [substitute(body, dict.fromkeys(units, sympy.S.Zero)) for body in bodies]
        yield [with_unit(body, units[0]) for body in zeroed]
        yield zeroed
    yield bodies


def one_sample(expr: Expr) -> Expr | None:
    """The term of which `expr` is the sum over the samples, if it is such a sum."""
    if isinstance(expr, Sum):
        body, indices = expr.open()
        sample = next((index for index in indices if index.size == BATCH), None)
        term = one_sample(body) if sample is None else substitute(body, {sample: SAMPLE})
        return None if term is None else Sum.over(term, (i for i in indices if i != sample))
    if not (expr.is_Add or expr.is_Mul):
        return None
    terms = list(map(one_sample, expr.args))
    if terms.count(None) != (len(terms) - 1 if expr.is_Mul else 0):
        return None
    return expr.func(
        *(old if new is None else new for old, new in zip(expr.args, terms, strict=True))
    )
