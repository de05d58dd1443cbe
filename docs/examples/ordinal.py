"""Ordinal regression: which of five rings a point lies in, with CORAL's shared weights."""

import numpy as np

import symnn

points = np.random.default_rng(0).normal(size=(2000, 2))
ranks = np.digitize(np.linalg.norm(points, axis=1), [0.6, 1.0, 1.4, 1.8])

model = symnn.mlp([2, 16, 5], task="ordinal")
result = symnn.fit(model, points[:1500], ranks[:1500], seed=0)

error = np.abs(model.compile().predict(result.params, points[1500:]) - ranks[1500:]).mean()
print(f"mean error on held-out points: {error:.3f} ranks")
