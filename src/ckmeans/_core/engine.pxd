# The structs that the drivers and the vector kernels share, and the table of kernels.
# docs/engine.md explains the design. Throughout the core, n is the number of rows, d the number of
# columns and k the number of centers.

from libc.math cimport expm1
from libc.stdint cimport int32_t, int64_t, uint16_t


cdef enum:
    MAX_TILE_WIDTH = 32  # the widest tile of any instruction set
    MAX_BLOCK_ROWS = 512  # rows in one task of a Yinyang filter
    MAX_TASK_ROWS = 4096  # rows in the largest task of any filter
    BATCH_ROWS = 64  # rows whose filter results are tested together, as one 64-bit mask
    BATCHES_PER_BLOCK = 8  # MAX_BLOCK_ROWS / BATCH_ROWS
    MAX_ROW_MAJOR_CENTERS = 30  # their distances, padded to a pair, must fit the workspace
    MAX_INT8_FEATURES = 65536  # more could overflow an int8 dot product
    WIDENED_VALUES = 2048  # narrow values that are widened at a time, on the stack
    LEADING_AXIS_COUNT = 3
    COORDINATE_COUNT = 4  # of a point: on the leading axes, and the norm of its remainder
    MAX_PROJECTION_WIDTH = 64  # the same for a nested filter; a multiple of MAX_TILE_WIDTH

cdef extern from * nogil:
    """
    #define ROUND_UP (1.0f + 1.0f / (1 << 21))
    #define ROUND_DOWN (1.0f - 1.0f / (1 << 21))
    #define UNIT_ROUNDOFF (1.0f / (1 << 24))
    #define UNDERFLOW_MARGIN (1.0f / (1LL << 50))
    #define MAX_ROW_NORM ((float)(1LL << 44))
    #define MAX_CENTER_NORM ((float)(1LL << 50))
    #define SENTINEL_DISTANCE ((float)(1LL << 60) * (1LL << 60))
    #define OUT_OF_RANGE_ERROR ((float)(1LL << 62))
    #define MIN_ERROR_FRACTION (1.0f / 16)
    """
    const float ROUND_UP, ROUND_DOWN  # factors that each compensate for a few rounding errors
    const float UNIT_ROUNDOFF  # the relative error of one float32 operation
    const float UNDERFLOW_MARGIN  # covers underflow, in the filters and in the reference loop
    # The squares of larger norms could overflow. An out-of-range row is assigned in float64. An
    # out-of-range center is packed as a substitute that is nearer to every in-range row than the
    # center itself, yet still too distant to be proved the nearest.
    const float MAX_ROW_NORM, MAX_CENTER_NORM
    const float OUT_OF_RANGE_ERROR  # the quantization error of such a row, so nothing is pruned
    # The least fraction of a row's error that a bound includes; see `compute_projected_errors`.
    const float MIN_ERROR_FRACTION
    const float SENTINEL_DISTANCE  # a squared distance above any other; adding to it stays finite

# The first stage of filter-and-refine. A filter only prunes; float64 decides what it cannot prove.
cdef enum FilterKind:
    NO_FILTER  # every distance in float64
    HAMERLY  # float32 differences (dot products, if sparse), a row per lane, one bound per row
    YINYANG_FLOAT32  # float32 dot products, a center per lane, one bound per group of tiles
    YINYANG_INT8  # the same with 8-bit dot products

# Which form of the projection filter a Yinyang filter adds. Only tests choose one.
cdef enum ProjectionMode:
    AUTO_PROJECTION
    NO_PROJECTION
    LEADING_AXES  # bounding boxes; and int8 quantizes only what those axes leave
    NESTED_FILTER  # a second filter on more axes

cdef enum Operation:
    PRODUCT
    SQUARED_DIFFERENCE
    ABSOLUTE_DIFFERENCE


# Rows or centers as a Yinyang filter reads them: normalized, then rounded to float32 or int8.
cdef struct QuantizedVectors:
    char* values
    float* squared_norm  # <= that of the quantized vector, with a margin for the filter's rounding
    float* quantization_scale  # the value of one quantization step
    float* error  # >= the distance from the point to its quantized vector
    # NULL without leading axes. A row has COORDINATE_COUNT; a tile has a column for each axis,
    # times -2. With int8, the quantized vector is these followed by the remainder in `values`.
    float* coordinates

