"""Rows of the dtypes that the core widens as it reads them."""

import numpy as np
import pytest

ml_dtypes = pytest.importorskip("ml_dtypes")  # some wheels are tested with NumPy alone

NARROW_DTYPES = [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8]


def make_narrow_rows(n, d, dtype, rng):
    """Return rows in five groups, which span the range of int8 or uint8."""
    values = 40 * rng.normal(size=(5, d))[rng.integers(5, size=n)] + 20 * rng.normal(size=(n, d))
    return (values.clip(-128, 127) + 128 * (dtype is np.uint8)).astype(dtype)


def convert_to_floats(X):
    """Return narrow rows in the dtype of their centers."""
    return X.astype(np.float64 if X.itemsize == 1 else np.float32)
