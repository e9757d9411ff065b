# Many small problems, each fitted or labeled by one task.


cdef struct Problem:
    MatrixView matrix
    const double* sample_weight
    int32_t* labels


cdef struct BatchJob:
    Problem* problems
    Py_ssize_t k, d
    bint is_float32  # of the centers
    char* centers  # n_problems x k x d
    int32_t* statuses
    const FitOptions* options  # NULL to label the rows only; the rest is for a fit
    const uint64_t* seeds
    double* statistics  # for each problem: its inertia, iterations and clusters that have rows


cdef Status fit_problem(
    const BatchJob* job, Py_ssize_t index, Dataset* data, void* centers, Buffers* buffers
) noexcept nogil:
    cdef SerialSolution solution
    cdef Py_ssize_t j, k = job.k, size = k * job.d
    cdef double* statistics = job.statistics + 3 * index
    solution.centers = Centers(<double*>push_array(buffers, size, sizeof(double)), NULL, k)
    solution.labels = job.problems[index].labels
    data.sample_weight = job.problems[index].sample_weight
    solution.totals = <double*>push_array(buffers, 2 * k, sizeof(double))
    if buffers.has_failed:
        return OUT_OF_MEMORY
    if job.options.has_given_centers:
        copy_values(NULL, CopyJob(centers, solution.centers.values, job.is_float32, False, size))
    cdef Status status = fit_serially(data, job.options, job.seeds[index], &solution)
    if status == SUCCESS:
        copy_values(NULL, CopyJob(solution.centers.values, centers, False, job.is_float32, size))
        statistics[0], statistics[1], statistics[2] = solution.cost, solution.n_iter, 0
        for j in range(k):
            statistics[2] += solution.totals[2 * j] > 0
    return status


cdef void gather_problem(Dataset* data, const StridedArray* array) noexcept nogil:
    """Fill `data.values`. The rows of a subspace are too far apart for hardware prefetching."""
    cdef Py_ssize_t i, start, itemsize = get_itemsize(data), step = tuning.PROBLEM_GATHER_ROWS
    data.strided = array
    for start from 0 <= start < data.n by step:
        for i in range(start + step, min(start + 2 * step, data.n)):
            prefetch(<const char*>array.values + i * array.row_stride * itemsize)
        convert_rows(
            data, start, min(step, data.n - start), <char*>data.values + start * data.d * itemsize
        )
    data.strided = NULL


cdef void run_problem_task(void* context, Py_ssize_t index, Py_ssize_t _worker) noexcept nogil:
    cdef const BatchJob* job = <BatchJob*>context
    cdef const MatrixView* matrix = &job.problems[index].matrix
    cdef void* centers = job.centers + index * job.k * job.d * (4 if job.is_float32 else 8)
    cdef Buffers buffers = Buffers(NULL, False)
    cdef Dataset data
    initialize_dataset(&data, matrix.array.values, matrix.array.format == b"f", matrix.n, job.d)
    if not matrix.is_contiguous_float:
        data.values = push_array(&buffers, data.n * data.d, get_itemsize(&data))
        if data.values == NULL:
            job.statuses[index] = OUT_OF_MEMORY
            return
        gather_problem(&data, &matrix.array)
    if job.options:
        job.statuses[index] = fit_problem(job, index, &data, centers, &buffers)
    else:
        job.statuses[index] = assign_serially(
            &data, centers, job.is_float32, job.k, job.problems[index].labels
        )
    free_buffers(&buffers)


cdef object run_problems(
    BatchJob* job, list problems, list sample_weights, centers, list labels, ThreadPool thread_pool
):
    """Return each problem's `Status`."""
    cdef Py_ssize_t index, total_rows = 0, max_rows = 0, count = len(problems)
    cdef Problem* problem
    center_count, job.k, job.d = centers.shape
    check_length("centers", center_count, count)
    cdef Py_ssize_t min_rows = job.k if job.options else 1
    job.centers, job.is_float32 = <char*>get_address(centers), is_float32_array(centers, "centers")
    statuses, buffer = np_empty(count, INT32), np_empty(count * sizeof(Problem), np.uint8)
    job.statuses, job.problems = <int32_t*>get_address(statuses), <Problem*>get_address(buffer)
    for index, values in enumerate(problems):
        problem = job.problems + index
        problem.matrix, problem.sample_weight = get_matrix_view(values), NULL
        check_column_count("problems", problem.matrix.d, job.d)
        if is_float32_array(values, "problems") != job.is_float32 and job.options:
            raise TypeError(f"problems must have dtype {centers.dtype}, not {values.dtype}.")
        if problem.matrix.n < min_rows:
            raise ValueError(f"problems must have at least {min_rows} rows, not {len(values)}.")
        check_length("labels", labels[index].nbytes // sizeof(int32_t), problem.matrix.n)
        problem.labels = <int32_t*>get_address(labels[index])
        if sample_weights is not None and sample_weights[index] is not None:
            problem.sample_weight = get_float64_values(
                sample_weights[index], "sample_weights", problem.matrix.n
            )
        total_rows, max_rows = total_rows + problem.matrix.n, max(max_rows, problem.matrix.n)
    # Each worker holds one problem, which has the memory bound of a fit.
    thread_pool = thread_pool.limit_workers(
        tuning.estimate_serial_fit_bytes(max_rows, job.k, job.d), 8 * total_rows * job.d
    )
    cdef double cycles = total_rows * tuning.estimate_assignment_cycles(job.d, job.k, False)
    cycles *= <int>tuning.SERIAL_FIT_PASSES if job.options else 1
    with nogil:
        run_tasks(thread_pool.state, run_problem_task, job, 0, count, cycles)
    return statuses


def fit_problems(
    list problems, list sample_weights, plan, const uint64_t[::1] seeds not None, centers,
    list labels, ThreadPool thread_pool not None,
):
    """Fit float matrices of any strides. It writes `centers` and `labels`, and may read `centers`.

    Returns whether each fit failed, and its inertia, iteration count and nonempty cluster count.
    """
    cdef BatchJob job
    cdef FitOptions options
    options.has_given_centers, options.n_init = plan.has_given_centers, plan.n_init
    options.max_iter, options.tol = plan.max_iter, plan.tol
    options.is_quick, options.searches = plan.is_quick, plan.searches
    check_length("seeds", seeds.shape[0], len(problems))
    statistics = np.zeros((len(problems), 3))
    job.options, job.seeds, job.statistics = &options, &seeds[0], <double*>get_address(statistics)
    statuses = run_problems(&job, problems, sample_weights, centers, labels, thread_pool)
    return statuses != 0, statistics


def assign_problems(list problems, centers, list labels, ThreadPool thread_pool not None):
    """Write each problem's nearest `centers` to `labels`, and return whether that failed."""
    cdef BatchJob job
    job.options = NULL
    return run_problems(&job, problems, None, centers, labels, thread_pool) != 0
