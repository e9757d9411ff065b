# Find the rows that are bitwise equal.
#
# Each part of the rows fills its own hash table. Its unique rows are then looked up in the previous
# tables, and the new ones take the next indices. So the result is independent of the thread count.


cdef struct HashTable:  # open addressing with linear probing
    int32_t* buckets  # an index into `unique_rows`, plus one; 0 if empty
    uint64_t bucket_count
    uint32_t* unique_rows
    Py_ssize_t row_words, count, max_count


cdef inline uint64_t hash_row(
    const HashTable* table, const uint32_t* row, Py_ssize_t row_words
) noexcept nogil:
    """Return the first bucket to probe."""
    cdef uint64_t mixed = 0
    cdef Py_ssize_t j
    for j in range(row_words):
        mixed = (mixed ^ (mixed >> 29) ^ row[j]) * 0x9E3779B97F4A7C15ULL
    return ((mixed >> 32) * table.bucket_count) >> 32


cdef inline bint differs_from_entry(
    const HashTable* table, Py_ssize_t index, const uint32_t* row, Py_ssize_t row_words
) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint32_t bits = 0
    for j in range(row_words):
        bits |= row[j] ^ table.unique_rows[index * row_words + j]
    return bits != 0


cdef inline int32_t probe_row(
    HashTable* table, const uint32_t* row, Py_ssize_t row_words, uint64_t bucket, bint insert
) noexcept nogil:
    cdef Py_ssize_t j
    while table.buckets[bucket]:
        if not differs_from_entry(table, table.buckets[bucket] - 1, row, row_words):
            return table.buckets[bucket] - 1
        bucket = bucket + 1 if bucket + 1 < table.bucket_count else 0
    if not insert:
        return -1
    for j in range(row_words):
        table.unique_rows[table.count * row_words + j] = row[j]
    table.count += 1
    table.buckets[bucket] = <int32_t>table.count
    return table.buckets[bucket] - 1


cdef inline void probe_rows(
    HashTable* shared_table, const uint32_t* rows, Py_ssize_t count, Py_ssize_t row_words,
    bint insert, int32_t* out,
) noexcept nogil:
    cdef HashTable table = shared_table[0]  # a copy, so that its fields stay in registers
    cdef uint32_t[tuning.DEDUPLICATION_BATCH_ROWS] buckets, misses
    cdef Py_ssize_t p, q, size, miss_count, start = 0
    while start < count and table.count <= table.max_count:
        size, miss_count = min(<Py_ssize_t>tuning.DEDUPLICATION_BATCH_ROWS, count - start), 0
        for p in range(size):
            buckets[p] = <uint32_t>hash_row(&table, rows + p * row_words, row_words)
            prefetch(table.buckets + buckets[p])
        for p in range(size):
            out[p] = table.buckets[buckets[p]] - 1
            prefetch(table.unique_rows + max(out[p], 0) * row_words)
        for p in range(size):  # branchless, since a hit is hard to predict
            misses[miss_count] = <uint32_t>p
            miss_count += (out[p] < 0) | differs_from_entry(
                &table, max(out[p], 0), rows + p * row_words, row_words
            )
        for q in range(miss_count):
            p = misses[q]
            out[p] = probe_row(&table, rows + p * row_words, row_words, buckets[p], insert)
        start += size
        rows += size * row_words
        out += size
    if insert:
        shared_table.count = table.count


cdef void look_up_rows(
    HashTable* table, const uint32_t* rows, Py_ssize_t count, bint insert, int32_t* out
) noexcept nogil:
    """Find each row's index in `table`. A missing row is inserted, or else gets -1."""
    if table.row_words == 2:  # with a constant width the loops over a row are unrolled
        probe_rows(table, rows, count, 2, insert, out)
    elif table.row_words == 3:
        probe_rows(table, rows, count, 3, insert, out)
    elif table.row_words == 4:
        probe_rows(table, rows, count, 4, insert, out)
    elif table.row_words == 6:
        probe_rows(table, rows, count, 6, insert, out)
    else:
        probe_rows(table, rows, count, table.row_words, insert, out)


cdef struct DeduplicationJob:
    HashTable tables[tuning.DEDUPLICATION_MAX_PARTS]  # one for each part of the rows
    # The indices of each table's rows among all unique rows; -1 if not yet known.
    int32_t* global_indices[tuning.DEDUPLICATION_MAX_PARTS]
    const uint32_t* rows
    int32_t* inverse_indices
    Py_ssize_t n, part_rows
    # The current slice of each part, short enough that signals are checked often.
    Py_ssize_t slice_start, slice_rows
    Py_ssize_t part  # the one that is being merged with the previous ones


cdef void insert_rows_task(void* context, Py_ssize_t part, Py_ssize_t _worker) noexcept nogil:
    cdef DeduplicationJob* job = <DeduplicationJob*>context
    cdef HashTable* table = job.tables + part
    cdef Py_ssize_t start = part * job.part_rows + job.slice_start
    cdef Py_ssize_t stop = min(start + job.slice_rows, (part + 1) * job.part_rows, job.n)
    look_up_rows(
        table, job.rows + start * table.row_words, stop - start, True, job.inverse_indices + start
    )


