# Mini-batch k-means: centers are updated by one mini-batch after another, from int8 rows alone.

MINIBATCH_MAX_FEATURES = MAX_INT8_FEATURES
MINIBATCH_MAX_CLUSTERS = CANDIDATE_COUNT << 16  # the entries of a candidate list have 16 bits


cdef void quantize_minibatches_task(
    void* context, Py_ssize_t task, Py_ssize_t worker
) noexcept nogil:
    cdef MiniBatchJob* job = <MiniBatchJob*>context
    cdef Py_ssize_t start = task * tuning.QUANTIZATION_TASK_POSITIONS
    cdef Py_ssize_t stop = min(start + tuning.QUANTIZATION_TASK_POSITIONS, job.minibatch_rows)
    job.filter.data.kernels.quantize_minibatches(job, start, stop, job.filter.workspaces[worker])


cdef Py_ssize_t count_visited_centers(const MiniBatchJob* job) noexcept nogil:
    return job.neighbor_count * job.filter.tile_width or job.filter.centers.k


cdef Py_ssize_t count_minibatch_task_rows(const MiniBatchJob* job) noexcept nogil:
    return BATCH_ROWS * tuning.count_minibatch_task_batches(
        job.minibatch_rows // BATCH_ROWS, count_visited_centers(job), job.filter.data.d,
        job.full_search, job.filter.worker_count,
    )


cdef void assign_minibatch_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef MiniBatchJob* job = <MiniBatchJob*>context
    cdef Py_ssize_t start = job.start + task * job.filter.block_rows
    cdef Py_ssize_t stop = min(start + job.filter.block_rows, job.start + job.minibatch_rows)
    job.filter.data.kernels.assign_minibatch(job, start, stop, job.filter.workspaces[worker])


cdef void pack_minibatch_task(void* context, Py_ssize_t tile, Py_ssize_t worker) noexcept nogil:
    cdef MiniBatchJob* job = <MiniBatchJob*>context
    if job.filter.is_tile_stale[tile]:
        job.filter.data.kernels.pack_minibatch_tile(job, tile, job.filter.workspaces[worker])
        job.filter.is_tile_stale[tile] = False


cdef void update_minibatch_task(void* context, Py_ssize_t tile, Py_ssize_t worker) noexcept nogil:
    """Update the centers of one tile, and pack them while they are in cache."""
    cdef MiniBatchJob* job = <MiniBatchJob*>context
    cdef DistanceFilter* filter = &job.filter
    cdef Py_ssize_t j
    for j in range(tile * filter.tile_width, min((tile + 1) * filter.tile_width, filter.centers.k)):
        filter.data.kernels.update_minibatch_center(job, j, filter.workspaces[worker])
    filter.data.kernels.pack_minibatch_tile(job, tile, filter.workspaces[worker])


cdef void allocate_minibatch(MiniBatchJob* job, Arena* arena) noexcept nogil:
    cdef DistanceFilter* filter = &job.filter
    cdef Py_ssize_t slot_count = filter.tile_count * filter.tile_width, size = job.minibatch_rows
    cdef Py_ssize_t n = job.minibatch_count * size + BATCH_ROWS  # kernels read past the last row
    allocate_filter(filter, 0, arena)
    allocate_quantized(&job.quantized, n, n * filter.row_bytes, filter.axes != NULL, arena)
    job.sample_weight = <float*>arena_allocate(arena, n, sizeof(float))
    job.candidate_lists = <uint16_t*>arena_allocate(arena, n * CANDIDATE_COUNT, sizeof(uint16_t))
    job.home_tiles = <int32_t*>arena_allocate(arena, n if job.row_tiles else 0, sizeof(int32_t))
    job.labels = <int32_t*>arena_allocate(arena, size, sizeof(int32_t))
    job.row_assignments = <RowAssignment*>arena_allocate(arena, size, sizeof(RowAssignment))
    job.members = <int32_t*>arena_allocate(arena, size + MAX_PREFETCH_ROWS, sizeof(int32_t))
    job.member_indptr = <int32_t*>arena_allocate(arena, slot_count + 2, sizeof(int32_t))
    job.quantized_centers = <char*>arena_allocate(arena, slot_count, job.center_bytes)
    job.terms = <DistanceTerms*>arena_allocate(arena, slot_count, sizeof(DistanceTerms))


