# The kernels of the annealing search: Hartigan's transfers on a small dense copy of the rows.
#
# hartigan.pxi puts a center in each lane, and reads the rows in place, so it serves sparse and long
# rows. Here each lane holds a row, which is several times faster for a few dozen centers, and the
# distances are sums of squared differences, which stay accurate in tight clusters.
#
# A row of weight w at squared distance s from a cluster of weight W costs w s W / (W + w) to join
# it, and saves w s W / (W - w) by leaving it.


cdef inline float compute_padded_distance(
    const float* a, const float* b, Py_ssize_t padded_d
) noexcept nogil:
    cdef Py_ssize_t p
    cdef vf total = vf_set(0)
    for p from 0 <= p < padded_d by LANES:
        total = add_term(SQUARED_DIFFERENCE, total, vf_load(a + p), vf_load(b + p))
    return vf_reduce_add(total)


cdef inline void set_cluster_weight(AnnealingJob* job, Py_ssize_t j, double weight) noexcept nogil:
    job.current.weights[j], job.cluster_weights[j] = weight, <float>weight
    job.join_factors[j] = <float>weight / (<float>weight + 1)


cdef inline void shift_center(
    AnnealingJob* job, Py_ssize_t j, const float* row, float fraction
) noexcept nogil:
    cdef float* center = job.current.centers + j * job.padded_d
    cdef Py_ssize_t p
    cdef vf step
    for p from 0 <= p < job.padded_d by LANES:
        step = vf_sub(vf_load(row + p), vf_load(center + p))
        vf_store(center + p, vf_fma(step, vf_set(fraction), vf_load(center + p)))


cdef bint move_row(
    AnnealingJob* job, Py_ssize_t i, Py_ssize_t target, float max_loss
) noexcept nogil:
    """Transfer row i, unless that adds `max_loss` or more to the cost, per unit of its weight."""
    cdef Partition* current = &job.current
    cdef Py_ssize_t source = current.labels[i], padded_d = job.padded_d
    cdef const float* row = job.rows + i * padded_d
    cdef float weight = job.row_weights[i]
    cdef double source_weight = current.weights[source] - weight
    cdef double target_weight = current.weights[target] + weight
    job.attempt_count += 1
    # A cluster must not lose its last row, or so much weight that the remainder is rounding error.
    if not weight * TRANSFER_MIN_WEIGHT_RATIO < current.weights[source]:
        return False
    cdef float source_step = weight / <float>source_weight
    cdef float target_step = weight / <float>target_weight
    cdef float saving = (1 + source_step) * compute_padded_distance(
        row, current.centers + source * padded_d, padded_d
    )
    cdef float loss = (1 - target_step) * compute_padded_distance(
        row, current.centers + target * padded_d, padded_d
    ) - saving
    if not loss < max_loss - saving * (<float>TRANSFER_MIN_GAIN_ROUNDINGS * UNIT_ROUNDOFF):
        return False
    shift_center(job, source, row, -source_step)
    shift_center(job, target, row, target_step)
    set_cluster_weight(job, source, source_weight)
    set_cluster_weight(job, target, target_weight)
    current.labels[i] = <int32_t>target
    current.cost += weight * loss
    return True


