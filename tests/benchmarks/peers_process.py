"""Measurements that need a process of their own: time to the first gradient, and memory."""

import statistics
import subprocess
import sys
import tempfile
import time
from os import environ

from .timing import print_table

_DATA = """
import numpy as np
random = np.random.default_rng(0)
x, y = random.random(({samples}, 8)), random.random(({samples}, 1))
shapes = dict(W1=(32, 8), b1=32, W2=(32, 32), b2=32, W3=(1, 32), b3=1)
p = {{name: random.normal(0, 0.2, shape) for name, shape in shapes.items()}}
"""
_LOSS = """
def loss(p, x, y):
    hidden = tanh(tanh(x @ p["W1"].T + p["b1"]) @ p["W2"].T + p["b2"])
    return ((hidden @ p["W3"].T + p["b3"] - y) ** 2).sum()
"""
_SYMNN = """
import symnn
gradient = symnn.mlp([8, 32, 32, 1], activation="tanh").compile(backend="{}").loss_and_grad
"""
# Each defines `gradient(p, x, y)`, importing no more than a user would.
_SETUPS = {
    "symnn Numba": _SYMNN.format("numba"),
    "symnn NumPy": _SYMNN.format("numpy"),
    "PyTorch": f"""
from torch import from_numpy, tanh
{_LOSS}
def gradient(p, x, y):
    tracked = {{name: from_numpy(array).requires_grad_() for name, array in p.items()}}
    loss(tracked, from_numpy(x), from_numpy(y)).backward()
""",
    "jax.jit": f"""
import jax
from jax.numpy import tanh
jax.config.update("jax_enable_x64", True)
{_LOSS}
def gradient(p, x, y):
    jax.block_until_ready(jax.jit(jax.value_and_grad(loss))(p, x, y))
""",
}
# Linux resets a process's peak resident memory when 5 is written to this file.
_MEMORY = """
def kilobytes(field):
    return int(open("/proc/self/status").read().split(field)[1].split()[0])
gradient(p, x[:20_000], y[:20_000])
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")
before = kilobytes("VmRSS:")
gradient(p, x, y)
print((kilobytes("VmHWM:") - before) / 1024)
"""


def _run(name, samples, last, **variables):
    script = _DATA.format(samples=samples) + _SETUPS[name] + last
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=environ | variables, text=True)


def _first_gradient(name, **variables):
    start = time.perf_counter()
    _run(name, 128, "gradient(p, x, y)", **variables)
    return time.perf_counter() - start


def print_start_times(rounds=5):
    """A new process to its first gradient. Each round starts with an empty kernel cache."""
    times = {}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            for label in ["symnn Numba, empty cache", *_SETUPS]:
                seconds = _first_gradient(label.partition(",")[0], NUMBA_CACHE_DIR=folder)
                times.setdefault(label, []).append(seconds)
    medians = {label: statistics.median(values) for label, values in times.items()}
    fastest = min(medians["PyTorch"], medians["jax.jit"])
    rows = [(label, f"{t:.2f}", f"{t / fastest:.2f}") for label, t in medians.items()]
    print_table(["8-32-32-1 tanh, 128, f64", "Seconds", "Over the faster framework's"], rows)


def print_memory():
    """What one call adds to the peak resident memory."""
    counts = (100_000, 1_000_000)
    rows = ([name, *(f"{float(_run(name, n, _MEMORY)):.1f}" for n in counts)] for name in _SETUPS)
    print_table(["8-32-32-1 tanh, f64", *(f"MB at {n:,} samples" for n in counts)], rows)
