"""Each catalogue entry beside PyTorch: python -m tests.benchmarks.layers

Both run forward and backward in float32, with gradients by the parameters and the real inputs.
Memory is the peak of what one call allocates, its results included. PyTorch's flatten is a view
and does no work, whereas symnn's results are always new arrays.
"""

import argparse
import itertools
import os
import tracemalloc
from types import SimpleNamespace

import numpy as np
import torch

from symnn import catalogue
from symnn.equations.sizes import evaluate_size
from tests.networks.torch_twins import TWINS

from .timing import interleaved, print_table

NO_GRADIENT = ("token", "m", "y", "eps", "s")
# For each family of entries: (samples, sizes) when small and when large. "*" is any other size.
WIDE = (16, {"*": 32}), (2048, {"*": 512})
SEQUENCE = (4, {"*": 16}), (64, {"*": 128, "T": 64})
HEADS = (2, {"*": 16, "H": 2, "A": 8}), (16, {"T": 128, "D": 256, "H": 8, "A": 32, "F": 1024})
IMAGE = (4, {"*": 8, "C": 3, "U": 3, "V": 3}), (64, {"*": 32, "U": 3, "V": 3})
SIGNAL = (4, {"*": 4, "T": 32}), (64, {"*": 32, "T": 1024, "K": 5})
MATRIX = (4, {"M": 8, "D": 4}), (64, {"M": 256, "D": 64})
FIELD = (16, {"D": 2, "H": 16}), (8192, {"D": 3, "H": 128})
SIZES = {
    **dict.fromkeys(("rnn", "gru", "lstm"), SEQUENCE),
    **dict.fromkeys(("multi_head_attention", "transformer_block"), HEADS),
    **dict.fromkeys(("flatten", "conv2d", "max_pool2d", "avg_pool2d"), IMAGE),
    **dict.fromkeys(("conv1d", "max_pool1d", "avg_pool1d"), SIGNAL),
    **dict.fromkeys(("least_squares", "ridge"), MATRIX),
    **dict.fromkeys(("eikonal", "poisson"), FIELD),
    **dict.fromkeys(
        ("attention", "causal_attention"), ((4, {"*": 16}), (64, {"*": 64, "T": 256, "L": 256}))
    ),
    "embedding": ((4, {"*": 16}), (64, {"T": 128, "V": 10_000, "D": 128})),
    "info_nce": ((1, {"*": 16}), (1, {"B": 1024, "D": 128})),
    "multivariate_gaussian": ((16, {"D": 4}), (4096, {"D": 128})),
}


def draw(model, samples, sizes):
    random, system = np.random.default_rng(0), model.system
    sizes = {name: sizes.get(name, sizes.get("*")) for name in system.scope.sizes}
    arrays = {}
    for tensor in (*system.params, *system.inputs):
        shape = [samples] * tensor.per_sample + [int(evaluate_size(s, sizes)) for s in tensor.shape]
        scale = 1 if tensor.per_sample else max(shape[-2:]) ** -0.5
        arrays[tensor.name] = (scale * random.normal(size=shape)).astype(np.float32)
    if "token" in arrays:
        arrays["token"] = random.integers(sizes["V"], size=arrays["token"].shape)
    if model.spec.predict == "threshold":
        arrays["y"] = (arrays["y"] > 0).astype(np.float32)
    if model.spec.predict == "argmax":
        arrays["y"] = np.exp(arrays["y"]) / np.exp(arrays["y"]).sum(-1, keepdims=True)
    if "mu" in model.spec.inputs:
        arrays["v"] = np.exp(arrays["v"])
    if "Sigma" in arrays:
        arrays["Sigma"] = arrays["Sigma"] @ arrays["Sigma"].T + np.eye(sizes["D"], dtype=np.float32)
    return arrays


def contenders(name, backend, samples, sizes):
    """Calls that give the gradients, in the same order."""
    model = catalogue.get(name)
    arrays = draw(model, samples, sizes)
    wrt = [key for key in arrays if key not in NO_GRADIENT]
    f, inputs = model.compile(backend, wrt), [arrays[key] for key in model.spec.inputs]
    tensors = {key: torch.tensor(a, requires_grad=key in wrt) for key, a in arrays.items()}
    named, variables = SimpleNamespace(**tensors), [tensors[key] for key in wrt]
    given, upstream = {}, None
    if not model.spec.loss:
        shape = f.forward(arrays, *inputs).shape
        given["upstream"] = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        upstream = torch.tensor(given["upstream"])
    return {
        "symnn": lambda: list(f.loss_and_grad(arrays, *inputs, **given)[1].values()),
        "torch": lambda: torch.autograd.grad(TWINS[name](named), variables, upstream),
    }


def numpy_peak(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def torch_peak(work):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events), default=0)


def row(name, size, backend="numpy"):
    calls = contenders(name, backend, *SIZES.get(name, WIDE)[size == "large"])
    ours, theirs = calls["symnn"](), [gradient.numpy() for gradient in calls["torch"]()]
    scale = max(map(np.linalg.norm, theirs))  # in norm, as rounding may move a unit over a kink
    for first, second in zip(ours, theirs, strict=True):
        assert np.linalg.norm(first - second) < 2e-3 * scale, name
    times = interleaved(calls, rounds=5, turn=0.02, pause=0.15 * (size == "large"))
    peaks = numpy_peak(calls["symnn"]), torch_peak(calls["torch"])
    return (
        name,
        size,
        *(f"{1000 * seconds:.3g}" for seconds in times.values()),
        f"{times['symnn'] / times['torch']:.2f}",
        *(f"{peak / 2**20:.3g}" for peak in peaks),
        f"{peaks[0] / peaks[1]:.2f}" if peaks[1] else "",
    )


def main():
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or the profiler logs between the rows
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=catalogue.summaries())
    parser.add_argument("--backend", default="numpy")
    options = parser.parse_args()
    cases = itertools.product(options.entries, ("small", "large"), [options.backend])
    header = ["Entry", "Size", "symnn, ms", "PyTorch, ms", "Ratio", "symnn, MiB", "PyTorch, MiB"]
    print_table([*header, "Ratio"], itertools.starmap(row, cases))


if __name__ == "__main__":
    main()
