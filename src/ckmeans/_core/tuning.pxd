# The tuning constants and cost models of the core. All are compile-time constants: an integer is an
# enum member, and a float is declared with its C literal in quotes. Work is estimated in processor
# cycles. n is the number of rows, d of columns and k of centers.
#
# The sizes of the structs that the kernels share are in engine.pxd. Changing one changes results.

from libc.math cimport exp, sqrt

# --------------------------------------------------------------------------------------------------
# Constants that change results: by the order of additions, a sample, or an approximation.
# --------------------------------------------------------------------------------------------------

cdef enum:
    # The normalization's sample has MIN_SAMPLE_ROWS + n / ROWS_PER_SAMPLE rows, up to the maximum.
    MIN_SAMPLE_ROWS = 12
    MAX_SAMPLE_ROWS = 192
    ROWS_PER_SAMPLE = 128
    TRIMMED_MEAN_ITERATIONS = 2
    TRIMMED_MEAN_QUARTERS = 3  # how many quarters of the sample each iteration keeps

    # Whether a Yinyang filter is used, and in which precision. Exact assignment does not depend on
    # it, but k-means++ and approximate assignment do.
    FILTER_MIN_ROWS = 8
    FILTER_MAX_ROW_NNZ = 1_000_000  # the rounding error of a longer float32 sum proves nothing
    INT8_MIN_ROWS = 64
    INT8_MIN_FEATURES = 9

    # The leading axes, which change the int8 vectors.
    AXES_MIN_ROWS = 2048
    SUBSPACE_ITERATIONS = 3

    # Accumulator shards, which set the order of additions in the cluster sums.
    MAX_SHARDS = 64
    MIN_VALUES_PER_SHARD_SUM = 32  # stored values of the data for each element of the shards' sums
    MAX_SHARD_VALUES = 1_000_000  # in the sums and totals of all shards
    SHARD_TOTALS_VALUES = 5  # a cluster's totals count as this many values
    SMALL_SHARD_MAX_ROWS = 8192  # up to this n, shards are aligned to two batches, not to a block
    MAX_CANCELLATION_RATIO = 4096  # of what was subtracted from a sum to the rest; then recompute

    # Float32 CSR rows with this many values are filtered in place, unscaled, if the binary exponent
    # of their scale is within the limit. A scaled copy would break the memory bound for CSC input.
    UNSCALED_MIN_VALUES = 1 << 22
    UNSCALED_MAX_EXPONENT = 30

    # k-means++
    MAX_SEEDING_CANDIDATES = 512  # in one pass over the rows
    SEEDING_BATCH_DIVISOR = 4  # one pass adds up to a quarter more centers
    CENTRAL_CANDIDATE_MIN_FEATURES = 32
    CENTRAL_ROW_SAMPLE = 400  # rows that are searched for a central one
    MIN_REDUCTION_DIVISOR = 3  # a candidate must achieve the best potential reduction over this

    # Fits without the GIL
    MOMENTUM_ITERATIONS = 50
    SERIAL_MIN_REDUCTION = 2  # of the rows, by a sample
    SERIAL_QUICK_MAX_ITER = 10
    SERIAL_SEARCH_MAX_CLUSTERS = 768  # the matrices of Ward's method take 48 k^2 bytes

    # The annealing search: the passes of one cycle
    ANNEALING_SPLIT_PASSES = 2
    ANNEALING_PASSES = 3
    MAX_DESCENT_PASSES = 8

    # Hartigan's method
    HARTIGAN_ROW_MAJOR_MIN_FEATURES = 48
    GRAM_BLOCK_COLUMNS = 512  # so that the tiles stay in cache

    # Pairwise distances are computed in the rows' precision if the centers are packed.
    PAIRWISE_PACKING_MIN_ROWS = 4
    # Dense rows use products from this many columns on, if the centers' squared norms are below so
    # many times their squared distances from each other.
    PAIRWISE_PRODUCT_MIN_FEATURES = 24
    PAIRWISE_PRODUCT_MAX_OFFSET = 16

    # The spatial sort builds its tree on about 2 ** this rows per leaf.
    LOG2_SAMPLES_PER_LEAF = 2

