"""Seconds of CPU time a claim, right or wrong, with the first claim on each model included."""

import statistics
import time

import symnn
from symnn import catalogue
from tests.benchmarks.timing import print_table

NETWORK = [
    "grad(z1) = W2.T @ grad(z2) * {f}'(z1)",
    "grad(W2) = outer(grad(z2), a1)",
    "grad(b1)[j] = sum(W2[k, j] * grad(z2)[k], k) * {f}'(z1[j])",
    "grad(z1) = W2.T @ grad(z2)",
    "grad(W2) = outer(a1, grad(z2))",
    "grad(W2) = 1.001 * outer(grad(z2), a1)",
    "grad(W2) = outer(grad(z2), z1)",
    "grad(z1) = exp(a1) * z1**3",
]


def network(sizes, f, **options):
    return symnn.mlp(sizes, activation=f, **options), [claim.format(f=f) for claim in NETWORK]


def entry(name):
    """A catalogue entry's first gradients, and each with its sign changed."""
    model = catalogue.get(name)
    names = [tensor.name for tensor in model.derivation.named if tensor.name.startswith("grad(")]
    lines = [str(model.gradient(name[5:-1])) for name in names[:: 1 + len(names) // 4]]
    return model, lines + [line.replace(" = ", " = -(", 1) + ")" for line in lines]


CASES = {
    "4-5-3, tanh": lambda: network([4, 5, 3], "tanh"),
    "784-256-128-10, relu": lambda: network([784, 256, 128, 10], "relu", task="multiclass"),
    "10,000 wide, 3 layers, gelu": lambda: network([10_000] * 4, "gelu"),
    "20 layers, sigmoid": lambda: network([64] * 21, "sigmoid"),
    "100 layers, relu": lambda: network([64] * 101, "relu"),
    "layer_norm": lambda: entry("layer_norm"),
    "conv2d": lambda: entry("conv2d"),
    "lstm": lambda: entry("lstm"),
    "transformer_block": lambda: entry("transformer_block"),
}


def rows():
    everything = []
    for name, make in CASES.items():
        (model, claims), times = make(), []
        for claim in claims:
            start = time.process_time()
            model.check(claim)
            times.append(time.process_time() - start)
        everything += times
        yield name, len(times), f"{statistics.median(times):.2f}", f"{max(times):.2f}"
    yield "All", len(everything), f"{statistics.median(everything):.2f}", f"{max(everything):.2f}"


if __name__ == "__main__":
    symnn.check("u = u")  # loads the checker
    print_table(["Model", "Claims", "Median (s)", "Worst (s)"], rows())
