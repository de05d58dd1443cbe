"""The time from equations to a first gradient: python -m tests.benchmarks.derive

Each figure comes from a new process, after symnn's modules are imported, so that no cache helps.
"""

import multiprocessing
import time

import symnn
from symnn import catalogue, compiling  # noqa: F401 (imported before the clock starts)

from .timing import print_table

ROUNDS = 3


def seconds_to_compile(layer):
    """Reads, derives and compiles `loss_and_grad`, without running it."""
    start = time.perf_counter()
    if isinstance(layer, str):
        model = catalogue.get(layer)
    else:
        model = symnn.mlp(layer, activation="tanh", task="multiclass", reduction="mean", l2=0.1)
    model.compile().prepare("loss_and_grad")
    return time.perf_counter() - start


def best(layer, rounds=ROUNDS):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return min(pool.map(seconds_to_compile, [layer] * rounds, chunksize=1))


def network_rows():
    for depth, width in [(3, 10), (3, 10_000), (25, 10), (50, 10), (100, 10), (200, 10)]:
        seconds = best([width] * (depth + 1))
        yield depth, f"{width:,}", f"{seconds:.2f}", f"{1000 * seconds / depth:.1f}"


def main():
    print_table(["Layers", "Width", "Seconds", "Milliseconds a layer"], network_rows())
    print()
    rows = ((name, f"{best(name, rounds=1):.2f}") for name in catalogue.summaries())
    print_table(["Catalogue entry", "Seconds"], rows)


if __name__ == "__main__":
    main()
