"""Fast k-means with exactly the labels of the reference loops."""

from importlib import import_module
from typing import TYPE_CHECKING

from ckmeans._api.legacy_pickles import register_legacy_names
from ckmeans._api.public import _create_instance as _create_instance
from ckmeans._data.threads import register_thread_controller

# Each name loads on first use, since the estimators import scikit-learn if it is installed.
lazy from ckmeans._api.batch import BatchResult, fit_batch, predict_batch
lazy from ckmeans._api.bisecting import BisectingKMeans
lazy from ckmeans._api.constrained import KMeansConstrained
lazy from ckmeans._api.index import CenterIndex
lazy from ckmeans._api.kmeans import KMeans, k_means
lazy from ckmeans._api.loading import load
lazy from ckmeans._api.metric import Metric
lazy from ckmeans._api.minibatch import MiniBatchKMeans
lazy from ckmeans._api.prototypes import KPrototypes
lazy from ckmeans._api.quantize import quantize
lazy from ckmeans._api.seeding import kmeans_plusplus
lazy from ckmeans._api.selection import Selection, select_k
lazy from ckmeans._api.silhouette import silhouette_samples, silhouette_score
lazy from ckmeans._api.summary import Summary
lazy from ckmeans._api.table_model import TableModel

register_legacy_names()
register_thread_controller()
del register_legacy_names, register_thread_controller

if not TYPE_CHECKING:
    # A lazy import would be listed by `dir`, so `help(ckmeans)` would need Matplotlib.
    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module("ckmeans.plot")
        raise AttributeError(f"module 'ckmeans' has no attribute {name!r}")


__all__ = [
    "BatchResult",
    "BisectingKMeans",
    "CenterIndex",
    "KMeans",
    "KMeansConstrained",
    "KPrototypes",
    "Metric",
    "MiniBatchKMeans",
    "Selection",
    "Summary",
    "TableModel",
    "fit_batch",
    "k_means",
    "kmeans_plusplus",
    "load",
    "predict_batch",
    "quantize",
    "select_k",
    "silhouette_samples",
    "silhouette_score",
]
__version__ = "0.2.0"