# An array that is not C-ordered floats. A pass reads float rows in place, and converts others.
cdef struct StridedArray:
    const void* values
    Py_ssize_t row_stride, column_stride  # in elements
    char format  # as in the `struct` module, or E for bfloat16

cdef struct Dataset:
    const KernelTable* kernels
    const void* values
    const StridedArray* strided  # if not NULL, `values` are a sample of it; for one assignment pass
    const int32_t* indices  # CSR with sorted, distinct columns; NULL if dense
    const int64_t* indptr
    const double* sample_weight  # NULL for ones
    Py_ssize_t n, d
    # The stride between dense rows. It is d, except in a block of `strided`, which is only labeled.
    Py_ssize_t leading_dimension
    Py_ssize_t max_row_nnz  # the most stored values in a row; d if dense
    bint is_float32  # the kernels compute on rows of float32; else float64
    # 0, or the format of dense `values` that are widened to float32 as they are read: e for
    # float16, E for bfloat16, b for int8 or B for uint8. See vector/widening.pxi.
    char narrow_format
    bint low_memory  # the values may exceed memory, so little is cached per row
    bint is_copy  # CSR or narrow rows are a copy, which takes a share of the memory bound

    # The normalization: filters see (x - origin) * scale, where a typical row has a norm near 1.
    double* origin
    float* origin32  # the same values, if `is_float32`
    double scale  # a power of two
    double robust_variance  # the median squared distance from a trimmed mean of the rows
    # NULL unless LEADING_AXIS_COUNT orthonormal axes hold most of a typical normalized row. Each is
    # padded with zeros to a multiple of MAX_TILE_WIDTH. It must not change once rows are cached.
    const float* axes
    ProjectionMode projection_mode

    QuantizedVectors quantized  # cached for one kind of filter, where memory allows
    Py_ssize_t quantized_row_count  # the leading rows that are cached: all, unless `low_memory`
    FilterKind quantized_kind  # NO_FILTER if there is no cache
    char* is_batch_quantized  # for each BATCH_ROWS cached rows, whether a pass has filled them in

# A center's squared norm as an unevaluated sum (double-double), which sparse rows subtract from.
cdef struct SquaredNorm:
    double high, low
    Py_ssize_t nnz

cdef struct Centers:
    double* values
    SquaredNorm* squared_norms  # only for sparse rows
    Py_ssize_t k

cdef struct LabelChange:
    int32_t row  # relative to the start of its task
    int32_t previous_label

# One worker's scratch memory. A kernel may reuse a buffer that is idle for another purpose.
cdef struct Workspace:
    float approximate_distances[BATCH_ROWS * MAX_TILE_WIDTH]  # squared; a tile for each row
    float batch_lower[BATCH_ROWS]
    float batch_norms[BATCH_ROWS]
    float batch_errors[BATCH_ROWS]
    float batch_upper[BATCH_ROWS]
    float min_lower[MAX_BLOCK_ROWS]
    float best_lower[MAX_BLOCK_ROWS]  # in a first pass, the bound of the assigned tile
    float upper[MAX_BLOCK_ROWS]
    int32_t active_rows[MAX_TASK_ROWS + 2 * BATCH_ROWS]  # those that the bounds do not prune
    int32_t selected_rows[MAX_BLOCK_ROWS + BATCH_ROWS]
    int32_t tile_rows[MAX_BLOCK_ROWS + BATCH_ROWS]  # those that the projection does not prune
    int32_t assigned_slot[MAX_BLOCK_ROWS]
    int32_t assigned_tile[MAX_BLOCK_ROWS]
    double exact_distances[MAX_BLOCK_ROWS]  # squared, to the assigned center
    int32_t queued_row[2 * BATCH_ROWS]  # (row, tile) pairs that await exact refinement
    int32_t queued_tile[2 * BATCH_ROWS]
    float queued_min_pruned[2 * BATCH_ROWS]  # the least approximate distance of a non-candidate
    float queued_distances[2 * BATCH_ROWS * MAX_TILE_WIDTH]
    LabelChange* changes  # of the current block: part of `Assignment.changes`, or `local_changes`
    LabelChange local_changes[MAX_TASK_ROWS]
    QuantizedVectors quantized  # of the current block
    QuantizedVectors projected  # the same for the nested filter
    float* lower
    int32_t* tile_ends  # where each tile's rows end in `selected_rows`
    float* float_rows  # four rows
    double* double_row  # one row
    float* panel  # a batch of rows, transposed
    void* converted_rows  # the current block, from `Dataset.strided`
    float* box_distances  # for each slot, from the bounding box of a batch
    float* row_distances  # from a few rows to every slot, for `NearestCentersJob`
    int32_t* candidates
    int64_t* potential_reductions  # for each slot, in fixed point
    int64_t evaluated_tile_count  # (row, tile) pairs
    int64_t projected_tile_count  # the same in the nested filter
    int64_t false_positive_count  # exact distances that changed nothing
    char padding[64]

