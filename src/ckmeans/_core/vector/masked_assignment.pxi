# The center of least masked cost (see masked/structs.pxi) minus offset: a float32 filter with a row
# in each lane, and then float64 for the rows whose label it does not prove.
#
# A cost plus its center's penalty is a squared distance, in a space with one-hot categories and one
# more column. So the error bounds and the margins are those of hamerly.pxi.


cdef inline void load_masked_tile(
    const MaskedJob* job, Py_ssize_t start, const int32_t* rows, float* tile, vf* norms
) noexcept nogil:
    """Transpose TILE `rows` of the block at `start`, and write their numeric L1 norms.

    If cells may be missing, they become 0, and a second tile receives 1 for each other cell.
    """
    cdef const Dataset* data = &job.data
    cdef const char* values = get_row_address(data, start)
    cdef Py_ssize_t half, j
    cdef float* column
    cdef vf value, size

    for half in range(2):
        column = tile + half * LANES
        if data.is_float32:
            norms[half] = transpose_points(
                ABSOLUTE_DIFFERENCE, <const float*>values, rows + half * LANES, data, TILE, column
            )
        else:
            norms[half] = transpose_points(
                ABSOLUTE_DIFFERENCE, <const double*>values, rows + half * LANES, data, TILE, column
            )
        if not job.allows_missing:
            continue
        norms[half] = vf_set(0)
        for j in range(data.d):
            value = vf_load(column + j * TILE)
            size = vf_abs(value)
            value = vf_select_less(vf_set(-1), size, value, vf_set(0))
            vf_store(column + j * TILE, value)
            vf_store(
                column + (data.d + j) * TILE, vf_select_less(vf_set(-1), size, vf_set(1), vf_set(0))
            )
            if j < job.numeric_count:
                norms[half] = vf_add(norms[half], vf_abs(value))


