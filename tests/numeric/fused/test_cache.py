"""The disk cache, and what a new process sees."""

import os
import subprocess
import sys

import numpy as np
import pytest

import symnn
from symnn.numeric.fused import native

X = np.linspace(-1, 1, 40)
SCRIPT = """
import numpy as np, symnn
x = np.linspace(-1, 1, 40)
f = symnn.Model("y = 3 * sin(x)", inputs={"x": ""}).compile("numba")
np.testing.assert_allclose(f.forward({}, x), 3 * np.sin(x))
"""


@pytest.fixture
def compiles(monkeypatch):
    """Runs a model as a new process would, and says whether it had to compile."""
    count, compile_ = [], native._compile
    monkeypatch.setattr(native, "_compile", lambda *args: count.append(1) or compile_(*args))
    monkeypatch.setattr(native, "_loaded", {})

    def run(factor=3):
        count.clear()
        native._loaded.clear()
        f = symnn.Model(f"y = {factor} * sin(x)", inputs={"x": ""}).compile("numba")
        np.testing.assert_allclose(f.forward({}, X), factor * np.sin(X))
        return bool(count)

    return run


def run_script(script, **variables):
    command, environment = [sys.executable, "-c", script], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_second_process_does_not_compile(compiles):
    assert compiles()
    script = "from symnn.numeric.fused import native; del native._compile" + SCRIPT
    done = run_script(script, PYTHONHASHSEED="1")
    assert done.returncode == 0, done.stderr


def test_other_equations_or_another_toolchain_compile_again(compiles, monkeypatch):
    assert [compiles(), compiles(4), compiles(), compiles(4)] == [True, True, False, False]
    monkeypatch.setattr(native, "_toolchain", lambda: "another processor")
    assert compiles()


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + bytes(900) + b[1800:]]
)
def test_a_damaged_file_costs_one_compile(damage, compiles):
    compiles()
    (file,) = native.cache_folder().iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_an_unwritable_cache_costs_only_time(compiles, tmp_path):
    (tmp_path / "symnn").write_text("a file where the folder would go")
    assert [compiles(), compiles()] == [True, True]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_folder_is_private_or_unused(compiles):
    compiles()
    assert native.cache_folder().stat().st_mode & 0o077 == 0
    native.cache_folder().chmod(0o777)
    assert compiles()


def test_the_oldest_kernels_make_room(compiles, monkeypatch):
    monkeypatch.setattr(native, "CACHED_KERNELS", 2)
    assert [compiles(factor) for factor in (2, 3, 4, 3, 2)] == [True, True, True, False, True]


def test_without_numba_the_error_names_the_extra():
    done = run_script("import sys; sys.modules['numba'] = None" + SCRIPT)
    assert "MissingDependencyError" in done.stderr and "symnn[numba]" in done.stderr


def test_numba_s_switch_for_debugging_changes_nothing():
    done = run_script(SCRIPT, NUMBA_DISABLE_JIT="1")
    assert done.returncode == 0, done.stderr