cdef void sort_members(MiniBatchJob* job) noexcept nogil:
    """Fill in `members` and `member_indptr` by a counting sort of the labels."""
    cdef Py_ssize_t p, j, k = job.filter.centers.k, count = job.minibatch_rows
    cdef int32_t* next_index = job.member_indptr + 1
    memset(job.member_indptr, 0, (k + 2) * sizeof(int32_t))
    for p in range(count):
        next_index[job.labels[p] + 1] += 1
    for j in range(k):
        next_index[j + 1] += next_index[j]
    for p in range(count):
        j = job.labels[p]
        job.members[next_index[j]] = <int32_t>p
        next_index[j] += 1
    memset(job.members + count, 0, MAX_PREFETCH_ROWS * sizeof(int32_t))


cdef class MiniBatchState:
    """Splits dense `rows` into `minibatch_count` mini-batches, to update a copy of `centers`.

    `row_tiles` gives each row a tile of nearby centers. It then visits only that tile's neighbors.
    With `uses_axes`, leading axes stay out of the int8 rows, which is slower but more precise.
    """

    cdef MiniBatchJob job
    cdef RowBlock rows
    cdef Py_ssize_t searched_count  # mini-batches whose rows have candidate lists
    cdef object buffer, cluster_weights, center_variances, neighbor_tiles
    cdef readonly object centers
    """In float64. They change in place, as do `costs` and `utilities`."""
    cdef readonly object costs, utilities
    """For each center, the cost of its recent rows, and its increase if the center were removed."""
    cdef readonly double quantization_error
    """The weighted sum of the squared distances from the rows to their quantized vectors."""

    def __init__(
        self, RowBlock rows not None, centers, Py_ssize_t minibatch_count, bint spherical, rng,
        const int32_t[::1] row_tiles=None, bint uses_axes=True,
    ):
        cdef MiniBatchJob* job = &self.job
        cdef DistanceFilter* filter = &job.filter
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t r, slot, slot_count, n = rows.data.n, d = rows.data.d, k = len(centers)
        cdef double error, total_error = 0
        check_dense(rows)
        if d > MINIBATCH_MAX_FEATURES or k > MINIBATCH_MAX_CLUSTERS:
            raise ValueError(
                f"centers must have at most {MINIBATCH_MAX_CLUSTERS} rows and "
                f"{MINIBATCH_MAX_FEATURES} columns, not {k} and {d}."
            )
        if minibatch_count < 1:
            raise ValueError(f"minibatch_count must be at least 1, not {minibatch_count}.")

        self.rows, self.centers = rows, np.array(centers, np.float64, order="C")
        self.cluster_weights, self.costs, self.utilities = np.zeros((3, k))
        self.center_variances = np.ones(k)
        if uses_axes:
            rows.ensure_axes()
        plan_filter(filter, rows.ensure_normalization(), k, YINYANG_INT8, rows.thread_pool.size)
        filter.axes = filter.axes if uses_axes else NULL
        if row_tiles is not None:
            check_labels(row_tiles, n, filter.tile_count)
            row_order = np.argsort(row_tiles.base, kind="stable")
            job.row_order, job.row_tiles = <const Py_ssize_t*>get_address(row_order), &row_tiles[0]
        rows.thread_pool = limit_filter_workers(filter, 0, rows.thread_pool)
        # Enough slots that every entry of a candidate list is set.
        filter.tile_count = ceil_div(round_up(k, CANDIDATE_COUNT), filter.tile_width)
        job.minibatch_count = minibatch_count
        job.minibatch_rows = round_up(ceil_div(n, minibatch_count), 4)
        filter.block_rows = count_minibatch_task_rows(job)
        job.center_bytes, job.spherical = round_up(d, 2 * filter.tile_width), spherical
        allocate_minibatch(job, &arena)
        self.buffer = create_arena_buffer(&arena)
        allocate_minibatch(job, &arena)
        filter.centers.values = <double*>rows.get_centers_address(self.centers)
        job.cluster_weights = <double*>get_address(self.cluster_weights)
        job.center_variances = <double*>get_address(self.center_variances)
        job.costs = <double*>get_address(self.costs)
        job.utilities = <double*>get_address(self.utilities)
        rotations = rng.integers(minibatch_count, size=job.minibatch_rows, dtype=np.intp)
        job.rotations = <const Py_ssize_t*>get_address(rotations)
        with nogil:
            slot_count = filter.tile_count * filter.tile_width
            for slot in range(slot_count):
                filter.slot_to_center[slot] = <int32_t>slot
            memset(filter.is_tile_stale, True, filter.tile_count)
            memset(job.quantized_centers, 0, slot_count * job.center_bytes)
            run_tasks(
                rows.thread_pool.state, quantize_minibatches_task, job, 0,
                ceil_div(job.minibatch_rows, tuning.QUANTIZATION_TASK_POSITIONS),
                n * (tuning.QUANTIZE_ROW_CYCLES + d),
            )
            for r in range(minibatch_count * job.minibatch_rows):
                error = job.quantized.error[r]
                error = error if error < OUT_OF_RANGE_ERROR else INFINITY
                total_error += job.sample_weight[r] * error * error if job.sample_weight[r] else 0
        self.quantization_error = total_error / rows.data.scale / rows.data.scale

    def set_neighbor_tiles(self, const int32_t[:, ::1] neighbor_tiles not None):
        """Set the tiles that the rows of each tile visit in a full search. It keeps the array."""
        cdef Py_ssize_t tile_count = ceil_div(self.job.filter.centers.k, self.job.filter.tile_width)
        if self.job.row_tiles == NULL:
            raise ValueError("neighbor_tiles needs row_tiles.")
        self.neighbor_tiles = np.ravel(neighbor_tiles)
        check_labels(self.neighbor_tiles, tile_count * neighbor_tiles.shape[1], tile_count)
        self.job.neighbor_tiles = <const int32_t*>get_address(self.neighbor_tiles)
        self.job.neighbor_count = neighbor_tiles.shape[1]

    def run_step(
        self, Py_ssize_t minibatch, bint full_search, double weight_decay, double bias_correction
    ):
        """Multiply the cluster weights by `weight_decay`, then update the centers by a mini-batch.

        The variance of a mean adds to its squared distance from every row. With many columns a
        center that has few rows would thus lose them all, so `bias_correction` times that variance
        is subtracted again. A mini-batch needs one `full_search` before a candidate search.
        """
        cdef MiniBatchJob* job = &self.job
        cdef DistanceFilter* filter = &job.filter
        cdef PoolState* pool = self.rows.thread_pool.state
        cdef Py_ssize_t j, k = filter.centers.k
        cdef Py_ssize_t stop = min(self.searched_count + full_search, job.minibatch_count)
        cdef double pack_cycles, assign_cycles, update_cycles
        if not 0 <= minibatch < stop:
            raise ValueError(
                f"minibatch={minibatch} is out of order: with full_search={full_search} it must be "
                f"in [0, {stop})."
            )
        job.bias_correction = bias_correction
        job.keeps_candidates = job.neighbor_count and minibatch < self.searched_count
        self.searched_count = max(self.searched_count, minibatch + 1)
        pack_cycles, assign_cycles, update_cycles = tuning.estimate_minibatch_cycles(
            job.minibatch_rows, k, count_visited_centers(job), filter.data.d, full_search
        )
        with nogil:
            for j in range(k):
                job.cluster_weights[j] *= weight_decay
                job.costs[j] *= tuning.STATISTICS_DECAY
                job.utilities[j] *= tuning.STATISTICS_DECAY
            run_tasks(pool, pack_minibatch_task, job, 0, filter.tile_count, pack_cycles)
            job.start, job.full_search = minibatch * job.minibatch_rows, full_search
            filter.block_rows = count_minibatch_task_rows(job)
            run_tasks(
                pool, assign_minibatch_task, job, 0,
                ceil_div(job.minibatch_rows, filter.block_rows), assign_cycles,
            )
            sort_members(job)
            run_tasks(pool, update_minibatch_task, job, 0, filter.tile_count, update_cycles)

    def estimate_cost(self):
        """Return the cost of all rows, as estimated from the last mini-batch."""
        cdef const MiniBatchJob* job = &self.job
        cdef double cost = 0, scale = job.filter.data.scale
        cdef Py_ssize_t p
        for p in range(job.minibatch_rows if self.searched_count else 0):
            cost += job.row_assignments[p].weight * job.row_assignments[p].best
        return cost * job.minibatch_count / scale / scale

    def split_clusters(self, clusters, reassigned, new_centers):
        """Move the centers `reassigned` to `new_centers`, each to share one of `clusters`."""
        cdef Py_ssize_t j
        self.centers[reassigned] = new_centers
        self.center_variances[reassigned] = self.center_variances[clusters]
        for statistic in self.cluster_weights, self.costs, self.utilities:
            statistic[reassigned] = statistic[clusters] = statistic[clusters] / 2
        for j in reassigned:
            self.job.filter.is_tile_stale[j // self.job.filter.tile_width] = True