cdef struct TileBounds:
    float max_error, max_norm  # >= those of the quantized centers of a tile

cdef struct Box:  # contains the coordinates of a tile's centers, with their errors
    float low[COORDINATE_COUNT]
    float high[COORDINATE_COUNT]

cdef struct Split:  # a node of a k-d tree: its right subtree has the coordinates from `value` on
    int32_t axis
    float value

cdef struct KeyedCenter:
    double key
    int center

# Centers packed for a filter: `tile_width` slots per tile, column-major within a tile.
cdef struct DistanceFilter:
    Dataset* data
    Centers centers
    FilterKind kind
    bint row_major  # HAMERLY vectorizes along each row, and the centers are not transposed
    Py_ssize_t tile_width, tile_count, tile_bytes
    Py_ssize_t block_rows  # rows in a task
    Py_ssize_t distance_rows  # those in `Workspace.row_distances`
    Py_ssize_t row_bytes  # of one quantized row
    int32_t* slot_to_center  # the slots from k on are padding, and hold their own index
    int32_t* center_to_slot
    QuantizedVectors quantized
    TileBounds* tile_bounds
    # The projection filter. It uses either boxes or a nested filter.
    const float* axes  # those of `data`, unless this filter ignores them
    bint has_boxes
    Projection* projection  # NULL unless the nested filter is in use
    Py_ssize_t max_projection_width  # 0 unless a nested filter has been planned
    double* center_coordinates  # k x `count_coordinates`
    Box* boxes  # for each tile
    Split* splits  # the tree whose leaves are the tiles, by the first tile of the right subtree
    # Times the sum of two squared norms, it bounds how far an approximate distance underestimates.
    float rounding_margin
    bint has_stale_norms  # `centers.squared_norms` must be computed before the next pass
    bint is_packed  # no tile will be stale again
    char* is_tile_stale  # tiles to pack again
    Workspace** workspaces
    Py_ssize_t worker_count
    bint is_serial  # a pass is too short to parallelize, and need not check for signals
    bint is_adaptive  # YINYANG_INT8 falls back to another filter if it prunes too little
    bint has_fallen_back
    double active_fraction  # of all (row, tile) pairs, that the next pass is expected to evaluate
    int64_t evaluated_tile_count, false_positive_count  # the workspaces' counts, over all passes
    bint out_of_range  # some row has no finite distance within range

# A nested filter, whose points are the coordinates of the rows and centers on many axes.
cdef struct Projection:
    Dataset data  # has no rows; its d counts the axes and the norm of the remainder
    DistanceFilter filter
    float* axes  # packed in tiles, and padded with zeros

# A batch of quantized rows, to be compared with one tile of centers.
cdef struct TileJob:
    const DistanceFilter* filter
    Py_ssize_t tile, start
    QuantizedVectors quantized  # the rows of the block at `start`
    const int32_t* rows
    Py_ssize_t row_count
    const int32_t* excluded_slots  # for each row of the block, one to omit from its minimum
    float* distances  # receives TILE values for each row, padded to a multiple of four rows
    Py_ssize_t distances_stride
    float* minima  # receives each row's minimum, unless NULL

