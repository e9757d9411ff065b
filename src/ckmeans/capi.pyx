"""k-means for Cython code, to be cimported. capi.pxd, beside this module, describes it."""

from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ckmeans._core cimport plain
from ckmeans._core.engine cimport Centers, Dataset
from ckmeans._core.native cimport (
    FitOptions,
    IndexSearch,
    LloydLimits,
    PackedIndex,
    RandomStream,
    SerialSolution,
    assign_serially,
    can_search_index,
    create_packed_index,
    fit_serially,
    free_packed_index,
    initialize_dataset,
    plan_index_search,
    prepare_dataset,
    run_index_search,
    run_lloyd_serially,
    scale_weights,
    seed_serially,
)
from ckmeans._core.system.arena cimport Buffers, free_buffers, push_array
from ckmeans._core.tuning cimport INDEX_ASSIGNMENT_MIN_ROWS

# More than any memory holds. Below it no size in bytes overflows.
cdef double MAX_VALUE_COUNT = 2.0 ** 48
cdef int DEFAULT_MAX_ITER = 300  # as for `KMeans`
cdef double DEFAULT_TOL = 1e-4


cdef bint are_finite(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int is_invalid = 0
    for i in range(count):
        is_invalid |= not isfinite(values[i])
    return not is_invalid


cdef int check_arguments(
    const floating* data, const floating* centroids, const int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    if not is_valid_shape(n, k, d) or centroids == NULL:
        return BAD_ARGUMENT
    if n > 0 and (data == NULL or labels == NULL):
        return BAD_ARGUMENT
    return 0 if are_finite(centroids, k * d) else NOT_FINITE


cdef bint is_valid_shape(Py_ssize_t n, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    return n >= 0 and d > 0 and 1 <= k < INT32_MAX // 2 and <double>max(n, k) * d <= MAX_VALUE_COUNT


cdef int release_centers(
    int status, const Centers* centers, Py_ssize_t d, floating* centroids, Buffers* buffers
) noexcept nogil:
    """Write `centers` to `centroids` unless `status` is an error, free `buffers`, and return it."""
    cdef Py_ssize_t j
    for j in range(centers.k * d if status == 0 else 0):
        centroids[j] = <floating>centers.values[j]
    free_buffers(buffers)
    return status


cdef double check_and_update(
    const floating* data, const int32_t* labels, floating* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double result = check_arguments(data, centroids, labels, n, k, d)
    if result < 0:
        return result
    for i in range(n):
        if not 0 <= labels[i] < k:
            return BAD_ARGUMENT

    # Update a copy, so that a non-finite row leaves the centroids unchanged.
    cdef size_t size = k * d * sizeof(floating)
    cdef floating* updated = <floating*>malloc(size)
    if updated == NULL:
        return NO_MEMORY
    memcpy(updated, centroids, size)
    result = plain.update_centroids(data, labels, updated, n, k, d)
    if result < 0:
        result = NO_MEMORY
    elif isfinite(result) and are_finite(updated, k * d):
        memcpy(centroids, updated, size)
    else:
        result = NOT_FINITE
    free(updated)
    return result


cdef int check_and_assign(
    const floating* data, const floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    cdef Dataset dataset
    cdef int status = check_arguments(data, centroids, labels, n, k, d)
    if status or n == 0:
        return status
    initialize_dataset(&dataset, data, floating is float, n, d)
    return assign_serially(&dataset, centroids, floating is float, k, labels)


cdef int check_and_run_lloyd(
    const floating* data, floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil:
    cdef Dataset dataset
    cdef Buffers buffers = Buffers(NULL, False)
    cdef LloydLimits limits = LloydLimits(max_iter, 0, tol, True)
    cdef Py_ssize_t j
    if k > n or max_iter < 1 or not tol >= 0:
        return BAD_ARGUMENT
    cdef int status = check_arguments(data, centroids, labels, n, k, d)
    if status:
        return status
    cdef Centers centers = Centers(<double*>push_array(&buffers, k * d, sizeof(double)), NULL, k)
    cdef SerialSolution solution = SerialSolution(centers, labels, NULL, 0, 0)
    initialize_dataset(&dataset, data, floating is float, n, d)
    status = prepare_dataset(&dataset, k, True, &buffers)
    if status == 0:
        for j in range(k * d):
            centers.values[j] = centroids[j]
        status = run_lloyd_serially(&dataset, &limits, &solution)
    return release_centers(status, &centers, d, centroids, &buffers) or <int>solution.n_iter


cdef int check_and_seed(
    const floating* data, const double* sample_weight, floating* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil:
    cdef Dataset dataset
    cdef Buffers buffers = Buffers(NULL, False)
    cdef RandomStream random = RandomStream(seed)
    cdef double weight_scale
    if k > n or not is_valid_shape(n, k, d) or data == NULL or centroids == NULL:
        return BAD_ARGUMENT
    cdef Centers centers = Centers(<double*>push_array(&buffers, k * d, sizeof(double)), NULL, k)
    initialize_dataset(&dataset, data, floating is float, n, d)
    dataset.sample_weight = sample_weight
    cdef int status = scale_weights(&dataset, &buffers, &weight_scale) if sample_weight else 0
    status = status or prepare_dataset(&dataset, k, True, &buffers)
    status = status or seed_serially(&dataset, &random, &centers)
    return release_centers(status, &centers, d, centroids, &buffers)


cdef int check_and_fit(
    const floating* data, const double* sample_weight, floating* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil:
    cdef Dataset dataset
    cdef Buffers buffers = Buffers(NULL, False)
    cdef FitOptions options = FitOptions(
        False, 1, DEFAULT_MAX_ITER, DEFAULT_TOL, effort == QUICK, effort == STANDARD
    )
    if k > n or not is_valid_shape(n, k, d) or effort not in (STANDARD, PLAIN, QUICK):
        return BAD_ARGUMENT
    if data == NULL or centroids == NULL or labels == NULL:
        return BAD_ARGUMENT
    cdef Centers centers = Centers(<double*>push_array(&buffers, k * d, sizeof(double)), NULL, k)
    cdef double* totals = <double*>push_array(&buffers, 2 * k, sizeof(double))
    cdef SerialSolution solution = SerialSolution(centers, labels, totals, 0, 0)
    initialize_dataset(&dataset, data, floating is float, n, d)
    dataset.sample_weight = sample_weight
    cdef int status = fit_serially(&dataset, &options, seed, &solution) if totals else NO_MEMORY
    if inertia and status == 0:
        inertia[0] = solution.cost
    return release_centers(status, &centers, d, centroids, &buffers) or <int>solution.n_iter


cdef int check_and_create_index(
    const floating* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil:
    cdef Dataset shape
    if index == NULL:
        return BAD_ARGUMENT
    index[0] = NULL
    cdef int status = check_arguments(centroids, centroids, NULL, 0, k, d)
    if status:
        return status
    cdef PackedIndex* packed = <PackedIndex*>malloc(sizeof(PackedIndex))
    if packed == NULL:
        return NO_MEMORY
    initialize_dataset(&shape, centroids, floating is float, INT32_MAX, d)  # for any row count
    if not create_packed_index(packed, &shape, centroids, shape.is_float32, k, True, -1, NULL):
        free_index(<CenterIndex*>packed)
        return NO_MEMORY
    index[0] = <CenterIndex*>packed
    return 0


cdef int check_and_search_index(
    const PackedIndex* index, const floating* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil:
    cdef Dataset dataset
    cdef IndexSearch search
    cdef double[INDEX_ASSIGNMENT_MIN_ROWS] unused_distances
    if index == NULL or not 1 <= n_nearest <= index.assignment.filter.centers.k:
        return BAD_ARGUMENT
    if n < 0 or <double>n * max(n_nearest, index.data.d) > MAX_VALUE_COUNT:
        return BAD_ARGUMENT
    if n == 0:
        return 0
    initialize_dataset(&dataset, data, floating is float, n, index.data.d)
    if data == NULL or indices == NULL or not can_search_index(index, &dataset):
        return BAD_ARGUMENT
    if squared_distances == NULL and n_nearest > 1:
        return BAD_ARGUMENT

    if squared_distances == NULL and n < INDEX_ASSIGNMENT_MIN_ROWS:
        squared_distances = unused_distances
    plan_index_search(&search, index, &dataset, n_nearest if squared_distances else 0, 1)
    if not run_index_search(&search, indices, squared_distances):
        return NO_MEMORY
    return NOT_FINITE if search.job.assignment.filter.out_of_range else 0


cdef void free_index(CenterIndex* index) noexcept nogil:
    if index:
        free_packed_index(<PackedIndex*>index)
        free(index)


cdef double update_centroids_f32(
    const float* data, const int32_t* labels, float* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    return check_and_update(data, labels, centroids, n, k, d)


cdef double update_centroids_f64(
    const double* data, const int32_t* labels, double* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    return check_and_update(data, labels, centroids, n, k, d)


cdef int assign_f32(
    const float* data, const float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    return check_and_assign(data, centroids, labels, n, k, d)


cdef int assign_f64(
    const double* data, const double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
) noexcept nogil:
    return check_and_assign(data, centroids, labels, n, k, d)


cdef int lloyd_f32(
    const float* data, float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil:
    return check_and_run_lloyd(data, centroids, labels, n, k, d, max_iter, tol)


cdef int lloyd_f64(
    const double* data, double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter, double tol,
) noexcept nogil:
    return check_and_run_lloyd(data, centroids, labels, n, k, d, max_iter, tol)


cdef int seed_centroids_f32(
    const float* data, const double* sample_weight, float* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil:
    return check_and_seed(data, sample_weight, centroids, n, k, d, seed)


cdef int seed_centroids_f64(
    const double* data, const double* sample_weight, double* centroids,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, uint64_t seed,
) noexcept nogil:
    return check_and_seed(data, sample_weight, centroids, n, k, d, seed)


cdef int fit_f32(
    const float* data, const double* sample_weight, float* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil:
    return check_and_fit(data, sample_weight, centroids, labels, n, k, d, effort, seed, inertia)


cdef int fit_f64(
    const double* data, const double* sample_weight, double* centroids, int32_t* labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int effort, uint64_t seed, double* inertia,
) noexcept nogil:
    return check_and_fit(data, sample_weight, centroids, labels, n, k, d, effort, seed, inertia)


cdef int create_index_f32(
    const float* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil:
    return check_and_create_index(centroids, k, d, index)


cdef int create_index_f64(
    const double* centroids, Py_ssize_t k, Py_ssize_t d, CenterIndex** index
) noexcept nogil:
    return check_and_create_index(centroids, k, d, index)


cdef int search_index_f32(
    const CenterIndex* index, const float* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil:
    return check_and_search_index(
        <const PackedIndex*>index, data, n, n_nearest, indices, squared_distances
    )


cdef int search_index_f64(
    const CenterIndex* index, const double* data, Py_ssize_t n, Py_ssize_t n_nearest,
    int32_t* indices, double* squared_distances,
) noexcept nogil:
    return check_and_search_index(
        <const PackedIndex*>index, data, n, n_nearest, indices, squared_distances
    )
