"""The objects in `fixtures/version_0_1`, and the observable state of each, through the public API.

The fixtures were written by `python -m helpers.stored_models DIRECTORY` under ckmeans 0.1.0
(commit 09bfa56). Never regenerate them with a later version: give that its own directory.
The pickles name `compute_chebyshev` and `compute_midrange`, so these must stay in this module.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

import ckmeans
from ckmeans import KMeans, Metric

_OFFSETS = np.array([[0.1, 0.7], [-0.9, 0.2], [0.6, -0.4], [-0.3, -1.1], [1.3, 0.5], [0, -0.2]])
ROWS = np.vstack([center + _OFFSETS for center in ([2, 30], [30, 3], [-20, -25])])
ROWS_WITH_OUTLIER = np.vstack([ROWS, [[70, 80]]])
QUERY_ROWS = np.array([[2.2, 29.9], [29.5, 3.1], [-20.1, -25.3], [-60, 45]])


def compute_chebyshev(a, b):
    return np.abs(a - b).max()


def compute_midrange(rows):
    return (rows.min(axis=0) + rows.max(axis=0)) / 2


def create_objects():
    """Return one object for each kind of state that can be stored, by name."""

    def create_model(**options):
        return KMeans(3, random_state=0, **options)

    float32_rows, metric = ROWS.astype(np.float32), Metric(compute_chebyshev, compute_midrange)
    truncated = create_model().fit(ROWS)
    truncated.cluster_centers_ = truncated.cluster_centers_[:2] + 1.5
    shifted = create_model().fit(ROWS)
    shifted.cluster_centers_ = shifted.cluster_centers_ + 1.5
    objects = {
        name: create_model(metric=name).fit(ROWS, sample_weight=1 + np.arange(len(ROWS)) % 3)
        for name in ("euclidean", "manhattan", "cosine", "haversine")
    }
    return objects | {
        "float32": create_model().fit(float32_rows),
        "frame": create_model().fit(pd.DataFrame(ROWS, columns=["x", "y"])),
        "custom_metric": create_model(metric=metric).fit(ROWS),
        "trim": create_model(trim=0.06).fit(ROWS_WITH_OUTLIER),
        "outlier_std": create_model(outlier_std=3).fit(ROWS_WITH_OUTLIER),
        "partial_fit_float32": (
            create_model().partial_fit(float32_rows).partial_fit(float32_rows[::4] + 0.3)
        ),
        "unfitted": create_model(init=ROWS[::6], max_iter=7, tol=0.5),
        "buffered_dense": create_model().partial_fit(ROWS[:7:6], sample_weight=[3, 40]),
        "buffered_sparse": create_model().partial_fit(sparse.csr_array(ROWS[:7:6])),
        "assigned_centers": shifted,
        "fewer_assigned_centers": truncated,
        "set_output": create_model().set_output(transform="pandas").fit(ROWS),
        "summary": objects["euclidean"].summary(),
        "selection": ckmeans.select_k(ROWS, [2, 3], random_state=0),
    }


def convert_to_json(value):
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "values": value.tolist()}
    if isinstance(value, Metric):
        return [value.distance.__name__, value.center.__name__]
    if isinstance(value, KMeans | ckmeans.Summary | ckmeans.Selection):
        return get_attributes(value)
    return value.item() if isinstance(value, np.generic) else value


def get_attributes(instance):
    """Return the class name and the public attributes, which storage must keep exactly."""
    attributes = {name: value for name, value in vars(instance).items() if name[0] != "_"}
    return {"class": type(instance).__name__} | {
        name: convert_to_json(value) for name, value in attributes.items()
    }


def compute_results(instance):
    """Return the results that depend on the private state. `partial_fit` changes `instance`."""
    if isinstance(instance, ckmeans.Summary):
        return {}
    model, results = getattr(instance, "model", instance), {}
    if not hasattr(model, "cluster_centers_"):
        model.partial_fit(ROWS[12:13])  # the third row, if two are buffered
        summary = model.summary()
        order = summary.centers[:, 0].argsort()
        return {"centers": summary.centers[order].tolist(), "sizes": summary.sizes[order].tolist()}
    X = QUERY_ROWS.astype(model.cluster_centers_.dtype)
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    distances = model.transform(X)
    results["predict"] = model.predict(X).tolist()
    results["transform"] = np.asarray(distances).tolist()
    results["transform_is_frame"] = hasattr(distances, "columns")
    results["score"] = model.score(X[:3])  # no outliers, which version 0.1 did not count
    if len(model.cluster_centers_) != model.n_clusters:  # the statistics are of other clusters
        return results
    try:
        results["outlier_score"] = model.outlier_score(X).tolist()
    except ValueError as error:  # since version 0.2, an assigned center has no statistics
        return results | {"error": str(error)}
    results["sizes"] = model.summary().sizes.tolist()
    results["spreads"] = model.summary().spreads.tolist()
    if model.metric == "euclidean":
        results["partial_fit"] = model.partial_fit(X[:3]).cluster_centers_.tolist()
    return results


def write_fixtures(output_directory):
    output_directory.mkdir()
    lines = []
    for name, instance in create_objects().items():
        (output_directory / f"{name}.pickle").write_bytes(pickle.dumps(instance))
        is_fitted = hasattr(instance, "cluster_centers_")
        if is_fitted and name not in ("custom_metric", "fewer_assigned_centers", "set_output"):
            instance.save(output_directory / f"{name}.ckmeans")
        expected = {"attributes": get_attributes(instance), "results": compute_results(instance)}
        lines.append(f'"{name}": {json.dumps(expected)}')
    (output_directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    from helpers import stored_models  # so that the pickles do not name `__main__`

    stored_models.write_fixtures(Path(sys.argv[1]))
