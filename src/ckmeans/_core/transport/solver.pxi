# The assignment of least cost under limits on the clusters' sizes, by successive shortest paths.
#
# Invariant: every edge has keys[a][b] + prices[a] - prices[b] >= 0. So each row is in a cluster
# that minimizes its cost minus the price, a cluster priced above the sink has its minimum size as
# its target, and one priced below has its maximum. Once no node has an excess, that is optimal.

cdef enum:
    MAX_PATH_REPETITIONS = 1024  # so that signals are checked often


cdef void list_members(Transport* state) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(state.k):
        state.nodes[i].members.size = 0
    for i in range(state.n):
        if not append_row(&state.nodes[state.labels[i]].members, KeyedRow(state.margins[i], i)):
            state.is_out_of_memory = True


cdef bint initialize_flows(Transport* state, double tolerance) noexcept nogil:
    """Set the targets and the excesses. Return whether any limit binds."""
    cdef Py_ssize_t i, j, k = state.k
    cdef double* sizes = state.excesses
    cdef double target
    cdef bint is_binding = False

    memset(sizes, 0, (k + 1) * sizeof(double))
    state.mean_weight = 0
    for i in range(state.n):
        sizes[state.labels[i]] += state.sample_weight[i] if state.sample_weight else 1
    for j in range(k):
        target = min(max(sizes[j], state.min_sizes[j]), state.max_sizes[j])
        if state.prices[j] != state.prices[k]:
            target = state.min_sizes[j] if state.prices[j] > state.prices[k] else state.max_sizes[j]
        set_target(state, j, target)
        state.mean_weight += sizes[j] / state.n
        state.excesses[j] = sizes[j] - target
        state.excesses[k] -= state.excesses[j]
        is_binding |= fabs(state.excesses[j]) > tolerance or state.prices[j] != state.prices[k]
    return is_binding


