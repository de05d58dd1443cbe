"""Regression: a tanh network learns a sine wave from noisy samples."""

import numpy as np

import symnn

random = np.random.default_rng(0)
x = random.uniform(-3, 3, size=(300, 1))
y = np.sin(2 * x) + random.normal(scale=0.1, size=x.shape)

model = symnn.mlp([1, 16, 1], activation="tanh")
result = symnn.fit(model, x, y, seed=0)

grid = np.linspace(-3, 3, 200)[:, None]
error = np.sqrt(np.mean((model.compile().predict(result.params, grid) - np.sin(2 * grid)) ** 2))
print(f"root-mean-square distance from the true curve: {error:.3f}")
