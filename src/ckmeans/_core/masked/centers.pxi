# Centers under a masked cost, which structs.pxi defines: labels, costs and distances.

cdef enum:
    ORIGIN_SAMPLE_SIZE = 7  # the centers whose medians give the filter's origin and scale
    MASKED_FILTER_MIN_ROWS = 8
    MASKED_TASK_CYCLES = 100000


cdef inline double compute_masked_cost(
    const floating* row, const double* center, const MaskedJob* job
) noexcept nogil:
    """The reference implementation, which defines the result. NaN fails each comparison."""
    cdef Py_ssize_t j, count = 0, d = job.data.d
    cdef double term, sum = 0.0

    for j in range(job.numeric_count):
        term = (<double>row[j] - center[j]) * (<double>row[j] - center[j])
        sum += term if term > 0 else 0
        count += term == term
    for j in range(job.numeric_count, d):
        sum += job.gamma * (fabs(row[j] - center[j]) > 0)

    return sum * (<double>d / max(count, 1)) if job.rescales else sum


cdef struct MaskedPass:
    MaskedJob job
    void (*kernel)(MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil
    const double* centers
    char* scratch
    Py_ssize_t task_rows, worker_bytes


cdef void run_masked_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef MaskedPass* state = <MaskedPass*>context
    cdef Py_ssize_t start = task * state.task_rows
    state.kernel(
        &state.job, start, min(start + state.task_rows, state.job.data.n),
        state.scratch + worker * state.worker_bytes,
    )


cdef void compute_assigned_costs(
    MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* _scratch
) noexcept nogil:
    """Write each row's cost at its label to `job.distances`. `job` is part of a `MaskedPass`."""
    cdef const double* center
    cdef const char* row
    cdef Py_ssize_t i
    for i in range(start, stop):
        center = (<MaskedPass*>job).centers + job.labels[i] * job.data.d
        row = get_row_address(&job.data, i)
        if job.data.is_float32:
            job.distances[i] = compute_masked_cost(<const float*>row, center, job)
        else:
            job.distances[i] = compute_masked_cost(<const double*>row, center, job)
        if not is_in_range(job.distances[i]):
            job.out_of_range = True


cdef void normalize_masked_job(MaskedJob* job, const double* centers) noexcept nogil:
    """Set the origin and the scale from medians of a few centers. They affect only the speed."""
    cdef Dataset* data = &job.data
    cdef double[ORIGIN_SAMPLE_SIZE] values, deviations
    cdef Py_ssize_t j, p, q, count = min(job.k, <Py_ssize_t>ORIGIN_SAMPLE_SIZE)
    cdef double size
    cdef int exponent, limit = 90 if data.is_float32 or job.numeric_count < data.d else 430

    clear_normalization(data)
    memset(deviations, 0, sizeof(deviations))
    for j in range(job.numeric_count):
        for p in range(count):  # an insertion sort
            size, q = centers[p * job.k // count * data.d + j], p
            while q and values[q - 1] > size:
                values[q], q = values[q - 1], q - 1
            values[q] = size
        data.origin[j] = values[count // 2]
        if data.is_float32:
            data.origin32[j] = <float>min(max(data.origin[j], -FLT_MAX), FLT_MAX)
            data.origin[j] = data.origin32[j]
        for p in range(count):
            size = fabs(centers[p * job.k // count * data.d + j] - data.origin[j])
            deviations[p] = max(deviations[p], size)
    frexp(max(select_by_rank(deviations, count, count // 2), sqrt(job.gamma)), &exponent)
    data.scale = ldexp(1, min(max(-exponent, -limit), limit))


cdef void pack_masked_centers(MaskedJob* job, const double* centers) noexcept nogil:
    """Fill in the filter's arrays. A value that is out of range is reduced, as in engine.pxd."""
    cdef const Dataset* data = &job.data
    cdef Py_ssize_t c, j, d = data.d
    cdef double value, limit, max_offset = -INFINITY

    for c in range(job.k if job.offsets else 0):
        max_offset = max(max_offset, job.offsets[c])
    for c in range(round_up(job.k, 4)):
        value = (max_offset - job.offsets[c]) * data.scale if job.offsets and c < job.k else 0
        job.penalties[c] = (
            <float>min(value * data.scale, SENTINEL_DISTANCE) if c < job.k else INFINITY
        )
        for j in range(d):
            value = (data.origin[j] - centers[min(c, job.k - 1) * d + j]) * data.scale
            limit = MAX_CENTER_NORM if j < job.numeric_count else FLT_MAX
            job.centers32[c * d + j] = <float>min(max(value, -limit), limit)


cdef class MaskedCenters:
    """A copy of `centers`, for one call on dense float `rows`.

    The last `categorical_count` columns hold codes. With `offsets`, rows must be complete.
    """

    cdef MaskedPass state
    cdef RowBlock rows
    cdef object centers, offsets, buffer
    cdef ThreadPool thread_pool

    def __init__(
        self, RowBlock rows not None, centers, Py_ssize_t categorical_count=0, double gamma=0,
        bint rescales=False, offsets=None,
    ):
        cdef MaskedJob* job = &self.state.job
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t c, j, d = rows.data.d

        check_dense(rows)
        check_floats(rows)
        check_index("categorical_count", categorical_count, d + 1)
        self.rows, self.offsets = rows, offsets
        self.centers = np_ascontiguousarray(centers, FLOAT64)
        self.state.centers = <const double*>rows.get_centers_address(self.centers)
        job.data, job.k = rows.data, len(centers)
        job.padded_k, job.numeric_count = round_up(job.k, COST_PADDING), d - categorical_count
        job.gamma, job.rescales, job.allows_missing = gamma, rescales, offsets is None
        if offsets is not None:
            job.offsets = get_float64_values(offsets, "offsets", job.k)
        self.state.worker_bytes = 16 * job.padded_k + 8 * MAX_TILE_WIDTH * d
        self.thread_pool = limit_row_workers(rows, self.state.worker_bytes)
        self.allocate_buffers(&arena)
        self.buffer = create_arena_buffer(&arena)
        self.allocate_buffers(&arena)
        memset(job.columns, 0, d * job.padded_k * sizeof(double))
        for c in range(job.k):
            for j in range(d):
                job.columns[j * job.padded_k + c] = self.state.centers[c * d + j]

    cdef void allocate_buffers(self, Arena* arena) noexcept:
        cdef MaskedJob* job = &self.state.job
        allocate_normalization(&job.data, arena)
        job.columns = <double*>arena_allocate(arena, job.data.d * job.padded_k, sizeof(double))
        job.centers32 = <float*>arena_allocate(arena, job.data.d * (job.k + 3), sizeof(float))
        job.penalties = <float*>arena_allocate(arena, job.k + 3, sizeof(float))
        self.state.scratch = <char*>arena_allocate(
            arena, self.thread_pool.state.size, self.state.worker_bytes
        )

    cdef int run_pass(self, double row_cycles) except -1:
        cdef MaskedPass* state = &self.state
        cdef Py_ssize_t n = state.job.data.n
        state.task_rows = round_up(1 + <Py_ssize_t>(MASKED_TASK_CYCLES / row_cycles), BATCH_ROWS)
        if state.job.bound_decrements:  # few rows are active, and they should fill their tiles
            state.task_rows *= 4
        state.task_rows = min(state.task_rows, <Py_ssize_t>MAX_TASK_ROWS)
        with nogil:
            run_tasks(
                self.thread_pool.state, run_masked_task, state, 0, ceil_div(n, state.task_rows),
                n * row_cycles,
            )
        if state.job.out_of_range:
            raise OutOfRangeError
        return 0

    def assign_labels(self, bound_margins=None, bound_decrements=None, previous_labels=None):
        """Return each row's center of least cost minus offset, and fill `bound_margins`.

        With `previous_labels`, each margin has since decreased by at most its label's decrement.
        """
        cdef MaskedJob* job = &self.state.job
        cdef Py_ssize_t n = job.data.n, d = job.data.d
        if bound_margins is not None:
            job.bound_margins = <double*>get_float64_values(bound_margins, "bound_margins", n)
        if previous_labels is None or bound_margins is None:
            labels = np_empty(n, INT32)
        else:
            labels = previous_labels.copy()
            check_labels(labels, n, job.k)
            job.bound_decrements = get_float64_values(bound_decrements, "bound_decrements", job.k)
        job.labels = <int32_t*>get_address(labels)
        normalize_masked_job(job, self.state.centers)
        # The filter's error bound needs few columns, and its mismatch factor must be normal.
        cdef double factor = job.gamma * job.data.scale
        if n < MASKED_FILTER_MIN_ROWS or d > 1 << 20 or (factor and not FLT_MIN < factor < FLT_MAX):
            job.centers32 = NULL
        else:
            pack_masked_centers(job, self.state.centers)
        self.state.kernel = job.data.kernels.assign_masked_rows
        self.run_pass(20 + 2 * d + job.k * (d + 2) / 8.0)
        return labels

    def compute_costs(self, labels):
        """Return each row's cost at the center `labels[row]`."""
        cdef MaskedJob* job = &self.state.job
        check_labels(labels, job.data.n, job.k)
        costs = np_empty(job.data.n)
        job.labels, job.distances = <int32_t*>get_address(labels), <double*>get_address(costs)
        self.state.kernel = compute_assigned_costs
        self.run_pass(10 + 2 * job.data.d)
        return costs

    def compute_distances(self):
        """Return the n x k square roots of the costs, in float64."""
        cdef MaskedJob* job = &self.state.job
        distances = np_empty((job.data.n, job.k))
        job.distances = <double*>get_address(distances)
        self.state.kernel = job.data.kernels.compute_masked_distances
        self.run_pass(job.padded_k * (job.data.d + 6) / 3.0)
        return distances
