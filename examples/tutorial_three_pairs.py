"""Six points in three pairs, from a plain list, with each point's distance from its center."""

from ckmeans import KMeans

points = [[1, 1], [2, 1], [4, 3], [5, 4], [8, 8], [9, 8]]

model = KMeans(3, random_state=0).fit(points)
for point, cluster, distances in zip(points, model.labels_, model.transform(points), strict=True):
    center = model.cluster_centers_[cluster].tolist()
    print(f"{point} is {distances[cluster]:.2f} from center {center}")
