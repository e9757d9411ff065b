# The stages of a fit to dense rows, on the calling thread and without the GIL. Each allocates and
# frees its own scratch memory, and returns a `Status`.


cdef void initialize_dataset(
    Dataset* data, const void* values, bint is_float32, Py_ssize_t n, Py_ssize_t d
) noexcept nogil:
    memset(data, 0, sizeof(Dataset))
    data.kernels, data.values, data.is_float32 = get_kernels(), values, is_float32
    data.n, data.d, data.leading_dimension, data.max_row_nnz = n, d, d, d


cdef Status prepare_dataset(
    Dataset* data, Py_ssize_t k, bint many_passes, Buffers* buffers
) noexcept nogil:
    """Compute what the best filter for k centers needs of the rows."""
    cdef Py_ssize_t size = count_axes_values(data) * could_use_axes(data, k, many_passes)
    cdef Arena arena = Arena(NULL, 0)
    allocate_normalization(data, &arena)
    arena_allocate(&arena, size, sizeof(float))
    if not push_arena(buffers, &arena):
        return OUT_OF_MEMORY
    allocate_normalization(data, &arena)
    if many_passes or choose_filter(data, k, False) != NO_FILTER:
        compute_normalization(data)
        if size:
            compute_leading_axes(data, <float*>arena_allocate(&arena, size, sizeof(float)))

    cdef FilterKind kind = choose_filter(data, k, many_passes)
    if should_cache_rows(data, kind, many_passes):
        arena = Arena(NULL, 0)
        allocate_row_cache(data, kind, &arena)
        if not push_arena(buffers, &arena):
            return OUT_OF_MEMORY
        allocate_row_cache(data, kind, &arena)
    return SUCCESS


cdef Status assign_serially(
    Dataset* data, const void* centers, bint is_float32, Py_ssize_t k, int32_t* labels
) noexcept nogil:
    """Label the rows of a dataset that has not been prepared."""
    cdef Assignment assignment
    cdef Arena arena = Arena(NULL, 0)
    cdef Buffers buffers = Buffers(NULL, False)
    if try_scan(data, NULL, centers, is_float32, k, labels):
        return SUCCESS
    try:
        if prepare_dataset(data, k, False, &buffers):
            return OUT_OF_MEMORY
        plan_assignment(&assignment, data, k, choose_filter(data, k, False), 1)
        assignment.filter.is_adaptive = True
        allocate_assignment(&assignment, &arena)
        if not push_arena(&buffers, &arena):
            return OUT_OF_MEMORY
        allocate_assignment(&assignment, &arena)
        assign_once(&assignment, NULL, centers, is_float32, labels)
        return OUT_OF_RANGE if assignment.filter.out_of_range else SUCCESS
    finally:
        free_buffers(&buffers)


