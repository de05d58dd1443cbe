"""A program: named index equations, and the order in which they can be computed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sympy import Expr

from .atoms import Index, Tensor
from .binders import accesses
from .traversal import tensors

# Each tensor's body: its entry at `tensor.indices`. A tensor with no body is given from outside.
# A body reads earlier tensors only, unless it belongs to a recurrence.
Program = Mapping[Tensor, Expr]


@dataclass(frozen=True)
class Block:
    """One equation, or the equations of a recurrence.

    A recurrence runs along the first axis after the samples', in steps of `step` (1 or -1),
    computing `tensors` in order at each. `step` is 0 for an ordinary equation.
    """

    tensors: tuple[Tensor, ...]
    step: int = 0


def time_index(tensor: Tensor) -> Index:
    """The index along which a recurrence computes `tensor`."""
    return tensor.indices[tensor.per_sample]


def needed(program: Program, results: Iterable[Tensor]) -> set[Tensor]:
    """`results` and all that they are computed from, given tensors included."""
    found = set(results)
    stack = list(found)
    while stack:
        tensor = stack.pop()
        new = set(tensors(program[tensor])) - found if tensor in program else set()
        found |= new
        stack.extend(new)
    return found


def pruned(program: Program, results: Iterable[Tensor]) -> dict[Tensor, Expr]:
    """The equations that `results` need."""
    keep = needed(program, results)
    return {tensor: body for tensor, body in program.items() if tensor in keep}


def readers(program: Program) -> dict[Tensor, list[Tensor]]:
    """For each tensor that is read, the tensors whose equations read it."""
    found: dict[Tensor, list[Tensor]] = {}
    for tensor, body in program.items():
        for source in tensors(body):
            found.setdefault(source, []).append(tensor)
    return found


def dependents(program: Program, sources: Iterable[Tensor]) -> set[Tensor]:
    """`sources` and all that is computed from them."""
    reading = readers(program)
    found = set(sources)
    stack = list(found)
    while stack:
        new = set(reading.get(stack.pop(), ())) - found
        found |= new
        stack.extend(new)
    return found


def blocks(program: Program) -> list[Block]:
    """The equations in an order in which they can be computed, recurrences grouped."""
    reads = {t: [s for s in tensors(body) if s in program] for t, body in program.items()}
    result = []
    for group in _components(reads):
        if len(group) == 1 and group[0] not in reads[group[0]]:
            result.append(Block((group[0],)))
            continue
        shifts = {tensor: list(time_shifts(program, tensor, group)) for tensor in group}
        now = {t: [source for source, shift in shifts[t] if shift == 0] for t in group}
        ahead = any(shift.is_positive for pairs in shifts.values() for _, shift in pairs)
        order = tuple(tensor for part in _components(now) for tensor in part)
        result.append(Block(order, -1 if ahead else 1))
    return result


def time_shifts(
    program: Program, tensor: Tensor, group: Iterable[Tensor]
) -> Iterator[tuple[Tensor, Expr]]:
    """The members of a recurrence that `tensor` reads, each with how many steps ahead."""
    members = set(group)
    for access in accesses(program[tensor]):
        if access.tensor in members:
            yield access.tensor, access.subscripts[access.tensor.per_sample] - time_index(tensor)


def _components(reads: Mapping[Tensor, list[Tensor]]) -> Iterator[list[Tensor]]:
    """Strongly connected components, sources first (Tarjan's method, without recursion)."""
    place = {tensor: position for position, tensor in enumerate(reads)}
    low: dict[Tensor, int] = {}
    pending: list[Tensor] = []
    finished = len(reads)
    for root in reads:
        path: list[tuple[Tensor, int, Iterator[Tensor]]] = []
        entering = None if root in low else root
        while entering is not None or path:
            if entering is not None:
                low[entering] = len(pending)
                path.append((entering, len(pending), iter(reads[entering])))
                pending.append(entering)
            tensor, start, sources = path[-1]
            entering = next((source for source in sources if source not in low), None)
            if entering is None:
                path.pop()
                low[tensor] = min([low[tensor], *(low[source] for source in reads[tensor])])
                if low[tensor] == start:
                    group = sorted(pending[start:], key=place.__getitem__)
                    del pending[start:]
                    low.update(dict.fromkeys(group, finished))
                    yield group
