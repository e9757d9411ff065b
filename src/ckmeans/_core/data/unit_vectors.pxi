# Convert rows to unit vectors, for the cosine and haversine metrics.


cdef inline double compute_scaled_squared_norm(
    const floating* row, Py_ssize_t d, double scale
) noexcept nogil:
    cdef double[8] partial_sums
    cdef double total = 0
    cdef Py_ssize_t j, lane, unrolled_d = d & -8
    if unrolled_d:
        for lane in range(8):
            partial_sums[lane] = 0
        for j from 0 <= j < unrolled_d by 8:
            for lane in range(8):
                partial_sums[lane] += (row[j + lane] * scale) * (row[j + lane] * scale)
        for lane in range(4):
            total += partial_sums[lane] + partial_sums[lane + 4]
    for j in range(unrolled_d, d):
        total += (row[j] * scale) * (row[j] * scale)
    return total


cdef inline bint normalize_row(const floating* row, Py_ssize_t d, floating* out) noexcept nogil:
    """Return whether `row` is all zeros. A row with NaN or infinity is copied unchanged."""
    cdef double scale = 1, factor = 1, squared_norm = compute_scaled_squared_norm(row, d, 1)
    cdef Py_ssize_t j
    if not 1e-250 < squared_norm < 1e250:  # the squares may have underflowed or overflowed
        scale = 2.0 ** 600 if squared_norm < 1 else 2.0 ** -600
        squared_norm = compute_scaled_squared_norm(row, d, scale)
    if 0 < squared_norm < INFINITY:
        factor = 1 / sqrt(squared_norm)
    else:
        scale = 1
    for j in range(d):
        out[j] = <floating>(row[j] * scale * factor)
    return squared_norm == 0


cdef void normalize_row_range(
    const Dataset* data, Py_ssize_t start, Py_ssize_t stop, floating* out, unsigned char* is_zero
) noexcept nogil:
    cdef Py_ssize_t i, offset, nnz = data.d
    for i in range(start, stop):
        offset = i * nnz
        if data.indices:
            offset, nnz = data.indptr[i], data.indptr[i + 1] - data.indptr[i]
        is_zero[i] = normalize_row(<const floating*>data.values + offset, nnz, out + offset)


def normalize_rows(RowBlock rows not None, bint overwrite):
    """Return the values of the rows scaled to norm 1, and the indices of the zero rows."""
    check_floats(rows)
    values = rows.values if overwrite else np.empty_like(rows.values)
    cdef void* out = <void*>get_address(values)
    cdef unsigned char[::1] is_zero = np.empty(rows.data.n, np.uint8)

    def normalize_block(Py_ssize_t start, Py_ssize_t stop):
        with nogil:
            if rows.data.is_float32:
                normalize_row_range(&rows.data, start, stop, <float*>out, &is_zero[0])
            else:
                normalize_row_range(&rows.data, start, stop, <double*>out, &is_zero[0])

    cdef double row_cycles = tuning.estimate_unit_vector_cycles(get_mean_row_nnz(&rows.data))
    run_in_blocks(rows.thread_pool, rows.data.n, row_cycles, normalize_block)
    return values, np.flatnonzero(is_zero.base.view(np.bool_))


cdef inline void compute_sin_cos(double degrees, double* sine, double* cosine) noexcept nogil:
    """Multiples of 90 degrees are removed exactly, so a pole, or 180 and -180, is one point."""
    cdef int quadrant = <int>(degrees / 90 + 8.5) - 8
    cdef double radians = (degrees - 90 * quadrant) * (M_PI / 180)
    cdef double[4] sines  # of `radians` plus 0, 90, 180 and 270 degrees
    sines[0], sines[1] = sin(radians), cos(radians)
    sines[2], sines[3] = -sines[0], -sines[1]
    sine[0], cosine[0] = sines[quadrant & 3], sines[(quadrant + 1) & 3]


def embed_coordinates(const double[:, ::1] coordinates not None, thread_pool):
    """Return unit vectors for (latitude, longitude) in degrees.

    Raises OutOfRangeError for a latitude beyond 90 degrees or a longitude beyond 360.
    """
    check_column_count("coordinates", coordinates.shape[1], 2)
    cdef double[:, ::1] out = np.empty((coordinates.shape[0], 3))

    def embed_block(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t i
        cdef double radius = 0, x = 0, y = 0
        with nogil:
            for i in range(start, stop):
                if not (fabs(coordinates[i, 0]) <= 90 and fabs(coordinates[i, 1]) <= 360):
                    with gil:
                        raise OutOfRangeError
                compute_sin_cos(coordinates[i, 0], &out[i, 2], &radius)
                compute_sin_cos(coordinates[i, 1], &y, &x)
                out[i, 0], out[i, 1] = radius * x, radius * y

    run_in_blocks(thread_pool, coordinates.shape[0], tuning.COORDINATE_CYCLES, embed_block)
    return out.base
