"""Each entry against PyTorch's own layer: the output, and the gradient by every array."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symnn
from symnn import catalogue
from symnn.equations.sizes import evaluate_size
from symnn.networks.modelfile import parse_model
from tests.support import need_module

torch = need_module("torch")
nn, F = torch.nn, torch.nn.functional
SAMPLES = 3
SIZES = dict(A=2, B=5, C=2, D=6, F=5, H=7, I=4, K=3, L=4, M=9, O=4, T=8, U=3, V=2, W=9)


def call(module, weights, *inputs, **keywords):
    return torch.func.functional_call(module.double(), weights, inputs, keywords)


def recurrent(module, t, gates, *state):
    """PyTorch stacks the gates' weights, and has a second bias."""

    def stacked(name):
        return torch.cat([getattr(t, f"{name}_{gate}".rstrip("_")) for gate in gates or [""]])

    second = torch.zeros_like(stacked("b"))
    if hasattr(t, "b_q"):
        second = torch.cat([second[: -len(t.b_q)], t.b_q])
    weights = stacked("W"), stacked("U"), stacked("b"), second
    names = [name for name, _ in module.named_parameters()]
    return call(module, dict(zip(names, weights, strict=True)), t.x, *state)


def attention_weights(t, prefix=""):
    projections = torch.cat([W.mT.flatten(0, 1) for W in (t.W_Q, t.W_K, t.W_V)])
    weights = {"in_proj_weight": projections, "out_proj.weight": t.W_O.flatten(0, 1).T}
    if hasattr(t, "b_O"):
        weights["in_proj_bias"] = torch.cat([t.b_Q, t.b_K, t.b_V]).flatten()
        weights["out_proj.bias"] = t.b_O
    return {prefix + name: value for name, value in weights.items()}


def future(t, causal):
    return torch.ones(t.X.shape[1], t.X.shape[1]).triu(1).bool() if causal else None


def self_attention(t, causal=False):
    module = nn.MultiheadAttention(6, 3, bias=hasattr(t, "b_O"), batch_first=True)
    return call(module, attention_weights(t), t.X, t.X, t.X, attn_mask=future(t, causal))[0]


def transformer(t, causal=False, norm_first=True, activation="gelu"):
    module = nn.TransformerEncoderLayer(6, 3, 5, 0, activation, 1e-5, True, norm_first)
    weights = attention_weights(t, "self_attn.")
    for k in "12":
        weights[f"linear{k}.weight"] = getattr(t, f"W{k}").T
        for theirs, ours in (
            ("linear{}.bias", "b"),
            ("norm{}.weight", "gamma"),
            ("norm{}.bias", "beta"),
        ):
            weights[theirs.format(k)] = getattr(t, ours + k)
    return call(module, weights, t.X, src_mask=future(t, causal))


def binary_focal(t):
    hit = t.z.sigmoid() * t.y + (1 - t.z.sigmoid()) * (1 - t.y)
    entropy = F.binary_cross_entropy_with_logits(t.z, t.y, reduction="none")
    return ((0.25 * t.y + 0.75 * (1 - t.y)) * (1 - hit) ** 2 * entropy).sum()


def info_nce(Q, K):
    return sum(F.cross_entropy(S / 0.1, torch.arange(len(S))) for S in Q @ K.mT)


def vae(t):
    posterior = torch.distributions.Normal(
        F.linear(t.x, t.W_m, t.b_m), F.linear(t.x, t.W_s, t.b_s).exp().sqrt()
    )
    logits = F.linear(posterior.loc + posterior.scale * t.eps, t.W, t.b)
    divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    return F.binary_cross_entropy_with_logits(logits, t.x, reduction="sum") + divergence.sum()


def field(t, derivative):
    return torch.func.vmap(derivative(lambda x: t.v @ torch.tanh(t.W @ x + t.b)))(t.x)


def ridge(t):
    identity = torch.eye(t.X.shape[-1]).expand(SAMPLES, -1, -1)
    stacked = torch.cat([t.X, 2 * identity], dim=1), F.pad(t.y, (0, t.X.shape[-1]))
    return torch.linalg.lstsq(*stacked, driver="gels").solution


def sequence(kind):
    return kind(SIZES["I"], SIZES["H"], batch_first=True)


def cell(kind):
    return kind(SIZES["I"], SIZES["H"])


HEADS = {"H": 3}
WINDOWS = {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1)}
CASES = [
    ("dense", {}, lambda t: F.linear(t.x, t.W, t.b)),
    ("activation", {"activation": "mish", "axes": 2}, lambda t: F.mish(t.x)),
    ("softmax", {}, lambda t: t.x.softmax(-1)),
    ("softmax", {"log": True, "axes": 2}, lambda t: t.x.log_softmax(-1)),
    ("flatten", {}, lambda t: t.x.flatten(1)),
    ("dropout", {"rate": 0.2}, lambda t: t.x * t.m / 0.8),
    ("embedding", {"V": 5}, lambda t: F.embedding(t.token, t.W)),
    ("residual", {}, lambda t: t.x + F.linear(F.linear(t.x, t.W, t.b).relu(), t.V, t.c)),
    ("tied_autoencoder", {}, lambda t: F.linear(F.linear(t.x, t.W, t.b).sigmoid(), t.W.T, t.c)),
    ("swiglu", {}, lambda t: F.linear(F.silu(F.linear(t.x, t.W)) * F.linear(t.x, t.V), t.U)),
    ("layer_norm", {}, lambda t: F.layer_norm(t.x, [6], t.w, t.b)),
    ("layer_norm", {"over": 2, "affine": False, "eps": 0.1}, lambda t: F.layer_norm(t.x, [8, 6], eps=0.1)),
    ("rms_norm", {}, lambda t: F.rms_norm(t.x, [6], t.w, 1e-5)),
    *(
        ("batch_norm", {"axes": axes}, lambda t: F.batch_norm(t.x, None, None, t.w, t.b, True))
        for axes in (1, 2, 3)
    ),
    ("attention", {}, lambda t: F.scaled_dot_product_attention(t.Q, t.K, t.V)),
    ("causal_attention", {}, lambda t: F.scaled_dot_product_attention(t.Q, t.K, t.V, is_causal=True)),
    ("multi_head_attention", HEADS, self_attention),
    ("multi_head_attention", {"causal": True, "bias": True, **HEADS}, lambda t: self_attention(t, True)),
    ("transformer_block", HEADS, transformer),
    (
        "transformer_block",
        {"causal": True, "norm_first": False, "activation": "relu", **HEADS},
        lambda t: transformer(t, True, False, "relu"),
    ),
    ("conv1d", {}, lambda t: F.conv1d(t.x, t.w, t.b)),
    ("conv1d", {"stride": 2, "padding": 2, "bias": False}, lambda t: F.conv1d(t.x, t.w, None, 2, 2)),
    ("conv2d", {}, lambda t: F.conv2d(t.x, t.w, t.b)),
    ("conv2d", {"stride": 2, "padding": 1}, lambda t: F.conv2d(t.x, t.w, t.b, 2, 1)),
    ("conv2d", WINDOWS, lambda t: F.conv2d(t.x, t.w, t.b, **WINDOWS)),
    ("max_pool1d", {"kernel": 3}, lambda t: F.max_pool1d(t.x, 3)),
    ("max_pool2d", {}, lambda t: F.max_pool2d(t.x, 2)),
    ("max_pool2d", {"kernel": 3, "stride": 2, "padding": 1}, lambda t: F.max_pool2d(t.x, 3, 2, 1)),
    ("avg_pool1d", {"kernel": 3, "stride": 1, "padding": 1}, lambda t: F.avg_pool1d(t.x, 3, 1, 1)),
    ("avg_pool2d", {"kernel": (2, 3)}, lambda t: F.avg_pool2d(t.x, (2, 3))),
    ("rnn_cell", {}, lambda t: recurrent(cell(nn.RNNCell), t, "", t.h_prev)),
    ("gru_cell", {}, lambda t: recurrent(cell(nn.GRUCell), t, "rzn", t.h_prev)),
    ("lstm_cell", {}, lambda t: torch.cat(recurrent(cell(nn.LSTMCell), t, "ifgo", (t.h_prev, t.c_prev)), 1)),
    ("rnn", {}, lambda t: recurrent(sequence(nn.RNN), t, "")[0]),
    ("gru", {}, lambda t: recurrent(sequence(nn.GRU), t, "rzn")[0]),
    ("lstm", {}, lambda t: recurrent(sequence(nn.LSTM), t, "ifgo")[0]),
    ("lstm", {"last": True}, lambda t: recurrent(sequence(nn.LSTM), t, "ifgo")[0][:, -1]),
    ("squared_error", {}, lambda t: F.mse_loss(t.z, t.y, reduction="sum")),
    ("huber", {"delta": 0.7}, lambda t: F.huber_loss(t.z, t.y, reduction="sum", delta=0.7)),
    ("cross_entropy", {"reduction": "mean"}, lambda t: F.cross_entropy(t.z, t.y)),
    ("binary_cross_entropy", {}, lambda t: F.binary_cross_entropy_with_logits(t.z, t.y, reduction="sum")),
    ("focal", {"gamma": 1.5}, lambda t: F.cross_entropy(t.z, t.y * (1 - t.z.softmax(-1)) ** 1.5, reduction="sum")),
    ("binary_focal", {}, binary_focal),
    ("kl_divergence", {}, lambda t: F.kl_div(t.z.log_softmax(-1), t.y, reduction="sum")),
    ("gaussian_nll", {}, lambda t: F.gaussian_nll_loss(t.mu, t.y, t.v, full=True, reduction="sum")),
    ("info_nce", {}, lambda t: info_nce(F.normalize(t.Q, dim=-1), F.normalize(t.K, dim=-1))),
    ("info_nce", {"normalise": False}, lambda t: info_nce(t.Q, t.K)),
    ("vae", {}, vae),
    (
        "multivariate_gaussian",
        {},
        lambda t: -torch.distributions.MultivariateNormal(t.mu, t.Sigma).log_prob(t.x).sum(),
    ),
    ("least_squares", {}, lambda t: torch.linalg.lstsq(t.X, t.y, driver="gels").solution),
    ("ridge", {"l2": 4}, ridge),
    ("eikonal", {}, lambda t: ((field(t, torch.func.grad).norm(dim=1) - 1) ** 2).sum()),
    ("poisson", {}, lambda t: ((torch.einsum("nii->n", field(t, torch.func.hessian)) - t.s) ** 2).sum()),
]  # fmt: skip


def draw(name, model, random):
    """Arrays for all inputs and parameters, within the entry's domain."""
    arrays = {}
    for tensor in (*model.system.params, *model.system.inputs):
        shape = [int(evaluate_size(size, SIZES)) for size in tensor.shape]
        arrays[tensor.name] = random.normal(size=[SAMPLES] * tensor.per_sample + shape) / 2
    if "token" in arrays:
        arrays["token"] = random.integers(5, size=arrays["token"].shape)
    if model.spec.predict == "argmax":
        arrays["y"] = random.dirichlet(np.ones(SIZES["K"]), SAMPLES)
    elif model.spec.predict == "threshold":
        arrays["y"] = 1.0 * (arrays["y"] > 0)
    elif name == "gaussian_nll":
        arrays["v"] = np.exp(arrays["v"])
    elif name == "multivariate_gaussian":
        arrays["Sigma"] = arrays["Sigma"] @ arrays["Sigma"].T + np.eye(SIZES["D"])
    return arrays


def assert_agrees(model, arrays, theirs, skip=("token", "y")):
    wrt = [name for name in arrays if name not in skip]
    tensors = {name: torch.tensor(a, requires_grad=name in wrt) for name, a in arrays.items()}
    expected = theirs(SimpleNamespace(**tensors))
    inputs = {name: arrays[name] for name in model.spec.inputs}
    f = model.compile(wrt=wrt)
    if model.spec.loss:
        found, gradients = f.loss_and_grad(arrays, **inputs)
        expected.backward()
    else:
        found = f.forward(arrays, **inputs)
        upstream = np.random.default_rng(1).normal(size=found.shape)
        gradients = f.grad(arrays, **inputs, upstream=upstream)
        expected.backward(torch.tensor(upstream))
    assert found.shape == expected.shape
    assert_allclose(found, expected.detach(), rtol=1e-10, atol=1e-12)
    for name in wrt:
        assert_allclose(gradients[name], tensors[name].grad, rtol=1e-10, atol=1e-11, err_msg=name)


@pytest.mark.parametrize(("name", "options", "theirs"), CASES, ids=[case[0] for case in CASES])
def test_entry_agrees_with_pytorch(name, options, theirs):
    model = catalogue.get(name, **options)
    assert_agrees(model, draw(name, model, np.random.default_rng(0)), theirs)


def test_every_entry_is_compared():
    assert {case[0] for case in CASES} == set(catalogue.summaries())


def test_kl_divergence_takes_targets_of_zero():
    loss, gradients = (
        catalogue.get("kl_divergence").compile(wrt="z").loss_and_grad({}, [0.0, 0.0], [1.0, 0.0])
    )
    assert loss == pytest.approx(math.log(2))
    assert_allclose(gradients["z"], [-0.5, 0.5])


@pytest.mark.parametrize("name", catalogue.summaries())
def test_entry_is_a_model_file_without_gradients(name):
    text = catalogue.model_file(name)
    assert parse_model(text) == catalogue.get(name).spec
    assert "grad(" not in text


def test_names_are_forgiving():
    assert catalogue.get("LayerNorm").spec == catalogue.get("layer-norm").spec


