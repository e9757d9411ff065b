# Cluster sums and Hamerly bounds for rows that are read one block at a time.

MAX_CANCELLATION_RATIO = tuning.MAX_CANCELLATION_RATIO


cdef Py_ssize_t count_summation_tasks(RowBlock rows, Py_ssize_t k) noexcept:
    """Return how many ranges of clusters to sum in parallel. Each task scans all the labels."""
    if rows.data.max_row_nnz < tuning.PARTITIONED_SUM_MIN_NNZ:
        return 1
    return min(k, rows.thread_pool.state.size)


def accumulate_cluster_sums(
    RowBlock rows not None, const int32_t[::1] labels not None, double[:, ::1] totals not None,
    double sign,
):
    """Add `sign` times each weighted row to `totals[label]`, whose last column is the weight."""
    cdef Py_ssize_t d = rows.data.d, k = totals.shape[0]
    cdef Py_ssize_t task_count = count_summation_tasks(rows, k)
    check_column_count("totals", totals.shape[1], d + 1)
    check_labels(labels, rows.data.n, k)

    def sum_cluster_range(Py_ssize_t task):
        """Each cluster adds its rows in order, so the result is independent of the threads."""
        cdef Py_ssize_t i, first = task * k // task_count, stop = (task + 1) * k // task_count
        cdef double weight
        with nogil:
            for i in range(rows.data.n):
                weight = sign * get_weight(&rows.data, i)
                if first <= labels[i] < stop and weight:
                    rows.data.kernels.add_row(&rows.data, i, weight, &totals[labels[i], 0])
                    totals[labels[i], d] += weight

    rows.thread_pool.run_tasks(sum_cluster_range, task_count, count_stored_values(&rows.data))


def update_bound_margins(
    const int32_t[::1] labels not None, double[::1] bound_margins not None,
    const double[::1] bound_decrements not None,
):
    """Subtract from each row's margin its cluster's decrement; return the rows with none left."""
    cdef Py_ssize_t i, count = 0, n = bound_margins.shape[0]
    check_labels(labels, n, bound_decrements.shape[0])
    with nogil:
        for i in range(n):
            bound_margins[i] -= bound_decrements[labels[i]]
            count += not bound_margins[i] > 0
    cdef Py_ssize_t[::1] active_rows = np.empty(count + 1, np.intp)
    with nogil:
        count = 0
        for i in range(n):
            active_rows[count] = i
            count += not bound_margins[i] > 0
    return active_rows.base[:count]
