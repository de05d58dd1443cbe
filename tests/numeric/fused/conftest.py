import logging

import pytest

from tests.support import need_module

numba = need_module("numba")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()


@pytest.fixture
def declined(caplog):
    """Gives the reasons, so far, for which NumPy was left to do the work."""
    caplog.set_level(logging.INFO, "symnn")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "symnn"]


@pytest.fixture
def registers(monkeypatch):
    """Makes kernels for vector registers of another size, which LLVM fits to this processor."""
    from symnn.numeric.fused import backend, machine

    def use(name):
        others = {"avx2": machine.Machine(32, 16), "neon": machine.Machine(16, 32)}
        monkeypatch.setattr(backend, "host", lambda: others.get(name) or machine.host())

    return use


@pytest.fixture
def three_threads(monkeypatch):
    """Shares out even a small batch."""
    from symnn.numeric.fused import costs, kernels

    monkeypatch.setattr(kernels, "lane_count", lambda: 3)
    for name in "_WORK_PER_THREAD", "_THREAD_START":
        monkeypatch.setattr(costs, name, 1)