cdef extern from * nogil:
    # A center is extrapolated by these fractions of its step to the mean, and of the mean's shift.
    const double OVERRELAXATION "0.4"
    const double MOMENTUM "0.75"
    const double MIN_LEADING_FRACTION "0.8"  # of a typical squared norm, for axes to be leading
    const double SHARD_CYCLES "5e4"  # s shards are doubled only if a pass takes this times s ** 2
    # A task of `run_in_blocks`: long compared with acquiring the GIL, and short compared with the
    # interval between signal checks. `sum_distances` adds up one partial sum for each.
    const double PYTHON_BLOCK_CYCLES "1e6"
    const double STATISTICS_DECAY "0.7"  # the fraction of costs and utilities kept per mini-batch
    # What a pass subtracts from each row's transfer margin, in mean gains of the last transfers.
    const double MARGIN_DECREMENT_FACTOR "3.0"
    const double FREE_CYCLE_GAIN "0.01"  # of the cost; such a cycle is not charged to the budget
    const double SAME_OPTIMUM_GAIN "1e-4"  # costs that differ by less count as one optimum
    const double SERIAL_MIN_GAIN "0.01"  # a cycle that gains less is the last
    const double MIN_ANNEALING_GAIN "1e-6"  # less may be rounding error
    const double MIN_ANNEALING_WEIGHT "1e-20"  # of the mean weight; lighter rows are left out
    const double UNIFORM_SPLIT_PROBABILITY "0.25"
    const double DESCENT_EXTRAPOLATION "3.0"  # further passes gain at most this times the last one
    const double COLUMN_RESOLVE_COST_RATIO "1e-6"
    const double MIN_EXTENT "1e-145"  # the square of a smaller difference loses precision