cdef Py_ssize_t find_shortest_path(Transport* state, Py_ssize_t source) noexcept nogil:
    """Return the nearest node with a deficit, or -1. Its path gets reduced costs of 0."""
    cdef PathSearch* search = &state.search
    cdef Py_ssize_t j, node = source, count = 0, k = state.k
    cdef double distance = 0, pivot

    for j in range(search.padded_count):
        search.distances[j], search.entry_costs[j] = INFINITY, -state.prices[j]
    while state.excesses[node] >= 0:
        state.scanned_nodes[count], state.scanned_distances[count] = node, distance
        count += 1
        search.distances[node] = search.entry_costs[node] = INFINITY
        node = state.job.data.kernels.relax_edges(
            search, state.keys + node * state.stride, distance + state.prices[node], node
        )
        if node < 0:
            return -1
        distance = max(distance, search.distances[node])
    # Only differences of prices matter. The median node keeps its price, so that the large price of
    # a remote cluster costs the others no precision.
    pivot = state.scanned_distances[k // 2] if count > k // 2 else distance
    if pivot != distance:
        for j in range(k + 1):
            if search.entry_costs[j] < INFINITY:
                state.prices[j] += distance - pivot
    for j in range(count):
        state.prices[state.scanned_nodes[j]] += state.scanned_distances[j] - pivot
    return node


cdef bint find_path_rows(
    Transport* state, Py_ssize_t source, Py_ssize_t end, bint is_new_path
) noexcept nogil:
    """Set `path_rows`. Return whether each edge has a row at the key that the path needs."""
    cdef double* path_keys = state.scanned_distances
    cdef double amount = min(state.excesses[source], -state.excesses[end])
    cdef Py_ssize_t a, b = end
    cdef bint is_exact = True

    state.path_rows[source] = -1
    while b != source and not state.is_out_of_memory:
        a = <Py_ssize_t>state.search.predecessors[b]
        if not is_new_path and state.keys[a * state.stride + b] != path_keys[b]:
            return False
        path_keys[b], state.path_rows[b] = state.keys[a * state.stride + b], -1
        if a < state.k and b < state.k:
            state.path_rows[b] = get_cheapest_row(state, a, b)
            if state.path_rows[b] >= 0:
                find_edge(state, a, b).moved_count += 1
            else:
                is_exact = False
                if is_new_path:
                    tighten_key(state, a, b, amount)
        b = a
    return is_exact and not state.is_out_of_memory


cdef inline Py_ssize_t find_origin(const Transport* state, Py_ssize_t b) noexcept nogil:
    """Return the node of the path from which weight moves to b.

    A split row on consecutive edges moves directly, or its part between them would limit each step.
    """
    cdef Py_ssize_t a = <Py_ssize_t>state.search.predecessors[b]
    while state.path_rows[b] >= 0 and state.path_rows[a] == state.path_rows[b]:
        a = <Py_ssize_t>state.search.predecessors[a]
    return a


cdef void augment_path(Transport* state, Py_ssize_t source, Py_ssize_t end) noexcept nogil:
    """Move weight along the path, for as long as its keys stay the same, as tied rows' do."""
    cdef Py_ssize_t a, b, repetition
    cdef double amount

    for repetition in range(MAX_PATH_REPETITIONS):
        amount = min(state.excesses[source], -state.excesses[end])
        if not (amount > 0 and find_path_rows(state, source, end, repetition == 0)):
            return
        b = end
        while b != source:
            a = find_origin(state, b)
            amount, b = min(amount, get_capacity(state, a, b, state.path_rows[b])), a
        b = end
        while b != source:
            a = find_origin(state, b)
            push_flow(state, a, b, state.path_rows[b], amount)
            b = a
        state.excesses[source] -= amount
        state.excesses[end] += amount


cdef int remove_excesses(Transport* state, double tolerance, PoolState* pool) except -1 nogil:
    cdef Py_ssize_t end, source = 0, idle_count = 0, path_count = 0
    # The sources take turns, which keeps the prices of distant regions in step.
    while idle_count <= state.k and not state.is_out_of_memory:
        idle_count += 1
        end = find_shortest_path(state, source) if state.excesses[source] > tolerance else -1
        if end >= 0:
            augment_path(state, source, end)
            idle_count, path_count = 0, path_count + 1
            if path_count % 16 == 0 and (
                fabs(get_time() - pool.last_signal_check) > tuning.SIGNAL_CHECK_SECONDS
            ):
                check_signals(pool, 0)
        source = source + 1 if source < state.k else 0
    return 0


cdef class TransportSolver:
    """Solves assignments under the same feasible limits, one after another, and reuses its heaps.

    `prices` has one value for each cluster, and then the sink's. `keys` are the last solution's,
    unless no limit binds.
    """

    cdef Transport state
    cdef readonly object prices, keys
    cdef object min_sizes, max_sizes, buffer
    cdef object inputs  # those that `state` points to, if its heaps describe the last solution

    def __init__(self, min_sizes, max_sizes):
        cdef Transport* state = &self.state
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t j, k = len(min_sizes)
        self.min_sizes, self.max_sizes = min_sizes, max_sizes
        state.min_sizes = get_float64_values(min_sizes, "min_sizes", k)
        state.max_sizes = get_float64_values(max_sizes, "max_sizes", k)
        state.stride = round_up(k + 1, COST_PADDING)
        state.search.padded_count = round_up(k + 1, COST_PADDING // 4)
        keys, prices = np.full((k + 1, state.stride), INFINITY), np.zeros(state.stride)
        state.keys, state.prices = <double*>get_address(keys), <double*>get_address(prices)
        self.keys, self.prices = keys[:, : k + 1], prices[: k + 1]
        state.nodes = <Node*>calloc(k, sizeof(Node))
        if state.nodes == NULL:
            raise MemoryError
        state.k = k
        self.allocate_buffers(&arena)
        self.buffer = create_arena_buffer(&arena)
        self.allocate_buffers(&arena)
        for j in range(k * state.stride):
            state.limits[j] = -INFINITY

    cdef void allocate_buffers(self, Arena* arena) noexcept:
        cdef Transport* state = &self.state
        cdef Py_ssize_t size = state.stride * sizeof(double)
        state.edge_indices = <int32_t*>arena_allocate(arena, state.k, size // 2)
        state.limits = <double*>arena_allocate(arena, state.k, size)
        state.minima = <double*>arena_allocate(arena, state.k, size)
        state.targets = <double*>arena_allocate(arena, 1, size)
        state.excesses = <double*>arena_allocate(arena, 1, size)
        state.search.entry_costs = <double*>arena_allocate(arena, 1, size)
        state.search.distances = <double*>arena_allocate(arena, 1, size)
        state.search.predecessors = <double*>arena_allocate(arena, 1, size)
        state.scanned_distances = <double*>arena_allocate(arena, 1, size)
        state.path_rows = <Py_ssize_t*>arena_allocate(arena, state.stride, sizeof(Py_ssize_t))
        state.scanned_nodes = <Py_ssize_t*>arena_allocate(arena, state.stride, sizeof(Py_ssize_t))

    def __dealloc__(self):
        cdef Node* nodes = self.state.nodes
        cdef Py_ssize_t a, p
        for a in range(self.state.k):
            for p in range(nodes[a].edge_count):
                free(nodes[a].edges[p].heap.entries)
            free(nodes[a].edges)
            free(nodes[a].members.entries)
        free(nodes)
        free(self.state.split_flows)
        free(self.state.split_rows)

    def predict_prices(self, centers):
        """Adapt `prices` to float64 `centers`, which are near those of the last solution."""
        cdef Transport* state = &self.state
        cdef Py_ssize_t a, edge_count = 1
        if self.inputs is None:
            return
        cdef Centers moved = Centers(
            <double*>get_float64_values(centers, "centers", state.k * state.job.data.d), NULL,
            state.k,
        )
        for a in range(state.k):
            edge_count += state.nodes[a].edge_count
        buffer = np_empty(edge_count * sizeof(Boundary), np.uint8)
        cdef Boundary* boundaries = <Boundary*>get_address(buffer)
        with nogil:
            predict_prices(state, &moved, boundaries)

    def solve(
        self, MaskedCenters centers not None, sample_weight, labels, margins, thresholds,
        double tolerance,
    ):
        """Change `labels`, `margins` and `prices` until no size is off by more than `tolerance`.

        The labels and margins are those of `centers`, whose offsets are a copy of the prices. The
        rows with margins below their cluster's threshold are scanned first, which affects only the
        speed. Return the indices of the split rows, and their weights in each cluster.
        """
        cdef Transport* state = &self.state
        cdef PoolState* pool = centers.thread_pool.state
        cdef Py_ssize_t j, k = state.k, n = centers.state.job.data.n
        cdef bint is_binding
        self.inputs = None
        state.job, state.n, state.split_count = &centers.state.job, n, 0
        get_float64_values(centers.offsets, "offsets", k)
        check_labels(labels, n, k)
        state.labels, state.sample_weight = <int32_t*>get_address(labels), NULL
        state.margins = <double*>get_float64_values(margins, "margins", n)
        if sample_weight is not None:
            state.sample_weight = get_float64_values(sample_weight, "sample_weight", n)
        cdef const double* initial_thresholds = get_float64_values(thresholds, "thresholds", k)
        for j in range(k):
            state.nodes[j].threshold = initial_thresholds[j]
        costs = np_empty(2 * pool.size * state.stride)
        state.costs = <double*>get_address(costs)
        state.centers = Centers(<double*>centers.state.centers, NULL, k)
        with nogil:
            is_binding = initialize_flows(state, tolerance)
            if is_binding:
                list_members(state)
                run_tasks(pool, reset_node_task, state, 0, k, 100.0 * n)
                remove_excesses(state, tolerance, pool)
        if state.is_out_of_memory:
            raise MemoryError
        self.inputs = (centers, sample_weight, labels) if is_binding else None
        for j in range(k):  # these prices differ only by rounding
            if state.min_sizes[j] < state.targets[j] < state.max_sizes[j]:
                state.prices[j] = state.prices[k]
        if not state.split_count:
            return None
        rows, flows = np_empty(state.split_count, np.intp), np_empty((state.split_count, k))
        memcpy(<void*>get_address(rows), state.split_rows, rows.nbytes)
        memcpy(<void*>get_address(flows), state.split_flows, flows.nbytes)
        rows, flows = rows[rows >= 0], flows[rows >= 0]
        labels[rows] = flows.argmax(axis=1)
        return (rows, flows) if len(rows) else None
