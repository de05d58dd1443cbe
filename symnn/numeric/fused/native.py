"""Has Numba compile a kernel, and keeps the machine code on disk for later processes.

The key is the kernel's whole text, this file, the versions and the processor, so nothing stale can
be found. A file is checked against its digest before it is loaded.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numba.misc.appdirs import user_cache_dir

from ...equations.errors import ArgumentError
from ...files import write_files
from .driver import PARAMETERS
from .machine import target

CACHED_KERNELS = 500
_SIGNATURE = numba.void(*[numba.int64] * len(PARAMETERS))
_loaded: dict[str, CompileResult] = {}


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(numba.config.CACHE_DIR or user_cache_dir(), "symnn", "kernels")


def compiled(assembly: str, function: str) -> Callable[..., None]:
    """The function of this name in an LLVM module. It runs without the GIL."""
    key = hashlib.sha256((_toolchain() + function + assembly).encode()).hexdigest()
    with global_compiler_lock:
        if key not in _loaded:
            _loaded[key] = _load(key) or _save(key, _compile(assembly, function, key))
        entry_point: Callable[..., None] = _loaded[key].entry_point
    return entry_point


@cache
def _toolchain() -> str:
    versions = (sys.version, numba.__version__, llvmlite.__version__, numba.config.OPT)
    return repr((versions, target(), Path(__file__).read_bytes()))


def _compile(assembly: str, function: str, key: str) -> CompileResult:
    symbol = f"symnn_{key}"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        module = llvmlite.binding.parse_assembly(assembly)
        module.triple, module.data_layout = target()[0], str(context.target_data)
        top = module.get_function(function.removeprefix("@"))
        top.name, top.linkage = symbol, "external"
        module.verify()
        context.active_code_library.add_llvm_module(module)
        kind = llvmlite.ir.FunctionType(llvmlite.ir.VoidType(), [value.type for value in values])
        builder.call(llvmlite.ir.Function(builder.module, kind, symbol), values)

    @intrinsic
    def run(context, arguments, results, memory, samples, thread, threads):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return _SIGNATURE, generate

    def kernel(
        arguments: int, results: int, memory: int, samples: int, thread: int, threads: int
    ) -> None:
        run(arguments, results, memory, samples, thread, threads)

    kernel.__qualname__ = f"kernel_{key}"  # symbols from different processes must not collide
    # Not `njit`, which NUMBA_DISABLE_JIT turns off: there is no Python here to fall back on.
    options = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True}
    dispatcher = numba.core.registry.CPUDispatcher(kernel, targetoptions=options)
    dispatcher.compile(_SIGNATURE)
    return dispatcher.overloads[_SIGNATURE.args]


def _private_folder() -> Path:
    """The cache's folder. It holds code that will run, so only its owner may write there."""
    folder = cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(folder)
    return folder


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _load(key: str) -> CompileResult | None:
    try:
        content = (_private_folder() / key).read_bytes()
    except OSError:
        return None
    digest, payload = content[:32], content[32:]
    if digest != _digest(key, payload):
        return None
    numba.core.runtime.rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def _save(key: str, result: CompileResult) -> CompileResult:
    payload = serialize.dumps(result._reduce())
    with suppress(OSError, ArgumentError):
        folder = _private_folder()
        write_files({folder / key: _digest(key, payload) + payload})
        kernels = sorted(folder.glob("[0-9a-f]" * len(key)), key=os.path.getmtime)
        for old in kernels[:-CACHED_KERNELS]:
            old.unlink()
    return result
