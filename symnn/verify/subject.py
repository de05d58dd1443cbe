"""A model under test, with all that its claims share: points, values and derived gradients."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from ..equations import syntax as s
from ..equations.atoms import Tensor
from ..equations.errors import LimitError, ModelError, ShapeError
from ..equations.scope import Scope
from ..equations.system import Assumption, System, assumptions
from .claims import Claim, Link, read_claim, with_definitions
from .evidence import Evidence, Spot, Trial
from .oracle import Point
from .points import STYLES, Sampler
from .proof import Prover
from .reference import Reference
from .result import Result
from .shrinking import Shrinker, declared_text

_AFFORDABLE = 400  # entries in the largest tensor, above which even small integer sizes shrink


class Subject:
    """A model, or with none, some real scalars."""

    def __init__(self, system: System | None, scalars: Sequence[str] = ()) -> None:
        self.system = system
        self.scope = system.scope if system else Scope({n: Tensor(n, (), False) for n in scalars})
        self.prover = Prover(self.scope, system.assumptions if system else ())
        self.reference = Reference(system)
        self._samplers: dict[object, Sampler] = {}
        self._scopes: dict[object, Scope] = {}

    @cached_property
    def shrinker(self) -> Shrinker | None:
        """What makes the model's integer sizes small, if it has large ones."""
        if self.system is None:
            return None
        options = []
        for limit in (6, 3):
            shrinker = Shrinker(self.system, limit)
            scope = shrinker.system({}).scope
            try:
                point = Point(Sampler(scope).sizes(0), {})
            except ModelError:
                continue
            largest = _largest(point, scope)
            options.append((largest, limit, shrinker))
            if largest <= _AFFORDABLE:
                break
        best = min(options, key=lambda option: option[:2])[2] if options else None
        return best if best and best.sizes else None

    @property
    def miniature(self) -> System | None:
        """The model, with names for its large sizes."""
        return self.shrinker.system({}) if self.shrinker else self.system

    def trials(self, link: Link, assume: str = "") -> Iterator[Trial]:
        """A trial for each reading of the claim's numbers, perhaps under one more assumption."""
        statements = link.statements
        if self.shrinker is None:
            yield self._trial(self.system, statements, assume)
            return
        for ours, theirs in self.shrinker.readings(statements):
            rewritten = [self.shrinker.rewritten(statement, theirs) for statement in statements]
            try:
                yield self._trial(self.shrinker.system(ours), rewritten, assume)
            except ShapeError:
                # Its shapes may fit at the declared sizes only, as when 64 + 64 meets 128.
                yield self._trial(self.system, statements, assume)
                return

    def evidence(self, link: Link, assume: str = "", effort: float = 1) -> tuple[Trial, Evidence]:
        """The first reading that does not fail; if all do, the likeliest.

        A claim is about the declared sizes, so where those are affordable they have the last word.
        """
        runs = []
        for trial in self.trials(link, assume):
            runs.append((trial, trial.run(effort)))
            if runs[-1][1].failure is None:
                break
        found = runs[0] if runs[-1][1].failure else runs[-1]
        failure = found[1].failure
        # A failure at a point that was searched for stands: it might not be found a second time.
        in_doubt = failure.style in STYLES if failure else effort >= 1
        if in_doubt and not assume and self._is_affordable:
            with suppress(LimitError):
                trial = self._trial(self.system, link.statements, assume)
                declared = trial.run(1 if failure else 0)
                cleared = failure and declared.points > STYLES.index(failure.style)
                if (cleared and not declared.untried) or (declared.failure and not failure):
                    return trial, declared
        return found

    @cached_property
    def _is_affordable(self) -> bool:
        """Whether the model is shrunk, but can be evaluated at its declared sizes too."""
        if self.shrinker is None:
            return False
        return _largest(Point(Sampler(self.scope).sizes(0), {}), self.scope) <= _AFFORDABLE

    def verdict(self, link: Link, claim: Claim) -> tuple[Result, Spot | None]:
        """The verdict on a well-shaped claim, and where it fails. `claim` is at declared sizes."""
        try:
            evidence = self.evidence(link, effort=0)[1]
            # A number in the claim may be made of sizes in a way that no reading has guessed.
            doubtful = self.shrinker is not None and self.shrinker.has_numbers(link)
            effort = 1 if evidence.failure is None else 0.1 if doubtful else 0
            proved = bool(effort) and self.prover.proves(claim, effort)
            if evidence.failure is None:
                evidence = self.evidence(link, effort=0.3 if proved else 1)[1]
        except (LimitError, ModelError) as error:
            return Result("undecided", declared_text(error.reason)), None
        if proved and (evidence.points or (doubtful and evidence.failure)):
            return Result("proved", "both sides reduce to the same form."), None
        if evidence.failure is not None:
            found = Result("wrong", "the two sides differ.", counterexample=evidence.counterexample)
            return found, evidence.failure
        if not evidence.points:
            reason = "no point was found that meets the assumptions, with both sides defined."
            return Result("undecided", reason), None
        if evidence.untried:
            reason = "the sides agree wherever they were tried, but no point took every branch."
            return Result("undecided", reason), None
        return Result(
            "agrees", f"both sides agree in high precision at {evidence.points} points."
        ), None

    def _trial(
        self, system: System | None, statements: Sequence[s.Statement], assume: str
    ) -> Trial:
        model = system.scope if system else self.scope
        *definitions, statement = statements
        key = (system, *definitions)
        if key not in self._scopes:
            _remember(self._scopes, key, with_definitions(model, definitions))
        claim = read_claim(self._scopes[key], *statement.sides)
        # A claim such as x[3] = ... asks more of the sizes than the model does.
        needs, integers = claim.scope.requirements, claim.scope.index_inputs
        asked = (system, assume, tuple(needs), tuple(integers.items()))
        if asked not in self._samplers:
            scope = replace(model.copy(), requirements=needs, index_inputs=integers)
            stated: list[Assumption] = [*(system.assumptions if system else ())]
            stated += assumptions(scope, assume) if assume else ()
            _remember(self._samplers, asked, Sampler(scope, stated))
        return Trial(self._samplers[asked], claim)


def _largest(point: Point, scope: Scope) -> int:
    return max(math.prod(point.shape(tensor)) for tensor in scope.tensors.values())


def _remember(cache: dict[object, Any], key: object, value: object) -> None:
    if len(cache) >= 64:
        del cache[next(iter(cache))]
    cache[key] = value


@lru_cache(maxsize=16)
def subject_of(system: System | None, scalars: tuple[str, ...] = ()) -> Subject:
    """The subject for a model. The last few are kept, so later claims are quicker."""
    return Subject(system, scalars)
