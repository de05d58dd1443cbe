"""Binary classification: XNOR, which no network without a hidden layer can learn."""

import numpy as np

import symnn

x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
y = np.array([1, 0, 0, 1])

model = symnn.mlp([2, 4, 1], activation="sigmoid", task="binary", notation="theta")
result = symnn.fit(model, x, y, seed=0)

predicted = model.compile().predict(result.params, x)
print(f"predicted {predicted} for the targets {y}")
