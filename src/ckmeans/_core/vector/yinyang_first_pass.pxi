# The first pass of the Yinyang filter, which has no labels or bounds to start from. The smallest
# approximate distances give provisional labels and lower bounds, which yinyang.pxi then refines.


cdef void init_batch_bounds(
    Assignment* assignment, YinyangBlock* block, const DistanceFilter* filter,
    const QuantizedVectors* quantized, Py_ssize_t first, Py_ssize_t first_tile,
    Py_ssize_t stop_tile, Workspace* workspace,
) noexcept nogil:
    """Compare the batch of rows from `first` on with a range of tiles of `filter`."""
    cdef Py_ssize_t tile, p, r, count = min(<Py_ssize_t>BATCH_ROWS, block.count - first)
    cdef QuantizedVectors batch = slice_quantized(quantized, first, filter.row_bytes)
    cdef const int32_t* excluded = workspace.assigned_slot if assignment.excluded_labels else NULL
    cdef bint is_transposed = not (excluded or filter.data.indices or filter.axes)
    cdef float* minima = workspace.batch_lower
    cdef float* lower
    cdef vf tile_minimum, minimum
    cdef vi best_tile

    if is_transposed:
        transpose_quantized_rows(filter, &batch, count, workspace.panel)
    for tile in range(first_tile, stop_tile):
        if not is_transposed:
            compute_batch_distances(
                filter, tile, block.start, quantized, workspace.active_rows + first, count,
                excluded, workspace,
            )
        elif filter.kind == YINYANG_INT8:
            filter.data.kernels.compute_int8_minima(
                filter, tile, &batch, count, workspace.panel, minima
            )
        else:
            compute_float32_minima(filter, tile, &batch, count, workspace.panel, minima)
        for p from 0 <= p < count by LANES:
            r = first + p
            tile_minimum = vf_max(vf_load(minima + p), vf_set(0))
            minimum = vf_load(workspace.min_lower + r)
            best_tile = vi_select_less(
                tile_minimum, minimum, vi_set(tile), vi_load(workspace.assigned_tile + r)
            )
            vi_store(workspace.assigned_tile + r, best_tile)
            vf_store(workspace.min_lower + r, vf_min(tile_minimum, minimum))
        compute_batch_lower_bounds(filter, tile, batch.error, count, workspace)
        lower = get_group_bounds(assignment, block, tile * TILE) + first
        for p from 0 <= p < count by LANES:
            vf_store(lower + p, vf_min(vf_load(lower + p), vf_load(minima + p)))


cdef void init_yinyang_bounds(
    Assignment* assignment, YinyangBlock* block, Workspace* workspace
) noexcept nogil:
    """Compare every row with every tile: set the lower bounds, and each row's `assigned_tile`.

    A projection filter does this in place of the full distances.
    """
    cdef DistanceFilter* filter = &assignment.filter
    cdef const QuantizedVectors* quantized = &block.quantized
    cdef Py_ssize_t r

    # Until a row has a label, `assigned_slot` holds the slot that it may not take.
    for r in range(block.count):
        workspace.assigned_slot[r] = (
            filter.center_to_slot[assignment.excluded_labels[block.start + r]]
            if assignment.excluded_labels else -1
        )
    for r in range(block.group_stride):
        workspace.min_lower[r], workspace.assigned_tile[r], block.upper[r] = INFINITY, 0, INFINITY
    if filter.has_boxes:
        for r in range(block.count):
            workspace.best_lower[r] = MAX_CENTER_NORM
        init_bounds_from_boxes(assignment, block, workspace)
        return
    for r in range(assignment.group_count * block.group_stride):
        block.lower[r] = MAX_CENTER_NORM

    if filter.tile_count == 1:
        return
    if filter.projection:
        filter, quantized = &filter.projection.filter, &workspace.projected
        workspace.projected_tile_count += block.count * filter.tile_count
    else:
        workspace.evaluated_tile_count += block.count * filter.tile_count
    # The tiles of sparse rows are large, so each serves the whole block while it is in cache.
    cdef Py_ssize_t tile, step = 1 if filter.data.indices else filter.tile_count
    for tile from 0 <= tile < filter.tile_count by step:
        for r from 0 <= r < block.count by BATCH_ROWS:
            init_batch_bounds(assignment, block, filter, quantized, r, tile, tile + step, workspace)


