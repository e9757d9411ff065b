# Hartigan's method (Hartigan 1975): transfer one row at a time to the cluster where it adds the
# least cost, accounting for the resulting shifts of both means.
#
# The cost is a constant minus the clusters' between-cluster terms, |sum|^2 / weight, or 2 |sum| for
# spherical k-means. So a row needs only its dot products with the sums, and a transfer changes only
# the row's stored columns.
#
# Transfers only guide a search, so float32 suffices, and so does a heuristic choice of the rows to
# evaluate. A row's transfer margin is the magnitude of the change in cost by its best transfer: a
# loss, or a gain if it then moves. Each pass decreases the margins in proportion to the gains of
# the previous transfers, and skips the rows whose margins remain positive.


cdef struct NormalizedRow:
    const float* values
    const int32_t* indices
    Py_ssize_t nnz
    float squared_norm


cdef inline NormalizedRow load_normalized_row(
    HartiganJob* job, Py_ssize_t i, float* buffer
) noexcept nogil:
    """Return row i: from the cache if it is sparse, else normalized into `buffer`."""
    cdef const Dataset* data = &job.data
    cdef Py_ssize_t first
    if data.indices:
        first = data.indptr[i]
        return NormalizedRow(
            <const float*>data.quantized.values + first, data.indices + first,
            data.indptr[i + 1] - first, data.quantized.squared_norm[i] * job.inverse_norm_factor,
        )
    cdef vf squares = normalize_dense_row(data, i, buffer)
    return NormalizedRow(buffer, job.dense_indices, data.d, vf_reduce_add(squares))


cdef inline float add_normalized_row(
    HartiganJob* job, const NormalizedRow* row, Py_ssize_t j, double weight
) noexcept nogil:
    """Add `weight` times `row` to sum j, and return the row's dot product with the previous sum."""
    cdef float* sum = get_cluster_sum(job, j)
    cdef Py_ssize_t p, stride = get_sum_stride(job, j)
    cdef vf products = vf_set(0), factor = vf_set(<float>weight)
    cdef float product = 0

    job.cluster_weights[j] += weight
    if job.row_major:
        for p from 0 <= p < row.nnz by LANES:
            products = vf_fma(vf_load(row.values + p), vf_load(sum + p), products)
            vf_store(sum + p, vf_fma(vf_load(row.values + p), factor, vf_load(sum + p)))
        return vf_reduce_add(products)
    for p in range(row.nnz):
        product += row.values[p] * sum[row.indices[p] * stride]
        sum[row.indices[p] * stride] += <float>weight * row.values[p]
    return product