cdef void match_rows_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef DeduplicationJob* job = <DeduplicationJob*>context
    cdef const HashTable* table = job.tables + job.part
    cdef Py_ssize_t previous, p, start = task * tuning.DEDUPLICATION_TASK_ROWS
    cdef Py_ssize_t count = min(<Py_ssize_t>tuning.DEDUPLICATION_TASK_ROWS, table.count - start)
    cdef const uint32_t* rows = table.unique_rows + start * table.row_words
    cdef int32_t* indices = job.global_indices[job.part] + start
    cdef int32_t[tuning.DEDUPLICATION_TASK_ROWS] matches

    look_up_rows(job.tables, rows, count, False, indices)
    for previous in range(1, job.part):
        look_up_rows(job.tables + previous, rows, count, False, matches)
        for p in range(count):
            indices[p] = job.global_indices[previous][matches[p]] if matches[p] >= 0 else indices[p]


cdef void renumber_rows_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef DeduplicationJob* job = <DeduplicationJob*>context
    cdef const int32_t* global_indices = job.global_indices[job.part]
    cdef Py_ssize_t i, task_rows = tuning.DEDUPLICATION_TASK_ROWS
    cdef Py_ssize_t start = job.part * job.part_rows + task * task_rows
    for i in range(start, min(start + task_rows, (job.part + 1) * job.part_rows, job.n)):
        job.inverse_indices[i] = global_indices[job.inverse_indices[i]]


cdef Py_ssize_t merge_table(
    DeduplicationJob* job, PoolState* pool, Py_ssize_t count
) except -1 nogil:
    """Append the new rows of table `job.part` to the `count` in the first; return the total."""
    cdef HashTable table = job.tables[job.part], first = job.tables[0]
    cdef int32_t* global_indices = job.global_indices[job.part]
    cdef Py_ssize_t p, j, words = table.row_words, task_rows = tuning.DEDUPLICATION_TASK_ROWS
    cdef bint is_new

    run_tasks(
        pool, match_rows_task, job, 0, ceil_div(table.count, task_rows),
        tuning.HASH_ROW_CYCLES * table.count,
    )
    for p in range(table.count):  # branchless, since `is_new` is hard to predict
        for j in range(words):
            first.unique_rows[count * words + j] = table.unique_rows[p * words + j]
        is_new = global_indices[p] < 0
        global_indices[p] += is_new * (count + 1)
        count += is_new
        if count > first.max_count:
            return count
    run_tasks(
        pool, renumber_rows_task, job, 0, ceil_div(job.part_rows, task_rows),
        tuning.LOOKUP_CYCLES * job.part_rows,
    )
    return count


def find_unique_rows(values, Py_ssize_t max_count, ThreadPool thread_pool not None):
    """Return the unique rows in order of first appearance, and each row's index among them.

    Returns None if there are more than `max_count`, which must be below 2 ** 30.
    """
    cdef const uint32_t[:, ::1] rows = values.view(np.uint32)
    cdef Py_ssize_t part, capacity, count, n = rows.shape[0], row_words = rows.shape[1]
    cdef Py_ssize_t part_count = 1, batch_rows = tuning.DEDUPLICATION_BATCH_ROWS
    cdef int32_t[::1] buckets, global_indices, inverse_indices = np.empty(n, np.int32)
    cdef uint32_t[:, ::1] unique_rows
    cdef DeduplicationJob job

    if row_words <= tuning.DEDUPLICATION_PARALLEL_MAX_WORDS:
        part_count = min(thread_pool.state.size, <Py_ssize_t>tuning.DEDUPLICATION_MAX_PARTS)
    job.rows, job.inverse_indices = &rows[0, 0], &inverse_indices[0]
    job.n, job.part_rows = n, ceil_div(n, part_count)
    job.slice_rows = 1 + tuning.DEDUPLICATION_STEP_WORDS // row_words
    buffers = []
    for part in range(part_count):
        capacity = min(max_count, job.part_rows)
        buckets = np.zeros(2 * (capacity + batch_rows), np.int32)
        capacity = capacity if part else max_count  # the first table receives all unique rows
        unique_rows = np.empty((capacity + batch_rows, row_words), np.uint32)
        buffers.append((unique_rows.base, buckets.base))
        job.tables[part] = HashTable(
            &buckets[0], buckets.shape[0], &unique_rows[0, 0], row_words, 0, max_count
        )

    for slice_start in range(0, job.part_rows, job.slice_rows):
        job.slice_start = slice_start
        with nogil:
            run_tasks(
                thread_pool.state, insert_rows_task, &job, 0, part_count,
                tuning.HASH_ROW_CYCLES * min(n, job.slice_rows),
            )
        for part in range(part_count):
            if job.tables[part].count > max_count:
                return None
    count = job.tables[0].count
    for part in range(1, part_count):
        global_indices = np.empty(job.tables[part].count + 1, np.int32)
        buffers.append(global_indices)
        job.part, job.global_indices[part] = part, &global_indices[0]
        with nogil:
            count = merge_table(&job, thread_pool.state, count)
        if count > max_count:
            return None
    return buffers[0][0][:count].view(values.dtype), inverse_indices.base


def sum_duplicate_weights(
    const int32_t[::1] inverse_indices not None, const double[::1] sample_weight,
    Py_ssize_t unique_count,
):
    """Return the total weight, or number, of the copies of each row of `find_unique_rows`."""
    cdef double[::1] totals = np.zeros(unique_count)
    cdef Py_ssize_t i
    cdef bint is_weighted = sample_weight is not None
    with nogil:
        for i in range(inverse_indices.shape[0]):
            totals[inverse_indices[i]] += sample_weight[i] if is_weighted else 1
    return totals.base
