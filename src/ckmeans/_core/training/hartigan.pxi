# The driver of Hartigan's method (Hartigan 1975), whose transfers of single rows escape local
# minima of Lloyd's algorithm. vector/hartigan.pxi has the kernels, and defines the terms.

ctypedef void (*HartiganKernel)(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef struct HartiganCall:
    HartiganKernel kernel
    HartiganJob* job
    Py_ssize_t start, stop


cdef void call_hartigan_task(void* context, Py_ssize_t _task, Py_ssize_t _worker) noexcept nogil:
    cdef HartiganCall* call = <HartiganCall*>context
    call.kernel(call.job, call.start, call.stop)


cdef void allocate_transfer_scratch(HartiganJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t slot_count = round_up(job.k, MAX_TILE_WIDTH)
    cdef Py_ssize_t padded_d = 0 if job.data.indices else round_up(job.data.d, MAX_TILE_WIDTH)
    job.products = <float*>arena_allocate(arena, TRANSFER_BATCH_ROWS * slot_count, sizeof(float))
    job.losses = <float*>arena_allocate(arena, slot_count, sizeof(float))
    job.staged_values = <float*>arena_allocate(arena, TRANSFER_BATCH_ROWS * padded_d, sizeof(float))


cdef struct TransferWindow:  # rows that are evaluated in parallel, against the same sums
    const HartiganJob* job
    char* scratch
    Py_ssize_t worker_bytes


cdef void evaluate_transfers_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef TransferWindow* window = <TransferWindow*>context
    cdef HartiganJob job = window.job[0]
    cdef Arena arena = Arena(window.scratch + worker * window.worker_bytes, 0)
    allocate_transfer_scratch(&job, &arena)
    job.data.kernels.transfer_rows(
        &job, task * BATCH_ROWS, min((task + 1) * BATCH_ROWS, job.data.n)
    )


cdef void allocate_hartigan(HartiganJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t slot_count = round_up(job.k, MAX_TILE_WIDTH)
    cdef Py_ssize_t dense_d = 0 if job.data.indices else job.data.d
    cdef Py_ssize_t last_tile_start = (job.k - 1) & -job.data.kernels.tile_width
    cdef Py_ssize_t sum_count = round_up(job.k, 4)
    if not job.row_major:
        sum_count = last_tile_start + get_sum_stride(job, last_tile_start)
    if job.spherical and job.data.indices == NULL:
        job.data.scale = 1
        allocate_normalization(&job.data, arena)  # its origin stays zero, the sphere's center
    job.sums = <float*>arena_allocate(
        arena, sum_count * job.padded_d + MAX_TILE_WIDTH, sizeof(float)
    )
    job.squared_norms = <double*>arena_allocate(arena, slot_count, sizeof(double))
    job.cluster_weights = <double*>arena_allocate(arena, slot_count, sizeof(double))
    job.cluster_weights32 = <float*>arena_allocate(arena, slot_count, sizeof(float))
    job.between_cluster_terms = <float*>arena_allocate(arena, slot_count, sizeof(float))
    allocate_transfer_scratch(job, arena)
    job.transfer_margins = <float*>arena_allocate(
        arena, round_up(job.data.n, BATCH_ROWS), sizeof(float)
    )
    job.dense_indices = <int32_t*>arena_allocate(arena, dense_d, sizeof(int32_t))


cdef double get_center_factor(const HartiganJob* job, Py_ssize_t j) noexcept nogil:
    """Return the factor that turns the sum of cluster j into its normalized center."""
    cdef double divisor = job.cluster_weights[j]
    if job.spherical:  # the term is 2 |sum|, and a unit vector's normalized norm is `scale`
        divisor = job.between_cluster_terms[j] / (2 * job.data.scale)
    return 1 / divisor if divisor > 0 else 0


cdef class HartiganState:
    """The sums and weights of the clusters of `rows`, initialized from a copy of `labels`.

    It works in float32, so the transfers are reliable only if the clusters' radii are not tiny
    relative to their distances from the normalization's origin.
    """

    cdef HartiganJob job
    cdef RowBlock rows
    cdef object buffer
    cdef readonly object labels

    def __init__(self, RowBlock rows not None, labels, Py_ssize_t n_clusters, bint spherical):
        cdef HartiganJob* job = &self.job
        cdef Dataset* data = &job.data
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t j

        self.rows, self.labels = rows, np.array(labels, np.int32)
        cdef int32_t[::1] label_view = self.labels
        check_labels(label_view, rows.data.n, n_clusters)
        if rows.data.indices:
            rows.ensure_row_cache(YINYANG_FLOAT32)  # that filter's normalized float32 rows
        job.data = rows.ensure_normalization()[0]
        job.labels, job.k, job.spherical = &label_view[0], n_clusters, spherical
        job.row_major = data.indices == NULL and data.d >= tuning.HARTIGAN_ROW_MAJOR_MIN_FEATURES
        job.padded_d = round_up(data.d, data.kernels.tile_width // 2 if job.row_major else 1)
        allocate_hartigan(job, &arena)  # without a buffer, this only measures the size
        self.buffer = create_arena_buffer(&arena)
        allocate_hartigan(job, &arena)
        memset(arena.base, 0, get_arena_bytes(&arena))
        if not data.indices:
            for j in range(data.d):
                job.dense_indices[j] = <int32_t>j
        for j in range(n_clusters, round_up(n_clusters, MAX_TILE_WIDTH)):
            job.between_cluster_terms[j] = INFINITY  # so that no row moves to a padding slot
        self.run_over_rows(data.kernels.compute_hartigan_sums)

    cdef int run_in_steps(
        self, HartiganKernel kernel, Py_ssize_t count, Py_ssize_t step, double item_cycles
    ) except -1:
        """Run `kernel` over `count` items, `step` at a time, and check for signals in between.

        Each step is one task, so it runs on the calling thread. `item_cycles` is in CPU cycles.
        """
        cdef HartiganCall call = HartiganCall(kernel, &self.job, 0, 0)
        with nogil:
            while call.stop < count:
                call.start, call.stop = call.stop, min(call.stop + step, count)
                run_tasks(
                    self.rows.thread_pool.state, call_hartigan_task, &call, 0, 1,
                    item_cycles * (call.stop - call.start),
                )
        return 0

    cdef double estimate_row_cycles(self) noexcept:
        cdef const Dataset* data = &self.job.data
        return tuning.estimate_transfer_cycles(self.job.k, count_stored_values(data) // data.n)

    cdef int transfer_in_windows(self, Py_ssize_t window_batches) except -1:
        """Alternate between evaluating a window of rows in parallel, and transferring them."""
        cdef HartiganJob* job = &self.job
        cdef HartiganJob sizing_job = job[0]
        cdef Py_ssize_t stop, first = 0, n = job.data.n, batch_count = ceil_div(n, BATCH_ROWS)
        cdef double cycles = window_batches * BATCH_ROWS * self.estimate_row_cycles()
        cdef Arena arena = Arena(NULL, 0)
        allocate_transfer_scratch(&sizing_job, &arena)
        cdef TransferWindow window = TransferWindow(job, NULL, get_arena_bytes(&arena))
        cdef ThreadPool pool = limit_row_workers(self.rows, window.worker_bytes)
        arena.size = window.worker_bytes * pool.state.size
        _buffer, targets = create_arena_buffer(&arena), np.full(n, -1, INT32)
        memset(arena.base, 0, window.worker_bytes * pool.state.size)  # kernels read the padding
        window.scratch, job.targets = arena.base, <int32_t*>get_address(targets)
        try:
            with nogil:
                while first < batch_count:
                    stop = min(first + window_batches, batch_count)
                    run_tasks(pool.state, evaluate_transfers_task, &window, first, stop, cycles)
                    job.data.kernels.apply_transfers(
                        job, first * BATCH_ROWS, min(stop * BATCH_ROWS, n)
                    )
                    first = stop
        finally:
            job.targets = NULL
        return 0

    cdef int run_over_rows(self, HartiganKernel kernel) except -1:
        cdef const Dataset* data = &self.job.data
        cdef double cycles = self.estimate_row_cycles()
        cdef Py_ssize_t step = 1 + <Py_ssize_t>(tuning.HARTIGAN_STEP_CYCLES / cycles)
        return self.run_in_steps(kernel, data.n, round_up(step, BATCH_ROWS), cycles)

    def transfer_rows(self):
        """Evaluate the rows whose decremented margins are not positive. Return how many moved.

        The first pass evaluates every row, and so does the pass after one in which none moved.
        """
        cdef HartiganJob* job = &self.job
        job.margin_decrement = INFINITY
        if job.transfer_count:
            job.margin_decrement = <float>(
                tuning.MARGIN_DECREMENT_FACTOR * job.total_gain / job.transfer_count
            )
        job.total_gain = job.transfer_count = 0
        cdef Py_ssize_t window_batches = tuning.count_window_batches(
            job.data.n // BATCH_ROWS, BATCH_ROWS * self.estimate_row_cycles()
        )
        if window_batches:
            self.transfer_in_windows(window_batches)
        else:
            self.run_over_rows(job.data.kernels.transfer_rows)
        return job.transfer_count

    def compute_center_distances(self):
        """Return the normalized distances between the centers, and the weights for Ward's method.

        On a sphere, a merge costs as if each cluster's weight were the norm of its sum.
        """
        cdef HartiganJob* job = &self.job
        cdef Py_ssize_t a, b, k = job.k, d = job.data.d
        cdef double[:, ::1] matrix = np.zeros((k, k))  # dot products, and then distances
        cdef double[::1] cluster_weights = np.empty(k), factors = np.empty(k)
        cdef const double* squared_norms = job.squared_norms
        cdef double squared

        job.gram_matrix = &matrix[0, 0]
        self.run_in_steps(
            job.data.kernels.accumulate_gram_matrix, d,
            d if job.row_major else <Py_ssize_t>tuning.GRAM_BLOCK_COLUMNS,
            tuning.estimate_gram_column_cycles(k),
        )
        with nogil:
            for a in range(k):
                cluster_weights[a], factors[a] = job.cluster_weights[a], get_center_factor(job, a)
                if job.spherical:
                    cluster_weights[a] = 1 / factors[a] if factors[a] else 0
                for b in range(a + 1):
                    squared = squared_norms[a] * factors[a] ** 2
                    squared += squared_norms[b] * factors[b] ** 2
                    squared -= 2 * matrix[a, b] * factors[a] * factors[b]
                    matrix[a, b] = matrix[b, a] = sqrt(squared) if 0 < squared < INFINITY else 0
        return matrix.base, cluster_weights.base

    @property
    def between_cluster_term(self):
        """The sum over clusters of |sum|^2 / weight, or of 2 |sum| if spherical.

        The cost is the rows' total sum of squares, which no transfer changes, minus this.
        """
        cdef const HartiganJob* job = &self.job
        cdef double total = 0, inverse_scale = 1 / job.data.scale
        cdef Py_ssize_t j
        for j in range(job.k):
            total += job.between_cluster_terms[j]
        return total * inverse_scale * (1 if job.spherical else inverse_scale)

    @property
    def centers(self):
        """The means, in the dtype of the rows. That of an empty cluster is arbitrary."""
        cdef const HartiganJob* job = &self.job
        cdef Py_ssize_t j, column, stride, d = job.data.d
        centers = np.empty((job.k, d))
        cdef double* out = <double*>get_address(centers)
        cdef const float* sum
        cdef double factor, value, max_value = FLT_MAX if job.data.is_float32 else DBL_MAX
        cdef double max_norm = 2 * min(sqrt(job.max_squared_norm), MAX_ROW_NORM)
        cdef double inverse_scale = 1 / job.data.scale
        with nogil:
            for j in range(job.k):
                sum, stride = get_cluster_sum(job, j), get_sum_stride(job, j)
                factor = get_center_factor(job, j)
                for column in range(d):
                    # No mean's norm exceeds the largest row's. At twice that, the value is only
                    # rounding error or overflow, and the origin's coordinate replaces it.
                    value = sum[column * stride] * factor
                    value = value * inverse_scale if abs(value) <= max_norm else 0
                    value = job.data.origin[column] + value
                    out[j * d + column] = min(max(value, -max_value), max_value)
        return centers.astype(self.rows.dtype, copy=False)
