"""Seven points in two clusters: small enough to check by hand."""

import numpy as np

from ckmeans import KMeans

points = np.array([[1, 1], [1.5, 2], [3, 4], [5, 7], [3.5, 5], [4.5, 5], [3.5, 4.5]])

model = KMeans(2, random_state=0).fit(points)
for cluster, center in enumerate(model.cluster_centers_):
    print(f"center {center.round(2).tolist()}: {points[model.labels_ == cluster].tolist()}")
