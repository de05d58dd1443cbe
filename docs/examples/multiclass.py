"""Multi-class classification: scikit-learn's 8 x 8 digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import symnn

pixels, labels = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(pixels / 16, labels, random_state=0)

model = symnn.mlp([64, 64, 10], task="multiclass", reduction="mean", l2=0.1)
result = symnn.fit(model, x, y, seed=0)

accuracy = (model.compile().predict(result.params, x_test) == y_test).mean()
print(f"accuracy on held-out digits: {accuracy:.1%}")
