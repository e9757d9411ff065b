# Mini-batch k-means (Sculley 2010) on int8 rows alone. There is no exact refinement: a row is
# assigned to the center with its smallest approximate squared distance.
#
# A full search leaves each row a candidate list: for each residue modulo CANDIDATE_COUNT, the
# nearest center whose index has that residue. A candidate search evaluates only those centers.
#
# With many centers, a "full" search visits only the tiles near the row's own, as in k²-means
# (Agustsson, Timofte and Van Gool 2016).


cdef inline Py_ssize_t get_ordered_row(const MiniBatchJob* job, Py_ssize_t i) noexcept nogil:
    i = min(i, job.filter.data.n - 1)
    return job.row_order[i] if job.row_order else i


cdef void quantize_minibatches(
    MiniBatchJob* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
) noexcept nogil:
    """Fill positions `start` to `stop` of every mini-batch, from consecutive rows of the data."""
    cdef const DistanceFilter* filter = &job.filter
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t[4] rows
    cdef int32_t[4] out_indices
    cdef Py_ssize_t i, position, minibatch, pending = 0
    for position in range(start, stop):
        minibatch = job.rotations[position]
        for i in range(position * job.minibatch_count, (position + 1) * job.minibatch_count):
            rows[pending], out_indices[pending] = (
                get_ordered_row(job, i), <int32_t>(minibatch * job.minibatch_rows + position)
            )
            job.sample_weight[out_indices[pending]] = (
                <float>get_weight(data, rows[pending]) if i < data.n else 0
            )
            if job.row_tiles:
                job.home_tiles[out_indices[pending]] = job.row_tiles[rows[pending]]
            prefetch_row(data, get_ordered_row(job, i + MINIBATCH_QUANTIZE_PREFETCH_ROWS))
            minibatch = minibatch + 1 if minibatch + 1 < job.minibatch_count else 0
            pending = (pending + 1) & 3
            if pending == 0:
                quantize_int8_rows(filter, rows, &job.quantized, out_indices, workspace)


cdef inline Py_ssize_t get_prefetch_distance(const MiniBatchJob* job) noexcept nogil:
    return (
        <Py_ssize_t>MAX_PREFETCH_ROWS if job.filter.row_bytes <= MINIBATCH_LONG_ROW_BYTES
        else <Py_ssize_t>MINIBATCH_LONG_ROW_PREFETCH_ROWS
    )


cdef inline void prefetch_quantized_row(const MiniBatchJob* job, Py_ssize_t r) noexcept nogil:
    cdef Py_ssize_t size = job.filter.row_bytes
    prefetch_bytes(job.quantized.values + r * size, size, size)


cdef inline void load_terms(const DistanceTerms* terms, bint has_axes, vf* out) noexcept nogil:
    """Load LANES centers' terms, as a vector for each field."""
    vf_load_columns(<const float*>terms, 8, out)
    if has_axes:
        vf_load_columns(<const float*>terms + 4, 8, out + 4)


cdef inline vf convert_products_to_distances(
    vf products, const vf* terms, const QuantizedVectors* rows, Py_ssize_t r
) noexcept nogil:
    """Return approximate squared distances from row r, given the result of `load_terms`."""
    cdef Py_ssize_t axis
    cdef vf sum = vf_fma(terms[2], vf_set(rows.squared_norm[r]), terms[1])
    if rows.coordinates:
        for axis in range(LEADING_AXIS_COUNT):
            sum = vf_fma(
                terms[4 + axis], vf_set(rows.coordinates[r * COORDINATE_COUNT + axis]), sum
            )
    return vf_fma(vf_mul(products, vf_set(rows.quantization_scale[r])), terms[0], sum)