cdef void estimate_center_tile(
    Assignment* assignment, YinyangBlock* block, Py_ssize_t tile, const int32_t* rows,
    Py_ssize_t count, Workspace* workspace,
) noexcept nogil:
    """Make `tile` the `assigned_tile` of those `rows` for which it is approximately the nearest.

    The k-d tree often misses that tile, and each correction by exact refinement is slow. So a first
    search with this function refines nothing, and prunes by estimates in `block.upper`. The lower
    bounds stay valid for every other tile; `workspace.best_lower` has that of the assigned one.
    """
    cdef DistanceFilter* filter = &assignment.filter
    cdef float* lower = get_group_bounds(assignment, block, tile * TILE)
    cdef float* minima = workspace.batch_norms
    cdef float* previous_lower
    cdef Py_ssize_t p, r, batch_size

    while count > 0:
        batch_size = min(<Py_ssize_t>BATCH_ROWS, count)
        gather_values(block.quantized.error, rows, batch_size, workspace.batch_errors)
        compute_batch_distances(
            filter, tile, block.start, &block.quantized, rows, batch_size, NULL, workspace
        )
        for p from 0 <= p < batch_size by LANES:
            vf_store(minima + p, vf_sqrt(vf_max(vf_load(workspace.batch_lower + p), vf_set(0))))
        compute_batch_lower_bounds(filter, tile, workspace.batch_errors, batch_size, workspace)
        for p in range(batch_size):
            r = rows[p]
            if not minima[p] < block.upper[r]:
                lower[r] = (
                    workspace.batch_lower[p] if assignment.tiles_per_group == 1
                    else min(lower[r], workspace.batch_lower[p])
                )
                continue
            previous_lower = get_group_bounds(assignment, block, workspace.assigned_tile[r] * TILE)
            previous_lower[r] = min(previous_lower[r], workspace.best_lower[r])
            if assignment.tiles_per_group == 1:
                lower[r] = MAX_CENTER_NORM
            block.upper[r], workspace.best_lower[r] = minima[p], workspace.batch_lower[p]
            workspace.assigned_tile[r] = <int32_t>tile
        rows += batch_size
        count -= batch_size


cdef inline int32_t find_minimum_lane(const vf* distances, float minimum) noexcept nogil:
    """Return the first lane of a tile whose distance does not exceed `minimum`."""
    cdef vf threshold = vf_set(minimum)
    return count_trailing_zeros(
        ~(vf_less(threshold, distances[0]) | <uint64_t>vf_less(threshold, distances[1]) << LANES)
    )


cdef inline void assign_provisional_labels(
    Assignment* assignment, YinyangBlock* block, Py_ssize_t tile, const int32_t* rows,
    Py_ssize_t count, Workspace* workspace,
) noexcept nogil:
    """Assign each of `rows` to the center of `tile` with its smallest approximate distance.

    `workspace.batch_lower` then holds the minimum over the tile's other centers.
    """
    cdef Py_ssize_t first, p, r
    cdef vf[4] other_minima
    cdef vf[2] distances
    cdef int32_t slot

    for first in range(0, count, 4):
        for p in range(4):
            r = rows[min(first + p, count - 1)]
            load_tile(workspace.approximate_distances + (first + p) * TILE, distances)
            if assignment.excluded_labels:
                exclude_slot(
                    distances,
                    assignment.filter.center_to_slot[assignment.excluded_labels[block.start + r]],
                    tile,
                )
            slot = <int32_t>tile * TILE + find_minimum_lane(
                distances, workspace.batch_lower[first + p]
            )
            exclude_slot(distances, slot, tile)
            other_minima[p] = vf_min(distances[0], distances[1])
            if first + p < count:
                # Padding is nearest only if the centers are out of range. Then any provisional
                # label is valid: take slot 0, or slot 1 if slot 0 is excluded.
                workspace.assigned_slot[r] = (
                    slot if slot < assignment.filter.centers.k else workspace.assigned_slot[r] == 0
                )
                assignment.labels[block.start + r] = (
                    assignment.filter.slot_to_center[workspace.assigned_slot[r]]
                )
        vf_store_minima(workspace.batch_lower + first, other_minima)
