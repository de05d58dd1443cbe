"""Reads and writes users' files."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from .equations.errors import ArgumentError, LimitError

FILE_LENGTH = 20_000_000


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 file, without a byte-order mark and with plain line ends."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(FILE_LENGTH + 1)
    except UnicodeDecodeError:
        raise ArgumentError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ArgumentError(f"{path}: cannot read it: {error.strerror}.") from None
    if len(text) > FILE_LENGTH:
        raise LimitError(f"{path}: a file may have at most {FILE_LENGTH:,} characters.")
    return text


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Writes each file beside its place first, so that a failure leaves all old files whole."""
    with ExitStack() as cleanup:
        drafts = {}
        try:
            for path, content in contents.items():
                target = path.resolve()
                if target.exists() and not target.is_file():
                    raise ArgumentError(f"{path}: cannot write it: it is not a plain file.")
                folder = tempfile.TemporaryDirectory(dir=target.parent, prefix=".symnn-")
                draft = Path(cleanup.enter_context(folder), target.name)
                draft.write_bytes(content.encode() if isinstance(content, str) else content)
                if target.exists():
                    shutil.copymode(target, draft)
                drafts[path] = draft
            for path, draft in drafts.items():
                draft.replace(path.resolve())
        except OSError as error:
            raise ArgumentError(f"{path}: cannot write it: {error.strerror}.") from None
