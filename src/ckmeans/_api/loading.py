"""From a saved model to an estimator."""

import os
from collections.abc import Mapping
from typing import Any

from ckmeans._api.base import set_fit_result
from ckmeans._api.bisecting import BisectingKMeans
from ckmeans._api.constrained import KMeansConstrained
from ckmeans._api.kmeans import KMeans
from ckmeans._api.minibatch import MiniBatchKMeans
from ckmeans._api.prototypes import KPrototypes
from ckmeans._model.serialization import SavedModel, check_field, read_model
lazy from ckmeans._api.table_model import TableModel

_ESTIMATORS = {
    cls.__name__: cls
    for cls in (BisectingKMeans, KMeans, KMeansConstrained, KPrototypes, MiniBatchKMeans)
}


def _restore_estimator(saved: SavedModel) -> tuple[Any, Mapping[str, Any]]:
    name = saved.estimator_name
    is_valid = name in _ESTIMATORS and (name == "KPrototypes") == (
        saved.metric.name == "prototypes"
    )
    check_field(is_valid, "estimator", name, f"a class that has the {saved.metric.name} metric")
    estimator = _ESTIMATORS[name](**saved.parameters)
    set_fit_result(estimator, saved.result, saved.metric, saved.feature_names)
    return estimator, saved.extras


def load_with_extras(path: str | os.PathLike[str]) -> tuple[Any, Mapping[str, Any]]:
    """Return what `save_with_extras` wrote."""
    return read_model(path, _restore_estimator)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote, of its own class. Nothing in the file is run as code.

    A file from ``ckmeans fit --model`` gives a `TableModel`, whose `predict` takes a data frame in
    the units of the original table.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format.
    """
    estimator, extras = load_with_extras(path)
    try:
        return TableModel.from_extras(estimator, extras) if extras else estimator
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{os.fspath(path)} is damaged: its table metadata cannot be read ({error})."
        ) from None