cdef void copy_rows_to_centers(
    const Dataset* data, const Py_ssize_t* rows, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t p
    memset(out, 0, count * data.d * sizeof(double))
    for p in range(count):
        data.kernels.add_row(data, rows[p], 1, out + p * data.d)


cdef Status seed_serially(Dataset* data, RandomStream* random, Centers* centers) noexcept nogil:
    """Set the centers to the rows of greedy k-means++."""
    cdef Seeding seeding
    cdef Arena arena = Arena(NULL, 0)
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Py_ssize_t j, count, k = centers.k, max_candidates = count_max_candidates(k)
    cdef FilterKind kind = (
        HAMERLY if should_transpose(data, max_candidates)
        else choose_yinyang_filter(data, max_candidates)
    )
    plan_seeding(&seeding, data, max_candidates, kind, 1)
    cdef Py_ssize_t* seeds = <Py_ssize_t*>push_array(&buffers, k, sizeof(Py_ssize_t))
    seeding.job.min_squared_distances = <double*>push_array(&buffers, data.n, sizeof(double))
    allocate_seeding(&seeding, &arena)
    try:
        if not push_arena(&buffers, &arena):
            return OUT_OF_MEMORY
        allocate_seeding(&seeding, &arena)
        start_seeding(&seeding)
        count = choose_seeds(&seeding, k, random, seeds)
        if seeding.job.filter.out_of_range:
            return OUT_OF_RANGE
        for j in range(count, k):
            seeds[j] = seeds[j - count]
        copy_rows_to_centers(data, seeds, k, centers.values)
        return SUCCESS
    finally:
        free_buffers(&buffers)


cdef bint has_converged(const LloydRun* run, const LloydLimits* limits) noexcept nogil:
    cdef Py_ssize_t j
    if not limits.applies_to_each_shift:
        return sum_squared_shifts(run) <= limits.tolerance
    for j in range(run.assignment.filter.centers.k):
        if run.sums.center_shift[j] > limits.tolerance:
            return False
    return True


cdef Py_ssize_t iterate_lloyd(LloydRun* run, const LloydLimits* limits) noexcept nogil:
    """Run the loop of `run_lloyd` in _algorithms/lloyd/loop.py, and return the iteration count."""
    cdef Py_ssize_t iteration = 0
    cdef bint is_last = False, converged, has_changes
    if not run_relocation_step(run, NULL):
        return 1
    while not is_last and not run.assignment.filter.out_of_range:
        iteration += 1
        is_last = iteration == limits.max_iter
        run_update_step(run, NULL, is_last)
        converged = has_converged(run, limits)
        if converged and not is_last:
            run_update_step(run, NULL, True)
        has_changes = run_assignment_step(run, NULL) > 0
        if not run_relocation_step(run, NULL):
            break
        if converged and (limits.tolerance > 0 or not has_changes):
            break
    return iteration


cdef Status run_lloyd_serially(
    Dataset* data, const LloydLimits* limits, SerialSolution* solution
) noexcept nogil:
    """Run Lloyd's algorithm from `solution.centers`, and fill in `solution`."""
    cdef LloydRun run
    cdef Arena arena = Arena(NULL, 0)
    cdef Centers* centers = &solution.centers
    cdef Py_ssize_t j, k = centers.k
    cdef Status status = SUCCESS
    plan_lloyd(&run, data, k, choose_filter(data, k, True), 1)
    run.assignment.filter.is_adaptive, run.momentum_iterations = True, limits.momentum_iterations
    allocate_lloyd(&run, &arena)
    if not allocate_arena_buffer(&arena):
        return OUT_OF_MEMORY
    allocate_lloyd(&run, &arena)
    for j in range(k * data.d if data.is_float32 else 0):
        centers.values[j] = <float>centers.values[j]
    start_lloyd(&run, NULL, centers.values, False, solution.labels)
    solution.n_iter = iterate_lloyd(&run, limits)
    for j in range(k * data.d):
        centers.values[j] = run.assignment.filter.centers.values[j]
        if run.assignment.filter.out_of_range or not isfinite(centers.values[j]):
            status = OUT_OF_RANGE
    free(arena.base)
    if solution.totals and status == SUCCESS:
        evaluate_serially(data, solution, NULL)
    return status


cdef void evaluate_serially(
    const Dataset* data, SerialSolution* solution, double* squared_distances
) noexcept nogil:
    cdef Py_ssize_t j
    memset(solution.totals, 0, 2 * solution.centers.k * sizeof(double))
    data.kernels.compute_cluster_costs(
        data, &solution.centers, solution.labels, 0, data.n, squared_distances, solution.totals
    )
    solution.cost = 0
    for j in range(solution.centers.k):
        solution.cost += solution.totals[2 * j + 1]


cdef Status solve_column(const Dataset* data, Centers* centers) noexcept nogil:
    """Set the centers to the optimum for rows of one column."""
    cdef SegmentTable table
    cdef Arena arena = Arena(NULL, 0)
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Py_ssize_t i, j, k, n = 0
    cdef double previous_cost, cost
    cdef KeyedCenter* order = <KeyedCenter*>push_array(&buffers, data.n, sizeof(KeyedCenter))
    cdef double* values = <double*>push_array(&buffers, 4 * (data.n + 1), sizeof(double))
    table.n, table.checks_signals = data.n, False
    allocate_segments(&table, centers.k, &arena)
    try:
        if not push_arena(&buffers, &arena):
            return OUT_OF_MEMORY
        allocate_segments(&table, centers.k, &arena)
        weights = values + (data.n + 1)
        table.prefix_sums, table.prefix_weights = weights + (data.n + 1), weights + 2 * (data.n + 1)
        for i in range(data.n):
            order[i] = KeyedCenter(0, <int>i)
            data.kernels.add_row(data, i, 1, &order[i].key)
            if not isfinite(order[i].key):
                return OUT_OF_RANGE
        qsort(order, data.n, sizeof(KeyedCenter), compare_keys)
        for i in range(data.n):
            if get_weight(data, order[i].center) > 0:
                if n == 0 or values[n - 1] != order[i].key:
                    values[n], weights[n], n = order[i].key, 0, n + 1
                weights[n - 1] += get_weight(data, order[i].center)

        # The solver's precision is relative to a known cost, so a far lower result is solved again.
        table.n, k = n, min(centers.k, n)
        table.breakpoints[0], table.breakpoints[1] = 0, <int32_t>n
        cost = fill_segment_means(values, weights, table.breakpoints, 1, centers.values)
        previous_cost, table.penalty = INFINITY, 2.0 / k / k / k
        if not is_in_range(cost):
            return OUT_OF_RANGE
        for j in range(centers.k):
            centers.values[j] = values[j % n]
        while k < n and 0 < cost < tuning.COLUMN_RESOLVE_COST_RATIO * previous_cost:
            fill_prefix_sums(&table, values, weights, cost, NULL)
            search_penalty(&table, k)
            previous_cost, table.penalty = cost, 2.0 / k
            cost = fill_segment_means(values, weights, table.breakpoints, k, centers.values)
        return SUCCESS
    finally:
        free_buffers(&buffers)
