"""The base class of the estimators where scikit-learn is installed."""

from typing import Any

from sklearn import get_config
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from ckmeans._data.dense import is_dask
from ckmeans._errors import InputError


class _WrappedTransformer(TransformerMixin):  # type: ignore[misc]
    def transform(self, X: Any) -> Any:
        """scikit-learn wraps this method, to convert its result as `set_output` requests."""
        return self._transform(X)


class SklearnEstimator(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    _WrappedTransformer,
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """scikit-learn's parameters, tags, metadata routing, `set_output` and notebook display."""

    _auto_request_sample_weight = True  # as scikit-learn's own estimators do
    _estimator_type = "clusterer"  # the tag that yellowbrick reads

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def transform(self, X: Any) -> Any:
        if not is_dask(X):
            return super().transform(X)
        # scikit-learn's conversion would compute the lazy result.
        container = getattr(self, "_sklearn_output_config", {}).get("transform")
        container = container or get_config()["transform_output"]
        if container not in ("default", "pandas"):
            raise InputError(
                "transform", 'is not supported on Dask; use "default" or "pandas"', value=container
            )
        columns = None if container == "default" else self.get_feature_names_out().tolist()
        return self._transform(X, columns)