# Labels, and the bounds that prove them. Bounds are distances in normalized coordinates.
cdef struct Assignment:
    DistanceFilter filter
    Projection projection  # the storage of `filter.projection`
    KeyedCenter* center_order  # scratch memory to group the centers
    int32_t* labels
    const int32_t* excluded_labels  # a center that each row may not take; NULL for none
    bint is_approximate  # each row takes its least approximate distance, with no proof
    bint is_first_pass  # labels and bounds are uninitialized
    Py_ssize_t group_count, tiles_per_group
    float* upper  # or lower - upper, unless `has_group_bounds`; NULL if no bounds are kept
    float* lower  # indexed by task, then group, then row
    float* center_shift  # how far each center has moved since the last pass
    float* bound_decrement  # what that takes off a bound: by group if `has_group_bounds`, or label
    LabelChange* changes  # each task's, from its first row on; NULL unless a later pass reads them
    int32_t* change_counts  # for each task; NULL for a single pass

cdef struct ClusterTotals:
    double weight
    double removed_weight, removed_magnitude  # of the rows that left: weight, and weight times norm
    Py_ssize_t row_count  # rows of positive weight
    bint has_changed  # since the center was last updated
    bint is_incremental  # updated incrementally since the sum was last recomputed
    char padding[24]  # to a cache line

# Each shard of rows has its own partial sums, so the order of additions depends on the data alone.
cdef struct ClusterSums:
    double* values
    ClusterTotals* totals
    Py_ssize_t shard_count, shard_rows
    Py_ssize_t values_stride, totals_stride
    double* center_shift  # how far each center has moved in this update
    char* needs_update  # for each center: it is not at its mean
    double* previous_means  # NULL unless momentum is enabled
    bint extrapolate  # this update moves the centers past their means
    bint spherical  # centers are scaled to norm 1
    bint has_cancellation  # some sum is too small, relative to what was subtracted, to be accurate


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Py_ssize_t round_up_to_power_of_two(Py_ssize_t a) noexcept nogil:
    cdef Py_ssize_t power = 1
    while power < a:
        power *= 2
    return power


cdef inline Py_ssize_t get_tile_stride(Py_ssize_t count, Py_ssize_t tile_width) noexcept nogil:
    """Return the stride between the columns of a tile of `count` points that sparse rows read.

    They read its columns in random order, so a tile of few points is narrowed, to stay in cache.
    """
    while tile_width >= 2 * max(count, 4):
        tile_width //= 2
    return tile_width


cdef inline bint has_float_rows(const StridedArray* array) noexcept nogil:
    """Whether a block of `array` needs no conversion, only its own `leading_dimension`."""
    return array.column_stride == 1 and array.format in b"fd"


cdef inline bint has_group_bounds(const Assignment* assignment) noexcept nogil:
    """Whether a row has an upper bound and a lower bound per group, rather than one margin."""
    return assignment.filter.kind >= YINYANG_FLOAT32 and not assignment.is_approximate


cdef inline bint has_projection_filter(const DistanceFilter* filter) noexcept nogil:
    return filter.has_boxes or filter.projection != NULL


cdef inline Py_ssize_t count_coordinates(const DistanceFilter* filter) noexcept nogil:
    return filter.projection.data.d if filter.projection else <Py_ssize_t>COORDINATE_COUNT


cdef inline Dataset view_centers(const DistanceFilter* filter) noexcept nogil:
    """Return the centers as dense rows, with the normalization of the filter's rows."""
    cdef Dataset centers = filter.data[0]
    centers.values, centers.is_float32, centers.n = filter.centers.values, False, filter.centers.k
    centers.leading_dimension, centers.narrow_format = centers.d, 0
    return centers


cdef inline float compute_norm_factor(const Dataset* data) noexcept nogil:
    """Return the fraction of |x|^2 + |c|^2 left after subtracting all float32 rounding errors.

    Each of the two norms and the dot product of an approximate squared distance has one rounding
    per term, and 2 |x.c| <= |x|^2 + |c|^2.
    """
    return <float>(1 - expm1((2 * data.max_row_nnz + 24) * <double>UNIT_ROUNDOFF))


cdef inline double get_weight(const Dataset* data, Py_ssize_t i) noexcept nogil:
    return data.sample_weight[i] if data.sample_weight else 1.0


