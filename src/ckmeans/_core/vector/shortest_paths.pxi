# The inner loops of the transportation solver, with a node of its graph in each lane.


cdef Py_ssize_t relax_edges(
    PathSearch* search, const double* keys, double base, Py_ssize_t node
) noexcept nogil:
    """Relax the edges from `node`: the path to j has length `keys[j] + entry_costs[j] + base`.

    Return the first of the nearest unscanned nodes, or -1 if none has been reached.
    """
    cdef PathSearch arrays = search[0]  # a copy, so that its fields stay in registers
    cdef double[DOUBLE_LANES] lanes
    cdef vd length, known, smallest = vd_set(INFINITY)
    cdef Py_ssize_t j
    cdef uint32_t is_larger = 0

    for j from 0 <= j < arrays.padded_count by DOUBLE_LANES:
        length = vd_add(vd_add(vd_load(keys + j), vd_load(arrays.entry_costs + j)), vd_set(base))
        known = vd_load(arrays.distances + j)
        vd_store(
            arrays.predecessors + j,
            vd_select_less(length, known, vd_set(node), vd_load(arrays.predecessors + j)),
        )
        known = vd_min(length, known)
        vd_store(arrays.distances + j, known)
        smallest = vd_min(smallest, known)
    vd_store(lanes, smallest)
    for j in range(1, DOUBLE_LANES):
        lanes[0] = min(lanes[0], lanes[j])
    if not lanes[0] < INFINITY:
        return -1
    for j from 0 <= j < arrays.padded_count by DOUBLE_LANES:
        is_larger = vd_less(vd_set(lanes[0]), vd_load(arrays.distances + j))
        if is_larger != mask_low_bits(DOUBLE_LANES):
            break
    return j + count_trailing_zeros(~is_larger)


cdef Py_ssize_t scan_keys(
    const double* costs, Py_ssize_t label, Py_ssize_t k, double* minima, const double* limits,
    int32_t* out,
) noexcept nogil:
    """Lower `minima` to a row's keys, `costs - costs[label]`, and list those below their `limits`.

    Return how many are listed. The arrays are padded, and the padding of `limits` is -infinity.
    """
    cdef Py_ssize_t j, count = 0
    cdef vd key, own_cost = vd_set(costs[label])
    cdef uint32_t is_below
    for j from 0 <= j < k by DOUBLE_LANES:
        key = vd_sub(vd_load(costs + j), own_cost)
        vd_store(minima + j, vd_min(key, vd_load(minima + j)))
        is_below = vd_less(key, vd_load(limits + j))
        while is_below:
            out[count] = <int32_t>(j + count_trailing_zeros(is_below))
            count, is_below = count + 1, is_below & (is_below - 1)
    return count
