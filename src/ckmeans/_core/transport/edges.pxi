# The graph of the transportation problem (Tokuyama and Nakano 1995), evaluated lazily.
#
# Its nodes are the k clusters and a sink. keys[a][b] <= the increase in cost from moving any row of
# cluster a to b. A key is tightened when a shortest path depends on it, in up to three steps:
#   1. The rows' margins bound it, with no distance computed.
#   2. The rows of small margins are scanned against all centers, which gives their exact minima.
#   3. The edge gets a heap of its cheapest scanned rows. Only such an edge can move a row.

cdef enum:
    MIN_HEAP_CAPACITY = 8
    MAX_IDLE_SOLUTIONS = 3  # after which an edge that has moved no row loses its heap
    ROWS_PER_PAIR = 8  # from this many rows for each pair of clusters, every edge has a heap
    MIN_SCANNED_ROWS = 64
    GROWTH_FACTOR = 3  # of a heap or a scan that was too small
    MARGIN_SAMPLE_SIZE = 31
    ROW_BATCH_SIZE = 32  # rows that are prefetched together


cdef struct Edge:
    RowList heap  # an entry whose row has left is dropped at the top
    Py_ssize_t target, moved_count, idle_count

cdef struct Node:
    # The cluster's rows, and some that have left it. A key is a margin: at most the gap to the
    # row's next best center, at the job's offsets; negative infinity for a row that has arrived.
    RowList members
    double threshold  # the members of smaller margins have been scanned
    Py_ssize_t scanned_count
    Edge* edges  # those with heaps
    Py_ssize_t edge_count

cdef struct Transport:
    const MaskedJob* job
    Centers centers
    const double* sample_weight  # NULL for ones
    double mean_weight
    Py_ssize_t n, k, stride  # `stride` is between the rows of the matrices
    int32_t* labels  # -1 - s for a row that is split, as row s of `split_flows` describes
    double* margins
    double* keys  # for each pair of nodes; infinite if there is no edge
    double* minima  # of the keys of the rows that have been scanned, or have arrived
    double* limits  # <= the key of any scanned row outside the heap; -infinity without a heap
    int32_t* edge_indices  # in `Node.edges`; valid only if the edge has a heap
    Node* nodes
    double* costs  # for each worker, those of one row, and as much room for indices

    double* split_flows  # k weights for each split row
    Py_ssize_t* split_rows  # -1 for an unused entry
    Py_ssize_t split_count, split_capacity

    const double* min_sizes
    const double* max_sizes
    double* targets  # each cluster's flow to the sink, within its limits
    double* excesses  # for each node, inflow minus outflow
    double* prices  # for each node
    PathSearch search
    Py_ssize_t* scanned_nodes
    double* scanned_distances
    Py_ssize_t* path_rows  # for each node of a path, the row that moves to it; -1 beside the sink
    bint is_out_of_memory


cdef inline double get_flow(
    const Transport* state, Py_ssize_t row, Py_ssize_t cluster
) noexcept nogil:
    """Return the weight of `row` that is in `cluster`."""
    cdef Py_ssize_t label = state.labels[row]
    if label < 0:
        return state.split_flows[(-1 - label) * state.k + cluster]
    if label != cluster:
        return 0
    return state.sample_weight[row] if state.sample_weight else 1