cdef inline void search_masked_tile(
    const MaskedJob* job, const float* tile, bint allows_missing, NearestTwoVector* out
) noexcept nogil:
    """Find each row's two least costs plus penalties. `allows_missing` is a constant."""
    cdef Py_ssize_t first, j, p, half, d = job.data.d, numeric_count = job.numeric_count
    cdef const float* masks = tile + d * TILE
    cdef const float* centers
    cdef NearestTwoVector[2] nearest
    cdef vf[8] sums
    cdef vf[2] values, weights
    cdef vf center, term
    # Normalized codes that differ do so by at least the scale.
    cdef vf code_step = vf_set(<float>job.data.scale)
    cdef vf mismatch_factor = vf_set(<float>(job.gamma * job.data.scale))

    nearest[0] = nearest[1] = init_nearest_two(SENTINEL_DISTANCE)
    for first from 0 <= first < job.k by 4:
        centers = job.centers32 + first * d  # negated
        for p in range(8):
            sums[p] = vf_set(job.penalties[first + p // 2])
        for j in range(numeric_count):
            for half in range(2):
                values[half] = vf_load(tile + j * TILE + half * LANES)
                keep_in_register(values + half)
                if allows_missing:
                    weights[half] = vf_load(masks + j * TILE + half * LANES)
                    keep_in_register(weights + half)
            for p in range(4):
                center = vf_set(centers[p * d + j])
                for half in range(2):
                    term = (
                        vf_fma(weights[half], center, values[half]) if allows_missing
                        else vf_add(center, values[half])
                    )
                    sums[2 * p + half] = vf_fma(term, term, sums[2 * p + half])
        for j in range(numeric_count, d if allows_missing else 0):
            for half in range(2):
                values[half] = vf_load(tile + j * TILE + half * LANES)
                weights[half] = vf_mul(vf_load(masks + j * TILE + half * LANES), mismatch_factor)
            for p in range(4):
                center = vf_set(centers[p * d + j])
                for half in range(2):
                    term = vf_min_nonnegative(vf_abs(vf_add(center, values[half])), code_step)
                    sums[2 * p + half] = vf_fma(term, weights[half], sums[2 * p + half])
        for p in range(8):
            update_nearest_two(nearest + p % 2, sums[p], <int32_t>(first + p // 2), NULL)
    out[0], out[1] = nearest[0], nearest[1]


cdef uint32_t filter_masked_tile(
    MaskedJob* job, Py_ssize_t start, const int32_t* rows, Py_ssize_t count, float* tile
) noexcept nogil:
    """Write the labels and margins of `count` rows; return a bit for each label that is proven."""
    cdef NearestTwoVector[2] nearest
    cdef vf[2] norms
    cdef int32_t[TILE] labels
    cdef float[TILE] margins
    cdef vf lower, upper, error, margin
    cdef Py_ssize_t half, p
    cdef uint32_t proven = 0
    cdef float relative_error = (job.data.d + 16) * UNIT_ROUNDOFF
    cdef double unit = 1 / (job.data.scale * job.data.scale if job.offsets else job.data.scale)

    load_masked_tile(job, start, rows, tile, norms)
    if job.allows_missing:
        search_masked_tile(job, tile, True, nearest)
    else:
        search_masked_tile(job, tile, False, nearest)
    for half in range(2):
        error = vf_fma(norms[half], vf_set(4 * UNIT_ROUNDOFF), vf_set(UNDERFLOW_MARGIN))
        upper = vf_fma(vf_sqrt(nearest[half].best), vf_set(1 + relative_error), error)
        lower = vf_sub(vf_mul(vf_sqrt(nearest[half].second), vf_set(1 - relative_error)), error)
        margin = vf_sub(lower, upper)
        proven |= (
            vf_less(vf_set(0), margin) & vf_less(vf_add(norms[half], upper), vf_set(MAX_ROW_NORM))
        ) << half * LANES
        if job.offsets:
            margin = vf_mul(margin, vf_add(lower, upper))
        vi_store(labels + half * LANES, nearest[half].label)
        vf_store(margins + half * LANES, margin)
    for p in range(count):
        job.labels[start + rows[p]] = labels[p]
    for p in range(count if job.bound_margins else 0):
        job.bound_margins[start + rows[p]] = margins[p] * unit
    return proven


cdef void assign_masked_row(MaskedJob* job, Py_ssize_t i, double* costs) noexcept nogil:
    """Write the label and the margin of row i, from float64 costs."""
    cdef Py_ssize_t j, label = 0
    cdef double value, best = INFINITY, second = INFINITY

    compute_center_costs(job, i, costs)
    for j in range(job.k):
        value = costs[j] - job.offsets[j] if job.offsets else costs[j]
        label = j if value < best else label
        second = min(second, max(best, value))
        best = min(best, value)
    job.labels[i] = <int32_t>label
    if not is_in_range(costs[label]):
        job.out_of_range = True
    elif job.bound_margins and job.offsets:
        job.bound_margins[i] = second - best
    elif job.bound_margins:
        job.bound_margins[i] = sqrt(second) * (1 - 1e-6) - sqrt(best) * (1 + 1e-6) - 1e-152


cdef void assign_masked_rows(
    MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* scratch
) noexcept nogil:
    """Label up to MAX_TASK_ROWS rows, except those whose margins stay positive."""
    cdef int32_t[MAX_TASK_ROWS + 2 * TILE] rows
    cdef double* costs = <double*>scratch
    cdef float* tile = <float*>(costs + 2 * job.padded_k)
    cdef double* margins = job.bound_margins
    cdef const double* decrements = job.bound_decrements
    cdef const int32_t* labels = job.labels
    cdef Py_ssize_t i, first, size, count = 0
    cdef uint64_t unproven

    if decrements:
        for i in range(start, stop):
            margins[i] = margins[i] * (1 - 1e-15) - decrements[labels[i]]
            rows[count] = <int32_t>(i - start)
            count += not margins[i] > 0
        pad_row_list(rows, count)
    else:
        count = list_all_rows(stop - start, rows)
    pad_row_list(rows, count + TILE)  # for the prefetch
    for first from 0 <= first < count by TILE:
        size = min(<Py_ssize_t>TILE, count - first)
        unproven = mask_low_bits(size)
        if job.centers32:
            unproven &= ~<uint64_t>filter_masked_tile(job, start, rows + first, size, tile)
        while unproven:
            assign_masked_row(job, start + rows[first + count_trailing_zeros(unproven)], costs)
            unproven &= unproven - 1
