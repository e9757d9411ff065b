"""CSR matrices whose arrays are inconsistent with each other."""

import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans


@pytest.mark.parametrize(
    ("attribute", "invalid_array"),
    [
        ("indices", np.array([0, 1, 2 + 2**32])),
        ("indices", np.array([0, 1])),
        ("data", np.ones(2)),
        ("indptr", np.array([0, 1, 3])),
    ],
)
def test_inconsistent_csr_arrays_are_rejected(attribute, invalid_array):
    X = scipy.sparse.csr_array(np.eye(3))
    setattr(X, attribute, invalid_array)
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        KMeans(2).fit(X)
