"""Multi-label classification: which of three overlapping discs hold a point."""

import numpy as np

import symnn

points = np.random.default_rng(0).normal(size=(2000, 2))
centres = np.array([[0.0, 0.6], [-0.6, -0.4], [0.6, -0.4]])
inside = np.linalg.norm(points[:, None] - centres, axis=-1) < 1

model = symnn.mlp([2, 24, 3], activation="tanh", task="multilabel")
result = symnn.fit(model, points[:1500], inside[:1500], seed=0)

accuracy = (model.compile().predict(result.params, points[1500:]) == inside[1500:]).all(1).mean()
print(f"held-out points with all three labels right: {accuracy:.1%}")
