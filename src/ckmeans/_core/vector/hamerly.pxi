# The Hamerly filter (Hamerly 2010), for few columns or few centers. Approximate assignment also
# uses it, without exact refinement.
#
# Each row has one bound, stored in `assignment.upper`:
#     margin <= its distance to any other center - its distance to its assigned center.
# A row keeps its label while its margin is positive.


cdef Py_ssize_t update_hamerly_margins(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t count, int32_t* rows
) noexcept nogil:
    """Decrease the margins by the centers' shifts, and list in `rows` those no longer positive."""
    cdef float* margins = assignment.upper + start
    cdef const int32_t* labels = assignment.labels + start
    cdef const float* decrements = assignment.bound_decrement
    cdef Py_ssize_t base, r, active_count = 0, k = assignment.filter.centers.k
    cdef uint64_t pruned
    cdef vf margin

    for base from 0 <= base < count by BATCH_ROWS:
        pruned = 0
        # The rows after the last whole vector are always active.
        for r from base <= r < min(base + BATCH_ROWS, count & -LANES) by LANES:
            margin = vf_lookup(decrements, k, labels + r)
            margin = vf_sub(vf_mul(vf_load(margins + r), vf_set(ROUND_DOWN)), margin)
            vf_store(margins + r, margin)
            pruned |= <uint64_t>vf_less(vf_set(0), margin) << (r - base)
        active_count = append_bit_indices(
            ~pruned & mask_low_bits(count - base), base, rows, active_count
        )
    pad_row_list(rows, active_count)
    return active_count


cdef void assign_hamerly_batch(
    Assignment* assignment, Py_ssize_t start, const QuantizedVectors* quantized,
    const int32_t* rows, Py_ssize_t count, bint use_box, int32_t* labels, float* margins,
    Workspace* workspace,
) noexcept nogil:
    """Compute the `labels` and `margins` of up to BATCH_ROWS `rows` of the block at `start`."""
    cdef DistanceFilter* filter = &assignment.filter
    cdef const Dataset* data = filter.data
    cdef const int32_t* excluded = workspace.assigned_slot if assignment.excluded_labels else NULL
    cdef Py_ssize_t p
    cdef BatchSearch search

    search.candidates, search.candidate_count = filter.slot_to_center, filter.centers.k
    search.pruning_radius_squared = MAX_CENTER_NORM * MAX_CENTER_NORM / 16
    if excluded:
        for p in range(round_up(count, TILE)):
            workspace.assigned_slot[p] = assignment.excluded_labels[start + rows[p]]
    cdef Py_ssize_t term_count = data.d
    if quantized:
        term_count = 0
        search_quantized_rows(filter, start, quantized, rows, count, excluded, &search, workspace)
        add_rounding_margins(filter, quantized, rows, count, &search, workspace)
    elif filter.row_major:
        term_count = data.d // LANES + 8
        search_row_major_rows(filter, start, rows, count, excluded, &search, workspace)
    else:
        search_transposed_rows(filter, start, rows, count, use_box, excluded, &search, workspace)

    # The error of a distance is one rounding per term, plus the rounding errors of normalizing both
    # points. The center's norm is at most the row's norm plus that distance.
    cdef float relative_error = (term_count + 16) * UNIT_ROUNDOFF
    cdef uint64_t proven = 0
    cdef vf norms, upper, lower, margin
    for p from 0 <= p < count by LANES:
        vi_store(labels + p, search.nearest[p // LANES].label)
        norms = vf_load(workspace.batch_norms + p)
        upper = vf_mul(vf_sqrt(search.nearest[p // LANES].best), vf_set(1 + relative_error))
        lower = vf_mul(vf_sqrt(search.nearest[p // LANES].second), vf_set(1 - relative_error))
        margin = vf_sub(
            vf_sub(lower, upper),
            vf_fma(norms, vf_set(8 * UNIT_ROUNDOFF), vf_set(2 * UNDERFLOW_MARGIN)),
        )
        vf_store(margins + p, margin)
        proven |= <uint64_t>(
            vf_less(vf_set(0), margin) & vf_less(vf_add(norms, upper), vf_set(MAX_ROW_NORM))
        ) << p

    # Exact refinement: among the candidates, then among all centers if one that the bounding box
    # pruned could still be the nearest.
    cdef uint64_t unproven = (
        0 if quantized and assignment.is_approximate else ~proven & mask_low_bits(count)
    )
    cdef NearestTwo nearest
    cdef float pruned_lower  # <= the distance to any center that was not searched
    while unproven and not filter.out_of_range:
        p = count_trailing_zeros(unproven)
        unproven &= unproven - 1
        pruned_lower = (
            sqrtf(search.pruning_radius_squared) * (1 - relative_error)
            - workspace.batch_norms[p] * (8 * UNIT_ROUNDOFF) - UNDERFLOW_MARGIN
        )
        nearest = find_nearest_exact(
            assignment, start + rows[p], search.candidates, search.candidate_count
        )
        if not use_box:
            pruned_lower = INFINITY
        elif not (
            workspace.batch_norms[p] < MAX_ROW_NORM
            and to_upper_bound(data, nearest.best) < pruned_lower
        ):
            nearest = find_nearest_exact(
                assignment, start + rows[p], filter.slot_to_center, filter.centers.k
            )
            pruned_lower = INFINITY
        labels[p] = nearest.label
        check_range(filter, nearest.best)
        margins[p] = (
            min(to_lower_bound(data, nearest.second), pruned_lower)
            - to_upper_bound(data, nearest.best)
        ) * ROUND_DOWN


cdef Py_ssize_t assign_with_hamerly(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t count, Workspace* workspace
) noexcept nogil:
    """Assign the active rows of one block, and return the number of changed labels."""
    cdef const Dataset* data = assignment.filter.data
    cdef Py_ssize_t k = assignment.filter.centers.k
    cdef bint use_quantized = assignment.filter.kind != HAMERLY or data.indices != NULL
    cdef bint use_box = (
        data.d <= BOX_MAX_COLUMNS and k >= BOX_MIN_CENTERS
        and not (use_quantized or assignment.excluded_labels)
    )
    cdef QuantizedVectors quantized
    cdef int32_t* rows = workspace.active_rows
    cdef int32_t[BATCH_ROWS] labels
    cdef float[BATCH_ROWS] margins
    cdef Py_ssize_t p, batch_size, first, change_count = 0
    cdef Py_ssize_t active_count = (
        list_all_rows(count, rows) if assignment.is_first_pass
        else update_hamerly_margins(assignment, start, count, rows)
    )

    if use_quantized:
        quantized = ensure_block_quantized(&assignment.filter, start, rows, active_count, workspace)
    workspace.evaluated_tile_count += active_count * assignment.filter.tile_count
    for first from 0 <= first < active_count by BATCH_ROWS:
        batch_size = min(<Py_ssize_t>BATCH_ROWS, active_count - first)
        assign_hamerly_batch(
            assignment, start, &quantized if use_quantized else NULL, rows + first, batch_size,
            use_box, labels, margins, workspace,
        )
        if assignment.filter.out_of_range:
            return 0
        if assignment.upper:
            for p in range(batch_size):
                assignment.upper[start + rows[first + p]] = margins[p]
        if assignment.is_first_pass:
            memcpy(assignment.labels + start + first, labels, batch_size * sizeof(int32_t))
        else:
            for p in range(batch_size):
                change_count = set_label(
                    assignment, start, rows[first + p], labels[p], change_count, workspace
                )
    return change_count
