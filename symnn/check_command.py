"""`symnn check`: holds claims files and documents against a model file."""

import argparse
from pathlib import Path

from .equations.errors import SymnnError, choose
from .files import read_text

SUFFIXES = (".txt", ".tex", ".md", ".rst", ".ipynb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's arguments."""
    parser.add_argument("model", metavar="MODEL.toml", help="the model file")
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="claims (.txt), or a .tex, .md, .rst or .ipynb file",
    )
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also list right equations and counterexamples"
    )
    parser.epilog = (
        "example:\n  symnn check model.toml notes.tex claims.txt\n\n"
        "exit status:\n  0  fine\n  1  a claim is wrong\n  2  bad input\n"
        "  3  a claim is undecided or could not be read, or nothing was checked"
    )


def run(args: argparse.Namespace) -> int:
    """Prints the report, and returns the exit status."""
    from .model import load
    from .verify.documents import check_file, report

    system = load(args.model).system
    files = [
        (path, choose(f"{path}: the suffix", Path(path).suffix, SUFFIXES), read_text(path))
        for path in args.files
    ]
    reports = []
    for path, suffix, text in files:
        try:
            reports.append((path, check_file(system, text, suffix)))
        except SymnnError as error:
            raise type(error)(f"{path}: {error}") from None
    print(report.as_json(reports) if args.json else report.as_text(reports, args.verbose))
    return report.exit_status(reports)
