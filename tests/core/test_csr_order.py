"""The check for canonical CSR form, which lets a matrix skip SciPy's validation."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans._core.data import is_canonical_csr

N_FEATURES = 40


@settings(max_examples=500)
@given(
    rows=st.lists(st.sets(st.integers(0, N_FEATURES - 1)).map(sorted), min_size=1, max_size=6),
    dtype=st.sampled_from([np.int32, np.int64]),
    data=st.data(),
)
def test_canonical_check_matches_a_python_loop_after_any_single_change(rows, dtype, data):
    indices = np.array([column for row in rows for column in row], dtype)
    indptr = np.cumsum([0, *map(len, rows)])
    assert is_canonical_csr(indices, indptr, N_FEATURES)

    changed = data.draw(st.sampled_from([array for array in (indices, indptr) if len(array)]))
    changed[data.draw(st.integers(0, len(changed) - 1))] += data.draw(
        st.integers(-N_FEATURES, N_FEATURES)
    )
    spans = list(pairwise(indptr))
    expected = (
        (indptr[0], indptr[-1]) == (0, len(indices))
        and all(start <= stop for start, stop in spans)
        and all(
            a < b
            for start, stop in spans
            for a, b in pairwise([-1, *indices[start:stop], N_FEATURES])
        )
    )
    assert is_canonical_csr(indices, indptr, N_FEATURES) == expected