cdef inline Py_ssize_t count_stored_values(const Dataset* data) noexcept nogil:
    return data.indptr[data.n] if data.indices else data.n * data.d


cdef inline double get_mean_row_nnz(const Dataset* data) noexcept nogil:
    return <double>count_stored_values(data) / data.n if data.indptr else data.max_row_nnz


cdef inline Py_ssize_t get_narrow_itemsize(char format) noexcept nogil:
    return 1 if format in b"bB" else 2


cdef inline Py_ssize_t get_itemsize(const Dataset* data) noexcept nogil:
    """Return the bytes of one stored value."""
    if data.narrow_format:
        return get_narrow_itemsize(data.narrow_format)
    return 4 if data.is_float32 else 8


cdef inline const char* get_row_address(const Dataset* data, Py_ssize_t i) noexcept nogil:
    return <const char*>data.values + i * data.leading_dimension * get_itemsize(data)


cdef inline bint has_float32_centers(const Dataset* data) noexcept nogil:
    """Whether centers are rounded to float32. Those of integer rows stay float64."""
    return data.is_float32 and data.narrow_format not in b"bB"


cdef inline bint is_in_range(double squared_distance) noexcept nogil:
    """Whether a sum of such squared distances stays finite. NaN is not in range."""
    return squared_distance < 1e295


# The arguments of each feature's kernels. They contain the structs above and the table below names
# them, so they are included: a cimport would be circular.
include "training/kmeans_plusplus_structs.pxi"
include "training/hartigan_structs.pxi"
include "training/ward_structs.pxi"
include "training/annealing_structs.pxi"
include "training/minibatch_structs.pxi"
include "distances/structs.pxi"
include "search/structs.pxi"
include "masked/structs.pxi"
include "transport/structs.pxi"


