# The accessor of narrow rows. It widens float16, bfloat16, int8 or uint8 values to float32, which
# is exact, so that the float32 kernels serve them all.
#
# A kernel that has a buffer for a whole row widens into that. The others widen WIDENED_VALUES at a
# time on the stack.


cdef inline vf load_narrow(const char* values, char format, Py_ssize_t j) noexcept nogil:
    if format == b"e":
        return vf_load_float16(values + 2 * j)
    if format == b"E":
        return vf_load_bfloat16(values + 2 * j)
    if format == b"b":
        return vf_load_int8(values + j)
    return vf_load_uint8(values + j)


cdef inline void widen_vectors(
    const char* values, char format, Py_ssize_t count, float* out
) noexcept nogil:
    """Widen `count` >= LANES values. The last vector may overlap the one before it."""
    cdef Py_ssize_t j, last = count - LANES
    for j from 0 <= j < last by LANES:
        vf_store(out + j, load_narrow(values, format, j))
    vf_store(out + last, load_narrow(values, format, last))


cdef void widen_values(
    const char* values, char format, Py_ssize_t count, float* out
) noexcept nogil:
    """Convert `count` contiguous values of a narrow `format`. It accesses no others."""
    cdef char[2 * LANES] padded
    cdef float[LANES] widened
    if count < LANES:
        memset(padded, 0, sizeof(padded))
        memcpy(padded, values, count * get_narrow_itemsize(format))
        vf_store(widened, load_narrow(padded, format, 0))
        memcpy(out, widened, count * sizeof(float))
    elif format == b"e":  # a constant format keeps its test out of the loop
        widen_vectors(values, b"e", count, out)
    elif format == b"E":
        widen_vectors(values, b"E", count, out)
    elif format == b"b":
        widen_vectors(values, b"b", count, out)
    else:
        widen_vectors(values, b"B", count, out)


cdef inline bint can_read_ahead(const Dataset* data, Py_ssize_t i) noexcept nogil:
    """Whether the following rows can fill the last vector of row i. A partial one is slow."""
    return i + LANES < data.n


cdef inline Py_ssize_t widen_columns(
    const Dataset* data, Py_ssize_t i, Py_ssize_t first, Py_ssize_t max_count, float* out
) noexcept nogil:
    """Widen up to `max_count` columns of narrow row i from `first` on, and return their number.

    `out` must have room for whole vectors. Its padding receives arbitrary values.
    """
    cdef Py_ssize_t count = min(data.d - first, max_count)
    cdef const char* values = get_row_address(data, i) + first * get_itemsize(data)
    cdef Py_ssize_t padding = -count & (LANES - 1) if can_read_ahead(data, i) else 0
    widen_values(values, data.narrow_format, count + padding, out)
    return count


cdef inline vf load_narrow_columns(const Dataset* data, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Return LANES columns of narrow row i from j on. Lanes past its end are arbitrary."""
    cdef float[LANES] values
    if can_read_ahead(data, i):
        return load_narrow(get_row_address(data, i), data.narrow_format, j)
    vf_store(values, vf_set(0))
    widen_columns(data, i, j, LANES, values)
    return vf_load(values)


cdef inline const float* read_float32_row(
    const Dataset* data, Py_ssize_t i, float* buffer
) noexcept nogil:
    """Return dense row i of `is_float32` data: in place, or widened into `buffer`."""
    if not data.narrow_format:
        return <const float*>data.values + i * data.leading_dimension
    widen_columns(data, i, 0, data.d, buffer)
    return buffer
