# cython: language_level=3, boundscheck=False, wraparound=False
"""Product quantization: split vectors into parts, and train a codebook for each part."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t

from ckmeans.capi cimport (
    NO_MEMORY,
    NOT_FINITE,
    assign,
    find_nearest_centroid,
    lloyd,
    squared_distance,
)

cdef Py_ssize_t ROWS_PER_CALL = 8192


cdef check_results(const int[::1] results):
    cdef int result
    for result in results:
        if result == NO_MEMORY:
            raise MemoryError
        if result == NOT_FINITE:
            raise ValueError("The vectors or the codebook hold NaN or infinity.")
        if result < 0:
            raise ValueError("The vectors need d >= 1 columns, and k must be from 1 to n.")


cdef check_shapes(const float[:, ::1] rows, const float[:, ::1] codebook):
    if codebook.shape[0] == 0 or codebook.shape[1] != rows.shape[1]:
        raise ValueError(
            f"codebook must have shape (k, {rows.shape[1]}), "
            f"not ({codebook.shape[0]}, {codebook.shape[1]})."
        )


def train(const float[:, :, ::1] parts not None, Py_ssize_t k):
    """Return a codebook of k codewords for each n x d part. The parts run in parallel."""
    cdef Py_ssize_t part, count = parts.shape[0], n = parts.shape[1], d = parts.shape[2]
    cdef float[:, :, ::1] codebooks = np.asarray(parts)[:, :k].copy()
    cdef int32_t[:, ::1] labels = np.empty((count, n), np.int32)
    cdef int[::1] results = np.empty(count, np.intc)

    for part in prange(count, nogil=True, schedule="dynamic"):
        results[part] = lloyd(
            &parts[part, 0, 0], &codebooks[part, 0, 0], &labels[part, 0], n, k, d, 25, 0.0
        )
    check_results(results)
    return np.asarray(codebooks)


def encode(const float[:, ::1] rows not None, const float[:, ::1] codebook not None):
    """Return each row's nearest codeword. Threads call `assign` on ranges of rows."""
    check_shapes(rows, codebook)
    cdef Py_ssize_t call, start, n = rows.shape[0], k = codebook.shape[0], d = rows.shape[1]
    cdef int32_t[::1] codes = np.empty(n, np.int32)
    cdef int[::1] results = np.empty((n + ROWS_PER_CALL - 1) // ROWS_PER_CALL, np.intc)

    for call in prange(results.shape[0], nogil=True):
        start = call * ROWS_PER_CALL
        results[call] = assign(
            &rows[start, 0], &codebook[0, 0], &codes[start], min(ROWS_PER_CALL, n - start), k, d
        )
    check_results(results)
    return np.asarray(codes)


def compute_squared_error(
    const float[:, ::1] rows not None, const float[:, ::1] codebook not None
):
    """Return the quantization error, by the reference loops, which are inlined here."""
    check_shapes(rows, codebook)
    cdef Py_ssize_t i, nearest, k = codebook.shape[0], d = rows.shape[1]
    cdef double total = 0

    for i in prange(rows.shape[0], nogil=True):
        nearest = find_nearest_centroid(&rows[i, 0], &codebook[0, 0], k, d)
        total += squared_distance(&rows[i, 0], &codebook[nearest, 0], d)
    return total


cdef double compute_chebyshev(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i
    cdef double max_difference = 0
    for i in range(d):
        max_difference = max(max_difference, fabs(a[i] - b[i]))
    return max_difference


# A compiled distance for `ckmeans.Metric`. The capsule's name is the function's signature.
chebyshev = PyCapsule_New(
    <void*>compute_chebyshev, "double (double const *, double const *, Py_ssize_t)", NULL
)
