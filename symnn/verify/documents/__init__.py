"""Checks the mathematics in files: claims in the equation language, and LaTeX in documents."""

from ...equations.errors import ParseError
from ...equations.parser import parse
from ...equations.system import System
from ...equations.text import statement_text
from ...notation.reader.choices import Unrelated
from ..checker import Checker
from ..result import Result, combined
from .document import Document
from .extraction import bare_formulas, formulas_in
from .report import UNREADABLE, Finding, Report


def check_file(system: System, text: str, suffix: str) -> Report:
    """The findings in the text of a file with this suffix."""
    if suffix != ".txt":
        return Document(system, formulas_in(text, suffix)).report()
    checker, findings = Checker(system), []
    for statement in parse(text):
        if (result := checker.add(statement)) is not None:
            written = statement_text(statement)
            findings.append(Finding(statement.line, written, result, correct=result.correct))
    findings += [Finding(result.line or 0, result.text, result) for result in checker.unused()]
    return Report(sorted(findings, key=lambda finding: finding.line))


def check_latex(system: System | None, text: str) -> Result:
    """The verdict on bare formulas, one a line, or on a document with delimited ones."""
    if not isinstance(text, str):
        raise ParseError(f"expected LaTeX as text, got {type(text).__name__}.")
    delimited = formulas_in(text, ".tex")
    findings = Document(system, delimited or bare_formulas(text)).report().findings
    results = [finding.result for finding in findings if finding.result is not None]
    if not (delimited and results):
        for finding in findings:
            if finding.error is not None and not (results and isinstance(finding.error, Unrelated)):
                raise type(finding.error)(finding.error.reason, finding.line)
    results += [
        Result("undecided", finding.reason, finding.line, finding.equation)
        for finding in findings
        if finding.cause == UNREADABLE or not results
    ]
    return combined(results)
