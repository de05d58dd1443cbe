"""Proves a claim by reducing the difference of its sides to 0, at symbolic sizes.

Names are written out one at a time, the last computed first, and only while the difference is not
yet 0. So a claim about one layer of a deep network never sees the others.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from sympy import Expr

from ..calculus.resolve import resolved
from ..calculus.reverse import gradients
from ..equations.atoms import Tensor, fresh_index
from ..equations.binders import accesses, free_indices, substitute
from ..equations.errors import SymnnError
from ..equations.nodes import Access, Delta, Partial
from ..equations.program import Block, Program, blocks, pruned, time_shifts
from ..equations.scope import Scope
from ..equations.system import Assumption
from ..equations.traversal import inline, instantiate, tensors, transform
from . import polynomials as p
from .claims import Claim
from .facts import Facts
from .normal_form import Normaliser
from .summation import solved

_BUDGET = 60_000  # about a second


class Prover:
    """Proofs about one model. Its gradients are derived once, when the first proof needs them."""

    def __init__(self, scope: Scope, assumptions: Sequence[Assumption] = ()) -> None:
        self.scope, self.assumptions = scope, assumptions

    @cached_property
    def _derived(self) -> Program:
        forward, scope = resolved(self.scope.program), self.scope
        if scope.objective is None:
            return forward
        named = [tensor for tensor in scope.tensors.values() if tensor not in scope.index_inputs]
        return forward | gradients(forward, scope.objective, named, scope)

    def proves(self, claim: Claim, effort: float = 1) -> bool:
        """Whether both sides reduce to one form within the budget."""
        sizes = {index: fresh_index(claim.scope.resolved(index.size)) for index in claim.indices}
        try:
            ring = Normaliser(Facts(claim.scope, self.assumptions), int(_BUDGET * effort))
            left, right = (ring.normal(substitute(e, sizes)) for e in (claim.left, claim.right))
            gap = p.add(left, p.scale(right, -1))
            return not gap or _vanishes(ring, gap, self._program(claim))
        except (p.OutOfBudget, RecursionError, SymnnError):
            return False

    def _program(self, claim: Claim) -> Program:
        own = pruned(claim.scope.program, claim.tensors)
        whole = self._derived if any(isinstance(b, Partial) for b in own.values()) else {}
        program = pruned({**whole, **{t: b for t, b in own.items() if t not in whole}}, own)
        return (
            resolved(program) if any(isinstance(b, Partial) for b in program.values()) else program
        )


def _vanishes(ring: Normaliser, gap: p.Polynomial, program: Program) -> bool:
    places = {
        t: (place, block) for place, block in enumerate(blocks(program)) for t in block.tensors
    }
    unrolled = Counter[Block]()
    while gap:
        expr = p.to_expr(gap)
        ring.spend(p.weight(expr))
        named = [places[t] for t in tensors(expr) if t in places]
        named = [(place, b) for place, b in named if not b.step or unrolled[b] < len(b.tensors)]
        if (not named or len(gap) < 40) and _is_zero(ring, gap, thorough=not named):
            return True
        if not named:
            return False
        # First the names whose equations bring in no others, as a = f(z) beside z.
        present = set(tensors(expr))
        free = {
            tensor: program[tensor]
            for tensor in tensors(expr)
            if tensor in program
            and present.issuperset(tensors(program[tensor]))
            and not any(
                shift for _, shift in time_shifts(program, tensor, places[tensor][1].tensors)
            )
        }
        if free:
            gap = ring.normal(inline(expr, free))
            continue
        block = max(named, key=lambda pair: pair[0])[1]
        unrolled[block] += 1
        gap = ring.normal(_written_out(expr, block, program))
    return True


def _written_out(expr: Expr, block: Block, program: Program) -> Expr:
    """`expr` with the block's last entry defined; of a recurrence, that at the last step read."""

    def lateness(access: Access) -> tuple[int, int]:
        time = access.subscripts[access.tensor.per_sample].as_coeff_Add()[0] if block.step else 0
        return int(time * block.step), block.tensors.index(access.tensor)

    latest = max(lateness(a) for a in accesses(expr) if a.tensor in block.tensors)
    tensor: Tensor = block.tensors[latest[1]]

    def rule(node: Expr) -> Expr:
        chosen = isinstance(node, Access) and node.tensor == tensor and lateness(node) == latest
        return instantiate(program[tensor], node) if chosen else node

    return transform(expr, rule, lambda node: tensor in tensors(node))


def _is_zero(ring: Normaliser, gap: p.Polynomial, thorough: bool) -> bool:
    """Whether `gap` is 0 once deltas have picked their entries and denominators are cleared."""
    gap = p.add(*(_picked(ring, monomial, count) for monomial, count in gap.items()))
    if gap and (thorough or sum(atom in ring.bases for atom in p.atoms(gap)) <= 3):
        for _ in range(2):
            gap = ring.factored(gap, signed=True)[2]
    return not gap


def _picked(ring: Normaliser, monomial: p.Monomial, count: p.Number) -> p.Polynomial:
    """`delta(i, j) * f(i)` as `delta(i, j) * f(j)`, for the same one of the two each time."""
    deltas = sorted((atom for atom, _ in monomial if isinstance(atom, Delta)), key=p.order)
    for delta in deltas:
        rest = p.product_expr(monomial - {(delta, 1)})
        for index in sorted(free_indices(delta), key=lambda index: -index.number):
            if (value := solved(delta, index)) is not None:
                if index not in free_indices(rest):
                    break
                moved = ring.multiply(
                    p.single(delta), ring.normal(substitute(rest, {index: value}))
                )
                return p.add(*(_picked(ring, m, c * count) for m, c in moved.items()))
    return {monomial: count}
