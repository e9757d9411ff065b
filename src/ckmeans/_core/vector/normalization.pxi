# Normalization of dense points to float32, (x - origin) * scale: row-major, or transposed into
# tiles.


cdef inline vf normalize_vector(vf columns, const Dataset* data, Py_ssize_t j) noexcept nogil:
    return vf_mul(vf_sub(columns, vf_load(data.origin32 + j)), vf_set(<float>data.scale))


cdef inline vf load_normalized(
    const floating* point, const Dataset* data, Py_ssize_t j, Py_ssize_t count
) noexcept nogil:
    """Return columns j to j + count of `point`, each within one rounding; other lanes are 0."""
    cdef vd low, high, scale
    cdef Py_ssize_t half = DOUBLE_LANES
    if floating is float:
        return normalize_vector(
            vf_load(point + j) if count == LANES else vf_load_first(point + j, count), data, j
        )
    else:
        scale = vd_set(data.scale)
        if count == LANES:
            low, high = vd_load(point + j), vd_load(point + j + half)
        elif count <= DOUBLE_LANES:
            low = vd_mul(vd_sub(vd_load_first(point + j, count), vd_load(data.origin + j)), scale)
            return vf_narrow(low, vd_set(0))
        else:
            low, high = vd_load(point + j), vd_load_first(point + j + half, count - half)
        return vf_narrow(
            vd_mul(vd_sub(low, vd_load(data.origin + j)), scale),
            vd_mul(vd_sub(high, vd_load(data.origin + j + DOUBLE_LANES)), scale),
        )


cdef inline vf normalize_point(
    const floating* point, const Dataset* data, float* out
) noexcept nogil:
    """Write the normalized `point` to `out`, padded with zeros to whole vectors.

    The lanes of the result add up to its squared norm.
    """
    cdef Dataset local_data = data[0]  # a copy, so that its fields stay in registers
    cdef vf value, sum = vf_set(0), other_sum = vf_set(0)
    cdef Py_ssize_t j, d = data.d, vector_end = d & -LANES
    for j from 0 <= j < vector_end by LANES:
        value = load_normalized(point, &local_data, j, LANES)
        vf_store(out + j, value)
        sum, other_sum = other_sum, vf_fma(value, value, sum)
    if vector_end < d:
        value = load_normalized(point, &local_data, vector_end, d - vector_end)
        vf_store(out + vector_end, value)
        sum = vf_fma(value, value, sum)
    return vf_add(sum, other_sum)


cdef inline vf normalize_dense_row(const Dataset* data, Py_ssize_t i, float* out) noexcept nogil:
    """Call `normalize_point` for row i."""
    if data.is_float32:
        return normalize_point(read_float32_row(data, i, out), data, out)
    return normalize_point(<const double*>data.values + i * data.leading_dimension, data, out)


cdef inline vf store_columns(
    Operation operation, const float* square, Py_ssize_t count, float* out, vf norms
) noexcept nogil:
    """Write `count` columns of a LANES x LANES matrix to a tile, and add their terms to `norms`."""
    cdef vf[4] columns
    cdef Py_ssize_t c, first
    for first in range(0, count, 4):
        vf_load_columns(square + first, LANES, columns)
        for c in range(4):
            if first + c < count:
                vf_store(out + (first + c) * TILE, columns[c])
                norms = add_term(operation, norms, columns[c], vf_set(0))
    return norms


cdef inline vf transpose_columns(
    Operation operation, const floating* values, const int32_t* point_indices, const Dataset* data,
    Py_ssize_t j, Py_ssize_t count, Py_ssize_t prefetch_distance, float* out, vf norms,
) noexcept nogil:
    """Do columns j to j + count of `transpose_points`; return `norms` with their terms added."""
    cdef float[LANES * LANES] buffer
    cdef Py_ssize_t r
    cdef const floating* next_point
    for r in range(LANES):
        if prefetch_distance:
            next_point = values + point_indices[r + prefetch_distance] * data.leading_dimension + j
            prefetch(next_point)
            if count * sizeof(floating) > CACHE_LINE_BYTES:
                prefetch(next_point + count // 2)
            if count * sizeof(floating) > CACHE_LINE_BYTES // 2:
                prefetch(next_point + count - 1)
        vf_store(
            buffer + r * LANES,
            load_normalized(values + point_indices[r] * data.leading_dimension, data, j, count),
        )
    return store_columns(operation, buffer, count, out + j * TILE, norms)


cdef inline vf transpose_points(
    Operation operation, const floating* values, const int32_t* point_indices, const Dataset* data,
    Py_ssize_t prefetch_distance, float* out,
) noexcept nogil:
    """Write LANES points, normalized, into half a tile, and return their norms.

    These are L1 norms for ABSOLUTE_DIFFERENCE, and squared L2 norms for SQUARED_DIFFERENCE. It also
    prefetches the points that are `prefetch_distance` entries later in `point_indices`.
    """
    cdef vf norms = vf_set(0)
    cdef Py_ssize_t j, vector_end = data.d & -LANES
    for j from 0 <= j < vector_end by LANES:
        norms = transpose_columns(
            operation, values, point_indices, data, j, LANES, prefetch_distance, out, norms
        )
    if vector_end < data.d:
        norms = transpose_columns(
            operation, values, point_indices, data, vector_end, data.d - vector_end,
            prefetch_distance, out, norms,
        )
    return norms


cdef vf transpose_narrow_rows(
    const Dataset* data, Py_ssize_t start, const int32_t* rows, Py_ssize_t prefetch_distance,
    float* out,
) noexcept nogil:
    """As `transpose_points`, for LANES narrow `rows` of the block at `start`, with L1 norms."""
    cdef Dataset local_data = data[0]  # a copy, so that its fields stay in registers
    cdef float[LANES * LANES] buffer
    cdef Py_ssize_t j, r, d = data.d
    cdef vf value, norms = vf_set(0)
    for j from 0 <= j < d by LANES:
        for r in range(LANES):
            prefetch(
                get_row_address(&local_data, start + rows[r + prefetch_distance])
                + j * get_itemsize(&local_data)
            )
            value = load_narrow_columns(&local_data, start + rows[r], j)
            vf_store(buffer + r * LANES, normalize_vector(value, &local_data, j))
        norms = store_columns(
            ABSOLUTE_DIFFERENCE, buffer, min(d - j, <Py_ssize_t>LANES), out + j * TILE, norms
        )
    return norms
