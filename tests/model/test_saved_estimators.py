"""Every estimator opens as its own class, from a saved file of format 2 and from a pickle."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers.archives import FIXTURE_DIRECTORY, HEADER, build_archive, split_archive

import ckmeans

DIRECTORY = FIXTURE_DIRECTORY / "format_2"
X = np.array([[0, 1], [1, 1], [2, 0], [9, 8], [9, 9], [8, 9], [7, 9], [20, 0]], float)
INCOMPLETE = np.where(np.arange(16).reshape(8, 2) % 5 == 3, np.nan, X)
TABLE = pd.DataFrame({"kind": [*"aaabbbb", None], "x": INCOMPLETE[:, 0], "flag": X[:, 1] > 5})
INIT = [["a", 0, False], ["b", 9, True]]
CASES = {
    "bisecting": (ckmeans.BisectingKMeans(2, bisecting_strategy="largest_cluster"), X),
    "minibatch": (ckmeans.MiniBatchKMeans(2, batch_size=7), X),
    "constrained": (ckmeans.KMeansConstrained(2, [4, 1], np.inf, init=X[[0, 4]]), X),
    "nan_euclidean": (ckmeans.KMeans(2, metric="nan_euclidean"), INCOMPLETE),
    "prototypes": (ckmeans.KPrototypes(2, init=INIT), TABLE),
}


def fit_case(name):
    estimator, rows = CASES[name]
    return type(estimator)(**estimator.get_params() | {"random_state": 0}).fit(rows), rows


def get_state(model, rows):
    """Return all that users can observe, as nested lists."""
    names = ["cluster_centers_", "labels_", "inertia_", "n_iter_", "feature_names_in_"]
    names += ["cluster_offsets_", "gamma_", "categories_"]
    state = {name: getattr(model, name, None) for name in names} | model.get_params()
    state |= {"labels": model.predict(rows), "scores": model.outlier_score(rows)}
    if hasattr(model, "partial_fit"):
        state["next_centers"] = model.partial_fit(rows[:3] + 1).cluster_centers_
    return {name: np.array(value, object).tolist() for name, value in state.items()}


@pytest.mark.parametrize("name", CASES)
def test_model_survives_saving_and_pickling(name, tmp_path):
    model, rows = fit_case(name)
    model.save(path := tmp_path / "model")
    assert HEADER.unpack_from(path.read_bytes())[1] == 2
    copies = ckmeans.load(path), pickle.loads(pickle.dumps(model))
    expected = get_state(model, rows)
    for copy in copies:
        assert type(copy) is type(model)
        assert get_state(copy, rows) == expected


@pytest.mark.parametrize("name", CASES)
def test_stored_file_and_pickle_open(name):
    model, rows = ckmeans.load(DIRECTORY / f"{name}.ckmeans"), CASES[name][1]
    assert type(model) is type(CASES[name][0])
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    assert model.score(rows) == pytest.approx(-model.inertia_)
    unpickled = pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())
    assert get_state(unpickled, rows) == get_state(model, rows)


def test_kmeans_is_still_written_in_format_1(tmp_path):
    ckmeans.KMeans(2).fit(X).save(tmp_path / "model")
    assert HEADER.unpack_from((tmp_path / "model").read_bytes())[1] == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"estimator": "KMeans"},
        {"estimator": "load"},
        {"gamma": -1},
        {"categories": [["a"], None, [False, True]]},
        {"categories": [["a", []], None, [False, True]]},
        {"categories": [["a", "b"], None]},
    ],
)
def test_inconsistent_file_is_refused(changes, tmp_path):
    index, arrays = split_archive((DIRECTORY / "prototypes.ckmeans").read_bytes())
    index["value"] |= changes
    (tmp_path / "model").write_bytes(build_archive(index, arrays, 2))
    with pytest.raises(ValueError, match="is damaged"):
        ckmeans.load(tmp_path / "model")


def test_category_that_json_lacks_is_refused(tmp_path):
    model = ckmeans.KPrototypes(1).fit([[1, datetime.date(2000, 1, 1)]], categorical=[1])
    with pytest.raises(ValueError, match="categories of column 1 must be strings, numbers or"):
        model.save(tmp_path / "model")
