# Manhattan distances from dense rows to centers.


cdef inline double compute_manhattan_distance(
    const floating* a, const double* b, Py_ssize_t d
) noexcept nogil:
    """The reference implementation, which defines the result."""
    cdef Py_ssize_t i
    cdef double sum = 0.0

    for i in range(d):
        sum += fabs(<double>a[i] - b[i])

    return sum


cdef run_manhattan_job(RowBlock rows, centers, ManhattanJob job):
    """Fill in the inputs of `job`, whose outputs the caller has set, and run it over all rows."""
    centers64 = np.ascontiguousarray(centers, np.float64)
    check_dense(rows)
    check_floats(rows)
    job.data, job.k, job.out_of_range = &rows.data, len(centers), False
    job.centers = <const double*>rows.get_centers_address(centers64)
    job.centers32, job.origin = NULL, NULL
    if job.distances != NULL and centers.dtype != rows.dtype:
        raise ValueError(f"centers must have the rows' dtype {rows.dtype}, not {centers.dtype}.")
    # The float32 filter holds labels as float32 too. A float32 matrix requires float32 centers.
    cdef bint labels_fit = job.k <= 1 << 24
    if rows.data.is_float32 and centers.itemsize == 4 and (labels_fit or job.distances != NULL):
        job.centers32 = <const float*>get_address(centers)
    elif labels_fit and job.distances == NULL and rows.data.n >= tuning.MANHATTAN_FILTER_MIN_ROWS:
        origin = np.sort(centers64, axis=0)[job.k // 2]
        with np.errstate(all="ignore"):
            centers32 = (centers64 - origin).astype(np.float32)
        if np.isfinite(centers32).all():
            job.centers32 = <const float*>get_address(centers32)
            job.origin = <const double*>get_address(origin)

    def run_block(Py_ssize_t start, Py_ssize_t stop):
        cdef ManhattanJob block_job = job
        cdef Arena arena = Arena(NULL, 0)
        allocate_row_tile(block_job.data, &arena)
        _buffer = create_arena_buffer(&arena)
        block_job.tile = allocate_row_tile(block_job.data, &arena)
        with nogil:
            block_job.data.kernels.compute_manhattan_distances(&block_job, start, stop)
        if block_job.out_of_range:
            raise OutOfRangeError

    cdef double row_cycles = tuning.estimate_manhattan_cycles(job.k, rows.data.d)
    cdef Arena scratch = Arena(NULL, 0)
    allocate_row_tile(job.data, &scratch)
    run_in_blocks(limit_row_workers(rows, scratch.size), rows.data.n, row_cycles, run_block)


def assign_manhattan_labels(RowBlock rows not None, centers, double[::1] bound_margins=None):
    """Return each row's nearest center.

    `bound_margins` receives a tight lower bound on how much farther the second nearest is.
    """
    cdef int32_t[::1] labels = np.empty(rows.data.n, np.int32)
    cdef ManhattanJob job
    job.labels, job.distances = &labels[0], NULL
    job.bound_margins, job.bound_decrements = NULL, NULL
    if bound_margins is not None:
        check_length("bound_margins", bound_margins.shape[0], rows.data.n)
        job.bound_margins = &bound_margins[0]
    run_manhattan_job(rows, centers, job)
    return labels.base


def reassign_manhattan_labels(
    RowBlock rows not None, centers, const double[::1] bound_decrements not None, labels,
    double[::1] bound_margins not None,
):
    """Return the same from previous labels and margins, and update `bound_margins` in place.

    Since then, each margin has decreased by at most `bound_decrements[label]`.
    """
    cdef int32_t[::1] new_labels = labels.copy()
    cdef ManhattanJob job
    check_labels(new_labels, rows.data.n, len(centers))
    check_length("bound_margins", bound_margins.shape[0], rows.data.n)
    check_length("bound_decrements", bound_decrements.shape[0], len(centers))
    job.labels, job.bound_margins, job.distances = &new_labels[0], &bound_margins[0], NULL
    job.bound_decrements = &bound_decrements[0]
    run_manhattan_job(rows, centers, job)
    return new_labels.base


def compute_manhattan_distances(RowBlock rows not None, centers):
    """Return the n x k distances, in the dtype of the rows, which must be that of the centers."""
    out = np.empty((rows.data.n, len(centers)), rows.dtype)
    cdef ManhattanJob job
    job.labels, job.bound_margins, job.bound_decrements = NULL, NULL, NULL
    job.distances = <void*>get_address(out)
    run_manhattan_job(rows, centers, job)
    return out


def compute_manhattan_costs(RowBlock rows not None, centers, const int32_t[::1] labels not None):
    """Return each row's distance from its assigned center."""
    centers64 = np.ascontiguousarray(centers, np.float64)
    cdef const double* center_values = <const double*>rows.get_centers_address(centers64)
    cdef double[::1] out = np.empty(rows.data.n)
    check_dense(rows)
    check_floats(rows)
    check_labels(labels, rows.data.n, len(centers64))

    def compute_block(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t i, d = rows.data.d
        cdef const void* values = rows.data.values
        cdef const double* center
        with nogil:
            for i in range(start, stop):
                center = center_values + labels[i] * d
                if rows.data.is_float32:
                    out[i] = compute_manhattan_distance(<const float*>values + i * d, center, d)
                else:
                    out[i] = compute_manhattan_distance(<const double*>values + i * d, center, d)

    cdef double row_cycles = tuning.estimate_manhattan_cost_cycles(rows.data.d)
    run_in_blocks(rows.thread_pool, rows.data.n, row_cycles, compute_block)
    return out.base
