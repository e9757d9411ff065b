# Weighted medians by quickselect (Hoare 1961). NumPy can find them only by sorting.


cdef union DoubleBits:
    double number
    uint64_t bits


cdef inline double mask_weight(bint condition, double weight) noexcept nogil:
    """Return `weight` or 0 with no branch, which would be mispredicted half of the time."""
    cdef DoubleBits masked
    masked.number = weight
    masked.bits &= -<uint64_t>condition
    return masked.number


cdef double select_weighted_median(
    floating* values, const double* weights, double* buffer, Py_ssize_t n, double half_weight
) noexcept nogil:
    """Return the value at which the cumulative weight reaches `half_weight`.

    It overwrites `values` and `buffer`.
    """
    # The tolerance makes the order of equal values, and the rounding of the sums, irrelevant.
    cdef double min_half = half_weight * (1 - 1e-12), max_half = half_weight * (1 + 1e-12)
    cdef double weight_before = 0  # of the values below those that remain
    cdef double weight_below, weight_through  # of the values < and <= the pivot
    cdef floating next_value = INFINITY  # the least value above those that remain
    cdef floating pivot, value, sign
    cdef floating[3] sample
    cdef Py_ssize_t i, remaining_count
    cdef uint64_t state = 0
    cdef bint is_below_pivot

    while True:
        for i in range(3):  # pseudorandom, so that no order of the values is slow
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            sample[i] = values[(state >> 33) * <uint64_t>n >> 31]
        pivot = max(min(sample[0], sample[1]), min(max(sample[0], sample[1]), sample[2]))
        weight_below = weight_through = weight_before
        for i in range(n):
            weight_below += mask_weight(values[i] < pivot, weights[i])
            weight_through += mask_weight(values[i] <= pivot, weights[i])
        is_below_pivot = weight_below >= min_half
        if not is_below_pivot and weight_through >= max_half:
            return pivot
        remaining_count, sign = 0, -1 if is_below_pivot else 1
        for i in range(n):
            value = values[i]
            values[remaining_count], buffer[remaining_count] = value, weights[i]
            remaining_count += sign * value > sign * pivot
        if is_below_pivot:
            next_value = pivot
        elif weight_through >= min_half or remaining_count == 0:  # the weight divides evenly here
            for i in range(remaining_count):
                next_value = min(next_value, values[i])
            return (<double>pivot + next_value) / 2 if next_value < INFINITY else pivot
        else:
            weight_before = weight_through
        if remaining_count == 0:
            return pivot
        n, weights = remaining_count, buffer


def compute_weighted_medians(
    floating[:, ::1] columns not None, const double[::1] sample_weight not None
):
    """Return the median of each row of `columns`, which is overwritten. Weights are positive."""
    cdef Py_ssize_t i, n = sample_weight.shape[0]
    if n == 0:
        raise ValueError("sample_weight must have at least 1 element, not 0.")
    check_column_count("columns", columns.shape[1], n)
    cdef double[::1] medians = np.empty(columns.shape[0]), buffer = np.empty(n)
    cdef double total = 0
    with nogil:
        for i in range(n):
            total += sample_weight[i]
        for i in range(columns.shape[0]):
            medians[i] = select_weighted_median(
                &columns[i, 0], &sample_weight[0], &buffer[0], n, total / 2
            )
    return medians.base