cdef void update_candidate_lists(
    const MiniBatchJob* job, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t count,
    float* candidate_distances, int32_t* entries,
) noexcept nogil:
    """Merge the centers of `tile` into the candidate lists `entries` of `count` rows."""
    cdef const DistanceFilter* filter = &job.filter
    cdef const int32_t* packed = <const int32_t*>(
        filter.quantized.values + tile * filter.tile_bytes
    )
    cdef Py_ssize_t first, p, half, slot, offset, row_bytes = filter.row_bytes
    cdef QuantizedVectors quantized = slice_quantized(&job.quantized, start, row_bytes)
    cdef const void* points[8]
    cdef vf[16] products
    cdef vf[16] terms
    cdef vf[2] distances
    cdef vf best
    cdef vi entry

    for half in range(2):
        load_terms(job.terms + tile * TILE + half * LANES, filter.axes != NULL, terms + 8 * half)
    for first from 0 <= first < count by INT8_KERNEL_ROWS:
        for p in range(INT8_KERNEL_ROWS):
            points[p] = quantized.values + (first + p) * row_bytes
        multiply_int8_tile(
            False, is_single_span(MAX_INT8_FEATURES), packed, points, INT8_KERNEL_ROWS, 2,
            filter.data.d, products,
        )
        for p in range(INT8_KERNEL_ROWS):
            for half in range(2):
                distances[half] = convert_products_to_distances(
                    products[2 * p + half], terms + 8 * half, &quantized, first + p
                )
            # If one vector holds a whole list, it stays in registers for both halves.
            for half in range(2):
                slot = tile * TILE + half * LANES
                offset = (first + p) * CANDIDATE_COUNT + (slot & (CANDIDATE_COUNT - LANES))
                if half == 0 or LANES < CANDIDATE_COUNT:
                    best, entry = vf_load(candidate_distances + offset), vi_load(entries + offset)
                entry = vi_select_less(
                    distances[half], best, vi_set(<size_t>slot // CANDIDATE_COUNT), entry
                )
                best = vf_min_nonnegative(distances[half], best)
                if half == 1 or LANES < CANDIDATE_COUNT:
                    vi_store(entries + offset, entry)
                    vf_store(candidate_distances + offset, best)


cdef inline void multiply_candidates(
    const MiniBatchJob* job, Py_ssize_t r, float* out, DistanceTerms* terms
) noexcept nogil:
    """Write the dot products of row r with its candidates to `out`, and gather their `terms`."""
    cdef const char* row = job.quantized.values + r * job.filter.row_bytes
    cdef const char* centers[8]
    cdef vi[8] sums
    cdef vf[8] products
    cdef vi value
    cdef Py_ssize_t p, j, first

    for first from 0 <= first < CANDIDATE_COUNT by 8:
        for p in range(8):
            j = (
                job.candidate_lists[r * CANDIDATE_COUNT + first + p] * <Py_ssize_t>CANDIDATE_COUNT
                + first + p
            )
            terms[first + p] = job.terms[j]
            centers[p], sums[p] = job.quantized_centers + j * job.center_bytes, vi_set(0)
        # The centers are padded with zeros, so the bytes that follow the row have no effect.
        for j from 0 <= j < job.center_bytes by 4 * LANES:
            value = vi_load(row + j)
            for p in range(8):
                sums[p] = dot_add_int32(sums[p], value, vi_load(centers[p] + j))
        for p in range(8):
            products[p] = vf_from_ints(sums[p])
        vf_store_sums(out + first, products)
        vf_store_sums(out + first + 4, products + 4)


cdef void search_candidate_lists(
    const MiniBatchJob* job, Py_ssize_t start, Py_ssize_t count, float* candidate_distances,
    Workspace* workspace,
) noexcept nogil:
    """Set the `candidate_distances` of `count` rows, for their existing candidate lists."""
    cdef DistanceTerms* gathered_terms = <DistanceTerms*>workspace.local_changes
    cdef QuantizedVectors quantized = job.quantized
    cdef vf[8] terms
    cdef Py_ssize_t p, r
    for r in range(count):
        prefetch_quantized_row(job, start + r + get_prefetch_distance(job))
        prefetch(job.candidate_lists + (start + r + MAX_PREFETCH_ROWS) * CANDIDATE_COUNT)
        multiply_candidates(
            job, start + r, candidate_distances + r * CANDIDATE_COUNT,
            gathered_terms + r * CANDIDATE_COUNT,
        )
    for p from 0 <= p < count * CANDIDATE_COUNT by LANES:
        r = start + <size_t>p // CANDIDATE_COUNT
        load_terms(gathered_terms + p, quantized.coordinates != NULL, terms)
        vf_store(candidate_distances + p, convert_products_to_distances(
            vf_sub(vf_load(candidate_distances + p), terms[3]), terms, &quantized, r
        ))


cdef void search_neighbor_tiles(
    const MiniBatchJob* job, Py_ssize_t start, Py_ssize_t count, float* candidate_distances,
    int32_t* entries,
) noexcept nogil:
    """Call `update_candidate_lists` on each run of rows that share a home tile."""
    cdef Py_ssize_t p, tile, first, stop = 0
    while stop < count:
        first, tile = stop, job.home_tiles[start + stop]
        while stop < count and job.home_tiles[start + stop] == tile:
            stop += 1
        for p in range(tile * job.neighbor_count, (tile + 1) * job.neighbor_count):
            update_candidate_lists(
                job, job.neighbor_tiles[p], start + first, stop - first,
                candidate_distances + first * CANDIDATE_COUNT, entries + first * CANDIDATE_COUNT,
            )


cdef void search_tiles(
    MiniBatchJob* job, Py_ssize_t start, Py_ssize_t count, float* candidate_distances,
    Workspace* workspace,
) noexcept nogil:
    """Update the candidate lists of `count` rows, and set their `candidate_distances`."""
    cdef int32_t* entries = workspace.active_rows
    cdef uint16_t* lists = job.candidate_lists + start * CANDIDATE_COUNT
    cdef Py_ssize_t p, tile

    # A kernel call may run up to INT8_KERNEL_ROWS past the last row.
    for p in range((BATCH_ROWS + 8) * CANDIDATE_COUNT):
        candidate_distances[p], entries[p] = SENTINEL_DISTANCE, 0
    if job.keeps_candidates:
        search_candidate_lists(job, start, count, candidate_distances, workspace)
        for p in range(count * CANDIDATE_COUNT):
            entries[p] = lists[p]
    if job.neighbor_count:
        search_neighbor_tiles(job, start, count, candidate_distances, entries)
    for tile in range(0 if job.neighbor_count else job.filter.tile_count):
        for p in range(  # prefetch part of the next batch with each tile
            PREFETCH_ROWS_PER_TILE * tile,
            min(PREFETCH_ROWS_PER_TILE * tile + PREFETCH_ROWS_PER_TILE, <Py_ssize_t>BATCH_ROWS),
        ):
            prefetch_quantized_row(job, start + count + p)
        update_candidate_lists(job, tile, start, count, candidate_distances, entries)
    for p in range(count * CANDIDATE_COUNT):
        lists[p] = <uint16_t>entries[p]


cdef void assign_nearest_candidates(
    MiniBatchJob* job, Py_ssize_t start, Py_ssize_t count, const float* candidate_distances
) noexcept nogil:
    """Assign each of `count` rows to its nearest candidate, with a row in each lane."""
    cdef float[LANES] best_out, second_out
    cdef int32_t[LANES] residues
    cdef vf[4] distances
    cdef vf best, second
    cdef vi residue
    cdef Py_ssize_t first, p, c, r, label

    for first from 0 <= first < count by LANES:
        best = second = vf_set(SENTINEL_DISTANCE)
        residue = vi_set(0)
        for p in range(0, CANDIDATE_COUNT, 4):
            vf_load_columns(
                candidate_distances + first * CANDIDATE_COUNT + p, CANDIDATE_COUNT, distances
            )
            for c in range(4):
                residue = vi_select_less(distances[c], best, vi_set(p + c), residue)
                second = vf_min(second, vf_max(best, distances[c]))
                best = vf_min(best, distances[c])
        vf_store(best_out, best)
        vf_store(second_out, second)
        vi_store(residues, residue)
        for p in range(min(<Py_ssize_t>LANES, count - first)):
            r = start + first + p
            label = (
                job.candidate_lists[r * CANDIDATE_COUNT + residues[p]] * <Py_ssize_t>CANDIDATE_COUNT
                + residues[p]
            )
            job.labels[r - job.start] = <int32_t>min(label, job.filter.centers.k - 1)
            job.row_assignments[r - job.start] = RowAssignment(
                job.sample_weight[r], job.quantized.quantization_scale[r],
                max(best_out[p], <float>0), second_out[p],
            )


cdef void assign_minibatch(
    MiniBatchJob* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
) noexcept nogil:
    """Assign rows `start` to `stop`, which belong to the current mini-batch."""
    cdef Py_ssize_t count
    while start < stop:
        count = min(<Py_ssize_t>BATCH_ROWS, stop - start)
        if job.full_search:
            search_tiles(job, start, count, workspace.approximate_distances, workspace)
        else:
            search_candidate_lists(job, start, count, workspace.approximate_distances, workspace)
        assign_nearest_candidates(job, start, count, workspace.approximate_distances)
        start += count


cdef void update_minibatch_center(
    MiniBatchJob* job, Py_ssize_t j, Workspace* workspace
) noexcept nogil:
    """Update the running mean of center j, and its statistics, with its rows in the mini-batch.

    The previous center enters the mean with the weight `cluster_weights[j]`.
    """
    cdef const Dataset* data = job.filter.data
    cdef Py_ssize_t p, r, column, d = data.d, row_bytes = job.filter.row_bytes
    cdef double* center = job.filter.centers.values + j * d
    cdef float* sum = workspace.float_rows
    cdef const char* row
    cdef RowAssignment member
    cdef double added_weight = 0, cost = 0, utility = 0, squared_weights = 0, learning_rate
    cdef vf factor
    cdef Py_ssize_t axis, axis_count = LEADING_AXIS_COUNT if job.filter.axes else 0
    cdef float[LEADING_AXIS_COUNT] coordinate_sums = [0, 0, 0]

    memset(sum, 0, row_bytes * sizeof(float))
    for p in range(job.member_indptr[j], job.member_indptr[j + 1]):
        r = job.members[p + get_prefetch_distance(job)]
        prefetch(job.row_assignments + r)
        prefetch_quantized_row(job, job.start + r)
        r = job.members[p]
        member, row = job.row_assignments[r], job.quantized.values + (job.start + r) * row_bytes
        added_weight += member.weight
        squared_weights += <double>member.weight * member.weight
        cost += <double>member.weight * member.best
        utility += <double>member.weight * (member.second - member.best)
        for axis in range(axis_count):
            coordinate_sums[axis] += (
                member.weight * job.quantized.coordinates[(job.start + r) * COORDINATE_COUNT + axis]
            )
        factor = vf_set(member.weight * member.quantization_scale)
        for column from 0 <= column < row_bytes by LANES:
            vf_store(sum + column, vf_fma(
                vf_from_ints(vi_add(vi_load_bytes(row + column), vi_set(-ROW_ZERO_POINT))), factor,
                vf_load(sum + column),
            ))
    if not added_weight > 0:
        return
    for axis in range(axis_count):  # the quantized rows are only what the axes leave
        for column in range(d):
            sum[column] += (
                coordinate_sums[axis] * job.filter.axes[axis * round_up(d, MAX_TILE_WIDTH) + column]
            )
    job.costs[j] += cost
    job.utilities[j] += utility
    job.cluster_weights[j] += added_weight
    learning_rate = added_weight / job.cluster_weights[j]
    job.center_variances[j] *= (1 - learning_rate) * (1 - learning_rate)
    job.center_variances[j] += squared_weights / job.cluster_weights[j] / job.cluster_weights[j]
    cdef double mean_factor = 1 / (added_weight * data.scale)
    for column in range(d):
        center[column] += learning_rate * (
            data.origin[column] + sum[column] * mean_factor - center[column]
        )
    if job.spherical:
        scale_to_unit_norm(center, d)


cdef void pack_minibatch_tile(
    MiniBatchJob* job, Py_ssize_t tile, Workspace* workspace
) noexcept nogil:
    """Pack a tile's centers for the full search and the candidate search, and set their terms.

    The variance of a running mean inflates its squared distances; `shrinkage` corrects that bias.
    """
    cdef DistanceFilter* filter = &job.filter
    cdef Py_ssize_t j, column
    cdef const char* center
    cdef vi sum
    cdef float shrinkage

    pack_int8_tile(
        filter, tile, job.quantized_centers + tile * TILE * job.center_bytes, job.center_bytes,
        4 * job.center_bytes, workspace,
    )
    for j in range(tile * TILE, (tile + 1) * TILE):
        center, sum = job.quantized_centers + j * job.center_bytes, vi_set(0)
        for column from 0 <= column < job.center_bytes by 4 * LANES:
            sum = dot_add_int32(sum, broadcast_zero_point(), vi_load(center + column))
        shrinkage = (
            <float>(1 / (1 + job.bias_correction * job.center_variances[j]))
            if j < filter.centers.k else 1
        )
        terms = job.terms + j
        terms.scale = -2 * shrinkage * filter.quantized.quantization_scale[j]
        terms.squared_norm = shrinkage * filter.quantized.squared_norm[j]
        terms.shrinkage, terms.offset = shrinkage, vf_reduce_add(vf_from_ints(sum))
        for column in range(COORDINATE_COUNT if filter.axes else 0):
            terms.coordinates[column] = shrinkage * filter.quantized.coordinates[
                (tile * COORDINATE_COUNT + column) * TILE + j % TILE
            ]
