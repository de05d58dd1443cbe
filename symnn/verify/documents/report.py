"""What was found in a file, and how a linter says it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...equations.errors import SymnnError
from ..result import Result

NOT_CHECKED = "not checked"
# Why an equation was not checked. Only the last leaves the model's mathematics in doubt.
DEFINITION, UNRELATED, UNREADABLE = "definition", "unrelated", "unreadable"


@dataclass(frozen=True)
class Finding:
    """One equation, or one link of a chain. It has a `result` if it was checked, else a `cause`."""

    line: int
    equation: str
    result: Result | None = None
    cause: str = ""
    reason: str = ""
    correct: str | None = None  # in the file's own syntax
    layers: tuple[int, ...] = ()  # where a recurrence holds, or the first where it fails
    cell: tuple[int, int] | None = None  # a notebook's cell, and the line in it
    error: SymnnError | None = None  # why it could not be read

    @property
    def verdict(self) -> str:
        """The checker's verdict, or "not checked"."""
        return NOT_CHECKED if self.result is None else self.result.verdict

    @property
    def message(self) -> str:
        """The reason for the verdict."""
        return self.reason if self.result is None else self.result.message

    @property
    def mistake(self) -> str | None:
        """The kind of mistake, if it is wrong."""
        return None if self.result is None else self.result.mistake


@dataclass(frozen=True)
class Report:
    """The findings of one file, and the habits of its author that the reading took for granted."""

    findings: Sequence[Finding]
    notes: Sequence[str] = ()


def counts(reports: Sequence[tuple[str, Report]]) -> dict[str, int]:
    """How many equations are right, wrong and not checked; an undecided one is not checked."""
    verdicts = [finding.verdict for _, report in reports for finding in report.findings]
    right, wrong = verdicts.count("proved") + verdicts.count("agrees"), verdicts.count("wrong")
    return {"right": right, "wrong": wrong, "not_checked": len(verdicts) - right - wrong}


def exit_status(reports: Sequence[tuple[str, Report]]) -> int:
    """1 if a claim is wrong; 3 if one is undecided or unreadable, or none was checked; else 0."""
    totals = counts(reports)
    findings = (finding for _, report in reports for finding in report.findings)
    open_question = any(f.verdict == "undecided" or f.cause == UNREADABLE for f in findings)
    return 1 if totals["wrong"] else 3 if open_question or not totals["right"] else 0


def _lines(path: str, finding: Finding, verbose: bool) -> Iterator[str]:
    kind = finding.mistake or finding.cause
    place = ", ".join(map(str, finding.layers))
    where = f" at layer{'s' * (len(finding.layers) > 1)} {place}" if place else ""
    where += " in cell {}, line {}".format(*finding.cell) if finding.cell else ""
    head = f"{path}:{finding.line}: {finding.verdict}{f' ({kind})' if kind else ''}{where}"
    if finding.result is not None and finding.result.ok:
        yield from [f"{head}: {finding.equation}"] * verbose
        return
    yield f"{head}: {finding.message}"
    yield f"    written: {_short(finding.equation) if finding.result is None else finding.equation}"
    if finding.correct:
        yield f"    correct: {finding.correct}"
    if verbose and finding.result is not None and finding.result.counterexample is not None:
        yield from (f"      {line}" for line in str(finding.result.counterexample).splitlines())


def _short(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:197]}..."


def as_text(reports: Sequence[tuple[str, Report]], verbose: bool = False) -> str:
    """One entry for each equation that is not right, or for all if `verbose`, then the counts."""
    lines = []
    for path, report in reports:
        lines += [f"{path}: note: read on the view that {note}." for note in report.notes]
        lines += [line for finding in report.findings for line in _lines(path, finding, verbose)]
        lines += [f"{path}: no equation found."] * (not report.findings)
    lines.append(
        "{right} right, {wrong} wrong, {not_checked} not checked".format(**counts(reports))
    )
    # A document's control characters must not reach the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def as_json(reports: Sequence[tuple[str, Report]]) -> str:
    """Every equation's finding, and the counts."""
    equations = [
        {
            "file": path,
            "line": finding.line,
            "cell": finding.cell and finding.cell[0],
            "cell_line": finding.cell and finding.cell[1],
            "equation": finding.equation,
            "verdict": finding.verdict,
            "cause": finding.cause or None,
            "mistake": finding.mistake,
            "message": finding.message,
            "correct": finding.correct,
            "layers": finding.layers,
        }
        for path, report in reports
        for finding in report.findings
    ]
    notes = [{"file": path, "note": note} for path, report in reports for note in report.notes]
    return json.dumps(
        {"equations": equations, "notes": notes, "summary": counts(reports)}, indent=2
    )
