"""Checks a document's formulas: settles its author's habits, then gives each equation a verdict."""

from collections import Counter
from dataclasses import replace

from ...equations.errors import SymnnError
from ...equations.system import System
from ...notation.reader import typeset as t
from ...notation.reader.choices import Convention, UnknownSymbol, Unrelated
from ...notation.reader.derivatives import NABLA, PARTIAL
from ...notation.reader.lookup import Y_IS_OUTPUT
from ...notation.reader.readings import Context, Reading
from ...notation.reader.vocabulary import Meaning, Vocabulary
from ..claims import is_derivative
from ..result import Result, combined
from .extraction import Formulas
from .links import Link, Side, links_of
from .passes import Entry, Pass
from .repairs import readable, repaired
from .report import DEFINITION, UNREADABLE, UNRELATED, Finding, Report
from .trial import Judge

HABITS = 6  # adopted for one document


class Document:
    """One file's formulas, against one model."""

    def __init__(self, system: System | None, formulas: Formulas) -> None:
        self._vocabulary = Vocabulary(system)
        self._judge = Judge(self._vocabulary)
        self._links = links_of(self._vocabulary, formulas)
        self._places = formulas.places

    def report(self) -> Report:
        """A finding for every equation."""
        best = self._read({Y_IS_OUTPUT.topic: Y_IS_OUTPUT} if self._has_other_target() else {})
        for _ in range(HABITS):
            if (better := self._improved(best)) is None:
                break
            best = better
        used = {f.meaning for entry in best.entries for r in entry.readers for _, f in r.used}
        findings = [self._placed(self._finding(entry, used)) for entry in best.entries]
        return Report(findings, [habit.note for habit in best.adopted.values()])

    def _has_other_target(self) -> bool:
        """Whether the model's target is y, while the document has y - t or y - d."""
        network = self._vocabulary.network
        letters = [letter for letter in "td" if not self._vocabulary.owns(letter)]
        trees = (side.tree for link in self._links for side in (link.first, link.right))
        parts = (part for tree in trees if isinstance(tree, t.Box) for part in t.walk(tree))
        pairs = ({*map(t.name_of, part.terms)} for part in parts if isinstance(part, t.Terms))
        found = any(pair == {"y", letter} for pair in pairs for letter in letters)
        return found and network is not None and network.target == "y"

    def _read(self, adopted: dict[str, Convention]) -> Pass:
        return Pass(self._vocabulary, self._judge, adopted).read(self._links)

    def _improved(self, current: Pass) -> Pass | None:
        """A pass with one more habit, if the document gives enough evidence for one."""
        failing = [entry for entry in current.entries if not entry.outcome.holds]
        asked = Counter(habit for entry in failing for habit in entry.consulted)
        trials = []
        for habit in sorted(asked, key=lambda habit: (habit.evidence, habit.note)):
            if asked[habit] < habit.evidence or habit.topic in current.adopted:
                continue
            adopted = {**current.adopted, habit.topic: habit}
            context = Context(self._vocabulary, adopted)
            mended = (current.claim(e.link, context).holds for e in failing if habit in e.consulted)
            if habit.topic.startswith("definition") or sum(mended) >= habit.evidence:
                trials.append((habit, adopted))
        passes = [(habit, self._read(adopted)) for habit, adopted in trials[: 2 * HABITS]]
        better = [found for habit, found in passes if found.score >= current.score + habit.evidence]
        best = max(better, key=lambda found: found.score, default=None)
        if passes:  # the vocabulary must hold the definitions of the pass that is kept
            self._read(dict((best or current).adopted))
        return best

    def _placed(self, finding: Finding) -> Finding:
        if finding.line not in self._places:
            return finding
        line, cell, own = self._places[finding.line]
        return replace(finding, line=line, cell=(cell, own))

    def _finding(self, entry: Entry, used: set[Meaning]) -> Finding:
        link, outcome = entry.link, entry.outcome
        blank = Finding(link.line, link.text)
        if self._is_idle(entry, used):
            message = f"this defines {entry.defines}, which no claim uses, so nothing checks it."
            return replace(blank, result=Result("undecided", message, link.line, link.text))
        if entry.defines and not outcome.holds:
            return replace(blank, cause=DEFINITION, reason=f"it defines {entry.defines}.")
        try:
            if outcome.error is not None:
                raise outcome.error
            if outcome.failing and (excuse := self._excuse(link, outcome.failing)):
                return replace(blank, cause=excuse[0], reason=excuse[1])
            return self._judged(
                blank, link, [outcome.failing] if outcome.failing else outcome.holding
            )
        except SymnnError as error:
            about = not isinstance(error, Unrelated) and self._is_about_model(link, error)
            return replace(
                blank, cause=UNREADABLE if about else UNRELATED, reason=error.reason, error=error
            )

    def _is_idle(self, entry: Entry, used: set[Meaning]) -> bool:
        """Whether it is a definition that nothing checks. A likelihood is a premise, as it is."""
        if entry.meaning is None or entry.meaning in used:
            return False
        premise = entry.link.first.glyphs[0].startswith(t.PROBABILITY)
        return not premise and not (entry.outcome.holds and entry.meaning.role != "error")

    def _judged(self, blank: Finding, link: Link, readings: list[Reading]) -> Finding:
        judged = [(reading, self._judge.result(reading.statement)) for reading in readings]
        worst = combined([result for _, result in judged]).verdict
        reading, result = next(pair for pair in judged if pair[1].verdict == worst)
        misfit = reading.reader.choices.misfit
        if result.ok and misfit:
            result = Result("wrong", f"{misfit}.", mistake="shape")
        if reading.reader.learning_rate and result.mistake not in (
            None,
            "sign",
            "transpose",
            "shape",
        ):
            if result.mistake in ("factor", "missing term"):
                reason = "the step is not along the whole gradient, as in a stochastic method."
                return replace(blank, cause=UNRELATED, reason=reason)
        shown = readings if result.ok else [reading]
        layers = tuple(layer for r in shown for layer in r.reader.indices.layers.values())
        repair = result.repair
        correct = repaired(self._vocabulary, link, reading, repair) if repair else None
        line = None if result.ok else link.line
        result = replace(readable(result), line=line, text=link.text)
        return replace(blank, result=result, correct=correct, layers=layers)

    def _excuse(self, link: Link, reading: Reading) -> tuple[str, str] | None:
        """Why an equation that fails is not thereby wrong, if it is not."""
        reader = reading.reader
        if self._vocabulary.system is None:
            return None
        if reader.choices.aside:
            return UNRELATED, reader.choices.aside
        if reading.sets_number:
            return UNRELATED, "it gives a number, as an example or a condition does."
        if not reader.learning_rate and (self._is_given(link.first) or self._assigns(link)):
            return UNRELATED, "it sets a value that is free in the model."
        if link.prose.supposes and not is_derivative(reading.statement.sides[0]):
            return UNRELATED, "the words before it suppose more than the model does."
        if link.restricted:
            return UNREADABLE, "it does not hold in general, and its condition cannot be read."
        if reader.has_jacobian and reader.choices.misfit:
            return UNREADABLE, f"its Jacobians are ambiguous: {reader.choices.misfit}."
        return (
            (UNREADABLE, f"it is ambiguous: {reader.choices.doubt}.")
            if reader.choices.doubt
            else None
        )

    def _assigns(self, link: Link) -> bool:
        """Whether it is a step of a program, such as `D := D + G`."""
        first, right = link.first.tree, link.right.tree
        again = (
            isinstance(right, t.Terms)
            and right.terms[0] == first
            and bool(t.name_of(right.terms[0]))
        )
        return link.relation == "<-" or again

    def _is_given(self, side: Side) -> bool:
        """Whether a side is one input or parameter, and nothing more."""
        system = self._vocabulary.system
        if system is None or not isinstance(side.tree, t.Box):
            return False
        meanings = self._vocabulary.lookup(t.name_of(side.tree))
        names = {getattr(node, "id", "") for m in meanings[:1] for node in m.members.values()}
        return bool(names) and names <= {tensor.name for tensor in (*system.inputs, *system.params)}

    def _is_about_model(self, link: Link, error: SymnnError) -> bool:
        """Whether an equation that could not be read is written in the model's symbols."""
        vocabulary = self._vocabulary
        if vocabulary.system is None:
            return True

        def known(side: Side) -> list[str]:
            return [
                glyph for glyph in side.glyphs if any(not m.weak for m in vocabulary.lookup(glyph))
            ]

        left, right = known(link.first), known(link.right)
        if not isinstance(error, UnknownSymbol):
            return bool(left) or len(right) > 1
        signs = {PARTIAL, NABLA, r"\sum", "d"}
        whole_left = bool(left) and set(link.first.glyphs) <= {*left, *signs}
        derivative = not signs.isdisjoint(link.first.glyphs)
        return whole_left and not self._is_given(link.first) and (derivative or bool(right))
