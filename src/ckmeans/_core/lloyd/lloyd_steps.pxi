# The steps of Lloyd's algorithm: assign the rows, sum the clusters and update the centers.
#
# Plan, allocate (see system/arena.pxd), compute the data's normalization, then start. After a pass,
# `filter.out_of_range` means that some row was not finite or too large, so the labels are invalid.

# Setting up a run


cdef Py_ssize_t plan_shards(ClusterSums* sums, const Dataset* data, Py_ssize_t k) noexcept nogil:
    """Plan by the shape alone. Returns the rows of the largest task that divides a shard evenly.

    Each update reads every shard's sums, often from another core, so short passes get few shards.
    """
    cdef Py_ssize_t max_count = min(
        <Py_ssize_t>tuning.MAX_SHARDS,
        count_stored_values(data) // (tuning.MIN_VALUES_PER_SHARD_SUM * k * data.d),
        tuning.MAX_SHARD_VALUES // (k * (data.d + tuning.SHARD_TOTALS_VALUES)),
    )
    cdef double row_cycles = tuning.estimate_assignment_cycles(get_mean_row_nnz(data), k, False)
    cdef Py_ssize_t count = 1
    while 2 * count <= max_count and data.n * row_cycles > tuning.SHARD_CYCLES * count * count:
        count *= 2
    cdef Py_ssize_t blocks_per_shard = ceil_div(data.n, count * MAX_TASK_ROWS)
    cdef Py_ssize_t alignment = (
        MAX_BLOCK_ROWS if data.n > tuning.SMALL_SHARD_MAX_ROWS else 2 * BATCH_ROWS
    )
    cdef Py_ssize_t block_rows = round_up(ceil_div(data.n, count * blocks_per_shard), alignment)
    sums.shard_rows = blocks_per_shard * block_rows
    sums.shard_count = ceil_div(data.n, sums.shard_rows)
    sums.values_stride, sums.totals_stride = round_up(k * data.d, 8), round_up(k, 8)
    return block_rows


cdef inline double estimate_sum_cycles(const Dataset* data) noexcept nogil:
    """Estimate the work to add one row to its cluster's sum."""
    return tuning.SUM_ROW_CYCLES + count_stored_values(data) // data.n


