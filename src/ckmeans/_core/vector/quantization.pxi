# Scalar quantization of normalized points to int8 (symmetric, with one scale per point) or to
# float32, with a bound on each point's error; and the cache of quantized rows.

# 1 for the columns that accumulate in the first 16-bit half of a lane; see `dot_add` in simd.pxd.
cdef float[MAX_TILE_WIDTH] FIRST_HALF_MASK
cdef int lane
for lane in range(TILE):
    FIRST_HALF_MASK[lane] = lane % 4 < 2


cdef struct QuantizationResult:  # for four points; the fields are those of `QuantizedVectors`
    float squared_norm[LANES]
    float quantization_scale[LANES]
    float error[LANES]
    float coordinates[4 * COORDINATE_COUNT]  # those of `split_points`, if the filter has axes
    bint out_of_range[4]


cdef inline vf reduce_four_sums(const vf* sums) noexcept nogil:
    """Return the sums of the lanes of four vectors, in the first four lanes."""
    cdef float[4] totals
    vf_store_sums(totals, sums)
    return vf_load_subvector(totals, 4)


cdef inline vf compute_quantization_steps(const float* points, Py_ssize_t d) noexcept nogil:
    """Return the smallest steps at which four padded `points` fit int8, and any 16-bit sums."""
    cdef Py_ssize_t j, p, first = 0, padded_d = round_up(d, LANES)
    cdef vf[4] magnitudes, sums, half_sums
    cdef float[4] maxima
    cdef vf value, max_half_sums = vf_set(0)

    for p in range(4):
        magnitudes[p] = vf_set(0)
    while first < d:
        for p in range(4):
            sums[p] = vf_set(0)
        for j from first <= j < min(first + DOT_SPAN, d) by LANES:
            for p in range(4):
                value = vf_load(points + p * padded_d + j)
                magnitudes[p] = vf_max_nonnegative(magnitudes[p], vf_abs(value))
                sums[p] = vf_fma(value, value, sums[p])
        if DOT_SPAN < <int>MAX_INT8_FEATURES:
            for p in range(4):
                half_sums[p] = vf_mul(sums[p], vf_load(FIRST_HALF_MASK))
                sums[p] = vf_sub(sums[p], half_sums[p])
            value = vf_max(reduce_four_sums(half_sums), reduce_four_sums(sums))
            max_half_sums = vf_max(max_half_sums, value)
        first += DOT_SPAN
    vf_store_maxima(maxima, magnitudes)
    return vf_max(
        vf_mul(vf_load_subvector(maxima, 4), vf_set(ROUND_UP / QUANTIZED_MAX)),
        vf_fma(vf_sqrt(max_half_sums), vf_set(1 / DOT_MAX_NORM), vf_set(UNDERFLOW_MARGIN)),
    )


cdef void round_points(
    const float* points, Py_ssize_t d, int32_t zero_point, char** out, QuantizationResult* result
) noexcept nogil:
    """Quantize four padded, normalized `points`, interleaved to hide the latency of their sums."""
    cdef Py_ssize_t j, p, padded_d = round_up(d, LANES)
    cdef char* outputs[4]
    cdef vf[4] norm_sums, error_sums, cross_sums
    cdef float[LANES] inverse_steps
    cdef vf value, rounded, steps = compute_quantization_steps(points, d)
    cdef vi integers

    vf_store(inverse_steps, vf_div(vf_set(1), steps))
    for p in range(4):
        outputs[p], norm_sums[p], error_sums[p], cross_sums[p] = (
            out[p], vf_set(0), vf_set(0), vf_set(0)
        )
    for j from 0 <= j < d by LANES:
        for p in range(4):
            value = vf_mul(vf_load(points + p * padded_d + j), vf_set(inverse_steps[p]))
            integers = vi_round(value)
            vi_store_bytes(outputs[p] + j, vi_add(integers, vi_set(zero_point)))
            rounded = vf_from_ints(integers)
            value = vf_sub(value, rounded)  # the residual
            norm_sums[p] = vf_fma(rounded, rounded, norm_sums[p])
            error_sums[p] = vf_fma(value, value, error_sums[p])
            cross_sums[p] = vf_fma(value, rounded, cross_sums[p])

    cdef float sum_error = get_sum_error(d)
    # The rounding errors of normalizing and of scaling, for the largest quantized vector. They can
    # have any direction, so they must still be covered when `compute_projected_errors` multiplies
    # the error by MIN_ERROR_FRACTION. So must the rounding error of `cross_sums`.
    cdef vf rounding_error = vf_set(sqrtf(d) * (128 * 8 * UNIT_ROUNDOFF / MIN_ERROR_FRACTION))
    cdef vf error_factor = vf_set(1.01 + sum_error / MIN_ERROR_FRACTION)
    cdef vf squared_norms = reduce_four_sums(norm_sums)
    value = vf_fma(vf_sqrt(reduce_four_sums(error_sums)), error_factor, rounding_error)
    vf_store(result.error, vf_mul(value, steps))
    # The least-squares scale makes the residual orthogonal to the quantized vector.
    value = vf_div(reduce_four_sums(cross_sums), vf_max(squared_norms, vf_set(1)))
    steps = vf_mul(steps, vf_add(value, vf_set(1)))
    vf_store(result.quantization_scale, steps)
    value = vf_mul(vf_mul(squared_norms, steps), steps)
    vf_store(result.squared_norm, vf_mul(value, vf_set(1 - sum_error)))


