# The order of the column indices of a CSR matrix: check it, and sort short rows by counting.

ctypedef fused csr_index:
    int32_t
    int64_t


cdef bint has_increasing_indices(
    const csr_index* indices, const int64_t* indptr, Py_ssize_t n, Py_ssize_t nnz, int32_t d
) noexcept nogil:
    """Descents are counted over all rows at once, which vectorizes. Each must start a row."""
    cdef Py_ssize_t i, p, descent_count = 0
    cdef int out_of_range = 0
    if indptr[0] != 0 or indptr[n] != nnz:
        return False
    for p in range(nnz):
        out_of_range |= (indices[p] < 0) | (indices[p] >= d)
    for p in range(1, nnz):
        descent_count += indices[p] <= indices[p - 1]
    for i in range(n):
        p = indptr[i]
        if not p <= indptr[i + 1] <= nnz:
            return False
        if 0 < p < indptr[i + 1]:
            descent_count -= indices[p] <= indices[p - 1]
    return not (out_of_range or descent_count)


def is_canonical_csr(indices, const int64_t[::1] indptr not None, int32_t n_features):
    """Whether `indptr` divides all `indices` into rows that increase, within [0, n_features)."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, nnz = len(indices)
    if n < 1 or indices.dtype not in (np.int32, np.int64):
        return False
    indices = np.require(indices, requirements=["C", "A"])
    cdef const void* address = get_address(indices)
    cdef bint result, is_int32 = indices.itemsize == 4
    with nogil:
        if is_int32:
            result = has_increasing_indices(<const int32_t*>address, &indptr[0], n, nnz, n_features)
        else:
            result = has_increasing_indices(<const int64_t*>address, &indptr[0], n, nnz, n_features)
    return result


def argsort_csr_indices(const int32_t[::1] indices not None, const int64_t[::1] indptr not None):
    """Return the positions of some CSR rows' values, sorted in each short row without duplicates.

    The other rows keep their order.
    """
    cdef Py_ssize_t i, p, q, start, nnz, rank_sum, base = indptr[0]
    cdef Py_ssize_t[::1] order = np.empty(indptr[indptr.shape[0] - 1] - base, np.intp)
    cdef const int32_t* row
    cdef int32_t rank

    with nogil:
        for i in range(indptr.shape[0] - 1):
            start, nnz, rank_sum = indptr[i], indptr[i + 1] - indptr[i], 0
            if nnz <= tuning.COUNTING_SORT_MAX_NNZ:
                for p in range(nnz):
                    row, rank = &indices[start], 0
                    for q in range(nnz):
                        rank += row[q] < row[p]
                    order[start - base + rank] = start + p
                    rank_sum += rank
            if 2 * rank_sum != nnz * (nnz - 1):  # the row is long, or has a duplicate index
                for p in range(start, start + nnz):
                    order[p - base] = p
    return order.base
