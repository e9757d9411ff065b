"""Compress vectors with the extension in this directory. docs/cython.md says how to build it."""

import numpy as np
import quantizer

from ckmeans import KMeans, Metric

vectors = np.random.default_rng(0).normal(size=(20_000, 32)).astype(np.float32)
parts = np.stack(np.split(vectors, 4, axis=1))

for part, codebook in zip(parts, quantizer.train(parts, 64), strict=True):
    model = KMeans(64, init=part[:64], max_iter=25, tol=0).fit(part)
    is_equal = (quantizer.encode(part, codebook) == model.labels_).all()
    loss = quantizer.compute_squared_error(part, codebook) / np.square(part).sum()
    print(f"{loss:.0%} of the variance lost; the codes equal the estimator's labels: {is_equal}")

# A compiled distance, which the estimator calls without Python overhead.
centers = np.array([[0.0, 0.0], [9.0, 4.0]])
model = KMeans(2, metric=Metric(quantizer.chebyshev), init=centers).fit(centers)
print("Chebyshev distances from (4, 4):", model.transform([[4, 4]])[0].tolist())