cdef inline uint64_t propose_moves(
    AnnealingJob* job, Py_ssize_t start, const float* max_losses, int32_t* targets
) noexcept nogil:
    """Find the best target of each row of a tile. Returns a mask of those within `max_losses`."""
    cdef const Partition* current = &job.current
    cdef const void* centers[4]
    cdef vf[8] distances
    cdef vf[2] min_cost, own_distance
    cdef vi[2] best
    cdef vf cost, weight, infinity = vf_set(INFINITY)
    cdef vi labels
    cdef Py_ssize_t first, j, p, half, i
    cdef uint64_t mask = 0

    for half in range(2):
        min_cost[half], own_distance[half], best[half] = infinity, vf_set(0), vi_set(0)
    for first in range(0, current.k, 4):
        for p in range(4):  # the last center fills a group of four
            centers[p] = current.centers + min(first + p, current.k - 1) * job.padded_d
        accumulate_dense_tile(
            SQUARED_DIFFERENCE, job.tiles + start * job.d, centers, 1, job.d, distances
        )
        for p in range(8):
            j, half = min(first + p // 2, current.k - 1), p % 2
            i, cost = start + half * LANES, vf_set(job.join_factors[j])
            if job.is_weighted:
                weight = vf_set(job.cluster_weights[j])
                cost = vf_div(weight, vf_add(weight, vf_load(job.row_weights + i)))
            labels = vi_load(current.labels + i)
            own_distance[half] = vf_select_equal(
                labels, vi_set(<int32_t>j), distances[p], own_distance[half]
            )
            cost = vf_select_equal(labels, vi_set(<int32_t>j), infinity, vf_mul(cost, distances[p]))
            best[half] = vi_select_less(cost, min_cost[half], vi_set(<int32_t>j), best[half])
            min_cost[half] = vf_min_nonnegative(cost, min_cost[half])
    for half in range(2):
        i = start + half * LANES
        vi_store(targets + half * LANES, best[half])
        vf_store(job.squared_distances + i, own_distance[half])
        weight = vf_lookup(job.cluster_weights, current.k, current.labels + i)
        weight = vf_div(weight, vf_sub(weight, vf_load(job.row_weights + i)))
        cost = vf_fma(own_distance[half], weight, vf_load(max_losses + half * LANES))
        mask |= <uint64_t>vf_less(min_cost[half], cost) << (half * LANES)
    return mask & mask_low_bits(job.n - start)


cdef bint run_annealing_pass(AnnealingJob* job, float temperature) noexcept nogil:
    """Move each row whose loss is below a random fraction of `temperature`. Returns if any did."""
    cdef float[TILE] max_losses
    cdef int32_t[TILE] targets
    cdef Py_ssize_t start, p
    cdef uint64_t proposed
    cdef bint has_moved = False
    for start from 0 <= start < job.n by TILE:
        for p from 0 <= p < TILE by LANES:
            vf_store(
                max_losses + p,
                vf_mul(vf_load(job.noise + job.noise_offset + p), vf_set(temperature)),
            )
        job.noise_offset = (job.noise_offset + MAX_TILE_WIDTH) % NOISE_PERIOD
        proposed = propose_moves(job, start, max_losses, targets)
        while proposed:  # earlier moves have shifted the centers, so each is evaluated again
            p = count_trailing_zeros(proposed)
            proposed &= proposed - 1
            has_moved |= move_row(job, start + p, targets[p], max_losses[p])
    return has_moved


cdef void evaluate_partition(AnnealingJob* job) noexcept nogil:
    """Compute all of `job.current` from its labels, which clears the moves' rounding errors."""
    cdef Partition* current = &job.current
    cdef Py_ssize_t i, j, p, padded_d = job.padded_d
    cdef double cost = 0
    cdef float* center
    cdef vf factor
    memset(current.centers, 0, current.k * padded_d * sizeof(float))
    memset(current.weights, 0, current.k * sizeof(double))
    for i in range(job.n):
        center, factor = current.centers + current.labels[i] * padded_d, vf_set(job.row_weights[i])
        current.weights[current.labels[i]] += job.row_weights[i]
        for p from 0 <= p < padded_d by LANES:
            vf_store(
                center + p,
                vf_fma(vf_load(job.rows + i * padded_d + p), factor, vf_load(center + p)),
            )
    for j in range(current.k):
        set_cluster_weight(job, j, current.weights[j])
        center, factor = current.centers + j * padded_d, vf_set(job.cluster_weights[j] or 1)
        for p from 0 <= p < padded_d by LANES:
            vf_store(center + p, vf_div(vf_load(center + p), factor))
    for i in range(job.n):
        job.squared_distances[i] = compute_padded_distance(
            job.rows + i * padded_d, current.centers + current.labels[i] * padded_d, padded_d
        )
        cost += <double>job.row_weights[i] * job.squared_distances[i]
    current.cost = cost


cdef void compute_partition_distances(const AnnealingJob* job, double* out) noexcept nogil:
    """Write the k x k distances between the centers."""
    cdef const float* centers = job.current.centers
    cdef Py_ssize_t a, b, k = job.current.k, padded_d = job.padded_d
    for a in range(k):
        for b in range(a + 1):
            out[a * k + b] = out[b * k + a] = sqrtf(
                compute_padded_distance(centers + a * padded_d, centers + b * padded_d, padded_d)
            )
