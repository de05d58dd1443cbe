"""The time from equations to a write-up's text, after import: python -m tests.benchmarks.writeup"""

import statistics
import subprocess
import sys
import time

from tests.benchmarks.timing import print_table

CASES = [(3, 10_000, "tex"), *((3, 10, format) for format in ("tex", "html", "md", "rst"))]
CASES += [(layers, 10, "tex") for layers in (25, 50, 100, 200)]


def first_call(layers, width, format):
    """CPU seconds for the first write-up of a process, so that no cache helps."""
    import symnn
    import symnn.networks.mlp
    import symnn.writeup.mathml
    import symnn.writeup.render

    start = time.process_time()
    symnn.mlp([width] * layers + [5], task="multiclass", activation="tanh", l2=0.1).writeup(format)
    return time.process_time() - start


def rows(rounds=3):
    for layers, width, format in CASES:
        command = [sys.executable, "-m", __spec__.name, str(layers), str(width), format]
        taken = statistics.median(float(subprocess.check_output(command)) for _ in range(rounds))
        yield layers, f"{width:,}", format, f"{taken:.2f}", f"{1000 * taken / layers:.0f}"


if __name__ == "__main__":
    if sys.argv[1:]:
        print(first_call(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]))
    else:
        print_table(("Layers", "Width", "Format", "Seconds", "ms a layer"), rows())
