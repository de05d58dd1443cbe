"""Makes a backward pass compact: shortens each gradient, and merges those not worth a name."""

import sympy
from sympy import Expr

from ..equations.atoms import Tensor, gradient_of
from ..equations.binders import accesses
from ..equations.nodes import Delta
from ..equations.program import Program, blocks, readers
from ..equations.traversal import inline, tensors
from .cost import cost
from .rewrites import Move, Rewriter
from .scalar import write_out_primes
from .tidy import denominators, tidy

_LINE = 24  # the cost of about one printed line
_NAME = 0.75  # what one more named equation costs the reader
_SHORT_DERIVATIVE = 6.5


def simplified(forward: Program, gradients: Program) -> dict[Tensor, Expr]:
    """Compact equations for the same gradients. They are exact: no assumption is used."""
    return Simplifier(forward, gradients, Rewriter(forward)).bodies


def is_short(derivative: Expr) -> bool:
    """Whether a function's derivative reads better written out than as f'."""
    terms = [term for term in sympy.Add.make_args(derivative) if not term.is_number]
    return len(terms) < 2 and cost(derivative) <= _SHORT_DERIVATIVE


class Simplifier:
    """Works through the gradients in order.

    For each, `starts` holds the equation in forward names, `moves` what was done to it, and
    `bodies` the result.
    """

    def __init__(self, forward: Program, gradients: Program, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        # A parameter's gradient keeps the error term by name, as textbooks do.
        self.of_parameters = {
            gradient_of(t) for t in readers(forward) if t not in forward and not t.per_sample
        }
        self.readers = {tensor: set(found) for tensor, found in readers(gradients).items()}
        self.starts: dict[Tensor, Expr] = {}
        self.moves: dict[Tensor, list[Move]] = {}
        self.bodies: dict[Tensor, Expr] = {}
        for block in blocks(gradients):
            for tensor in block.tensors:
                self._simplify(tensor, gradients[tensor])
        self.bodies = {tensor: self.bodies[tensor] for tensor in gradients}

    def _simplify(self, tensor: Tensor, raw: Expr) -> None:
        body = self.starts[tensor] = self.rewriter.folds.named(raw)
        self._rewire(tensor, raw, body)
        self.moves[tensor] = []
        moves = self.rewriter.shortened(body)
        while moves or (moves := self._substitution(tensor, body) or self._written_out(body)):
            self._rewire(tensor, body, moves[-1].after)
            self.moves[tensor] += moves
            body, moves = moves[-1].after, []
        self.bodies[tensor] = body

    def _written_out(self, body: Expr) -> list[Move]:
        written = write_out_primes(body, is_short)
        if written == body:
            return []
        after = tidy(written)
        return [Move("function derivative", after), *self.rewriter.shortened(after)]

    def _substitution(self, tensor: Tensor, body: Expr) -> list[Move]:
        """Puts in an earlier gradient, if that leaves less to read in all."""
        for source in tensors(body) if cost(body) <= 3 * _LINE else ():
            known = self.bodies.get(source)
            # In a recurrence, putting one gradient in may bring another back without end.
            times = sum(move.tensors == (source,) for move in self.moves[tensor])
            if known is None or source in tensors(known) or times > 1:
                continue
            sole = self.readers[source] == {tensor} and tensor not in self.of_parameters
            if not (sole or cost(known) <= 1 or denominators(known) or known.has(Delta)):
                continue
            after = tidy(inline(body, {source: known}))
            moves = [Move("substitute", after, (source,)), *self.rewriter.shortened(after)]
            length = cost(moves[-1].after)
            once = sum(access.tensor == source for access in accesses(body)) == 1
            apart = cost(body) + cost(known) + (_NAME if once else 0)
            if length <= cost(body) or (sole and length < min(apart, _LINE)):
                return moves
        return []

    def _rewire(self, tensor: Tensor, before: Expr, after: Expr) -> None:
        """Keeps `readers` true. A gradient that nothing reads any more stops counting as one."""
        for source in tensors(after):
            self.readers.setdefault(source, set()).add(tensor)
        dropped = [(source, tensor) for source in set(tensors(before)) - set(tensors(after))]
        while dropped:
            source, reader = dropped.pop()
            found = self.readers.get(source, set())
            if reader in found:
                found.remove(reader)
                if not found and source in self.bodies:
                    dropped += [(inner, source) for inner in tensors(self.bodies[source])]
