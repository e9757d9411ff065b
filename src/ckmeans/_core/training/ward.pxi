# Find the merges of clusters that increase the cost least (Ward 1963), and apply them.


cdef void allocate_ward(WardJob* job, Arena* arena) noexcept nogil:
    """Allocate for up to `job.k` clusters."""
    job.padded_k = round_up(job.k, MAX_TILE_WIDTH // 2)
    job.cluster_weights = <float*>arena_allocate(arena, job.padded_k, sizeof(float))
    job.lower_bounds = <float*>arena_allocate(arena, job.padded_k, sizeof(float))
    job.cost_matrix = <float*>arena_allocate(arena, job.k * job.padded_k, sizeof(float))


cdef bint run_ward(WardJob* job, const double* weights, Py_ssize_t weight_stride) noexcept nogil:
    """Find the merges for `job.distances`. Returns False if those or the weights are not finite."""
    cdef Py_ssize_t j, k = job.k
    cdef double radius = 1e-150, total_weight = 1e-300  # never zero, since both are divisors
    cdef double* sampled_distances = <double*>job.cost_matrix  # unused until the kernel runs
    for j in range(k):
        radius = max(radius, job.distances[j])  # no two centers are more than twice as far apart
        total_weight += weights[j * weight_stride]
        sampled_distances[j] = job.distances[j * k + (j - 1 if j else k - 1)]
    if not radius + total_weight < INFINITY:
        return False
    # An outlying center must not scale the others' costs below float32's range, so the radius is
    # limited by a typical distance. The kernel caps the outlier's own costs.
    cdef double typical_distance = select_by_rank(sampled_distances, k, (k - 1) // 3)
    if typical_distance > 0:
        radius = min(radius, max(1e20 * typical_distance, 1e-150))

    job.scale, job.padded_k = 1e16 / radius, round_up(k, MAX_TILE_WIDTH // 2)
    for j in range(job.padded_k):
        job.cluster_weights[j] = (
            <float>max(weights[j * weight_stride] / total_weight, 1e-15) if j < k else 1
        )
        job.lower_bounds[j] = INFINITY
    get_kernels().find_ward_merges(job)
    for j in range(job.merge_count):
        job.merge_costs[j] *= total_weight / job.scale / job.scale
    return True


def find_ward_merges(
    const double[:, ::1] distances not None, const double[:] cluster_weights not None,
    Py_ssize_t merge_count,
):
    """Return the pairs and costs of the first merges. A pair's second cluster joins its first."""
    cdef WardJob job
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t k = distances.shape[0]
    cdef bint is_in_range
    check_column_count("distances", distances.shape[1], k)
    check_length("cluster_weights", cluster_weights.shape[0], k)
    if not 0 <= merge_count < k:
        raise ValueError(f"merge_count must be in [0, {k}), not {merge_count}.")
    pairs, costs = np.empty((merge_count, 2), np.intp), np.empty(merge_count)
    job.distances, job.k, job.merge_count = &distances[0, 0], k, merge_count
    job.merged_pairs, job.merge_costs = <Py_ssize_t*>get_address(pairs), <double*>get_address(costs)
    allocate_ward(&job, &arena)
    _buffer = create_arena_buffer(&arena)
    allocate_ward(&job, &arena)
    with nogil:
        is_in_range = run_ward(&job, &cluster_weights[0], cluster_weights.strides[0] // 8)
    if not is_in_range:
        raise OutOfRangeError
    return pairs, costs


cdef void merge_centers(
    Centers* centers, Py_ssize_t d, double* weights, const Py_ssize_t* pairs, Py_ssize_t merge_count
) noexcept nogil:
    """Apply the merges, and move the remaining centers and `weights` to the front."""
    cdef double* values = centers.values
    cdef Py_ssize_t p, a, b, j, k = centers.k
    cdef double fraction
    for j in range(k):
        weights[j] = max(weights[j], 1e-100)  # 0 marks a cluster that has been merged
    for p in range(merge_count):
        a, b = pairs[2 * p], pairs[2 * p + 1]
        fraction = weights[b] / (weights[a] + weights[b])
        for j in range(d):
            values[a * d + j] += fraction * (values[b * d + j] - values[a * d + j])
        weights[a], weights[b] = weights[a] + weights[b], 0
    centers.k = 0
    for j in range(k):
        if weights[j] > 0:
            memmove(values + centers.k * d, values + j * d, d * sizeof(double))
            weights[centers.k] = weights[j]
            centers.k += 1


cdef int check_pairs(const Py_ssize_t[:, ::1] pairs, Py_ssize_t k) except -1:
    cdef Py_ssize_t p
    for p in range(pairs.shape[0]):
        check_index("pairs", pairs[p, 0], k)
        check_index("pairs", pairs[p, 1], k)
    return 0


def apply_merges(
    double[:, ::1] centers not None, cluster_weights, const Py_ssize_t[:, ::1] pairs not None
):
    """Return the centers and weights that remain after the merges. Overwrites `centers`."""
    cdef Centers merged = Centers(&centers[0, 0], NULL, centers.shape[0])
    weights = np.array(cluster_weights, np.float64)
    check_length("cluster_weights", len(weights), merged.k)
    check_pairs(pairs, merged.k)
    merge_centers(
        &merged, centers.shape[1], <double*>get_address(weights),
        <const Py_ssize_t*>get_address(pairs.base), pairs.shape[0],
    )
    return centers.base[:merged.k], weights[:merged.k]


cdef void fill_merged_labels(
    Py_ssize_t k, const Py_ssize_t* pairs, Py_ssize_t merge_count, int32_t* labels
) noexcept nogil:
    """Write each cluster's index among those that remain after the merges."""
    cdef Py_ssize_t p, j
    cdef int32_t remaining_count = 0
    memset(labels, 0, k * sizeof(int32_t))
    for p in range(merge_count):
        labels[pairs[2 * p + 1]] = -1
    for j in range(k):
        if labels[j] == 0:
            labels[j] = remaining_count
            remaining_count += 1
    for p in reversed(range(merge_count)):
        labels[pairs[2 * p + 1]] = labels[pairs[2 * p]]


def compute_merged_labels(Py_ssize_t n_clusters, const Py_ssize_t[:, ::1] pairs not None):
    """Return the result of `fill_merged_labels`."""
    labels = np_empty(n_clusters, INT32)
    check_pairs(pairs, n_clusters)
    fill_merged_labels(
        n_clusters, <const Py_ssize_t*>get_address(pairs.base), pairs.shape[0],
        <int32_t*>get_address(labels),
    )
    return labels
