# One pass of greedy k-means++ (Arthur and Vassilvitskii 2007) over a block of rows. The potential
# is the weighted sum of the rows' squared distances to their nearest centers. A pass either
#   - computes each candidate's reduction of the potential, if `reduction_scale` is not 0, or
#   - adds all the candidates as centers, and updates `min_squared_distances`.
#
# The first only ranks the candidates, so estimates suffice. The second is computed in float64,
# or estimated too if the job allows that and the errors are small.


cdef inline void evaluate_exact_candidate(
    CandidateEvaluation* job, Py_ssize_t i, Py_ssize_t j, Workspace* workspace
) noexcept nogil:
    """Process row i and candidate j in float64."""
    cdef const Dataset* data = job.filter.data
    cdef double squared = compute_row_distance(data, i, &job.filter.centers, j)
    cdef double reduction = max(job.min_squared_distances[i] - squared, 0.0)
    workspace.false_positive_count += reduction == 0
    if job.reduction_scale:
        workspace.potential_reductions[j] += <int64_t>(
            get_weight(data, i) * reduction * job.reduction_scale
        )
    else:
        job.min_squared_distances[i] = min(job.min_squared_distances[i], squared)
        job.upper[i] = to_upper_bound(data, job.min_squared_distances[i])


cdef float transpose_rows(const Dataset* data, float* panels) noexcept nogil:
    """Write all rows to `panels` as normalized tiles, padded to whole batches.

    Return the largest L1 norm, or NaN if a row is out of range.
    """
    cdef int32_t[LANES] rows
    cdef Py_ssize_t first, p
    cdef float* panel
    cdef vf norms, max_norms = vf_set(0)
    for first from 0 <= first < round_up(data.n, BATCH_ROWS) by LANES:
        for p in range(LANES):
            rows[p] = <int32_t>min(first + p, data.n - 1)
        panel = panels + (first & -TILE) * data.d + (first & LANES)
        if data.narrow_format:
            norms = transpose_narrow_rows(data, 0, rows, 0, panel)
        elif data.is_float32:
            norms = transpose_points(
                ABSOLUTE_DIFFERENCE, <const float*>data.values, rows, data, 0, panel
            )
        else:
            norms = transpose_points(
                ABSOLUTE_DIFFERENCE, <const double*>data.values, rows, data, 0, panel
            )
        if vf_less(norms, vf_set(MAX_ROW_NORM)) != mask_low_bits(LANES):
            return NAN
        max_norms = vf_max(max_norms, norms)
    return vf_reduce_max(max_norms)


cdef inline void evaluate_four_candidates(
    CandidateEvaluation* job, bint is_ranking, Py_ssize_t first, Py_ssize_t first_candidate,
    Workspace* workspace,
) noexcept nogil:
    """Process the batch of transposed rows at `first` and up to four candidates."""
    cdef const Dataset* data = job.filter.data
    cdef Py_ssize_t c, i, r, tile_start, d = data.d, count = job.filter.centers.k - first_candidate
    cdef const void* points[4]
    cdef vf[8] squared
    cdef vf[4] reductions
    cdef float[4] totals
    cdef uint64_t[4] active  # a bit for each row that may be nearer to the candidate
    cdef vf min_squared
    cdef double exact

    for c in range(4):
        i = job.candidates[first_candidate + min(c, count - 1)]
        points[c], reductions[c], active[c] = job.panels + (i & -TILE) * (d - 1) + i, vf_set(0), 0
    for tile_start from 0 <= tile_start < BATCH_ROWS by TILE:
        accumulate_dense_tile(
            SQUARED_DIFFERENCE, job.panels + (first + tile_start) * d, points, TILE, d, squared
        )
        for i in range(8):
            c, r = i // 2, tile_start + i % 2 * LANES
            min_squared = vf_load(job.min_squared_distances32 + first + r)
            if is_ranking:
                reductions[c] = vf_fma(
                    vf_max(vf_sub(min_squared, squared[i]), vf_set(0)),
                    vf_load(job.sample_weight32 + first + r), reductions[c],
                )
            else:
                # The relative and the absolute margin together cover the float32 rounding errors.
                min_squared = vf_fma(min_squared, vf_set(1.04), vf_set(job.rounding_margin))
                active[c] |= <uint64_t>vf_less(squared[i], min_squared) << r
    if is_ranking:
        vf_store_sums(totals, reductions)
    for c in range(min(4, count)):
        if is_ranking:
            workspace.potential_reductions[first_candidate + c] += <int64_t>(
                totals[c] * job.normalized_reduction_scale
            )
        active[c] &= mask_low_bits(data.n - first)
        while not is_ranking and active[c]:
            i = first + count_trailing_zeros(active[c])
            active[c] &= active[c] - 1
            exact = compute_row_distance(data, i, &job.filter.centers, first_candidate + c)
            job.min_squared_distances[i] = min(job.min_squared_distances[i], exact)
            job.min_squared_distances32[i] = <float>(
                job.min_squared_distances[i] * data.scale * data.scale
            )


