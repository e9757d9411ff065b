# Moving weight along the edges of the graph. A weighted row may be split between clusters.


cdef bint split_row(Transport* state, Py_ssize_t row) noexcept nogil:
    """Give a whole row an entry of `split_flows`. Return False if memory is exhausted."""
    cdef Py_ssize_t s = 0, k = state.k, capacity = 2 * state.split_capacity + 16
    cdef void* flows
    cdef void* rows
    while s < state.split_count and state.split_rows[s] >= 0:
        s += 1
    if s == state.split_capacity:
        flows = realloc(state.split_flows, capacity * k * sizeof(double))
        state.split_flows = <double*>flows if flows else state.split_flows
        rows = realloc(state.split_rows, capacity * sizeof(Py_ssize_t))
        state.split_rows = <Py_ssize_t*>rows if rows else state.split_rows
        if not (flows and rows):
            state.is_out_of_memory = True
            return False
        state.split_capacity = capacity
    memset(state.split_flows + s * k, 0, k * sizeof(double))
    state.split_flows[s * k + state.labels[row]] = get_flow(state, row, state.labels[row])
    state.split_rows[s], state.labels[row] = row, <int32_t>(-1 - s)
    state.split_count = max(state.split_count, s + 1)
    return True


cdef void move_row(
    Transport* state, Py_ssize_t row, Py_ssize_t a, Py_ssize_t b, double amount
) noexcept nogil:
    """Move `amount` of the weight of `row` from cluster a to b."""
    cdef bint is_leaving = amount >= get_flow(state, row, a), is_new = not get_flow(state, row, b)
    cdef Py_ssize_t j, count = 0
    cdef double* flows
    cdef double* keys
    cdef double own_cost
    cdef Edge* edge

    if is_leaving and state.labels[row] >= 0:
        state.labels[row] = <int32_t>b
    elif state.labels[row] < 0 or split_row(state, row):
        flows = state.split_flows + (-1 - state.labels[row]) * state.k
        flows[a] -= amount
        flows[b] += amount
        for j in range(state.k):
            count += flows[j] > 0
        if count == 1:
            state.split_rows[-1 - state.labels[row]], state.labels[row] = -1, <int32_t>b
    state.margins[row] = -1
    for j in range(state.nodes[a].edge_count if is_leaving else 0):
        edge = state.nodes[a].edges + j
        if edge.heap.size and edge.heap.entries[0].row == row:
            update_key(state, a, edge)
    if is_new:
        state.is_out_of_memory |= not append_row(&state.nodes[b].members, KeyedRow(-INFINITY, row))
        scan_row(state, b, row, state.costs)
        keys, own_cost = state.keys + b * state.stride, state.costs[b]
        for j in range(state.k):
            keys[j] = min(keys[j], state.costs[j] - own_cost)


cdef void set_target(Transport* state, Py_ssize_t j, double target) noexcept nogil:
    """Set cluster j's flow to the sink. Edges at no cost change it within its limits."""
    cdef Py_ssize_t k = state.k
    state.targets[j] = target
    state.keys[j * state.stride + k] = 0 if target < state.max_sizes[j] else INFINITY
    state.keys[k * state.stride + j] = 0 if target > state.min_sizes[j] else INFINITY


cdef Py_ssize_t get_cheapest_row(const Transport* state, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Return the row that has the key of edge (a, b), or -1 if that key is only a bound."""
    cdef const Edge* edge = find_edge(state, a, b)
    if edge == NULL or edge.heap.size == 0:
        return -1
    cdef double bound = min(get_limit(state, a, edge)[0], get_unscanned_bound(state, a, b))
    return edge.heap.entries[0].row if edge.heap.entries[0].key <= bound else -1


cdef double get_capacity(
    const Transport* state, Py_ssize_t a, Py_ssize_t b, Py_ssize_t row
) noexcept nogil:
    """Return the weight that can move from node a to b. Between clusters, it is that of `row`."""
    if b == state.k:
        return state.max_sizes[a] - state.targets[a]
    if a == state.k:
        return state.targets[b] - state.min_sizes[b]
    return get_flow(state, row, a)


cdef void push_flow(
    Transport* state, Py_ssize_t a, Py_ssize_t b, Py_ssize_t row, double amount
) noexcept nogil:
    """Move `amount`, at most the capacity. A saturated target equals its limit exactly."""
    cdef bint is_saturated = amount >= get_capacity(state, a, b, row)
    if b == state.k:
        set_target(state, a, state.max_sizes[a] if is_saturated else state.targets[a] + amount)
    elif a == state.k:
        set_target(state, b, state.min_sizes[b] if is_saturated else state.targets[b] - amount)
    else:
        move_row(state, row, a, b, amount)
