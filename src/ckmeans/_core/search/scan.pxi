# Searches of a few dense rows, which scan the centers as they are: nothing is converted or packed.


cdef struct ScanJob:
    const Dataset* data
    const void* centers
    bint is_float32
    Py_ssize_t k
    int32_t* labels
    double* squared_distances  # n x k, or NULL


cdef void scan_row_task(void* context, Py_ssize_t i, Py_ssize_t _worker) noexcept nogil:
    cdef ScanJob* job = <ScanJob*>context
    cdef double* out = job.squared_distances + i * job.k if job.squared_distances else NULL
    job.labels[i] = job.data.kernels.scan_centers(
        job.data, i, job.centers, job.is_float32, job.k, out
    )


cdef inline bint should_scan(const Dataset* data) noexcept nogil:
    cdef bint has_dense_floats = not (data.indices or data.strided or data.narrow_format)
    return data.n <= tuning.SCAN_MAX_ROWS and has_dense_floats


cdef int run_scan(ScanJob job, PoolState* pool) except -1 nogil:
    cdef double cycles = job.data.n * job.k * (4 + job.data.d / 4.0)
    return run_tasks(pool, scan_row_task, &job, 0, job.data.n, cycles)


cdef int try_scan(
    const Dataset* data, PoolState* pool, const void* centers, bint is_float32, Py_ssize_t k,
    int32_t* labels,
) except -1 nogil:
    """Label the rows, or return False if they need `assign_once`. Centers need not be finite."""
    cdef Py_ssize_t i
    if not should_scan(data):
        return False
    run_scan(ScanJob(data, centers, is_float32, k, labels, NULL), pool)
    for i in range(data.n):
        if labels[i] < 0:
            return False
    return True


def list_nearby_centers(RowBlock rows not None, centers, Py_ssize_t count):
    """Return ascending indices that include each row's `count` nearest centers, or None for all."""
    cdef int32_t[tuning.SCAN_MAX_ROWS] labels
    cdef const void* values = rows.get_centers_address(centers)
    cdef Py_ssize_t k = len(centers), d = rows.data.d
    if not should_scan(&rows.data) or k * d < tuning.SHORTLIST_MIN_VALUES:
        return None
    squared = np_empty((rows.data.n, k))
    cdef ScanJob job = ScanJob(
        &rows.data, values, centers.itemsize == 4, k, &labels[0], <double*>get_address(squared)
    )
    with nogil:
        run_scan(job, rows.thread_pool.state)
    if not is_in_range(squared.max()):
        return None
    limits = np.partition(squared, count - 1)[:, count - 1 : count] + get_scan_underflow(d, True)
    return np.flatnonzero((squared * (1 - get_scan_error(d, True)) <= limits).any(axis=0))


cdef bint rank_scanned_centers(
    const ScanJob* job, Py_ssize_t i, Py_ssize_t count, double* center_buffer, KeyedCenter* nearest
) noexcept nogil:
    """Write row i's `count` nearest centers and one more. Returns False for a near tie."""
    cdef Py_ssize_t j, p, d = job.data.d, center_bytes = d * (4 if job.is_float32 else 8)
    cdef Centers center = Centers(center_buffer, NULL, 1)
    cdef const double* scanned = job.squared_distances + i * job.k
    cdef double squared, factor = 1 - get_scan_error(d, True), margin = get_scan_underflow(d, True)
    for p in range(count + 1):
        nearest[p] = KeyedCenter(INFINITY, -1)
    for j in range(job.k):
        if not is_in_range(scanned[j]):
            return False
        if scanned[j] * factor - margin > nearest[count].key:
            continue
        source = <const char*>job.centers + j * center_bytes
        copy_values(NULL, CopyJob(source, center_buffer, job.is_float32, False, d))
        squared, p = job.data.kernels.compute_row_distance(job.data, i, &center, 0), count + 1
        while p and squared < nearest[p - 1].key:
            nearest[p], p = nearest[p - 1], p - 1
        nearest[p] = KeyedCenter(squared, <int>j)
    factor, margin = 1 - get_scan_error(d, False), get_scan_underflow(d, False)
    for p in range(count):
        if not nearest[p].key + margin < nearest[p + 1].key * factor:
            return False
    return True


def scan_nearest_centers(X, centers, Py_ssize_t count):
    """Return the squared distances and the indices of the nearest centers of a few rows, in order.

    Return None if the caller must convert or validate an argument, or resolve a near tie.
    """
    cdef MatrixView matrix = get_matrix_view(X), center_matrix = get_matrix_view(centers)
    cdef Py_ssize_t i, p, n = matrix.n, d = matrix.d, k = center_matrix.n
    if not (
        matrix.is_contiguous_float and center_matrix.is_contiguous_float
        and center_matrix.d == d > 0 and 0 < n <= tuning.SCAN_MAX_ROWS
        and (n == 1 or n * k * d <= tuning.SERIAL_SCAN_MAX_VALUES)
        and 0 < count <= min(k, <Py_ssize_t>tuning.SCAN_MAX_NEAREST)
    ):
        return None
    cdef Dataset data
    cdef KeyedCenter[tuning.SCAN_MAX_NEAREST + 2] nearest  # the last is scratch memory
    cdef int32_t[tuning.SCAN_MAX_ROWS] labels
    cdef bint is_ranked = True
    buffer = np_empty(n * k + d)
    squared_distances, indices = np_empty((n, count)), np_empty((n, count), INT32)
    cdef double* out = <double*>get_address(squared_distances)
    cdef int32_t* out_indices = <int32_t*>get_address(indices)
    initialize_dataset(&data, matrix.array.values, matrix.array.format == b"f", n, d)
    cdef ScanJob job = ScanJob(
        &data, center_matrix.array.values, center_matrix.array.format == b"f", k, &labels[0],
        <double*>get_address(buffer),
    )
    cdef double* center_buffer = job.squared_distances + n * k
    with nogil:
        run_scan(job, NULL)
        for i in range(n):
            is_ranked &= rank_scanned_centers(&job, i, count, center_buffer, nearest)
            for p in range(count):
                out[i * count + p], out_indices[i * count + p] = nearest[p].key, nearest[p].center
    return (squared_distances, indices) if is_ranked else None