# The kernels of one instruction set. vector/kernels.pxi fills it in.
cdef struct KernelTable:
    Py_ssize_t tile_width
    void (*widen_values)(
        const char* values, char format, Py_ssize_t count, float* out
    ) noexcept nogil

    # The int8 filter
    bint has_fast_int8_dot
    bint has_coarse_quantization  # int8 dot products accumulate in 16 bits, so they prune less
    Py_ssize_t (*get_int8_tile_bytes)(Py_ssize_t d) noexcept nogil
    void (*pack_int8_centers)(
        DistanceFilter* filter, Py_ssize_t tile, Workspace* workspace
    ) noexcept nogil
    void (*quantize_int8_rows)(
        const DistanceFilter* filter, const Py_ssize_t* rows, QuantizedVectors* quantized,
        const int32_t* out_indices, Workspace* workspace,
    ) noexcept nogil
    void (*run_int8_tile_job)(const TileJob* job) noexcept nogil
    void (*compute_int8_minima)(
        const DistanceFilter* filter, Py_ssize_t tile, const QuantizedVectors* quantized,
        Py_ssize_t count, const float* panel, float* out,
    ) noexcept nogil

    # Principal axes
    float (*normalize_row)(
        const Dataset* data, Py_ssize_t i, float max_norm, float* out
    ) noexcept nogil
    void (*multiply_by_tile)(
        const float* tile, const float* points, Py_ssize_t count, Py_ssize_t point_stride,
        Py_ssize_t column_stride, Py_ssize_t column_count, float* out, Py_ssize_t out_stride,
    ) noexcept nogil
    void (*project_tile)(
        DistanceFilter* filter, Py_ssize_t tile, Workspace* workspace
    ) noexcept nogil

    # Exact squared distances, in float64
    double (*compute_row_distance)(
        const Dataset* data, Py_ssize_t i, const Centers* centers, Py_ssize_t j
    ) noexcept nogil
    double (*compute_point_distance)(const double* a, const double* b, Py_ssize_t d) noexcept nogil
    void (*compute_cluster_costs)(
        const Dataset* data, const Centers* centers, const int32_t* labels,
        Py_ssize_t start, Py_ssize_t stop, double* squared_distances, double* totals,
    ) noexcept nogil
    void (*compute_center_norm)(Centers* centers, Py_ssize_t j, Py_ssize_t d) noexcept nogil

    # Assignment
    void (*pack_tile)(DistanceFilter* filter, Py_ssize_t tile, Workspace* workspace) noexcept nogil
    void (*assign_block)(
        Assignment* assignment, Py_ssize_t task, Workspace* workspace
    ) noexcept nogil
    int32_t (*scan_centers)(
        const Dataset* data, Py_ssize_t i, const void* centers, bint is_float32, Py_ssize_t k,
        double* out,
    ) noexcept nogil
    void (*search_block_centers)(
        NearestCentersJob* job, Py_ssize_t start, Py_ssize_t count, Workspace* workspace
    ) noexcept nogil

    # Cluster sums and center updates
    void (*add_row)(const Dataset* data, Py_ssize_t i, double weight, double* sum) noexcept nogil
    void (*sum_by_cluster)(
        Assignment* assignment, ClusterSums* sums, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t first_cluster, Py_ssize_t stop_cluster, bint recompute_sums,
        Workspace* workspace,
    ) noexcept nogil
    void (*update_center)(
        Assignment* assignment, ClusterSums* sums, Py_ssize_t j, Workspace* workspace
    ) noexcept nogil
    double (*move_center)(Assignment* assignment, Py_ssize_t j, const double* target) noexcept nogil

    # Greedy k-means++
    float (*transpose_rows)(const Dataset* data, float* panels) noexcept nogil
    void (*evaluate_candidates)(
        CandidateEvaluation* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
    ) noexcept nogil

    # Mini-batch k-means
    void (*quantize_minibatches)(
        MiniBatchJob* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
    ) noexcept nogil
    void (*assign_minibatch)(
        MiniBatchJob* job, Py_ssize_t start, Py_ssize_t stop, Workspace* workspace
    ) noexcept nogil
    void (*update_minibatch_center)(
        MiniBatchJob* job, Py_ssize_t j, Workspace* workspace
    ) noexcept nogil
    void (*pack_minibatch_tile)(
        MiniBatchJob* job, Py_ssize_t tile, Workspace* workspace
    ) noexcept nogil

    # Hartigan's method
    void (*compute_hartigan_sums)(
        HartiganJob* job, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
    void (*transfer_rows)(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    void (*apply_transfers)(HartiganJob* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    void (*accumulate_gram_matrix)(
        HartiganJob* job, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil

    # Ward's method
    void (*find_ward_merges)(WardJob* job) noexcept nogil

    # The annealing search
    void (*set_cluster_weight)(AnnealingJob* job, Py_ssize_t j, double weight) noexcept nogil
    bint (*move_row)(
        AnnealingJob* job, Py_ssize_t i, Py_ssize_t target, float max_loss
    ) noexcept nogil
    bint (*run_annealing_pass)(AnnealingJob* job, float temperature) noexcept nogil
    void (*evaluate_partition)(AnnealingJob* job) noexcept nogil
    void (*compute_partition_distances)(const AnnealingJob* job, double* out) noexcept nogil

    # All-pairs distances
    void (*compute_pairwise_distances)(
        PairwiseJob* job, Py_ssize_t start, Py_ssize_t stop, void* out
    ) noexcept nogil
    void (*compute_manhattan_distances)(
        ManhattanJob* job, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
    void (*sum_distances)(
        const DistanceSumsJob* job, const Py_ssize_t* row_indices, Py_ssize_t count, double* sums
    ) noexcept nogil

    # Missing cells, categories and size limits
    void (*assign_masked_rows)(
        MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* scratch
    ) noexcept nogil
    void (*compute_masked_distances)(
        MaskedJob* job, Py_ssize_t start, Py_ssize_t stop, char* scratch
    ) noexcept nogil
    void (*compute_center_costs)(const MaskedJob* job, Py_ssize_t i, double* costs) noexcept nogil
    void (*sum_masked_rows)(
        const Dataset* data, const int32_t* labels, bint rescales, Py_ssize_t start,
        Py_ssize_t stop, double* totals,
    ) noexcept nogil
    Py_ssize_t (*scan_keys)(
        const double* costs, Py_ssize_t label, Py_ssize_t k, double* minima, const double* limits,
        int32_t* out,
    ) noexcept nogil
    Py_ssize_t (*relax_edges)(
        PathSearch* search, const double* keys, double base, Py_ssize_t node
    ) noexcept nogil