cdef inline bint is_estimate_accurate(
    const DistanceFilter* filter, Py_ssize_t tile, const QuantizedVectors* quantized, Py_ssize_t p,
    float distance,
) noexcept nogil:
    """Whether row p's approximate distances to a tile have small errors, relative to `distance`."""
    # SEEDING_ROUNDING_FACTOR times the relative rounding error of an approximate squared distance.
    cdef float rounding_limit = (
        (filter.data.max_row_nnz + 12) * (2 * SEEDING_ROUNDING_FACTOR * UNIT_ROUNDOFF)
    )
    cdef float error = quantized.error[p] + filter.tile_bounds[tile].max_error
    return (
        SEEDING_ROUNDING_FACTOR * UNDERFLOW_MARGIN < distance < MAX_ROW_NORM
        and SEEDING_QUANTIZATION_FACTOR * error < distance
        and rounding_limit * quantized.squared_norm[p] < distance * distance
    )


cdef inline uint64_t estimate_min_distances(
    CandidateEvaluation* job, Py_ssize_t tile, Py_ssize_t first, const QuantizedVectors* quantized,
    uint64_t active, Workspace* workspace,
) noexcept nogil:
    """As `estimate_reductions`, but add the tile's candidates as centers."""
    cdef double inverse_scale = 1 / job.filter.data.scale
    cdef vf[2] distances
    cdef uint64_t skipped = 0
    cdef Py_ssize_t p
    cdef float distance
    while active:
        p = count_trailing_zeros(active)
        active &= active - 1
        load_tile(workspace.approximate_distances + p * TILE, distances)
        distance = sqrtf(max(vf_reduce_min(vf_min(distances[0], distances[1])), <float>0))
        if not is_estimate_accurate(&job.filter, tile, quantized, p, distance):
            skipped |= <uint64_t>1 << p
        elif distance < job.upper[first + p]:
            job.upper[first + p] = distance
            job.min_squared_distances[first + p] = (distance * inverse_scale) ** 2
    return skipped


cdef inline uint64_t estimate_reductions(
    CandidateEvaluation* job, Py_ssize_t tile, Py_ssize_t first, const QuantizedVectors* quantized,
    uint64_t active, Workspace* workspace,
) noexcept nogil:
    """Add the potential reductions of a tile's candidates, from approximate squared distances.

    `quantized` and the mask `active` describe the batch that starts at row `first`. Return the mask
    of the rows that were skipped because their approximate distances are too inaccurate.
    """
    cdef const Dataset* data = job.filter.data
    cdef float upper
    cdef float[MAX_TILE_WIDTH] totals
    cdef vf[2] reductions, distances
    cdef uint64_t skipped = 0
    cdef Py_ssize_t p, half

    reductions[0] = reductions[1] = vf_set(0)
    while active:
        p = count_trailing_zeros(active)
        active &= active - 1
        upper = job.upper[first + p]
        if not is_estimate_accurate(&job.filter, tile, quantized, p, upper):
            skipped |= <uint64_t>1 << p
            continue
        load_tile(workspace.approximate_distances + p * TILE, distances)
        for half in range(2):
            reductions[half] = vf_fma(
                vf_max(vf_sub(vf_set(upper * upper), distances[half]), vf_set(0)),
                vf_set(<float>get_weight(data, first + p)), reductions[half],
            )
    for half in range(2):
        vf_store(totals + half * LANES, reductions[half])
    for p in range(TILE):
        workspace.potential_reductions[tile * TILE + p] += <int64_t>(
            totals[p] * job.normalized_reduction_scale
        )
    return skipped


