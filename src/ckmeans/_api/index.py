"""The public `CenterIndex`."""

from contextlib import suppress
from typing import Any, cast

import numpy as np

from ckmeans._api.base import BaseKMeans, get_fitted_model, set_model_without_rows
from ckmeans._api.public import pickle_by_public_name
from ckmeans._core.data import OutOfRangeError
from ckmeans._data.dense import is_memory_map
from ckmeans._data.row_block import RowBlock
from ckmeans._data.source import open_source
from ckmeans._data.threads import create_thread_pool
from ckmeans._model.nearest import CenterSearch, check_n_nearest
from ckmeans._types import Floats, Labels


@pickle_by_public_name
class CenterIndex:
    """An immutable copy of a model's centers, prepared once for repeated searches.

    `CenterIndex(model)` is `model.build_index()`. Any number of threads may use it at once. Its
    results equal those of the model's methods of the same names, at the time of its creation.
    """

    def __init__(self, model: BaseKMeans) -> None:
        # A private estimator, with only what its checks of the input and its pickle need.
        self._model, self._estimator = get_fitted_model(model), object.__new__(type(model))
        if self._model.metric.name == "prototypes":
            raise TypeError("KPrototypes has no index, since its X is not numeric. Use predict.")
        self._estimator.n_threads = model.n_threads
        names = getattr(model, "feature_names_in_", None)
        set_model_without_rows(self._estimator, self._model, names)
        self._search = CenterSearch(self._model, is_reused=True)
        metric, centers = self._model.metric, self._model.clusters.centers
        if metric.is_squared_euclidean:
            centers = metric.embed_centers(centers)
            rows = RowBlock(centers, None, create_thread_pool(model.n_threads, centers.size))
            self._prepared = self._search.prepare_centers(rows, centers)

    def __getstate__(self) -> BaseKMeans:
        return self._estimator

    def __setstate__(self, estimator: BaseKMeans) -> None:
        CenterIndex.__init__(self, estimator)

    def __repr__(self) -> str:
        n_clusters, n_features = self._model.clusters.centers.shape
        return f"CenterIndex({n_clusters=}, {n_features=}, metric={self._model.metric.name!r})"

    def _wrap_rows(self, X: Any) -> Any:
        """Return a few rows that need no checks or conversion as a block, and otherwise None."""
        if not (self._estimator._is_zero_copy and type(X) is np.ndarray):
            return None
        if X.base is not None:
            is_memory_map(X)  # raises if the file is truncated
        return self._prepared.wrap_rows(X)

    def predict(self, X: Any) -> Labels:
        """Return the index of each row's nearest center, as `KMeans.predict` does."""
        if (rows := self._wrap_rows(X)) is not None:
            with suppress(OutOfRangeError):  # the general path finds the cell to report
                return self._prepared.assign_labels(rows)
        source = open_source(X)
        self._estimator._check_input(self._model, X, source)
        return cast(Labels, self._search.predict(source, self._estimator.n_threads))

    def find_nearest_centers(self, X: Any, n_nearest: int = 1) -> tuple[Floats, Labels]:
        """Return each row's distances and center indices, as `KMeans.find_nearest_centers` does."""
        count = check_n_nearest(n_nearest, self._model)
        if (rows := self._wrap_rows(X)) is not None:
            with suppress(OutOfRangeError):
                distances, indices = self._prepared.find_nearest(rows, count)
                np.sqrt(distances, distances)
                return distances.astype(X.dtype, copy=False), indices
        source = open_source(X)
        self._estimator._check_input(self._model, X, source)
        result = self._search.find_nearest(source, count, self._estimator.n_threads)
        return cast(tuple[Floats, Labels], result)
