"""`symnn derive`: writes a model's derivation and its NumPy module."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .catalogue_command import add_settings, settings
from .equations.errors import ArgumentError
from .files import write_files
from .model import Model, load, mlp

_SUFFIXES = (".tex", ".pdf", ".html", ".md", ".rst", ".py")
_MLP_OPTIONS: dict[str, dict[str, Any]] = {
    "task": {"help": "regression, binary, multiclass, multilabel, ordinal or implicit"},
    "activation": {"action": "append", "help": "a name or a formula in u; repeat for each layer"},
    "notation": {"help": "standard, theta or units"},
    "reduction": {"help": "sum or mean, over the samples"},
    "l2": {"type": float, "help": "the weight of the penalty on squared weights"},
    "loss": {"help": "for regression: squared, half_squared, absolute or huber"},
    "output_activation": {"help": "for regression: a name or a formula in u"},
    "polynomial": {"type": int, "metavar": "DEGREE", "help": "monomials as input features"},
    "fourier": {"type": int, "metavar": "COUNT", "help": "Fourier input features"},
    "bias": {"action": argparse.BooleanOptionalAction, "help": "whether layers have biases"},
    "soft_ranks": {"action": "store_const", "const": True, "help": "soft labels for multiclass"},
}
_EXAMPLES = """examples:
  symnn derive model.toml -o notes.pdf -o notes.html -o model.py
  symnn derive model.toml --language ja --detail results -o notes.tex
  symnn derive --mlp 400,25,10 --task multiclass --activation sigmoid > notes.tex
  symnn derive layer_norm -o layer_norm.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's arguments."""
    parser.epilog = _EXAMPLES
    parser.add_argument("model", nargs="?", help="a model file, or a name from `symnn catalogue`")
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help=f"by suffix: {' '.join(_SUFFIXES)}; may be repeated (default: LaTeX, printed)",
    )
    add_settings(parser)
    document = parser.add_argument_group("the write-up")
    document.add_argument("--language", default="en", help="en or ja")
    document.add_argument("--detail", default="steps", help="steps or results")
    document.add_argument("--title")
    document.add_argument("--fragment", action="store_true", help="only the body, to include")
    document.add_argument("--no-figures", dest="figures", action="store_false")
    document.add_argument("--templates", metavar="FOLDER", help="templates that replace symnn's")
    network = parser.add_argument_group("a feed-forward network, in place of a model file")
    network.add_argument("--mlp", metavar="SIZES", help="layer sizes, such as 400,25,10 or I,H,K")
    for name, keywords in _MLP_OPTIONS.items():
        network.add_argument("--" + name.replace("_", "-"), **keywords)


def run(args: argparse.Namespace) -> int:
    """Runs the command. Nothing is written until every output has been made."""
    for path in args.output:
        if path.suffix.lower() not in _SUFFIXES:
            raise ArgumentError(f"{path}: expected a name that ends in {', '.join(_SUFFIXES)}.")
        if args.model and path.resolve() == Path(args.model).resolve():
            raise ArgumentError(f"{path} is the model file. Write to another name.")
    model = _model(args)
    if args.output:
        write_files({path: _content(model, path.suffix.lower(), args) for path in args.output})
    else:
        sys.stdout.write(str(_content(model, ".tex", args)))
    return 0


def _model(args: argparse.Namespace) -> Model:
    options = {name: value for name in _MLP_OPTIONS if (value := getattr(args, name)) is not None}
    if (args.model is None) == (args.mlp is None):
        raise ArgumentError("give one model: a file, a catalogue name, or --mlp 400,25,10.")
    if options and args.mlp is None:
        flag = next(iter(options)).replace("_", "-")
        raise ArgumentError(f"--{flag} goes with --mlp. A model file states its own options.")
    if (
        args.model
        and args.model.replace("-", "_").isidentifier()
        and not Path(args.model).is_file()
    ):
        from . import catalogue

        return catalogue.get(args.model, **settings(args))
    if args.set:
        raise ArgumentError("--set goes with a catalogue name.")
    if args.model is not None:
        return load(args.model)
    if len(options.get("activation", ())) == 1:
        (options["activation"],) = options["activation"]
    return mlp([size.strip() for size in args.mlp.split(",")], **options)


def _content(model: Model, suffix: str, args: argparse.Namespace) -> str | bytes:
    if suffix == ".py":
        return model.compile().source
    names = ("detail", "title", "fragment", "figures", "templates")
    options = {name: getattr(args, name) for name in names}
    if suffix == ".pdf":
        return model.pdf(args.language, **options)
    return model.writeup(suffix[1:], args.language, **options)
