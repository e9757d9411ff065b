# k-means for Cython code:
#
#     from ckmeans.capi cimport assign, create_index, fit, lloyd, search_index
#
# Every function is `noexcept nogil`, runs on the calling thread and never takes the GIL. Any number
# of threads may call at once, if none writes what another reads or writes.
#
# Arrays are C-ordered, of `float` or of `double`: `data` is n x d, `centroids` k x d, `labels` n.

from cython cimport floating
from libc.stdint cimport int32_t, uint64_t

# The reference loops that define every label. They are inlined into your code, and check nothing.
#
# double squared_distance(a, b, d)
#     The squared Euclidean distance between two points, each operand widened to float64 first.
# Py_ssize_t find_nearest_centroid(point, centroids, k, d)
#     The index of the nearest of k >= 1 centroids; the lowest one on a tie.
from ckmeans._core.plain cimport find_nearest_centroid, squared_distance


# What the other functions return on failure. `centroids` is then as it was; `labels` may not be.
cdef enum:
    BAD_ARGUMENT = -1  # an argument is out of range or of the wrong type, or a pointer is NULL
    NO_MEMORY = -2
    NOT_FINITE = -3  # NaN or infinity, or values so large that their squares or sums overflow


cdef inline double update_centroids(
    const floating* data, const int32_t* labels, floating* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    """Move each centroid to the mean of its rows, and return the largest distance moved.

    A centroid with no rows stays in place. Every label must lie in [0, k).
    """
    if floating is float:
        return update_centroids_f32(data, labels, centroids, n, k, d)
    else:
        return update_centroids_f64(data, labels, centroids, n, k, d)


cdef inline int assign(
    const floating* data, const floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    """Give each of n >= 0 rows the label that `find_nearest_centroid` would, and return 0.

    This is the vector code of `KMeans.predict`. For threads, call it on ranges of rows.
    """
    if floating is float:
        return assign_f32(data, centroids, labels, n, k, d)
    else:
        return assign_f64(data, centroids, labels, n, k, d)


cdef inline int lloyd(
    const floating* data, floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil:
    """Run Lloyd's algorithm from k <= n `centroids`, in place, and return the iterations run.

    It stops after `max_iter` >= 1 iterations, or once no centroid moves farther than `tol` >= 0.
    `labels` is only written, and ends exact for the final centroids. An empty cluster's centroid
    moves to the row farthest from its own, so none ends empty if there are k distinct rows.
    """
    if floating is float:
        return lloyd_f32(data, centroids, labels, n, k, d, max_iter, tol)
    else:
        return lloyd_f64(data, centroids, labels, n, k, d, max_iter, tol)


cdef inline int seed_centroids(
    const floating* data, const double* sample_weight, floating* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil:
    """Write k <= n rows to `centroids`, chosen by greedy k-means++, and return 0.

    `sample_weight` is NULL, or has n finite values that are not negative, and not all 0. Centroids
    repeat only if fewer than k distinct rows have a positive weight.
    """
    if floating is float:
        return seed_centroids_f32(data, sample_weight, centroids, n, k, d, seed)
    else:
        return seed_centroids_f64(data, sample_weight, centroids, n, k, d, seed)


cdef enum:  # the efforts of `fit`
    STANDARD = 0  # Lloyd's algorithm, and a split-merge search that escapes local minima
    PLAIN = 1  # Lloyd's algorithm alone
    QUICK = 2  # a few iterations, mostly on a sample


cdef inline int fit(
    const floating* data, const double* sample_weight, floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil:
    """Seed and fit k <= n `centroids`, and return the iterations of the last run of Lloyd's.

    `centroids` and `labels` are only written, and the labels are exact. `sample_weight` is as for
    `seed_centroids`. `inertia`, unless NULL, receives the weighted sum of squared distances.
    """
    if floating is float:
        return fit_f32(data, sample_weight, centroids, labels, n, k, d, effort, seed, inertia)
    else:
        return fit_f64(data, sample_weight, centroids, labels, n, k, d, effort, seed, inertia)


cdef struct CenterIndex:  # only pointers to it are used
    char opaque


cdef inline int create_index(
    const floating* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil:
    """Set `index[0]` to a copy of the centroids that is prepared for searches, and return 0.

    On failure it is NULL. Pass it to `free_index` once no search is running.
    """
    if floating is float:
        return create_index_f32(centroids, k, d, index)
    else:
        return create_index_f64(centroids, k, d, index)


cdef inline int search_index(
    const CenterIndex* index, const floating* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil:
    """Find the 1 <= `n_nearest` <= k nearest centroids of each of n >= 0 rows, and return 0.

    Both outputs are n x n_nearest, in ascending order of `squared_distance` and then of index.
    If `n_nearest` is 1, `squared_distances` may be NULL, which is faster. Rows of `float` need an
    index of `float` centroids. Any number of threads may search one index at once.
    """
    if floating is float:
        return search_index_f32(index, data, n, n_nearest, indices, squared_distances)
    else:
        return search_index_f64(index, data, n, n_nearest, indices, squared_distances)


cdef void free_index(CenterIndex* index) noexcept nogil  # it accepts NULL


# The exports. A compiled consumer checks each name and signature at import, so they never change.
# They are not fused, because the names of fused exports differ between versions of Cython.

cdef double update_centroids_f32(
    const float* data, const int32_t* labels, float* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil
cdef double update_centroids_f64(
    const double* data, const int32_t* labels, double* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil

cdef int assign_f32(
    const float* data, const float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil
cdef int assign_f64(
    const double* data, const double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil

cdef int lloyd_f32(
    const float* data, float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil
cdef int lloyd_f64(
    const double* data, double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil

cdef int seed_centroids_f32(
    const float* data, const double* sample_weight, float* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil
cdef int seed_centroids_f64(
    const double* data, const double* sample_weight, double* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil

cdef int fit_f32(
    const float* data, const double* sample_weight, float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil
cdef int fit_f64(
    const double* data, const double* sample_weight, double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil

cdef int create_index_f32(
    const float* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil
cdef int create_index_f64(
    const double* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil

cdef int search_index_f32(
    const CenterIndex* index, const float* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil
cdef int search_index_f64(
    const CenterIndex* index, const double* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil
