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
from tests.networks.torch_twins import TWINS, F, torch

SAMPLES = 3
SIZES = dict(zip("ABCDFHIKLMOTUVW", (2, 5, 2, 6, 5, 7, 4, 3, 4, 9, 4, 8, 3, 2, 9), strict=True))
FIXED_SIZES = {
    "embedding": {"V": 5},
    "multi_head_attention": {"H": 3},
    "transformer_block": {"H": 3},
}
VARIANTS = [
    ("activation", {"activation": "mish", "axes": 2}),
    ("softmax", {"log": True, "axes": 2}),
    ("dropout", {"rate": 0.2}),
    ("layer_norm", {"over": 2, "affine": False, "eps": 0.1}),
    ("batch_norm", {"axes": 2}),
    ("batch_norm", {"axes": 3}),
    ("multi_head_attention", {"causal": True, "bias": True}),
    ("transformer_block", {"causal": True, "norm_first": False, "activation": "relu"}),
    ("conv1d", {"stride": 2, "padding": 2, "bias": False}),
    ("conv2d", {"stride": 2, "padding": 1}),
    ("conv2d", {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1)}),
    ("max_pool1d", {"kernel": 3, "dilation": 2}),
    ("max_pool2d", {"kernel": 3, "stride": 2, "padding": 1}),
    ("avg_pool1d", {"kernel": 3, "stride": 1, "padding": 1}),
    ("avg_pool2d", {"kernel": (2, 3)}),
    ("lstm", {"last": True}),
    ("huber", {"delta": 0.7}),
    ("cross_entropy", {"reduction": "mean"}),
    ("focal", {"gamma": 1.5}),
    ("info_nce", {"normalise": False}),
    ("ridge", {"l2": 4}),
]
CASES = [*((name, {}) for name in catalogue.summaries()), *VARIANTS]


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


def assert_agrees(model, arrays, theirs):
    wrt = [name for name in arrays if name not in ("token", "y")]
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


@pytest.mark.parametrize(("name", "options"), CASES, ids=[name for name, _ in CASES])
def test_entry_agrees_with_pytorch(name, options):
    model = catalogue.get(name, **options, **FIXED_SIZES.get(name, {}))
    arrays = draw(name, model, np.random.default_rng(0))
    assert_agrees(model, arrays, lambda t: TWINS[name](t, **options))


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

        sizes = {"C1": 2, "H1": 9, "W1": 8, "O1": 3, "K6": 3}
        assert_agrees(model, self.arrays(model, sizes, x=x, y=y), theirs)

    def test_layers_and_a_loss_act_on_each_position(self):
        model = catalogue.chain(
            "embedding", "rnn", "layer_norm", "swiglu", "dense", "cross_entropy"
        )
        token, y = np.random.default_rng(0).integers(5, size=(2, 3, 6))

        def theirs(t):
            cell = SimpleNamespace(x=F.embedding(t.token, t.W1), W=t.W2, U=t.U2, b=t.b2)
            n = F.layer_norm(TWINS["rnn"](cell), [7], t.w3, t.b3)
            h = F.linear(F.silu(F.linear(n, t.W4)) * F.linear(n, t.V4), t.U4)
            return F.cross_entropy(F.linear(h, t.W5, t.b5).mT, t.y, reduction="sum")

        sizes = {"V1": 5, "D1": 4, "H2": 7, "H4": 3, "K5": 5}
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
