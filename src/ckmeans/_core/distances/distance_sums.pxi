# Sums of distances between two sets of rows, for the silhouette: computed directly, or reduced from
# a distance matrix.


cdef void allocate_distance_sums(DistanceSumsJob* job, Arena* arena) noexcept nogil:
    job.tile = allocate_row_tile(job.data, arena)
    job.slots = <int32_t*>arena_allocate(arena, job.data.d, sizeof(int32_t))
    job.shared_slots = <int32_t*>arena_allocate(arena, job.others.max_row_nnz, sizeof(int32_t))
    job.shared_values = arena_allocate(arena, 2 * job.others.max_row_nnz, sizeof(double))


def sum_distances(
    RowBlock rows not None, const Py_ssize_t[::1] row_indices not None, RowBlock others not None,
    bint manhattan, other_sums=None,
):
    """Return, for each of `row_indices`, the sum of its distances from all `others`.

    The distances are Euclidean unless `manhattan`. They are also added to `other_sums`, summed for
    each of `others`.
    """
    cdef Py_ssize_t count = row_indices.shape[0], other_count = others.data.n
    cdef double[::1] other_norms, sums = np.zeros(count)
    cdef DistanceSumsJob job
    cdef bint is_sparse = rows.data.indices != NULL
    check_floats(rows)
    check_floats(others)
    expected = rows.data.d, rows.dtype, is_sparse
    actual = others.data.d, others.dtype, others.indices is not None
    if actual != expected:
        raise ValueError(f"others must have (columns, dtype, is sparse) {expected}, not {actual}.")
    if count == 0:
        return sums.base
    check_index("row_indices", np.min(row_indices), rows.data.n)
    check_index("row_indices", np.max(row_indices), rows.data.n)
    job.data, job.others, job.other_sums = &rows.data, &others.data, NULL
    job.operation = ABSOLUTE_DIFFERENCE if manhattan else SQUARED_DIFFERENCE
    if is_sparse:
        squared_norms = np.empty(other_count)
        others.compute_cluster_costs(
            np.zeros((1, rows.data.d)), np.zeros(other_count, np.int32), squared_norms
        )
        other_norms = np.sqrt(squared_norms)
        job.other_norms = &other_norms[0]
    free_buffers = deque()  # not a list: Cython inlines list.pop without the list's lock
    partial_sums = {}

    def sum_block(Py_ssize_t start, Py_ssize_t stop):
        cdef DistanceSumsJob block_job = job
        cdef Arena arena = Arena(NULL, 0)
        cdef unsigned char[::1] buffer
        allocate_distance_sums(&block_job, &arena)
        try:
            buffer = free_buffers.pop()
        except IndexError:
            buffer = (np.zeros if is_sparse else np.empty)(get_arena_bytes(&arena), np.uint8)
        arena = Arena(<char*>&buffer[0], 0)
        allocate_distance_sums(&block_job, &arena)
        if other_sums is not None:
            partial_sums[start] = np.zeros(other_count)
            block_job.other_sums = <double*>get_address(partial_sums[start])
        with nogil:
            block_job.data.kernels.sum_distances(
                &block_job, &row_indices[start], stop - start, &sums[start]
            )
        free_buffers.append(buffer.base)

    cdef double row_cycles = tuning.estimate_distance_sum_cycles(
        get_mean_row_nnz(&rows.data), count_stored_values(&others.data), other_count
    )
    cdef Arena scratch = Arena(NULL, 0)
    allocate_distance_sums(&job, &scratch)
    run_in_blocks(limit_row_workers(rows, scratch.size), count, row_cycles, sum_block)
    for start in sorted(partial_sums):  # in an order independent of the threads
        other_sums += partial_sums[start]
    return sums.base


def reduce_distance_matrix(
    const floating[:, ::1] distances not None, const int32_t[::1] labels not None,
    Py_ssize_t first_row,
):
    """Return each column's sum over its own cluster, and its least mean over another cluster.

    `distances` are from all rows, sorted by `labels`, to the rows from `first_row` on.
    """
    cdef Py_ssize_t i, j, cluster_size = 0, n = distances.shape[0], width = distances.shape[1]
    check_length("labels", labels.shape[0], n)
    if not 0 <= first_row < first_row + width <= n:
        raise ValueError(
            f"The {width} columns of distances from first_row={first_row} on must be a nonempty "
            f"range of its {n} rows."
        )
    cdef double[:, ::1] out = np.zeros((3, width))
    cdef double* intra_cluster_sums = &out[0, 0]
    cdef double* nearest_cluster_means = &out[1, 0]
    cdef double* sums = &out[2, 0]
    cdef const floating* row
    cdef double inverse_size
    out[1, :] = INFINITY
    with nogil:
        for i in range(n):
            row = &distances[i, 0]
            for j in range(width):
                sums[j] += row[j]
            cluster_size += 1
            if i + 1 < n and labels[i + 1] == labels[i]:
                continue
            for j in range(max(0, i + 1 - cluster_size - first_row), min(width, i + 1 - first_row)):
                intra_cluster_sums[j], sums[j] = sums[j], INFINITY
            inverse_size, cluster_size = 1.0 / cluster_size, 0
            for j in range(width):
                nearest_cluster_means[j] = min(nearest_cluster_means[j], sums[j] * inverse_size)
                sums[j] = 0
    return out.base[:2]
