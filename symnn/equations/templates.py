"""Finding and loading the jinja2 templates of documents and generated modules."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment


def template_folder() -> Path:
    """Inside the package in a wheel; beside it in a checkout or an editable install."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "templates"
    return shipped if shipped.is_dir() else package.parent / "templates"


def environment(overrides: Path | None = None) -> "Environment":
    """A sandbox that loads each template from the folder `overrides` if it is there.

    The delimiters mean nothing in TeX or Python: `<< value >>`, `<% tag %>`, `<# comment #>`.
    """
    # A user's folder may gain files between two calls, so only the built-in one is kept.
    return _built_in() if overrides is None else _sandbox([overrides, template_folder()])


@cache
def _built_in() -> "Environment":
    return _sandbox([template_folder()])


def _sandbox(folders: list[Path]) -> "Environment":
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    return ImmutableSandboxedEnvironment(
        loader=FileSystemLoader(folders, encoding="utf-8-sig"),
        undefined=StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
