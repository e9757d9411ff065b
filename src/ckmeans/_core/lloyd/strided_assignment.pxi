# Assign the rows of a NumPy array in place, without the estimator's checks or a converted copy.

NEEDS_THREAD_POOL = object()


cdef struct MatrixView:
    StridedArray array
    Py_ssize_t n, d  # 0 for anything but an aligned matrix whose dtype has a format
    bint is_contiguous_float  # C-ordered float32 or float64


cdef MatrixView get_matrix_view(values) except *:
    cdef Py_buffer view
    cdef Py_ssize_t size
    cdef MatrixView matrix = MatrixView(StridedArray(NULL, 0, 0, 0), 0, 0, False)
    cdef char format = get_format(values.dtype) if type(values) is np_ndarray else 0
    if format:
        PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
        size = view.itemsize
        if view.ndim == 2 and (<size_t>view.buf | view.strides[0] | view.strides[1]) % size == 0:
            matrix.array = StridedArray(
                view.buf, view.strides[0] // size, view.strides[1] // size, format
            )
            matrix.n, matrix.d = view.shape[0], view.shape[1]
            matrix.is_contiguous_float = format in b"fd" and PyBuffer_IsContiguous(&view, b"C")
        PyBuffer_Release(&view)
    return matrix


cdef bint is_matrix_finite(const MatrixView* matrix) noexcept nogil:
    """Return whether every value of a C-ordered float matrix is finite."""
    cdef Py_ssize_t i, size = matrix.n * matrix.d
    cdef uint32_t carries32 = 0  # adding 1 to an exponent of all ones carries into the sign bit
    cdef uint64_t carries64 = 0
    cdef const uint32_t* floats = <const uint32_t*>matrix.array.values
    cdef const uint64_t* doubles = <const uint64_t*>matrix.array.values
    if matrix.array.format == b"f":
        for i in range(size):
            carries32 |= (floats[i] & 0x7F800000U) + 0x00800000U
    else:
        for i in range(size):
            carries64 |= (doubles[i] & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    return not (carries32 >> 31 or carries64 >> 63)


cdef RowBlock wrap_matrix(X, const MatrixView* matrix, ThreadPool thread_pool):
    """Return a block only to find its centers. `matrix` describes X and must outlive it."""
    cdef Dataset shape
    cdef const StridedArray* array = &matrix.array
    if matrix.is_contiguous_float:
        return borrow_rows(array.values, array.format == b"f", matrix.n, matrix.d, thread_pool)
    dtype = FLOAT32 if converts_to_float32(array) else FLOAT64
    # Each worker would have a buffer to convert a batch, and those must not exceed a whole copy.
    cdef bint has_few_rows = (
        matrix.n <= BATCH_ROWS * thread_pool.state.size and not has_float_rows(array)
    )
    has_few_rows |= matrix.n <= tuning.SCAN_MAX_ROWS
    if has_few_rows or matrix.n * matrix.d <= tuning.STRIDED_MAX_COPIED_VALUES:
        return RowBlock(np_ascontiguousarray(X, dtype), None, thread_pool)
    shape.n, shape.sample_weight = matrix.n, NULL
    sample = np.empty(tuning.MAX_SAMPLE_ROWS, np.intp)
    sample = sample[:draw_sample(&shape, <Py_ssize_t*>get_address(sample))]
    cdef RowBlock rows = RowBlock(np_ascontiguousarray(X[sample], dtype), None, thread_pool)
    rows.attach_strided_array(array, matrix.n)
    return rows


def assign_labels_strided(X, centers, ThreadPool thread_pool=None):
    """Return each row's nearest center, or None if the caller must convert or validate the input.

    Choosing a thread count takes longer than a small call. So call it first without `thread_pool`:
    if the work is large enough for threads, it does nothing and returns NEEDS_THREAD_POOL.
    """
    cdef MatrixView matrix = get_matrix_view(X), center_matrix = get_matrix_view(centers)
    cdef Py_ssize_t k = center_matrix.n, d = center_matrix.d
    if not (center_matrix.is_contiguous_float and k and matrix.n and matrix.d == d > 0):
        return None
    if thread_pool is None:
        if should_parallelize((matrix.n - 1) * tuning.estimate_assignment_cycles(d, k, False)):
            return NEEDS_THREAD_POOL
        thread_pool = ThreadPool(1)
    cdef RowBlock rows = wrap_matrix(X, &matrix, thread_pool)
    cdef bint is_float32 = center_matrix.array.format == b"f"
    labels = rows.scan_centers(center_matrix.array.values, is_float32, k)
    if labels is not None or not is_matrix_finite(&center_matrix):
        return labels
    try:
        return rows.run_assignment(center_matrix.array.values, is_float32, k, NULL, False)
    except OutOfRangeError:
        return None
