# What `capi` uses of `native`. None of these functions holds a Python object, and if `pool` is NULL
# none acquires the GIL or raises.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t

from ckmeans._core.engine cimport (
    Assignment,
    Centers,
    ClusterSums,
    Dataset,
    NearestCentersJob,
)
from ckmeans._core.system.arena cimport Buffers

ctypedef void (*Task)(void* context, Py_ssize_t task, Py_ssize_t worker) noexcept nogil


# The part of a `ThreadPool` that its threads share.
cdef struct PoolState:
    PyObject* worker_threads
    Py_ssize_t size
    double backlog_cycles  # work done while some workers were not running
    double last_signal_check  # in seconds
    Task task
    void* context
    int64_t running_worker_count
    char padding[64]
    int64_t unclaimed_tasks  # the first in the high half, and one past the last in the low half
    int64_t finished_task_count

cdef struct FarthestPoint:
    double squared_distance
    Py_ssize_t row

cdef struct LloydRun:
    Assignment assignment
    ClusterSums sums
    Py_ssize_t momentum_iterations  # remaining updates that may extrapolate; set it after planning
    Py_ssize_t pass_count, next_int8_pass  # assignment passes; the first that may retry int8
    bint skip_finalization  # see `NativeLloyd`; set it after planning
    bint has_regrouped
    bint recompute_sums  # whether the current pass recomputes the sums, or applies label changes
    bint is_fused  # one task both assigns and sums a shard
    # The current slice of each shard, short enough that signals are checked often.
    Py_ssize_t slice_start, slice_rows
    Py_ssize_t cluster_range_count  # tasks per shard in a summation pass
    double* bisection_centers
    FarthestPoint* farthest_points  # for each worker and cluster

cdef struct RandomStream:
    uint64_t state

cdef enum Status:  # the failures have the values of those in capi.pxd
    SUCCESS = 0
    INVALID_WEIGHTS = -1
    OUT_OF_MEMORY = -2
    OUT_OF_RANGE = -3

cdef struct FitOptions:
    bint has_given_centers  # else k-means++ chooses them
    Py_ssize_t n_init, max_iter
    double tol  # as for `KMeans`
    bint is_quick, searches  # neither stands for effort="plain"

cdef struct LloydLimits:
    Py_ssize_t max_iter, momentum_iterations
    double tolerance
    bint applies_to_each_shift  # else `tolerance` is for the sum of the squared shifts

cdef struct SerialSolution:
    Centers centers
    int32_t* labels
    double* totals  # the weight and the cost of each cluster; NULL to skip them and `cost`
    double cost
    Py_ssize_t n_iter

# Centers with a Yinyang filter. It points into itself, so it must not be moved.
cdef struct PackedIndex:
    Dataset data  # has no values: only the normalization, and the kind of rows that it suits
    Assignment assignment
    float* axes_buffer
    char* buffers[2]

# One call on a `PackedIndex`. It has copies of all that a pass changes.
cdef struct IndexSearch:
    Dataset data
    NearestCentersJob job


# search/
cdef int create_packed_index(
    PackedIndex* index, const Dataset* rows, const void* centers, bint is_float32, Py_ssize_t k,
    bint will_assign, int forced_filter, PoolState* pool,
) except -1 nogil
cdef void free_packed_index(PackedIndex* index) noexcept nogil
cdef bint can_search_index(const PackedIndex* index, const Dataset* rows) noexcept nogil
cdef void plan_index_search(
    IndexSearch* search, const PackedIndex* index, const Dataset* rows, Py_ssize_t nearest_count,
    Py_ssize_t worker_count,
) noexcept nogil
cdef bint run_index_search(
    IndexSearch* search, int32_t* indices, double* squared_distances
) noexcept nogil

# serial/
cdef void initialize_dataset(
    Dataset* data, const void* values, bint is_float32, Py_ssize_t n, Py_ssize_t d
) noexcept nogil
cdef Status scale_weights(Dataset* data, Buffers* buffers, double* scale) noexcept nogil
cdef Status prepare_dataset(
    Dataset* data, Py_ssize_t k, bint many_passes, Buffers* buffers
) noexcept nogil
cdef Status assign_serially(
    Dataset* data, const void* centers, bint is_float32, Py_ssize_t k, int32_t* labels
) noexcept nogil
cdef Status seed_serially(Dataset* data, RandomStream* random, Centers* centers) noexcept nogil
cdef Status run_lloyd_serially(
    Dataset* data, const LloydLimits* limits, SerialSolution* solution
) noexcept nogil
cdef Status fit_serially(
    Dataset* data, const FitOptions* options, uint64_t seed, SerialSolution* solution
) noexcept nogil
