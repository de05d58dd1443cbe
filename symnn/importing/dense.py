"""Makes a stack of dense layers into an `mlp`, with its weights under that notation's names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..equations.spec import Spec
from ..networks.initial import Array
from ..networks.mlp import mlp_spec
from ..networks.options import refuse_unknown

# The options that do not change what a network computes.
_FREE_OPTIONS = ("notation", "reduction", "l2", "loss", "soft_ranks")


def dense_network(
    layers: Sequence[tuple[Array, Array | None]], options: Mapping[str, Any], **fixed: Any
) -> tuple[Spec, dict[str, Array]]:
    """The network of these weights (out x in) and biases. `options` are the user's."""
    refuse_unknown("option", options, _FREE_OPTIONS)
    sizes = [layers[0][0].shape[1], *(len(weight) for weight, _ in layers)]
    spec = mlp_spec(sizes, bias=layers[0][1] is not None, **fixed, **options)
    assert spec.mlp is not None
    params = {}
    for names, (weight, bias) in zip(spec.mlp["layers"], layers, strict=True):
        columns = [weight] if bias is None or not names["bias_unit"] else [bias, weight]
        params[names["weight"]] = np.ascontiguousarray(np.column_stack(columns))
        if names["bias"]:
            params[names["bias"]] = np.array(bias)
    return spec, params
