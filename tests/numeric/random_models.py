"""Random models, each written twice: as equations, and as PyTorch operations on a batch."""

import math
import random

import numpy as np
import torch
import torch.nn.functional as F

import symnn

ACTIVATIONS = {
    "tanh({})": torch.tanh,
    "sigmoid({})": torch.sigmoid,
    "softplus({})": lambda u: torch.log1p(torch.exp(u)),
    "relu({} + 0.3)": lambda u: torch.relu(u + 0.3),
    "leaky_relu({} + 0.1, 0.2)": lambda u: F.leaky_relu(u + 0.1, 0.2),
    "elu({} + 0.1)": lambda u: F.elu(u + 0.1),
    "silu({})": F.silu,
    "gelu({})": F.gelu,
    "sin(2*{})": lambda u: torch.sin(2 * u),
    "(1 + {}**2)**-1.5": lambda u: (1 + u**2) ** -1.5,
    "log(2 + cos({}))": lambda u: torch.log(2 + torch.cos(u)),
    "2**erf({})": lambda u: 2 ** torch.erf(u),
    "where({0} > 0.1, sqrt(abs({0})), {0}**3)": lambda u: torch.where(
        u > 0.1, u.clamp(min=0.1).sqrt(), u**3
    ),
    "min({0}, 0.5) * (1 + ({0} > 0.2))": lambda u: u.clamp(max=0.5) * (1 + 1 * (u > 0.2)),
}


