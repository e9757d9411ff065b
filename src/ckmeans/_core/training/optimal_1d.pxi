# Optimal 1-D k-means by dynamic programming: divide sorted values into the segments of least cost,
# with a penalty for each segment. The minimum cost is convex in k. So for some penalty, a Lagrange
# multiplier, k segments are optimal, and a short search finds it (Grønlund et al. 2017).
#
# A segment's cost is a constant minus its between-cluster term, sum^2 / weight. The best start of
# the last segment never decreases as its end increases, which leaves O(n log n) pairs to evaluate,
# in O(n) memory.

# Of the total weight. A lighter value would not increase a prefix sum.
cdef double MIN_WEIGHT_FRACTION = 1e-13


cdef struct SegmentTable:
    double* prefix_sums
    double* prefix_weights  # strictly increasing
    Py_ssize_t n  # values; the prefix sums have one element more
    # For the values before each index, the largest total of between-cluster terms minus penalties.
    double* best_objective
    int32_t* best_start  # of the last segment that achieves it
    double penalty
    int32_t* breakpoints  # of at most k segments, from 0 to n; in the end, of exactly k
    int32_t* finer_breakpoints  # of more than k segments
    bint checks_signals


cdef inline void evaluate_starts(
    const SegmentTable* table, Py_ssize_t end, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Evaluate the segments that end at `end` and start from `first` to `last`, inclusive."""
    cdef double sum, weight, objective, best = table.best_objective[end] + table.penalty
    cdef Py_ssize_t start, best_start = -1
    for start in range(first, last + 1):
        sum = table.prefix_sums[end] - table.prefix_sums[start]
        weight = table.prefix_weights[end] - table.prefix_weights[start]
        objective = table.best_objective[start] + sum * sum / weight
        if objective > best:
            best, best_start = objective, start
    if best_start >= 0:
        table.best_objective[end], table.best_start[end] = best - table.penalty, <int32_t>best_start


cdef int solve_segments(const SegmentTable* table, Py_ssize_t low, Py_ssize_t high) except -1 nogil:
    """Solve the indices up to `high`, for which all relevant starts up to `low` are evaluated."""
    cdef Py_ssize_t middle = (low + high) // 2
    cdef const int32_t* best_start = table.best_start
    if high - low < 2:
        return 0
    if high - low > tuning.BREAKPOINT_SIGNAL_RANGE and table.checks_signals:
        with gil:
            PyErr_CheckSignals()
    # Rounding may swap the two limits.
    evaluate_starts(table, middle, min(best_start[low], best_start[high]), best_start[high])
    solve_segments(table, low, middle)
    evaluate_starts(table, high, low + 1, middle)
    return solve_segments(table, middle, high)


cdef void allocate_segments(SegmentTable* table, Py_ssize_t k, Arena* arena) noexcept nogil:
    table.best_objective = <double*>arena_allocate(arena, table.n + 1, sizeof(double))
    table.best_start = <int32_t*>arena_allocate(arena, table.n + 1, sizeof(int32_t))
    table.finer_breakpoints = <int32_t*>arena_allocate(arena, table.n + 1, sizeof(int32_t))
    table.breakpoints = <int32_t*>arena_allocate(arena, k + 1, sizeof(int32_t))


cdef Py_ssize_t count_optimal_segments(SegmentTable* table) except -1 nogil:
    """Solve for `table.penalty`."""
    cdef Py_ssize_t end, count = 0
    for end in range(table.n + 1):
        table.best_objective[end], table.best_start[end] = -INFINITY if end else 0, 0
    evaluate_starts(table, table.n, 0, 0)
    solve_segments(table, 0, table.n)
    end = table.n
    while end:
        end, count = table.best_start[end], count + 1
    return count


cdef double sum_between_cluster_terms(
    const SegmentTable* table, const int32_t* breakpoints, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j, start, end
    cdef double sum, total = 0
    for j in range(count):
        start, end = breakpoints[j], breakpoints[j + 1]
        sum = table.prefix_sums[end] - table.prefix_sums[start]
        total += sum * sum / (table.prefix_weights[end] - table.prefix_weights[start])
    return total


cdef void splice_breakpoints(
    SegmentTable* table, Py_ssize_t coarse_count, Py_ssize_t fine_count, Py_ssize_t k
) noexcept nogil:
    """Combine the two sets of breakpoints, which are optimal for one penalty, into k segments."""
    cdef Py_ssize_t fine = 0, coarse = 0
    for fine in range(fine_count + 1):
        while (
            coarse < coarse_count and table.breakpoints[coarse + 1] <= table.finer_breakpoints[fine]
        ):
            coarse += 1
        if fine - coarse > fine_count - k:
            break
    memcpy(
        table.breakpoints + coarse + 1, table.finer_breakpoints + fine,
        (k - coarse) * sizeof(int32_t),
    )


cdef int search_penalty(SegmentTable* table, Py_ssize_t k) except -1 nogil:
    """Find the `breakpoints` of k <= n segments, starting from `table.penalty`.

    The cost falls about as 1 / k^2, so the penalty is extrapolated by its derivative at first.
    Once that stalls, the secant between the two bracketing solutions takes over.
    """
    cdef Py_ssize_t j, count, coarse_count = 1, fine_count = table.n
    cdef bint is_extrapolating = True
    cdef int32_t* breakpoints
    table.breakpoints[0], table.breakpoints[1] = 0, <int32_t>table.n
    for j in range(table.n + 1):
        table.finer_breakpoints[j] = <int32_t>j
    while coarse_count < k < fine_count:
        if not is_extrapolating:
            table.penalty = (
                sum_between_cluster_terms(table, table.finer_breakpoints, fine_count)
                - sum_between_cluster_terms(table, table.breakpoints, coarse_count)
            ) / (fine_count - coarse_count)
        count = count_optimal_segments(table)
        if coarse_count < count < fine_count:
            if count <= k:
                coarse_count, breakpoints = count, table.breakpoints
            else:
                fine_count, breakpoints = count, table.finer_breakpoints
            breakpoints[count] = <int32_t>table.n
            for j in range(count, 0, -1):
                breakpoints[j - 1] = table.best_start[breakpoints[j]]
            table.penalty *= (<double>count / k) ** 3
        elif is_extrapolating:
            is_extrapolating = False
        else:
            break
    if fine_count == k:
        memcpy(table.breakpoints, table.finer_breakpoints, (k + 1) * sizeof(int32_t))
    elif coarse_count < k:
        splice_breakpoints(table, coarse_count, fine_count, k)
    return 0


cdef void fill_prefix_sums(
    SegmentTable* table, const double* values, const double* weights, double cost, float* densities
) noexcept nogil:
    """Sum distinct ascending `values`, in units of sqrt(cost), relative to their median.

    `cost` is positive, and that of some solution. No cluster of the optimum spans a gap that alone
    costs more. Clipping such gaps keeps the rounding error of one distant group out of the sums of
    another. `densities`, unless NULL, receives the cube of each gap's share of the optimal centers.
    """
    cdef Py_ssize_t i, n = table.n
    cdef double gap, weight, min_weight = 0, median = 0, position = 0, unit = 1 / sqrt(cost)
    cdef double* positions = table.prefix_sums + 1
    for i in range(n):
        min_weight += MIN_WEIGHT_FRACTION * weights[i]
    table.prefix_sums[0] = table.prefix_weights[0] = 0
    for i in range(n):
        weight = max(weights[i], min_weight)
        gap = (values[i] - values[i - 1]) * unit if i else 0
        if i and gap * gap * weight > 2:  # else it is too small to be clipped
            gap = min(gap, sqrt(2 / weight + 2 / max(weights[i - 1], min_weight)))
        if i and densities:
            densities[i - 1] = <float>max(gap * gap * weight, <double>FLT_MIN)
        position += gap
        positions[i], table.prefix_weights[i + 1] = position, table.prefix_weights[i] + weight
    for i in range(n):
        median = positions[i] if 2 * table.prefix_weights[i] < table.prefix_weights[n] else median
    for i in range(n):
        positions[i] = table.prefix_sums[i] + (positions[i] - median) * max(weights[i], min_weight)


cdef double fill_segment_means(
    const double* values, const double* weights, const int32_t* breakpoints, Py_ssize_t k,
    double* means,
) noexcept nogil:
    """Return the cost of the segments."""
    cdef Py_ssize_t i, j
    cdef double sum, weight, cost = 0
    for j in range(k):
        sum = weight = 0
        for i in range(breakpoints[j], breakpoints[j + 1]):
            sum += weights[i] * (values[i] - values[breakpoints[j]])
            weight += weights[i]
        means[j] = values[breakpoints[j]] + sum / weight
        for i in range(breakpoints[j], breakpoints[j + 1]):
            cost += weights[i] * (values[i] - means[j]) * (values[i] - means[j])
    return cost


def compute_segment_sums(values, weights, double cost):
    """Return the prefix sums, the prefix weights and the densities of `fill_prefix_sums`."""
    cdef SegmentTable table
    cdef const double* value_data = get_float64_values(values, "values", len(values))
    cdef const double* weight_data = get_float64_values(weights, "weights", len(values))
    table.n = len(values)
    result = np_empty(table.n + 1), np_empty(table.n + 1), np_empty(table.n - 1, FLOAT32)
    table.prefix_sums = <double*>get_address(result[0])
    table.prefix_weights = <double*>get_address(result[1])
    cdef float* densities = <float*>get_address(result[2])
    with nogil:
        fill_prefix_sums(&table, value_data, weight_data, cost, densities)
    return result


def find_optimal_breakpoints(prefix_sums, prefix_weights, Py_ssize_t k):
    """Return the k + 1 breakpoints, given sums that are scaled so that the cost is about 1."""
    cdef SegmentTable table
    cdef Arena arena = Arena(NULL, 0)
    table.n, table.penalty, table.checks_signals = len(prefix_sums) - 1, 2.0 / k, True
    check_index("k - 1", k - 1, table.n)
    check_index("len(prefix_sums)", table.n + 1, INT32_MAX)
    table.prefix_sums = <double*>get_float64_values(prefix_sums, "prefix_sums", table.n + 1)
    table.prefix_weights = <double*>get_float64_values(
        prefix_weights, "prefix_weights", table.n + 1
    )
    allocate_segments(&table, k, &arena)
    _buffer = create_arena_buffer(&arena)
    allocate_segments(&table, k, &arena)
    breakpoints = np_empty(k + 1, INT32)
    table.breakpoints = <int32_t*>get_address(breakpoints)
    with nogil:
        search_penalty(&table, k)
    return breakpoints


def compute_segment_means(values, weights, const int32_t[::1] breakpoints not None):
    """Return the weighted mean between each two ascending `breakpoints`."""
    cdef Py_ssize_t k = breakpoints.shape[0] - 1
    check_labels(breakpoints, k + 1, len(values) + 1)
    means = np_empty(k)
    fill_segment_means(
        get_float64_values(values, "values", len(values)),
        get_float64_values(weights, "weights", len(values)), &breakpoints[0], k,
        <double*>get_address(means),
    )
    return means
