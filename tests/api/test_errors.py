"""`InputError`: its fields, its message, pickling, and row indices across blocks."""

import math
import pickle

import dask.array as da
import numpy as np
import pytest

from ckmeans import KMeans, _tuning
from ckmeans._errors import InputError, offset_row_errors


def get_fields(error):
    return error.parameter, error.problem, error.remedy, error.value, error.row_index


def create_row_error():
    return InputError("X", "has NaN at row {row}", "Drop the row.", row_index=3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (("tol", "is negative", "", None, None), "tol is negative."),
        (("metric", "is unknown", "Use 'a'.", "b", None), "metric='b' is unknown. Use 'a'."),
        (("n_init", "is too small", "", 0, None), "n_init=0 is too small."),
        (("X", "has NaN at row {row}", "Drop it.", None, 0), "X has NaN at row 0. Drop it."),
        (("init", "is {'a': 1} at row {row}", "", None, 2), "init is {'a': 1} at row 2."),
    ],
)
def test_fields_give_the_message_and_survive_pickling(fields, message):
    error = InputError(*fields)
    for actual in (error, pickle.loads(pickle.dumps(error))):
        assert type(actual) is InputError
        assert isinstance(actual, ValueError)
        assert (get_fields(actual), str(actual)) == (fields, message)


def test_format_message_replaces_the_subject_and_the_remedy():
    message = create_row_error().format_message("The table", "Use --drop.")
    assert message == "The table has NaN at row 3. Use --drop."


def test_nested_offsets_add_to_the_row_index():
    with pytest.raises(InputError) as caught, offset_row_errors(100.0), offset_row_errors(20):
        raise create_row_error()
    assert get_fields(caught.value) == ("X", "has NaN at row {row}", "Drop the row.", None, 123)
    assert str(caught.value) == "X has NaN at row 123. Drop the row."


def test_unknown_offset_names_the_chunk():
    with pytest.raises(InputError) as caught, offset_row_errors(math.nan, block_index=5):
        raise create_row_error()
    assert str(caught.value) == "X has NaN at row 3 of chunk 5. Drop the row."


@pytest.mark.parametrize("error", [InputError("tol", "is negative"), ValueError("row 3")])
def test_offset_passes_on_an_error_without_a_row_index(error):
    with pytest.raises(type(error)) as caught, offset_row_errors(100):
        raise error
    assert caught.value is error


@pytest.mark.parametrize("storage", ["memory", "disk", "dask"])
@pytest.mark.parametrize("method", ["fit", "predict", "score"])
def test_row_index_refers_to_the_whole_input(monkeypatch, storage, method):
    X, read_sizes = np.random.default_rng(0).normal(size=(500, 2)), []
    model = KMeans(2, random_state=0).fit(X)
    X[437, 1] = np.nan

    class SlicedArray:
        shape, ndim, dtype = X.shape, X.ndim, X.dtype

        def __getitem__(self, index):
            read_sizes.append(len(X[index]))
            return X[index]

    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", 100 * X[0].nbytes)
    source = {"memory": X, "disk": SlicedArray(), "dask": da.from_array(X, (100, 2))}[storage]
    with pytest.raises(InputError, match="X contains NaN, first at row 437, column 1") as caught:
        np.asarray(getattr(model, method)(source))
    assert (caught.value.parameter, caught.value.row_index) == ("X", 437)
    if storage == "disk":
        assert max(read_sizes) <= 100


def test_invalid_effort_is_rejected_with_the_choices():
    with pytest.raises(InputError, match=r"effort must be one of .*'plain'.*not 'hard'") as caught:
        KMeans(3, effort="hard").fit(np.eye(10))
    assert caught.value.parameter == "effort"
