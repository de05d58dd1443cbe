"""What some tests need from outside. Without it they skip, except in CI, where they fail."""

import importlib
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_program(name):
    return shutil.which(name) or _missing(f"{name} is not installed")


def need_module(name):
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        _missing(f"{name} is not installed")
    return importlib.import_module(name)


def reference_data():
    folder = os.environ.get("SYMNN_REFERENCE_DATA")
    if not folder:
        pytest.skip("set SYMNN_REFERENCE_DATA to the folder of published cases")
    return Path(folder)
