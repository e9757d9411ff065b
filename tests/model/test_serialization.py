"""`save` and `load`: the fields of a saved model."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers.archives import FIXTURE_DIRECTORY, FORMAT_1_PATH, build_archive, split_archive
from helpers.problems import get_result_bits, make_blobs
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, Metric, load
from ckmeans._api.base import save_with_extras
from ckmeans._api.loading import load_with_extras


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
@pytest.mark.parametrize("options", [{}, {"trim": 0.1, "outlier_std": 2.5}], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_save_and_load_keep_the_whole_model(tmp_path, metric, options, dtype):
    X = pd.DataFrame(make_blobs(200, 2, 4, 0.3)[0].astype(dtype), columns=["größe", "=A1\0"])
    model = KMeans(np.int64(4), metric=metric, random_state=1, **options).fit(X)
    model.save(tmp_path / "model")
    loaded = load(str(tmp_path / "model"))
    assert get_result_bits(loaded) == get_result_bits(model)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded.summary()) == repr(model.summary())
    for method in ("predict", "transform", "outlier_score"):
        np.testing.assert_array_equal(getattr(loaded, method)(X * 2), getattr(model, method)(X * 2))
    assert os.listdir(tmp_path) == ["model"]


def test_non_json_parameters_load_as_arrays_or_defaults(tmp_path):
    X, path = np.arange(260.0).reshape(130, 2), tmp_path / "model"
    model = KMeans(130, init=X.tolist(), random_state=np.random.default_rng(0)).fit(X)
    model.save(path)
    assert (load(path).init.tolist(), load(path).random_state) == (X.tolist(), None)
    assert get_result_bits(load(path)) == get_result_bits(model)
    KMeans(2, init=lambda X, k, random_state: X[:k]).fit(X).save(path)
    assert load(path).init == "k-means++"


def test_subclass_loads_as_kmeans(tmp_path):
    class NamedKMeans(KMeans):
        def __init__(self, name, n_clusters=2):
            super().__init__(n_clusters)
            self.name = name

    model = NamedKMeans("name").fit([[0], [9]])
    model.save(tmp_path / "m")
    assert (repr(load(tmp_path / "m")), get_result_bits(load(tmp_path / "m"))) == (
        repr(KMeans(2)),
        get_result_bits(model),
    )


def test_assigned_centers_are_saved_only_if_their_count_matches_the_fit(tmp_path):
    model, path = KMeans(2).fit([[0], [9]]), tmp_path / "m"
    model.cluster_centers_ = np.array([[1], [5]])
    model.save(path)
    for other in (model, KMeans(3)):
        other.cluster_centers_ = np.array([[1.0], [5], [7]])
        with pytest.raises(ValueError, match="cannot be saved"):
            other.save(path)
    assert load(path).cluster_centers_.tolist() == [[1], [5]]


def test_extras_round_trip(tmp_path):
    arrays = {"centers": np.eye(2)[:, ::-1], "none": np.empty((0, 3)), "one": np.array(True)}
    arrays |= {"words": np.array(["ab", "中"], object), "big": np.arange(3, dtype=">i4")}
    save_with_extras(KMeans(1).fit([[0]]), tmp_path / "m", arrays | {"scale": {"a": [1, None]}})
    _, extras = load_with_extras(tmp_path / "m")
    assert extras.pop("scale") == {"a": [1, None]}
    assert {n: a.tolist() for n, a in extras.items()} == {n: a.tolist() for n, a in arrays.items()}


def test_format_1_stays_readable():
    model, extras = load_with_extras(FORMAT_1_PATH)
    X = pd.DataFrame({"x": [0, 11, 5, 12], "y": [1, 10, 5, 13]})
    assert (model.metric, model.trim, model.outlier_std) == ("manhattan", 0.15, 3)
    assert model.cluster_centers_.tolist() == [[0, 0], [10, 10]]
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert (model.inertia_, model.summary().sizes.tolist()) == (6, [3, 3])
    assert model.predict(X).tolist() == [0, 1, -1, -1]
    assert (extras["scale"], extras["words"].tolist()) == ("none", ["one", "two"])


def test_failed_save_keeps_the_existing_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("previous")
    with pytest.raises(ValueError, match="not fitted"):
        KMeans().save(path)
    for metric in (lambda a, b: abs(a - b).sum(), Metric(lambda a, b: abs(a - b).sum())):
        with pytest.raises(ValueError, match="holds no code"):
            KMeans(1, metric=metric).fit([[0]]).set_params(metric="cosine").save(path)
    assert path.read_text() == "previous"


def iter_json_items(value):
    """Yield (container, key) for every nested item of a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_json_items(value[key])


@given(
    st.sampled_from(
        [None, -1, 0, 10**400, np.nan, "", "|O", "<f2", "haversine", [], [[]], {}, True]
    )
    | st.lists(st.integers(0, 4), max_size=3)
)
def test_invalid_field_with_a_valid_checksum_is_refused_or_harmless(tmp_path, invalid_value):
    path = tmp_path / "fuzzed.model"
    index, arrays = split_archive(FORMAT_1_PATH.read_bytes())
    for parent, key in list(iter_json_items(index)):
        valid_value, parent[key] = parent[key], invalid_value
        path.write_bytes(build_archive(index, arrays))
        parent[key] = valid_value
        try:
            model, _ = load_with_extras(path)
        except ValueError as error:
            assert "fuzzed.model is damaged" in str(error)  # noqa: PT017
        else:
            X = model.set_params(n_threads=1).cluster_centers_
            X = pd.DataFrame(X, columns=getattr(model, "feature_names_in_", None))
            assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["table", "text"])
def test_load_opens_a_command_line_model(kind):
    model = load(FIXTURE_DIRECTORY / f"cli_{kind}_format_1.model")
    assert model.cluster_centers_.shape == model.estimator.cluster_centers_.shape