cdef inline float get_sum_error(Py_ssize_t d) noexcept nogil:
    """Return the relative error of a sum over the columns, and of the distances formed from it."""
    return (d // LANES + 24) * UNIT_ROUNDOFF


cdef void quantize_points(
    const floating** points, const DistanceFilter* filter, float max_norm, int32_t zero_point,
    char** out, QuantizationResult* result, Workspace* workspace,
) noexcept nogil:
    """Quantize four points to int8.

    A point whose normalized norm is not below `max_norm` is out of range, and becomes zeros.
    Leading axes would make the steps coarse, so only the remainder is quantized.
    """
    cdef Py_ssize_t p, axis, d = filter.data.d, padded_d = round_up(d, LANES)
    cdef float* normalized[4]
    cdef vf[4] norm_sums
    cdef float[4] point_norms  # squared
    cdef vf value, squared_norms = vf_set(0)

    for p in range(4):
        normalized[p] = workspace.float_rows + p * padded_d
        norm_sums[p] = normalize_point(points[p], filter.data, normalized[p])
    vf_store_sums(point_norms, norm_sums)
    for p in range(4):
        result.out_of_range[p] = not point_norms[p] < max_norm * max_norm
        if result.out_of_range[p]:
            memset(normalized[p], 0, padded_d * sizeof(float))
    if filter.axes:
        split_points(<const float**>normalized, filter.axes, d, result.coordinates, normalized[0])
    round_points(normalized[0], d, zero_point, out, result)
    if filter.axes == NULL:
        return

    # The coordinates add 12 roundings to a distance. The error of the split has any direction.
    for axis in range(LEADING_AXIS_COUNT):
        value = vf_load_subvector(result.coordinates + 4 * axis, 4)
        squared_norms = vf_fma(value, value, squared_norms)
    value = vf_fma(squared_norms, vf_set(1 - get_sum_error(d)), vf_load(result.squared_norm))
    vf_store(result.squared_norm, vf_mul(value, vf_set(1 - 12 * UNIT_ROUNDOFF)))
    vf_store(result.error, vf_fma(
        vf_sqrt(vf_load_subvector(point_norms, 4)), vf_set(get_split_error(d) / MIN_ERROR_FRACTION),
        vf_load(result.error),
    ))


cdef inline void store_coordinates(
    const float* coordinates, QuantizedVectors* quantized, const int32_t* out_indices
) noexcept nogil:
    """Store the result of `split_points` for four rows."""
    cdef Py_ssize_t p, j
    for p in range(4):
        for j in range(COORDINATE_COUNT):
            quantized.coordinates[out_indices[p] * <Py_ssize_t>COORDINATE_COUNT + j] = (
                coordinates[4 * j + p]
            )


cdef inline void quantize_int8_rows_typed(
    const floating* values, const DistanceFilter* filter, const Py_ssize_t* rows,
    QuantizedVectors* quantized, const int32_t* out_indices, Workspace* workspace,
) noexcept nogil:
    cdef const floating* points[4]
    cdef char* out[4]
    cdef QuantizationResult result
    cdef Py_ssize_t p, padded_d = round_up(filter.data.d, LANES)
    for p in range(4):
        if floating is float:  # `quantize_points` normalizes into the same buffer
            points[p] = read_float32_row(filter.data, rows[p], workspace.float_rows + p * padded_d)
        else:
            points[p] = values + rows[p] * filter.data.leading_dimension
        out[p] = quantized.values + out_indices[p] * filter.row_bytes
    quantize_points(points, filter, MAX_ROW_NORM, ROW_ZERO_POINT, out, &result, workspace)
    for p in range(4):
        quantized.squared_norm[out_indices[p]], quantized.quantization_scale[out_indices[p]] = (
            result.squared_norm[p], result.quantization_scale[p]
        )
        quantized.error[out_indices[p]] = (
            OUT_OF_RANGE_ERROR if result.out_of_range[p] else result.error[p]
        )
    if filter.axes:
        store_coordinates(result.coordinates, quantized, out_indices)


cdef void quantize_int8_rows(
    const DistanceFilter* filter, const Py_ssize_t* rows, QuantizedVectors* quantized,
    const int32_t* out_indices, Workspace* workspace,
) noexcept nogil:
    """Quantize four dense `rows`, which may repeat, into `quantized` at `out_indices`."""
    cdef const float* floats = <const float*>filter.data.values
    cdef const double* doubles = <const double*>filter.data.values
    if filter.data.is_float32:
        quantize_int8_rows_typed(floats, filter, rows, quantized, out_indices, workspace)
    else:
        quantize_int8_rows_typed(doubles, filter, rows, quantized, out_indices, workspace)


cdef inline void set_float32_metadata(
    float* values, Py_ssize_t count, float squared_norm, float norm_factor,
    const QuantizedVectors* quantized, Py_ssize_t r,
) noexcept nogil:
    """Set the norm, scale and error of float32 vector r. If it is out of range, zero `values`."""
    quantized.squared_norm[r], quantized.quantization_scale[r], quantized.error[r] = (
        squared_norm * norm_factor, 1, 0
    )
    if not squared_norm < MAX_ROW_NORM * MAX_ROW_NORM:
        memset(values, 0, count * sizeof(float))
        quantized.squared_norm[r], quantized.error[r] = 0, OUT_OF_RANGE_ERROR


cdef inline void quantize_float32_rows(
    const DistanceFilter* filter, const Py_ssize_t* rows, QuantizedVectors* quantized,
    const int32_t* out_indices, float norm_factor, Workspace* workspace,
) noexcept nogil:
    cdef float* points[4]
    cdef float[4 * COORDINATE_COUNT] coordinates
    cdef float squared_norm
    cdef Py_ssize_t p
    for p in range(4):
        points[p] = <float*>(quantized.values + out_indices[p] * filter.row_bytes)
        squared_norm = normalize_row(filter.data, rows[p], MAX_ROW_NORM, points[p])
        set_float32_metadata(points[p], 0, squared_norm, norm_factor, quantized, out_indices[p])
    if filter.axes:
        split_points(
            <const float**>points, filter.axes, filter.data.d, coordinates, workspace.float_rows
        )
        store_coordinates(coordinates, quantized, out_indices)


cdef inline void quantize_sparse_rows(
    const floating* values, const Dataset* data, Py_ssize_t start, Py_ssize_t stop,
    float norm_factor,
) noexcept nogil:
    cdef float* normalized = <float*>data.quantized.values
    cdef double scale = data.scale
    cdef Py_ssize_t i, p, first, end
    cdef vf value, squares

    if <const void*>normalized != <const void*>values:  # see `can_filter_in_place`
        for p in range(data.indptr[start], data.indptr[stop]):
            normalized[p] = <float>(values[p] * scale)
    for i in range(start, stop):
        first, end, squares = data.indptr[i], data.indptr[i + 1], vf_set(0)
        for p from first <= p < end by LANES:
            value = vf_load_first(normalized + p, min(end - p, <Py_ssize_t>LANES))
            squares = vf_fma(value, value, squares)
        set_float32_metadata(
            normalized + first, end - first, vf_reduce_add(squares), norm_factor, &data.quantized, i
        )


cdef QuantizedVectors ensure_sparse_quantized(
    const Dataset* data, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return the quantized rows from `start`, which begins a batch, computing any not cached."""
    cdef Py_ssize_t first, end
    cdef float norm_factor = compute_norm_factor(data)
    for first from start <= first < stop by BATCH_ROWS:
        end = min(first + BATCH_ROWS, stop)
        if data.is_batch_quantized[first // BATCH_ROWS]:
            continue
        if data.is_float32:
            quantize_sparse_rows(<const float*>data.values, data, first, end, norm_factor)
        else:
            quantize_sparse_rows(<const double*>data.values, data, first, end, norm_factor)
        data.is_batch_quantized[first // BATCH_ROWS] = True
    return slice_quantized(&data.quantized, start, 0)


cdef void quantize_four_rows(
    const DistanceFilter* filter, const Py_ssize_t* rows, QuantizedVectors* quantized,
    const int32_t* out_indices, float norm_factor, Workspace* workspace,
) noexcept nogil:
    """As `quantize_int8_rows`, for either kind of filter."""
    if filter.kind == YINYANG_INT8:
        filter.data.kernels.quantize_int8_rows(filter, rows, quantized, out_indices, workspace)
    else:
        quantize_float32_rows(filter, rows, quantized, out_indices, norm_factor, workspace)


cdef void quantize_rows(
    const DistanceFilter* filter, Py_ssize_t start, const int32_t* row_list, Py_ssize_t count,
    QuantizedVectors* quantized, Workspace* workspace,
) noexcept nogil:
    """Quantize the rows in the padded `row_list`, of the block at `start`."""
    cdef float norm_factor = compute_norm_factor(filter.data)
    cdef Py_ssize_t[4] rows
    cdef Py_ssize_t first, p
    cdef Py_ssize_t prefetch_distance = (
        4 + QUANTIZE_PREFETCH_VALUES // (filter.data.max_row_nnz + QUANTIZE_ROW_OVERHEAD)
    )
    for first in range(0, count, 4):
        for p in range(
            first + prefetch_distance if first else 0, min(first + prefetch_distance + 4, count)
        ):
            prefetch_row(filter.data, start + row_list[p])
        for p in range(4):
            rows[p] = start + row_list[first + p]
        quantize_four_rows(filter, rows, quantized, row_list + first, norm_factor, workspace)


cdef inline QuantizedVectors slice_quantized(
    const QuantizedVectors* quantized, Py_ssize_t start, Py_ssize_t row_bytes
) noexcept nogil:
    """Return a view of the vectors from `start` on."""
    cdef float* coordinates = quantized.coordinates
    if coordinates:
        coordinates += start * COORDINATE_COUNT
    return QuantizedVectors(
        quantized.values + start * row_bytes, quantized.squared_norm + start,
        quantized.quantization_scale + start, quantized.error + start, coordinates,
    )


cdef QuantizedVectors ensure_block_quantized(
    const DistanceFilter* filter, Py_ssize_t start, const int32_t* rows, Py_ssize_t count,
    Workspace* workspace,
) noexcept nogil:
    """Return the quantized rows of the block at `start`, valid at least for those in `rows`.

    It overwrites `workspace.selected_rows`.
    """
    cdef const Dataset* data = filter.data
    if data.indices:
        return ensure_sparse_quantized(data, start, min(start + filter.block_rows, data.n))
    if data.quantized_kind != filter.kind or start >= data.quantized_row_count:
        quantize_rows(filter, start, rows, count, &workspace.quantized, workspace)
        return workspace.quantized

    cdef QuantizedVectors cached = slice_quantized(&data.quantized, start, filter.row_bytes)
    count = min(filter.block_rows, data.n - start)
    if memchr(data.is_batch_quantized + start // BATCH_ROWS, False, ceil_div(count, BATCH_ROWS)):
        quantize_rows(
            filter, start, workspace.selected_rows, list_all_rows(count, workspace.selected_rows),
            &cached, workspace,
        )
        memset(data.is_batch_quantized + start // BATCH_ROWS, True, ceil_div(count, BATCH_ROWS))
    return cached
