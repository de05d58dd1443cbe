import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symnn
from tests.support import need_module

torch = need_module("torch")
nn = torch.nn


def network(*layers):
    """A module in float64 whose every array is random, statistics included."""
    torch.manual_seed(0)
    module = nn.Sequential(*layers).double().eval()
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.2 if name.endswith("_var") else -0.8, 0.8)
    return module


def samples(*shape):
    return 2 * np.random.default_rng(0).normal(size=(5, *shape))


def assert_same_output(module, x, after=lambda output: output, **options):
    model, params = symnn.from_torch(module, **options)
    expected = after(module(torch.tensor(x))).detach().numpy()
    found = model.compile().forward(params, x)
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    assert params.keys() == model.spec.params.keys()
    return model, params


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(), nn.Sigmoid(), nn.Tanh(), nn.SiLU(), nn.Mish(), nn.GELU(), nn.GELU("tanh")),
        *(nn.Softplus(), nn.Softplus(2, 1), nn.LeakyReLU(0.2), nn.LeakyReLU(-1e-5), nn.ELU(0.5)),
        *(nn.CELU(0.5), nn.SELU(), nn.ReLU6(), nn.Hardtanh(-2, 0.5), nn.Hardsigmoid()),
        *(nn.Hardswish(), nn.Softsign(), nn.LogSigmoid(), nn.Tanhshrink(), nn.Identity()),
    ],
    ids=str,
)
def test_activations(activation):
    model, _ = assert_same_output(network(nn.Linear(3, 9), activation, nn.Linear(9, 2)), samples(3))
    assert list(model.spec.params) == ["W1", "b1", "W2", "b2"]


