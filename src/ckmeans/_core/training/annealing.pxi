# The annealing search: split-merge cycles on a few thousand dense rows, without the GIL.
#
# A cycle gives sampled rows clusters of their own, lets those grow, and merges back to k by Ward's
# method. A few passes then accept transfers that raise the cost a little (Dueck and Scheuer 1990),
# and the last ones only those that lower it. The result is kept if it is the best so far.
# vector/annealing.pxi has the kernels.


cdef struct AnnealingOptions:
    double cycle_budget  # of the processor; one split-merge cycle runs in any case
    # So many consecutive cycles that save less than this fraction of the cost end the search.
    Py_ssize_t max_no_improvement
    double min_gain
    bint is_global  # the first cycle adds many clusters, which repairs many regions at once


cdef struct Annealer:
    AnnealingJob job
    const KernelTable* kernels
    RandomStream random
    double remaining_cycles  # of the processor, as estimated
    Partition best
    bint is_separated  # in the last cycle, one more merge cost far more than all splits saved
    double* cumulative_costs  # of the rows in `best`
    # The way back to the dataset, whose rows of negligible weight are left out.
    int32_t* row_indices
    double* origin
    double scale, weight_scale
    double* row_buffer
    # For the merges
    WardJob ward
    double* center_distances
    double* distance_factors
    int32_t* merged_labels


cdef void allocate_partition(
    Partition* partition, const AnnealingJob* job, Py_ssize_t k, Arena* arena
) noexcept nogil:
    partition.labels = <int32_t*>arena_allocate(arena, job.n + MAX_TILE_WIDTH, sizeof(int32_t))
    partition.centers = <float*>arena_allocate(arena, k * job.padded_d, sizeof(float))
    partition.weights = <double*>arena_allocate(arena, k, sizeof(double))


cdef void allocate_annealer(Annealer* annealer, Arena* arena) noexcept nogil:
    cdef AnnealingJob* job = &annealer.job
    cdef WardJob* ward = &annealer.ward
    cdef Py_ssize_t padded_n = round_up(job.n, MAX_TILE_WIDTH), k = annealer.best.k
    cdef Py_ssize_t max_k = k + tuning.get_max_annealing_splits(k)
    job.rows = <float*>arena_allocate(arena, job.n * job.padded_d, sizeof(float))
    job.tiles = <float*>arena_allocate(arena, padded_n * job.d, sizeof(float))
    job.row_weights = <float*>arena_allocate(arena, padded_n, sizeof(float))
    job.squared_distances = <float*>arena_allocate(arena, padded_n, sizeof(float))
    job.cluster_weights = <float*>arena_allocate(arena, max_k + MAX_TILE_WIDTH, sizeof(float))
    job.join_factors = <float*>arena_allocate(arena, max_k, sizeof(float))
    job.noise = <float*>arena_allocate(arena, NOISE_PERIOD + MAX_TILE_WIDTH, sizeof(float))
    allocate_partition(&job.current, job, max_k, arena)
    allocate_partition(&annealer.best, job, k, arena)
    annealer.cumulative_costs = <double*>arena_allocate(arena, job.n, sizeof(double))
    annealer.row_indices = <int32_t*>arena_allocate(arena, job.n, sizeof(int32_t))
    annealer.origin = <double*>arena_allocate(arena, job.d, sizeof(double))
    annealer.row_buffer = <double*>arena_allocate(arena, job.d, sizeof(double))
    annealer.center_distances = <double*>arena_allocate(arena, max_k * max_k, sizeof(double))
    annealer.distance_factors = <double*>arena_allocate(arena, max_k, sizeof(double))
    annealer.merged_labels = <int32_t*>arena_allocate(arena, max_k, sizeof(int32_t))
    ward.k, ward.distances = max_k, annealer.center_distances
    ward.merged_pairs = <Py_ssize_t*>arena_allocate(arena, 2 * max_k, sizeof(Py_ssize_t))
    ward.merge_costs = <double*>arena_allocate(arena, max_k, sizeof(double))
    allocate_ward(ward, arena)


