"""Invalid rows and weights raise an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from helpers.problems import get_result_bits, make_blobs

from ckmeans import KMeans

X = np.round(make_blobs(240, 3, 4)[0] * 20 + 9)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("copy_count", [1, 200])
def test_first_non_finite_value_is_reported_with_its_index(form, value, description, copy_count):
    invalid_rows = np.tile(X, (copy_count, 1))
    invalid_rows[[17, 200], [2, 0]] = value
    model = KMeans(4, random_state=0).fit(X)
    before = get_result_bits(model)
    for method in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(
            ValueError, match=f"X contains {description}, first at row 17, column 2"
        ):
            method(form(invalid_rows))
    assert get_result_bits(model) == before


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([1, 2, 3], r"reshape\(-1, 1\)"),
        (np.ones((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((3, 0)), "0 feature"),
        ([[1, 2]], "fewer rows than clusters"),
        ([[1, 2], [3]], "equal length"),
        ([["a", "b"], ["c", "d"]], "must hold numbers"),
        ([[1, None], [2, 3]], "NaN, first at row 0, column 1"),
        (X * 1j, "Complex"),
        (X * 1e200, "Rescale"),
        (X * 1e-200, "Rescale"),
        (np.ma.masked_greater(X, 60), "NaN"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'town'"),
        (pd.DataFrame({"a": [1, 2], "day": pd.to_datetime([1, 2])}), "'day'"),
        (pl.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'town'"),
        (pl.DataFrame({"a": [1, 2], "b": [1, None]}), "row 1, column 1"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(rows, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(rows)


@pytest.mark.parametrize("weights", [[1, 2], -np.ones(240), np.zeros(240), np.full(240, np.inf)])
def test_invalid_sample_weight_is_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        KMeans(2).fit(X, sample_weight=weights)


def test_an_overflow_names_the_row_only_if_it_is_the_cause():
    with pytest.raises(ValueError, match=r"overflow\. Check init"):
        KMeans(3, init=X[:3] * 1e200).fit(X)
    with pytest.raises(ValueError, match=r"1e\+200 at row 240\. Rescale X"):
        KMeans(3, init=X[:3]).fit(np.vstack([X, [1e200, 0, 0]]))
