# Prices for centers that have moved, which keep the boundaries between clusters about in place.
#
# With the previous prices, a move could shift whole regions, and the solver would move their rows
# back one by one. The rows at the top of an edge's heap show how its key has changed, and how many
# rows a given error would displace. The prices follow those changes by weighted least squares.

cdef enum:
    PROBE_ROWS = 7  # the top three levels of a heap
    MAX_PREDICTION_ITERATIONS = 64

cdef struct Boundary:
    int32_t a, b
    double density  # rows for each unit of cost

cdef struct Laplacian:
    Boundary* boundaries
    Py_ssize_t boundary_count
    double* diagonal
    double* residuals


cdef void add_boundary(
    const Transport* state, const Centers* centers, Py_ssize_t a, const Edge* edge,
    Laplacian* system,
) noexcept nogil:
    cdef const Dataset* data = &state.job.data
    cdef Py_ssize_t p, b = edge.target, count = 0
    cdef double density, change = 0, width = 0
    cdef KeyedRow entry

    for p in range(min(edge.heap.size, <Py_ssize_t>PROBE_ROWS)):
        entry = edge.heap.entries[p]
        if get_flow(state, entry.row, a):
            change += (
                data.kernels.compute_row_distance(data, entry.row, centers, b)
                - data.kernels.compute_row_distance(data, entry.row, centers, a)
                - entry.key
            )
            width = max(width, entry.key + (state.prices[a] - state.prices[b]))
            count += 1
    if count < 2:
        return
    change /= count
    density = (count - 1) / (width + 1e-3 * fabs(change))  # tied rows have no width
    if isfinite(density * change):
        system.boundaries[system.boundary_count] = Boundary(<int32_t>a, <int32_t>b, density)
        system.boundary_count += 1
        system.diagonal[a] += density
        system.diagonal[b] += density
        system.residuals[a] -= density * change
        system.residuals[b] += density * change


cdef void solve_laplacian(
    Laplacian* system, Py_ssize_t k, double* solution, double* direction, double* product
) noexcept nogil:
    """Add to `solution` by conjugate gradients, except where the diagonal is 0."""
    cdef double* residuals = system.residuals
    cdef double norm, previous_norm = INFINITY, first_norm = 0, step, flow
    cdef Py_ssize_t j, _iteration
    cdef Boundary boundary

    memset(direction, 0, k * sizeof(double))
    for _iteration in range(MAX_PREDICTION_ITERATIONS):
        norm = step = 0
        for j in range(k):
            product[j] = residuals[j] / system.diagonal[j] if system.diagonal[j] else 0
            norm += residuals[j] * product[j]
        first_norm = max(first_norm, norm)
        if not norm > 1e-8 * first_norm:
            return
        for j in range(k):
            direction[j] = product[j] + norm / previous_norm * direction[j]
            product[j] = 1e-6 * system.diagonal[j] * direction[j]  # makes the matrix definite
        for j in range(system.boundary_count):
            boundary = system.boundaries[j]
            flow = boundary.density * (direction[boundary.a] - direction[boundary.b])
            product[boundary.a] += flow
            product[boundary.b] -= flow
        for j in range(k):
            step += direction[j] * product[j]
        step, previous_norm = norm / step, norm
        if not isfinite(step):
            return
        for j in range(k):
            solution[j] += step * direction[j]
            residuals[j] -= step * product[j]


cdef void predict_prices(
    Transport* state, const Centers* centers, Boundary* boundaries
) noexcept nogil:
    """Update the prices of the last solution. `boundaries` has room for each edge with a heap."""
    cdef PathSearch* scratch = &state.search
    cdef Laplacian system = Laplacian(boundaries, 0, scratch.entry_costs, scratch.distances)
    cdef Py_ssize_t a, p, k = state.k

    memset(system.diagonal, 0, k * sizeof(double))
    memset(system.residuals, 0, k * sizeof(double))
    for a in range(k):
        for p in range(state.nodes[a].edge_count):
            add_boundary(state, centers, a, state.nodes[a].edges + p, &system)
    for a in range(k):
        if state.min_sizes[a] < state.targets[a] < state.max_sizes[a]:  # it has the sink's price
            system.diagonal[a] = 0
    solve_laplacian(&system, k, state.prices, scratch.predecessors, state.scanned_distances)
