"""Three Gaussian clusters of 100 points each, and the summary of the fit."""

import numpy as np

from ckmeans import KMeans

rng = np.random.default_rng(42)
points = np.vstack([rng.normal(center, 1, (100, 2)) for center in [(2, 2), (8, 8), (2, 8)]])

model = KMeans(3, random_state=0).fit(points)
print(model.summary())
print(f"inertia {model.inertia_:.2f} after {model.n_iter_} iterations")
print("(7, 9) belongs to cluster", model.predict([[7, 9]])[0])
