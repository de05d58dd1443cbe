"""`symnn catalogue`: lists the ready-made layers, or writes one as a model file."""

import argparse
import contextlib
import sys
from pathlib import Path

from .equations.errors import ArgumentError
from .files import write_files

_EXAMPLES = """examples:
  symnn catalogue
  symnn catalogue conv2d --set stride=2 -o my_conv.toml"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's arguments."""
    parser.epilog = _EXAMPLES
    parser.add_argument("name", nargs="?", help="the entry to print as a model file")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here")
    add_settings(parser)


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Declares `--set`, which gives a catalogue entry its options."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="an option of a catalogue entry, such as stride=2; may be repeated",
    )


def settings(args: argparse.Namespace) -> dict[str, object]:
    """The options that `--set` gave."""
    pairs = [setting.partition("=") for setting in args.set]
    for name, equals, _ in pairs:
        if not equals:
            raise ArgumentError(f"--set takes OPTION=VALUE, such as stride=2; got {name!r}.")
    return {name.strip(): _value(text.strip()) for name, _, text in pairs}


def _value(text: str) -> object:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def run(args: argparse.Namespace) -> int:
    """Runs the command."""
    from . import catalogue

    if args.name is not None:
        text = catalogue.model_file(args.name, **settings(args))
    else:
        summaries = catalogue.summaries()
        width = max(map(len, summaries))
        text = "".join(f"{name:{width}}  {summary}\n" for name, summary in summaries.items())
    if args.output:
        write_files({args.output: text})
    else:
        sys.stdout.write(text)
    return 0
