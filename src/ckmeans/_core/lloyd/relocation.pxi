# Relocate the centers of empty clusters to the rows that are farthest from their own centers.


cdef int compare_farthest_first(const void* a, const void* b) noexcept nogil:
    cdef const FarthestPoint* first = <const FarthestPoint*>a
    cdef const FarthestPoint* second = <const FarthestPoint*>b
    if first.squared_distance != second.squared_distance:
        return -1 if first.squared_distance > second.squared_distance else 1
    return (first.row > second.row) - (first.row < second.row)


cdef void find_farthest_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef LloydRun* run = <LloydRun*>context
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef const Dataset* data = filter.data
    cdef FarthestPoint* farthest = run.farthest_points + worker * filter.centers.k
    cdef FarthestPoint point
    cdef Py_ssize_t i, j
    for i in range(task * filter.block_rows, min((task + 1) * filter.block_rows, data.n)):
        j = run.assignment.labels[i]
        point = FarthestPoint(data.kernels.compute_row_distance(data, i, &filter.centers, j), i)
        if get_weight(data, i) > 0 and compare_farthest_first(&point, farthest + j) < 0:
            farthest[j] = point


cdef int rank_farthest_points(LloydRun* run, PoolState* pool) except -1 nogil:
    """Put each cluster's farthest row in the first k of `run.farthest_points`, farthest first."""
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef FarthestPoint* points = run.farthest_points
    cdef Py_ssize_t j, k = filter.centers.k

    memset(points, 0, filter.worker_count * k * sizeof(FarthestPoint))
    run_tasks(
        pool, find_farthest_task, run, 0, count_blocks(filter),
        tuning.FARTHEST_ROW_CYCLES * filter.data.n + count_stored_values(filter.data),
    )
    for j in range(k, filter.worker_count * k):
        if compare_farthest_first(points + j, points + j % k) < 0:
            points[j % k] = points[j]
    qsort(points, k, sizeof(FarthestPoint), compare_farthest_first)
    return 0


cdef int run_relocation_step(LloydRun* run, PoolState* pool) except -1 nogil:
    """Move empty clusters' centers onto the farthest rows and reassign, until none is empty.

    Returns False if some must stay empty, because every row coincides with a center. The rows of
    one iteration come from different clusters, so they differ; and a center on a row keeps it.
    """
    cdef DistanceFilter* filter = &run.assignment.filter
    cdef const Dataset* data = filter.data
    cdef double* row = run.bisection_centers  # unused since `start_lloyd`
    cdef Py_ssize_t j, relocated_count

    while not filter.out_of_range:
        relocated_count = 0
        for j in range(filter.centers.k):
            if count_cluster_rows(run, j):
                continue
            if relocated_count == 0:
                rank_farthest_points(run, pool)
                if run.farthest_points[0].squared_distance == 0:
                    return False
            if run.farthest_points[relocated_count].squared_distance == 0:
                break
            memset(row, 0, data.d * sizeof(double))
            data.kernels.add_row(data, run.farthest_points[relocated_count].row, 1, row)
            set_center(run, j, row)
            relocated_count += 1
        if relocated_count == 0:
            break
        run_assignment_step(run, pool)
    return True
