# Squared Euclidean distances in float64, and the exact search for the nearest center.
#
# The distances have the same bits on every instruction set, and differ from the reference
# implementation's only in the order of additions. Where that could change a label, the reference
# implementation decides.


cdef inline vd load_doubles(const floating* p) noexcept nogil:
    if floating is float:
        return vd_load_floats(p)
    else:
        return vd_load(p)


cdef inline double reduce_accumulators(vd* sums, Py_ssize_t vector_count) noexcept nogil:
    """Add the second half to the first until one value is left: the same order at any width."""
    cdef Py_ssize_t v
    while vector_count > 1:
        vector_count //= 2
        for v in range(vector_count):
            sums[v] = vd_add(sums[v], sums[v + vector_count])
    return vd_reduce_add(sums[0])


cdef inline double sum_squared_differences(
    const floating* a, const double* b, Py_ssize_t count, Py_ssize_t accumulator_count
) noexcept nogil:
    """Sum over `count` columns, which must be a multiple of `accumulator_count`."""
    cdef vd[16] sums  # LONG_DISTANCE_ACCUMULATORS in the narrowest vectors
    cdef vd difference
    cdef Py_ssize_t j = 0, v, vector_count = accumulator_count // DOUBLE_LANES

    for v in range(vector_count):
        sums[v] = vd_set(0)
    while j < count:
        for v in range(vector_count):
            difference = load_doubles(a + j + v * DOUBLE_LANES)
            if b:
                difference = vd_sub(difference, vd_load(b + j + v * DOUBLE_LANES))
            sums[v] = vd_add(sums[v], vd_mul(difference, difference))
        j += accumulator_count
    return reduce_accumulators(sums, vector_count)


cdef inline double compute_dense_distance(
    const floating* a, const double* b, Py_ssize_t d
) noexcept nogil:
    """Return the squared distance from `a` to `b`, or the squared norm of `a` if `b` is NULL."""
    cdef double difference, total = 0
    cdef Py_ssize_t j, first = 0, vector_end = d & -DISTANCE_ACCUMULATORS

    if d >= LONG_DISTANCE_MIN_COLUMNS:
        first = d & -LONG_DISTANCE_ACCUMULATORS
        total = sum_squared_differences(a, b, first, LONG_DISTANCE_ACCUMULATORS)
    if first < vector_end:
        total += sum_squared_differences(
            a + first, b + first if b else NULL, vector_end - first, DISTANCE_ACCUMULATORS
        )
    for j in range(vector_end, d):
        difference = a[j] - b[j] if b else a[j]
        total += difference * difference
    return total


cdef double compute_narrow_distance(
    const Dataset* data, Py_ssize_t i, const double* center
) noexcept nogil:
    """Return `compute_dense_distance` for narrow row i."""
    cdef float[WIDENED_VALUES] values
    cdef Py_ssize_t first, count
    cdef double total = 0
    for first from 0 <= first < data.d by WIDENED_VALUES:
        count = widen_columns(data, i, first, WIDENED_VALUES, values)
        total += compute_dense_distance(<float*>values, center + first if center else NULL, count)
    return total


cdef inline void add_compensated(double* high, double* low, double value) noexcept nogil:
    """Add `value` to `high`, and the rounding error of that to `low` (Knuth's two-sum)."""
    cdef double total = high[0] + value
    cdef double added = total - high[0]
    low[0] += (high[0] - (total - added)) + (value - added)
    high[0] = total


