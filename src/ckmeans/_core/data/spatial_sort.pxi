# Sort rows of few columns so that neighbors are adjacent, and a batch has a small bounding box.
#
# A k-d tree is built on a sample; the rows are then sorted by the leaf that they fall in.

cdef enum:
    SUBTREE_COUNT = 4  # each is built by one task; their roots are the nodes from this index on


cdef struct TreeSplit:
    double threshold
    Py_ssize_t column

cdef struct TreeSample:
    double* values
    Py_ssize_t count

cdef struct SpatialSortJob:
    const Dataset* data
    TreeSplit* splits  # node i has children 2 i and 2 i + 1; the root is 1
    int depth
    TreeSample subtree_samples[SUBTREE_COUNT]

    # A stable counting sort, in which each part of the rows has its own counts.
    Py_ssize_t part_rows
    int32_t* inverse_indices  # at first, each row's leaf
    int32_t* next_index  # for each part and leaf; at first, its row count
    void* sorted_values
    double* sorted_weights


cdef void build_tree(
    SpatialSortJob* job, Py_ssize_t node, double* sample, Py_ssize_t count, Py_ssize_t stop_node
) noexcept nogil:
    """Split at the mean of the column with the largest absolute deviation, until `stop_node`."""
    cdef Py_ssize_t p, j, left = 0, d = job.data.d
    cdef double mean, deviation, max_deviation = -1
    cdef TreeSplit split = TreeSplit(0, 0)
    if node >= stop_node:
        if stop_node == SUBTREE_COUNT:
            job.subtree_samples[node - stop_node] = TreeSample(sample, count)
        return

    if count:
        for j in range(d):
            mean = deviation = 0
            for p in range(count):
                mean += sample[p * d + j]
            mean /= count
            for p in range(count):
                deviation += abs(sample[p * d + j] - mean)
            if deviation > max_deviation:
                max_deviation, split = deviation, TreeSplit(mean, j)
    job.splits[node] = split
    for p in range(count):
        for j in range(d):
            sample[p * d + j], sample[left * d + j] = sample[left * d + j], sample[p * d + j]
        left += sample[left * d + split.column] <= split.threshold
    build_tree(job, 2 * node, sample, left, stop_node)
    build_tree(job, 2 * node + 1, sample + left * d, count - left, stop_node)


cdef void build_subtree_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef SpatialSortJob* job = <SpatialSortJob*>context
    cdef TreeSample sample = job.subtree_samples[task]
    build_tree(job, SUBTREE_COUNT + task, sample.values, sample.count, 1 << job.depth)


cdef inline void find_leaves(
    const SpatialSortJob* job, const floating* values, Py_ssize_t count, int32_t* nodes
) noexcept nogil:
    """Descend level by level, so that the dependent loads of different rows overlap."""
    cdef Py_ssize_t r, d = job.data.d
    cdef const TreeSplit* split
    cdef int _level
    for r in range(count):
        nodes[r] = 1
    for _level in range(job.depth):
        for r in range(count):
            split = job.splits + nodes[r]
            nodes[r] = 2 * nodes[r] + (values[r * d + split.column] > split.threshold)


cdef void count_leaf_rows_task(void* context, Py_ssize_t part, Py_ssize_t _worker) noexcept nogil:
    cdef const SpatialSortJob* job = <const SpatialSortJob*>context
    cdef const Dataset* data = job.data
    cdef Py_ssize_t i, count, start = part * job.part_rows
    cdef Py_ssize_t stop = min(start + job.part_rows, data.n)
    cdef int32_t leaf_count = 1 << job.depth
    cdef int32_t* counts = job.next_index + part * leaf_count
    cdef int32_t* leaves = job.inverse_indices
    while start < stop:
        count = min(<Py_ssize_t>MAX_BLOCK_ROWS, stop - start)
        if data.is_float32:
            find_leaves(job, <const float*>data.values + start * data.d, count, leaves + start)
        else:
            find_leaves(job, <const double*>data.values + start * data.d, count, leaves + start)
        for i in range(start, start + count):
            leaves[i] -= leaf_count
            counts[leaves[i]] += 1
        start += count


