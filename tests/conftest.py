import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """Keeps compiled kernels out of the user's own cache."""
    os.environ["NUMBA_CACHE_DIR"] = str(tmp_path_factory.mktemp("kernels"))