class RandomModel:
    """A chain of random equations. `sizes` names the last tensor's axes, where they have names."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.count = self.random.choice([1, 2, 5])
        self.lines, self.steps = [], []
        self.shapes = {"inputs": {}, "params": {}}
        self.arrays = {}
        self.shape = [self.random.randint(3, 6) for _ in range(self.random.randint(1, 3))]
        self.sizes = [self.size(length) for length in self.shape]
        self.name = self.given("inputs", self.sizes, self.shape)
        self.first = self.name
        layers = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        while len(self.steps) < self.random.randint(3, 6):
            self.random.choice(layers)()
        self.loss = self.random.choice(["sum(sin({}))", "batch_mean(sum({}**2))", None])
        lines = self.lines + ([f"E = {self.loss.format(self.name)}"] if self.loss else [])
        self.model = symnn.Model(
            "\n".join(lines), **self.shapes, output=self.name, loss=self.loss and "E"
        )

    def size(self, length):
        return self.random.choice([str(length), f"S{length}"])

    def given(self, role, sizes, shape, below=None):
        name = f"{role[0]}{len(self.arrays)}"
        self.shapes[role][name] = " ".join(sizes)
        shape = [self.count] * (role == "inputs") + list(shape)
        draw = self.rng.integers(0, below, shape) if below else 0.7 * self.rng.normal(size=shape)
        self.arrays[name] = np.asarray(draw)
        return name

    def param(self, *axes):
        """Each axis is the number of one of the last tensor's, or a new `(size, length)`."""
        pairs = [(self.named(a), self.shape[a]) if isinstance(a, int) else a for a in axes]
        return self.given("params", [size for size, _ in pairs], [length for _, length in pairs])

    def named(self, axis):
        return self.sizes[axis] or f"M{len(self.arrays)}x{axis % len(self.shape)}"

    def new_axis(self, low=1, high=5):
        length = self.random.randint(low, high)
        return self.size(length), length

    def add(self, text, step, sizes=None, left=""):
        """`step(h, arrays)` is the same as `text`, for a batch."""
        old, self.name = self.name, f"h{len(self.steps)}"
        text = text.replace("$", old).replace("§", self.name)
        *before, last = text.split(";")
        self.lines += [*before, f"{self.name}{left} = {last}"]
        self.steps.append(step)
        self.shape = list(
            self.output({k: torch.tensor(v) for k, v in self.arrays.items()}).shape[1:]
        )
        self.sizes = self.sizes if sizes is None else sizes

    def output(self, arrays):
        h = arrays[self.first]
        for step in self.steps:
            h = step(h, arrays)
        return h

    def objective(self, arrays, upstream):
        h = self.output(arrays)
        if self.loss is None:
            return (h * torch.tensor(upstream)).sum()
        return h.sin().sum() if "sin" in self.loss else (h**2).sum() / self.count

    @property
    def plain(self):
        """Whether no size is derived: a derived one may meet only one named size."""
        return all(self.sizes)

    def layer_activation(self):
        text, function = self.random.choice(list(ACTIVATIONS.items()))
        self.add(text.format("$"), lambda h, a: function(h))

    def layer_dense(self):
        if self.plain:
            out = self.new_axis()
            w, b = self.param(out, -1), self.param(out)
            sizes = [*self.sizes[:-1], out[0]]
            self.add(f"$ @ {w}.T + {b}", lambda h, a: h @ a[w].T + a[b], sizes)

    def layer_low_rank(self):
        if self.plain:
            rank = self.new_axis()
            u, v = self.param(-1, rank), self.param(rank, -1)
            self.add(f"$ + $ @ {u} @ {v} / 2", lambda h, a: h + h @ a[u] @ a[v] / 2)

    def layer_bias_unit(self):
        if self.plain and len(self.shape) == 1:
            out = self.new_axis()
            w = self.param(out, (f"{self.sizes[0]}+1", self.shape[0] + 1))
            self.add(
                f"{w} @ with_bias($)", lambda h, a: F.pad(h, (1, 0), value=1) @ a[w].T, [out[0]]
            )

    def layer_normalise(self):
        axis = self.random.randrange(len(self.shape))
        name, function = self.random.choice(
            [("softmax", F.softmax), ("log_softmax", F.log_softmax)]
        )
        self.add(f"$ + {name}($, axis={axis})", lambda h, a: h + function(h, axis + 1))

    def layer_reduce(self):
        axis = self.random.randrange(len(self.shape))
        name = self.random.choice(["sum", "mean", "logsumexp"])
        text = f"$ * sin({name}($, axis={axis}, keepdims=True))"
        self.add(text, lambda h, a: h * getattr(torch, name)(h, axis + 1, keepdim=True).sin())

    def layer_over_samples(self):
        self.add("$ - tanh(batch_mean($**2))", lambda h, a: h - (h**2).mean(0).tanh())

    def layer_transpose(self):
        if len(self.shape) > 1:
            self.add("$.T", lambda h, a: h.mT, [*self.sizes[:-2], *self.sizes[:-3:-1]])

    def layer_outer(self):
        if len(self.shape) == 1:
            self.add(
                "outer($, cos($))", lambda h, a: h[:, :, None] * h.cos()[:, None], self.sizes * 2
            )

    def layer_einsum(self):
        if not self.plain:
            return
        own = "ijk"[: len(self.shape)]
        axes = self.random.sample(range(len(own)), self.random.randint(1, len(own)))
        out = self.new_axis()
        w, word = self.param(*axes, out), "".join(own[axis] for axis in axes) + "m"
        summed = self.random.sample(word[:-1], self.random.randint(1, len(axes)))
        result = [c for c in own + "m" if c not in summed]
        self.random.shuffle(result)
        size = dict(zip(own + "m", [*self.sizes, out[0]], strict=True))
        self.add(
            f"sum($[{','.join(own)}] * {w}[{','.join(word)}], {','.join(summed)})",
            lambda h, a: torch.einsum(f"n{own},{word}->n{''.join(result)}", h, a[w]),
            [size[c] for c in result],
            f"[{','.join(result)}]",
        )

    def along_last(self, text, step):
        """An index equation in t, the last axis."""
        front = "".join(f"{c}," for c in "ij"[: len(self.shape) - 1])
        self.add(text.replace("[:", f"$[{front}"), step, [*self.sizes[:-1], None], f"[{front}t]")

    def layer_convolve(self):
        kernel, stride, flip = (
            self.new_axis(2, 3),
            self.random.randint(1, 2),
            self.random.random() < 0.3,
        )
        if self.shape[-1] >= kernel[1]:
            w = self.param((f"K{kernel[1]}", kernel[1]))
            stride = 1 if flip else stride
            self.along_last(
                f"sum({w}[a] * [:{stride}*t {'-' if flip else '+'} a], a)",
                lambda h, a: h.unfold(-1, kernel[1], stride) @ (a[w].flip(0) if flip else a[w]),
            )

    def layer_pool(self):
        stride = self.random.randint(1, 3)
        if self.shape[-1] >= 2:
            name = self.random.choice(["max", "mean"])
            pool = F.max_pool1d if name == "max" else F.avg_pool1d
            self.along_last(
                f"{name}([:{stride}*t + a], a < 2)",
                lambda h, a: pool(h.reshape(-1, 1, h.shape[-1]), 2, stride).reshape(
                    *h.shape[:-1], -1
                ),
            )

    def layer_pad(self):
        before, after = self.random.randint(0, 2), self.random.randint(1, 2)
        value, sizes = self.random.choice([0, 0.5]), [*self.sizes[:-1], None]
        text = f"pad({self.random.choice(['$', '1*$'])}, {before}, {after}, value={value})"
        self.add(text, lambda h, a: F.pad(h, (before, after), value=value), sizes)

    def layer_slice(self):
        step = self.random.randint(1, 2)
        if self.shape[0] > 2:
            self.add(f"$[1::{step}]", lambda h, a: h[:, 1::step], [None, *self.sizes[1:]])

    def layer_concat(self):
        text, sizes = "concat($, sin($), 2*$, axis=0)", [None, *self.sizes[1:]]
        if self.shape[0] < 6:
            self.add(text, lambda h, a: torch.cat([h, h.sin(), 2 * h], 1), sizes)

    def layer_flatten(self):
        if len(self.shape) > 1 and math.prod(self.shape) < 40:
            self.add("flatten($)", lambda h, a: h.flatten(1), [None])

    def layer_look_up(self):
        if len(self.shape) <= 2:
            size, length = self.new_axis()
            token = self.given("inputs", [size], [length], below=self.shape[0])
            rows = torch.arange(self.count)[:, None]
            self.add(
                f"$[{token}[t]]", lambda h, a: h[rows, a[token]], [size, *self.sizes[1:]], "[t]"
            )

    def layer_attend(self):
        if len(self.shape) == 2:
            mask = torch.ones(self.shape[0], self.shape[0]).tril() == 0
            scores = "§s[t, s] = where(s <= t, sum($[t, k] * sin($[s, k]), k), -inf)"
            self.add(
                f"{scores};softmax(§s) @ $",
                lambda h, a: (h @ h.sin().mT).masked_fill(mask, -math.inf).softmax(-1) @ h,
            )

    def layer_matrices(self):
        if len(self.shape) == 2 and self.plain:

            def step(h, a):
                m = h @ h.mT + torch.eye(h.shape[1])
                return (
                    m.inverse() @ h * m.logdet()[:, None, None]
                    + m.diagonal(0, 1, 2).sum(1)[:, None, None]
                )

            self.add(
                f"§m = $ @ $.T + eye({self.sizes[0]});inv(§m) @ $ * log(det(§m)) + tr(§m)", step
            )

    def layer_recur(self):
        if len(self.shape) != 2 or not self.plain:
            return
        w, start = self.param(1, 1), self.param(1)
        lag, sign = self.random.randint(1, 2), self.random.choice("-+")

        def step(h, a):
            states = [a[start].expand(len(h), -1)] * lag
            for x in h.unbind(1)[:: 1 if sign == "-" else -1]:
                states.append(torch.tanh(states[-lag] @ a[w].T + x) * states[-1].cos())
            return torch.stack(states[lag:][:: 1 if sign == "-" else -1], 1)

        text = f"initial(§) = {start};tanh({w} @ §[t {sign} {lag}] + $[t]) * cos(§[t {sign} 1])"
        self.add(text, step, left="[t]")
