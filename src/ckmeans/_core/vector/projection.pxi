# Projections on principal axes. For orthonormal axes, let the coordinates of a point be its
# products with the axes, followed by the norm of its remainder. The distance between two points'
# coordinates is then at most the distance between the points (after Mortensen et al. 2023).
#
# The axes are orthonormal in float64, or zero, and then rounded to float32. Errors below are
# distances from the coordinates that the unrounded axes give, with u for UNIT_ROUNDOFF.


cdef void multiply_by_tile(
    const float* tile, const float* points, Py_ssize_t count, Py_ssize_t point_stride,
    Py_ssize_t column_stride, Py_ssize_t column_count, float* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Write the TILE dot products of each of `count` points to a row of `out`."""
    cdef const void* four_points[4]
    cdef vf[8] products
    cdef Py_ssize_t first, p
    for first in range(0, count, 4):
        for p in range(4):
            four_points[p] = points + min(first + p, count - 1) * point_stride
        accumulate_dense_tile(PRODUCT, tile, four_points, column_stride, column_count, products)
        for p in range(8):
            vf_store(out + min(first + p // 2, count - 1) * out_stride + p % 2 * LANES, products[p])


cdef inline float get_split_error(Py_ssize_t d) noexcept nogil:
    """Return a bound on the error of `split_points`, relative to the point's norm.

    With s = d / LANES + 8 roundings in a sum, the three products err by sqrt(3) s u. They pass that
    on to the remainder, which has 9 u of its own, and its norm adds s u / 2.
    """
    return 5 * (d // LANES + 12) * UNIT_ROUNDOFF


cdef void split_points(
    const float** points, const float* axes, Py_ssize_t d, float* coordinates, float* remainders
) noexcept nogil:
    """Split four normalized points into their products with the leading `axes`, and `remainders`.

    `coordinates[4 * j + p]` receives coordinate j of point p. The remainders are padded rows, and
    may overwrite the points.
    """
    cdef Py_ssize_t j, p, axis, stride = round_up(d, MAX_TILE_WIDTH), padded_d = round_up(d, LANES)
    cdef const float* inputs[4]
    cdef float[4 * COORDINATE_COUNT] result  # local, so that it cannot alias the remainders
    cdef vf[4 * LEADING_AXIS_COUNT] products
    cdef vf[4] squares
    cdef vf value

    for p in range(4):
        inputs[p], squares[p] = points[p], vf_set(0)
        for axis in range(LEADING_AXIS_COUNT):
            products[4 * axis + p] = vf_set(0)
    for j from 0 <= j < d by LANES:
        for p in range(4):
            value = vf_load(inputs[p] + j)
            for axis in range(LEADING_AXIS_COUNT):
                products[4 * axis + p] = vf_fma(
                    value, vf_load(axes + axis * stride + j), products[4 * axis + p]
                )
    for axis in range(LEADING_AXIS_COUNT):
        vf_store_sums(result + 4 * axis, products + 4 * axis)
    for j from 0 <= j < d by LANES:
        for p in range(4):
            value = vf_set(0)
            for axis in range(LEADING_AXIS_COUNT):
                value = vf_fma(
                    vf_set(result[4 * axis + p]), vf_load(axes + axis * stride + j), value
                )
            value = vf_sub(vf_load(inputs[p] + j), value)
            vf_store(remainders + p * padded_d + j, value)
            squares[p] = vf_fma(value, value, squares[p])
    vf_store_sums(result + 4 * LEADING_AXIS_COUNT, squares)
    for p in range(4 * LEADING_AXIS_COUNT, 4 * COORDINATE_COUNT):
        result[p] = sqrtf(result[p])
    memcpy(coordinates, result, sizeof(result))


cdef float normalize_row(
    const Dataset* data, Py_ssize_t i, float max_norm, float* out
) noexcept nogil:
    """Normalize dense row i, and return its squared norm; or zeros and NaN from `max_norm` on."""
    cdef float squared_norm = vf_reduce_add(normalize_dense_row(data, i, out))
    if squared_norm < max_norm * max_norm:
        return squared_norm
    memset(out, 0, round_up(data.d, LANES) * sizeof(float))
    return NAN


cdef void project_four_rows(
    const Projection* projection, const Dataset* data, const Py_ssize_t* rows, float* coordinates,
    float* errors, Workspace* workspace,
) noexcept nogil:
    """Write the `coordinates` of four dense rows, MAX_PROJECTION_WIDTH apart, and their `errors`.

    The remainder's squared norm is a difference, whose error is that of the m products' squares,
    2 sqrt(m) (d + 3) u times the squared norm, plus the roundings of the two sums.
    """
    cdef Py_ssize_t p, j, d = data.d, padded_d = round_up(d, LANES), last = projection.data.d - 1
    cdef float relative_error = ((2 * sqrtf(last) + 1) * (d + 3) + 32) * UNIT_ROUNDOFF
    cdef float[4] squared_norms
    cdef float remainder, squared_error
    cdef float* out
    cdef vf squares

    for p in range(4):
        squared_norms[p] = normalize_row(
            data, rows[p], MAX_ROW_NORM, workspace.float_rows + p * padded_d
        )
    for j from 0 <= j <= last by TILE:
        multiply_by_tile(
            projection.axes + j * d, workspace.float_rows, 4, padded_d, 1, d, coordinates + j,
            MAX_PROJECTION_WIDTH,
        )
    for p in range(4):
        out, squares = coordinates + p * MAX_PROJECTION_WIDTH, vf_set(0)
        for j from 0 <= j <= last by LANES:  # the axes from `last` on are zeros
            squares = vf_fma(vf_load(out + j), vf_load(out + j), squares)
        remainder = squared_norms[p] - vf_reduce_add(squares)
        out[last] = sqrtf(remainder) if remainder > 0 else 0
        squared_error = relative_error * squared_norms[p] + UNDERFLOW_MARGIN * UNDERFLOW_MARGIN
        errors[p] = (
            squared_error / max(out[last], sqrtf(squared_error))
            + relative_error * sqrtf(squared_norms[p])
        )
        if squared_norms[p] != squared_norms[p]:
            errors[p] = OUT_OF_RANGE_ERROR


cdef void project_tile(
    DistanceFilter* filter, Py_ssize_t tile, Workspace* workspace
) noexcept nogil:
    """Set the `center_coordinates` of a tile, and `workspace.batch_errors` to their errors.

    A center of large norm gets zeros and an error that prevents pruning. So every box that can
    prune is nearer to the origin, where an out-of-range row is put, than to that row.
    """
    cdef Dataset centers = view_centers(filter)
    cdef Py_ssize_t first, p, j, k = filter.centers.k, width = count_coordinates(filter)
    cdef Py_ssize_t[4] indices
    cdef float[4 * MAX_PROJECTION_WIDTH] coordinates
    cdef Py_ssize_t d = centers.d, point_stride = 1, coordinate_stride = 4
    cdef const float* points[4]
    cdef float* errors

    for first in range(tile * TILE, min((tile + 1) * TILE, k), 4):
        errors = workspace.batch_errors + first - tile * TILE
        for p in range(4):
            indices[p] = filter.slot_to_center[min(first + p, k - 1)]
        if filter.projection:
            project_four_rows(filter.projection, &centers, indices, coordinates, errors, workspace)
            point_stride, coordinate_stride = MAX_PROJECTION_WIDTH, 1
        else:
            for p in range(4):
                points[p] = workspace.float_rows + p * round_up(d, LANES)
                errors[p] = normalize_row(&centers, indices[p], MAX_ROW_NORM / 4, <float*>points[p])
                errors[p] = (
                    get_split_error(d) * sqrtf(errors[p]) if errors[p] >= 0 else OUT_OF_RANGE_ERROR
                )
            split_points(points, filter.axes, d, coordinates, workspace.float_rows)
        for p in range(4):
            for j in range(width):
                filter.center_coordinates[indices[p] * width + j] = (
                    coordinates[p * point_stride + j * coordinate_stride]
                )
