"""`KPrototypes`."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from helpers.problems import get_result_bits, is_same_partition
from sklearn.utils.estimator_checks import check_estimator

from ckmeans import KPrototypes

GROUPS = np.arange(300) % 3
COLUMNS = {
    "plan": [None if i % 11 == 0 else "abc"[group] for i, group in enumerate(GROUPS)],
    "amount": [
        None if i % 13 == 1 else group + i % 7 / 10 for i, group in enumerate(GROUPS.tolist())
    ],
    "is_new": [None if i % 17 == 2 else group == 1 for i, group in enumerate(GROUPS.tolist())],
    "region": ["north" if group else "south" for group in GROUPS],
}
FRAME = pd.DataFrame(COLUMNS)
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]


def fit_model(X=FRAME, categorical=None, sample_weight=None, n_clusters=3, **options):
    model = KPrototypes(n_clusters, random_state=0, **options)
    return model.fit(X, categorical=categorical, sample_weight=sample_weight)


@pytest.mark.parametrize("effort", ["plain", "standard"])
@pytest.mark.parametrize("numeric_count", [0, 2])
@pytest.mark.parametrize("row_count", [300, 6000])
def test_centers_are_means_and_modes_of_the_nearest_rows(effort, numeric_count, row_count):
    rng = np.random.default_rng(0)
    codes = rng.integers([2, 5, 900], size=(row_count, 3))
    X = np.hstack([codes, rng.normal(size=(row_count, numeric_count))])
    X[rng.random(X.shape) < 0.1], weights = np.nan, rng.integers(4, size=row_count)
    model = fit_model(X, [0, 1, 2], weights, 5, gamma=0.7, tol=0, effort=effort)
    differences = np.nan_to_num(X[:, None] - model.cluster_centers_)
    costs = (differences[..., 3:] ** 2).sum(axis=2) + 0.7 * (differences[..., :3] != 0).sum(axis=2)
    is_empty = np.isnan(X).all(axis=1)
    np.testing.assert_array_equal(model.labels_, np.where(is_empty, -1, costs.argmin(axis=1)))
    np.testing.assert_allclose(model.transform(X)[~is_empty] ** 2, costs[~is_empty])
    assert model.cost_ == pytest.approx(weights @ costs.min(axis=1))
    for label, center in enumerate(model.cluster_centers_):
        for j, column in enumerate(X.T):
            is_used = (model.labels_ == label) & ~np.isnan(column)
            if j < 3:
                assert (
                    center[j] == np.bincount(column[is_used].astype(int), weights[is_used]).argmax()
                )
            else:
                assert center[j] == pytest.approx(
                    np.average(column[is_used], weights=weights[is_used])
                )


@pytest.mark.parametrize(
    "table",
    [
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"plan": pd.CategoricalDtype(list("zcba"))}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"plan": pl.Categorical, "region": pl.Enum(["south", "north"])}),
        pa.table(COLUMNS),
        pa.concat_tables(
            part.set_column(0, "plan", part["plan"].dictionary_encode())
            for part in (pa.table(COLUMNS)[:2], pa.table(COLUMNS)[2:])
        ),
        ROWS,
        np.array(ROWS, object),
    ],
    ids=lambda table: type(table).__module__,
)
def test_every_container_gives_the_same_model(table):
    model, expected = fit_model(table), fit_model()
    assert is_same_partition(model.labels_, GROUPS)
    assert model.categories_ == {0: ["a", "b", "c"], 2: [False, True], 3: ["north", "south"]}
    assert model.cluster_centers_.tolist() == expected.cluster_centers_.tolist()
    np.testing.assert_array_equal(model.predict(table), expected.labels_)


def test_columns_are_selected_by_name_index_or_mask():
    frame = FRAME.assign(code=GROUPS)
    for categorical in ("code", ["code", "plan"], [-1], np.array([4]), np.arange(5) == 4):
        assert list(fit_model(frame, categorical).categories_) == [0, 3, 4]


def test_arguments_and_attributes_of_kmodes():
    X = np.array([["a", 1], ["a", 2], ["b", 9]])  # all strings
    model = KPrototypes(2, init="Cao", n_jobs=1, random_state=0)
    np.testing.assert_array_equal(model.fit_predict(X, categorical=[0]), model.predict(X, [0]))
    assert sorted(model.cluster_centroids_.tolist()) == [[1.5, "a"], [9, "b"]]


def test_unseen_category_differs_from_every_center():
    model, row = fit_model(gamma=2), FRAME[4:5]
    ignored = model.transform(row.assign(region=None)) ** 2
    np.testing.assert_allclose(model.transform(row.assign(region="west")) ** 2, ignored + 2)
    assert model.predict(pd.DataFrame({name: [None] for name in COLUMNS})).tolist() == [-1]


def test_default_gamma_follows_the_unit_of_the_numbers():
    model, scaled = fit_model(), fit_model(FRAME.assign(amount=FRAME.amount * 1024))
    assert model.gamma_ == pytest.approx(FRAME.amount.var(ddof=0) / 2)
    np.testing.assert_array_equal(model.labels_, scaled.labels_)
    assert fit_model(FRAME.drop(columns="amount")).gamma_ == 1


def test_distinct_categories_need_no_table_of_counts():
    X = np.column_stack([np.random.default_rng(0).normal(size=8000), np.arange(8000)])
    tracemalloc.start()
    model = fit_model(X, [1], n_clusters=200, effort="plain", max_iter=3, n_threads=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 200 * len(X) / 2
    other = fit_model(X, [1], n_clusters=200, effort="plain", max_iter=3, n_threads=3)
    assert get_result_bits(model) == get_result_bits(other)


def test_centers_can_be_given_edited_and_reordered():
    model = fit_model(
        init=[["c", 2, False, "north"], ["b", 1, True, "north"], ["a", 0, False, "south"]]
    )
    np.testing.assert_array_equal(model.labels_, 2 - GROUPS)
    other = fit_model(FRAME.replace({"plan": {"a": "x"}})).reorder_clusters(model)
    np.testing.assert_array_equal(other.labels_, model.labels_)
    summary = model.summary(FRAME)
    assert summary.centers[:, 0].tolist() == ["c", "b", "a"]
    assert summary.distinguishing_features[0] == ["amount"]
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(FRAME), GROUPS)
    model.cluster_centers_[1, 0] = "z"
    with pytest.raises(ValueError, match="a category that X does not, at row 1, column 0"):
        model.predict(FRAME)


@pytest.mark.parametrize(
    ("table", "categorical", "message"),
    [
        (
            FRAME,
            ["Plan"],
            r"name 'Plan', but X has no columns of that name. Its columns are \['plan'",
        ),
        (FRAME, [4], "index 4, but X has 4 columns"),
        (FRAME, [True], "mask of length 1"),
        (FRAME, [1.0], "names or indices, not 1.0"),
        (ROWS, [0], "Column 3 of X must hold numbers.*List it in categorical"),
        (FRAME.assign(amount=np.nan), None, "no value in column 'amount'"),
        (FRAME.assign(plan=None), ["plan"], "no value in column 'plan'"),
        (FRAME.assign(amount=np.inf), None, "infinity, first at row 0, column 'amount'"),
        (FRAME.assign(day=pd.Timestamp(0)), None, "not numeric: 'day'"),
        (FRAME.assign(tags=[[1]] * 300), ["tags"], "cannot be a category in column 'tags'"),
        (np.array([["a", 1]] * 3), None, "array of strings whose column 1 holds numbers"),
        (scipy.sparse.eye_array(3), None, "sparse, which KPrototypes does not support"),
    ],
)
def test_invalid_input_is_explained(table, categorical, message):
    with pytest.raises(ValueError, match=message):
        fit_model(table, categorical)


def test_estimator_checks_pass():
    results = check_estimator(KPrototypes(2), on_fail=None, on_skip=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert not {name for name in failed if "sample_weight_equivalence" not in name}
