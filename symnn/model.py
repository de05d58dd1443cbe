"""The public face of a model. Each feature's code is loaded when it is first used."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sympy

from .equations.errors import ModelError, SymnnError, choose
from .equations.spec import Spec
from .equations.system import System
from .equations.text import statement_text
from .files import read_text, write_files

if TYPE_CHECKING:
    import numpy as np

    from .backward import BackwardPass
    from .calculus.derivation import Derivation
    from .formula import Formula
    from .numeric.compiled import Compiled
    from .verify.result import Result


class Model:
    """Forward equations, and all that follows from them.

    `inputs` (one sample's data, in calling order) and `params` map names to shapes such as
    `"K I"`. `output` is the last equation by default. Without `loss` the model is a layer, whose
    backward pass starts from `grad(output)`. The manual describes the other keywords.
    """

    def __init__(
        self,
        equations: str | Sequence[str] | Sequence[sympy.Eq],
        inputs: Mapping[str, str] | None = None,
        params: Mapping[str, str] | None = None,
        *,
        output: str | None = None,
        loss: str | None = None,
        assume: str | Iterable[str] = (),
        constants: Mapping[str, float] | None = None,
        symbols: Mapping[str, str] | None = None,
        functions: str | Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        predict: str | None = None,
        init: Mapping[str, str] | None = None,
        document: Mapping[str, str] | None = None,
        title: str | None = None,
    ) -> None:
        spec = Spec(
            "",
            inputs=_table("inputs", inputs),
            params=_table("params", params),
            output=output,
            loss=loss,
            assume=_strings("assume", assume),
            constants=_table("constants", constants),
            symbols=_table("symbols", symbols),
            functions=_strings("functions", functions),
            labels=_table("labels", labels),
            predict=predict,
            init=_table("init", init),
            document=_table("document", document),
            title=title,
        )
        lines = [equations] if isinstance(equations, sympy.Basic) else equations
        if isinstance(lines, list | tuple) and any(isinstance(x, sympy.Basic) for x in lines):
            from .notation.from_sympy import spec_from_eqs

            self._build(spec_from_eqs(lines, spec))
        else:
            self._build(replace(spec, equations="\n".join(_strings("equations", lines))))

    @classmethod
    def from_spec(cls, spec: Spec) -> "Model":
        """The model that `spec` states."""
        model = cls.__new__(cls)
        model._build(spec)
        return model

    def _build(self, spec: Spec) -> None:
        self.spec = spec
        self.system = System(spec)
        if spec.symbols:
            from .notation.symbols import check_symbols

            check_symbols(spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_spec, (self.spec,)

    def __repr__(self) -> str:
        return "\n".join(map(statement_text, self.system.statements))

    def _repr_markdown_(self) -> str:
        from .writeup.render import model_markdown

        return model_markdown(self.derivation)

    @cached_property
    def derivation(self) -> "Derivation":
        """The derived index equations that formulas and write-ups are views of."""
        from .calculus.derivation import Derivation

        return Derivation(self.system)

    def __getitem__(self, name: str) -> "Formula":
        """The forward equation of `name`."""
        from .formula import forward_formula

        return forward_formula(self.derivation, self.system.tensor(name))

    def gradient(self, name: str) -> "Formula":
        """The formula for `grad(name)`."""
        from .formula import gradient_formula

        return gradient_formula(self.derivation, self.system.tensor(name))

    def jacobian(self, of: str, wrt: str) -> "Formula":
        """The formula for `diff(of, wrt)`, with the axes of `of` first."""
        from .formula import jacobian_formula

        return jacobian_formula(self.derivation, self.system.tensor(of), self.system.tensor(wrt))

    def derive(self) -> "BackwardPass":
        """The backward pass, step by step."""
        from .backward import BackwardPass

        return BackwardPass(self.derivation)

    def writeup(self, format: str = "tex", language: str = "en", **options: Any) -> str:
        """The derivation as a document: `tex`, `md`, `rst` or `html`, in `en` or `ja`."""
        from .writeup.render import render

        return render(self.derivation, format, language, **options)

    def pdf(self, language: str = "en", **options: Any) -> bytes:
        """The write-up as a PDF file's content. It needs TeX and latexmk."""
        from .writeup.pdf import render_pdf

        return render_pdf(self.derivation, language, **options)

    def compile(self, backend: str = "numpy", wrt: str | Iterable[str] | None = None) -> "Compiled":
        """Numeric functions, with gradients by `wrt` (by default, all parameters)."""
        from .compiling import compile_system

        return compile_system(self.system, backend, None if wrt is None else _strings("wrt", wrt))

    def to_torch(self) -> Any:
        """This layer as a `torch.autograd.Function` with the derived backward pass."""
        from .export import to_torch

        return to_torch(self)

    def to_jax(self) -> Any:
        """This layer as a `jax.custom_vjp` function with the derived backward pass."""
        from .export import to_jax

        return to_jax(self)

    def init(self, /, seed: int | None = 0, **sizes: int) -> dict[str, "np.ndarray[Any, Any]"]:
        """Random starting parameters, at these values of the named sizes."""
        from .networks.initial import initial_params

        return initial_params(self.system, seed, sizes)

    def check(self, text: str, syntax: str = "text") -> "Result":
        """Whether the claims in `text` (the equation language, or `latex`) hold for this model."""
        return _check(self.system, text, syntax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that `load` reads."""
        from .networks.modelfile import model_text

        write_files({Path(path): model_text(self.spec)})


def mlp(sizes: Sequence[int | str], **options: Any) -> Model:
    """A feed-forward network with these layer sizes, the input's first.

    Options: `activation`, `task`, `reduction`, `l2`, `notation`, `bias`, `polynomial`, `fourier`,
    `output_activation`, `loss`, `soft_ranks`, `symbols` and `title`, as the manual describes.
    """
    from .networks.mlp import mlp_spec

    for keyword in options.keys() & {"activation", "output_activation"}:
        options[keyword] = _formulas_as_text(options[keyword])
    return Model.from_spec(mlp_spec(sizes, **options))


def _formulas_as_text(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_formulas_as_text, value))
    if not isinstance(value, sympy.Basic):
        return value
    from .notation.from_sympy import formula_text

    return formula_text(value)


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a TOML model file."""
    from .networks.modelfile import parse_model

    text = read_text(path)
    try:
        return Model.from_spec(parse_model(text))
    except SymnnError as error:
        place = "equations, " if error.line else ""
        raise type(error)(f"{path}: {place}{error}") from None


def check(text: str, syntax: str = "text") -> "Result":
    """Whether the claims in `text` hold, with every name a real scalar."""
    return _check(None, text, syntax)


def _check(system: System | None, text: str, syntax: str) -> "Result":
    if choose("syntax", syntax, ("text", "latex")) == "latex":
        from .verify.documents import check_latex

        return check_latex(system, text)
    from .verify import checker

    return checker.check(system, text)


def _strings(keyword: str, value: object) -> tuple[str, ...]:
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) for item in items):
        raise ModelError(f"{keyword} must be a string or a list of strings, got {value!r:.80}.")
    return items


def _table(keyword: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ModelError(f"{keyword} must be a dict keyed by name, got {value!r:.80}.")
    return dict(value or {})
