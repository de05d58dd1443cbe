"""The `symnn` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from . import catalogue_command, check_command, derive_command
from .equations.errors import SymnnError

_COMMANDS = {
    "derive": (derive_command, "write a model's derivation, or its NumPy module"),
    "check": (check_command, "check formulas and documents against a model"),
    "catalogue": (catalogue_command, "list the ready-made layers, or copy one as a model file"),
}
_EPILOG = """examples:
  symnn derive model.toml -o notes.pdf -o model.py
  symnn derive --mlp 400,25,10 --task multiclass -o notes.html
  symnn check model.toml notes.tex
  symnn catalogue

exit status: 0 fine, 1 a claim is wrong, 2 bad input, 3 something is undecided or unchecked"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"symnn {version('symnn')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="symnn",
        description="Derivations, NumPy code and formula checks from forward equations.",
        epilog=_EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary, formatter_class=layout)
        )
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return int(_COMMANDS[args.command][0].run(args))
    except SymnnError as error:
        print(f"symnn: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        sys.stdout = None  # so that Python does not try to flush it again
        return 141
