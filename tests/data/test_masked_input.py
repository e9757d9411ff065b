"""A masked cell is a missing value, in memory and on disk. Its fill value is never read."""

import numpy as np
import pytest
from helpers.disk_arrays import SMALL_BLOCK_BYTES, SlicedArray, create_memory_map, is_read_in_blocks
from helpers.problems import make_blobs

import ckmeans
from ckmeans import KMeans, _tuning
from ckmeans._data.source import open_random_access


class MaskedVariable(SlicedArray):
    """A netCDF-like variable: slices mask the fill value, and `__array__` exposes it."""

    def __getitem__(self, rows):
        return np.ma.masked_equal(super().__getitem__(rows), -9999)

    def __array__(self, dtype=None, copy=None):
        return self._values


@pytest.mark.parametrize("row_count", [60, 3000])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("form", ["variable", "masked memory map"])
def test_masked_cell_is_refused_by_every_read_path(row_count, dtype, form, tmp_path, monkeypatch):
    monkeypatch.setattr(_tuning, "DISK_BLOCK_BYTES", SMALL_BLOCK_BYTES)
    values = (make_blobs(row_count, 2, 3)[0] * 20).astype(dtype)
    model = KMeans(3, random_state=0).fit(MaskedVariable(values))
    row, labels = row_count - 7, model.labels_
    values[row, 1] = -9999
    source = MaskedVariable(values)
    if form == "masked memory map":
        source = np.ma.masked_array(create_memory_map(tmp_path / "X.npy", values), values == -9999)
    assert is_read_in_blocks(source) == (row_count == 3000)
    for function in (
        model.fit,
        model.partial_fit,
        model.predict,
        model.transform,
        model.score,
        model.outlier_score,
        KMeans(3).partial_fit,
        KMeans(3, trim=0.1).fit,
        KMeans(3, metric="cosine").fit,
        KMeans(3, metric="manhattan").fit,
        lambda source: ckmeans.kmeans_plusplus(source, 3),
        lambda source: ckmeans.select_k(source, [2, 3]),
        lambda source: ckmeans.silhouette_score(source, labels),
        lambda source: ckmeans.quantize(source, 3),
    ):
        with pytest.raises(ValueError, match=f"NaN, first at row {row}, column 1"):
            function(source)

    view = open_random_access(source).get_float_view()  # what a callable init receives
    assert np.isnan([view[row, 1], view[[row]][0, 1], np.asarray(view)[row, 1]]).all()


@pytest.mark.parametrize(
    "wrap",
    [
        MaskedVariable,
        lambda values: np.ma.masked_equal(values, -9999),
        lambda values: list(np.ma.masked_equal(values, -9999)),
    ],
)
def test_masked_weights_and_init_are_refused(wrap):
    rows = make_blobs(3, 2, 3)[0]
    with pytest.raises(ValueError, match=r"sample_weight .* nan at row 1"):
        KMeans(2).fit(rows, sample_weight=wrap(np.array([1, -9999, 1])))
    init = wrap(np.array([[0, 0], [-9999, 1]]))
    for parameter in (init, lambda X, k, random_state: init):
        with pytest.raises(ValueError, match="init contains NaN, first at row 1, column 0"):
            KMeans(2, init=parameter).fit(rows)
