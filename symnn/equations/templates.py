"""Finding and loading the jinja2 templates of documents and generated modules."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment


def template_folder() -> Path:
    """Inside the package in a wheel; beside it in a checkout or an editable install."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "templates"
    return shipped if shipped.is_dir() else package.parent / "templates"


@lru_cache(maxsize=16)
def environment(overrides: Path | None = None) -> "Environment":
    """A sandbox that loads each template from the folder `overrides` if it is there.

    The delimiters mean nothing in TeX or Python: `<< value >>`, `<% tag %>`, `<# comment #>`.
    """
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    folders = [template_folder()] if overrides is None else [overrides, template_folder()]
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
