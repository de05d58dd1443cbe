"""A model's whole backward pass, with the steps that lead to each gradient."""

from collections.abc import Iterator
from functools import cached_property

from sympy import Expr

from ..equations.atoms import Tensor, derivative_of, gradient_of
from ..equations.binders import height
from ..equations.derivatives import partial_equation
from ..equations.errors import ModelError
from ..equations.nodes import ZERO, Delta, entry
from ..equations.program import Program, needed
from ..equations.system import OBJECTIVE, System
from ..equations.traversal import inline, subexpressions, tensors
from .chain_rule import chain_rule
from .cost import cost
from .naming import with_named_functions
from .resolve import resolved
from .reverse import Sweep
from .rewrites import Move, Rewriter
from .scalar import is_prime, write_out_primes
from .simplify import Simplifier, is_short
from .steps import Step
from .tidy import expand, tidy

_LONGEST_JACOBIAN = 300


class _Backward:
    """The reverse sweep of one forward program, simplified."""

    def __init__(self, system: System, forward: Program) -> None:
        self.forward = forward
        given = [t for t in (*system.params, *system.inputs) if t not in system.scope.index_inputs]
        used = needed(forward, [OBJECTIVE])
        wrt = [*given, *(tensor for tensor in forward if tensor in used)]
        self.rewriter = Rewriter(forward, system.assumptions)
        self.sweep = Sweep(forward, OBJECTIVE, wrt, system.scope, reword=self._in_forward_names)
        self.simplifier = Simplifier(forward, self.sweep.equations, self.rewriter)
        self.source = {adjoint: tensor for tensor, adjoint in self.sweep.adjoint.items()}

    def _in_forward_names(self, local: Expr) -> Expr:
        """f' of a long argument is written out at once, as f of it may have a name."""
        if any(is_prime(node) and height(node) for node in subexpressions(local)):
            named = self.rewriter.folds.named(tidy(write_out_primes(local, is_short)))
            return min(named, local, key=cost)
        return local

    def moves(self, gradient: Tensor) -> Iterator[Move]:
        tensor, start = self.source[gradient], self.simplifier.starts[gradient]
        first = list(chain_rule(self.forward, self.sweep, self.rewriter.folds, tensor))
        yield from first
        reading = tuple(t for t in self.sweep.readers.get(tensor, ()) if t != OBJECTIVE)
        if not first:
            yield Move("local derivative" if reading else "seed", start, reading)
        elif first[-1].after != start:
            yield Move("delta" if first[-1].after.has(Delta) else "simplify", start)
        yield from self.simplifier.moves[gradient]


class Derivation:
    """Everything derived from a system. Each part is worked out when it is first asked for."""

    def __init__(self, system: System) -> None:
        self.system = system

    @cached_property
    def as_written(self) -> dict[Tensor, Expr]:
        """The forward equations, with `diff` worked out."""
        return resolved(self.system.program, keep_primes=True)

    @cached_property
    def forward(self) -> dict[Tensor, Expr]:
        """The same, with spelled-out functions named."""
        return with_named_functions(self.as_written)

    @cached_property
    def _backward(self) -> dict[Tensor, _Backward]:
        """For each gradient, the sweep that found it."""
        main = _Backward(self.system, self.forward)
        found = dict.fromkeys(main.sweep.equations, main)
        if needed(self.as_written, [OBJECTIVE]) - needed(self.forward, [OBJECTIVE]):
            # The parts of a function that is now named have gradients too.
            literal = _Backward(self.system, self.as_written)
            found |= {t: literal for t in literal.sweep.equations if t not in found}
        return found

    @cached_property
    def gradients(self) -> dict[Tensor, Expr]:
        """The final equation of every gradient, last layer first."""
        return {tensor: sweep.simplifier.bodies[tensor] for tensor, sweep in self._backward.items()}

    @cached_property
    def named(self) -> tuple[Tensor, ...]:
        """The gradients that are asked for (a layer's include its inputs'), and those they read."""
        system = self.system
        wanted = system.params if system.loss and system.params else system.params + system.inputs
        kept = needed(self.gradients, map(gradient_of, wanted))
        return tuple(tensor for tensor in self.gradients if tensor in kept)

    def steps_of(self, gradient: Tensor) -> list[Step]:
        """The steps from a gradient's name to its final equation."""
        steps: list[Step] = []
        before = entry(gradient)
        for move in self._backward[gradient].moves(gradient) if gradient in self._backward else ():
            if move.after != before:
                steps.append(
                    Step(gradient, move.rule, before, move.after, move.tensors, move.assumption)
                )
            before = move.after
        return steps

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that name a function, then those of each gradient that `named` rests on."""
        steps = [
            Step(tensor, "recognise", body, self.forward[tensor])
            for tensor, body in self.as_written.items()
            if body != self.forward[tensor]
        ]
        found: dict[Tensor, list[Step]] = {}
        pending = list(self.named)
        while pending:
            if (gradient := pending.pop()) not in found and gradient in self.gradients:
                found[gradient] = self.steps_of(gradient)
                pending += (t for step in found[gradient] for t in tensors(step.after))
        return steps + [step for tensor in self.gradients for step in found.get(tensor, ())]

    def gradient(self, tensor: Tensor) -> Expr:
        """The final formula for `grad(tensor)`, at the tensor's own indices."""
        if tensor in self.system.scope.index_inputs:
            raise ModelError(f"{tensor.name} holds integer indices, so it has no gradient.")
        gradient = gradient_of(tensor)
        if gradient == self.system.upstream:
            return entry(gradient)
        return self.gradients.get(gradient, ZERO)

    def derivative(self, of: Tensor, wrt: Tensor) -> tuple[Tensor, Expr]:
        """The tensor `diff(of, wrt)` and its formula.

        It is in forward names alone, unless that is too long: then it reads other Jacobians.
        """
        if wrt in self.system.scope.index_inputs:
            raise ModelError(f"{wrt.name} holds integer indices, so it has no derivative.")
        result = derivative_of(of, wrt)
        known = {t: body for t, body in self.as_written.items() if t != result}
        program = resolved({**known, result: partial_equation(of, wrt)}, keep_primes=True)
        rewriter = Rewriter(known, self.system.assumptions)
        short: dict[Tensor, Expr] = {}
        for tensor in (t for t in program if t not in known):
            body = rewriter.folds.named(program[tensor])
            merged = tidy(inline(body, short))
            recurrent = any(t not in known and t in program for t in tensors(merged))
            body = write_out_primes(body if cost(merged) > _LONGEST_JACOBIAN else merged)
            moves = rewriter.shortened(tidy(body))
            body = moves[-1].after if moves else tidy(body)
            if tensor == result:
                # diag(p) - outer(p, p) has a matrix form; its factored form has none.
                opened = expand(body) if body.has(Delta) else body
                return result, opened if cost(opened) <= cost(body) + 1 else body
            if not recurrent:
                short[tensor] = body
        return result, ZERO
