# Greedy k-means++ (Arthur and Vassilvitskii 2007): each row's distance from a growing set of
# centers, and how much a candidate would reduce the potential, which is the weighted sum of the
# squares of those distances.


cdef struct Seeding:
    CandidateEvaluation job
    PoolState* pool
    bint is_transposed  # the rows are copied to `job.panels`, which replace the filter
    Py_ssize_t max_candidates
    Py_ssize_t* candidates
    KeyedCenter* order  # of the candidates
    double potential


cdef void evaluate_candidates_task(
    void* context, Py_ssize_t task, Py_ssize_t worker
) noexcept nogil:
    cdef CandidateEvaluation* job = <CandidateEvaluation*>context
    cdef DistanceFilter* filter = &job.filter
    cdef Py_ssize_t start = task * filter.block_rows
    filter.data.kernels.evaluate_candidates(
        job, start, min(start + filter.block_rows, filter.data.n), filter.workspaces[worker]
    )


cpdef Py_ssize_t get_trial_count(Py_ssize_t n_clusters) noexcept nogil:
    """Return the number of candidates for each center, as the paper proposes."""
    return 2 + <Py_ssize_t>log(n_clusters)


cdef Py_ssize_t count_max_candidates(Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t max_batch_size = max(1, k // (tuning.SEEDING_BATCH_DIVISOR + 1))
    return min(<Py_ssize_t>tuning.MAX_SEEDING_CANDIDATES, get_trial_count(k) * max_batch_size)


cdef bint should_transpose(const Dataset* data, Py_ssize_t max_candidates) noexcept nogil:
    return data.indices == NULL and tuning.should_transpose_for_seeding(
        count_stored_values(data), data.d, max_candidates
    )


cdef void plan_seeding(
    Seeding* seeding, Dataset* data, Py_ssize_t max_candidates, FilterKind kind,
    Py_ssize_t worker_count,
) noexcept nogil:
    """`kind` is HAMERLY for transposed rows. The caller sets `job.min_squared_distances`."""
    memset(seeding, 0, sizeof(Seeding))
    seeding.max_candidates = max_candidates
    seeding.is_transposed = kind == HAMERLY and data.indices == NULL
    kind = NO_FILTER if kind == HAMERLY else kind
    plan_filter(&seeding.job.filter, data, max_candidates, kind, worker_count)
    seeding.job.filter.is_adaptive = True


cdef void allocate_seeding(Seeding* seeding, Arena* arena) noexcept nogil:
    cdef CandidateEvaluation* job = &seeding.job
    cdef Py_ssize_t count = seeding.max_candidates, n = round_up(job.filter.data.n, BATCH_ROWS)
    allocate_filter(&job.filter, 0, arena)
    if seeding.is_transposed:
        job.panels = <float*>arena_allocate(arena, n * job.filter.data.d, sizeof(float))
        job.min_squared_distances32 = <float*>arena_allocate(arena, n, sizeof(float))
        job.sample_weight32 = <float*>arena_allocate(arena, n, sizeof(float))
    job.upper = <float*>arena_allocate(arena, n, sizeof(float))
    job.batch_potentials = <double*>arena_allocate(arena, n // BATCH_ROWS, sizeof(double))
    seeding.candidates = <Py_ssize_t*>arena_allocate(arena, count, sizeof(Py_ssize_t))
    seeding.order = <KeyedCenter*>arena_allocate(arena, count, sizeof(KeyedCenter))


cdef void start_seeding(Seeding* seeding) noexcept nogil:
    cdef CandidateEvaluation* job = &seeding.job
    cdef const Dataset* data = job.filter.data
    cdef Py_ssize_t i
    cdef float error
    if job.panels:
        error = data.kernels.transpose_rows(data, <float*>job.panels) * (4 * UNIT_ROUNDOFF)
        # (distance + error)^2 <= (1 + 1 / 32) distance^2 + 33 error^2
        job.rounding_margin = 34 * (error + UNDERFLOW_MARGIN) * (error + UNDERFLOW_MARGIN)
        if error != error:  # some row is out of range, so all distances are in float64
            job.panels = NULL
    for i in range(data.n):
        job.min_squared_distances[i] = INFINITY
    for i in range(round_up(data.n, BATCH_ROWS)):
        if job.panels:
            job.min_squared_distances32[i] = INFINITY if i < data.n else 0
            job.sample_weight32[i] = <float>get_weight(data, i) if i < data.n else 0
        else:
            job.upper[i] = INFINITY


cdef int run_seeding_pass(
    Seeding* seeding, const Py_ssize_t* rows, Py_ssize_t count
) except -1 nogil:
    cdef DistanceFilter* filter = &seeding.job.filter
    copy_rows_to_centers(filter.data, rows, count, filter.centers.values)
    set_filter_centers(filter, NULL, filter.centers.values, False, count)
    seeding.job.candidates = rows
    return run_filter_pass(
        filter, seeding.pool, evaluate_candidates_task, &seeding.job, count_blocks(filter), False
    )


cdef int add_seeds(Seeding* seeding, const Py_ssize_t* rows, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t batch
    seeding.job.reduction_scale, seeding.potential = 0, 0
    run_seeding_pass(seeding, rows, count)
    for batch in range(ceil_div(seeding.job.filter.data.n, BATCH_ROWS)):
        seeding.potential += seeding.job.batch_potentials[batch]
        seeding.job.batch_potentials[batch] = seeding.potential  # cumulative, for sampling
    return 0


cdef Py_ssize_t draw_candidate(const Seeding* seeding, RandomStream* random) noexcept nogil:
    """Draw a row in proportion to its part of the potential, which must be positive."""
    cdef const Dataset* data = seeding.job.filter.data
    cdef const double* cumulative = seeding.job.batch_potentials
    cdef Py_ssize_t i, middle, row = 0, batch = 0, high = ceil_div(data.n, BATCH_ROWS) - 1
    cdef double sampling_weight, remainder = draw_uniform(random) * nextafter(seeding.potential, 0)
    while batch < high:
        middle = (batch + high) // 2
        if cumulative[middle] > remainder:
            high = middle
        else:
            batch = middle + 1
    remainder -= cumulative[batch - 1] if batch else 0
    for i in range(batch * BATCH_ROWS, min((batch + 1) * BATCH_ROWS, data.n)):
        sampling_weight = get_sampling_weight(data, seeding.job.min_squared_distances, i)
        if sampling_weight > 0:
            row, remainder = i, remainder - sampling_weight
            if remainder < 0:
                break
    return row


cdef Py_ssize_t find_central_row(const Seeding* seeding, Py_ssize_t default_row) noexcept nogil:
    """Of a few hundred dense rows that are not centers, return the nearest to the trimmed mean."""
    cdef const Dataset* data = seeding.job.filter.data
    cdef Centers origin = Centers(data.origin, NULL, 1)
    cdef Py_ssize_t i, nearest = default_row, step = 1 + data.n // tuning.CENTRAL_ROW_SAMPLE
    cdef double squared_distance, minimum = INFINITY
    for i from 0 <= i < (0 if data.indices else data.n) by step:
        squared_distance = data.kernels.compute_row_distance(data, i, &origin, 0)
        if squared_distance < minimum and (
            get_sampling_weight(data, seeding.job.min_squared_distances, i) > 0
        ):
            nearest, minimum = i, squared_distance
    return nearest


cdef Py_ssize_t select_candidates(
    Seeding* seeding, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t max_count,
    Py_ssize_t* out,
) except -1 nogil:
    """Write 1 to `max_count` of `rows` to `out`, by decreasing reduction, and return their number.

    A candidate is skipped if a selected one would become its nearest center, since most of its
    reduction is then gone. So is one whose reduction is under a third of the best.
    """
    cdef CandidateEvaluation* job = &seeding.job
    cdef DistanceFilter* filter = &job.filter
    cdef const Dataset* data = filter.data
    cdef KeyedCenter* order = seeding.order
    cdef Py_ssize_t worker, p, previous, selected_count = 0
    cdef Py_ssize_t slot_count = round_up(count, filter.tile_width)
    cdef int64_t reduction
    job.reduction_scale = min(2.0 ** 60 / seeding.potential, 1e300)  # so that sums fit int64
    job.normalized_reduction_scale = min(job.reduction_scale / data.scale / data.scale, 1e300)
    for worker in range(filter.worker_count):
        memset(filter.workspaces[worker].potential_reductions, 0, slot_count * sizeof(int64_t))
    run_seeding_pass(seeding, rows, count)

    for p in range(count):
        reduction = 0
        for worker in range(filter.worker_count):
            reduction += filter.workspaces[worker].potential_reductions[p]
        order[p] = KeyedCenter(-reduction, <int>p)
    qsort(order, count, sizeof(KeyedCenter), compare_keys)
    cdef double max_key = order[0].key / <int>tuning.MIN_REDUCTION_DIVISOR
    for p in range(count):
        if selected_count == max_count or (p and order[p].key > max_key):
            break
        out[selected_count] = rows[order[p].center]
        for previous in range(selected_count):
            if job.min_squared_distances[out[selected_count]] > data.kernels.compute_row_distance(
                data, out[selected_count], &filter.centers, order[previous].center
            ):
                break
        else:
            order[selected_count] = order[p]
            selected_count += 1
    return selected_count


cdef Py_ssize_t choose_seeds(
    Seeding* seeding, Py_ssize_t k, RandomStream* random, Py_ssize_t* seeds
) except -1 nogil:
    """Choose k rows, or fewer if every row coincides with one of them, and return their number.

    Once there are many centers, the next few hardly affect each other. So one pass evaluates the
    candidates for several of them, at the speed of a matrix product.
    """
    cdef const Dataset* data = seeding.job.filter.data
    cdef Py_ssize_t p, batch_size, count = 1, added_count = 0, trial_count = get_trial_count(k)
    draw_rows(random, data, NULL, 1, seeds)
    while count < k or not added_count:  # the first pass also validates the rows
        add_seeds(seeding, seeds + added_count, count - added_count)
        if count == k or seeding.job.filter.out_of_range or not seeding.potential > 0:
            break
        batch_size = min(
            max(1, count // tuning.SEEDING_BATCH_DIVISOR), k - count,
            seeding.max_candidates // trial_count,
        )
        for p in range(batch_size * trial_count):
            seeding.candidates[p] = draw_candidate(seeding, random)
        # In many dimensions a central row is near all others, yet the least likely to be drawn.
        if count == 2 and data.d >= tuning.CENTRAL_CANDIDATE_MIN_FEATURES:
            seeding.candidates[0] = find_central_row(seeding, seeding.candidates[0])
        added_count = count
        count += select_candidates(
            seeding, seeding.candidates, batch_size * trial_count, batch_size, seeds + count
        )
    return count


cdef class SeedingState:
    """Starts with no centers. A call takes up to `max_candidates` row indices.

    Unless `is_exact`, a distance may be an estimate that is proved to be within 10%, and is usually
    within a fraction of that. Sampling needs no more, and it saves reading the rows.
    """

    cdef Seeding seeding
    cdef RowBlock rows
    cdef object buffer
    cdef readonly object min_squared_distances
    """Each row's squared distance from the nearest center."""

    def __init__(self, RowBlock rows not None, Py_ssize_t max_candidates, bint is_exact=True):
        cdef Seeding* seeding = &self.seeding
        cdef Dataset* data = rows.ensure_normalization()
        cdef Arena arena = Arena(NULL, 0)
        cdef FilterKind kind = HAMERLY
        if rows.forced_filter != HAMERLY and (
            rows.forced_filter >= 0 or not should_transpose(data, max_candidates)
        ):
            kind = rows.prepare_filter(choose_yinyang_filter(data, max_candidates), True)
        plan_seeding(seeding, data, max_candidates, kind, rows.thread_pool.state.size)
        rows.thread_pool = limit_filter_workers(&seeding.job.filter, 0, rows.thread_pool)
        seeding.job.filter.is_adaptive, seeding.job.is_exact = rows.forced_filter < 0, is_exact
        self.rows, self.min_squared_distances = rows, np_empty(data.n)
        seeding.job.min_squared_distances = <double*>get_address(self.min_squared_distances)
        allocate_seeding(seeding, &arena)
        self.buffer = create_arena_buffer(&arena)
        allocate_seeding(seeding, &arena)
        start_seeding(seeding)

    @property
    def potential(self):
        return self.seeding.potential

    cdef int prepare_pass(self, const Py_ssize_t[::1] indices) except -1:
        cdef Py_ssize_t p, count = indices.shape[0], max_count = self.seeding.max_candidates
        if not 0 < count <= max_count:
            raise ValueError(f"indices must have length 1 to {max_count}, not {count}.")
        for p in range(count):
            check_index("indices", indices[p], self.rows.data.n)
        self.seeding.pool = self.rows.thread_pool.state
        return 0

    def add_centers(self, const Py_ssize_t[::1] indices not None):
        """Add the rows at `indices` as centers."""
        self.prepare_pass(indices)
        with nogil:
            add_seeds(&self.seeding, &indices[0], indices.shape[0])
        if self.seeding.job.filter.out_of_range:
            raise OutOfRangeError

    def find_best_candidate(self, const Py_ssize_t[::1] indices not None):
        """Return the one of `indices` that reduces the potential most, for tests."""
        cdef Py_ssize_t best
        self.prepare_pass(indices)
        select_candidates(&self.seeding, &indices[0], indices.shape[0], 1, &best)
        return best


def choose_plusplus_rows(RowBlock rows not None, Py_ssize_t n_clusters, uint64_t seed):
    """Return the row indices of `choose_seeds`."""
    cdef SeedingState state = SeedingState(rows, count_max_candidates(n_clusters), False)
    cdef RandomStream random = RandomStream(seed)
    indices = np_empty(n_clusters, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>get_address(indices)
    state.seeding.pool = rows.thread_pool.state
    with nogil:
        n_clusters = choose_seeds(&state.seeding, n_clusters, &random, out)
    if state.seeding.job.filter.out_of_range:
        raise OutOfRangeError
    return indices[:n_clusters]
