"""The built-in metrics, by the name that the `metric` parameter and saved models use."""

from ckmeans._metrics.base import DistanceMetric
from ckmeans._metrics.euclidean import EUCLIDEAN, Cosine, Haversine
from ckmeans._metrics.generic import Manhattan
from ckmeans._metrics.masked import NanEuclidean

METRICS: dict[str, DistanceMetric] = {
    metric.name: metric
    for metric in (EUCLIDEAN, Manhattan(), Cosine(), Haversine(), NanEuclidean())
}
