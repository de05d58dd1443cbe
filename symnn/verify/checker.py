"""Checks lines of claims and helper definitions against a model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..equations import syntax as s
from ..equations.calls import NAMES
from ..equations.errors import LimitError, ParseError, ShapeError
from ..equations.lowering import brief, located
from ..equations.parser import parse
from ..equations.scope import Scope
from ..equations.system import System
from ..equations.text import statement_text
from .claims import (
    Link,
    UnequalShapes,
    is_derivative,
    linked,
    read_claim,
    with_definitions,
)
from .diagnosis import Diagnosis
from .helpers import behind, helper_name, mentioned
from .result import Result, combined
from .subject import Subject, subject_of

_MATHEMATICAL = ("pi", "π", "inf")


def check(system: System | None, text: str) -> Result:
    """The verdict on the claims in `text`. With no model, names are real scalars."""
    return check_statements(system, parse(text))


def check_statements(system: System | None, statements: Iterable[s.Statement]) -> Result:
    """The verdict on these lines."""
    checker = Checker(system)
    for statement in statements:
        checker.add(statement)
    return checker.result()


class Checker:
    """Reads lines one at a time, keeping their definitions and results."""

    def __init__(self, system: System | None) -> None:
        self.system = system
        self.results: list[Result] = []
        self._scalars: tuple[str, ...] = ()
        self._definitions: list[s.Statement] = []
        self._used: set[str] = set()
        self._vouched: set[str] = set()  # the helpers of claims that hold
        self._unread: list[s.Statement] = []  # ill-shaped definitions, and those that use them
        self.scope: Scope = self._subject.scope

    @property
    def _subject(self) -> Subject:
        return subject_of(self.system, self._scalars)

    def defines(self, statement: s.Statement) -> bool:
        """Whether the left side of `statement` is a new name."""
        left, *rest = statement.sides
        name, scope = helper_name(statement), self.scope
        if not name or not rest or name in _MATHEMATICAL:
            return False
        if name in scope.initials:
            return scope.tensors.get(name) not in scope.program
        if isinstance(left, s.Call) and left.name != "initial":
            return name not in scope.functions and name not in scope.tensors
        if self.system is None and name in mentioned(rest[:1]):
            return False
        known = name in scope.tensors or name in scope.constants
        return not known and (name not in scope.sizes or isinstance(left, s.Subscript))

    def add(self, statement: s.Statement) -> Result | None:
        """Reads one line: None if it only defines a name. Text that cannot be read raises."""
        statement = _as_equation(statement)
        result, sides = self._blocked(statement), statement.sides
        if result is None and self.defines(statement):
            result = self._define(replace(statement, sides=sides[:2]))
            if result is None and len(sides) == 2:
                return None
            if result is None:
                result = self.judge(replace(statement, sides=sides[1:]))
                self._used.add(helper_name(statement))
                if result.repair is not None:
                    whole = replace(statement, sides=(sides[0], *result.repair.sides))
                    result = replace(result, repair=whole, text=statement_text(statement))
        self.results.append(result := self.judge(statement) if result is None else result)
        return result

    def judge(self, statement: s.Statement) -> Result:
        """The verdict on a line that is taken as a claim. It is not kept among the results."""
        with located(statement.line):
            links = list(self._links(statement, self._definitions))
            findings = {place: self._finding(link) for place, link in links}
        for place, link in links:
            self._used.update(map(helper_name, link.definitions))
            self._vouched.update(map(helper_name, link.definitions if findings[place] else ()))
        result = combined(list(findings.values()))
        if result.ok:
            result = next(r for r in findings.values() if r.verdict == result.verdict)
        repair = None
        wrong = {place: r.repair for place, r in findings.items() if r.verdict == "wrong"}
        if wrong and all(wrong.values()):
            mended = {place: mend.sides[1] for place, mend in wrong.items() if mend}
            sides = tuple(mended.get(place, side) for place, side in enumerate(statement.sides))
            # A derived formula with indices that the line lacks takes the whole line's place.
            other = (m for m in wrong.values() if m and m.sides[0] != links[0][1].anchor)
            repair = replace(next(other, s.Statement(sides)), line=statement.line)
        line = None if result.ok else statement.line
        return replace(result, line=line, text=statement_text(statement), repair=repair, claims=())

    def holds(self, statement: s.Statement) -> bool:
        """Whether a claim is well shaped and agrees numerically: quicker than a whole verdict."""
        try:
            for _, link in self._links(statement, self._definitions):
                read_claim(self.scope, link.anchor, link.side)
                if not self._subject.evidence(link, effort=0.3)[1].points:
                    return False
        except (ShapeError, LimitError):
            return False
        return True

    def unused(self) -> list[Result]:
        """An "undecided" for each definition that no claim has used."""
        results = []
        for statement in self._definitions:
            if (name := helper_name(statement)) not in self._used:
                guess = name.removeprefix("grad").removeprefix("d").lstrip("_")
                target = guess if guess in self._subject.scope.tensors else "..."
                mend = (
                    f" If it is a gradient, write grad({target}) on the left."
                    if self.system
                    else ""
                )
                message = f"this defines {name}, which no claim uses, so nothing checks it.{mend}"
                results.append(
                    Result("undecided", message, statement.line, statement_text(statement))
                )
        return results

    def result(self) -> Result:
        """The verdict on all the lines so far."""
        return combined([*self.results, *self.unused()])

    def _blocked(self, statement: s.Statement) -> Result | None:
        """The verdict on a line that uses an ill-shaped definition, which a claim may repair."""
        unread = behind(statement.sides, self._unread)
        if not unread:
            return None
        message = f"it rests on line {unread[0].line}, which is ill-shaped."
        if self.defines(statement) and helper_name(statement) not in map(helper_name, unread):
            self._unread.append(replace(statement, sides=statement.sides[:2]))
        elif (repair := self._repair(unread[0], statement)) is not None:
            message += f" It holds if that line is {repair.correct}."
        return Result("undecided", message, statement.line, statement_text(statement))

    def _repair(self, broken: s.Statement, claim: s.Statement) -> Result | None:
        """Mends an ill-shaped definition so that `claim` holds, and puts that in its result."""
        definitions = [*self._definitions, *self._unread]
        _, link = next(self._links(claim, definitions))
        self._used.update(map(helper_name, link.definitions))
        diagnosis = Diagnosis(self._subject, self.scope, link, definitions, None)
        for place, result in enumerate(self.results):
            if result.text == statement_text(broken) and result.repair is None:
                self.results[place] = result = diagnosis.explained_helper(result, broken)
                return result if result.repair else None
        return None

    def _define(self, statement: s.Statement) -> Result | None:
        left, right = statement.sides
        self._declare([right], bound=mentioned([left]))
        try:
            # A recurrent state may turn out to be per sample, and then all is read again.
            start = (
                (self._subject.scope, [*self._definitions, statement])
                if self.scope.initials
                else (self.scope, [statement])
            )
            self.scope = with_definitions(*start)
        except ShapeError as error:
            self._unread.append(statement)
            return Result("wrong", error.reason, statement.line, statement_text(statement), "shape")
        self._definitions.append(statement)
        return None

    def _declare(self, nodes: Iterable[s.Node], bound: Iterable[str] = ()) -> None:
        """With no model, makes each new name a real scalar."""
        if self.system is None:
            taken = {*self.scope.tensors, *_MATHEMATICAL, *NAMES, *bound}
            parts = (part for node in nodes for part in s.walk(node))
            new = dict.fromkeys(p.id for p in parts if isinstance(p, s.Name) and p.id not in taken)
            if new:
                self._scalars += tuple(new)
                self.scope = with_definitions(self._subject.scope, self._definitions)

    def _links(
        self, statement: s.Statement, definitions: list[s.Statement]
    ) -> Iterator[tuple[int, Link]]:
        """Each side against the anchor: the first that is a bare derivative, or else the first."""
        sides = statement.sides
        self._declare(sides)
        anchor = next((place for place, side in enumerate(sides) if is_derivative(side)), 0)
        for place, side in enumerate(sides):
            if place != anchor:
                yield place, linked(sides[anchor], side, definitions)

    def _finding(self, link: Link) -> Result:
        try:
            claim = read_claim(self.scope, link.anchor, link.side)
        except ShapeError as error:
            shapes = error.shapes if isinstance(error, UnequalShapes) else None
            found, failure = Result("wrong", error.reason, shapes=shapes), None
        else:
            found, failure = self._subject.verdict(link, claim)
        if found.verdict != "wrong":
            return found
        cleared = {*self._vouched, *map(helper_name, behind([link.anchor], link.definitions))}
        suspects = [d for d in link.definitions if helper_name(d) not in cleared]
        diagnosis = Diagnosis(self._subject, self.scope, link, self._definitions, failure)
        found = diagnosis.explained(found, suspects)
        if "e" in self._scalars and "e" in mentioned([link.anchor, link.side]):
            hint = "Here e is a plain name: the exponential is exp(...)."
            return replace(found, message=f"{found.message} {hint}")
        return found


def _as_equation(statement: s.Statement) -> s.Statement:
    """`a == b` as `a = b`."""
    match statement.sides:
        case (s.Comparison("==", left, right),):
            return replace(statement, sides=(left, right))
        case (only,):
            reason = f"expected a claim such as grad(W) = ..., got {brief(only)} with no '='."
            raise ParseError(reason, statement.line, only.column or None)
    return statement
