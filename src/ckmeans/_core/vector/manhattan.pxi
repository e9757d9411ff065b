# Manhattan (L1) distances and nearest centers, with a row in each lane: a float32 filter, followed
# by exact refinement in float64.
#
# A float64 lane adds the same terms in the same order as the reference implementation, so it has
# the same bits. A float32 lane is within d + 1 roundings of that, and labels only the rows whose
# nearest center it proves. Converting float64 values to float32 adds one rounding of the row's norm
# and one of the center's, which is at most the row's norm plus the distance; and any underflow.
#
# A bound margin is underestimated by more than the rounding error of the reference implementation,
# so while it is positive that implementation gives the same label (after Hamerly 2010).


cdef inline uint32_t compute_manhattan_tile(
    ManhattanJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, const floating* centers,
    vector* sums,
) noexcept nogil:
    """Write the job's outputs for one tile of rows.

    In float32, return a bit for each row whose label is not proven.
    """
    cdef Py_ssize_t width = 4 * TILE // sizeof(floating), k = job.k, d = job.data.d
    cdef Py_ssize_t first, p, lane
    cdef const void* points[4]
    cdef floating[4 * MAX_TILE_WIDTH] distances
    cdef floating[MAX_TILE_WIDTH] best, second, label, conversion_error
    cdef floating value, larger, index
    cdef floating error_factor = <floating>(
        1 + 4 * (d + 3) * UNIT_ROUNDOFF if d < 1_000_000 else INFINITY
    )
    cdef const double* origin = job.origin if floating is float else NULL
    cdef uint32_t proven = 0

    gather_tile(job.data, row_indices, count, origin, <floating*>job.tile)
    for lane in range(width):
        best[lane] = second[lane] = INFINITY
        label[lane] = conversion_error[lane] = 0
    if origin:
        for p in range(d):
            for lane in range(width):
                conversion_error[lane] += fabsf((<float*>job.tile)[p * width + lane])
        for lane in range(width):
            conversion_error[lane] = (
                8 * UNIT_ROUNDOFF * conversion_error[lane] + <float>MIN_SAFE_FLOAT32
            )
    for first from 0 <= first < k by 4:
        for p in range(4):
            points[p] = centers + min(first + p, k - 1) * d
        accumulate_dense_tile(ABSOLUTE_DIFFERENCE, job.tile, points, 1, d, sums)
        for p in range(8):
            store_vector(distances, p, sums[p])
        for p in range(min(4, k - first)):
            index = <floating>(first + p)
            for lane in range(width):
                value = distances[p * width + lane]
                label[lane] = index if value < best[lane] else label[lane]
                larger = best[lane] if best[lane] > value else value
                second[lane] = larger if larger < second[lane] else second[lane]
                best[lane] = value if value < best[lane] else best[lane]
            if job.distances:
                for lane in range(count):
                    (<floating*>job.distances)[row_indices[lane] * k + first + p] = (
                        distances[p * width + lane]
                    )

    if job.labels:
        for lane in range(count):
            job.labels[row_indices[lane]] = <int32_t>label[lane]
    if floating is float:
        for lane from 0 <= lane < TILE by LANES:
            proven |= vf_less(
                vf_mul(
                    vf_add(vf_load(best + lane), vf_load(conversion_error + lane)),
                    vf_set(error_factor),
                ),
                vf_min(vf_load(second + lane), vf_set(MAX_SAFE_FLOAT32)),
            ) << lane
        if job.bound_margins:
            for lane in range(count):
                job.bound_margins[row_indices[lane]] = (
                    min(<double>second[lane], MAX_SAFE_FLOAT32) / error_factor
                    - (<double>best[lane] + conversion_error[lane]) * error_factor
                )
    else:
        for lane in range(count):
            job.out_of_range |= not is_in_range(best[lane] * best[lane])
            if job.bound_margins:
                job.bound_margins[row_indices[lane]] = (
                    second[lane] * (1 - 1e-6) - best[lane] * (1 + 1e-6)
                )
    return ~proven & <uint32_t>mask_low_bits(count)


cdef void compute_exact_manhattan_tile(
    ManhattanJob* job, const Py_ssize_t* row_indices, Py_ssize_t count
) noexcept nogil:
    cdef vd[8] sums
    compute_manhattan_tile(job, row_indices, count, job.centers, sums)


cdef void compute_manhattan_distances(
    ManhattanJob* job, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Write the job's outputs for rows `start` to `stop`, except those that their margins prune."""
    cdef Py_ssize_t[MAX_TILE_WIDTH] active_rows, queued_rows
    cdef Py_ssize_t count, queue_size = 0
    cdef ManhattanJob exact_job = job[0]
    cdef vf[8] sums
    cdef uint32_t unproven

    if job.centers32:
        exact_job.distances = NULL
    while start < stop:
        count = 0
        while start < stop and count < TILE:
            active_rows[count] = start
            if job.bound_decrements:
                job.bound_margins[start] = (
                    job.bound_margins[start] * (1 - 1e-15) - job.bound_decrements[job.labels[start]]
                )
                count += not job.bound_margins[start] > 0
            else:
                count += 1
            start += 1
        unproven = <uint32_t>mask_low_bits(count)
        if job.centers32 and count:
            unproven = compute_manhattan_tile(job, active_rows, count, job.centers32, sums)
        while unproven:
            queued_rows[queue_size] = active_rows[count_trailing_zeros(unproven)]
            unproven &= unproven - 1
            queue_size += 1
            if queue_size == TILE // 2:  # a full float64 tile
                compute_exact_manhattan_tile(&exact_job, queued_rows, queue_size)
                queue_size = 0
    if queue_size:
        compute_exact_manhattan_tile(&exact_job, queued_rows, queue_size)
    job.out_of_range = exact_job.out_of_range
