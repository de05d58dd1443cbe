"""What is known while equations are read: names, equations so far, and conditions on sizes."""

import copy
from dataclasses import dataclass, field, fields

import sympy
from sympy import Expr

from .atoms import Constant, Index, Tensor
from .errors import ShapeError
from .nodes import ONE, Function, Inside
from .sizes import Requirement, at_most, extremes
from .values import Value


@dataclass
class Scope:
    """Names and their meanings. Reading more text adds to it, so work on a `copy`."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    inputs: set[Tensor] = field(default_factory=set)
    sizes: dict[str, sympy.Symbol] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    program: dict[Tensor, Expr] = field(default_factory=dict)
    # The value that a recurrent state has outside its range.
    initials: dict[str, Value] = field(default_factory=dict)
    # States known to differ between samples before their equation is read.
    per_sample_states: set[str] = field(default_factory=set)
    # Inputs that hold integers, and the sizes of the axes that each one indexes.
    index_inputs: dict[Tensor, tuple[Expr, ...]] = field(default_factory=dict)
    requirements: list[Requirement] = field(default_factory=list)
    # Named sizes that the requirements fix in terms of others.
    aliases: dict[Expr, Expr] = field(default_factory=dict)
    # The model's own name for each index, with the sizes that it runs over.
    index_names: dict[tuple[str, Expr], None] = field(default_factory=dict)
    derived_integers: set[Expr] = field(default_factory=set)
    # What `grad` differentiates. It is set once the model is whole, and from then on sizes that
    # are not known to be equal do not match.
    objective: Tensor | None = None

    def copy(self) -> "Scope":
        """A scope that can grow without changing this one."""
        containers = (f.name for f in fields(self) if f.name != "objective")
        copies = {name: copy.copy(getattr(self, name)) for name in containers}
        return Scope(**copies, objective=self.objective)

    def resolved(self, size: Expr) -> Expr:
        """`size`, written without the named sizes that others fix."""
        return sympy.expand_mul(size.xreplace(self.aliases))

    def same_size(self, first: Expr, second: Expr) -> bool:
        """Whether the two are equal in every valid call."""
        if first == second:
            return True
        gap = self.resolved(first - second)
        stated = (self.resolved(r.left - r.right) for r in self.requirements if r.op == "==")
        signs = (gap.primitive()[1], (-gap).primitive()[1])
        return gap == 0 or any(other.primitive()[1] in signs for other in stated if other != 0)

    def meet(self, first: Expr, second: Expr, reason: str) -> Expr | None:
        """The size that both must be, or None if they cannot match."""
        named_first = first if first.is_Atom or not second.is_Atom else second
        if self.same_size(first, second):
            return named_first
        gap = self.resolved(first - second)
        derived = any(not s.is_Atom or s in self.derived_integers for s in (first, second))
        if gap.is_Number or not derived or self.objective is not None:
            return None
        self.requirements.append(Requirement(first, "==", second, reason))
        for size in sorted(gap.free_symbols, key=lambda s: (s != named_first, s.name)):
            weight = gap.coeff(size)
            if weight in (1, -1) and not (value := size - gap / weight).has(size):
                self.aliases = {k: v.xreplace({size: value}) for k, v in self.aliases.items()}
                self.aliases[size] = value
                break
        return named_first

    def require_at_most(self, left: Expr, right: Expr, reason: str) -> None:
        """Records `left <= right` for the call to check, unless it is decided already."""
        if at_most(right + 1, left):
            raise ShapeError(f"{reason}: {left} must be at most {right}.")
        if not at_most(left, right):
            requirement = Requirement(sympy.S(left), "<=", sympy.S(right), reason)
            if requirement not in self.requirements:
                self.requirements.append(requirement)

    def inside(self, position: Expr, size: Expr) -> Expr:
        """`Inside(position, size)`, or 1 where the requirements make it certain."""
        if isinstance(position, Index) and self.same_size(position.size, size):
            return ONE
        ends = extremes(position)
        if self.aliases and ends is not None:
            low, high = map(self.resolved, ends)
            if at_most(0, low) and at_most(high, self.resolved(size) - 1):
                return ONE
        return Inside(position, size)
