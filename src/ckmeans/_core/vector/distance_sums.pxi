# For each selected row, the sum of its Euclidean or Manhattan distances to a set of other rows, as
# the silhouette coefficient needs. The selected rows form a tile, with a row in each lane.
#
# Distances have the rows' precision; their sums are float64.


cdef inline vector add_vectors(vector a, vector b) noexcept nogil:
    if vector is vf:
        return vf_add(a, b)
    else:
        return vd_add(a, b)


cdef inline void build_lane_mask(Py_ssize_t count, floating* buffer, vector* mask) noexcept nogil:
    """Set the tile `mask` to 1 in its first `count` lanes, and to 0 in the others."""
    cdef Py_ssize_t lane, half
    for lane in range(MAX_TILE_WIDTH):
        buffer[lane] = lane < count
    for half in range(2):
        load_vector(mask + half, buffer, half)


cdef inline double sum_masked_lanes(const vector* values, const vector* mask) noexcept nogil:
    """Return the sum of the lanes of a tile where `mask` is 1."""
    if vector is vf:
        return vf_reduce_add(vf_fma(values[0], mask[0], vf_mul(values[1], mask[1])))
    else:
        return vd_reduce_add(vd_fma(values[0], mask[0], vd_mul(values[1], mask[1])))


cdef inline Py_ssize_t drop_constant_columns(
    const DistanceSumsJob* job, floating* tile
) noexcept nogil:
    """Remove the columns that are equal in all lanes, if there are many; return how many remain.

    Indicators, counts and pixels have many. Their part of a distance is computed once for all
    lanes. `job.slots` receives the remaining columns, and `job.shared_values` d constants followed
    by a mask of d values that is 1 for the constant columns.
    """
    cdef Py_ssize_t j, lane, varying_count = 0, d = job.data.d, width = 4 * TILE // sizeof(floating)
    cdef floating* constants = <floating*>job.shared_values
    cdef floating* is_constant = constants + d
    cdef int is_varying

    for j in range(d):
        is_varying = j >= d - d % width  # constant columns are read in whole vectors
        for lane in range(width):
            is_varying |= tile[j * width + lane] != tile[j * width]
        constants[j], is_constant[j] = 0 if is_varying else tile[j * width], not is_varying
        job.slots[varying_count] = <int32_t>j
        varying_count += is_varying
    if CONSTANT_COLUMN_DIVISOR * varying_count > (CONSTANT_COLUMN_DIVISOR - 1) * d:
        return d
    for j in range(varying_count):
        for lane in range(width):
            tile[j * width + lane] = tile[job.slots[j] * width + lane]
    return varying_count


