# Conversion of a strided array, of any common element type, to the C-ordered float32 or float64
# rows that the kernels read. It converts one block at a time, which stays in cache.

ctypedef fused element:
    uint8_t
    uint16_t
    int16_t
    int32_t
    int64_t
    float
    double


cdef inline void convert_columns(
    const element* values, Py_ssize_t row_stride, Py_ssize_t column_stride, Py_ssize_t row_count,
    Py_ssize_t column_count, Py_ssize_t d, floating* out,
) noexcept nogil:
    cdef Py_ssize_t r, j
    for r in range(row_count):
        for j in range(column_count):
            out[r * d + j] = <floating>values[r * row_stride + j * column_stride]


cdef inline void convert_rows_typed(
    const element* values, const StridedArray* array, Py_ssize_t start, Py_ssize_t count,
    Py_ssize_t d, floating* out,
) noexcept nogil:
    """Pass constants to `convert_columns`, so that the compiler specializes it for each layout."""
    cdef Py_ssize_t j, r, c, row_stride = array.row_stride, column_stride = array.column_stride
    cdef Py_ssize_t unrolled_end = d & -8
    values += start * row_stride
    if column_stride == 1 and row_stride == d:  # one long row
        count, d = 1, count * d
    if column_stride == 1 and (count == 1 or d >= tuning.ROW_CONVERSION_MIN_COLUMNS):
        convert_columns(values, row_stride, 1, count, d, d, out)
    else:
        # Eight columns at a time, so that each cache line of `out` is written in one visit.
        for j in range(0, unrolled_end, 8):
            if row_stride == 1:
                for r in range(0, count, 8):
                    for c in range(8, min(16, d - j)):  # the next eight columns
                        prefetch(values + (j + c) * column_stride + r)
            convert_columns(
                values + j * column_stride, row_stride, column_stride, count, 8, d, out + j
            )
        for j in range(unrolled_end, d):
            convert_columns(values + j * column_stride, row_stride, 0, count, 1, d, out + j)


cdef void widen_rows(
    const StridedArray* array, Py_ssize_t start, Py_ssize_t count, Py_ssize_t d, float* out
) noexcept nogil:
    """Convert rows of a narrow format. Its kernel needs contiguous values."""
    cdef const KernelTable* kernels = get_kernels()
    cdef Py_ssize_t r, j, offset, size = 0, itemsize = get_narrow_itemsize(array.format)
    cdef const char* values = <const char*>array.values + start * array.row_stride * itemsize
    cdef uint16_t[WIDENED_VALUES] gathered
    if array.column_stride == 1 and array.row_stride == d:  # one long row
        count, d = 1, count * d
    for r in range(count):
        offset = r * array.row_stride
        if array.column_stride == 1 and d >= tuning.ROW_CONVERSION_MIN_COLUMNS:
            kernels.widen_values(values + offset * itemsize, array.format, d, out + r * d)
            continue
        for j in range(d):
            if itemsize == 1:
                (<char*>gathered)[size] = values[offset + j * array.column_stride]
            else:
                gathered[size] = (<const uint16_t*>values)[offset + j * array.column_stride]
            size += 1
            if size == WIDENED_VALUES or (r + 1 == count and j + 1 == d):
                kernels.widen_values(<char*>gathered, array.format, size, out)
                out, size = out + size, 0


cdef inline bint converts_to_float32(const StridedArray* array) noexcept nogil:
    """Whether `convert_rows` writes float32, which is exact for up to 16 bits. Else float64."""
    return array.format not in b"iqd"


cdef void convert_rows(
    const Dataset* data, Py_ssize_t start, Py_ssize_t count, void* out
) noexcept nogil:
    """Convert rows of `data.strided`."""
    cdef const StridedArray* array = data.strided
    cdef const void* values = array.values
    if array.format in b"eEb":
        widen_rows(array, start, count, data.d, <float*>out)
    elif array.format == b"B":
        convert_rows_typed(<const uint8_t*>values, array, start, count, data.d, <float*>out)
    elif array.format == b"H":
        convert_rows_typed(<const uint16_t*>values, array, start, count, data.d, <float*>out)
    elif array.format == b"h":
        convert_rows_typed(<const int16_t*>values, array, start, count, data.d, <float*>out)
    elif array.format == b"f":
        convert_rows_typed(<const float*>values, array, start, count, data.d, <float*>out)
    elif array.format == b"i":
        convert_rows_typed(<const int32_t*>values, array, start, count, data.d, <double*>out)
    elif array.format == b"q":
        convert_rows_typed(<const int64_t*>values, array, start, count, data.d, <double*>out)
    else:
        convert_rows_typed(<const double*>values, array, start, count, data.d, <double*>out)


cdef Dataset read_strided_block(
    const Dataset* data, Py_ssize_t start, Py_ssize_t count, void* buffer
) noexcept nogil:
    """Return `count` rows of `data.strided`: in place if possible, else converted in `buffer`."""
    cdef const StridedArray* array = data.strided
    cdef Dataset block = data[0]
    block.values, block.strided, block.n = buffer, NULL, count
    if has_float_rows(array):
        block.leading_dimension = array.row_stride
        block.values = (
            <const char*>array.values
            + start * block.leading_dimension * (4 if data.is_float32 else 8)
        )
    else:
        convert_rows(data, start, count, buffer)
    return block
