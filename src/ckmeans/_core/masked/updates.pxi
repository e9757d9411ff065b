# The update step for rows with missing cells or categories: sums by column, and modes.

cdef enum:
    MASKED_SHARD_VALUES = 65536
    MAX_MASKED_SHARDS = 32


cdef struct MaskedSums:
    const Dataset* data
    const int32_t* labels
    bint rescales
    double* totals  # for each shard
    Py_ssize_t shard_rows, shard_size


cdef void sum_masked_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef MaskedSums* job = <MaskedSums*>context
    cdef Py_ssize_t start = task * job.shard_rows
    job.data.kernels.sum_masked_rows(
        job.data, job.labels, job.rescales, start, min(start + job.shard_rows, job.data.n),
        job.totals + task * job.shard_size,
    )


def compute_masked_totals(RowBlock rows not None, labels, Py_ssize_t n_clusters, bint rescales):
    """Return, for each cluster, d weighted sums, the d weights that they cover, and its weight.

    With `rescales`, a row's weight in the first two is multiplied by d / (its number of values).
    """
    cdef Py_ssize_t n = rows.data.n, d = rows.data.d
    check_dense(rows)
    check_floats(rows)
    check_labels(labels, n, n_clusters)
    # Shards depend on the shape alone, and together are smaller than the rows.
    cdef Py_ssize_t shard_count = max(
        1, min(n * d // MASKED_SHARD_VALUES, n // (16 * n_clusters), <Py_ssize_t>MAX_MASKED_SHARDS)
    )
    totals = np.zeros((shard_count, n_clusters, 2 * d + 1))
    cdef MaskedSums job = MaskedSums(
        &rows.data, <const int32_t*>get_address(labels), rescales, <double*>get_address(totals),
        ceil_div(n, shard_count), n_clusters * (2 * d + 1),
    )
    with nogil:
        run_tasks(rows.thread_pool.state, sum_masked_task, &job, 0, shard_count, n * (20.0 + d))
    return totals[0] if shard_count == 1 else totals.sum(axis=0)


cdef struct RowScan:
    const Dataset* data
    char* is_empty
    bint has_infinity


cdef inline bint scan_cells(const floating* row, Py_ssize_t d, char* is_empty) noexcept nogil:
    """Return whether `row` has an infinite cell."""
    cdef Py_ssize_t j
    cdef int has_value = 0, has_infinity = 0
    for j in range(d):
        has_value |= row[j] == row[j]
        has_infinity |= fabs(row[j]) > DBL_MAX
    is_empty[0] = not has_value
    return has_infinity


cdef void scan_rows_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef RowScan* job = <RowScan*>context
    cdef const Dataset* data = job.data
    cdef bint has_infinity = False
    cdef Py_ssize_t i, d = data.d
    for i in range(task * MAX_TASK_ROWS, min((task + 1) * MAX_TASK_ROWS, data.n)):
        if data.is_float32:
            has_infinity |= scan_cells(<const float*>data.values + i * d, d, job.is_empty + i)
        else:
            has_infinity |= scan_cells(<const double*>data.values + i * d, d, job.is_empty + i)
    if has_infinity:
        job.has_infinity = True


def find_empty_rows(RowBlock rows not None):
    """Return the indices of the rows that are all NaN. Raise OutOfRangeError for infinity."""
    check_dense(rows)
    check_floats(rows)
    is_empty = np_empty(rows.data.n, bool)
    cdef RowScan job = RowScan(&rows.data, <char*>get_address(is_empty), False)
    with nogil:
        run_tasks(
            rows.thread_pool.state, scan_rows_task, &job, 0, ceil_div(rows.data.n, MAX_TASK_ROWS),
            2.0 * count_stored_values(&rows.data),
        )
    if job.has_infinity:
        raise OutOfRangeError
    return is_empty.nonzero()[0]


cdef struct ModeJob:
    const Dataset* data
    Py_ssize_t column_count
    const int64_t* code_starts  # where each column's counts start, and the last one's end
    int64_t* row_stops  # where each cluster's rows end in `rows`
    int64_t* rows
    double* counts  # for each worker; zeros between tasks
    Py_ssize_t counts_stride
    double* modes


cdef inline Py_ssize_t find_count_index(
    const ModeJob* job, const double* codes, Py_ssize_t j
) noexcept nogil:
    """Return where column j's code is counted. A missing cell uses the column's last entry."""
    cdef double last = job.code_starts[j + 1] - job.code_starts[j] - 1
    return job.code_starts[j] + <Py_ssize_t>max(codes[j] if codes[j] < last else last, 0.0)


cdef inline const double* get_codes(const ModeJob* job, Py_ssize_t i) noexcept nogil:
    return <const double*>job.data.values + (i + 1) * job.data.d - job.column_count


cdef void find_modes_task(void* context, Py_ssize_t cluster, Py_ssize_t worker) noexcept nogil:
    cdef ModeJob job = (<ModeJob*>context)[0]
    cdef Py_ssize_t start = job.row_stops[cluster - 1] if cluster else 0
    cdef Py_ssize_t p, j, index, best, size, count = job.row_stops[cluster] - start
    cdef const int64_t* rows = job.rows + start
    cdef double* counts = job.counts + worker * job.counts_stride
    cdef double weight, max_weight

    for p in range(count):
        prefetch(get_codes(&job, rows[min(p + 8, count - 1)]))
        weight = get_weight(job.data, rows[p])
        for j in range(job.column_count):
            counts[find_count_index(&job, get_codes(&job, rows[p]), j)] += weight
    for j in range(job.column_count):
        counts[job.code_starts[j + 1] - 1], max_weight, best = 0, 0, -1
        size = job.code_starts[j + 1] - job.code_starts[j]
        for p in range(min(size, count)):  # over the codes, or over the rows if they are fewer
            index = (
                job.code_starts[j] + p if size <= count
                else find_count_index(&job, get_codes(&job, rows[p]), j)
            )
            if counts[index] > max_weight or (counts[index] == max_weight and index < best):
                max_weight, best = counts[index], index
            counts[index] = 0
        if best >= 0:
            job.modes[cluster * job.column_count + j] = best - job.code_starts[j]


def update_modes(RowBlock rows not None, labels, cardinalities, is_outdated, modes):
    """Write the outdated clusters' heaviest codes in the last columns; the lowest on a tie.

    `rows` are float64. A cluster with no value in a column keeps its entry of `modes`.
    """
    cdef Py_ssize_t i, j, n = rows.data.n, k = len(modes), column_count = len(cardinalities)
    check_dense(rows)
    get_float64_values(rows.values, "rows", n * rows.data.d)
    check_index("cardinalities", column_count, rows.data.d + 1)
    check_labels(labels, n, k)
    check_length("is_outdated", is_outdated.nbytes, k)
    code_starts = np.zeros(column_count + 1, np.int64)
    cdef int64_t* starts = <int64_t*>get_address(code_starts)
    for j in range(column_count):
        starts[j + 1] = starts[j] + max(cardinalities[j], 0) + 1
    cdef Py_ssize_t stride = round_up(starts[column_count], 16)
    cdef ThreadPool pool = limit_row_workers(rows, 8 * stride)
    row_stops, grouped_rows = np.zeros(k + 1, np.int64), np_empty(n, np.int64)
    counts = np.zeros(pool.state.size * stride)
    cdef ModeJob job = ModeJob(
        &rows.data, column_count, starts, <int64_t*>get_address(row_stops),
        <int64_t*>get_address(grouped_rows), <double*>get_address(counts), stride,
        <double*>get_float64_values(modes, "modes", k * column_count),
    )
    cdef const int32_t* clusters = <const int32_t*>get_address(labels)
    cdef const char* is_selected = <const char*>get_address(is_outdated)
    with nogil:
        for i in range(n):  # a counting sort
            job.row_stops[clusters[i] + 1] += is_selected[clusters[i]] != 0
        for j in range(k):
            job.row_stops[j + 1] += job.row_stops[j]
        for i in range(n):
            if is_selected[clusters[i]]:
                job.rows[job.row_stops[clusters[i]]] = i
                job.row_stops[clusters[i]] += 1
        run_tasks(pool.state, find_modes_task, &job, 0, k, 5.0 * job.row_stops[k] * column_count)