cdef void compute_hartigan_sums(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Add rows `start` to `stop` to their sums. After the last row, set the clusters' terms."""
    cdef const Dataset* data = &job.data
    cdef Py_ssize_t i
    cdef NormalizedRow row

    job.inverse_norm_factor = 1 / compute_norm_factor(data)
    if data.indices:
        ensure_sparse_quantized(data, start, stop)
    for i in range(start, stop):
        if get_weight(data, i) > 0:
            row = load_normalized_row(job, i, job.staged_values)
            add_normalized_row(job, &row, job.labels[i], get_weight(data, i))
            job.max_squared_norm = max(job.max_squared_norm, row.squared_norm)
    if stop < data.n:
        return
    if job.row_major:
        for i in range(job.k):
            set_cluster_term(job, i, compute_dense_distance(get_cluster_sum(job, i), NULL, data.d))
    else:
        for i from 0 <= i < job.k by TILE:
            set_tile_cluster_terms(job, i)


cdef inline void set_tile_cluster_terms(HartiganJob* job, Py_ssize_t first) noexcept nogil:
    """Call `set_cluster_term` for each sum of the tile that starts at cluster `first`."""
    cdef const float* sums = get_cluster_sum(job, first)
    cdef Py_ssize_t p, v, stride = get_sum_stride(job, first)
    cdef double[TILE] squared_norms
    cdef vd[4] accumulators
    cdef vd value

    for v in range(4):
        accumulators[v] = vd_set(0)
    for p from 0 <= p < job.padded_d * stride by TILE:  # the last iteration may read padding
        for v in range(4):
            value = vd_load_floats(sums + p + v * DOUBLE_LANES)
            accumulators[v] = vd_fma(value, value, accumulators[v])
    for v in range(4):
        vd_store(squared_norms + v * DOUBLE_LANES, accumulators[v])
    for p in range(stride, TILE):
        squared_norms[p & (stride - 1)] += squared_norms[p]
    for p in range(min(stride, job.k - first)):
        set_cluster_term(job, first + p, squared_norms[p])


cdef inline double compute_cluster_term(const HartiganJob* job, Py_ssize_t j) noexcept nogil:
    """Return the between-cluster term of cluster j."""
    if job.spherical:
        return 2 * sqrt(fabs(job.squared_norms[j]))
    return job.squared_norms[j] / job.cluster_weights[j] if job.cluster_weights[j] > 0 else 0


cdef inline double set_cluster_term(
    HartiganJob* job, Py_ssize_t j, double squared_norm
) noexcept nogil:
    """Store the `squared_norm` of sum j, and update and return its between-cluster term."""
    job.squared_norms[j] = squared_norm
    job.cluster_weights32[j], job.between_cluster_terms[j] = (
        <float>job.cluster_weights[j], <float>compute_cluster_term(job, j)
    )
    return compute_cluster_term(job, j)


cdef inline void multiply_row_major_sums(
    const HartiganJob* job, const void** points, Py_ssize_t first, float* out, Py_ssize_t out_stride
) noexcept nogil:
    """Compute the dot products of four dense points with the four sums from `first` on."""
    cdef const float* sums = get_cluster_sum(job, first)
    cdef Py_ssize_t p, column
    cdef vf[16] accumulators
    for p in range(16):
        accumulators[p] = vf_set(0)
    for column from 0 <= column < job.padded_d by LANES:
        for p in range(16):
            accumulators[p] = vf_fma(
                vf_load(<const float*>points[p // 4] + column),
                vf_load(sums + p % 4 * job.padded_d + column), accumulators[p],
            )
    for p in range(4):
        vf_store_sums(out + p * out_stride, accumulators + 4 * p)


cdef void multiply_points_by_sums(
    const HartiganJob* job, const void** points, Py_ssize_t point_stride, Py_ssize_t start,
    Py_ssize_t stop, Py_ssize_t k, float* out,
) noexcept nogil:
    """Write the dot products of four dense points with the first k sums, one row of `out` each.

    Only sums in tiles support a range of columns, `start` to `stop`, and a `point_stride` between
    the columns of a point.
    """
    cdef Py_ssize_t j, p, padded_k = round_up(job.k, TILE)
    cdef vf[8] products
    if job.row_major:
        for j in range(0, k, 4):
            multiply_row_major_sums(job, points, j, out + j, padded_k)
        return
    for j from 0 <= j < k by TILE:
        accumulate_strided_tile(
            PRODUCT, get_cluster_sum(job, j) + start * get_sum_stride(job, j), points, point_stride,
            stop - start, products, get_sum_stride(job, j),
        )
        for p in range(8):
            vf_store(out + p // 2 * padded_k + j + p % 2 * LANES, products[p])


cdef inline void multiply_rows_by_sums(
    HartiganJob* job, const NormalizedRow* rows, Py_ssize_t count
) noexcept nogil:
    """Write the dot products of `count` rows with all the sums to `job.products`."""
    cdef Py_ssize_t r, j, p, padded_k = round_up(job.k, TILE)
    cdef const void* points[4]
    if job.data.indices:
        for r in range(count):
            for j from 0 <= j < job.k by TILE:
                store_sparse_products(
                    job.sums + j * job.padded_d, rows[r].values, rows[r].indices, rows[r].nnz,
                    get_tile_stride(job.k - j, TILE), job.products + r * padded_k + j,
                )
        return
    for r in range(0, count, 4):
        for p in range(4):
            points[p] = rows[min(r + p, count - 1)].values
        multiply_points_by_sums(job, points, 1, 0, job.data.d, job.k, job.products + r * padded_k)


cdef inline float compute_transfer_gain(
    HartiganJob* job, float* products, float squared_norm, Py_ssize_t label, float weight
) noexcept nogil:
    """Return the gain of a row's best transfer, per unit of weight, less a rounding margin.

    Each of `products` is replaced by the decrease of that cluster's term if the row joined it, or
    by infinity if the row cannot.
    """
    cdef Py_ssize_t j
    cdef vi lanes = vi_load(LANE_INDEX), label_lane
    cdef vf signed_weight, growth, term, loss, infinity = vf_set(INFINITY), min_loss = infinity

    for j from 0 <= j < job.k by LANES:
        label_lane = vi_set(<int32_t>(label - j))
        signed_weight = vf_select_equal(lanes, label_lane, vf_set(-weight), vf_set(weight))
        term = vf_load(job.between_cluster_terms + j)
        # The squared norm of a sum increases by signed_weight * growth.
        growth = vf_fma(
            vf_load(products + j), vf_set(2), vf_mul(signed_weight, vf_set(squared_norm))
        )
        if job.spherical:
            loss = vf_fma(vf_mul(signed_weight, vf_set(4)), growth, vf_mul(term, term))
            loss = vf_div(vf_mul(growth, vf_set(-4)), vf_add(vf_sqrt(vf_abs(loss)), term))
        else:
            loss = vf_div(
                vf_sub(term, growth), vf_add(vf_load(job.cluster_weights32 + j), signed_weight)
            )
        vf_store(job.losses + j, loss)
        # Exclude NaN, padding (whose term is infinite) and the row's current cluster.
        loss = vf_select_less(vf_add(loss, term), infinity, loss, infinity)
        loss = vf_select_equal(lanes, label_lane, infinity, loss)
        vf_store(products + j, loss)
        min_loss = vf_min(min_loss, loss)
    return (
        job.losses[label] - vf_reduce_min(min_loss)
        - squared_norm * (<float>TRANSFER_MIN_GAIN_ROUNDINGS * UNIT_ROUNDOFF)
    )


cdef inline double add_to_cluster(
    HartiganJob* job, const NormalizedRow* row, Py_ssize_t j, double weight
) noexcept nogil:
    """Add `row` to cluster j (remove it if `weight` < 0), and return the increase of its term."""
    cdef double previous_term = compute_cluster_term(job, j)
    cdef double product = add_normalized_row(job, row, j, weight)
    return set_cluster_term(
        job, j, job.squared_norms[j] + weight * (2 * product + weight * row.squared_norm)
    ) - previous_term


cdef void try_transfer(
    HartiganJob* job, Py_ssize_t i, const NormalizedRow* row, Py_ssize_t target
) noexcept nogil:
    """Transfer row i to `target`; undo that if transfers since its evaluation removed the gain."""
    cdef Py_ssize_t source = job.labels[i]
    cdef double weight = get_weight(&job.data, i)
    # A cluster must not lose its last row, or so much weight that the remainder is rounding error.
    if not 0 < weight * TRANSFER_MIN_WEIGHT_RATIO < job.cluster_weights[source]:
        return
    if add_to_cluster(job, row, source, -weight) + add_to_cluster(job, row, target, weight) > 0:
        job.labels[i] = <int32_t>target
        job.transfer_count += 1
        # Capped, so that one outlier does not make every row active in the next pass.
        job.total_gain += min(job.transfer_margins[i], <float>TRANSFER_MAX_RECORDED_GAIN)
    else:
        add_to_cluster(job, row, target, -weight)
        add_to_cluster(job, row, source, weight)
        job.transfer_margins[i] = 0


cdef inline void transfer_batch(
    HartiganJob* job, Py_ssize_t first, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Evaluate a few rows before transferring any, so that the evaluations are independent."""
    cdef Py_ssize_t p, i, target
    cdef Py_ssize_t padded_k = round_up(job.k, TILE), padded_d = round_up(job.data.d, LANES)
    cdef NormalizedRow[TRANSFER_BATCH_ROWS] normalized
    cdef uint64_t improving = 0
    cdef float gain

    for p in range(count):
        normalized[p] = load_normalized_row(job, first + rows[p], job.staged_values + p * padded_d)
    multiply_rows_by_sums(job, normalized, count)
    for p in range(count):
        i = first + rows[p]
        gain = compute_transfer_gain(
            job, job.products + p * padded_k, normalized[p].squared_norm, job.labels[i],
            <float>get_weight(&job.data, i),
        )
        job.transfer_margins[i] = abs(gain)
        improving |= <uint64_t>(gain > 0) << p
    while improving:
        p = count_trailing_zeros(improving)
        improving &= improving - 1
        i = first + rows[p]
        target = find_argmin(job.products + p * padded_k, job.k)
        if job.targets:
            job.targets[i] = <int32_t>target
        else:
            try_transfer(job, i, normalized + p, target)


cdef void transfer_rows(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Decrease the margins, and transfer each active row whose transfer lowers the cost."""
    cdef Py_ssize_t first, p, count
    cdef int32_t[BATCH_ROWS + MAX_TILE_WIDTH] active_rows
    cdef uint64_t skipped
    cdef vf margin
    for first from start <= first < stop by BATCH_ROWS:
        skipped = 0
        for p from 0 <= p < BATCH_ROWS by LANES:
            margin = vf_sub(vf_load(job.transfer_margins + first + p), vf_set(job.margin_decrement))
            vf_store(job.transfer_margins + first + p, margin)
            skipped |= <uint64_t>vf_less(vf_set(0), margin) << p
        count = append_bit_indices(~skipped & mask_low_bits(stop - first), 0, active_rows, 0)
        for p from 0 <= p < count by TRANSFER_BATCH_ROWS:
            transfer_batch(
                job, first, active_rows + p, min(count - p, <Py_ssize_t>TRANSFER_BATCH_ROWS)
            )


cdef void apply_transfers(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Try the transfers in `job.targets`, and clear them."""
    cdef Py_ssize_t i
    cdef NormalizedRow row
    for i in range(start, stop):
        if job.targets[i] >= 0:
            row = load_normalized_row(job, i, job.staged_values)
            try_transfer(job, i, &row, job.targets[i])
            job.targets[i] = -1


cdef void accumulate_gram_matrix(
    HartiganJob* job, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Add the terms of columns `start` to `stop` to the lower triangle of `job.gram_matrix`."""
    cdef Py_ssize_t a, b, p, k = job.k, padded_k = round_up(job.k, TILE)
    cdef const void* points[4]
    for a in range(0, k, 4):
        for p in range(4):
            points[p] = get_cluster_sum(job, a + p) + start * get_sum_stride(job, a)
        multiply_points_by_sums(
            job, points, get_sum_stride(job, a), start, stop, min(a + 4, k), job.products
        )
        for p in range(min(k - a, 4)):
            for b in range(a + p + 1):
                job.gram_matrix[(a + p) * k + b] += job.products[p * padded_k + b]
