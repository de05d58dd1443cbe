"""The reverse sweep. One rule covers every equation.

For each access in an equation: differentiate the body by it as a scalar, multiply by the
equation's own gradient, and sum over the indices that the access lacks. A recurrence needs
nothing more: its gradients simply read each other at shifted steps.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache

import sympy
from sympy import Expr

from ..equations.atoms import Index, Tensor, fresh_indices, gradient_of, total_gradient_of
from ..equations.binders import Binder, free_indices, substitute
from ..equations.functions import exp, log
from ..equations.nodes import ONE, ZERO, Access, Apply, Delta, Inside, Where
from ..equations.program import Program, blocks, dependents, needed, readers
from ..equations.scope import Scope
from ..equations.traversal import instantiate, operands, subexpressions, tensors, transform
from .scalar import binder_slope, slope, write_out_primes
from .tidy import product, summed, tidy

# The conditions of the branches that hold a node, each with the value that chooses the branch.
Guards = frozenset[tuple[Expr, bool]]


def gradients(
    program: Program, objective: Tensor, wrt: Iterable[Tensor], scope: Scope | None = None
) -> dict[Tensor, Expr]:
    """The equations for the objective's gradient by `wrt`, last layer first.

    With `scope`, range conditions that its requirements make certain are left out.
    """
    sweep = Sweep(program, objective, wrt, scope)
    return {tensor: tidy(write_out_primes(body)) for tensor, body in sweep.equations.items()}


class Sweep:
    """The gradient of `objective`, summed over its samples, by all between it and `wrt`.

    `adjoint` names each tensor's gradient, and `equations` define those, with f' as it is.
    `reword` may put each local derivative in other terms, before any subscript of it is shifted.
    """

    def __init__(
        self,
        program: Program,
        objective: Tensor,
        wrt: Iterable[Tensor],
        scope: Scope | None = None,
        name: Callable[[Tensor], Tensor] = gradient_of,
        reword: Callable[[Expr], Expr] = lambda local: local,
    ) -> None:
        self.reword = reword
        wanted = list(wrt)
        upstream = needed(program, [objective])
        active = dependents(program, wanted) & upstream
        self.active = active
        between = {tensor: body for tensor, body in program.items() if tensor in active}
        self.readers = readers(between)
        self.adjoint = {tensor: name(tensor) for tensor in (*active, *wanted)}
        for tensor, adjoint in self.adjoint.items():
            # A layer's given gradient is only one part of the whole, if the output is read again.
            if adjoint in upstream and name is gradient_of and len(self.readers[tensor]) > 1:
                self.adjoint[tensor] = total_gradient_of(tensor)
        self.equations: dict[Tensor, Expr] = {}
        self.constants: dict[Tensor, Expr] = {objective: ONE}
        terms: dict[Tensor, list[Expr]] = {tensor: [] for tensor in self.adjoint}
        order = [tensor for block in blocks(between) for tensor in block.tensors][::-1]
        for tensor in order:
            if tensor.shape == () and self.readers.get(tensor) == [objective]:
                if (total := sympy.Add(*terms[tensor])).is_Number:
                    self.constants[tensor] = total
            indices = fresh_indices(tensor.axes)
            body = instantiate(program[tensor], Access(tensor, *indices))
            weight = self.weight(tensor, indices)
            for source, term in self._pull(body, weight, indices, frozenset()):
                terms[source].append(term)
        for tensor in dict.fromkeys((*order, *wanted)):
            body = self.constants.get(tensor, sympy.Add(*terms[tensor]))
            adjoint = self.adjoint[tensor]
            if tensor != objective and body != Access(adjoint, *adjoint.indices):
                self.equations[adjoint] = _without_certain_guards(body, scope) if scope else body

    def weight(self, tensor: Tensor, indices: Iterable[Index]) -> Expr:
        """An entry of the tensor's gradient."""
        return self.constants.get(tensor) or Access(self.adjoint[tensor], *indices)

    def _pull(
        self, expr: Expr, weight: Expr, indices: tuple[Index, ...], guards: Guards
    ) -> Iterator[tuple[Tensor, Expr]]:
        """What `sum(weight * expr, indices)` adds to the gradient of each tensor in `expr`."""
        for atom, (local, inner_guards) in _partials(expr, self.active).items():
            term = product([weight, tidy(_guarded(self.reword(tidy(local)), guards))])
            if isinstance(atom, Access):
                yield atom.tensor, _scatter(term, atom, indices)
                continue
            body, entry = atom.open()
            term = product([term, binder_slope(atom, entry)])
            # Indices that the body lacks are summed at once, so that no Jacobian is ever formed.
            kept = tuple(index for index in indices if index in free_indices(body))
            if term != ZERO:
                term = summed(tidy(term), (index for index in indices if index not in kept))
                yield from self._pull(body, term, (*kept, *entry), guards | inner_guards)