cdef inline Edge* find_edge(const Transport* state, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Return edge (a, b) if it has a heap, and otherwise NULL."""
    if state.limits[a * state.stride + b] == -INFINITY:
        return NULL
    return state.nodes[a].edges + state.edge_indices[a * state.stride + b]


cdef inline double* get_limit(
    const Transport* state, Py_ssize_t a, const Edge* edge
) noexcept nogil:
    return state.limits + a * state.stride + edge.target


cdef inline double get_unscanned_bound(
    const Transport* state, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    return state.nodes[a].threshold + (state.job.offsets[b] - state.job.offsets[a])


cdef inline void update_key(Transport* state, Py_ssize_t a, Edge* edge) noexcept nogil:
    while edge.heap.size and not get_flow(state, edge.heap.entries[0].row, a):
        pop_heap(&edge.heap)
    state.keys[a * state.stride + edge.target] = min(
        edge.heap.entries[0].key if edge.heap.size else INFINITY,
        get_limit(state, a, edge)[0],
        get_unscanned_bound(state, a, edge.target),
    )


cdef void scan_row(Transport* state, Py_ssize_t a, Py_ssize_t row, double* costs) noexcept nogil:
    """Write the `costs` of a row of cluster a, and add it to that cluster's minima and heaps."""
    cdef const KernelTable* kernels = state.job.data.kernels
    cdef double* limits = state.limits + a * state.stride
    cdef int32_t* targets = <int32_t*>(costs + state.stride)
    cdef Py_ssize_t p, b, count
    kernels.compute_center_costs(state.job, row, costs)
    count = kernels.scan_keys(costs, a, state.k, state.minima + a * state.stride, limits, targets)
    for p in range(count):
        b = targets[p]
        push_bounded_heap(
            &find_edge(state, a, b).heap, KeyedRow(costs[b] - costs[a], row), limits + b
        )


cdef Py_ssize_t select_members(
    const Transport* state, Py_ssize_t a, Py_ssize_t* position, double low, double high,
    Py_ssize_t* rows,
) noexcept nogil:
    """List and prefetch the next batch of members whose margins are in [low, high)."""
    cdef RowList members = state.nodes[a].members
    cdef Py_ssize_t p = position[0], count = 0
    while p < members.size and count < ROW_BATCH_SIZE:
        rows[count] = members.entries[p].row
        count += (members.entries[p].key >= low) & (members.entries[p].key < high)
        p += 1
    position[0] = p
    for p in range(count):
        prefetch(state.labels + rows[p])
        prefetch(get_row_address(&state.job.data, rows[p]))
        prefetch(get_row_address(&state.job.data, rows[p] + 1) - 1)
    return count


cdef void scan_members(
    Transport* state, Py_ssize_t a, double threshold, double* costs
) noexcept nogil:
    """Raise the threshold of cluster a, and set the keys of its edges."""
    cdef Node* node = state.nodes + a
    cdef double* minima = state.minima + a * state.stride
    cdef double* keys = state.keys + a * state.stride
    cdef Py_ssize_t[ROW_BATCH_SIZE] rows
    cdef Py_ssize_t p, count, position = 0

    while position < node.members.size:
        count = select_members(state, a, &position, max(node.threshold, -DBL_MAX), threshold, rows)
        for p in range(count):
            if get_flow(state, rows[p], a):
                scan_row(state, a, rows[p], costs)
        node.scanned_count += count
    node.threshold = threshold
    for p in range(state.k):
        keys[p] = min(minima[p], get_unscanned_bound(state, a, p))
    for p in range(node.edge_count):
        update_key(state, a, node.edges + p)


cdef bint clear_heap(
    Transport* state, Py_ssize_t a, Edge* edge, Py_ssize_t capacity
) noexcept nogil:
    capacity = MIN_HEAP_CAPACITY + min(capacity, state.nodes[a].members.size)
    edge.heap.size, get_limit(state, a, edge)[0] = 0, INFINITY
    if capacity != edge.heap.capacity and not reserve_rows(&edge.heap, capacity):
        state.is_out_of_memory = True
    return not state.is_out_of_memory


cdef void fill_heap(Transport* state, Py_ssize_t a, Edge* edge, Py_ssize_t capacity) noexcept nogil:
    """Collect at least half of `capacity` of the edge's cheapest scanned rows, or all of them."""
    cdef const Dataset* data = &state.job.data
    cdef const Node* node = state.nodes + a
    cdef double* limit = get_limit(state, a, edge)
    cdef double key, max_margin, gap = state.job.offsets[edge.target] - state.job.offsets[a]
    cdef Py_ssize_t[ROW_BATCH_SIZE] rows
    cdef Py_ssize_t p, count, position = 0

    if not clear_heap(state, a, edge, capacity):
        return
    while position < node.members.size:
        max_margin = min(node.threshold, limit[0] - gap)
        count = select_members(state, a, &position, -INFINITY, max_margin, rows)
        for p in range(count):
            key = (
                data.kernels.compute_row_distance(data, rows[p], &state.centers, edge.target)
                - data.kernels.compute_row_distance(data, rows[p], &state.centers, a)
            )
            if key < limit[0] and get_flow(state, rows[p], a):
                push_bounded_heap(&edge.heap, KeyedRow(key, rows[p]), limit)
    update_key(state, a, edge)


cdef Edge* add_edge(Transport* state, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Return an edge whose heap has no capacity yet, or NULL if memory is exhausted."""
    cdef Node* node = state.nodes + a
    cdef Edge* edges = <Edge*>realloc(node.edges, (node.edge_count + 1) * sizeof(Edge))
    if edges == NULL:
        state.is_out_of_memory = True
        return NULL
    edges[node.edge_count] = Edge(RowList(NULL, 0, 0), b, 0, 0)
    state.edge_indices[a * state.stride + b] = <int32_t>node.edge_count
    node.edges, node.edge_count = edges, node.edge_count + 1
    return edges + node.edge_count - 1


cdef void reset_node_task(void* context, Py_ssize_t a, Py_ssize_t worker) noexcept nogil:
    """Prepare cluster a for new centers. The edges that last moved rows are likely to again."""
    cdef Transport* state = <Transport*>context
    cdef Node* node = state.nodes + a
    cdef double threshold = node.threshold
    cdef Py_ssize_t p, count = 0, min_capacity = state.n // (ROWS_PER_PAIR * state.k * state.k)
    cdef Edge* edge

    for p in range(state.stride):
        state.minima[a * state.stride + p] = INFINITY
    for p in range(state.k):
        if min_capacity and p != a and find_edge(state, a, p) == NULL:
            add_edge(state, a, p)
    for p in range(node.edge_count):
        edge = node.edges + p
        edge.idle_count = 0 if edge.moved_count else edge.idle_count + 1
        if edge.idle_count <= MAX_IDLE_SOLUTIONS or min_capacity:
            clear_heap(state, a, edge, max(edge.moved_count, 2 * min(min_capacity, 32)))
            state.edge_indices[a * state.stride + edge.target] = <int32_t>count
            node.edges[count] = Edge(edge.heap, edge.target, 0, edge.idle_count)
            count += 1
        else:
            get_limit(state, a, edge)[0] = -INFINITY
            free(edge.heap.entries)
    node.edge_count, node.threshold, node.scanned_count = count, -INFINITY, 0
    if not state.is_out_of_memory:
        scan_members(state, a, threshold, state.costs + 2 * worker * state.stride)


cdef double choose_threshold(const Node* node) noexcept nogil:
    """Return a threshold that is several times as large, and admits several times the rows."""
    cdef double[MARGIN_SAMPLE_SIZE] sample
    cdef Py_ssize_t p, size = node.members.size
    cdef Py_ssize_t count = MIN_SCANNED_ROWS + GROWTH_FACTOR * node.scanned_count
    cdef double threshold
    if count >= size:
        return INFINITY
    for p in range(MARGIN_SAMPLE_SIZE):
        sample[p] = max(node.members.entries[p * size // MARGIN_SAMPLE_SIZE].key, 0.0)
    threshold = select_by_rank(sample, MARGIN_SAMPLE_SIZE, count * MARGIN_SAMPLE_SIZE // size)
    threshold = max(threshold, GROWTH_FACTOR * node.threshold)
    return threshold if threshold > 0 else INFINITY


cdef void tighten_key(Transport* state, Py_ssize_t a, Py_ssize_t b, double amount) noexcept nogil:
    """Take the next step for edge (a, b), along which about `amount` of weight is to move."""
    cdef Edge* edge = find_edge(state, a, b)
    cdef Py_ssize_t capacity = <Py_ssize_t>min(amount / (4 * state.mean_weight), <double>state.n)

    if get_unscanned_bound(state, a, b) <= state.keys[a * state.stride + b]:
        scan_members(state, a, choose_threshold(state.nodes + a), state.costs)
        return
    edge = edge if edge else add_edge(state, a, b)
    if edge:
        fill_heap(state, a, edge, max(capacity, GROWTH_FACTOR * edge.heap.capacity))