cdef inline Py_ssize_t get_serial_sample_size(Py_ssize_t k, bint is_quick) noexcept nogil:
    """A quarter of it is a whole number of batches."""
    return 256 * (10 + k // 4 if is_quick else 80 + k // 2)


cdef inline Py_ssize_t get_max_annealing_splits(Py_ssize_t k) noexcept nogil:
    return k + 8


cdef inline Py_ssize_t get_annealing_splits(Py_ssize_t k, double uniform) noexcept nogil:
    return 1 + <Py_ssize_t>(uniform * (0.5 * k + 8))


cdef inline double get_separated_merge_ratio(Py_ssize_t split_count) noexcept nogil:
    """A merge that costs this times the saving of the splits shows well-separated clusters."""
    return max(2, 20.0 / (split_count + 1))


cdef inline Py_ssize_t count_separated_failures(Py_ssize_t k) noexcept nogil:
    """What a cycle counts as that finds the same, well-separated clusters. Few may be by chance."""
    return k * k // 2


cdef inline double get_merge_noise(Py_ssize_t k, double uniform) noexcept nogil:
    """Return the ratio between the largest and the smallest factor on a center's distances."""
    return exp(uniform * sqrt(32.0 / k))


cdef inline double estimate_annealing_pass_cycles(
    Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, Py_ssize_t attempt_count
) noexcept nogil:
    return 100 + n * (3 + (k + 2) * (d + 4) / 14.0) + attempt_count * (60.0 + d)


cdef inline double estimate_annealing_merge_cycles(
    Py_ssize_t n, Py_ssize_t d, Py_ssize_t k
) noexcept nogil:
    """It includes the rest of a cycle, other than the passes."""
    return n * (16 + d / 2.0) + k * (200 + k * (6 + d / 12.0))


cdef inline double estimate_assignment_cycles(
    double row_nnz, Py_ssize_t k, bint is_exact
) noexcept nogil:
    """Estimate the work to assign one row if no bound prunes. It also sets the shard count."""
    return 20 + row_nnz + k * (row_nnz + 4) / (6 if is_exact else 16)


cdef inline bint is_tile_padding_excessive(
    Py_ssize_t tile_width, Py_ssize_t k, Py_ssize_t d
) noexcept nogil:
    """Whether one tile would take much more memory than the k centers in it."""
    return (tile_width - 4 * k) * d > 4_000_000


cdef inline bint is_int8_slower(
    Py_ssize_t false_positive_count, Py_ssize_t evaluated_tile_count, Py_ssize_t k, Py_ssize_t d
) noexcept nogil:
    """Whether the float32 filter would have been faster in a pass with these counts.

    int8 saves about 0.7 cycles per column on each tile, and costs an exact distance for each center
    that it fails to prune: more if the float64 centers exceed the cache.
    """
    cdef double false_positive_cycles = 60 + (0.4 if k * d < 100_000 else 1.2) * d
    return false_positive_count * false_positive_cycles > evaluated_tile_count * 0.7 * d


cdef inline Py_ssize_t count_cost_tasks(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t size
) noexcept nogil:
    """Return the number of partial sums of the cluster costs, for `size` stored values."""
    return max(1, min(n // (16 * k), max(64, size // 10_000_000), n // 256))


cdef inline bint should_transpose_for_seeding(
    Py_ssize_t size, Py_ssize_t d, Py_ssize_t candidate_count
) noexcept nogil:
    """Whether k-means++ is faster on a transposed copy of the `size` values than with a filter."""
    return d <= 128 and candidate_count * (d + 3) <= 7000 and size <= 2_000_000


cdef inline double estimate_transfer_cycles(Py_ssize_t k, Py_ssize_t row_nnz) noexcept nogil:
    return 60 + (k + 32) * (4.0 + row_nnz) / 8


cdef inline Py_ssize_t count_window_batches(
    Py_ssize_t batch_count, double batch_cycles
) noexcept nogil:
    """Return the batches whose Hartigan transfers are evaluated in parallel, or 0 for too few.

    They are a small part of the rows, so that the sums change little meanwhile. Evaluating a row
    must take longer than moving the changed sums between caches.
    """
    cdef Py_ssize_t count = min(batch_count // 12, 512)
    return count if count >= 4 and batch_cycles >= 25_000 else 0


cdef inline bint should_pack_pairwise(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t padded_k, Py_ssize_t d, Py_ssize_t tile_width,
    bint is_sparse,
) noexcept nogil:
    """Whether packing the centers saves time, and their padding fits the memory bound."""
    if n < PAIRWISE_PACKING_MIN_ROWS or not (is_sparse or d < 64 or n * k >= 12 * tile_width):
        return False
    return (padded_k - 1.3 * k) * d < 4e6


cdef inline double estimate_distance_sum_cycles(
    double row_nnz, double other_size, double other_count
) noexcept nogil:
    """Estimate the work to sum one row's distances. It sets the blocks of partial sums."""
    return row_nnz + other_size / 16 + other_count


# --------------------------------------------------------------------------------------------------
# Constants that change only speed or memory use.
# --------------------------------------------------------------------------------------------------

cdef enum:
    # Threads and memory
    MAX_THREADS = 256
    THREAD_BYTES = 32 << 20  # more than a new thread's stack and first frames
    MAX_PYTHON_WORKERS = 32  # each holds NumPy temporaries, and contends for the GIL
    SCRATCH_BYTES = 8 << 20  # for all workers of a pass, at any input size
    SCRATCH_INPUT_DIVISOR = 8  # they may also use the size of the input over this
    MAX_SPINS = 4096  # before a waiting caller yields its processor
    MAX_TASK_CYCLES = 400_000_000  # so that signals are checked often enough
    HUGE_PAGE_MIN_BYTES = 4_000_000
    COPY_TASK_VALUES = 1 << 18  # a huge page, so that no two threads fault in the same one

    # Tasks of a filter pass
    MAX_BLOCK_BYTES = 300_000  # of quantized rows, so that they stay in cache
    MIN_TASKS_PER_WORKER = 8
    MAX_YINYANG_GROUPS = 2048  # over all workers, in a single pass
    MIN_YINYANG_GROUPS = 64  # but each worker may have this many

    # The cache of quantized rows
    FLOAT32_CACHE_MAX_BYTES = 12_000_000
    BYTE_COPY_CACHE_DIVISOR = 4  # a copy of int8 or uint8 rows caches n over this many
    # With `low_memory`, caches take the size of the data over this divisor. That of quantized rows
    # does not count the first LOW_MEMORY_EXEMPT_BYTES, and has a maximum.
    LOW_MEMORY_DIVISOR = 8
    LOW_MEMORY_EXEMPT_BYTES = 1 << 27
    LOW_MEMORY_CACHE_MAX_BYTES = 1 << 29

    # The projection filter
    PROJECTION_SAMPLE_SIZE = 512  # centers, to which a nested filter's axes are fitted
    TREE_SAMPLE_SIZE = 64  # centers, whose variances choose the axis of a split

    # Searches among fixed centers
    SCAN_MAX_ROWS = 12  # packing the centers takes about as long as scanning them this often
    SCAN_MAX_NEAREST = 64  # they are sorted by insertion
    SERIAL_SCAN_MAX_VALUES = 1 << 25  # threads then repay the checks of the general path
    SHORTLIST_MIN_VALUES = 16384  # fewer values of centers are converted in less time
    INDEX_PROBE_ROWS = 32
    INDEX_ASSIGNMENT_MIN_ROWS = 8  # for fewer rows, setting up bounds takes too long

    # Lloyd's algorithm
    GROUPING_MIN_ROWS_PER_CENTER = 8
    BISECTION_ITERATIONS = 3
    BISECTION_SIGNAL_VALUES = 1 << 20  # signals are checked before a split of more values
    REGROUPING_MIN_PASSES = 2
    REGROUPING_DIVISOR = 5  # at least k over this many centers must be stationary
    HAMERLY_FALLBACK_MIN_PASSES = 3
    LONG_ROW_MIN_FEATURES = 1024
    LONG_ROW_PROBE_SIZE = 4  # rows; at most INT8_MIN_ROWS
    INT8_RETRY_FACTOR = 4  # int8 is retried at passes 1, 4, 16 and so on
    STRIDED_MAX_COPIED_VALUES = 4096  # a smaller array is faster to convert as a whole
    ROW_CONVERSION_MIN_COLUMNS = 16  # contiguous ones, for strided rows to be converted one by one
    PARTITIONED_SUM_MIN_NNZ = 32  # shorter rows are added to running sums by one thread

    # Gathering and deduplicating rows
    GATHER_TASK_BYTES = 65536
    GATHER_PREFETCH_BYTES = 2048
    PROBLEM_GATHER_ROWS = 16
    DEDUPLICATION_MAX_PARTS = 4  # each part is looked up in all previous ones
    DEDUPLICATION_PARALLEL_MAX_WORDS = 8  # each further table may hold a copy of its rows
    DEDUPLICATION_BATCH_ROWS = 256  # rows whose cache misses overlap
    DEDUPLICATION_TASK_ROWS = 8192
    DEDUPLICATION_STEP_WORDS = 2_000_000  # between two checks for signals

    # Sorting
    SORT_TASK_ROWS = 16384
    SORT_PART_MAX_ROWS = 1_000_000
    COUNTING_SORT_MAX_NNZ = 400  # the counting sort of a CSR row is quadratic

    # Other algorithms
    SERIAL_FIT_PASSES = 20  # the typical work of a fit
    QUANTIZATION_TASK_POSITIONS = 16  # a multiple of four, as rows are quantized in fours
    BREAKPOINT_SIGNAL_RANGE = 100_000  # the 1-D solver checks for signals in larger ranges
    PAIRWISE_PACKING_TASK_COLUMNS = 2048
    MANHATTAN_FILTER_MIN_ROWS = 1024  # to convert float64 centers for the float32 filter

cdef extern from * nogil:
    const double MIN_PARALLEL_CYCLES "1e5"  # less work stays on the calling thread
    const double WAKE_WORKERS_CYCLES "5e5"  # this much work justifies starting the workers
    const double WORKER_IDLE_SECONDS "1e-3"  # how long a worker spins after its last task
    const double CALL_GAP_SECONDS "2e-4"  # calls that start this close together count as one
    const double SIGNAL_CHECK_SECONDS "0.05"
    const double SERIAL_MAX_TRAFFIC_CYCLES "1e6"
    const double SHORT_PASS_CYCLES "3e6"
    const double MIN_ACTIVE_FRACTION "0.1"  # stands for the work on the bounds in each pass
    # A nested filter takes the axes that hold this fraction of a typical squared norm, and needs
    # the minimum.
    const double TARGET_PROJECTED_FRACTION "0.85"
    const double MIN_PROJECTED_FRACTION "0.65"
    const double HARTIGAN_STEP_CYCLES "2e7"  # between two checks for signals

    # The work per item, which decides only whether a loop runs in parallel.
    const double CENTER_TRAFFIC_CYCLES "4.0"  # to move a center's value between caches
    const double PACK_CENTER_CYCLES "20.0"  # plus one per column, as for the next four
    const double SUM_ROW_CYCLES "20.0"
    const double FARTHEST_ROW_CYCLES "10.0"
    const double COST_ROW_CYCLES "5.0"
    const double QUANTIZE_ROW_CYCLES "50.0"
    const double HASH_ROW_CYCLES "40.0"
    const double LOOKUP_CYCLES "3.0"
    const double TREE_BUILD_CYCLES "30.0"  # per row and level, as for the next
    const double TREE_DESCENT_CYCLES "4.0"
    const double SCATTER_ROW_CYCLES "20.0"
    const double PIXEL_CYCLES "4.0"
    const double COORDINATE_CYCLES "100.0"


cdef inline bint prefers_row_major(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    """Whether the Hamerly filter is faster along dense rows than on transposed ones."""
    return d >= max(96, 8 * k)


cdef inline bint is_too_small_to_filter(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, bint row_major
) noexcept nogil:
    """Whether one pass in float64 takes less time than setting up a filter."""
    cdef double setup_cycles = 8000 + (200 if row_major else 600) * d
    return n * k * (d + 24.0) < setup_cycles


cdef inline bint prefers_hamerly(
    Py_ssize_t k, Py_ssize_t d, bint many_passes, bint has_coarse_quantization
) noexcept nogil:
    """Whether the Hamerly filter is faster than a Yinyang filter on dense rows."""
    if d <= 4 or k <= 4:
        return True
    if many_passes:
        return k * (d + 3) <= 2400 and k <= 160
    return k <= 20 or (d <= 192 and k * (d + 3) <= (8000 if has_coarse_quantization else 4500))


cdef inline bint prefers_boxes(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    """Whether one pass with the boxes of tiles is faster than with the Hamerly filter."""
    return k * (d + 3) >= 3000 and k >= 48


cdef inline bint prefers_float32_once(Py_ssize_t d, bint has_axes) noexcept nogil:
    """Whether quantizing rows to int8 costs more than it saves in one pass."""
    return d < (32 if has_axes else 11)


cdef inline Py_ssize_t get_box_group_size(Py_ssize_t tile_count) noexcept nogil:
    """Return the tiles in a group. A row is tested against each group's box, but few tiles'."""
    cdef Py_ssize_t size = 1
    while 32 * size * size < tile_count:
        size *= 2
    return size


cdef inline bint should_try_projection(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, bint many_passes
) noexcept nogil:
    """Whether a nested filter could save much, and fitting its axes is a small part of a pass.

    Over many passes its loose bounds cost what it saves, unless the centers are very many.
    """
    return 48 <= d <= 4096 and k >= (4096 if many_passes else 512) and <double>n * k >= 3e7


cdef inline double estimate_projection_cycles(Py_ssize_t d, Py_ssize_t width) noexcept nogil:
    return 100 + d * (1 + width / 12.0)


cdef inline bint is_projection_slower(
    double projected_tile_count, double evaluated_tile_count, Py_ssize_t width, Py_ssize_t d,
    bint has_equal_precision,
) noexcept nogil:
    """Whether a nested filter saved too little in a pass to make up for its looser bounds."""
    cdef double tile_cost = 20 + (1 if has_equal_precision else 2.5) * d
    return (
        projected_tile_count * (20 + width) + evaluated_tile_count * tile_cost
        > 0.8 * projected_tile_count * tile_cost
    )


cdef inline Py_ssize_t count_distance_rows(Py_ssize_t n, Py_ssize_t slot_count) noexcept nogil:
    """Return a multiple of eight rows, whose distances to all centers stay in cache."""
    return max(8, min((n + 7) & -8, 65536 // slot_count & -8, 64))


cdef inline bint is_hamerly_faster(
    double false_positive_count, double evaluated_row_count, Py_ssize_t k
) noexcept nogil:
    """Judge by one Yinyang pass: a few centers in float32 cost less than one exact refinement."""
    return 30 * false_positive_count > (4 + k) * evaluated_row_count


cdef inline Py_ssize_t get_max_converted_bytes(Py_ssize_t k) noexcept nogil:
    """Return the size limit for a block of rows that is converted from a strided array."""
    return 32_768 + 4096 * k


cdef inline Py_ssize_t get_min_fused_shards(Py_ssize_t worker_count, bint is_int8) noexcept nogil:
    """Return how many shards a fused pass needs to balance its load, and to probe int8."""
    return (8 if is_int8 else 4 if worker_count > 1 else 1) * worker_count


cdef inline Py_ssize_t count_cluster_ranges(
    Py_ssize_t k, Py_ssize_t max_row_nnz, Py_ssize_t shard_count, Py_ssize_t worker_count
) noexcept nogil:
    """Return how many tasks sum one shard. Adjacent clusters share cache lines."""
    if worker_count == 1 or max_row_nnz < (16 if shard_count == 1 else 64):
        return 1
    return min((3 * worker_count + shard_count - 1) // shard_count, k, 1 + k * max_row_nnz // 1024)


cdef inline Py_ssize_t get_lower_bound_bytes(
    Py_ssize_t n, Py_ssize_t data_bytes, bint low_memory
) noexcept nogil:
    """The memory bound leaves half the data's size, 16 bytes per row and 24 MB for lower bounds."""
    cdef Py_ssize_t budget = data_bytes // 2 + 16 * n
    return min(36 * n, budget // LOW_MEMORY_DIVISOR) if low_memory else budget + 24_000_000


cdef inline Py_ssize_t estimate_serial_fit_bytes(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t merge_bytes = 48 * min(k, <int>SERIAL_SEARCH_MAX_CLUSTERS)
    return 200_000 + n * (24 * d + 160) + k * (80 * d + merge_bytes)


cdef inline Py_ssize_t count_update_tasks(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return min(k, 1 + k * (d + 32) // 4096)


cdef inline double estimate_update_cycles(
    Py_ssize_t k, Py_ssize_t d, Py_ssize_t shard_count
) noexcept nogil:
    return k * (d + 10.0) * (shard_count + 3) / 2


cdef inline double estimate_gather_cycles(Py_ssize_t row_bytes) noexcept nogil:
    return 40 + row_bytes / 4.0


cdef inline double estimate_unit_vector_cycles(double row_nnz) noexcept nogil:
    return 20 + 2 * row_nnz


cdef inline double estimate_gram_column_cycles(Py_ssize_t k) noexcept nogil:
    return k * k / 32.0


cdef inline Py_ssize_t count_minibatch_task_batches(
    Py_ssize_t batch_count, Py_ssize_t k, Py_ssize_t d, bint full_search, Py_ssize_t worker_count
) noexcept nogil:
    """Return the batches per task: several tasks per worker, and frequent checks for signals."""
    if full_search and k * d > 2_000_000:
        return 1
    return max(1, min(8, batch_count // (MIN_TASKS_PER_WORKER * worker_count)))


cdef inline (double, double, double) estimate_minibatch_cycles(
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t visited_count, Py_ssize_t d, bint full_search
) noexcept nogil:
    """Estimate the work to pack the centers, to assign n rows, and to update the centers."""
    cdef double width = 32 + d
    cdef double row_cycles = width * (visited_count / 100.0 if full_search else 0.5)
    return k * width / 4, n * row_cycles, (n // 4 + k) * width


cdef inline double estimate_pairwise_cycles(Py_ssize_t k, double row_nnz) noexcept nogil:
    return k * (2 + row_nnz / 8)


cdef inline Py_ssize_t count_pairwise_task_rows(
    Py_ssize_t n, double row_cycles, Py_ssize_t batch_rows
) noexcept nogil:
    if row_cycles > 2e4:  # so that a few long rows run in parallel, and signals are checked
        return 16 if row_cycles < 4e6 else 4
    return batch_rows * max(1, min(<Py_ssize_t>(4000 / row_cycles), n // 1024))


cdef inline double estimate_manhattan_cycles(Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return (d + 2) * (1 + k / 16.0)


cdef inline double estimate_manhattan_cost_cycles(Py_ssize_t d) noexcept nogil:
    return 4 + 2 * d
