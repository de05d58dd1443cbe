"""Timing for noisy machines: contenders take turns, so that drift affects them all alike."""

import statistics
import time


def seconds(work, repeats=1):
    """The mean time of one call."""
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def interleaved(contenders, rounds=9, turn=0.05, pause=0.0):
    """The median seconds a call for each of `{name: work}`.

    A turn lasts about `turn` seconds. `pause` lets the last contender's threads stop spinning.
    """
    repeats = {}
    for name, work in contenders.items():
        work()
        repeats[name] = max(1, int(turn / max(min(seconds(work), seconds(work)), 1e-7)))
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(pause)
            times[name].append(seconds(work, repeats[name]))
    return {name: statistics.median(values) for name, values in times.items()}


def print_table(header, rows):
    """Prints a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
