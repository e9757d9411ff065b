# Put similar centers in the same tile, so that a row's lower bounds prune most tiles.


cdef int compare_keys(const void* a, const void* b) noexcept nogil:
    cdef const KeyedCenter* first = <const KeyedCenter*>a
    cdef const KeyedCenter* second = <const KeyedCenter*>b
    return (first.key > second.key) - (first.key < second.key)


cdef void partition_centers(KeyedCenter* order, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Put the item of this `rank` in its sorted position, after all smaller keys (Hoare 1961)."""
    cdef Py_ssize_t i, j, first = 0, last = count - 1
    cdef double pivot
    while first < last:
        i, j, pivot = first, last, order[rank].key
        while i <= j:
            while order[i].key < pivot:
                i += 1
            while pivot < order[j].key:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        first, last = i if j < rank else first, j if rank < i else last


cdef Py_ssize_t bisect_centers(
    const DistanceFilter* filter, KeyedCenter* order, Py_ssize_t count, double* means
) noexcept nogil:
    """Split by a few iterations of 2-means, and return the size of the left side: whole tiles."""
    cdef const KernelTable* kernels = filter.data.kernels
    cdef Py_ssize_t p, j, iteration, d = filter.data.d
    cdef Py_ssize_t left_count = ceil_div(count, filter.tile_width) // 2 * filter.tile_width
    cdef const double* values = filter.centers.values
    cdef const double* center
    cdef double* mean
    cdef double key, fraction
    if left_count == 0:
        return 0

    memcpy(means, values + order[0].center * d, d * sizeof(double))
    memcpy(means + d, values + order[count // 2].center * d, d * sizeof(double))
    for iteration in range(tuning.BISECTION_ITERATIONS):
        for p in range(count):
            center = values + order[p].center * d
            key = (
                kernels.compute_point_distance(center, means, d)
                - kernels.compute_point_distance(center, means + d, d)
            )
            order[p].key = key if key == key else 0  # NaN would break the sort
        partition_centers(order, count, left_count)
        if iteration + 1 == tuning.BISECTION_ITERATIONS:
            break
        memset(means, 0, 2 * d * sizeof(double))
        for p in range(count):
            center = values + order[p].center * d
            mean = means if p < left_count else means + d
            fraction = 1.0 / (left_count if p < left_count else count - left_count)
            for j in range(d):
                mean[j] += fraction * center[j]
    return left_count


cdef int bisect_recursively(
    const DistanceFilter* filter, KeyedCenter* order, Py_ssize_t count, double* means,
    PoolState* pool,
) except -1 nogil:
    """`pool`, unless NULL, only checks for signals."""
    if pool and count * filter.data.d > tuning.BISECTION_SIGNAL_VALUES:
        check_signals(pool, 0)
    cdef Py_ssize_t left_count = bisect_centers(filter, order, count, means)
    if left_count:
        bisect_recursively(filter, order, left_count, means, pool)
        bisect_recursively(filter, order + left_count, count - left_count, means, pool)
    return 0


cdef void assign_slots(DistanceFilter* filter, const KeyedCenter* order) noexcept nogil:
    cdef int slot
    for slot in range(filter.centers.k):
        filter.slot_to_center[slot] = order[slot].center
        filter.center_to_slot[order[slot].center] = slot
    memset(filter.is_tile_stale, True, filter.tile_count)


cdef int group_centers_by_position(
    DistanceFilter* filter, KeyedCenter* order, double* bisection_centers, PoolState* pool
) except -1 nogil:
    """`order` is a buffer of k items, and `bisection_centers` one of 2 d."""
    cdef int slot
    for slot in range(filter.centers.k):
        order[slot].center = slot
    bisect_recursively(filter, order, filter.centers.k, bisection_centers, pool)
    assign_slots(filter, order)
    return 0


cdef Py_ssize_t find_widest_axis(
    const DistanceFilter* filter, const KeyedCenter* order, Py_ssize_t count
) noexcept nogil:
    """Return the coordinate of the largest variance among a sample of these centers."""
    cdef Py_ssize_t p, j, widest = 0, width = count_coordinates(filter)
    cdef Py_ssize_t step = ceil_div(count, tuning.TREE_SAMPLE_SIZE)
    cdef double[MAX_PROJECTION_WIDTH] sums, squares
    cdef const double* center
    for j in range(width):
        sums[j] = squares[j] = 0
    for p from 0 <= p < count by step:
        center = filter.center_coordinates + order[p].center * width
        for j in range(width):
            sums[j] += center[j]
            squares[j] += center[j] * center[j]
    for j in range(width):
        squares[j] -= sums[j] * sums[j] / ceil_div(count, step)
        widest = j if squares[j] > squares[widest] else widest
    return widest


cdef void split_tree_node(
    DistanceFilter* filter, KeyedCenter* order, Py_ssize_t first_tile, Py_ssize_t count
) noexcept nogil:
    """A left subtree has a power of two of tiles, so a tile's index spells out its path."""
    cdef Py_ssize_t left_tiles = round_up_to_power_of_two(ceil_div(count, filter.tile_width)) // 2
    cdef Py_ssize_t p, left_count = left_tiles * filter.tile_width
    if left_tiles == 0:
        return
    cdef Py_ssize_t axis = find_widest_axis(filter, order, count), width = count_coordinates(filter)
    for p in range(count):
        order[p].key = filter.center_coordinates[order[p].center * width + axis]
    partition_centers(order, count, left_count)
    filter.splits[first_tile + left_tiles] = Split(<int32_t>axis, <float>order[left_count].key)
    split_tree_node(filter, order, first_tile, left_count)
    split_tree_node(filter, order + left_count, first_tile + left_tiles, count - left_count)


cdef void group_centers_by_tree(DistanceFilter* filter, KeyedCenter* order) noexcept nogil:
    """Make the tiles the leaves of a k-d tree over `center_coordinates`."""
    cdef int slot
    for slot in range(filter.centers.k):
        order[slot].center = slot
    split_tree_node(filter, order, 0, filter.centers.k)
    assign_slots(filter, order)


cdef void group_centers_by_key(DistanceFilter* filter, KeyedCenter* order) noexcept nogil:
    qsort(order, filter.centers.k, sizeof(KeyedCenter), compare_keys)
    assign_slots(filter, order)


def order_by_tiles(RowBlock centers not None):
    """Return the tile width, and an order of float64 `centers` in which each tile is compact."""
    cdef DistanceFilter filter
    cdef Py_ssize_t j, k = centers.data.n, d = centers.data.d
    plan_filter(&filter, &centers.data, k, NO_FILTER, 1)
    filter.centers.values = <double*>get_float64_values(centers.values, "centers", k * d)
    keys = np_empty(k * sizeof(KeyedCenter) + 2 * d * sizeof(double), np.uint8)
    cdef KeyedCenter* order = <KeyedCenter*>get_address(keys)
    cdef Py_ssize_t[::1] result = np_empty(k, np.intp)
    with nogil:
        for j in range(k):
            order[j].center = <int>j
        bisect_recursively(&filter, order, k, <double*>(order + k), centers.thread_pool.state)
        for j in range(k):
            result[j] = order[j].center
    return filter.tile_width, result.base
