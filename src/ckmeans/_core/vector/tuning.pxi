# The tuning constants of the kernels. The coefficients of rounding error bounds are not tunable,
# and stay beside their derivations.
#
# All are compile-time constants. A floating-point one is declared with its value as its C name.

# Constants that change results, if only in the last bit.

cdef enum:
    # A float64 distance has this many accumulators, whatever the vector width. From
    # LONG_DISTANCE_MIN_COLUMNS on it has more, to hide the latency of the additions.
    DISTANCE_ACCUMULATORS = 8
    LONG_DISTANCE_ACCUMULATORS = 32
    LONG_DISTANCE_MIN_COLUMNS = 128

    # A float64 coordinate of a center ignores a change of up to this many roundings.
    MAX_MEAN_ROUNDINGS = 16

    # A Hartigan transfer must gain this many roundings of the row's squared norm.
    TRANSFER_MIN_GAIN_ROUNDINGS = 32
    # The cap on the gain that a transfer adds to the total, in normalized units.
    TRANSFER_MAX_RECORDED_GAIN = 4

    # Distances are added in the rows' precision in chunks of this size, and the chunks in float64.
    DISTANCE_SUM_CHUNK = 32
    # Distance sums look for constant columns if there are this many columns and other rows, and
    # factor them out if they are at least 1 / CONSTANT_COLUMN_DIVISOR of the columns.
    CONSTANT_COLUMN_MIN_SIZE = 64
    CONSTANT_COLUMN_DIVISOR = 5

cdef extern from *:
    # k-means++ estimates a row's distance or potential reduction only if the distance exceeds
    # the errors of the estimate by these factors.
    const double SEEDING_ROUNDING_FACTOR "100.0"
    const double SEEDING_QUANTIZATION_FACTOR "10.0"

    # A row may leave a cluster only if the cluster's weight exceeds the row's by this factor.
    const double TRANSFER_MIN_WEIGHT_RATIO "1.001"
    # The cap on a scaled distance in Ward's method, which keeps its square within float32.
    const double WARD_MAX_DISTANCE "2e16"

    # A pairwise squared distance is recomputed in float64 if it is outside these limits, or if it
    # is below this fraction of |x|^2 + |c|^2 and comes from a product.
    const double MIN_SAFE_FLOAT32 "1e-30"
    const double MAX_SAFE_FLOAT32 "1e37"
    const double MAX_SAFE_FLOAT64 "1e295"
    const double CANCELLATION_LIMIT_FLOAT32 "(1 / 8.0)"
    const double CANCELLATION_LIMIT_FLOAT64 "(1 / 4096.0)"

# Constants that change only speed.

cdef enum:
    CACHE_LINE_BYTES = 64
    PAIRWISE_CACHED_BYTES = 1 << 17  # of packed centers, which every row of a batch visits

    # The bounding box filter is used with few columns and many centers.
    BOX_MAX_COLUMNS = 6
    BOX_MIN_CENTERS = 24

    # A search for the n nearest centers bisects on the minima of this many times n subsets.
    NEAREST_SUBSETS_PER_RANK = 8
    NEAREST_BISECTION_STEPS = 20

    # The bytes prefetched from the start of a row: by default, and when it is queued for exact
    # refinement.
    ROW_PREFETCH_BYTES = 4096
    QUEUED_ROW_PREFETCH_BYTES = 512

    # Prefetch distances, in rows.
    REFINEMENT_PREFETCH_ROWS = 2
    LABEL_CHANGE_PREFETCH_ROWS = 8
    SUM_PREFETCH_ROWS = 4  # used for rows of at least SUM_PREFETCH_MIN_COLUMNS values
    SUM_PREFETCH_MIN_COLUMNS = 64
    MINIBATCH_QUANTIZE_PREFETCH_ROWS = 8
    PREFETCH_ROWS_PER_TILE = 8  # in the full search of a mini-batch
    MINIBATCH_LONG_ROW_PREFETCH_ROWS = 3  # used for rows longer than MINIBATCH_LONG_ROW_BYTES
    MINIBATCH_LONG_ROW_BYTES = 256

    # Prefetch distances, in values. A row counts as QUANTIZE_ROW_OVERHEAD values more than it has.
    ROW_MAJOR_PREFETCH_VALUES = 256
    QUANTIZE_PREFETCH_VALUES = 1024
    QUANTIZE_ROW_OVERHEAD = 32

cdef extern from *:
    # The squared pruning radius of the bounding box filter, as a multiple of the smallest squared
    # distance from a center to the box's farthest corner.
    const double BOX_RADIUS_FACTOR "2.0"
