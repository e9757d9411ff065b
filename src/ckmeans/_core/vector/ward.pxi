# Agglomerative clustering by Ward's method (Ward 1963): repeatedly merge the two clusters whose
# union increases the cost least.
#
# The costs only guide a search, so float32 suffices. Rows of the cost matrix are padded with
# infinity.


cdef inline float find_minimum(const float* values, Py_ssize_t count) noexcept nogil:
    """Return the minimum of `values`, which must be padded to whole vectors."""
    cdef Py_ssize_t j
    cdef vf minimum = vf_load(values)
    for j from LANES <= j < count by LANES:
        minimum = vf_min(minimum, vf_load(values + j))
    return vf_reduce_min(minimum)


cdef inline Py_ssize_t find_argmin(const float* values, Py_ssize_t count) noexcept nogil:
    """Return the first index of the minimum of `values`, which must be padded to whole vectors."""
    cdef Py_ssize_t j
    cdef vf minimum = vf_set(find_minimum(values, count))
    cdef uint64_t matches
    for j from 0 <= j < count by LANES:
        matches = ~vf_less(minimum, vf_load(values + j)) & mask_low_bits(LANES)
        if matches:
            return j + count_trailing_zeros(matches)
    return 0


cdef inline void merge_clusters(WardJob* job, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Merge cluster b into a, and update the cost matrix (Lance and Williams 1967)."""
    cdef Py_ssize_t j, padded_k = job.padded_k
    cdef float* costs = job.cost_matrix
    cdef vf weight, cost, negated_merge_cost = vf_set(-costs[a * padded_k + b])
    cdef vf weight_a = vf_set(job.cluster_weights[a]), weight_b = vf_set(job.cluster_weights[b])
    for j from 0 <= j < padded_k by LANES:
        weight = vf_load(job.cluster_weights + j)
        cost = vf_fma(
            vf_add(weight_a, weight), vf_load(costs + a * padded_k + j),
            vf_mul(weight, negated_merge_cost),
        )
        cost = vf_fma(vf_add(weight_b, weight), vf_load(costs + b * padded_k + j), cost)
        vf_store(costs + a * padded_k + j, vf_div(cost, vf_add(vf_add(weight_a, weight_b), weight)))
    for j in range(job.k):
        costs[j * padded_k + a], costs[j * padded_k + b] = costs[a * padded_k + j], INFINITY
    job.cluster_weights[a] += job.cluster_weights[b]


cdef void find_ward_merges(WardJob* job) noexcept nogil:
    """Write the first `merge_count` merges to `merged_pairs` and `merge_costs`."""
    cdef Py_ssize_t a, b, step = 0, padded_k = job.padded_k
    cdef float* row
    cdef vf weight_a, weight, distance

    # Merging a and b costs distance^2 * weight_a * weight_b / (weight_a + weight_b).
    for a in range(job.k):
        row, weight_a = job.cost_matrix + a * padded_k, vf_set(job.cluster_weights[a])
        for b in range(job.k):
            row[b] = <float>min(job.distances[a * job.k + b] * job.scale, WARD_MAX_DISTANCE)
        for b in range(job.k, padded_k):
            row[b] = INFINITY
        row[a] = INFINITY
        for b from 0 <= b < padded_k by LANES:
            weight, distance = vf_load(job.cluster_weights + b), vf_load(row + b)
            weight = vf_div(vf_mul(weight_a, weight), vf_add(weight_a, weight))
            vf_store(row + b, vf_mul(vf_mul(distance, distance), weight))
        job.lower_bounds[a] = find_minimum(row, padded_k)

    # No merge lowers the minimum merge cost of a third cluster (reducibility), so a stale minimum
    # is a lower bound.
    while step < job.merge_count:
        a = find_argmin(job.lower_bounds, padded_k)
        row = job.cost_matrix + a * padded_k
        b = find_argmin(row, padded_k)
        if row[b] > job.lower_bounds[a]:
            job.lower_bounds[a] = row[b]
            continue
        job.merged_pairs[2 * step], job.merged_pairs[2 * step + 1] = a, b
        # The costs must not decrease, despite rounding errors.
        job.merge_costs[step] = max(job.lower_bounds[a], job.merge_costs[step - 1] if step else 0)
        merge_clusters(job, a, b)
        job.lower_bounds[b] = INFINITY
        step += 1
