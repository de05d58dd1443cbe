"""Implicit representation: a SIREN maps a pixel's position to its brightness."""

import numpy as np
from sklearn.datasets import load_sample_image

import symnn

photo = load_sample_image("china.jpg").mean(axis=2)[:384, 100:484] / 255
image = photo.reshape(64, 6, 64, 6).mean(axis=(1, 3), dtype=np.float32)
side = np.linspace(-1, 1, 64, dtype=np.float32)
positions = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)

model = symnn.mlp([2, 64, 64, 64, 1], task="implicit")
result = symnn.fit(model, positions, image.ravel(), seed=0)

drawn = model.compile().predict(result.params, positions).reshape(image.shape)
psnr = -10 * np.log10(np.mean((drawn - image) ** 2))
print(f"peak signal-to-noise ratio: {psnr:.1f} dB")