cdef void compute_center_norm(Centers* centers, Py_ssize_t j, Py_ssize_t d) noexcept nogil:
    """Set `centers.squared_norms[j]`, by compensated summation."""
    cdef const double* center = centers.values + j * d
    cdef double[DISTANCE_ACCUMULATORS] high, low
    cdef vd[4] highs, lows
    cdef vd value, total, added
    cdef SquaredNorm norm = SquaredNorm(0, 0, 0)
    cdef Py_ssize_t column, v, vector_end = d & -DISTANCE_ACCUMULATORS

    for v in range(DISTANCE_ACCUMULATORS // DOUBLE_LANES):
        highs[v] = lows[v] = vd_set(0)
    for column from 0 <= column < vector_end by DISTANCE_ACCUMULATORS:
        for v in range(DISTANCE_ACCUMULATORS // DOUBLE_LANES):  # `add_compensated`, in each lane
            value = vd_load(center + column + v * DOUBLE_LANES)
            value = vd_mul(value, value)
            total = vd_add(highs[v], value)
            added = vd_sub(total, highs[v])
            value = vd_add(vd_sub(highs[v], vd_sub(total, added)), vd_sub(value, added))
            highs[v], lows[v] = total, vd_add(lows[v], value)
    for v in range(DISTANCE_ACCUMULATORS // DOUBLE_LANES):
        vd_store(high + v * DOUBLE_LANES, highs[v])
        vd_store(low + v * DOUBLE_LANES, lows[v])
    for column in range(d):
        norm.nnz += center[column] != 0
    for column in range(vector_end, d):
        add_compensated(&norm.high, &norm.low, center[column] * center[column])
    for v in range(DISTANCE_ACCUMULATORS):
        add_compensated(&norm.high, &norm.low, high[v])
        norm.low += low[v]
    centers.squared_norms[j] = norm


cdef double compute_complement_norm(
    const int32_t* indices, Py_ssize_t nnz, const double* center, const SquaredNorm* norm
) noexcept nogil:
    """Return the squared norm of `center` outside the columns `indices`, in double-double."""
    cdef double high = 0, low = 0
    cdef Py_ssize_t p, covered_nnz = 0
    for p in range(nnz):
        add_compensated(&high, &low, center[indices[p]] * center[indices[p]])
        covered_nnz += center[indices[p]] != 0
    if covered_nnz == norm.nnz:
        return 0
    if norm.high == INFINITY:
        return INFINITY
    return max((norm.high - high) + (norm.low - low), 0.0)


cdef inline double compute_sparse_distance(
    const floating* values, const int32_t* indices, Py_ssize_t nnz,
    const double* center, const SquaredNorm* norm,
) noexcept nogil:
    """Return the reference squared distance from a sparse row to `center`.

    It is the sum over the row's stored columns, plus the center's squared norm in the others.
    """
    cdef double difference, coordinate, stored_sum = 0, covered_norm = 0
    cdef Py_ssize_t p

    for p in range(nnz):
        coordinate = center[indices[p]]
        difference = values[p] - coordinate
        stored_sum += difference * difference
        covered_norm += coordinate * coordinate
    cdef double complement = (norm.high - covered_norm) + norm.low
    # Otherwise a large coordinate may have caused cancellation in `complement`.
    if covered_norm < stored_sum + complement < INFINITY:
        return stored_sum + max(complement, 0.0)
    return stored_sum + compute_complement_norm(indices, nnz, center, norm)


cdef inline double compute_row_distance_typed(
    const floating* values, const Dataset* data, Py_ssize_t i, const Centers* centers, Py_ssize_t j
) noexcept nogil:
    cdef const double* center = centers.values + j * data.d
    cdef int64_t first
    if data.indices == NULL:
        return compute_dense_distance(values + i * data.leading_dimension, center, data.d)
    first = data.indptr[i]
    return compute_sparse_distance(
        values + first, data.indices + first, data.indptr[i + 1] - first,
        center, centers.squared_norms + j,
    )


cdef inline double compute_row_distance_inline(
    const Dataset* data, Py_ssize_t i, const Centers* centers, Py_ssize_t j
) noexcept nogil:
    if data.narrow_format:
        return compute_narrow_distance(data, i, centers.values + j * data.d)
    if data.is_float32:
        return compute_row_distance_typed(<const float*>data.values, data, i, centers, j)
    return compute_row_distance_typed(<const double*>data.values, data, i, centers, j)


cdef double compute_row_distance(
    const Dataset* data, Py_ssize_t i, const Centers* centers, Py_ssize_t j
) noexcept nogil:
    """Return the squared distance from row i to center j."""
    return compute_row_distance_inline(data, i, centers, j)


cdef double compute_point_distance(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    """Return the squared distance from `a` to `b`."""
    return compute_dense_distance(a, b, d)


cdef void compute_cluster_costs(
    const Dataset* data, const Centers* centers, const int32_t* labels,
    Py_ssize_t start, Py_ssize_t stop, double* squared_distances, double* totals,
) noexcept nogil:
    """Add each row's weight and cost to `totals`, which is k x 2.

    `squared_distances`, unless NULL, receives each row's squared distance from its center.
    """
    cdef Dataset local_data = data[0]  # a copy, so that its fields stay in registers
    cdef Py_ssize_t i
    cdef double squared
    for i in range(start, stop):
        squared = compute_row_distance_inline(&local_data, i, centers, labels[i])
        if squared_distances:
            squared_distances[i] = squared
        totals[2 * labels[i]] += get_weight(&local_data, i)
        totals[2 * labels[i] + 1] += get_weight(&local_data, i) * squared


cdef double compute_narrow_reference_distance(
    const Dataset* data, Py_ssize_t i, const double* center
) noexcept nogil:
    """Add the reference implementation's terms for narrow row i, in its order."""
    cdef float[WIDENED_VALUES] values
    cdef Py_ssize_t first, j
    cdef double total = 0
    for first from 0 <= first < data.d by WIDENED_VALUES:
        for j in range(widen_columns(data, i, first, WIDENED_VALUES, values)):
            total += squared_distance(&values[j], center + first + j, 1)
    return total


cdef double compute_reference_distance(
    const Dataset* data, Py_ssize_t i, const double* center
) noexcept nogil:
    if data.narrow_format:
        return compute_narrow_reference_distance(data, i, center)
    if data.is_float32:
        return squared_distance(
            <const float*>data.values + i * data.leading_dimension, center, data.d
        )
    return squared_distance(<const double*>data.values + i * data.leading_dimension, center, data.d)


cdef inline bint is_nearer(
    const DistanceFilter* filter, Py_ssize_t i,
    Py_ssize_t a, double squared_a, Py_ssize_t b, double squared_b,
) noexcept nogil:
    """Whether the reference implementation prefers center a to center b for row i.

    `squared_a` and `squared_b` come from `compute_row_distance`.
    """
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t d = data.d
    # Either order of additions is within d roundings of the true sum.
    if (
        d >= DISTANCE_ACCUMULATORS and data.indices == NULL
        and not fabs(squared_a - squared_b) > squared_b * (d * 1e-15)
    ):
        squared_a = compute_reference_distance(data, i, filter.centers.values + a * d)
        squared_b = compute_reference_distance(data, i, filter.centers.values + b * d)
    return (squared_a < squared_b) | ((squared_a == squared_b) & (a < b))


cdef struct NearestTwo:
    int32_t label  # of the nearest center
    double best, second  # squared distances


cdef NearestTwo find_nearest_exact(
    Assignment* assignment, Py_ssize_t i, const int32_t* candidates, Py_ssize_t count
) noexcept nogil:
    """Return the reference implementation's choice for row i among the centers `candidates`."""
    cdef DistanceFilter* filter = &assignment.filter
    cdef NearestTwo nearest = NearestTwo(-1, INFINITY, INFINITY)
    cdef int32_t j, excluded = assignment.excluded_labels[i] if assignment.excluded_labels else -1
    cdef Py_ssize_t c
    cdef double squared

    for c in range(count):
        j = candidates[c]
        if j == excluded:
            continue
        squared = compute_row_distance(filter.data, i, &filter.centers, j)
        if nearest.label < 0 or is_nearer(filter, i, j, squared, nearest.label, nearest.best):
            nearest = NearestTwo(j, squared, min(nearest.best, nearest.second))
        else:
            nearest.second = min(nearest.second, squared)
    return nearest


cdef inline void check_range(DistanceFilter* filter, double squared) noexcept nogil:
    """Flag a squared distance that is out of range.

    This validates the input: no filter proves anything about a row with NaN or infinity, so every
    such row gets an exact distance.
    """
    if not is_in_range(squared):
        filter.out_of_range = True


cdef inline void prefetch_bytes(
    const void* start, Py_ssize_t size, Py_ssize_t max_size
) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, min(size, max_size), 64):  # each cache line
        prefetch(<const char*>start + offset)
    prefetch(<const char*>start + size - 1)


cdef inline void prefetch_row_start(
    const Dataset* data, Py_ssize_t i, Py_ssize_t max_bytes
) noexcept nogil:
    """Prefetch the start of row i; the hardware prefetcher continues from there."""
    cdef Py_ssize_t item_size = get_itemsize(data)
    cdef Py_ssize_t first = i * data.leading_dimension, row_bytes = data.d * item_size
    if data.indices:
        first, row_bytes = data.indptr[i], (data.indptr[i + 1] - data.indptr[i]) * item_size
        prefetch(data.indices + first)
    prefetch_bytes(<const char*>data.values + first * item_size, row_bytes, max_bytes)


cdef inline void prefetch_row(const Dataset* data, Py_ssize_t i) noexcept nogil:
    # Not a default argument: Cython would load a named default from memory at run time.
    prefetch_row_start(data, i, ROW_PREFETCH_BYTES)