cdef void plan_lloyd(
    LloydRun* run, Dataset* data, Py_ssize_t k, FilterKind kind, Py_ssize_t worker_count
) noexcept nogil:
    cdef ClusterSums* sums = &run.sums
    cdef DistanceFilter* filter = &run.assignment.filter
    memset(run, 0, sizeof(LloydRun))
    plan_filter(filter, data, k, kind, worker_count)
    plan_projection(filter, True)
    cdef Py_ssize_t block_rows = plan_shards(sums, data, k)
    worker_count = 1 if filter.is_serial else worker_count

    # Assignment and summation are fused if there are enough shards to distribute and to probe.
    # A short pass gains more from keeping its rows on one core than from a balanced load.
    cdef double cycles = estimate_row_cycles(filter)
    cdef Py_ssize_t min_shards = tuning.get_min_fused_shards(worker_count, kind == YINYANG_INT8)
    run.is_fused = sums.shard_count >= min_shards
    run.is_fused |= data.n * cycles < tuning.SHORT_PASS_CYCLES and sums.shard_count >= worker_count
    if run.is_fused and kind == HAMERLY and block_rows * cycles < tuning.MAX_TASK_CYCLES:
        filter.block_rows = block_rows
    while sums.shard_count > 1 and sums.shard_rows % filter.block_rows:  # no block spans two shards
        filter.block_rows //= 2
    sums.shard_rows = round_up(sums.shard_rows, filter.block_rows)
    if not run.is_fused:
        cycles = estimate_sum_cycles(data)
    run.slice_rows = round_up(1 + <Py_ssize_t>(tuning.MAX_TASK_CYCLES / cycles), filter.block_rows)

    # The ranges may depend on the thread count, because each cluster is summed within one range.
    run.cluster_range_count = tuning.count_cluster_ranges(
        k, data.max_row_nnz, sums.shard_count, worker_count
    )

    cdef Py_ssize_t data_bytes = count_stored_values(data) * get_itemsize(data)
    cdef Py_ssize_t budget = tuning.get_lower_bound_bytes(
        data.n, 0 if data.is_copy else data_bytes, data.low_memory
    )
    budget -= 0 if data.low_memory else data.n * get_coordinate_bytes(data)
    plan_groups(&run.assignment, budget // (4 * round_up(data.n, filter.block_rows)))


cdef void allocate_update_buffers(LloydRun* run, Arena* arena) noexcept nogil:
    """Allocate what the update step needs besides the filter."""
    cdef ClusterSums* sums = &run.sums
    cdef Py_ssize_t k = run.assignment.filter.centers.k, d = run.assignment.filter.data.d
    run.assignment.center_shift = <float*>arena_allocate(arena, k + MAX_TILE_WIDTH, sizeof(float))
    sums.values = <double*>arena_allocate(
        arena, sums.shard_count * sums.values_stride, sizeof(double)
    )
    sums.totals = <ClusterTotals*>arena_allocate(
        arena, sums.shard_count * sums.totals_stride, sizeof(ClusterTotals)
    )
    sums.center_shift = <double*>arena_allocate(arena, k, sizeof(double))
    sums.needs_update = <char*>arena_allocate(arena, k, 1)
    if run.momentum_iterations:
        sums.previous_means = <double*>arena_allocate(arena, k * d, sizeof(double))


cdef void allocate_lloyd(LloydRun* run, Arena* arena) noexcept nogil:
    cdef Assignment* assignment = &run.assignment
    cdef DistanceFilter* filter = &assignment.filter
    cdef Py_ssize_t k = filter.centers.k, padded_n = round_up(filter.data.n, filter.block_rows)

    allocate_filter(filter, 0, arena)
    assignment.upper = <float*>arena_allocate(arena, padded_n, sizeof(float))
    if has_group_bounds(assignment):
        assignment.lower = <float*>arena_allocate(
            arena, padded_n * assignment.group_count, sizeof(float)
        )
    assignment.bound_decrement = <float*>arena_allocate(arena, k + MAX_TILE_WIDTH, sizeof(float))
    if not run.is_fused:
        assignment.changes = <LabelChange*>arena_allocate(arena, padded_n, sizeof(LabelChange))
    assignment.change_counts = <int32_t*>arena_allocate(
        arena, count_blocks(filter), sizeof(int32_t)
    )
    allocate_update_buffers(run, arena)
    allocate_projection(assignment, arena)
    run.bisection_centers = <double*>arena_allocate(arena, 2 * filter.data.d, sizeof(double))
    run.farthest_points = <FarthestPoint*>arena_allocate(
        arena, filter.worker_count * k, sizeof(FarthestPoint)
    )


cdef int initialize_centers(
    LloydRun* run, PoolState* pool, const void* centers, bint is_float32
) except -1 nogil:
    """Copy in the first centers, with no momentum."""
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t k = filter.centers.k
    set_filter_centers(filter, pool, centers, is_float32, k)
    memset(run.sums.needs_update, False, k)
    if run.momentum_iterations:
        memcpy(run.sums.previous_means, filter.centers.values, k * filter.data.d * sizeof(double))
    return 0


cdef int start_lloyd(
    LloydRun* run, PoolState* pool, const void* centers, bint is_float32, int32_t* labels
) except -1 nogil:
    """Assign every row and sum the clusters."""
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t index

    initialize_centers(run, pool, centers, is_float32)
    if (
        not start_projection(&run.assignment, pool)
        and has_group_bounds(&run.assignment) and filter.data.indices == NULL
        and filter.data.n >= tuning.GROUPING_MIN_ROWS_PER_CENTER * filter.centers.k
    ):
        group_centers_by_position(
            filter, run.assignment.center_order, run.bisection_centers, pool
        )
    for index in range(run.sums.shard_count * run.sums.totals_stride):
        run.sums.totals[index].is_incremental = True  # so that the first pass computes every sum
    run.assignment.labels, run.assignment.is_first_pass = labels, True
    probe_long_rows(&run.assignment, pool)
    assign_and_sum(run, pool)
    return 0


# Summation


cdef void sum_slice(
    LloydRun* run, Py_ssize_t shard, Py_ssize_t cluster_range, Py_ssize_t range_count,
    Workspace* workspace,
) noexcept nogil:
    """Sum the current slice of a shard. Given a `workspace`, the kernel assigns the rows first."""
    cdef const Dataset* data = run.assignment.filter.data
    cdef Py_ssize_t k = run.assignment.filter.centers.k, shard_rows = run.sums.shard_rows
    cdef Py_ssize_t start = shard * shard_rows + run.slice_start
    cdef Py_ssize_t stop = min(start + run.slice_rows, (shard + 1) * shard_rows, data.n)
    if start < stop:
        data.kernels.sum_by_cluster(
            &run.assignment, &run.sums, start, stop, cluster_range * k // range_count,
            (cluster_range + 1) * k // range_count, run.recompute_sums, workspace,
        )


cdef void sum_slice_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef LloydRun* run = <LloydRun*>context
    cdef Py_ssize_t range_count = run.cluster_range_count
    sum_slice(run, task // range_count, task % range_count, range_count, NULL)


cdef void assign_and_sum_task(void* context, Py_ssize_t shard, Py_ssize_t worker) noexcept nogil:
    cdef LloydRun* run = <LloydRun*>context
    sum_slice(run, shard, 0, 1, run.assignment.filter.workspaces[worker])


cdef int sum_clusters(
    LloydRun* run, PoolState* pool, bint recompute_sums, Py_ssize_t row_count
) except -1 nogil:
    """Recompute the sums, or apply the last pass's label changes. About `row_count` are read."""
    cdef const DistanceFilter* filter = &run.assignment.filter
    run.recompute_sums, run.slice_start, pool = recompute_sums, 0, select_pool(filter, pool)
    while row_count and run.slice_start < run.sums.shard_rows and not filter.out_of_range:
        run_tasks(
            pool, sum_slice_task, run, 0, run.sums.shard_count * run.cluster_range_count,
            row_count * estimate_sum_cycles(filter.data),
        )
        run.slice_start += run.slice_rows
    return 0


cdef Py_ssize_t count_cluster_rows(const LloydRun* run, Py_ssize_t j) noexcept nogil:
    """Return how many rows of positive weight cluster j has."""
    cdef Py_ssize_t shard, count = 0
    for shard in range(run.sums.shard_count):
        count += run.sums.totals[shard * run.sums.totals_stride + j].row_count
    return count


# Assignment


cdef bint should_switch_to_hamerly(
    const LloydRun* run, double evaluated_row_count, double false_positive_count
) noexcept nogil:
    """Decide from the counts of the last pass."""
    cdef const DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t k = filter.centers.k
    if run.pass_count < tuning.HAMERLY_FALLBACK_MIN_PASSES or not filter.is_adaptive:
        return False
    if not (has_group_bounds(&run.assignment) and is_hamerly_row_major(filter.data, k)):
        return False
    return filter.has_fallen_back or tuning.is_hamerly_faster(
        false_positive_count, evaluated_row_count, k
    )


cdef int switch_to_hamerly(Assignment* assignment) except -1 nogil:
    """The labels and sums stay valid, but no bound does."""
    cdef DistanceFilter* filter = &assignment.filter
    switch_filter(filter, HAMERLY)
    memset(assignment.upper, 0, filter.data.n * sizeof(float))
    return set_filter_centers(filter, NULL, filter.centers.values, False, filter.centers.k)


cdef Py_ssize_t assign_and_sum(LloydRun* run, PoolState* pool) except -1 nogil:
    """Returns how many labels changed."""
    cdef Assignment* assignment = &run.assignment
    cdef DistanceFilter* filter = &assignment.filter
    cdef bint is_first_pass = assignment.is_first_pass
    cdef Py_ssize_t task, change_count = 0, block_count = count_blocks(filter)
    cdef Py_ssize_t previous_tile_count = filter.evaluated_tile_count
    cdef Py_ssize_t previous_false_positives = filter.false_positive_count

    # Means have smaller norms than the rows that they start from, which favors int8. So after a
    # fallback it is retried at growing intervals.
    cdef bint probe_int8 = is_first_pass or (
        filter.has_fallen_back and run.pass_count >= run.next_int8_pass
    )
    if probe_int8 and not is_first_pass:
        switch_filter(filter, YINYANG_INT8)
        run.next_int8_pass = tuning.INT8_RETRY_FACTOR * run.pass_count
    run.pass_count += 1
    run.recompute_sums, run.slice_start = is_first_pass, 0
    while run.is_fused and run.slice_start < run.sums.shard_rows:
        run_filter_pass(filter, pool, assign_and_sum_task, run, run.sums.shard_count, probe_int8)
        run.slice_start += run.slice_rows
    if not run.is_fused:
        run_filter_pass(filter, pool, assign_block_task, assignment, block_count, probe_int8)
    if not filter.out_of_range:
        for task in range(block_count):
            change_count += assignment.change_counts[task]
    if not run.is_fused:
        sum_clusters(run, pool, is_first_pass, filter.data.n if is_first_pass else change_count)

    cdef double evaluated_row_count = (
        <double>(filter.evaluated_tile_count - previous_tile_count) / filter.tile_count
    )
    if filter.kind != NO_FILTER:
        filter.active_fraction = tuning.MIN_ACTIVE_FRACTION + evaluated_row_count / filter.data.n
    if should_switch_to_hamerly(
        run, evaluated_row_count, filter.false_positive_count - previous_false_positives
    ):
        switch_to_hamerly(assignment)
    assignment.is_first_pass = False
    memset(assignment.center_shift, 0, filter.centers.k * sizeof(float))
    return change_count


cdef void regroup_centers_by_size(LloydRun* run) noexcept nogil:
    """With many columns, grouping by position prunes little, but small clusters soon stop moving.

    Tiles that hold only such centers keep their bounds. All bounds must first be recomputed.
    """
    cdef int j
    for j in range(run.assignment.filter.centers.k):
        run.assignment.center_order[j] = KeyedCenter(-count_cluster_rows(run, j), j)
    group_centers_by_key(&run.assignment.filter, run.assignment.center_order)
    for j in range(run.assignment.group_count):
        run.assignment.bound_decrement[j] = 2 * MAX_CENTER_NORM
    run.has_regrouped = True


cdef Py_ssize_t run_assignment_step(LloydRun* run, PoolState* pool) except -1 nogil:
    """Assign the rows to the current centers, and return how many labels changed."""
    cdef const DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t j, stationary_count = 0, k = filter.centers.k
    for j in range(k):
        stationary_count += run.assignment.center_shift[j] == 0
    if stationary_count == k or filter.out_of_range:
        return 0
    compute_bound_decrements(&run.assignment)
    if (
        has_group_bounds(&run.assignment) and not run.has_regrouped
        and not has_projection_filter(filter)
        and run.pass_count >= tuning.REGROUPING_MIN_PASSES and filter.active_fraction >= 1
        and stationary_count >= max(filter.tile_width, k // tuning.REGROUPING_DIVISOR)
    ):
        regroup_centers_by_size(run)
    return assign_and_sum(run, pool)


# Update


cdef void update_centers_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef LloydRun* run = <LloydRun*>context
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t j, k = filter.centers.k
    cdef Py_ssize_t task_count = tuning.count_update_tasks(k, filter.data.d)
    for j in range(task * k // task_count, (task + 1) * k // task_count):
        filter.data.kernels.update_center(&run.assignment, &run.sums, j, filter.workspaces[worker])


cdef void begin_update(LloydRun* run, bint skip_momentum) noexcept nogil:
    memset(run.sums.center_shift, 0, run.assignment.filter.centers.k * sizeof(double))
    run.sums.extrapolate = run.momentum_iterations > 0 and not skip_momentum
    run.momentum_iterations -= run.sums.extrapolate


cdef int update_from_sums(LloydRun* run, PoolState* pool) except -1 nogil:
    """Update each center, unless its sum is too inaccurate: that sets `sums.has_cancellation`."""
    cdef const DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t k = filter.centers.k, d = filter.data.d
    run.sums.has_cancellation = False
    return run_tasks(
        select_pool(filter, pool), update_centers_task, run, 0, tuning.count_update_tasks(k, d),
        tuning.estimate_update_cycles(k, d, run.sums.shard_count),
    )


cdef int run_update_step(LloydRun* run, PoolState* pool, bint recompute_sums) except -1 nogil:
    """Move the centers to their means; `sums.center_shift` receives the distances.

    With `recompute_sums` they are not extrapolated, and the sums are first recomputed, which clears
    the rounding error of incremental updates.
    """
    begin_update(run, recompute_sums)
    recompute_sums &= not run.skip_finalization
    while True:
        if recompute_sums:
            sum_clusters(run, pool, True, run.assignment.filter.data.n)
        update_from_sums(run, pool)
        if recompute_sums or not run.sums.has_cancellation:
            return 0
        recompute_sums = True


cdef double sum_squared_shifts(const LloydRun* run) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(run.assignment.filter.centers.k):
        total += run.sums.center_shift[j] * run.sums.center_shift[j]
    return total


cdef void set_center(LloydRun* run, Py_ssize_t j, const double* target) noexcept nogil:
    """Move center j to a point that need not be its mean, and reset its momentum."""
    cdef const Dataset* data = run.assignment.filter.data
    if data.kernels.move_center(&run.assignment, j, target):
        run.sums.needs_update[j] = True
        if run.sums.previous_means:
            memcpy(run.sums.previous_means + j * data.d, target, data.d * sizeof(double))
