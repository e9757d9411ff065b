# The two nearest centers of each row of a batch, in float32, with a row in each lane. This is the
# brute-force search of the Hamerly filter, in three variants: on transposed rows, on row-major
# rows, and on quantized rows.
#
# With few columns, the bounding box of the batch first prunes most centers.


cdef Py_ssize_t list_box_candidates(
    const DistanceFilter* filter, const float* panel, Py_ssize_t tile_count, Workspace* workspace,
    float* pruning_radius_squared,
) noexcept nogil:
    """List in `workspace.candidates` the centers near the bounding box of the rows in `panel`.

    Return their count. All other centers' squared distances from the box exceed the value that
    `pruning_radius_squared` receives.
    """
    cdef Py_ssize_t j, t, slot, candidate_count = 0, d = filter.data.d, k = filter.centers.k
    cdef float[BOX_MAX_COLUMNS] box_min, box_max
    cdef const float* column
    cdef vf low, high, value, min_squared, max_squared, smallest_max_squared = vf_set(INFINITY)
    cdef uint64_t pruned

    for j in range(d):
        low = high = vf_load(panel + j * TILE)
        for t in range(2 * tile_count):
            value = vf_load(panel + (t // 2 * d + j) * TILE + t % 2 * LANES)
            low, high = vf_min(low, value), vf_max(high, value)
        box_min[j], box_max[j] = vf_reduce_min(low), vf_reduce_max(high)

    # Each center's squared distances to the nearest and the farthest point of the box.
    for slot from 0 <= slot < k by LANES:
        column = <const float*>filter.quantized.values + (slot & -TILE) * d + (slot & LANES)
        min_squared = max_squared = vf_set(0)
        for j in range(d):
            value = vf_load(column + j * TILE)
            low, high = vf_sub(vf_set(box_min[j]), value), vf_sub(value, vf_set(box_max[j]))
            value = vf_max(vf_max(low, high), vf_set(0))
            min_squared = vf_fma(value, value, min_squared)
            value = vf_min(low, high)
            max_squared = vf_fma(value, value, max_squared)
        vf_store(workspace.box_distances + slot, min_squared)
        smallest_max_squared = vf_min(smallest_max_squared, max_squared)

    # Any radius is correct. A larger one gives wider bound margins, which last more iterations.
    pruning_radius_squared[0] = BOX_RADIUS_FACTOR * vf_reduce_min(smallest_max_squared)
    value = vf_set(pruning_radius_squared[0])
    for t from 0 <= t < k by BATCH_ROWS:
        pruned = 0
        for slot from 0 <= slot < min(<Py_ssize_t>BATCH_ROWS, k - t) by LANES:
            pruned |= <uint64_t>vf_less(value, vf_load(workspace.box_distances + t + slot)) << slot
        candidate_count = append_bit_indices(
            ~pruned & mask_low_bits(k - t), t, workspace.candidates, candidate_count
        )
    for j in range(3):
        workspace.candidates[candidate_count + j] = <int32_t>k  # a padding slot
    return candidate_count


cdef struct NearestTwoVector:  # `NearestTwo` for a vector of rows
    vf best, second  # squared distances
    vi label


cdef inline NearestTwoVector init_nearest_two(float pruning_radius_squared) noexcept nogil:
    cdef NearestTwoVector nearest
    nearest.best, nearest.second, nearest.label = (
        vf_set(INFINITY), vf_set(pruning_radius_squared), vi_set(0)
    )
    return nearest


cdef inline void update_nearest_two(
    NearestTwoVector* nearest, vf squared, int32_t center, const int32_t* excluded_labels
) noexcept nogil:
    """Account for one more center, at the squared distances `squared` from the rows."""
    if excluded_labels:
        squared = vf_select_equal(
            vi_load(excluded_labels), vi_set(center), vf_set(INFINITY), squared
        )
    nearest.label = vi_select_less(squared, nearest.best, vi_set(center), nearest.label)
    nearest.second = vf_min_nonnegative(nearest.second, vf_max_nonnegative(nearest.best, squared))
    nearest.best = vf_min_nonnegative(nearest.best, squared)


cdef struct BatchSearch:
    const int32_t* candidates  # the centers to search, followed by padding
    Py_ssize_t candidate_count
    float pruning_radius_squared  # < the squared distance to any other center
    NearestTwoVector nearest[BATCH_VECTORS]


cdef inline void search_row_tile(
    const DistanceFilter* filter, const float* row_tile, const BatchSearch* search,
    const int32_t* excluded_labels, NearestTwoVector* out,
) noexcept nogil:
    """Find the two nearest candidates for each row of a transposed tile."""
    cdef const float* packed = <const float*>filter.quantized.values
    cdef const int32_t* candidates = search.candidates
    cdef const void* centers[4]
    cdef vf[8] squared
    cdef NearestTwoVector[2] nearest
    cdef Py_ssize_t c, p, half, d = filter.data.d

    nearest[0] = nearest[1] = init_nearest_two(search.pruning_radius_squared)
    for c in range(0, search.candidate_count, 4):
        for p in range(4):  # the offset is tile * TILE * d + lane
            centers[p] = packed + (candidates[c + p] & -TILE) * (d - 1) + candidates[c + p]
        accumulate_dense_tile(SQUARED_DIFFERENCE, row_tile, centers, TILE, d, squared)
        for p in range(4):
            for half in range(2):
                update_nearest_two(
                    nearest + half, squared[2 * p + half], candidates[c + p],
                    excluded_labels + half * LANES if excluded_labels else NULL,
                )
    out[0], out[1] = nearest[0], nearest[1]


cdef inline void search_transposed_rows(
    const DistanceFilter* filter, Py_ssize_t start, const int32_t* rows, Py_ssize_t count,
    bint use_box, const int32_t* excluded_labels, BatchSearch* search, Workspace* workspace,
) noexcept nogil:
    """Search with the rows transposed. `batch_norms` receives L1 norms, which bound L2 norms."""
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t p, d = data.d, padded_count = round_up(count, TILE)
    cdef const float* floats = <const float*>get_row_address(data, start)
    cdef const double* doubles = <const double*>get_row_address(data, start)
    cdef float* panel
    cdef float radius_squared
    cdef vf norms

    for p from 0 <= p < padded_count by LANES:
        panel = workspace.panel + (p & -TILE) * d + (p & LANES)
        if data.narrow_format:
            norms = transpose_narrow_rows(data, start, rows + p, BATCH_ROWS, panel)
        elif data.is_float32:
            norms = transpose_points(ABSOLUTE_DIFFERENCE, floats, rows + p, data, BATCH_ROWS, panel)
        else:
            norms = transpose_points(
                ABSOLUTE_DIFFERENCE, doubles, rows + p, data, BATCH_ROWS, panel
            )
        vf_store(workspace.batch_norms + p, norms)
    if use_box:
        search.candidates = workspace.candidates
        search.candidate_count = list_box_candidates(
            filter, workspace.panel, padded_count // TILE, workspace, &radius_squared
        )
        search.pruning_radius_squared = min(radius_squared, search.pruning_radius_squared)
    for p from 0 <= p < padded_count by TILE:
        if excluded_labels:
            search_row_tile(
                filter, workspace.panel + p * d, search, excluded_labels + p,
                search.nearest + p // LANES,
            )
        else:
            search_row_tile(
                filter, workspace.panel + p * d, search, NULL, search.nearest + p // LANES
            )


cdef inline void compute_row_major_distances(
    const DistanceFilter* filter, Py_ssize_t start, const int32_t* rows, Py_ssize_t first,
    Workspace* workspace,
) noexcept nogil:
    """Compute the squared norms of `rows[first : first + 4]`, and all their squared distances.

    Those from center j start at `workspace.approximate_distances[j * BATCH_ROWS + first]`.
    """
    cdef Py_ssize_t p, c, j, half, padded_d = filter.row_bytes // sizeof(float)
    cdef Py_ssize_t prefetch_distance = 4 + (ROW_MAJOR_PREFETCH_VALUES // padded_d & -4)
    cdef Py_ssize_t itemsize = get_itemsize(filter.data)
    cdef const float* centers = <const float*>filter.quantized.values
    cdef const char* next_rows[4]
    cdef vf[8] sums
    cdef vf value

    for p in range(4):
        sums[p] = normalize_dense_row(
            filter.data, start + rows[first + p], workspace.float_rows + p * padded_d
        )
        next_rows[p] = get_row_address(filter.data, start + rows[first + p + prefetch_distance])
    vf_store_sums(workspace.batch_norms + first, sums)
    for c in range(0, filter.centers.k, 2):
        for p in range(8):
            sums[p] = vf_set(0)
        for j from 0 <= j < padded_d by LANES:
            for p in range(4):
                if c == 0:
                    prefetch(next_rows[p] + j * itemsize)
                    if LANES * sizeof(double) > CACHE_LINE_BYTES:
                        prefetch(next_rows[p] + (j + LANES // 2) * itemsize)
                value = vf_load(workspace.float_rows + p * padded_d + j)
                for half in range(2):
                    sums[4 * half + p] = add_term(
                        SQUARED_DIFFERENCE, sums[4 * half + p], value,
                        vf_load(centers + (c + half) * padded_d + j),
                    )
        for half in range(2):
            vf_store_sums(
                workspace.approximate_distances + (c + half) * BATCH_ROWS + first, sums + 4 * half
            )


cdef void search_row_major_rows(
    const DistanceFilter* filter, Py_ssize_t start, const int32_t* rows, Py_ssize_t count,
    const int32_t* excluded_labels, BatchSearch* search, Workspace* workspace,
) noexcept nogil:
    """Search without transposing: with many columns, horizontal sums are cheaper."""
    cdef NearestTwoVector nearest
    cdef Py_ssize_t p
    cdef int32_t j

    for p in range(0, round_up(count, LANES), 4):
        compute_row_major_distances(filter, start, rows, p, workspace)
    for p from 0 <= p < count by LANES:
        vf_store(workspace.batch_norms + p, vf_sqrt(vf_load(workspace.batch_norms + p)))
        nearest = init_nearest_two(search.pruning_radius_squared)
        for j in range(filter.centers.k):
            update_nearest_two(
                &nearest, vf_load(workspace.approximate_distances + j * BATCH_ROWS + p), j,
                excluded_labels + p if excluded_labels else NULL,
            )
        search.nearest[p // LANES] = nearest


cdef void search_quantized_rows(
    const DistanceFilter* filter, Py_ssize_t start, const QuantizedVectors* quantized,
    const int32_t* rows, Py_ssize_t count, const int32_t* excluded_labels, BatchSearch* search,
    Workspace* workspace,
) noexcept nogil:
    """Search by the approximate squared distances of tile_distances.pxi.

    `workspace.batch_norms` receives the rows' squared norms.
    """
    cdef Py_ssize_t p, c, j, tile, k = filter.centers.k
    cdef float* distances = workspace.approximate_distances
    cdef TileJob job = TileJob(
        filter, 0, start, quantized[0], rows, count, NULL, distances, TILE, NULL
    )
    cdef vf[4] squared
    cdef NearestTwoVector nearest

    gather_values(quantized.squared_norm, rows, count, workspace.batch_norms)
    for p in range(BATCH_VECTORS):
        search.nearest[p] = init_nearest_two(search.pruning_radius_squared)
    for tile in range(ceil_div(k, TILE)):
        job.tile = tile
        dispatch_tile_job(&job)
        for p from 0 <= p < count by LANES:
            nearest = search.nearest[p // LANES]
            for j in range(tile * TILE, min((tile + 1) * TILE, k), 4):
                vf_load_columns(distances + p * TILE + j - tile * TILE, TILE, squared)
                for c in range(4):
                    update_nearest_two(
                        &nearest, vf_max(squared[c], vf_set(0)), <int32_t>min(j + c, k - 1),
                        excluded_labels + p if excluded_labels else NULL,
                    )
            search.nearest[p // LANES] = nearest


cdef inline void add_rounding_margins(
    const DistanceFilter* filter, const QuantizedVectors* quantized, const int32_t* rows,
    Py_ssize_t count, BatchSearch* search, Workspace* workspace,
) noexcept nogil:
    """Raise each `best` of `search_quantized_rows` to an upper bound, and set `batch_norms`.

    The approximate squared distances of float32 vectors are lower bounds.
    """
    cdef Py_ssize_t p
    cdef int32_t[LANES] labels
    cdef NearestTwoVector* nearest
    cdef vf squared_norms
    gather_values(quantized.error, rows, count, workspace.batch_errors)
    for p from 0 <= p < count by LANES:
        nearest = search.nearest + p // LANES
        vi_store(labels, nearest.label)
        squared_norms = vf_add(
            vf_load(workspace.batch_norms + p),
            vf_lookup(filter.quantized.squared_norm, filter.centers.k, labels),
        )
        nearest.best = vf_fma(squared_norms, vf_set(filter.rounding_margin), nearest.best)
        vf_store(workspace.batch_norms + p, vf_add(
            vf_sqrt(vf_load(workspace.batch_norms + p)), vf_load(workspace.batch_errors + p)
        ))
