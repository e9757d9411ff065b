# Choose a filter, keep its packed centers up to date, and run it over the rows.

# Choosing and planning


cdef FilterKind choose_yinyang_filter(const Dataset* data, Py_ssize_t k) noexcept nogil:
    """Return the best of the filters that compute all k approximate distances, or NO_FILTER."""
    # Packing the centers costs as much as the distances of a few rows, and a whole tile of memory.
    if data.n < tuning.FILTER_MIN_ROWS:
        return NO_FILTER
    if tuning.is_tile_padding_excessive(data.kernels.tile_width, k, data.d):
        return NO_FILTER
    if data.max_row_nnz > tuning.FILTER_MAX_ROW_NNZ:
        return NO_FILTER
    if data.indices or not data.kernels.has_fast_int8_dot or data.n < tuning.INT8_MIN_ROWS:
        return YINYANG_FLOAT32
    if tuning.INT8_MIN_FEATURES <= data.d <= MAX_INT8_FEATURES:
        return YINYANG_INT8
    return YINYANG_FLOAT32


cdef bint is_hamerly_row_major(const Dataset* data, Py_ssize_t k) noexcept nogil:
    """Whether the Hamerly filter would vectorize along each row, rather than across rows."""
    return (
        data.indices == NULL and tuning.prefers_row_major(k, data.d) and k <= MAX_ROW_MAJOR_CENTERS
    )


cdef FilterKind choose_filter(const Dataset* data, Py_ssize_t k, bint many_passes) noexcept nogil:
    cdef FilterKind yinyang = choose_yinyang_filter(data, k)
    if yinyang == NO_FILTER:
        return NO_FILTER
    if data.indices:
        return HAMERLY if k < data.kernels.tile_width else yinyang
    if not many_passes and tuning.is_too_small_to_filter(
        data.n, k, data.d, is_hamerly_row_major(data, k)
    ):
        return NO_FILTER
    if not many_passes and tuning.prefers_float32_once(data.d, data.axes != NULL):
        yinyang = YINYANG_FLOAT32
    if data.axes and not many_passes and tuning.prefers_boxes(k, data.d):
        return yinyang
    if tuning.prefers_hamerly(k, data.d, many_passes, data.kernels.has_coarse_quantization):
        return HAMERLY
    return yinyang


cdef bint could_use_axes(const Dataset* data, Py_ssize_t k, bint many_passes) noexcept nogil:
    """Whether to search for leading axes before `choose_filter`."""
    return (
        choose_filter(data, k, many_passes) >= YINYANG_FLOAT32
        or (not many_passes and tuning.prefers_boxes(k, data.d))
    )


