# The reference loops. They define every result; all faster code only prunes candidates.
#
# Arrays are C-ordered. `data` is n x d, `centroids` k x d and `labels` n. Each operand is widened
# to float64 before it is subtracted.

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free


# These loops are also inlined into other projects, whose compilers may fuse a multiply with the add
# that follows it. That would change the last bit, and so the label of a near tie.
cdef extern from * nogil:
    """
    static inline double ckmeans_rounded(double product) {
    #if defined(__GNUC__) && !defined(CKMEANS_NEVER_FUSES)
    #if defined(__aarch64__)
        __asm__("" : "+w"(product));
    #elif defined(__FMA__) || defined(__FMA4__)
        __asm__("" : "+x"(product));
    #elif !defined(__x86_64__)
        __asm__("" : "+m"(product));
    #endif
    #endif
        return product;
    }
    """
    double rounded "ckmeans_rounded"(double product)

# A point and a centroid need not have the same precision.
ctypedef fused coordinate:
    float
    double


cdef inline double squared_distance(
    const floating* a, const coordinate* b, Py_ssize_t d
) noexcept nogil:
    """The squared Euclidean distance between `a` and `b`."""
    cdef Py_ssize_t i
    cdef double diff, sum = 0.0

    for i in range(d):
        diff = <double>a[i] - <double>b[i]
        sum += rounded(diff * diff)

    return sum


cdef inline Py_ssize_t find_nearest_centroid(
    const floating* point, const coordinate* centroids, Py_ssize_t k, Py_ssize_t d
) noexcept nogil:
    """The index of the centroid nearest to `point`; the lowest one on a tie."""
    cdef Py_ssize_t i, nearest = 0
    cdef double dist, min_dist = squared_distance(point, centroids, d)

    for i in range(1, k):
        dist = squared_distance(point, centroids + i * d, d)
        if dist < min_dist:
            min_dist = dist
            nearest = i

    return nearest


cdef inline double update_centroids(
    const floating* data, const int32_t* labels, floating* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    """Move each centroid that has rows to their mean, and return the largest shift.

    Every label must lie in [0, k). Returns -1, with nothing changed, if allocation fails.
    """
    cdef Py_ssize_t i, j, cluster
    cdef double shift, max_shift = 0.0
    cdef double* new_centroids = <double*>calloc(k * d + k, sizeof(double))
    if new_centroids == NULL:
        return -1
    cdef double* counts = new_centroids + k * d

    for i in range(n):
        cluster = labels[i]
        counts[cluster] += 1
        for j in range(d):
            new_centroids[cluster * d + j] += data[i * d + j]

    for i in range(k):
        if counts[i] > 0:
            for j in range(d):
                new_centroids[i * d + j] = <floating>(new_centroids[i * d + j] / counts[i])

            shift = sqrt(squared_distance(centroids + i * d, new_centroids + i * d, d))
            if shift > max_shift:
                max_shift = shift
            for j in range(d):
                centroids[i * d + j] = <floating>new_centroids[i * d + j]

    free(new_centroids)
    return max_shift
