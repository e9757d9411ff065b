# The smallest approximate squared distance from each row of a batch to a tile, for a first pass.
# There every row visits every tile, so transposed dense rows are faster: with a row in each lane,
# a minimum over the centers needs no horizontal operation. The distances are those of
# tile_distances.pxi, with as many roundings.


cdef inline void transpose_quantized_rows(
    const DistanceFilter* filter, const QuantizedVectors* quantized, Py_ssize_t count, float* panel
) noexcept nogil:
    """Copy the first `count` rows to tiles, by words of four bytes. Other lanes get any values."""
    cdef Py_ssize_t first, j, c, stride = filter.row_bytes // 4
    cdef Py_ssize_t width = get_panel_width(filter)
    cdef float* half_tile
    cdef vf[4] columns
    for first from 0 <= first < round_up(count, TILE) by LANES:
        half_tile = panel + (first & -TILE) * width + (first & LANES)
        for j in range(0, width, 4):
            vf_load_columns(<const float*>quantized.values + first * stride + j, stride, columns)
            for c in range(4):
                vf_store(half_tile + (j + c) * TILE, columns[c])


cdef inline Py_ssize_t get_panel_width(const DistanceFilter* filter) noexcept nogil:
    return round_up(filter.row_bytes // 4, 4)


cdef inline void compute_tile_minima(
    const DistanceFilter* filter, FilterKind kind, bint has_one_span, Py_ssize_t tile,
    const QuantizedVectors* quantized, Py_ssize_t count, const float* panel, float* out,
) noexcept nogil:
    """`panel` holds the first `count` rows of `quantized`, transposed."""
    cdef const float* packed = <const float*>(filter.quantized.values + tile * filter.tile_bytes)
    cdef const float* norms = filter.quantized.squared_norm + tile * TILE
    cdef const float* scales = filter.quantized.quantization_scale + tile * TILE
    cdef Py_ssize_t step = <Py_ssize_t>INT8_KERNEL_ROWS if kind == YINYANG_INT8 else 4
    cdef Py_ssize_t first, lane, p, d = filter.data.d, width = get_panel_width(filter)
    cdef Py_ssize_t center_count = min(<Py_ssize_t>TILE, filter.centers.k - tile * TILE)
    cdef const float* rows
    cdef const void* centers[8]
    cdef vf[16] products
    cdef vf[2] minima, row_scales

    for first from 0 <= first < count by TILE:
        load_tile(quantized.quantization_scale + first, row_scales)
        for p in range(2):
            minima[p], row_scales[p] = vf_set(SENTINEL_DISTANCE), vf_mul(row_scales[p], vf_set(-2))
        for lane from 0 <= lane < center_count by step:
            rows = panel + first * width
            for p in range(step):
                centers[p] = packed + lane + p
            if kind == YINYANG_INT8:
                multiply_int8_tile(
                    True, has_one_span, <const int32_t*>rows, centers, step, 2, d, products
                )
            else:
                accumulate_dense_tile(PRODUCT, rows, centers, TILE, d, products)
            for p in range(2 * step):
                if kind == YINYANG_INT8:
                    products[p] = vf_mul(products[p], vf_set(scales[lane + p // 2]))
                products[p] = vf_fma(products[p], row_scales[p & 1], vf_set(norms[lane + p // 2]))
                minima[p & 1] = vf_min(minima[p & 1], products[p])
        for p in range(2):
            vf_store(
                out + first + p * LANES,
                vf_add(minima[p], vf_load(quantized.squared_norm + first + p * LANES)),
            )


cdef void compute_int8_minima(
    const DistanceFilter* filter, Py_ssize_t tile, const QuantizedVectors* quantized,
    Py_ssize_t count, const float* panel, float* out,
) noexcept nogil:
    if is_single_span(filter.data.d):
        compute_tile_minima(filter, YINYANG_INT8, True, tile, quantized, count, panel, out)
    else:
        compute_tile_minima(filter, YINYANG_INT8, False, tile, quantized, count, panel, out)


cdef void compute_float32_minima(
    const DistanceFilter* filter, Py_ssize_t tile, const QuantizedVectors* quantized,
    Py_ssize_t count, const float* panel, float* out,
) noexcept nogil:
    compute_tile_minima(filter, YINYANG_FLOAT32, True, tile, quantized, count, panel, out)