cdef inline void compare_rows_with_candidates(
    CandidateEvaluation* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
) noexcept nogil:
    """Process every (row, candidate) pair: on transposed rows, in float64, or with the filter."""
    cdef DistanceFilter* filter = &job.filter
    cdef Py_ssize_t tile, first, p, r, batch_size, count = stop - start
    cdef const float* upper = job.upper + start
    cdef uint64_t active, lanes
    cdef vf[2] distances
    cdef QuantizedVectors batch

    if job.panels:
        for first from start <= first < stop by BATCH_ROWS:
            for p in range(0, filter.centers.k, 4):
                if job.reduction_scale:
                    evaluate_four_candidates(job, True, first, p, workspace)
                else:
                    evaluate_four_candidates(job, False, first, p, workspace)
        return
    # For most sparse rows a single candidate ties with the existing centers, which a filter cannot
    # prune, and on the other rows it saves little.
    if filter.kind == NO_FILTER or (filter.data.indices and filter.centers.k == 1):
        for r in range(start, stop):
            for p in range(filter.centers.k):
                evaluate_exact_candidate(job, r, p, workspace)
        return

    cdef QuantizedVectors quantized = ensure_block_quantized(
        filter, start, workspace.active_rows, list_all_rows(count, workspace.active_rows), workspace
    )
    for tile in range(ceil_div(filter.centers.k, TILE)):
        workspace.evaluated_tile_count += count
        for first from 0 <= first < count by BATCH_ROWS:
            batch_size = min(<Py_ssize_t>BATCH_ROWS, count - first)
            compute_batch_distances(
                filter, tile, start, &quantized, workspace.active_rows + first, batch_size, NULL,
                workspace,
            )
            compute_batch_lower_bounds(filter, tile, quantized.error + first, batch_size, workspace)
            active = mask_active_rows(upper + first, workspace.batch_lower, batch_size)
            batch = slice_quantized(&quantized, first, 0)
            if active and job.reduction_scale:
                active = estimate_reductions(job, tile, start + first, &batch, active, workspace)
            elif not job.is_exact:
                active = estimate_min_distances(job, tile, start + first, &batch, active, workspace)
            while active:
                p = count_trailing_zeros(active)
                active &= active - 1
                r = first + p
                load_tile(workspace.approximate_distances + p * TILE, distances)
                lanes = extract_candidates(filter, tile, distances, upper[r], quantized.error[r])
                while lanes:
                    evaluate_exact_candidate(
                        job, start + r, tile * TILE + count_trailing_zeros(lanes), workspace
                    )
                    lanes &= lanes - 1


cdef void evaluate_candidates(
    CandidateEvaluation* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
) noexcept nogil:
    """Run the pass on rows `start` to `stop`. If it adds centers, update `batch_potentials`."""
    cdef const Dataset* data = job.filter.data
    cdef Py_ssize_t i, p, first, end
    cdef double[4] totals  # separate accumulators, to hide the latency of the additions
    cdef bint all_in_range = True
    compare_rows_with_candidates(job, start, stop, workspace)
    for first from start <= first < (start if job.reduction_scale else stop) by BATCH_ROWS:
        totals, end = [0, 0, 0, 0], min(first + BATCH_ROWS, stop)
        for i in range(first, end, 4):
            for p in range(4):
                if i + p < end:
                    totals[p] += get_weight(data, i + p) * job.min_squared_distances[i + p]
                    all_in_range &= is_in_range(job.min_squared_distances[i + p])
        job.batch_potentials[first // BATCH_ROWS] = (
            (totals[0] + totals[1]) + (totals[2] + totals[3])
        )
    if not all_in_range:
        job.filter.out_of_range = True
