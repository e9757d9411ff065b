# Pairwise Euclidean distances from rows to points, in the rows' own precision.
#
# They come from differences, or from |x|^2 + |c|^2 - 2 x.c, which takes half the operations. A
# value that overflows, underflows or suffers cancellation is recomputed from float64 differences.


cdef inline vector sqrt_vector(vector a) noexcept nogil:
    if vector is vf:
        return vf_sqrt(a)
    else:
        return vd_sqrt(a)


cdef inline uint32_t compare_less(vector a, vector b) noexcept nogil:
    if vector is vf:
        return vf_less(a, b)
    else:
        return vd_less(a, b)


cdef inline void store_vector(void* p, Py_ssize_t index, vector a) noexcept nogil:
    if vector is vf:
        vf_store(<float*>p + index * LANES, a)
    else:
        vd_store(<double*>p + index * DOUBLE_LANES, a)


cdef inline void gather_tile(
    const Dataset* data, const Py_ssize_t* row_indices, Py_ssize_t count, const double* origin,
    floating* tile,
) noexcept nogil:
    """Transpose `count` dense rows into `tile`, less `origin` unless that is NULL.

    The last row is repeated in the remaining lanes.
    """
    cdef Py_ssize_t lane, j, width = 4 * TILE // sizeof(floating)
    cdef Py_ssize_t[MAX_TILE_WIDTH] row_starts
    cdef const float* floats = <const float*>data.values
    cdef const double* doubles = <const double*>data.values
    cdef double offset

    for lane in range(width):
        row_starts[lane] = row_indices[min(lane, count - 1)] * data.d
    for j in range(data.d):
        offset = origin[j] if origin else 0
        if not data.is_float32:
            for lane in range(width):
                tile[j * width + lane] = <floating>(doubles[row_starts[lane] + j] - offset)
        elif origin:
            for lane in range(width):
                tile[j * width + lane] = <floating>(floats[row_starts[lane] + j] - offset)
        else:
            for lane in range(width):
                tile[j * width + lane] = floats[row_starts[lane] + j]


cdef inline void add_squared_norms(
    const floating* tile, Py_ssize_t d, double row_norm, vector* squared, vector* min_accurate
) noexcept nogil:
    """Complete a row's products with a tile, in `squared`, to its squared distances.

    `tile` holds -2 times the points, and their squared norms in an extra column. `min_accurate` is
    increased so that a result that does not exceed it has lost too much to cancellation.
    """
    cdef vector one, norm_sums, row_squared_norm, cancellation_limit
    cdef Py_ssize_t half
    fill_vector(&one, 1)
    fill_vector(&row_squared_norm, row_norm * row_norm)
    fill_vector(
        &cancellation_limit,
        CANCELLATION_LIMIT_FLOAT32 if floating is float else CANCELLATION_LIMIT_FLOAT64,
    )
    for half in range(2):
        load_vector(&norm_sums, tile, 2 * d + half)
        norm_sums = add_term(PRODUCT, norm_sums, row_squared_norm, one)
        squared[half] = add_term(PRODUCT, squared[half], norm_sums, one)
        min_accurate[half] = add_term(PRODUCT, min_accurate[half], norm_sums, cancellation_limit)


cdef inline void multiply_sparse_row(
    const Dataset* data, Py_ssize_t i, const floating* tile, vector* products
) noexcept nogil:
    cdef int64_t first = data.indptr[i]
    multiply_sparse_tile(
        tile, <const floating*>data.values + first, data.indices + first,
        data.indptr[i + 1] - first, products, TILE,
    )


cdef void recompute_distances(
    PairwiseJob* job, Py_ssize_t i, Py_ssize_t first, uint64_t lanes, floating* out
) noexcept nogil:
    """Write row i's distance from point `first + lane` to `out[lane]`, for each bit of `lanes`."""
    cdef Py_ssize_t lane
    cdef double exact
    while lanes:
        lane, lanes = count_trailing_zeros(lanes), lanes & (lanes - 1)
        exact = compute_row_distance(job.data, i, &job.points, first + lane)
        if not is_in_range(exact):
            job.out_of_range = True
        out[lane] = <floating>sqrt(exact)


