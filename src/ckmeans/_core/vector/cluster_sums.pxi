# The update step of Lloyd's algorithm: the clusters' float64 sums, updated incrementally from the
# rows that change label, and the centers computed from them.


cdef inline void add_dense_values(
    const floating* values, Py_ssize_t d, double weight, double* sum
) noexcept nogil:
    cdef Py_ssize_t j, vector_end = d & -DOUBLE_LANES
    cdef vd term
    for j from 0 <= j < vector_end by DOUBLE_LANES:
        term = vd_mul(vd_set(weight), load_doubles(values + j))
        vd_store(sum + j, vd_add(vd_load(sum + j), term))
    for j in range(DOUBLE_LANES - 1):
        if vector_end + j < d:
            sum[vector_end + j] += weight * values[vector_end + j]


cdef inline void add_row_typed(
    const floating* values, const Dataset* data, Py_ssize_t i, double weight, double* sum
) noexcept nogil:
    cdef Py_ssize_t j
    if data.indices:
        for j in range(data.indptr[i], data.indptr[i + 1]):
            sum[data.indices[j]] += weight * values[j]
    else:
        add_dense_values(values + i * data.d, data.d, weight, sum)


cdef void add_narrow_row(
    const Dataset* data, Py_ssize_t i, double weight, double* sum
) noexcept nogil:
    cdef float[WIDENED_VALUES] values
    cdef Py_ssize_t first, count
    for first from 0 <= first < data.d by WIDENED_VALUES:
        count = widen_columns(data, i, first, WIDENED_VALUES, values)
        add_dense_values(<float*>values, count, weight, sum + first)


cdef inline void add_row(
    const Dataset* data, Py_ssize_t i, double weight, double* sum
) noexcept nogil:
    """Add `weight` times row i to `sum`."""
    if data.narrow_format:
        add_narrow_row(data, i, weight, sum)
    elif data.is_float32:
        add_row_typed(<const float*>data.values, data, i, weight, sum)
    else:
        add_row_typed(<const double*>data.values, data, i, weight, sum)


