# One pass that assigns each row to its nearest center, and the bounds kept between such passes.


cdef void plan_groups(Assignment* assignment, Py_ssize_t max_group_count) noexcept nogil:
    """Divide the tiles into groups, for each of which a row has one lower bound."""
    cdef const DistanceFilter* filter = &assignment.filter
    cdef Py_ssize_t size = ceil_div(filter.tile_count, max(max_group_count, 1))
    if filter.axes:  # a group is a subtree, and its box prunes all its tiles at once
        size = round_up_to_power_of_two(max(size, tuning.get_box_group_size(filter.tile_count)))
    assignment.tiles_per_group, assignment.group_count = size, ceil_div(filter.tile_count, size)


cdef void plan_assignment(
    Assignment* assignment, Dataset* data, Py_ssize_t k, FilterKind kind, Py_ssize_t worker_count
) noexcept nogil:
    memset(assignment, 0, sizeof(Assignment))
    plan_filter(&assignment.filter, data, k, kind, worker_count)
    plan_projection(&assignment.filter, False)
    plan_groups(
        assignment,
        max(<Py_ssize_t>tuning.MIN_YINYANG_GROUPS, tuning.MAX_YINYANG_GROUPS // worker_count),
    )


cdef void allocate_assignment(Assignment* assignment, Arena* arena) noexcept nogil:
    allocate_filter(&assignment.filter, assignment.group_count, arena)
    allocate_projection(assignment, arena)


cdef void assign_strided_block(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t count, Workspace* workspace
) noexcept nogil:
    """Assign a block of a strided array, as a dataset of its own."""
    cdef Dataset block = read_strided_block(
        assignment.filter.data, start, count, workspace.converted_rows
    )
    cdef Assignment block_assignment = assignment[0]
    block_assignment.filter.data, block_assignment.labels = &block, assignment.labels + start
    block.kernels.assign_block(&block_assignment, 0, workspace)
    if block_assignment.filter.out_of_range:
        assignment.filter.out_of_range = True


cdef void assign_block_task(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil:
    cdef Assignment* assignment = <Assignment*>context
    cdef DistanceFilter* filter = &assignment.filter
    cdef Py_ssize_t start = task * filter.block_rows
    if filter.data.strided == NULL:
        filter.data.kernels.assign_block(assignment, task, filter.workspaces[worker])
    elif not filter.out_of_range:
        assign_strided_block(
            assignment, start, min(filter.block_rows, filter.data.n - start),
            filter.workspaces[worker],
        )


cdef int probe_long_rows(Assignment* assignment, PoolState* pool) except -1 nogil:
    """Test the int8 filter on the last few rows, if a first pass has too few tasks to test it.

    The false positives of long rows are expensive. The pass overwrites the probe's results.
    """
    cdef DistanceFilter* filter = &assignment.filter
    cdef Dataset* data = filter.data
    cdef Dataset rows = data[0]
    if not (
        filter.kind == YINYANG_INT8 and filter.is_adaptive and has_group_bounds(assignment)
        and data.d >= tuning.LONG_ROW_MIN_FEATURES and data.strided == NULL
        and not (assignment.excluded_labels or has_tasks_to_probe(filter, count_blocks(filter)))
    ):
        return 0
    rows.n, rows.quantized_kind = tuning.LONG_ROW_PROBE_SIZE, NO_FILTER
    rows.values = get_row_address(data, data.n - rows.n)
    filter.data = &rows
    try:
        return run_filter_tasks(filter, pool, assign_block_task, assignment, 0, 1, 0)
    finally:
        filter.data = data


cdef int assign_once(
    Assignment* assignment, PoolState* pool, const void* centers, bint is_float32, int32_t* labels
) except -1 nogil:
    cdef DistanceFilter* filter = &assignment.filter
    set_filter_centers(filter, pool, centers, is_float32, filter.centers.k)
    start_projection(assignment, pool)
    assignment.labels, assignment.is_first_pass = labels, True
    probe_long_rows(assignment, pool)
    return run_filter_pass(filter, pool, assign_block_task, assignment, count_blocks(filter), True)


cdef void compute_bound_decrements(Assignment* assignment) noexcept nogil:
    """Compute from the centers' shifts how far each bound may have decreased.

    A Hamerly margin loses the shift of the row's own center and the largest shift of any other. A
    Yinyang lower bound loses the largest shift in its group.
    """
    cdef const DistanceFilter* filter = &assignment.filter
    cdef const float* shift = assignment.center_shift
    cdef float* decrement = assignment.bound_decrement
    cdef Py_ssize_t j, group, largest = 0, k = filter.centers.k
    cdef float second = 0  # the second largest shift

    if not has_group_bounds(assignment):
        for j in range(1, k):
            second = max(second, min(shift[j], shift[largest]))
            if shift[j] > shift[largest]:
                largest = j
        for j in range(k):
            decrement[j] = (shift[j] + (second if j == largest else shift[largest])) * ROUND_UP
    else:
        memset(decrement, 0, assignment.group_count * sizeof(float))
        for j in range(k):
            group = filter.center_to_slot[j] // (filter.tile_width * assignment.tiles_per_group)
            decrement[group] = max(decrement[group], shift[j])
