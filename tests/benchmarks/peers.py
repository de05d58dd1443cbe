"""Times symnn's public functions against PyTorch, JAX, PyTensor and plain NumPy.

Run `python -m tests.benchmarks.peers`; `--help` shows how to choose rows. Every contender's results
are compared with PyTorch's before anything is timed.
"""

import argparse
import os
import platform
import statistics
from importlib.metadata import version

import numpy as np

from . import peers_process
from .peers_cases import EIGHT, LAYERS, random_networks
from .peers_libraries import CONTENDERS, FRAMEWORKS, OURS, SLOW_TO_COMPILE, bare_products
from .timing import interleaved, print_table

PARTS = ("eight", "random", "layers", "products", "start", "memory")
WORK = ("Forward", "Loss and gradients")
# Seconds between turns. OpenBLAS's idle threads spin for about 0.1 s, and would take a core.
PAUSE = 0.13
# In float32, a unit within rounding of a ReLU's kink may fall on either side of it.
TOLERANCES = {"float32": 2e-3, "float64": 1e-9}


def compare(case, calls):
    """Raises if a contender's results are not PyTorch's."""
    expected = [np.asarray(array, np.float64) for array in calls["PyTorch"]()]
    for name, call in calls.items():
        for place, (got, wanted) in enumerate(zip(call(), expected, strict=True)):
            got = np.asarray(got)
            error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
            if got.shape != wanted.shape or not error <= TOLERANCES[case.dtype]:
                raise SystemExit(f"{case.name}: {name}'s result {place} is off by {error:.1e}.")


def measure(case, names, rounds, works):
    """For each kind of work, each contender's seconds a call."""
    params, inputs = case.arrays()
    pairs = {name: pair for name in names if (pair := CONTENDERS[name](case, params, inputs))}
    times = {}
    for work in works:
        calls = {name: pair[WORK.index(work)] for name, pair in pairs.items()}
        compare(case, calls)
        times[work] = interleaved(calls, rounds, pause=PAUSE)
    return times


def speed(times, name, against=FRAMEWORKS):
    """How many times faster a contender is than the fastest of some others."""
    return min(times[other] for other in against if other in times) / times[name]


def print_speeds(title, cases, names, options):
    """A table for each kind of work."""
    works = WORK[options.no_forward :]
    measured = [measure(case, names, options.rounds, works) for case in cases]
    names = [name for name in names if name in measured[0][works[0]]]
    peers = [name for name in names if name not in OURS]
    for work in works:
        print(f"\n### {title}: {work.lower()}\n")
        times = [row[work] for row in measured]
        speeds = [[*(speed(t, n) for n in names), speed(t, "symnn Numba", peers)] for t in times]
        speeds.append([statistics.geometric_mean(column) for column in zip(*speeds, strict=True)])
        labels = [*(case.name for case in cases), "**Geometric mean**"]
        bases = [*(f"{1e6 * min(t[name] for name in FRAMEWORKS):,.0f}" for t in times), ""]
        rows = zip(labels, bases, speeds, strict=True)
        print_table(
            ["Model, samples, type", "Faster framework, µs", *names, "Numba over best peer"],
            ([label, base, *(f"{s:.2f}" for s in row)] for label, base, row in rows),
        )


def print_products(case, rounds):
    """Loss and gradients of a network that is nearly all matrix products, against those alone."""
    arrays = case.arrays()
    calls = {name: contender(case, *arrays)[1] for name, contender in OURS.items()}
    times = interleaved(
        {"bare products": bare_products(case, *arrays), **calls}, rounds, 0.2, PAUSE
    )
    rows = [(n, f"{1e3 * t:.1f}", f"{t / times['bare products']:.2f}") for n, t in times.items()]
    print_table([case.name, "ms", "Over the bare products"], rows)


def read_options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, type=str.lower, help="default: all")
    add("--rows", nargs="+", default=[""], metavar="TEXT", help="only rows with this in their name")
    add(
        "--compilers",
        choices=("none", "eight", "all"),
        default="eight",
        type=str.lower,
        help="where torch.compile and PyTensor take part; they take seconds a row to compile",
    )
    add("--no-forward", action="store_true", help="time only loss and gradients")
    add("--rounds", type=int, default=7)
    add("--count", type=int, default=12, help="how many random shapes")
    add("--seed", type=int, default=0, help="of the random shapes")
    return parser.parse_args()


def main():
    options = read_options()
    packages = ("numpy", "numba", "torch", "jax")
    print(
        f"{platform.machine()}, {os.cpu_count()} cores;",
        ", ".join(f"{p} {version(p)}" for p in packages),
    )
    print("Speeds are relative to the faster of PyTorch eager and jax.jit; above 1 is faster.")
    groups = {
        "eight": ("Eight networks", EIGHT),
        "random": ("Random shapes", random_networks(options.count, options.seed)),
        "layers": ("Catalogue layers", LAYERS),
    }
    for part, (title, cases) in groups.items():
        chosen = [case for case in cases if any(text in case.name for text in options.rows)]
        names = [
            n for n in CONTENDERS if n not in SLOW_TO_COMPILE or options.compilers in (part, "all")
        ]
        if part in options.parts and chosen:
            print_speeds(title, chosen, names, options)
    others = {
        "products": ("All matrix products", lambda: print_products(EIGHT[-1], options.rounds)),
        "start": ("A new process to its first gradient", peers_process.print_start_times),
        "memory": ("Extra memory", peers_process.print_memory),
    }
    for part, (title, show) in others.items():
        if part in options.parts:
            print(f"\n### {title}\n")
            show()


if __name__ == "__main__":
    main()