cdef void load_annealing_rows(
    Annealer* annealer, const Dataset* data, const SerialSolution* solution
) noexcept nogil:
    """Copy the rows around the heaviest cluster's center, in units of the RMS radius."""
    cdef AnnealingJob* job = &annealer.job
    cdef Py_ssize_t i, j, heaviest = 0, tile_width = data.kernels.tile_width
    cdef double weight, total_weight = 0, limit = MAX_ROW_NORM / sqrt(job.d)
    cdef float* row
    cdef float* lane
    for j in range(solution.centers.k):
        total_weight += solution.totals[2 * j]
        heaviest = j if solution.totals[2 * j] > solution.totals[2 * heaviest] else heaviest
    memcpy(annealer.origin, solution.centers.values + heaviest * job.d, job.d * sizeof(double))
    annealer.scale = sqrt(total_weight) / sqrt(solution.cost)
    annealer.weight_scale, job.n = data.n / total_weight, 0
    for i in range(data.n):
        weight = get_weight(data, i) * annealer.weight_scale
        if weight < tuning.MIN_ANNEALING_WEIGHT:
            continue
        row = job.rows + job.n * job.padded_d
        lane = job.tiles + (job.n & -tile_width) * job.d + (job.n & (tile_width - 1))
        memset(annealer.row_buffer, 0, job.d * sizeof(double))
        data.kernels.add_row(data, i, 1, annealer.row_buffer)
        for j in range(job.d):
            row[j] = lane[j * tile_width] = <float>min(
                max((annealer.row_buffer[j] - annealer.origin[j]) * annealer.scale, -limit), limit
            )
        job.row_weights[job.n], job.current.labels[job.n] = <float>weight, solution.labels[i]
        annealer.row_indices[job.n] = <int32_t>i
        job.n += 1
    for i in range(job.n, round_up(job.n, tile_width)):
        job.row_weights[i] = 1
    job.is_weighted, job.current.k = data.sample_weight != NULL, solution.centers.k


cdef void store_annealed_solution(Annealer* annealer, SerialSolution* solution) noexcept nogil:
    """Write `job.current`, which must have been evaluated, in the units of the dataset."""
    cdef const AnnealingJob* job = &annealer.job
    cdef Py_ssize_t i, j, d = job.d
    cdef double factor = 1 / annealer.scale
    cdef double cost_factor = factor / annealer.weight_scale * factor
    for j in range(job.current.k):
        solution.totals[2 * j] = job.current.weights[j] / annealer.weight_scale
        solution.totals[2 * j + 1] = 0
        for i in range(d):
            solution.centers.values[j * d + i] = (
                annealer.origin[i] + factor * job.current.centers[j * job.padded_d + i]
            )
    for i in range(job.n):
        j = solution.labels[annealer.row_indices[i]] = job.current.labels[i]
        solution.totals[2 * j + 1] += cost_factor * job.row_weights[i] * job.squared_distances[i]
    solution.cost = cost_factor * job.current.cost


cdef void copy_partition(
    const AnnealingJob* job, const Partition* source, Partition* target
) noexcept nogil:
    memcpy(target.labels, source.labels, job.n * sizeof(int32_t))
    memcpy(target.centers, source.centers, source.k * job.padded_d * sizeof(float))
    memcpy(target.weights, source.weights, source.k * sizeof(double))
    target.k, target.cost = source.k, source.cost


cdef void keep_partition(Annealer* annealer) noexcept nogil:
    """Make `job.current` the best partition."""
    cdef const AnnealingJob* job = &annealer.job
    cdef double total = 0
    cdef Py_ssize_t i
    copy_partition(job, &job.current, &annealer.best)
    for i in range(job.n):
        total += job.row_weights[i] * job.squared_distances[i]
        annealer.cumulative_costs[i] = total


cdef void restore_partition(Annealer* annealer) noexcept nogil:
    """Return to the best partition."""
    cdef Py_ssize_t j
    copy_partition(&annealer.job, &annealer.best, &annealer.job.current)
    for j in range(annealer.best.k):
        annealer.kernels.set_cluster_weight(&annealer.job, j, annealer.best.weights[j])


cdef bint run_pass(Annealer* annealer, double temperature) noexcept nogil:
    cdef AnnealingJob* job = &annealer.job
    job.attempt_count = 0
    cdef bint has_moved = annealer.kernels.run_annealing_pass(job, <float>temperature)
    annealer.remaining_cycles -= tuning.estimate_annealing_pass_cycles(
        job.n, job.d, job.current.k, job.attempt_count
    )
    return has_moved