cdef inline void scatter_rows(
    const floating* values, const int32_t* targets, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t d,
    floating* out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(start, stop):
        for j in range(d):
            out[targets[i] * d + j] = values[i * d + j]


cdef void scatter_rows_task(void* context, Py_ssize_t part, Py_ssize_t _worker) noexcept nogil:
    cdef SpatialSortJob job = (<SpatialSortJob*>context)[0]
    cdef const Dataset* data = job.data
    cdef Py_ssize_t i, start = part * job.part_rows, stop = min(start + job.part_rows, data.n)
    cdef int32_t* next_index = job.next_index + (part << job.depth)
    cdef int32_t* targets = job.inverse_indices
    cdef void* out = job.sorted_values
    cdef int32_t leaf
    for i in range(start, stop):
        leaf = targets[i]
        targets[i] = next_index[leaf]
        next_index[leaf] += 1
    if data.is_float32:
        scatter_rows(<const float*>data.values, targets, start, stop, data.d, <float*>out)
    else:
        scatter_rows(<const double*>data.values, targets, start, stop, data.d, <double*>out)
    if job.sorted_weights:
        scatter_rows(data.sample_weight, targets, start, stop, 1, job.sorted_weights)


def sort_spatially(RowBlock rows not None, int depth):
    """Sort dense rows, fewer than 2 ** 31, into 2 ** depth leaves. Also return each new index."""
    cdef PoolState* pool = rows.thread_pool.state
    cdef Py_ssize_t part, leaf, n = rows.data.n
    cdef int32_t count, start = 0
    depth = max(depth, 2)
    cdef Py_ssize_t sample_stride = max(1, n >> (depth + tuning.LOG2_SAMPLES_PER_LEAF)) | 1
    cdef Py_ssize_t part_count = min(
        2 * pool.size + n // tuning.SORT_PART_MAX_ROWS, 1 + (n >> depth)
    )
    check_floats(rows)
    cdef double[:, ::1] sample = rows.values[::sample_stride].astype(np.float64)
    cdef unsigned char[::1] splits = np.empty(sizeof(TreeSplit) << depth, np.uint8)
    cdef int32_t[::1] inverse_indices = np.empty(n, np.int32)
    cdef int32_t[:, ::1] next_index = np.zeros((part_count, 1 << depth), np.int32)
    values = np.empty_like(rows.values)
    sample_weight = None if rows.sample_weight is None else np.empty(n)

    cdef SpatialSortJob job
    job.data, job.splits, job.depth = &rows.data, <TreeSplit*>&splits[0], depth
    job.part_rows, job.inverse_indices = ceil_div(n, part_count), &inverse_indices[0]
    job.next_index, job.sorted_values = &next_index[0, 0], <void*>get_address(values)
    job.sorted_weights = NULL
    if sample_weight is not None:
        job.sorted_weights = <double*>get_address(sample_weight)
    with nogil:
        build_tree(&job, 1, &sample[0, 0], sample.shape[0], SUBTREE_COUNT)
        run_tasks(
            pool, build_subtree_task, &job, 0, SUBTREE_COUNT,
            tuning.TREE_BUILD_CYCLES * sample.shape[0] * depth,
        )
        run_tasks(
            pool, count_leaf_rows_task, &job, 0, part_count, tuning.TREE_DESCENT_CYCLES * n * depth
        )
        for leaf in range(1 << depth):
            for part in range(part_count):
                count, next_index[part, leaf] = next_index[part, leaf], start
                start += count
        run_tasks(pool, scatter_rows_task, &job, 0, part_count, tuning.SCATTER_ROW_CYCLES * n)
    return type(rows)(values, sample_weight, rows.thread_pool), inverse_indices.base


cdef struct LabelGatherJob:
    const int32_t* labels
    const int32_t* inverse_indices
    int32_t* out
    Py_ssize_t n


cdef void gather_labels_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef LabelGatherJob job = (<LabelGatherJob*>context)[0]
    cdef Py_ssize_t i, start = task * tuning.SORT_TASK_ROWS
    for i in range(start, min(start + tuning.SORT_TASK_ROWS, job.n)):
        job.out[i] = job.labels[job.inverse_indices[i]]


def gather_labels(
    const int32_t[::1] labels not None, const int32_t[::1] inverse_indices not None,
    ThreadPool thread_pool not None,
):
    """Return `labels[inverse_indices]`: the labels of sorted or unique rows, for the originals."""
    cdef Py_ssize_t n = inverse_indices.shape[0]
    cdef int32_t[::1] out = np.empty(n, np.int32)
    cdef LabelGatherJob job = LabelGatherJob(&labels[0], &inverse_indices[0], &out[0], n)
    with nogil:
        run_tasks(
            thread_pool.state, gather_labels_task, &job, 0, ceil_div(n, tuning.SORT_TASK_ROWS),
            tuning.LOOKUP_CYCLES * n,
        )
    return out.base