cdef inline void compute_tile_distances(
    PairwiseJob* job, Py_ssize_t i, Py_ssize_t row_count, const double* row_norms,
    Py_ssize_t tile_index, floating* out, vector* squared,
) noexcept nogil:
    """Write the distances from up to four rows, from row i on, to the points of one tile."""
    cdef const Dataset* data = job.data
    cdef Py_ssize_t p, half, k = job.points.k, d = data.d, width = 4 * TILE // sizeof(floating)
    cdef Py_ssize_t first = get_first_tile_point(tile_index, width, k)
    cdef const floating* tile = <const floating*>job.packed + tile_index * width * (d + 1)
    cdef const void* rows[4]
    cdef floating[MAX_TILE_WIDTH] partial_tile
    cdef floating* target
    cdef vector[2] min_accurate
    cdef vector max_accurate
    cdef uint64_t inaccurate

    for p in range(4):
        rows[p] = <const floating*>data.values + (i + min(p, row_count - 1)) * d
    if not job.uses_products:
        accumulate_dense_tile(SQUARED_DIFFERENCE, tile, rows, 1, d, squared)
    elif floating is double and data.indices == NULL:
        accumulate_dense_tile(PRODUCT, tile, rows, 1, d, squared)
    fill_vector(&max_accurate, MAX_SAFE_FLOAT32 if floating is float else MAX_SAFE_FLOAT64)
    for p in range(row_count):
        target, inaccurate = out + p * k + first, mask_low_bits(min(width, k))
        for half in range(2):
            fill_vector(min_accurate + half, MIN_SAFE_FLOAT32 if floating is float else 0)
        if data.indices:
            multiply_sparse_row(data, i + p, tile, squared + 2 * p)
        if job.uses_products:
            add_squared_norms(tile, d, row_norms[p], squared + 2 * p, min_accurate)
        for half in range(2):
            inaccurate &= ~(<uint64_t>(
                compare_less(min_accurate[half], squared[2 * p + half])
                & compare_less(squared[2 * p + half], max_accurate)
            ) << half * width // 2)
            store_vector(
                target if width <= k else partial_tile, half, sqrt_vector(squared[2 * p + half])
            )
        if k < width:
            memcpy(target, partial_tile, k * sizeof(floating))
        if inaccurate:
            recompute_distances(job, i + p, first, inaccurate, target)


cdef inline void compute_pairwise_distances_typed(
    PairwiseJob* job, Py_ssize_t start, Py_ssize_t stop, floating* out, vector* squared
) noexcept nogil:
    """Each row is written in long runs, over as many tiles as stay in cache."""
    cdef Py_ssize_t i, j, first, tile, k = job.points.k
    cdef Py_ssize_t tile_count = ceil_div(k, 4 * TILE // sizeof(floating))
    cdef Py_ssize_t step = 1 + PAIRWISE_CACHED_BYTES // (4 * TILE * (job.data.d + 1))
    cdef double[BATCH_ROWS] row_norms

    if job.packed == NULL:
        for i in range(start, stop):
            for j in range(k):
                recompute_distances(job, i, j, 1, out + (i - start) * k + j)
        return
    for i in range(start, stop if job.uses_products else start):
        row_norms[i - start] = compute_row_norm(job.data, i)
    for first from 0 <= first < tile_count by step:
        for i in range(start, stop, 4):
            for tile in range(first, min(first + step, tile_count)):
                compute_tile_distances(
                    job, i, min(4, stop - i), row_norms + i - start, tile, out + (i - start) * k,
                    squared,
                )


cdef void compute_pairwise_distances(
    PairwiseJob* job, Py_ssize_t start, Py_ssize_t stop, void* out
) noexcept nogil:
    """Write the distances of up to BATCH_ROWS rows, row-major from `out[0]` on."""
    cdef vf[8] float_sums
    cdef vd[8] double_sums
    if job.data.is_float32:
        compute_pairwise_distances_typed(job, start, stop, <float*>out, float_sums)
    else:
        compute_pairwise_distances_typed(job, start, stop, <double*>out, double_sums)