cdef void descend(Annealer* annealer, double target_cost) noexcept nogil:
    """Run passes that lower the cost, while they could soon reach `target_cost`."""
    cdef double previous_cost, gain
    cdef Py_ssize_t _pass
    for _pass in range(tuning.MAX_DESCENT_PASSES):
        previous_cost = annealer.job.current.cost
        if not run_pass(annealer, 0):
            break
        gain = previous_cost - annealer.job.current.cost
        if annealer.job.current.cost - tuning.DESCENT_EXTRAPOLATION * gain > target_cost:
            break


cdef void add_singletons(Annealer* annealer, Py_ssize_t count) noexcept nogil:
    """Give `count` rows a cluster each. Most cycles draw them by cost, which finds distant ones."""
    cdef AnnealingJob* job = &annealer.job
    cdef Partition* current = &job.current
    cdef bint is_uniform = draw_uniform(&annealer.random) < tuning.UNIFORM_SPLIT_PROBABILITY
    cdef Py_ssize_t _index, low, high, middle
    cdef double uniform, total_cost = annealer.cumulative_costs[job.n - 1]
    for _index in range(count):
        uniform, low, high = draw_uniform(&annealer.random), 0, job.n - 1
        if is_uniform:
            low = high = <Py_ssize_t>(uniform * job.n)
        while low < high:
            middle = (low + high) // 2
            if annealer.cumulative_costs[middle] <= uniform * total_cost:
                low = middle + 1
            else:
                high = middle
        memset(current.centers + current.k * job.padded_d, 0, job.padded_d * sizeof(float))
        current.weights[current.k] = 0
        current.k += annealer.kernels.move_row(job, low, current.k, INFINITY)


cdef void perturb_center_distances(Annealer* annealer) noexcept nogil:
    """Scale each center's distances by a random factor, so that other merges are the cheapest."""
    cdef Py_ssize_t a, b, k = annealer.job.current.k
    cdef double* factors = annealer.distance_factors
    cdef double ratio = tuning.get_merge_noise(annealer.best.k, draw_uniform(&annealer.random))
    for a in range(k):
        factors[a] = pow(ratio, draw_uniform(&annealer.random))
    for a in range(k):
        for b in range(k):
            annealer.center_distances[a * k + b] *= factors[a] * factors[b]


cdef void merge_partition(Annealer* annealer, bint is_perturbed) noexcept nogil:
    """Apply the cheapest merges, until there are as many clusters as in the best partition."""
    cdef AnnealingJob* job = &annealer.job
    cdef WardJob* ward = &annealer.ward
    cdef Py_ssize_t i, merge_count = job.current.k - annealer.best.k
    ward.k, ward.merge_count = job.current.k, merge_count + 1
    annealer.kernels.compute_partition_distances(job, annealer.center_distances)
    if is_perturbed:
        perturb_center_distances(annealer)
    if not run_ward(ward, job.current.weights, 1):
        restore_partition(annealer)
        return
    annealer.is_separated = not is_perturbed and ward.merge_costs[merge_count] > (
        tuning.get_separated_merge_ratio(merge_count) * (annealer.best.cost - job.current.cost)
    )
    fill_merged_labels(ward.k, ward.merged_pairs, merge_count, annealer.merged_labels)
    for i in range(job.n):
        job.current.labels[i] = annealer.merged_labels[job.current.labels[i]]
    job.current.k = annealer.best.k
    annealer.kernels.evaluate_partition(job)
    annealer.remaining_cycles -= tuning.estimate_annealing_merge_cycles(job.n, job.d, ward.k)


cdef double run_annealing_cycle(
    Annealer* annealer, Py_ssize_t split_count, bint is_perturbed
) noexcept nogil:
    """Try to improve the best partition, and return the fraction of its cost that was saved."""
    cdef AnnealingJob* job = &annealer.job
    cdef double gain, best_cost = annealer.best.cost
    cdef double temperature = best_cost / job.n / sqrt(job.d)  # a typical loss, per unit of weight
    cdef Py_ssize_t index
    add_singletons(annealer, split_count)
    for index in range(tuning.ANNEALING_SPLIT_PASSES):
        run_pass(annealer, 0)
    merge_partition(annealer, is_perturbed)
    for index in range(tuning.ANNEALING_PASSES):
        run_pass(annealer, temperature * (1 - <double>index / tuning.ANNEALING_PASSES))
    descend(annealer, best_cost)
    gain = 1 - job.current.cost / best_cost
    if gain > tuning.MIN_ANNEALING_GAIN:
        keep_partition(annealer)
    else:
        restore_partition(annealer)
    return gain