@pytest.mark.parametrize("plain", [True, False], ids=["mlp", "chain"])
@pytest.mark.parametrize(
    ("closing", "outputs", "task", "after"),
    [
        ([], 3, "multiclass", lambda z: z.softmax(-1)),
        ([nn.Softmax(1)], 3, "multiclass", lambda p: p),
        ([nn.Softmax(-1)], 3, None, lambda p: p),
        ([nn.LogSoftmax(-1)], 3, "multiclass", torch.exp),
        ([nn.Tanh()], 3, "multiclass", lambda z: z.softmax(-1)),
        ([nn.Softmax(-1)], 3, "regression", lambda p: p),
        ([], 1, "binary", torch.sigmoid),
        ([nn.Sigmoid()], 1, "binary", lambda p: p),
        ([nn.Sigmoid()], 3, "multilabel", lambda p: p),
        ([nn.Sigmoid()], 3, None, lambda p: p),
        ([], 3, "ordinal", torch.sigmoid),
    ],
)
def test_a_closing_function_is_applied_once(closing, outputs, task, after, plain):
    middle = nn.Dropout() if plain else nn.LayerNorm(4)
    module = network(nn.Linear(2, 4), middle, nn.Linear(4, outputs), *closing)
    assert_same_output(module, samples(2), after, task=task)


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([nn.ReLU(), nn.Sequential(nn.Linear(3, 4, bias=False), nn.Linear(4, 2))], (3,)),
        ([nn.Linear(3, 4), nn.BatchNorm1d(4), nn.RMSNorm(4), nn.Flatten(), nn.Tanh()], (3,)),
        ([nn.Flatten(), nn.Linear(24, 3)], (2, 3, 4)),
        ([nn.LayerNorm((3, 4), bias=False), nn.Linear(4, 2)], (3, 4)),
        ([nn.Conv1d(2, 3, 4, padding="same"), nn.BatchNorm1d(3), nn.AvgPool1d(2)], (2, 9)),
        ([nn.Conv1d(2, 3, 2, stride=2, dilation=2), nn.MaxPool1d(2, 1), nn.Flatten()], (2, 9)),
        (
            [
                *(nn.Conv2d(2, 3, (3, 2), padding=(1, 0)), nn.BatchNorm2d(3), nn.ReLU()),
                *(nn.MaxPool2d(3, 2, 1), nn.Conv2d(3, 2, 2), nn.AvgPool2d(2, 1), nn.Dropout2d()),
                *(nn.Flatten(), nn.Linear(8, 4), nn.LayerNorm(4), nn.Linear(4, 2)),
            ],
            (2, 8, 9),
        ),
        ([nn.Linear(3, 6), nn.TransformerEncoderLayer(6, 2, 5, batch_first=True)], (4, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_catalogue_layers(layers, shape):
    module = network(*layers)
    assert_same_output(module, samples(*shape))
    assert_same_output(module, samples(*shape), input_shape=shape)


def test_a_transformer_on_tokens():
    block = nn.TransformerEncoderLayer(6, 3, 5, 0, "gelu", 0.1, True, True, False)
    tokens = np.random.default_rng(0).integers(7, size=(2, 4))
    module = network(nn.Embedding(7, 6), block, nn.Linear(6, 7), nn.Softmax(-1))
    assert_same_output(module, tokens)


def test_batch_norm_in_training_mode_uses_the_batch():
    assert_same_output(network(nn.Linear(3, 4), nn.BatchNorm1d(4)).train(), samples(3))


def test_a_layer_used_twice_shares_its_weights():
    layer = nn.Linear(3, 3)
    module, x = network(layer, nn.Tanh(), layer), samples(3)
    model, params = assert_same_output(module, x)
    (module(torch.tensor(x)) ** 2).sum().backward()
    gradients = model.compile().grad(params, x, np.zeros_like(x))
    assert list(gradients) == ["W1", "b1"]
    assert_allclose(gradients["W1"], layer.weight.grad, rtol=1e-10)


@pytest.mark.parametrize("notation", ["standard", "theta", "units"])
def test_weights_are_copies_of_the_same_type(notation):
    module = network(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    assert_same_output(module, samples(3), notation=notation)
    before = module.float()[0].weight.detach().clone()
    for array in symnn.from_torch(module, notation=notation)[1].values():
        assert array.dtype == np.float32
        array[...] = 0
    assert_array_equal(module[0].weight.detach(), before)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(lambda module, inputs, output: -output)
    return layer


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LSTM(2, 2), r"layer 1 \(LSTM\) is not supported"),
        (nn.Sequential(nn.PReLU()), r"layer 1.0 \(PReLU\)"),
        (Doubled(2, 2), "Doubled"),
        (hooked(), "hook"),
        (nn.Dropout(), r"Dropout.*module.eval\(\)"),
        (nn.Softmax(0), "dim=0"),
        (nn.Conv2d(2, 2, 1, groups=2), "groups=2"),
        (nn.Conv1d(2, 2, 3, padding=1, padding_mode="reflect"), "padding_mode='reflect'"),
        (nn.MaxPool2d(2, ceil_mode=True), "ceil_mode=True"),
        (nn.AvgPool2d(2, padding=1, count_include_pad=False), "count_include_pad"),
        (nn.Flatten(0), "start_dim=0"),
        (nn.TransformerEncoderLayer(2, 1, dropout=0), "batch_first=False"),
        (nn.Linear(3, 2), r"layer 1 \(Linear\).*sizes agree"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(layer, message):
    with pytest.raises(symnn.SymnnError, match=message):
        symnn.from_torch(nn.Sequential(nn.Linear(2, 2), layer))


def test_bad_arguments():
    with pytest.raises(symnn.ArgumentError, match="takes an nn.Sequential"):
        symnn.from_torch({"0.weight": torch.ones(2, 2)})
    with pytest.raises(symnn.ArgumentError, match="ends in a sigmoid"):
        symnn.from_torch(nn.Sequential(nn.Linear(2, 2), nn.Sigmoid()), task="multiclass")
    with pytest.raises(symnn.ArgumentError, match="no layer"):
        symnn.from_torch(nn.Sequential())
    with pytest.raises(symnn.ArgumentError, match="unknown option 'activation'"):
        symnn.from_torch(nn.Linear(2, 2), activation="tanh")
