# Approximate principal axes of a sample, by subspace iteration from a random start (Halko et al.
# 2011). The sample's points are scaled to norm 1, so that outliers have no effect. Any orthonormal
# axes give valid bounds; better ones only prune more.


cdef struct AxesJob:
    const Dataset* data
    char* buffer  # holds the arrays below
    Py_ssize_t sample_size, axis_count
    float* sample  # each point is padded to MAX_TILE_WIDTH columns
    float* scores  # the sample's products with the axes, by tile of axes
    float* tiles  # the axes, packed
    double* axes  # the same, row-major


cdef void allocate_axes_job(AxesJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t d = job.data.d, slot_count = round_up(job.axis_count, MAX_TILE_WIDTH)
    job.sample = <float*>arena_allocate(
        arena, job.sample_size * round_up(d, MAX_TILE_WIDTH), sizeof(float)
    )
    job.scores = <float*>arena_allocate(arena, job.sample_size * slot_count, sizeof(float))
    job.tiles = <float*>arena_allocate(arena, d * slot_count, sizeof(float))
    job.axes = <double*>arena_allocate(arena, d * job.axis_count, sizeof(double))


cdef inline float* get_axis(const AxesJob* job, Py_ssize_t axis) noexcept nogil:
    """Return the first column of a packed axis."""
    cdef Py_ssize_t width = job.data.kernels.tile_width
    return job.tiles + axis // width * width * job.data.d + axis % width


cdef double compute_dot_product(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t j, p
    for j in range(0, d & -4, 4):
        for p in range(4):
            sums[p] += a[j + p] * b[j + p]
    for j in range(d & -4, d):
        sums[0] += a[j] * b[j]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef void orthonormalize_axes(AxesJob* job, Py_ssize_t sweep_count) noexcept nogil:
    """Run modified Gram-Schmidt. An axis that nearly depends on the previous ones becomes zero.

    Two sweeps leave the axes orthogonal to within float64 rounding (Giraud et al. 2005).
    """
    cdef Py_ssize_t axis, step, j, d = job.data.d, width = job.data.kernels.tile_width
    cdef const double* previous
    cdef double* vector
    cdef float* packed
    cdef double product, initial_norm
    for axis in range(job.axis_count):
        vector, packed = job.axes + axis * d, get_axis(job, axis)
        for j in range(d):
            vector[j] = packed[j * width]
        initial_norm = compute_dot_product(vector, vector, d)
        for step in range(sweep_count * axis):
            previous = job.axes + step % axis * d
            product = compute_dot_product(vector, previous, d)
            for j in range(d):
                vector[j] -= product * previous[j]
        product = compute_dot_product(vector, vector, d)
        product = 1 / sqrt(product) if product > 1e-12 * initial_norm else 0
        for j in range(d):
            vector[j] *= product
            packed[j * width] = <float>vector[j]


cdef bint fit_axes(
    AxesJob* job, const Dataset* data, const Py_ssize_t* row_indices, Py_ssize_t size,
    Py_ssize_t axis_count,
) noexcept nogil:
    """Fit axes to `size` dense rows. The caller frees `job.buffer`.

    Return False if there is no memory. That is not an error, since axes only save time.
    """
    cdef const KernelTable* kernels = data.kernels
    cdef Py_ssize_t p, j, first, iteration, d = data.d, width = kernels.tile_width
    cdef Py_ssize_t stride = round_up(d, MAX_TILE_WIDTH), slot_count = round_up(axis_count, width)
    cdef Arena arena = Arena(NULL, 0)
    cdef uint64_t state = 1
    cdef float* point
    cdef float factor

    job.data, job.sample_size, job.axis_count = data, size, axis_count
    allocate_axes_job(job, &arena)
    if not allocate_arena_buffer(&arena):
        return False
    allocate_axes_job(job, &arena)
    job.buffer = arena.base
    for p in range(size):
        point = job.sample + p * stride
        factor = kernels.normalize_row(data, row_indices[p], MAX_ROW_NORM, point)
        factor = <float>(1 / sqrt(factor)) if factor > UNDERFLOW_MARGIN * UNDERFLOW_MARGIN else 0
        for j in range(d):
            point[j] *= factor
    memset(job.scores, 0, size * slot_count * sizeof(float))  # so the padding axes stay zeros
    for j in range(axis_count):
        point = job.scores + j // width * width * size + j % width
        for p in range(size):
            state = state * 6364136223846793005ULL + 1  # Knuth's linear congruential generator
            point[p * width] = <float>(state >> 48) - 32768
    for iteration in range(tuning.SUBSPACE_ITERATIONS):
        for first from 0 <= first < slot_count by width:
            kernels.multiply_by_tile(
                job.scores + first * size, job.sample, d, 1, stride, size, job.tiles + first * d,
                width,
            )
        orthonormalize_axes(job, 1 + (iteration + 1 == tuning.SUBSPACE_ITERATIONS))
        for first from 0 <= first < slot_count by width:
            kernels.multiply_by_tile(
                job.tiles + first * d, job.sample, size, stride, 1, d, job.scores + first * size,
                width,
            )
    return True


cdef void clear_axis(AxesJob* job, Py_ssize_t axis) noexcept nogil:
    cdef float* packed = get_axis(job, axis)
    cdef Py_ssize_t j
    for j in range(job.data.d):
        packed[j * job.data.kernels.tile_width] = 0


cdef double compute_explained_fraction(const AxesJob* job, Py_ssize_t axis_count) noexcept nogil:
    """Return the mean fraction of a sample point's squared norm that lies on the first axes."""
    cdef Py_ssize_t axis, p, width = job.data.kernels.tile_width
    cdef const float* scores
    cdef double total = 0
    for axis in range(axis_count):
        scores = job.scores + axis // width * width * job.sample_size + axis % width
        for p in range(job.sample_size):
            total += scores[p * width] * scores[p * width]
    return total / job.sample_size


cdef void find_leading_axes(
    Dataset* data, const Py_ssize_t* sample, Py_ssize_t sample_size, float* buffer
) noexcept nogil:
    """Set `data.axes` to `buffer`, of `count_axes_values`, if a few axes dominate the `sample`."""
    cdef Py_ssize_t axis, j, stride = round_up(data.d, MAX_TILE_WIDTH)
    cdef AxesJob job
    if not fit_axes(&job, data, sample, sample_size, LEADING_AXIS_COUNT):
        return
    if (
        data.projection_mode == LEADING_AXES
        or compute_explained_fraction(&job, LEADING_AXIS_COUNT) >= tuning.MIN_LEADING_FRACTION
    ):
        memset(buffer, 0, LEADING_AXIS_COUNT * stride * sizeof(float))
        for axis in range(LEADING_AXIS_COUNT):
            for j in range(data.d):
                buffer[axis * stride + j] = <float>job.axes[axis * data.d + j]
        data.axes = buffer
    free(job.buffer)


cdef Py_ssize_t count_axes_values(const Dataset* data) noexcept nogil:
    """Return the size of the buffer for `data.axes`, or 0 if the rows do not justify a search."""
    if data.indices == NULL and data.d <= MAX_INT8_FEATURES and (
        data.projection_mode == LEADING_AXES
        or (data.projection_mode == AUTO_PROJECTION and data.n >= tuning.AXES_MIN_ROWS)
    ):
        return LEADING_AXIS_COUNT * round_up(data.d, MAX_TILE_WIDTH)
    return 0


cdef void compute_leading_axes(Dataset* data, float* buffer) noexcept nogil:
    """Call `find_leading_axes` on the sample of the normalization."""
    cdef Py_ssize_t[tuning.MAX_SAMPLE_ROWS] sample
    cdef Py_ssize_t p, count = count_strata(data.n) if data.strided else draw_sample(data, sample)
    for p in range(count if data.strided else 0):  # `data.values` are the sample already
        sample[p] = p
    if count:
        find_leading_axes(data, sample, count, buffer)
