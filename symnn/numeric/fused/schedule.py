"""Groups simple equations into loop nests, and the nests into the phases of a kernel."""

from dataclasses import dataclass, field

from sympy import Expr

from ...equations.atoms import Tensor
from ...equations.binders import Binder, accesses, free_indices
from ...equations.nodes import entry
from ...equations.program import Program, blocks, needed, time_shifts
from ...equations.traversal import tensors
from .analysis import Declined, is_light, scattered, sums_samples

_LOOKAHEAD = 4  # how many nests after its sources an equation may look for one to join


@dataclass(eq=False)
class Nest:
    """Equations of one shape that run in one loop. Each reads the others' current entry only."""

    equations: dict[Tensor, Expr]
    stored: list[Tensor] = field(default_factory=list)  # the rest live only in registers

    @property
    def first(self) -> Tensor:
        """The first tensor."""
        return next(iter(self.equations))

    @property
    def lead(self) -> Expr:
        """The first body. Only it can be a binder."""
        return self.equations[self.first]

    @property
    def reduces(self) -> bool:
        """Whether the first body is a sum or a maximum."""
        return isinstance(self.lead, Binder)

    def reads(self) -> list[Tensor]:
        """The tensors that are read from memory."""
        found = (access for body in self.equations.values() for access in accesses(body))
        own = {entry(tensor) for tensor in self.equations}
        return list(dict.fromkeys(access.tensor for access in found if access not in own))

    def admits(self, tensor: Tensor, body: Expr) -> bool:
        """Whether this equation can join. A sum's tile has registers for light work only."""
        if tensor.axes != self.first.axes or isinstance(body, Binder) or scattered(self.lead)[0]:
            return False
        if self.reduces and tensor.shape and not is_light(body):
            return False
        inner = [access for access in accesses(body) if access.tensor in self.equations]
        return all(access == entry(access.tensor) for access in inner)


@dataclass(frozen=True)
class Stage:
    """One nest, or the nests that a recurrence runs at each `step` (1 or -1) along time."""

    nests: list[Nest]
    step: int = 0


@dataclass(frozen=True)
class Schedule:
    """What a kernel does, in order."""

    prepare: list[Stage]  # from parameters alone, for the samples to read
    sweep: list[Stage]  # for each sample, and the sums over samples
    finish: list[Stage]  # from those sums

    def nests(self) -> list[Nest]:
        """All nests, in order."""
        return [nest for s in (*self.prepare, *self.sweep, *self.finish) for nest in s.nests]


def scheduled(program: Program, results: list[Tensor]) -> Schedule:
    """The schedule for simple equations."""
    totals = [tensor for tensor, body in program.items() if sums_samples(body)]
    swept = {tensor for tensor in program if tensor.per_sample}.union(totals)
    if not swept:
        raise Declined("there are no samples")
    early = needed(program, [s for tensor in swept for s in tensors(program[tensor])])
    if not early.isdisjoint(totals):
        raise Declined("the samples are coupled")
    phases = [_Phase() for _ in range(3)]
    for block in blocks(program):
        first = block.tensors[0]
        phase = phases[1 if first in swept else 0 if first in early else 2]
        if block.step:
            phase.add_recurrence({tensor: program[tensor] for tensor in block.tensors}, block.step)
        else:
            phase.add(first, program[first])
    schedule = Schedule(*(phase.stages for phase in phases))
    in_memory = {tensor for nest in schedule.nests() for tensor in nest.reads()}.union(results)
    for nest in schedule.nests():
        nest.stored = [tensor for tensor in nest.equations if tensor in in_memory]
    return schedule


class _Phase:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._places: dict[Tensor, int] = {}

    def add(self, tensor: Tensor, body: Expr) -> None:
        """Puts an equation in the earliest nest that can take it, or in a new one."""
        sources = [self._places[source] for source in tensors(body) if source in self._places]
        start = max(sources, default=len(self.stages))
        for place, stage in enumerate(self.stages[start : start + _LOOKAHEAD], start):
            if not stage.step and stage.nests[0].admits(tensor, body):
                stage.nests[0].equations[tensor] = body
                self._places[tensor] = place
                return
        self._places[tensor] = len(self.stages)
        self.stages.append(Stage([Nest({tensor: body})]))

    def add_recurrence(self, equations: Program, step: int) -> None:
        """Adds the equations of one step, in their order."""
        inner = _Phase()
        for tensor, body in equations.items():
            steps = [shift for _, shift in time_shifts(equations, tensor, equations)]
            time = tensor.indices[tensor.per_sample]
            if time in scattered(body)[0] or any(map(free_indices, steps)):
                raise Declined("a recurrence takes steps of varying length")
            inner.add(tensor, body)
        self._places.update(dict.fromkeys(equations, len(self.stages)))
        self.stages.append(Stage([stage.nests[0] for stage in inner.stages], step))
