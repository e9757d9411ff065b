# A whole fit without the GIL. It has the main stages of `run_fit` in _algorithms/fit.py, over the
# same kernels: a sample, restarts, a split-merge search, and Lloyd's algorithm on all rows.


cdef struct SerialFit:
    FitOptions options
    RandomStream random
    LloydLimits limits
    Py_ssize_t max_seeding_rows  # the first so many are the candidates for seeds


cdef bint push_solution(
    Buffers* buffers, const Dataset* data, Py_ssize_t k, SerialSolution* solution
) noexcept nogil:
    solution.centers = Centers(<double*>push_array(buffers, k * data.d, sizeof(double)), NULL, k)
    solution.labels = <int32_t*>push_array(buffers, data.n, sizeof(int32_t))
    solution.totals = <double*>push_array(buffers, 2 * k, sizeof(double))
    return not buffers.has_failed


cdef void copy_solution(
    const Dataset* data, const SerialSolution* source, SerialSolution* target
) noexcept nogil:
    memcpy(target.centers.values, source.centers.values, source.centers.k * data.d * sizeof(double))
    memcpy(target.labels, source.labels, data.n * sizeof(int32_t))
    memcpy(target.totals, source.totals, 2 * source.centers.k * sizeof(double))
    target.cost, target.n_iter = source.cost, source.n_iter


cdef Status search_serially(
    Dataset* data, SerialFit* fit, SerialSolution* best, SerialSolution* trial
) noexcept nogil:
    """Run split-merge cycles until one gains little."""
    cdef AnnealingOptions options = AnnealingOptions(
        tuning.MAX_TASK_CYCLES, 1, tuning.SERIAL_MIN_GAIN, True
    )
    if not best.cost > 0:
        return SUCCESS
    copy_solution(data, best, trial)
    cdef Status status = anneal_solution(data, &options, fit.random.state, trial)
    if status == SUCCESS and trial.cost < (1 - tuning.MIN_ANNEALING_GAIN) * best.cost:
        status = run_lloyd_serially(data, &fit.limits, trial)
        if trial.cost < best.cost:
            copy_solution(data, trial, best)
    return status


cdef Status optimize_serially(Dataset* data, SerialFit* fit, SerialSolution* best) noexcept nogil:
    """Keep the best of `n_init` runs, and search from it."""
    cdef SerialSolution trial
    cdef SerialSolution* current = best
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Py_ssize_t _restart, k = best.centers.k
    cdef Status status = SUCCESS
    cdef Dataset seeding_rows = data[0]
    seeding_rows.n = min(data.n, fit.max_seeding_rows)
    cdef bint searches = fit.options.searches and 1 < k <= tuning.SERIAL_SEARCH_MAX_CLUSTERS
    try:
        if searches or fit.options.n_init > 1:
            if not push_solution(&buffers, data, k, &trial):
                return OUT_OF_MEMORY
        for _restart in range(fit.options.n_init):
            if not fit.options.has_given_centers:
                status = seed_serially(&seeding_rows, &fit.random, &current.centers)
            status = status or run_lloyd_serially(data, &fit.limits, current)
            if status:
                return status
            if current.cost < best.cost:
                copy_solution(data, current, best)
            current = &trial
        return search_serially(data, fit, best, &trial) if searches else SUCCESS
    finally:
        free_buffers(&buffers)


