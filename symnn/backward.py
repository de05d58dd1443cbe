"""The backward pass of a model, step by step: what `Model.derive` returns."""

from collections.abc import Iterator
from functools import cached_property

from .calculus import steps
from .calculus.derivation import Derivation
from .equations import syntax as s
from .equations.text import statement_text, to_text
from .writeup.document import Math
from .writeup.gradients import backward_section, reason
from .writeup.render import markdown, notebook_page
from .writeup.typesetter import Typesetter


class Step:
    """One move in finding `target`, such as `"grad(W)"`: `before` equals `after`, by `rule`.

    Both sides are text in the equation language, in index form. `str(step)` is a line to read.
    """

    def __init__(self, record: steps.Step, page: Typesetter) -> None:
        self._record, self._page = record, page
        self.target: str = record.target.name
        self.rule: str = record.rule

    @cached_property
    def _statement(self) -> s.Statement:
        record = self._record
        bodies = record.before, record.after
        return self._page.writer.statement(record.target, *bodies, form="index", per_sample=False)

    @property
    def before(self) -> str:
        """The expression that the step starts from."""
        return to_text(self._statement.sides[1])

    @property
    def after(self) -> str:
        """The expression that it arrives at."""
        return to_text(self._statement.sides[2])

    @property
    def assumption(self) -> str | None:
        """The assumption that the step uses, if any."""
        return str(self._record.assumption) if self._record.assumption else None

    def latex(self) -> str:
        """`before = after`, in LaTeX."""
        return " = ".join(self._page.plain_printer.sides(self._statement)[1:])

    def __repr__(self) -> str:
        left, _, right = self._statement.sides
        why = " ".join(filter(None, (self.rule, self.assumption)))
        return f"{statement_text(s.Statement((left, right)))}  # {why}"

    def _repr_markdown_(self) -> str:
        why = reason(self._page, self._record)
        words = "".join(f"${part.latex}$" if isinstance(part, Math) else part for part in why)
        return f"$${self.latex()}$$\n\n{words}"


class BackwardPass:
    """Every step from the loss to the gradients. It displays in Jupyter, and prints as text."""

    def __init__(self, derivation: Derivation) -> None:
        self._derivation = derivation
        page = notebook_page(derivation)
        self.steps = [Step(record, page) for record in derivation.steps]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.steps))

    def _repr_markdown_(self) -> str:
        page = notebook_page(self._derivation)
        return markdown(page, list(backward_section(page, with_steps=True))[1:])
