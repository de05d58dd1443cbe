"""A model's equations, read and checked as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy
from sympy import Expr

from . import arrays
from . import syntax as s
from .atoms import SAMPLE, Index, Tensor, fresh_indices, gradient_of
from .binders import Sum, free_indices
from .declarations import declare, plain_name
from .definitions import StateIsPerSample, add_definition, defined_name
from .errors import LimitError, ModelError, ShapeError, SymnnError, UnknownNameError, suggestion
from .lowering import brief, lower_claim
from .nodes import Access, entry
from .parser import parse
from .program import Program, blocks, needed, time_index, time_shifts
from .scope import Scope
from .sizes import shape_text
from .spec import Spec
from .text import to_text
from .traversal import tensors

# The number that gradients are taken of: the loss summed over the samples or, for a layer, the
# sum of the output times its given gradient.
OBJECTIVE = Tensor("(objective)", (), per_sample=False)


@dataclass(frozen=True)
class Assumption:
    """`left op right` at every value of `indices`, in every sample."""

    node: s.Comparison
    indices: tuple[Index, ...]
    left: Expr
    right: Expr

    @property
    def op(self) -> str:
        """The comparison, as written."""
        return self.node.op

    def __str__(self) -> str:
        return to_text(self.node)


class System:
    """The forward equations in both forms, with everything that was declared about them."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.statements = parse(spec.equations)
        # The statement that defines each named tensor.
        self.definitions = {n: st for st in self.statements if (n := defined_name(st.sides[0]))}
        try:
            self.scope = self._read()
        except RecursionError:
            raise LimitError("an equation is nested too deeply. Name a part of it.") from None
        if not self.definitions:
            raise ModelError("a model needs at least one equation, such as y = W @ x.")
        given = [t for t in self.scope.tensors.values() if t not in self.program]
        self.inputs = tuple(tensor for tensor in given if tensor.per_sample)
        self.params = tuple(tensor for tensor in given if not tensor.per_sample)
        last = next(reversed(self.definitions))
        self.output = self._defined("output", last if spec.output is None else spec.output)
        self.loss = None if spec.loss is None else self._defined("loss", spec.loss)
        # The given gradient from which a layer's backward pass starts.
        self.upstream = None if self.loss else gradient_of(self.output)
        self._check_recurrences()
        self.assumptions = tuple(a for text in spec.assume for a in assumptions(self.scope, text))
        self.scope.program[OBJECTIVE] = self._objective()
        self.scope.objective = OBJECTIVE

    @property
    def program(self) -> Program:
        """The index equations, `OBJECTIVE` last. `diff` is still a `Partial` in them."""
        return self.scope.program

    def tensor(self, name: str) -> Tensor:
        """The input, parameter or defined tensor of this name."""
        found = self.scope.tensors.get(plain_name(name))
        if found is None:
            names = ", ".join(list(self.scope.tensors)[:30])
            mend = suggestion(name, self.scope.tensors) or f" The model has {names}."
            raise UnknownNameError(f"unknown name {name!r}.{mend}")
        return found

    def _read(self) -> Scope:
        declared = declare(self.spec)
        while True:
            scope = declared.copy()
            try:
                for statement in self.statements:
                    add_definition(scope, statement)
            except StateIsPerSample as signal:
                declared.per_sample_states.add(signal.args[0])
                continue
            except UnknownNameError as error:
                for name, later in self.definitions.items():
                    if error.reason.startswith(f"unknown name {name!r}"):
                        error.reason = f"{name} is used before line {later.line} has defined it."
                raise
            for name in scope.initials.keys() - self.definitions.keys():
                raise ModelError(f"initial({name}) is given, but no equation defines {name}.")
            return scope

    def _defined(self, keyword: str, name: object) -> Tensor:
        if plain_name(name) not in self.definitions:
            mend = suggestion(name, self.definitions)
            raise UnknownNameError(f"{keyword}={name!r}, but no equation defines it.{mend}")
        return self.scope.tensors[plain_name(name)]

    def _check_recurrences(self) -> None:
        if not self.scope.initials:
            return
        states = [self.scope.tensors[name] for name in self.scope.initials]
        for state in states:
            cycle = [t for t in needed(self.program, [state]) if t in self.program]
            for tensor in (t for t in cycle if not t.shape and state in needed(self.program, [t])):
                raise self._not_stepwise(tensor)
        for block in (block for block in blocks(self.program) if block.step):
            length = time_index(block.tensors[0]).size
            for tensor in block.tensors:
                shifts = [shift for _, shift in time_shifts(self.program, tensor, block.tensors)]
                if not self.scope.same_size(time_index(tensor).size, length) or not all(
                    shift.is_Integer and shift * block.step <= 0 for shift in shifts
                ):
                    raise self._not_stepwise(tensor)

    def _not_stepwise(self, tensor: Tensor) -> ModelError:
        statement = self.definitions.get(tensor.name)
        return ModelError(
            f"{tensor.name} is part of a recurrence, so its first index must be the step t, and it"
            " may read the recurrence only at t and at fixed steps on one side of t.",
            statement.line if statement else None,
        )

    def _objective(self) -> Expr:
        if self.loss is None:
            product = entry(gradient_of(self.output)) * entry(self.output)
            return Sum.over(product, self.output.indices)
        line = self.definitions[self.loss.name].line
        if any(size != 1 for size in self.loss.shape):
            shape = shape_text(self.loss.shape)
            reason = f"the loss {self.loss.name} must be a scalar, but has shape {shape}."
            raise ShapeError(f"{reason} Wrap it in sum(...).", line)
        if self.loss.per_sample and (shared := self._shared_term(self.loss)):
            raise ModelError(
                f"the loss {self.loss.name} adds a term in {shared.name} alone to a per-sample"
                " term, so it is unclear whether that counts once or once for each sample. Say"
                " which with batch_sum or batch_mean, as in E = batch_mean(e) + lam * sum(W**2).",
                line,
            )
        return Sum.over(entry(self.loss), self.loss.indices)

    def _shared_term(self, loss: Tensor) -> Tensor | None:
        """A tensor in a parameters-only term of the loss, looking through sums of scalars."""
        stack, seen = [(self.program[loss], True)], {loss}
        while stack:
            expr, direct = stack.pop()
            for term in sympy.Add.make_args(expr):
                moving = [f for f in sympy.Mul.make_args(term) if SAMPLE in free_indices(f)]
                if not moving:
                    sources = needed(self.program, tensors(term))
                    bias = not direct and isinstance(term, Access) and term.tensor in self.params
                    if sources and not bias and not any(source.per_sample for source in sources):
                        return tensors(term)[0]
                elif len(moving) == 1 and moving[0].is_Add:
                    stack.append((moving[0], direct))
                elif len(moving) == 1 and isinstance(moving[0], Access):
                    part = moving[0].tensor
                    if part in self.program and not part.shape and part not in seen:
                        seen.add(part)
                        stack.append((self.program[part], False))
        return None


def assumptions(scope: Scope, text: str) -> Iterator[Assumption]:
    """The assumptions that `text` states: comparisons, which may be chained."""
    try:
        for statement in parse(text):
            for node in _comparisons(statement):
                lowered = lower_claim(scope, [node.left, node.right])
                shapes = [value.shape for value in lowered.values]
                indices = fresh_indices(arrays.broadcast_shape(scope, shapes, brief(node)))
                sides = (v.at(arrays.spread(v.indices, indices)) for v in lowered.values)
                yield Assumption(node, (*lowered.free, *indices), *sides)
    except SymnnError as error:
        raise type(error)(f"assume {text!r:.80}: {error.reason}") from None


def _comparisons(statement: s.Statement) -> Iterator[s.Comparison]:
    match statement.sides:
        case (left, right):
            yield s.Comparison("==", left, right)
        case (s.Comparison() as comparison,):
            yield comparison
        case (s.Binary("*", first, s.Comparison() as last),):
            yield from _comparisons(s.Statement((first,)))
            yield last
        case _:
            raise ModelError('expected a comparison, such as "sum(y) == 1" or "x > 0".')