cdef Status optimize_on_sample(
    const Dataset* data, Py_ssize_t size, SerialFit* fit, SerialSolution* solution
) noexcept nogil:
    """Set only the centers of `solution`, from a sample of `size` rows.

    For a search it is a lightweight coreset (Bachem, Lucic and Krause 2018): half of the rows are
    drawn by their squared distance from the origin, so that no distant group is missed.
    """
    cdef Dataset sample
    cdef SerialSolution result, single = solution[0]
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Py_ssize_t p, i, row_bytes = data.d * get_itemsize(data), k = solution.centers.k
    cdef Py_ssize_t* rows = <Py_ssize_t*>push_array(&buffers, size, sizeof(Py_ssize_t))
    cdef char* values = <char*>push_array(&buffers, size, row_bytes)
    cdef double* weights = <double*>push_array(&buffers, size, sizeof(double))
    cdef double* factors = NULL
    cdef Status status
    initialize_dataset(&sample, values, data.is_float32, size, data.d)
    if fit.options.searches:
        factors = <double*>push_array(&buffers, data.n, sizeof(double))
    try:
        if not push_solution(&buffers, &sample, k, &result):
            return OUT_OF_MEMORY
        if factors:
            single.centers = Centers(data.origin, NULL, 1)
            memset(single.labels, 0, data.n * sizeof(int32_t))
            evaluate_serially(data, &single, factors)
            if not is_in_range(single.cost / data.n):
                return OUT_OF_RANGE
            for p in range(data.n):
                factors[p] = 1 + (factors[p] / single.cost * single.totals[0] if single.cost else 0)
            sample.sample_weight = weights
        draw_rows(&fit.random, data, factors, size, rows)
        fit.max_seeding_rows = size // 4
        for p in range(size):  # in an order that makes each quarter a stratified sample too
            i = rows[p * 4 % size + p * 4 // size]
            memcpy(values + p * row_bytes, <const char*>data.values + i * row_bytes, row_bytes)
            weights[p] = 1 / factors[i] if factors else 1
        result.centers = solution.centers
        status = prepare_dataset(&sample, k, True, &buffers)
        return status or optimize_serially(&sample, fit, &result)
    finally:
        free_buffers(&buffers)


cdef Status scale_weights(Dataset* data, Buffers* buffers, double* scale) noexcept nogil:
    """Validate the weights, and replace them by a copy whose maximum is in [1, 2)."""
    cdef double* weights = <double*>push_array(buffers, data.n, sizeof(double))
    cdef double max_weight = 0
    cdef Py_ssize_t i
    cdef int exponent
    if weights == NULL:
        return OUT_OF_MEMORY
    for i in range(data.n):
        if not 0 <= data.sample_weight[i] < INFINITY:
            return INVALID_WEIGHTS
        max_weight = max(max_weight, data.sample_weight[i])
    frexp(max_weight, &exponent)
    scale[0] = ldexp(1, exponent - 1)
    for i in range(data.n):
        weights[i] = data.sample_weight[i] / scale[0]
    data.sample_weight = weights
    return SUCCESS if max_weight > 0 else INVALID_WEIGHTS


cdef bint is_underflowing(const Dataset* data) noexcept nogil:
    """Return whether the rows differ, but by so little that squared distances underflow."""
    cdef const double* values = <const double*>data.values
    cdef double extent = 0
    cdef Py_ssize_t p
    if data.is_float32 or data.robust_variance > tuning.MIN_EXTENT * tuning.MIN_EXTENT:
        return False
    for p in range(data.d, data.n * data.d):
        extent = max(extent, fabs(values[p] - values[p % data.d]))
    return 0 < extent < tuning.MIN_EXTENT


cdef Status fit_serially(
    Dataset* data, const FitOptions* options, uint64_t seed, SerialSolution* solution
) noexcept nogil:
    """Fit k <= n centers to a dataset that has not been prepared. `totals` keeps scaled weights."""
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Py_ssize_t k = solution.centers.k
    cdef Py_ssize_t size = tuning.get_serial_sample_size(k, options.is_quick)
    cdef SerialFit fit
    fit.options, fit.random.state, fit.max_seeding_rows = options[0], seed, data.n
    fit.limits = LloydLimits(options.max_iter, 0, 0, False)
    cdef double weight_scale = 1
    cdef bint may_reduce = not options.has_given_centers and (options.is_quick or options.searches)
    cdef Status status = SUCCESS
    try:
        if data.sample_weight:
            status = scale_weights(data, &buffers, &weight_scale)
        status = status or prepare_dataset(data, k, True, &buffers)
        if status or is_underflowing(data):
            return status or OUT_OF_RANGE
        fit.limits.tolerance = options.tol * data.robust_variance / data.d
        if options.is_quick:
            fit.limits.max_iter = min(options.max_iter, <Py_ssize_t>tuning.SERIAL_QUICK_MAX_ITER)
            fit.limits.momentum_iterations = tuning.MOMENTUM_ITERATIONS

        if may_reduce and data.d == 1 and data.n < INT32_MAX:
            status, fit.limits.max_iter = solve_column(data, &solution.centers), 1
            status = status or run_lloyd_serially(data, &fit.limits, solution)
        elif may_reduce and data.n > tuning.SERIAL_MIN_REDUCTION * size:
            status = optimize_on_sample(data, size, &fit, solution)
            fit.limits.momentum_iterations = tuning.MOMENTUM_ITERATIONS
            if options.is_quick:  # as much work again
                fit.limits.max_iter = max(1, fit.limits.max_iter * size // data.n)
            status = status or run_lloyd_serially(data, &fit.limits, solution)
        else:
            status = optimize_serially(data, &fit, solution)
        solution.cost *= weight_scale
        return status
    finally:
        free_buffers(&buffers)
