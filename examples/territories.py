"""Divide generated delivery addresses among 12 drivers, so that each has the same workload."""

import numpy as np

from ckmeans import KMeans, KMeansConstrained

rng = np.random.default_rng(0)
districts = np.array([[48.86, 2.35], [48.90, 2.25], [48.80, 2.45]])  # latitude, longitude
addresses = np.repeat(districts, [3000, 1200, 600], axis=0) + rng.normal(0, 0.02, (4800, 2))

sizes = np.bincount(KMeans(12, metric="haversine", random_state=0).fit_predict(addresses))
print(f"without limits: {sizes.min()} to {sizes.max()} addresses each")

model = KMeansConstrained(12, size_min=400, size_max=400, metric="haversine", random_state=0)
sizes = np.bincount(model.fit_predict(addresses))
print(f"with limits: {sizes.min()} to {sizes.max()} addresses each")

minutes = rng.uniform(1, 15, len(addresses))  # spent at each address
workload = minutes.sum() / 12
model.set_params(size_min=workload, size_max=workload).fit(addresses, sample_weight=minutes)
hours = model.summary().sizes / 60
print(f"by workload: {hours.min():.1f} to {hours.max():.1f} hours each")
print(f"a new address goes to driver {model.predict([[48.87, 2.30]])[0]}")