def test_sizes_can_be_fixed_or_renamed():
    model = catalogue.get("attention", D=4, L="T", F="K")
    assert model.spec.inputs == {"Q": "T 4", "K": "T 4", "V": "T K"}
    assert catalogue.options("conv1d") == {"stride": 1, "padding": 0, "dilation": 1, "bias": True}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("layernrom", {}, "Did you mean 'layer_norm'"),
        ("conv2d", {"strides": 2}, "Did you mean 'stride'"),
        ("conv2d", {"stride": 0}, "stride must be a whole number from 1"),
        ("conv2d", {"stride": (1, 2, 3)}, "one number, or 2"),
        ("conv2d", {"padding": "1)\nz = (x"}, "padding must be"),
        ("conv1d", {"T": 2, "K": 3}, "kernel larger"),
        ("max_pool2d", {"padding": 2}, "less than kernel"),
        ("layer_norm", {"eps": "small"}, "eps must be"),
        ("layer_norm", {"D": -1}, "D must be"),
        ("attention", {"causal": 1}, "True or False"),
        ("dropout", {"rate": 1}, "below 1"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(symnn.SymnnError, match=message):
        catalogue.get(name, **options)


class TestChain:
    @staticmethod
    def arrays(model, sizes, **inputs):
        random = np.random.default_rng(0)
        params = model.init(**sizes)
        return {name: a + random.normal(size=a.shape) / 4 for name, a in params.items()} | inputs

    def test_a_convolutional_classifier(self):
        convolution = catalogue.get("conv2d", stride=2, padding=1, U=3, V=3)
        layers = convolution, "batch_norm", "relu", "max_pool2d", "flatten", "dense"
        model = catalogue.chain(*layers, "cross_entropy")
        x, y = np.random.default_rng(0).normal(size=(4, 2, 9, 8)), np.array([0, 2, 1, 2])

        def theirs(t):
            a = F.batch_norm(F.conv2d(t.x, t.w1, t.b1, 2, 1), None, None, t.w2, t.b2, True).relu()
            z = F.linear(F.max_pool2d(a, 2).flatten(1), t.W6, t.b6)
            return F.cross_entropy(z, t.y, reduction="sum")

        sizes = dict(C1=2, H1=9, W1=8, O1=3, K6=3)
        assert_agrees(model, self.arrays(model, sizes, x=x, y=y), theirs)

    def test_layers_and_a_loss_act_on_each_position(self):
        model = catalogue.chain(
            "embedding", "rnn", "layer_norm", "swiglu", "dense", "cross_entropy"
        )
        token, y = np.random.default_rng(0).integers(5, size=(2, 3, 6))

        def theirs(t):
            cell = SimpleNamespace(x=F.embedding(t.token, t.W1), W=t.W2, U=t.U2, b=t.b2)
            n = F.layer_norm(recurrent(sequence(nn.RNN), cell, "")[0], [7], t.w3, t.b3)
            h = F.linear(F.silu(F.linear(n, t.W4)) * F.linear(n, t.V4), t.U4)
            return F.cross_entropy(F.linear(h, t.W5, t.b5).mT, t.y, reduction="sum")

        sizes = dict(V1=5, D1=4, H2=7, H4=3, K5=5)
        assert_agrees(model, self.arrays(model, sizes, token=token, y=y), theirs)

    def test_own_models_keep_their_constants_functions_and_indices(self):
        def own(scale):
            equations = "f(u) = c * u / D\nk[i] = f(x[i]) * b[i] + sum(x[b], b)"
            return symnn.Model(equations, {"x": "D"}, {"b": "D"}, constants={"c": scale})

        first = symnn.mlp([3, "i"], output_activation="tanh", l2=1)
        model = catalogue.chain(first, own(2), own(3), "u^2", symnn.mlp(["I", 2], l2=0.5))
        x, y = np.random.default_rng(0).normal(size=(4, 3)), np.ones((4, 2))

        def theirs(t):
            a = F.linear(t.x, t.W1_1, t.b1_1).tanh()
            for scale, b in ((2, t.b2), (3, t.b3)):
                a = scale * a / 5 * b + a.sum(1, keepdim=True)
            return ((F.linear(a**2, t.W1_5, t.b1_5) - t.y) ** 2).sum() + (t.W1_5**2).sum() / 4

        assert list(model.spec.inputs) == ["x", "y"]
        assert_agrees(model, self.arrays(model, {"i1": 5}, x=x, y=y), theirs)

    def test_a_later_layer_fixes_an_earlier_size(self):
        model = catalogue.chain("dense", "relu", catalogue.get("layer_norm", D=8))
        assert model.spec.params["W1"] == "8 I1"

    @pytest.mark.parametrize(
        ("layers", "message"),
        [
            ((), "at least one layer"),
            ((["dense"],), r"chain\(\*layers\)"),
            (("dense", "dnese"), "Did you mean 'dense'"),
            (("dense", "conv2d"), "layer 2 takes .* more axes"),
            (("conv2d", "rnn"), "uses initial"),
            ((symnn.mlp([2, 3]), symnn.mlp([4, 1])), r"layer 2 takes \(4\), but is given \(3\)"),
        ],
    )
    def test_bad_chains(self, layers, message):
        with pytest.raises(symnn.SymnnError, match=message):
            catalogue.chain(*layers)