cdef inline double compute_row_norm(const Dataset* data, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t first = data.indptr[i] if data.indices else i * data.d
    cdef Py_ssize_t count = data.indptr[i + 1] - first if data.indices else data.d
    if data.narrow_format:
        return sqrt(compute_narrow_distance(data, i, NULL))
    if data.is_float32:
        return sqrt(compute_dense_distance(<const float*>data.values + first, NULL, count))
    return sqrt(compute_dense_distance(<const double*>data.values + first, NULL, count))


cdef void add_block_rows(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_cluster,
    Py_ssize_t stop_cluster, double* values, ClusterTotals* totals,
) noexcept nogil:
    """Add a block's rows to the sums that are being recomputed: those marked `is_incremental`."""
    cdef Dataset data = assignment.filter.data[0]
    cdef const int32_t* labels = assignment.labels
    cdef Py_ssize_t i, j
    cdef double weight
    # Skipping the rows of other clusters defeats the hardware prefetcher.
    cdef bint should_prefetch = (
        stop_cluster - first_cluster < assignment.filter.centers.k
        and data.max_row_nnz >= SUM_PREFETCH_MIN_COLUMNS
    )

    for i in range(start, stop):
        if (
            should_prefetch and i + SUM_PREFETCH_ROWS < stop
            and first_cluster <= labels[i + SUM_PREFETCH_ROWS] < stop_cluster
        ):
            prefetch_row(&data, i + SUM_PREFETCH_ROWS)
        j, weight = labels[i], get_weight(&data, i)
        if first_cluster <= j < stop_cluster and totals[j].is_incremental and weight > 0:
            add_row(&data, i, weight, values + j * data.d)
            totals[j].weight += weight
            totals[j].row_count += 1


cdef void apply_label_changes(
    Assignment* assignment, const LabelChange* changes, Py_ssize_t start, Py_ssize_t first_cluster,
    Py_ssize_t stop_cluster, double* values, ClusterTotals* totals,
) noexcept nogil:
    """Move each relabeled row of the block at `start` from its previous sum to its new one."""
    cdef const Dataset* data = assignment.filter.data
    cdef Py_ssize_t p, i, j, count = assignment.change_counts[start // assignment.filter.block_rows]
    cdef double weight

    for p in range(min(count, <Py_ssize_t>LABEL_CHANGE_PREFETCH_ROWS)):
        prefetch_row(data, start + changes[p].row)
    for p in range(count):
        if p + LABEL_CHANGE_PREFETCH_ROWS < count:
            prefetch_row(data, start + changes[p + LABEL_CHANGE_PREFETCH_ROWS].row)
        i = start + changes[p].row
        weight = get_weight(data, i)
        j = changes[p].previous_label
        if first_cluster <= j < stop_cluster and weight > 0:
            add_row(data, i, -weight, values + j * data.d)
            totals[j].weight -= weight
            totals[j].row_count -= 1
            totals[j].removed_weight += weight
            totals[j].removed_magnitude += weight * compute_row_norm(data, i)
            totals[j].has_changed = totals[j].is_incremental = True
        j = assignment.labels[i]
        if first_cluster <= j < stop_cluster and weight > 0:
            add_row(data, i, weight, values + j * data.d)
            totals[j].weight += weight
            totals[j].row_count += 1
            totals[j].has_changed = totals[j].is_incremental = True


cdef void sum_by_cluster(
    Assignment* assignment, ClusterSums* sums, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t first_cluster, Py_ssize_t stop_cluster, bint recompute_sums, Workspace* workspace,
) noexcept nogil:
    """Update the sums of a range of clusters with the next rows of one shard, `start` to `stop`.

    With `recompute_sums`, the sums that were updated incrementally restart from zero. Given a
    `workspace`, it assigns each block first, and so sums its rows while they are still in cache.
    """
    cdef Py_ssize_t shard = start // sums.shard_rows
    cdef double* values = sums.values + shard * sums.values_stride
    cdef ClusterTotals* totals = sums.totals + shard * sums.totals_stride
    cdef Py_ssize_t j, block_rows = assignment.filter.block_rows
    cdef Py_ssize_t d = assignment.filter.data.d, n = assignment.filter.data.n
    cdef bint has_work = not recompute_sums

    for j in range(first_cluster, stop_cluster if recompute_sums else first_cluster):
        has_work |= totals[j].is_incremental
        if totals[j].is_incremental and start % sums.shard_rows == 0:
            memset(totals + j, 0, sizeof(ClusterTotals))
            totals[j].has_changed = totals[j].is_incremental = True
            memset(values + j * d, 0, d * sizeof(double))
    while has_work and start < stop:
        if workspace:
            assign_block(assignment, start // block_rows, workspace)
        if assignment.filter.out_of_range:
            return
        if recompute_sums:
            add_block_rows(
                assignment, start, min(start + block_rows, n), first_cluster, stop_cluster,
                values, totals,
            )
        else:
            apply_label_changes(
                assignment, workspace.changes if workspace else assignment.changes + start, start,
                first_cluster, stop_cluster, values, totals,
            )
        start += block_rows
    if recompute_sums and (stop == n or stop % sums.shard_rows == 0):
        for j in range(first_cluster, stop_cluster):
            totals[j].is_incremental = False


cdef double move_center(Assignment* assignment, Py_ssize_t j, const double* target) noexcept nogil:
    """Move center j to `target`, record the shift for the next bound update, and return it."""
    cdef DistanceFilter* filter = &assignment.filter
    cdef Py_ssize_t d = filter.data.d
    cdef double* center = filter.centers.values + j * d
    if memcmp(center, target, d * sizeof(double)) == 0:
        return 0
    cdef double squared = compute_dense_distance(target, center, d)
    memcpy(center, target, d * sizeof(double))
    if filter.centers.squared_norms:
        compute_center_norm(&filter.centers, j, d)
    assignment.center_shift[j] = (
        assignment.center_shift[j] + to_upper_bound(filter.data, squared)
    ) * ROUND_UP
    filter.is_tile_stale[filter.center_to_slot[j] // TILE] = True
    return sqrt(squared)


cdef inline bint scale_to_unit_norm(double* point, Py_ssize_t d) noexcept nogil:
    """Scale `point` to norm 1; return False if its norm is 0."""
    cdef double norm = sqrt(compute_dense_distance(point, NULL, d))
    cdef Py_ssize_t column
    if norm:
        for column in range(d):
            point[column] /= norm
    return norm > 0


cdef inline void extrapolate_mean(
    double* mean, const double* center, double* previous_mean, Py_ssize_t d, bint has_changed
) noexcept nogil:
    """Move a changed `mean` further from `center` and from `previous_mean` (Nesterov 1983).

    Lloyd's steps are short and keep their direction, so over-relaxation with momentum converges in
    a fraction of the iterations.
    """
    cdef Py_ssize_t column
    cdef double step
    for column in range(d):
        step = OVERRELAXATION * (mean[column] - center[column])
        step += MOMENTUM * (mean[column] - previous_mean[column])
        previous_mean[column] = mean[column]
        mean[column] += step * has_changed


cdef void update_center(
    Assignment* assignment, ClusterSums* sums, Py_ssize_t j, Workspace* workspace
) noexcept nogil:
    """Move center j to the mean of its rows, unless it is up to date or its cluster is empty."""
    cdef Py_ssize_t shard, column, d = assignment.filter.data.d
    cdef ClusterTotals total
    cdef ClusterTotals* shard_total
    cdef const double* sum = sums.values + j * d
    cdef const double* center = assignment.filter.centers.values + j * d
    cdef double* mean = workspace.double_row
    cdef double previous, tolerance

    memset(&total, 0, sizeof(ClusterTotals))
    for shard in range(sums.shard_count):
        shard_total = sums.totals + shard * sums.totals_stride + j
        total.weight += shard_total.weight
        total.removed_weight += shard_total.removed_weight
        total.removed_magnitude += shard_total.removed_magnitude
        total.row_count += shard_total.row_count
        total.has_changed |= shard_total.has_changed
    if total.row_count == 0 or not (total.has_changed or sums.needs_update[j]):
        return

    for shard in range(1, sums.shard_count):
        for column in range(d):
            mean[column] = sum[column] + sums.values[shard * sums.values_stride + j * d + column]
        sum = mean
    for column in range(d):
        mean[column] = sum[column] / total.weight
    cdef double norm = sqrt(compute_dense_distance(mean, NULL, d))
    # Removed rows leave a rounding error in proportion to their own magnitude, which must stay
    # small relative to the sum that remains.
    if (
        total.removed_weight > MAX_CANCELLATION_RATIO * total.weight
        or total.removed_magnitude > MAX_CANCELLATION_RATIO * total.weight * norm
    ):
        sums.has_cancellation = True
        return

    for shard in range(sums.shard_count):
        sums.totals[shard * sums.totals_stride + j].has_changed = False
    sums.needs_update[j] = sums.extrapolate and total.has_changed
    if sums.spherical and not scale_to_unit_norm(mean, d):
        # Any direction is optimal for rows that sum to zero. Keep the center's, but rescale it:
        # a split or a merge leaves its norm below 1.
        memcpy(mean, center, d * sizeof(double))
        if not scale_to_unit_norm(mean, d):
            mean[0] = 1
    if sums.extrapolate:
        extrapolate_mean(mean, center, sums.previous_means + j * d, d, total.has_changed)
        if sums.spherical and not scale_to_unit_norm(mean, d):
            return
    if has_float32_centers(assignment.filter.data):
        for column in range(d):  # extrapolation may have left the range of float32
            mean[column] = <float>min(max(mean[column], -FLT_MAX), FLT_MAX)
    else:
        # Ignore a change within the rounding error of the sum: it would only move a center off
        # an outlier that it coincides with. 1.2e-16 bounds the unit roundoff of float64.
        tolerance = min(total.row_count + 1, <Py_ssize_t>MAX_MEAN_ROUNDINGS) * 1.2e-16
        for column in range(d):
            previous = center[column]
            mean[column] = (
                previous if fabs(mean[column] - previous) <= tolerance * fabs(previous)
                else mean[column]
            )
    sums.center_shift[j] += move_center(assignment, j, mean)
