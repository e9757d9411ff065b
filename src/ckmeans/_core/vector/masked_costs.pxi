# Masked costs (see masked/structs.pxi) in float64, and the cluster sums of rows with missing cells.
#
# A lane holds one center, and adds the same terms in the same order as `compute_masked_cost`, the
# reference implementation in masked/centers.pxi. So it has the same bits.


cdef inline vd select_numbers(vd a, vd if_number) noexcept nogil:
    """Return `if_number`, with 0 in the lanes where `a`, which is not negative, is NaN."""
    return vd_select_less(vd_set(-1), a, if_number, vd_set(0))


cdef inline double read_cell(const Dataset* data, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    if data.is_float32:
        return (<const float*>data.values)[i * data.d + j]
    return (<const double*>data.values)[i * data.d + j]


cdef inline void accumulate_center_costs(
    const MaskedJob* job, Py_ssize_t i, bint allows_missing, bint has_counts, double* costs
) noexcept nogil:
    """Write row i's cost at each center, and then the number of columns that each covers.

    The two flags are constants at each call.
    """
    cdef Py_ssize_t first, j, p, stride = job.padded_k
    cdef const double* column
    cdef vd[4] sums, counts
    cdef vd value, term

    for first from 0 <= first < job.k by 4 * DOUBLE_LANES:
        for p in range(4):
            sums[p] = counts[p] = vd_set(0)
        for j in range(job.numeric_count):
            value, column = vd_set(read_cell(&job.data, i, j)), job.columns + j * stride + first
            for p in range(4):
                term = vd_sub(value, vd_load(column + p * DOUBLE_LANES))
                term = vd_mul(term, term)
                sums[p] = vd_add(sums[p], select_numbers(term, term) if allows_missing else term)
                if has_counts:
                    counts[p] = vd_add(counts[p], select_numbers(term, vd_set(1)))
        for j in range(job.numeric_count, job.data.d if allows_missing else 0):
            value, column = vd_set(read_cell(&job.data, i, j)), job.columns + j * stride + first
            for p in range(4):
                term = vd_abs(vd_sub(value, vd_load(column + p * DOUBLE_LANES)))
                term = vd_select_less(vd_set(0), term, vd_set(job.gamma), vd_set(0))
                sums[p] = vd_add(sums[p], term)
        for p in range(4):
            vd_store(costs + first + p * DOUBLE_LANES, sums[p])
            if has_counts:
                vd_store(costs + stride + first + p * DOUBLE_LANES, counts[p])


cdef void compute_center_costs(const MaskedJob* job, Py_ssize_t i, double* costs) noexcept nogil:
    """Write row i's cost at each center. It is not rescaled, and has no offset."""
    if job.allows_missing:
        accumulate_center_costs(job, i, True, False, costs)
    else:
        accumulate_center_costs(job, i, False, False, costs)


cdef void compute_masked_distances(
    MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* scratch
) noexcept nogil:
    """Write the square roots of the costs. Centers may have missing cells too.

    If the job rescales, a pair with no column in common gives NaN.
    """
    cdef double* costs = <double*>scratch
    cdef double* counts = costs + job.padded_k
    cdef double d = job.data.d
    cdef Py_ssize_t i, j, k = job.k
    cdef bint out_of_range = False

    for i in range(start, stop):
        if job.rescales:
            accumulate_center_costs(job, i, True, True, costs)
            for j in range(k):
                costs[j] *= d / counts[j]
        else:
            compute_center_costs(job, i, costs)
        for j from 0 <= j < k by DOUBLE_LANES:
            out_of_range |= (
                vd_less(vd_set(MAX_SAFE_FLOAT64), vd_load(costs + j)) & mask_low_bits(k - j)
            ) != 0
            vd_store(costs + j, vd_sqrt(vd_load(costs + j)))
        memcpy(job.distances + i * k, costs, k * sizeof(double))
    if out_of_range:
        job.out_of_range = True


cdef inline void add_masked_row(
    const floating* row, Py_ssize_t d, double weight, bint rescales, double* totals
) noexcept nogil:
    cdef Py_ssize_t j, count = 0, vector_end = d & -DOUBLE_LANES
    cdef vd value, weights
    cdef double[2] choices

    totals[2 * d] += weight
    if rescales:
        for j in range(d):
            count += row[j] == row[j]
        weight *= <double>d / max(count, 1)
    for j from 0 <= j < vector_end by DOUBLE_LANES:
        if floating is float:
            value = vd_load_floats(row + j)
        else:
            value = vd_load(row + j)
        weights = select_numbers(vd_abs(value), vd_set(weight))
        value = select_numbers(vd_abs(value), vd_mul(value, weights))
        vd_store(totals + j, vd_add(vd_load(totals + j), value))
        vd_store(totals + d + j, vd_add(vd_load(totals + d + j), weights))
    choices[0] = 0  # an array, since a branch on NaN would often be mispredicted
    for j in range(vector_end, d):
        choices[1] = row[j] * weight
        totals[j] += choices[row[j] == row[j]]
        totals[d + j] += weight * (row[j] == row[j])


cdef void sum_masked_rows(
    const Dataset* data, const int32_t* labels, bint rescales, Py_ssize_t start, Py_ssize_t stop,
    double* totals,
) noexcept nogil:
    """Add rows to their clusters' totals: d weighted sums, d column weights, and the weight."""
    cdef Py_ssize_t i, d = data.d
    cdef double* total
    cdef double weight
    for i in range(start, stop):
        weight, total = get_weight(data, i), totals + labels[i] * (2 * d + 1)
        if weight == 0:
            continue
        if data.is_float32:
            add_masked_row(<const float*>data.values + i * d, d, weight, rescales, total)
        else:
            add_masked_row(<const double*>data.values + i * d, d, weight, rescales, total)