cdef inline Py_ssize_t get_quantized_row_bytes(const Dataset* data, FilterKind kind) noexcept nogil:
    if data.indices:
        return 0  # quantized sparse rows are indexed by `indptr`, like their values
    cdef Py_ssize_t itemsize = 1 if kind == YINYANG_INT8 else sizeof(float)
    return round_up(data.d, data.kernels.tile_width // 2) * itemsize


cdef inline Py_ssize_t get_coordinate_bytes(const Dataset* data) noexcept nogil:
    return COORDINATE_COUNT * sizeof(float) if data.axes else 0


cdef inline Py_ssize_t get_converted_row_bytes(const Dataset* data) noexcept nogil:
    if data.strided == NULL or has_float_rows(data.strided):
        return 0
    return data.d * get_itemsize(data)


cdef void set_filter_kind(DistanceFilter* filter, FilterKind kind) noexcept nogil:
    cdef const Dataset* data = filter.data
    filter.kind = kind
    filter.row_major = kind == HAMERLY and is_hamerly_row_major(data, filter.centers.k)
    filter.row_bytes = get_quantized_row_bytes(data, kind)
    if kind == YINYANG_INT8:
        filter.tile_bytes = data.kernels.get_int8_tile_bytes(data.d)
    else:
        filter.tile_bytes = 0 if kind == NO_FILTER else data.d * filter.tile_width * sizeof(float)


cdef double estimate_row_cycles(const DistanceFilter* filter) noexcept nogil:
    return tuning.estimate_assignment_cycles(
        get_mean_row_nnz(filter.data), filter.centers.k, filter.kind == NO_FILTER
    )


cdef inline Py_ssize_t count_blocks(const DistanceFilter* filter) noexcept nogil:
    return ceil_div(filter.data.n, filter.block_rows)


cdef inline PoolState* select_pool(const DistanceFilter* filter, PoolState* pool) noexcept nogil:
    return NULL if filter.is_serial else pool


cdef void plan_filter(
    DistanceFilter* filter, Dataset* data, Py_ssize_t k, FilterKind kind, Py_ssize_t worker_count
) noexcept nogil:
    memset(filter, 0, sizeof(DistanceFilter))
    filter.data, filter.centers.k = data, k
    filter.active_fraction = 1
    filter.axes = data.axes if kind >= YINYANG_FLOAT32 else NULL
    filter.rounding_margin = 3 * (1 - compute_norm_factor(data)) / compute_norm_factor(data)
    filter.tile_width = data.kernels.tile_width
    filter.tile_count = ceil_div(k + (kind == HAMERLY), filter.tile_width)  # one padding slot
    set_filter_kind(filter, kind)
    plan_filter_tasks(filter, worker_count)


cdef void plan_filter_tasks(DistanceFilter* filter, Py_ssize_t worker_count) noexcept nogil:
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t k = filter.centers.k
    cdef FilterKind kind = filter.kind
    filter.worker_count = worker_count

    # Threads must move the centers between their caches, which costs more than a short pass gains.
    cdef double row_cycles = estimate_row_cycles(filter)
    cdef double traffic_cycles = tuning.CENTER_TRAFFIC_CYCLES * k * data.d
    filter.is_serial = traffic_cycles < tuning.SERIAL_MAX_TRAFFIC_CYCLES and not should_parallelize(
        data.n * row_cycles - traffic_cycles
    )

    # A task's rows stay in cache, every worker gets several tasks, and signals are checked often.
    cdef Py_ssize_t max_rows = 2 * data.n
    if worker_count > 1 and not filter.is_serial:
        max_rows = data.n // (tuning.MIN_TASKS_PER_WORKER * worker_count)
    filter.block_rows = MAX_TASK_ROWS if kind == HAMERLY else MAX_BLOCK_ROWS
    while filter.block_rows > BATCH_ROWS and (
        (kind != HAMERLY and filter.block_rows * filter.row_bytes > tuning.MAX_BLOCK_BYTES)
        or filter.block_rows * get_converted_row_bytes(data) > tuning.get_max_converted_bytes(k)
        or filter.block_rows > max_rows
        or filter.block_rows * row_cycles > tuning.MAX_TASK_CYCLES
    ):
        filter.block_rows //= 2


# Memory


cdef void allocate_quantized(
    QuantizedVectors* vectors, Py_ssize_t count, Py_ssize_t total_bytes, bint has_axes, Arena* arena
) noexcept nogil:
    count += MAX_TILE_WIDTH  # kernels read whole tiles
    vectors.coordinates = NULL
    if has_axes:
        vectors.coordinates = <float*>arena_allocate(arena, count * COORDINATE_COUNT, sizeof(float))
    vectors.values = <char*>arena_allocate(arena, total_bytes + 16, 1)  # and four words
    vectors.squared_norm = <float*>arena_allocate(arena, count, sizeof(float))
    vectors.quantization_scale = <float*>arena_allocate(arena, count, sizeof(float))
    vectors.error = <float*>arena_allocate(arena, count, sizeof(float))


cdef Py_ssize_t count_cacheable_rows(const Dataset* data, FilterKind kind) noexcept nogil:
    """Return how many dense rows fit the cache's memory budget. It may be more than n."""
    if not data.low_memory:
        if data.is_copy and get_itemsize(data) == 1:  # it is as large as a whole cache would be
            return data.n // tuning.BYTE_COPY_CACHE_DIVISOR & -MAX_BLOCK_ROWS
        return data.n
    cdef Py_ssize_t data_bytes = count_stored_values(data) * get_itemsize(data)
    cdef Py_ssize_t budget = min(
        max(data_bytes - tuning.LOW_MEMORY_EXEMPT_BYTES, 0) // tuning.LOW_MEMORY_DIVISOR,
        <Py_ssize_t>tuning.LOW_MEMORY_CACHE_MAX_BYTES,
    )
    # Each row also has a norm, a scale and an error, of 4 bytes each.
    cdef Py_ssize_t extra_bytes = 12 + get_coordinate_bytes(data)
    return budget // (get_quantized_row_bytes(data, kind) + extra_bytes) & -MAX_BLOCK_ROWS


cdef bint should_cache_rows(const Dataset* data, FilterKind kind, bint many_passes) noexcept nogil:
    """Sparse rows must be cached. Dense ones gain over many passes, if the cache is small."""
    if data.indices:
        return True
    if not many_passes or count_cacheable_rows(data, kind) == 0:
        return False
    return kind == YINYANG_INT8 or (
        kind == YINYANG_FLOAT32
        and data.n * get_quantized_row_bytes(data, kind) < tuning.FLOAT32_CACHE_MAX_BYTES
    )


cdef bint can_filter_in_place(const Dataset* data) noexcept nogil:
    """Return whether sparse rows equal their normalized float32 copy, with none out of range."""
    if not (prefers_unscaled_rows(data) and data.scale == 1):
        return False
    cdef const float* values = <const float*>data.values
    # Below this, a row's norm is under half of the limit. The comparison is false for NaN.
    cdef float max_value = <float>(MAX_ROW_NORM / (2 * sqrt(<double>data.max_row_nnz)))
    cdef int is_in_range = True
    cdef Py_ssize_t p
    for p in range(count_stored_values(data)):
        is_in_range &= (values[p] < max_value) & (values[p] > -max_value)
    return is_in_range


cdef void allocate_row_cache(Dataset* data, FilterKind kind, Arena* arena) noexcept nogil:
    cdef Py_ssize_t row_count = data.n, total_bytes = count_stored_values(data) * sizeof(float)
    if data.indices == NULL:
        row_count = min(data.n, count_cacheable_rows(data, kind))
        total_bytes = get_quantized_row_bytes(data, kind)
        total_bytes *= round_up(row_count, data.kernels.tile_width)
    cdef bint is_in_place = can_filter_in_place(data)
    allocate_quantized(
        &data.quantized, row_count, 0 if is_in_place else total_bytes, data.axes != NULL, arena
    )
    if is_in_place:
        data.quantized.values = <char*>data.values  # they are only read
    data.is_batch_quantized = <char*>arena_allocate(arena, ceil_div(row_count, BATCH_ROWS), 1)
    if arena.base:
        memset(data.is_batch_quantized, False, ceil_div(row_count, BATCH_ROWS))
        data.quantized_row_count, data.quantized_kind = row_count, kind


cdef Workspace* allocate_workspace(
    const DistanceFilter* filter, Py_ssize_t group_count, Arena* arena
) noexcept nogil:
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t slot_count = filter.tile_count * filter.tile_width
    cdef Py_ssize_t padded_d = data.d + MAX_TILE_WIDTH
    cdef Py_ssize_t row_count = filter.block_rows if filter.kind >= YINYANG_FLOAT32 else 0
    cdef Py_ssize_t row_bytes = get_quantized_row_bytes(data, YINYANG_FLOAT32)
    cdef bint is_dense = data.indices == NULL
    cdef bint has_panel = is_dense and not filter.row_major and (
        filter.kind == HAMERLY or (row_count and filter.tile_count > 1)
    )
    cdef Workspace* workspace = <Workspace*>arena_allocate(arena, 1, sizeof(Workspace))
    cdef Py_ssize_t projected_count = row_count if filter.max_projection_width else 0
    cdef QuantizedVectors quantized, projected

    allocate_quantized(
        &quantized, row_count, min(row_count, round_up(data.n, filter.tile_width)) * row_bytes,
        filter.axes != NULL, arena,
    )
    allocate_quantized(
        &projected, projected_count, projected_count * MAX_PROJECTION_WIDTH * 4, False, arena
    )
    lower = <float*>arena_allocate(arena, row_count * group_count, sizeof(float))
    tile_ends = <int32_t*>arena_allocate(arena, 2 * (filter.tile_count + 1), sizeof(int32_t))
    float_rows = <float*>arena_allocate(arena, 4 * padded_d * is_dense, sizeof(float))
    double_row = <double*>arena_allocate(arena, padded_d, sizeof(double))
    panel = <float*>arena_allocate(arena, BATCH_ROWS * padded_d * has_panel, sizeof(float))
    converted_rows = arena_allocate(
        arena, min(filter.block_rows, data.n), get_converted_row_bytes(data)
    )
    box_distances = <float*>arena_allocate(arena, slot_count, sizeof(float))
    row_distances = <float*>arena_allocate(
        arena, filter.distance_rows * get_distances_stride(filter), sizeof(float)
    )
    candidates = <int32_t*>arena_allocate(arena, slot_count + MAX_TILE_WIDTH, sizeof(int32_t))
    potential_reductions = <int64_t*>arena_allocate(arena, slot_count, sizeof(int64_t))
    if workspace:
        workspace.quantized, workspace.lower, workspace.tile_ends = quantized, lower, tile_ends
        workspace.float_rows, workspace.double_row, workspace.panel = float_rows, double_row, panel
        workspace.converted_rows, workspace.box_distances = converted_rows, box_distances
        workspace.candidates, workspace.potential_reductions = candidates, potential_reductions
        workspace.projected, workspace.row_distances = projected, row_distances
        workspace.projected_tile_count = 0
        workspace.evaluated_tile_count = workspace.false_positive_count = 0
    return workspace


cdef ThreadPool limit_filter_workers(
    DistanceFilter* filter, Py_ssize_t group_count, ThreadPool thread_pool
):
    """Reduce `filter.worker_count` to fit the scratch budget. Call it before `allocate_filter`.

    Passes must run on the returned pool or a smaller one: other workers have no workspace.
    """
    cdef const Dataset* data = filter.data
    cdef Py_ssize_t input_bytes, k = filter.centers.k
    cdef Arena arena = Arena(NULL, k * sizeof(FarthestPoint))  # a worker's part of a `LloydRun`
    if filter.worker_count > 2:
        allocate_workspace(filter, group_count, &arena)
        input_bytes = count_stored_values(data) * get_itemsize(data) + 8 * k * data.d
        thread_pool = thread_pool.limit_workers(
            arena.size, input_bytes // tuning.SCRATCH_INPUT_DIVISOR
        )
        filter.worker_count = thread_pool.state.size
    return thread_pool


cdef void allocate_filter(
    DistanceFilter* filter, Py_ssize_t group_count, Arena* arena
) noexcept nogil:
    """Each workspace gets a buffer for the lower bounds of one block in `group_count` groups."""
    cdef Py_ssize_t k = filter.centers.k, d = filter.data.d
    # A Yinyang filter may fall back to the Hamerly filter, which needs a padding slot.
    cdef Py_ssize_t tile_count = max(
        filter.tile_count, ceil_div(k + is_hamerly_row_major(filter.data, k), filter.tile_width)
    )
    cdef Py_ssize_t slot_count = tile_count * filter.tile_width
    cdef Py_ssize_t packed_count = (
        0 if filter.kind == NO_FILTER else k + 1 if filter.row_major else slot_count
    )
    # Sized for float32, because the int8 filter may fall back to that.
    cdef Py_ssize_t center_bytes = round_up(d + 2, filter.tile_width // 2) * sizeof(float)

    filter.centers.values = <double*>arena_allocate(arena, k * d, sizeof(double))
    if filter.data.indices:
        filter.centers.squared_norms = <SquaredNorm*>arena_allocate(arena, k, sizeof(SquaredNorm))
    filter.slot_to_center = <int32_t*>arena_allocate(arena, slot_count, sizeof(int32_t))
    filter.center_to_slot = <int32_t*>arena_allocate(arena, slot_count, sizeof(int32_t))
    allocate_quantized(
        &filter.quantized, slot_count, packed_count * center_bytes, filter.axes != NULL, arena
    )
    filter.tile_bounds = <TileBounds*>arena_allocate(arena, tile_count, sizeof(TileBounds))
    filter.is_tile_stale = <char*>arena_allocate(arena, tile_count, 1)
    allocate_workspaces(filter, group_count, arena)


cdef void allocate_workspaces(
    DistanceFilter* filter, Py_ssize_t group_count, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t worker
    cdef Workspace* workspace
    filter.workspaces = <Workspace**>arena_allocate(arena, filter.worker_count, sizeof(Workspace*))
    for worker in range(filter.worker_count):
        workspace = allocate_workspace(filter, group_count, arena)
        if arena.base:
            filter.workspaces[worker] = workspace


# Centers


cdef struct CopyJob:
    const void* source
    void* target
    bint is_source_float32, is_target_float32  # at most one of them; else float64
    Py_ssize_t count


cdef void copy_values_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef CopyJob job = (<CopyJob*>context)[0]
    cdef Py_ssize_t j, start = task * tuning.COPY_TASK_VALUES
    cdef Py_ssize_t stop = min(start + tuning.COPY_TASK_VALUES, job.count)
    if job.is_source_float32:
        for j in range(start, stop):
            (<double*>job.target)[j] = (<const float*>job.source)[j]
    elif job.is_target_float32:
        for j in range(start, stop):
            (<float*>job.target)[j] = <float>(<const double*>job.source)[j]
    else:
        memcpy(<double*>job.target + start, <double*>job.source + start, (stop - start) * 8)


cdef int copy_values(PoolState* pool, CopyJob job) except -1 nogil:
    cdef Py_ssize_t task_count = ceil_div(job.count, tuning.COPY_TASK_VALUES)
    return run_tasks(pool, copy_values_task, &job, 0, task_count, job.count)


cdef object get_filter_centers(const DistanceFilter* filter, PoolState* pool):
    """Return a copy of the centers, in the dtype of the rows."""
    cdef Py_ssize_t k = filter.centers.k, d = filter.data.d
    cdef bint is_float32 = has_float32_centers(filter.data)
    centers = np_empty((k, d), FLOAT32 if is_float32 else FLOAT64)
    cdef void* out = <void*>get_address(centers)
    with nogil:
        copy_values(pool, CopyJob(filter.centers.values, out, False, is_float32, k * d))
    return centers


cdef int set_filter_centers(
    DistanceFilter* filter, PoolState* pool, const void* centers, bint is_float32, Py_ssize_t k
) except -1 nogil:
    """Copy in `k` centers, no more than were planned for, each into the slot of its own index."""
    cdef Py_ssize_t j, size = k * filter.data.d
    filter.centers.k = k
    filter.tile_count = ceil_div(k + (filter.kind == HAMERLY), filter.tile_width)
    if centers != filter.centers.values:
        copy_values(pool, CopyJob(centers, filter.centers.values, is_float32, False, size))
    filter.has_stale_norms, filter.has_boxes, filter.projection = True, False, NULL
    for j in range(filter.tile_count * filter.tile_width):
        filter.slot_to_center[j] = filter.center_to_slot[j] = <int32_t>j
    memset(filter.is_tile_stale, True, filter.tile_count)
    return 0


cdef struct CenterNormJob:
    const Dataset* data
    Centers* centers


cdef void compute_norm_task(void* context, Py_ssize_t j, Py_ssize_t _worker) noexcept nogil:
    cdef CenterNormJob* job = <CenterNormJob*>context
    job.data.kernels.compute_center_norm(job.centers, j, job.data.d)


cdef int compute_center_norms(
    const Dataset* data, Centers* centers, PoolState* pool
) except -1 nogil:
    """Fill in `centers.squared_norms`, which only sparse rows need."""
    cdef CenterNormJob job = CenterNormJob(data, centers)
    if data.indices == NULL:
        return 0
    return run_tasks(pool, compute_norm_task, &job, 0, centers.k, <double>centers.k * data.d)


# Passes


cdef void pack_tile_task(void* context, Py_ssize_t tile, Py_ssize_t worker) noexcept nogil:
    cdef DistanceFilter* filter = <DistanceFilter*>context
    if filter.is_tile_stale[tile]:
        filter.data.kernels.pack_tile(filter, tile, filter.workspaces[worker])
        filter.is_tile_stale[tile] = False


cdef int pack_stale_tiles(DistanceFilter* filter, PoolState* pool) except -1 nogil:
    cdef double cycles = filter.centers.k * (filter.data.d + tuning.PACK_CENTER_CYCLES)
    if filter.kind == NO_FILTER or filter.is_packed:
        return 0
    return run_tasks(pool, pack_tile_task, filter, 0, filter.tile_count, cycles)


cdef void switch_filter(DistanceFilter* filter, FilterKind kind) noexcept nogil:
    """Switch between the two Yinyang filters, or to a row-major Hamerly filter.

    The latter requires `is_hamerly_row_major`, and `set_filter_centers` must follow.
    """
    set_filter_kind(filter, kind)
    filter.has_fallen_back = kind == YINYANG_FLOAT32
    memset(filter.is_tile_stale, True, filter.tile_count)


cdef int run_filter_tasks(
    DistanceFilter* filter, PoolState* pool, Task task, void* context, Py_ssize_t first,
    Py_ssize_t stop, double task_cycles,
) except -1 nogil:
    """Pack the stale tiles and run tasks `first` to `stop`. Then adapt to their counts."""
    cdef Py_ssize_t worker, evaluated_tile_count = 0, false_positive_count = 0
    cdef Py_ssize_t projected_tile_count = 0
    cdef Py_ssize_t k = filter.centers.k, d = filter.data.d
    cdef Workspace* workspace
    pack_stale_tiles(filter, pool)
    run_tasks(pool, task, context, first, stop, (stop - first) * task_cycles)

    for worker in range(filter.worker_count):
        workspace = filter.workspaces[worker]
        evaluated_tile_count += workspace.evaluated_tile_count
        false_positive_count += workspace.false_positive_count
        projected_tile_count += workspace.projected_tile_count
        workspace.evaluated_tile_count = workspace.false_positive_count = 0
        workspace.projected_tile_count = 0
    filter.evaluated_tile_count += evaluated_tile_count
    filter.false_positive_count += false_positive_count
    if (
        filter.kind == YINYANG_INT8 and filter.is_adaptive
        and tuning.is_int8_slower(false_positive_count, evaluated_tile_count, k, d)
    ):
        switch_filter(filter, YINYANG_FLOAT32)
    if filter.projection and filter.is_adaptive and tuning.is_projection_slower(
        projected_tile_count, evaluated_tile_count, count_coordinates(filter), d,
        filter.kind == filter.projection.filter.kind,
    ):
        filter.projection = NULL
    return 0


cdef inline bint has_tasks_to_probe(
    const DistanceFilter* filter, Py_ssize_t task_count
) noexcept nogil:
    return task_count >= tuning.MIN_TASKS_PER_WORKER * filter.worker_count


cdef int run_filter_pass(
    DistanceFilter* filter, PoolState* pool, Task task, void* context, Py_ssize_t task_count,
    bint should_probe,
) except -1 nogil:
    """Run tasks that divide the rows. With `should_probe`, a few run first to test the filter."""
    cdef Dataset* data = filter.data
    cdef Py_ssize_t stop = task_count
    cdef double task_cycles = (
        data.n * estimate_row_cycles(filter) * filter.active_fraction / task_count
    )

    pool = select_pool(filter, pool)
    if filter.has_stale_norms:
        compute_center_norms(data, &filter.centers, pool)
        filter.has_stale_norms = False
    if (
        should_probe and (filter.kind == YINYANG_INT8 or filter.projection != NULL)
        and has_tasks_to_probe(filter, task_count)
    ):
        stop -= filter.worker_count  # probe the last rows: the first are often the centers
        run_filter_tasks(filter, pool, task, context, stop, task_count, task_cycles)
    return run_filter_tasks(filter, pool, task, context, 0, stop, task_cycles)
