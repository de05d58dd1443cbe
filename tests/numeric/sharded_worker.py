"""One of two JAX processes. It holds half of the samples, and saves the gradient of them all."""

import pickle
import sys
from pathlib import Path

import jax
import numpy as np

import symnn


def main(address, folder, rank):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    f = symnn.load(folder / "model.toml").compile("jax")
    params = dict(np.load(folder / "arrays.npz"))
    halves = [np.split(params.pop(name), 2)[rank] for name in ("x", "labels")]
    results = []
    for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
        sharding = jax.NamedSharding(jax.make_mesh((2,), ("samples",), (kind,)), jax.P("samples"))
        x, labels = (jax.make_array_from_process_local_data(sharding, half) for half in halves)
        assert not x.is_fully_addressable
        assert f.forward(params, x).sharding.is_equivalent_to(sharding, 2)
        results += [call(params, x, labels) for call in (f.loss_and_grad, jax.jit(f.loss_and_grad))]
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(jax.device_get(results)))
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
