# The Euclidean distances from every row to every center.


cdef struct PairwisePass:
    PairwiseJob job
    Py_ssize_t tile_width  # in points; half that of a filter if the rows are float64
    Py_ssize_t task_rows
    char* out


cdef inline void* allocate_row_tile(const Dataset* data, Arena* arena) noexcept nogil:
    """Allocate the columns that a tile of rows can use, and one more."""
    cdef Py_ssize_t tile_width = data.kernels.tile_width
    return arena_allocate(arena, min(data.d, tile_width * data.max_row_nnz) + 1, 4 * tile_width)


cdef double compute_squared_norm(
    const Dataset* data, const Centers* points, Py_ssize_t j
) noexcept nogil:
    if points.squared_norms:
        return points.squared_norms[j].high
    return data.kernels.compute_point_distance(points.values + j * data.d, NULL, data.d)


cdef bint prefers_products(const Dataset* data, const Centers* points) noexcept nogil:
    """Dense rows must be long, and so near the origin that cancellation is rare."""
    cdef Py_ssize_t j, d = data.d
    cdef double squared_norms = 0, squared_distances = 0
    if data.indices or data.is_float32 or d < tuning.PAIRWISE_PRODUCT_MIN_FEATURES:
        return data.indices != NULL
    for j in range(1, points.k):
        squared_norms += compute_squared_norm(data, points, j)
        squared_distances += data.kernels.compute_point_distance(
            points.values + j * d, points.values + (j - 1) * d, d
        )
    return squared_norms < tuning.PAIRWISE_PRODUCT_MAX_OFFSET * squared_distances


cdef void pack_points(
    const PairwiseJob* job, Py_ssize_t tile_width, Py_ssize_t start, floating* packed
) noexcept nogil:
    """Pack columns from `start` on as the kernel reads them: in tiles of d + 1 columns."""
    cdef Py_ssize_t j, tile, lane, column, d = job.data.d, k = job.points.k
    cdef double factor = -2 if job.uses_products else 1
    cdef floating* out
    for tile in range(ceil_div(k, tile_width)):
        for lane in range(min(k, tile_width)):
            j = get_first_tile_point(tile, tile_width, k) + lane
            out = packed + tile * tile_width * (d + 1) + lane
            for column in range(start, min(start + tuning.PAIRWISE_PACKING_TASK_COLUMNS, d)):
                out[column * tile_width] = <floating>(factor * job.points.values[j * d + column])
            if job.uses_products and start == 0:
                out[d * tile_width] = <floating>compute_squared_norm(job.data, &job.points, j)


cdef void pack_points_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef PairwisePass* state = <PairwisePass*>context
    cdef Py_ssize_t start = task * tuning.PAIRWISE_PACKING_TASK_COLUMNS
    if state.job.data.is_float32:
        pack_points(&state.job, state.tile_width, start, <float*>state.job.packed)
    else:
        pack_points(&state.job, state.tile_width, start, <double*>state.job.packed)


cdef void compute_pairwise_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef PairwisePass* state = <PairwisePass*>context
    cdef PairwiseJob* job = &state.job
    cdef Py_ssize_t start = task * state.task_rows
    cdef Py_ssize_t stop = min(start + state.task_rows, job.data.n)
    cdef Py_ssize_t row_bytes = job.points.k * get_itemsize(job.data)
    while start < stop:
        job.data.kernels.compute_pairwise_distances(
            job, start, min(start + BATCH_ROWS, stop), state.out + start * row_bytes
        )
        start += BATCH_ROWS


def compute_euclidean_distances(RowBlock rows not None, centers):
    """Return the n x k distances, in the dtype of the rows, which must represent the centers."""
    rows = rows.to_floats()
    cdef PairwisePass state
    cdef Dataset* data = &rows.data
    cdef PoolState* pool = rows.thread_pool.state
    cdef Py_ssize_t n = data.n, d = data.d, k = len(centers)
    cdef Py_ssize_t tile_width = data.kernels.tile_width // (1 if data.is_float32 else 2)
    cdef Py_ssize_t padded_k = round_up(k, tile_width)
    cdef double row_cycles = tuning.estimate_pairwise_cycles(k, get_mean_row_nnz(data))

    out = np.empty((n, k), rows.dtype)
    state.job.data, state.job.packed, state.job.out_of_range = data, NULL, False
    _buffer = rows.convert_centers(centers, &state.job.points)
    state.out, state.tile_width = <char*>get_address(out), tile_width
    state.task_rows = tuning.count_pairwise_task_rows(n, row_cycles, BATCH_ROWS)
    if tuning.should_pack_pairwise(n, k, padded_k, d, tile_width, data.indices != NULL):
        packed = np.zeros(padded_k * (d + 1), rows.dtype)
        state.job.packed = <char*>get_address(packed)
        state.job.uses_products = prefers_products(data, &state.job.points)
    with nogil:
        if state.job.packed:
            run_tasks(
                pool, pack_points_task, &state, 0,
                ceil_div(d, tuning.PAIRWISE_PACKING_TASK_COLUMNS), 2.0 * k * d,
            )
        run_tasks(
            pool, compute_pairwise_task, &state, 0, ceil_div(n, state.task_rows), n * row_cycles
        )
    if state.job.out_of_range:
        raise OutOfRangeError
    return out