cdef Status anneal_solution(
    const Dataset* data, AnnealingOptions* options, uint64_t seed, SerialSolution* solution
) noexcept nogil:
    """Search from the labels of `solution`, which must have a positive cost and its `totals`.

    The centers become the means, and a row may not have its nearest one. `options` receives what is
    left of its budget.
    """
    cdef Annealer annealer
    cdef AnnealingJob* job = &annealer.job
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t index, failure_count = 0, k = solution.centers.k
    cdef Py_ssize_t split_count = tuning.get_max_annealing_splits(k) if options.is_global else 0
    cdef double cycle_gain, previous_cycles, spent_cycles = 0
    cdef bint is_first = True, is_perturbed = False
    annealer.kernels, annealer.random.state, annealer.best.k = data.kernels, seed, k
    annealer.remaining_cycles, annealer.is_separated = options.cycle_budget, False
    job.noise_offset = 0
    job.n, job.d, job.padded_d = data.n, data.d, round_up(data.d, data.kernels.tile_width // 2)
    allocate_annealer(&annealer, &arena)
    if not allocate_arena_buffer(&arena):
        return OUT_OF_MEMORY
    allocate_annealer(&annealer, &arena)
    memset(arena.base, 0, get_arena_bytes(&arena))  # the kernels read the padding
    for index in range(NOISE_PERIOD + MAX_TILE_WIDTH):
        job.noise[index] = <float>draw_uniform(&annealer.random)
    load_annealing_rows(&annealer, data, solution)
    data.kernels.evaluate_partition(job)
    keep_partition(&annealer)

    while annealer.best.cost > 0 and failure_count < options.max_no_improvement:
        previous_cycles = annealer.remaining_cycles
        split_count = split_count or tuning.get_annealing_splits(k, draw_uniform(&annealer.random))
        cycle_gain, split_count = run_annealing_cycle(&annealer, split_count, is_perturbed), 0
        # The cheapest merges have led back to the same optimum, so the next cycle tries others.
        is_perturbed = not is_perturbed and fabs(cycle_gain) < tuning.SAME_OPTIMUM_GAIN
        failure_count = 0 if cycle_gain > options.min_gain else failure_count + 1
        if annealer.is_separated and is_perturbed:
            failure_count += tuning.count_separated_failures(k)
        spent_cycles += previous_cycles - annealer.remaining_cycles
        if spent_cycles > tuning.MAX_TASK_CYCLES // 2:  # the caller must check for signals
            break
        if cycle_gain > tuning.FREE_CYCLE_GAIN and not is_first:
            annealer.remaining_cycles = previous_cycles
        elif 3 * annealer.remaining_cycles < previous_cycles:
            break  # less than half of such a cycle is left
        is_first = False
    options.cycle_budget = annealer.remaining_cycles
    data.kernels.evaluate_partition(job)
    store_annealed_solution(&annealer, solution)
    free(arena.base)
    return SUCCESS


def anneal_clusters(
    RowBlock rows not None, solution, double cycle_budget, Py_ssize_t max_no_improvement,
    double min_gain, bint is_global, uint64_t seed,
):
    """Return the centers, labels, weights and costs of `anneal_solution`, and the budget left."""
    cdef AnnealingOptions options = AnnealingOptions(
        cycle_budget, max_no_improvement, min_gain, is_global
    )
    cdef SerialSolution result
    cdef Status status
    rows.get_centers_address(solution.centers)  # this checks their shape
    centers, labels = solution.centers.astype(FLOAT64), solution.labels.astype(INT32)
    check_labels(labels, rows.data.n, len(centers))
    totals = np_empty((len(centers), 2))
    totals[:, 0], totals[:, 1] = solution.cluster_weights, solution.cluster_costs
    result.centers = Centers(<double*>get_address(centers), NULL, len(centers))
    result.labels, result.totals = <int32_t*>get_address(labels), <double*>get_address(totals)
    result.cost = solution.cost
    if not (result.cost > 0 and result.centers.k > 1):
        raise ValueError("solution must have a positive cost and at least two centers.")
    with nogil:
        status = anneal_solution(&rows.data, &options, seed, &result)
    if status:
        raise MemoryError
    return centers, labels, totals[:, 0], totals[:, 1], options.cycle_budget
