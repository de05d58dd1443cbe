"""The time of one epoch of Adam: `fit`, scikit-learn's MLPClassifier, and a PyTorch loop.

Run it with `python -m tests.benchmarks.fit`. Each contender trains from scratch through its public
call. A run of one epoch is subtracted from a longer one, which leaves out what is paid only once.
"""

import itertools
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import symnn
from tests.benchmarks.timing import interleaved, print_table

RATE = 1e-3
# Layer sizes, samples, batch size, type and epochs.
CASES = [
    ([4, 16, 3], 150, 16, np.float64, 500),
    ([64, 64, 10], 1797, 32, np.float64, 60),
    ([64, 100, 10], 1797, 200, np.float64, 120),
    ([400, 25, 10], 5000, 64, np.float32, 30),
    ([784, 256, 128, 10], 10_000, 128, np.float32, 6),
]


def contenders(sizes, x, y, batch_size, epochs):
    """Each trains a network, and returns its accuracy on the training data."""

    def ours(backend):
        model = symnn.mlp(sizes, task="multiclass", reduction="mean")
        options = {"epochs": epochs, "batch_size": batch_size, "learning_rate": RATE}
        params = symnn.fit(model, x, y, backend=backend, progress=False, **options).params
        return np.mean(model.compile().predict(params, x) == y)

    def scikit_learn():
        options = {"max_iter": epochs, "n_iter_no_change": epochs, "batch_size": batch_size}
        estimator = MLPClassifier(
            sizes[1:-1], alpha=0, learning_rate_init=RATE, random_state=0, **options
        )
        return estimator.fit(x, y).score(x, y)

    def pytorch():
        torch.manual_seed(0)
        inputs, labels = torch.from_numpy(x), torch.from_numpy(y)
        pairs = ((torch.nn.Linear(*pair), torch.nn.ReLU()) for pair in itertools.pairwise(sizes))
        module = torch.nn.Sequential(*itertools.chain(*pairs))[:-1].to(inputs.dtype)
        optimizer = torch.optim.Adam(module.parameters(), lr=RATE)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(batch_size):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(module(inputs[rows]), labels[rows]).backward()
                optimizer.step()
        return (module(inputs).argmax(1) == labels).double().mean().item()

    return {
        "numpy": lambda: ours("numpy"),
        "numba": lambda: ours("numba"),
        "scikit-learn": scikit_learn,
        "PyTorch": pytorch,
    }


def row(sizes, samples, batch_size, dtype, epochs):
    random = np.random.default_rng(0)
    x = random.normal(size=(samples, sizes[0])).astype(dtype)
    y = (x @ random.normal(size=(sizes[0], sizes[-1]))).argmax(axis=1)
    work = contenders(sizes, x, y, batch_size, epochs)
    accuracies = [train() for train in work.values()]
    assert max(accuracies) - min(accuracies) < 0.15, accuracies
    short = {(name, 1): train for name, train in contenders(sizes, x, y, batch_size, 1).items()}
    runs = interleaved(work | short, rounds=3, turn=0, pause=0.15)
    times = {name: (runs[name] - runs[name, 1]) / (epochs - 1) for name in work}
    peer = min(times["scikit-learn"], times["PyTorch"])
    return [
        f"{'-'.join(map(str, sizes))}, {samples:,}, {batch_size}, {np.dtype(dtype).name}",
        *(f"{1000 * time:.3g}" for time in times.values()),
        *(f"{peer / times[backend]:.1f}x" for backend in ("numpy", "numba")),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    names = ["NumPy", "Numba", "scikit-learn", "PyTorch"]
    header = ["Network, samples, batch, type", *(f"{name}, ms" for name in names)]
    header += [f"{name} against the faster peer" for name in names[:2]]
    print_table(header, (row(*case) for case in CASES))