def _partials(expr: Expr, active: Set[Tensor]) -> dict[Expr, tuple[Expr, Guards]]:
    """The derivative of `expr` by each access and outermost binder that holds an active tensor."""

    @cache
    def visit(node: Expr) -> dict[Expr, tuple[Expr, Guards]]:
        if active.isdisjoint(tensors(node)):
            return {}
        if isinstance(node, Access | Binder):
            varies = isinstance(node, Binder) or node.tensor in active
            return {node: (ONE, frozenset())} if varies else {}
        found: dict[Expr, tuple[Expr, Guards]] = {}
        if isinstance(node, Where):
            condition, then, otherwise = node.args[0], visit(node.args[1]), visit(node.args[2])
            for atom in then | otherwise:
                (a, a_guards), (b, b_guards) = (
                    branch.get(atom, (ZERO, frozenset())) for branch in (then, otherwise)
                )
                guards = a_guards | b_guards | {(condition, atom in then)}
                both = atom in then and atom in otherwise
                found[atom] = Where(condition, a, b), a_guards & b_guards if both else guards
            return found
        for place, operand in enumerate(operands(node)):
            inner = visit(operand)
            outer = slope(node, place) if inner else ZERO
            for atom, (local, guards) in inner.items() if outer != ZERO else ():
                total, common = found.get(atom, (ZERO, guards))
                found[atom] = total + outer * local, common & guards
        return found

    return visit(expr)


def _guarded(local: Expr, guards: Guards) -> Expr:
    """`local`, made 0 in unchosen branches where it might be NaN or read outside a tensor."""
    for condition, chosen in sorted(guards, key=sympy.default_sort_key):
        tested, own = free_indices(condition), free_indices(local)
        reads_outside = not tested.isdisjoint(own) and (
            condition.has(Inside) or not tensors(condition) and tested <= own
        )
        if reads_outside or (tested <= own and any(map(_can_fail, subexpressions(local)))):
            local = Where(condition, local, ZERO) if chosen else Where(condition, ZERO, local)
    return local


def _can_fail(node: Expr) -> bool:
    if node.is_Pow:
        return bool(tensors(node)) and not (node.exp.is_Integer and node.exp > 0)
    return isinstance(node, Apply) and node.function in (exp, log)


def _scatter(term: Expr, access: Access, indices: tuple[Index, ...]) -> Expr:
    """`sum(term * delta(entry, access), indices)`, for the entry at the tensor's own indices."""
    renamed: dict[Index, Expr] = {}
    deltas = []
    for own, subscript in zip(access.tensor.indices, access.subscripts, strict=True):
        if subscript in indices and subscript.size == own.size and subscript not in renamed:
            renamed[subscript] = own
        else:
            deltas.append(Delta(own, subscript))
    body = tidy(substitute(sympy.Mul(term, *deltas), renamed))
    return summed(body, (index for index in indices if index not in renamed))


def _without_certain_guards(body: Expr, scope: Scope) -> Expr:
    if not scope.requirements or not body.has(Inside):
        return body
    return tidy(transform(body, lambda n: scope.inside(*n.args) if isinstance(n, Inside) else n))