cdef inline void accumulate_compacted_tile(
    const DistanceSumsJob* job, Operation operation, const floating* tile, const void** points,
    Py_ssize_t varying_count, vector* out,
) noexcept nogil:
    """As `accumulate_dense_tile`, after `drop_constant_columns`."""
    cdef Py_ssize_t j, p, half, d = job.data.d, width = 4 * TILE // sizeof(floating)
    cdef const floating* constants = <const floating*>job.shared_values
    cdef vector[2] ones, column
    cdef vector zero, value, is_constant

    # The constant columns, with a column in each lane.
    fill_vector(&zero, 0)
    for p in range(8):
        out[p] = zero
    for j in range(d // width):
        for half in range(2):
            load_vector(column, constants, 2 * j + half)
            load_vector(&is_constant, constants + d, 2 * j + half)
            for p in range(4):
                load_vector(&value, points[p], 2 * j + half)
                value = add_term(PRODUCT, zero, value, is_constant)
                out[2 * p + half] = add_term(operation, out[2 * p + half], column[0], value)
    for half in range(2):
        fill_vector(ones + half, 1)
    for p in range(4):
        fill_vector(&value, sum_masked_lanes(out + 2 * p, ones))
        out[2 * p] = out[2 * p + 1] = value

    # The other columns, with a row in each lane.
    for j in range(varying_count):
        for half in range(2):
            load_vector(column + half, tile, 2 * j + half)
        for p in range(4):
            broadcast_element(&value, points[p], job.slots[j])
            for half in range(2):
                out[2 * p + half] = add_term(operation, out[2 * p + half], column[half], value)


cdef inline void sum_dense_distances(
    const DistanceSumsJob* job, Operation operation, const Py_ssize_t* row_indices,
    Py_ssize_t count, double* sums, floating* tile, vector* distances,
) noexcept nogil:
    cdef Py_ssize_t other_count = job.others.n, d = job.data.d, start, first, p, half, lane
    cdef const void* points[4]
    cdef floating[MAX_TILE_WIDTH] lane_values
    cdef vector[2] chunk_sums, mask

    gather_tile(job.data, row_indices, count, NULL, tile)
    cdef Py_ssize_t varying_count = (
        drop_constant_columns(job, tile) if min(d, other_count) >= CONSTANT_COLUMN_MIN_SIZE else d
    )
    build_lane_mask(count, lane_values, mask)
    for start from 0 <= start < other_count by DISTANCE_SUM_CHUNK:
        for half in range(2):
            fill_vector(chunk_sums + half, 0)
        for first from start <= first < min(start + DISTANCE_SUM_CHUNK, other_count) by 4:
            for p in range(4):
                points[p] = <const floating*>job.others.values + min(first + p, other_count - 1) * d
            if varying_count == d:
                accumulate_dense_tile(operation, tile, points, 1, d, distances)
            else:
                accumulate_compacted_tile(job, operation, tile, points, varying_count, distances)
            for p in range(4):
                if first + p >= other_count:
                    break
                for half in range(2):
                    if operation == SQUARED_DIFFERENCE:
                        distances[2 * p + half] = sqrt_vector(distances[2 * p + half])
                    chunk_sums[half] = add_vectors(chunk_sums[half], distances[2 * p + half])
                if job.other_sums:
                    job.other_sums[first + p] += sum_masked_lanes(distances + 2 * p, mask)
        for half in range(2):
            store_vector(lane_values, half, chunk_sums[half])
        for lane in range(count):
            sums[lane] += lane_values[lane]


cdef inline double compute_sparse_pair_distance(
    const Dataset* a, Py_ssize_t i, const Dataset* b, Py_ssize_t j, const floating* _type
) noexcept nogil:
    """Return the squared distance between sparse rows a[i] and b[j], without cancellation.

    `_type` only selects the specialization.
    """
    cdef int64_t p = a.indptr[i], q = b.indptr[j]
    cdef double difference, total = 0
    cdef bint from_a, from_b
    while p < a.indptr[i + 1] or q < b.indptr[j + 1]:
        from_a = p < a.indptr[i + 1] and (q == b.indptr[j + 1] or a.indices[p] <= b.indices[q])
        from_b = q < b.indptr[j + 1] and (p == a.indptr[i + 1] or b.indices[q] <= a.indices[p])
        difference = (<const floating*>a.values)[p] if from_a else 0
        difference -= (<const floating*>b.values)[q] if from_b else 0
        total += difference * difference
        p += from_a
        q += from_b
    return total


cdef inline Py_ssize_t scatter_tile(
    const DistanceSumsJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, floating* tile
) noexcept nogil:
    """Pack sparse rows for `add_squared_norms`; return how many columns they use."""
    cdef const Dataset* data = job.data
    cdef Py_ssize_t lane, column_count = 0, width = 4 * TILE // sizeof(floating)
    cdef int64_t p
    cdef int32_t* slot
    for lane in range(count):
        for p in range(data.indptr[row_indices[lane]], data.indptr[row_indices[lane] + 1]):
            slot = job.slots + data.indices[p]
            if slot[0] == 0:
                column_count += 1
                slot[0] = <int32_t>column_count
            tile[(slot[0] - 1) * width + lane] = -2 * (<const floating*>data.values)[p]
    for lane in range(count):
        tile[column_count * width + lane] = <floating>(
            compute_row_norm(data, row_indices[lane]) ** 2
        )
    return column_count


cdef inline int64_t gather_shared_entries(
    const DistanceSumsJob* job, Py_ssize_t j, floating* values
) noexcept nogil:
    """Copy the entries of `job.others` row j that lie in the tile's columns; return their count."""
    cdef const floating* other_values = <const floating*>job.others.values
    cdef const int32_t* indices = job.others.indices
    cdef const int32_t* slots = job.slots
    cdef int32_t* shared_slots = job.shared_slots
    cdef int64_t p, count = 0
    cdef int32_t slot
    for p in range(job.others.indptr[j], job.others.indptr[j + 1]):
        slot = slots[indices[p]]
        shared_slots[count] = slot - 1
        values[count] = other_values[p]
        count += slot != 0
    return count


cdef inline void sum_sparse_distances(
    const DistanceSumsJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, double* sums,
    floating* tile, vector* squared,
) noexcept nogil:
    cdef Py_ssize_t j, half, lane, width = 4 * TILE // sizeof(floating)
    cdef floating[MAX_TILE_WIDTH] distances
    cdef vector[2] min_accurate, mask
    cdef uint64_t inaccurate
    cdef double exact
    cdef int64_t p
    cdef int64_t[2] indptr
    cdef Dataset shared  # one row of `job.others`, restricted to the tile's columns

    shared.values, shared.indices, shared.indptr = job.shared_values, job.shared_slots, indptr
    shared.d = scatter_tile(job, row_indices, count, tile)
    build_lane_mask(count, distances, mask)
    for j in range(job.others.n):
        for half in range(2):
            fill_vector(min_accurate + half, 0)
        indptr[0], indptr[1] = 0, gather_shared_entries(job, j, <floating*>job.shared_values)
        multiply_sparse_row(&shared, 0, tile, squared)
        add_squared_norms(tile, shared.d, job.other_norms[j], squared, min_accurate)
        inaccurate = mask_low_bits(count)
        for half in range(2):
            inaccurate &= ~(
                <uint64_t>compare_less(min_accurate[half], squared[half]) << half * width // 2
            )
            store_vector(distances, half, sqrt_vector(squared[half]))
        while inaccurate:
            lane = count_trailing_zeros(inaccurate)
            exact = compute_sparse_pair_distance(job.data, row_indices[lane], job.others, j, tile)
            distances[lane] = <floating>sqrt(exact)
            inaccurate &= inaccurate - 1
        for lane in range(count):
            sums[lane] += distances[lane]
        if job.other_sums:
            for lane in range(count, width):
                distances[lane] = 0  # it may be NaN, which the mask would not remove
            for half in range(2):
                load_vector(squared + half, distances, half)
            job.other_sums[j] += sum_masked_lanes(squared, mask)

    # The next tile expects `tile` and `job.slots` to be zeros.
    memset(tile, 0, (shared.d + 1) * width * sizeof(floating))
    for lane in range(count):
        for p in range(job.data.indptr[row_indices[lane]], job.data.indptr[row_indices[lane] + 1]):
            job.slots[job.data.indices[p]] = 0


cdef inline void sum_distances_typed(
    const DistanceSumsJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, double* sums,
    floating* tile, vector* distances,
) noexcept nogil:
    cdef Py_ssize_t tile_rows, width = 4 * TILE // sizeof(floating)
    while count > 0:
        tile_rows = min(count, width)
        if job.data.indices:
            sum_sparse_distances(job, row_indices, tile_rows, sums, tile, distances)
        elif job.operation == SQUARED_DIFFERENCE:
            sum_dense_distances(
                job, SQUARED_DIFFERENCE, row_indices, tile_rows, sums, tile, distances
            )
        else:
            sum_dense_distances(
                job, ABSOLUTE_DIFFERENCE, row_indices, tile_rows, sums, tile, distances
            )
        row_indices += tile_rows
        sums += tile_rows
        count -= tile_rows


cdef void sum_distances(
    const DistanceSumsJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, double* sums
) noexcept nogil:
    """Add to `sums[p]` the distances from row `row_indices[p]` to every row of `job.others`."""
    cdef vf[8] float_distances
    cdef vd[8] double_distances
    if job.data.is_float32:
        sum_distances_typed(job, row_indices, count, sums, <float*>job.tile, float_distances)
    else:
        sum_distances_typed(job, row_indices, count, sums, <double*>job.tile, double_distances)
