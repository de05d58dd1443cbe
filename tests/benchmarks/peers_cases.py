"""The benchmark's rows, each with its formula in the operations that every peer provides."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import symnn


@dataclass(frozen=True)
class Network:
    """A feed-forward network, with its batch."""

    sizes: tuple[int, ...]
    activation: str
    task: str
    samples: int
    dtype: str

    @property
    def name(self):
        sizes = "-".join(map(str, self.sizes))
        return f"{sizes} {self.activation}, {self.samples:,}, f{self.dtype[-2:]}"

    @property
    def layers(self):
        return range(1, len(self.sizes))

    def model(self):
        return symnn.mlp(list(self.sizes), activation=self.activation, task=self.task)

    def arrays(self):
        """The parameters and the inputs."""
        random, params = np.random.default_rng(0), {}
        for k, fan_in, size in zip(self.layers, self.sizes, self.sizes[1:], strict=False):
            scale = fan_in**-0.5 / (30 if self.activation == "sine" else 1)
            params[f"W{k}"] = random.normal(0, scale, (size, fan_in)).astype(self.dtype)
            params[f"b{k}"] = random.normal(0, scale, size).astype(self.dtype)
        x = random.standard_normal((self.samples, self.sizes[0]), self.dtype)
        y = random.random((self.samples, self.sizes[-1]), self.dtype)
        if self.task == "multiclass":
            y = y.argmax(axis=1)
        elif self.task != "regression":
            y = y.round()
        return params, {"x": x, "y": y}

    def wrt(self, params, inputs):
        return list(params)

    def _logits(self, ops, a):
        z = ops.linear(a["x"], a["W1"], a["b1"])
        for k in self.layers[1:]:
            z = ops.linear(getattr(ops, self.activation)(z), a[f"W{k}"], a[f"b{k}"])
        return z

    def forward(self, ops, a):
        z = self._logits(ops, a)
        if self.task == "regression":
            return z
        return ops.softmax(z) if self.task == "multiclass" else ops.sigmoid(z)

    def loss(self, ops, a):
        losses = {"regression": ops.squared_error, "multiclass": ops.cross_entropy}
        return losses.get(self.task, ops.binary_cross_entropy)(self._logits(ops, a), a["y"])


@dataclass(frozen=True)
class Layer:
    """A catalogue entry. Its loss is the sum of the output times a given gradient."""

    entry: str
    sizes: dict[str, int]
    samples: int
    forward: Callable
    options: dict = field(default_factory=dict)
    dtype: str = "float32"

    @property
    def name(self):
        sizes = " ".join(f"{name}={size}" for name, size in self.sizes.items())
        return f"{self.entry} {sizes}, {self.samples:,}, f{self.dtype[-2:]}"

    def model(self):
        return symnn.catalogue.get(self.entry, **self.options, **self.sizes)

    def arrays(self):
        """The parameters and the inputs."""
        random, model = np.random.default_rng(0), self.model()

        def draw(tensor):
            shape = (self.samples, *map(int, tensor.shape))
            return random.standard_normal(shape, self.dtype)

        params = {name: array.astype(self.dtype) for name, array in model.init(seed=0).items()}
        inputs = {tensor.name: draw(tensor) for tensor in model.system.inputs}
        return params, inputs | {"upstream": draw(model.system.output)}

    def wrt(self, params, inputs):
        return [name for name in params | inputs if name != "upstream"]

    def loss(self, ops, a):
        return (self.forward(ops, a) * a["upstream"]).sum()


EIGHT = [
    Network((2, 2, 1), "sigmoid", "binary", 4, "float64"),
    Network((4, 16, 3), "tanh", "multiclass", 150, "float64"),
    Network((64, 64, 10), "relu", "multiclass", 32, "float32"),
    Network((400, 25, 10), "sigmoid", "multilabel", 5_000, "float64"),
    Network((784, 256, 128, 10), "relu", "multiclass", 128, "float32"),
    Network((2, 64, 64, 64, 1), "sine", "regression", 16_384, "float32"),
    Network((8, 32, 32, 1), "tanh", "regression", 100_000, "float64"),
    Network((1024, 1024, 1024, 10), "relu", "multiclass", 1_024, "float32"),
]


def random_networks(count, seed):
    """Widths from 2 to 512 and batches from 1 to 30,000, uniform in their logarithms."""
    random = np.random.default_rng(seed)

    def spread(low, high):
        return round(float(np.exp(random.uniform(np.log(low), np.log(high)))))

    return [
        Network(
            (*(spread(2, 512) for _ in range(random.integers(2, 5))), spread(2, 32)),
            str(random.choice(["relu", "tanh", "sigmoid", "gelu", "silu", "softplus"])),
            str(random.choice(["regression", "multiclass", "multilabel"])),
            spread(1, 30_000),
            str(random.choice(["float32", "float64"])),
        )
        for _ in range(count)
    ]


def _attention(ops, a):
    return ops.softmax(a["Q"] @ a["K"].mT / a["Q"].shape[-1] ** 0.5) @ a["V"]


def _swiglu(ops, a):
    return (ops.silu(a["x"] @ a["W"].T) * (a["x"] @ a["V"].T)) @ a["U"].T


def _gru_cell(ops, a):
    x, h = a["x"], a["h_prev"]
    r, z = (ops.sigmoid(ops.linear(x, a[f"W_{g}"], a[f"b_{g}"]) + h @ a[f"U_{g}"].T) for g in "rz")
    n = ops.tanh(ops.linear(x, a["W_n"], a["b_n"]) + r * ops.linear(h, a["U_n"], a["b_q"]))
    return (1 - z) * n + z * h


def _rnn(ops, a):
    driven = ops.linear(a["x"], a["W"], a["b"])
    return ops.scan(lambda h, u: ops.tanh(u + h @ a["U"].T), driven)


LAYERS = [
    Layer("layer_norm", {"D": 256}, 2_048, lambda ops, a: ops.layer_norm(a["x"], a["w"], a["b"])),
    Layer("batch_norm", {"D": 128}, 1_024, lambda ops, a: ops.batch_norm(a["x"], a["w"], a["b"])),
    Layer("softmax", {"D": 100}, 4_096, lambda ops, a: ops.softmax(a["x"])),
    Layer("swiglu", {"D": 64, "H": 172}, 1_024, _swiglu),
    Layer("attention", {"T": 32, "L": 32, "D": 16, "F": 16}, 256, _attention),
    Layer(
        "conv2d",
        {"C": 8, "H": 16, "W": 16, "O": 16, "U": 3, "V": 3},
        128,
        lambda ops, a: ops.conv2d(a["x"], a["w"], a["b"]),
        {"padding": 1},
    ),
    Layer("gru_cell", {"I": 32, "H": 64}, 256, _gru_cell),
    Layer("rnn", {"T": 20, "I": 16, "H": 32}, 128, _rnn),
]
