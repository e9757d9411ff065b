# cython: language_level=3, freethreading_compatible=True
"""ckmeans.capi as another project uses it. Arrays are passed as addresses, which may be NULL."""

from cpython.pythread cimport (
    NOWAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)
from libc.stdint cimport int32_t, uint64_t
from libc.time cimport time

from ckmeans cimport capi

ERRORS = capi.BAD_ARGUMENT, capi.NO_MEMORY, capi.NOT_FINITE
EFFORTS = capi.STANDARD, capi.PLAIN, capi.QUICK


def squared_distance(bint is_f32, size_t a, size_t b, Py_ssize_t d):
    if is_f32:
        return capi.squared_distance(<float*>a, <float*>b, d)
    return capi.squared_distance(<double*>a, <double*>b, d)


def find_nearest_centroid(bint is_f32, size_t point, size_t centroids, Py_ssize_t k, Py_ssize_t d):
    if is_f32:
        return capi.find_nearest_centroid(<float*>point, <float*>centroids, k, d)
    return capi.find_nearest_centroid(<double*>point, <double*>centroids, k, d)


def update_centroids(
    bint is_f32, size_t data, size_t centroids, size_t labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
):
    if is_f32:
        return capi.update_centroids(<float*>data, <int32_t*>labels, <float*>centroids, n, k, d)
    return capi.update_centroids(<double*>data, <int32_t*>labels, <double*>centroids, n, k, d)


def assign(
    bint is_f32, size_t data, size_t centroids, size_t labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
):
    if is_f32:
        return capi.assign(<float*>data, <float*>centroids, <int32_t*>labels, n, k, d)
    return capi.assign(<double*>data, <double*>centroids, <int32_t*>labels, n, k, d)


def lloyd(
    bint is_f32, size_t data, size_t centroids, size_t out,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, int max_iter=300, double tol=0,
):
    if is_f32:
        return capi.lloyd(<float*>data, <float*>centroids, <int32_t*>out, n, k, d, max_iter, tol)
    return capi.lloyd(<double*>data, <double*>centroids, <int32_t*>out, n, k, d, max_iter, tol)


def seed_centroids(
    bint is_f32, size_t data, size_t centroids, size_t _labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, size_t weights=0, uint64_t seed=0,
):
    if is_f32:
        return capi.seed_centroids(<float*>data, <double*>weights, <float*>centroids, n, k, d, seed)
    return capi.seed_centroids(<double*>data, <double*>weights, <double*>centroids, n, k, d, seed)


def fit(
    bint is_f32, size_t data, size_t centroids, size_t labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d, size_t weights=0, int effort=0, uint64_t seed=0,
):
    """Return the status and the inertia."""
    cdef double inertia = -1
    cdef int status
    if is_f32:
        status = capi.fit(
            <float*>data, <double*>weights, <float*>centroids, <int32_t*>labels, n, k, d, effort,
            seed, &inertia,
        )
    else:
        status = capi.fit(
            <double*>data, <double*>weights, <double*>centroids, <int32_t*>labels, n, k, d, effort,
            seed, &inertia,
        )
    return status, inertia


cdef class Index:
    cdef capi.CenterIndex* index
    cdef readonly int status

    def __init__(self, bint is_f32, size_t centroids, Py_ssize_t k, Py_ssize_t d):
        if is_f32:
            self.status = capi.create_index(<float*>centroids, k, d, &self.index)
        else:
            self.status = capi.create_index(<double*>centroids, k, d, &self.index)

    def __dealloc__(self):
        capi.free_index(self.index)

    def search(
        self, bint is_f32, size_t data, Py_ssize_t n, Py_ssize_t n_nearest, size_t indices,
        size_t squared_distances,
    ):
        cdef int32_t* out = <int32_t*>indices
        cdef double* squared = <double*>squared_distances
        if is_f32:
            return capi.search_index(self.index, <float*>data, n, n_nearest, out, squared)
        return capi.search_index(self.index, <double*>data, n, n_nearest, out, squared)


cdef struct Job:
    double* data
    double* centroids
    int32_t* labels
    Py_ssize_t n, k, d
    PyThread_type_lock running


cdef void run_job(void* address) noexcept nogil:
    cdef Job* job = <Job*>address
    cdef capi.CenterIndex* index
    capi.assign(job.data, job.centroids, job.labels, job.n, job.k, job.d)
    capi.update_centroids(job.data, job.labels, job.centroids, job.n, job.k, job.d)
    capi.seed_centroids(job.data, NULL, job.centroids, job.n, job.k, job.d, 0)
    capi.fit(job.data, NULL, job.centroids, job.labels, job.n, job.k, job.d, capi.STANDARD, 0, NULL)
    capi.lloyd(job.data, job.centroids, job.labels, job.n, job.k, job.d, 5, 0)
    capi.create_index(job.centroids, job.k, job.d, &index)
    capi.search_index(index, job.data, job.n, 1, job.labels, NULL)
    capi.free_index(index)
    PyThread_release_lock(job.running)


def finishes_while_the_gil_is_held(
    bint _is_f32, size_t data, size_t centroids, size_t labels,
    Py_ssize_t n, Py_ssize_t k, Py_ssize_t d,
):
    cdef Job job = Job(
        <double*>data, <double*>centroids, <int32_t*>labels, n, k, d, PyThread_allocate_lock()
    )
    cdef bint has_finished = False
    cdef long long deadline = time(NULL) + 60
    PyThread_acquire_lock(job.running, NOWAIT_LOCK)
    PyThread_start_new_thread(run_job, &job)
    while not has_finished and time(NULL) < deadline:
        has_finished = PyThread_acquire_lock(job.running, NOWAIT_LOCK)
    with nogil:
        while not has_finished and not PyThread_acquire_lock(job.running, NOWAIT_LOCK):
            pass
    PyThread_free_lock(job.running)
    return has_finished
