# Running means, for `partial_fit`: centers that are updated by one batch of rows after another.


cdef struct RunningMeansJob:
    const Dataset* data
    const int32_t* labels
    double* means
    double* cluster_weights
    double* batch_weights  # the batch's weight in each cluster
    Py_ssize_t k, task_count
    bint spherical


cdef inline void scale_vector(double* vector, Py_ssize_t d, double factor) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(d):
        vector[column] *= factor


cdef void update_means_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    """Update a range of clusters. Each adds its rows in order, whatever the thread count."""
    cdef RunningMeansJob job = (<RunningMeansJob*>context)[0]
    cdef const Dataset* data = job.data
    cdef double* weights = job.cluster_weights
    cdef Py_ssize_t i, j, column, d = data.d
    cdef Py_ssize_t first = task * job.k // job.task_count
    cdef Py_ssize_t stop = (task + 1) * job.k // job.task_count
    cdef double squared_norm

    for j in range(first, stop):
        if job.batch_weights[j] > 0:
            scale_vector(job.means + j * d, d, weights[j] / (weights[j] + job.batch_weights[j]))
            weights[j] += job.batch_weights[j]
    for i in range(data.n):
        j = job.labels[i]
        if first <= j < stop and get_weight(data, i) > 0:
            data.kernels.add_row(data, i, get_weight(data, i) / weights[j], job.means + j * d)
    if not job.spherical:
        return
    for j in range(first, stop):
        squared_norm = 0
        if job.batch_weights[j] > 0:
            for column in range(d):
                squared_norm += job.means[j * d + column] * job.means[j * d + column]
            weights[j] *= sqrt(squared_norm)
        if squared_norm > 0:
            scale_vector(job.means + j * d, d, 1 / sqrt(squared_norm))


def update_running_means(
    RowBlock rows not None, const int32_t[::1] labels not None, double[:, ::1] means not None,
    double[::1] cluster_weights not None, bint spherical,
):
    """Replace each mean by the weighted mean of itself and of its labeled rows.

    `means` and `cluster_weights` change in place. With `spherical`, a mean that moves is scaled to
    norm 1 and its weight by the inverse factor, so their product stays the sum of the rows.
    """
    cdef Py_ssize_t i, k = means.shape[0]
    check_column_count("means", means.shape[1], rows.data.d)
    check_length("cluster_weights", cluster_weights.shape[0], k)
    check_labels(labels, rows.data.n, k)
    cdef double[::1] batch_weights = np.zeros(k)
    cdef RunningMeansJob job = RunningMeansJob(
        &rows.data, &labels[0], &means[0, 0], &cluster_weights[0], &batch_weights[0], k,
        count_summation_tasks(rows, k), spherical,
    )
    with nogil:
        for i in range(rows.data.n):
            batch_weights[labels[i]] += get_weight(&rows.data, i)
        run_tasks(
            rows.thread_pool.state, update_means_task, &job, 0, job.task_count,
            count_stored_values(&rows.data),
        )


def restore_means(const floating[:, ::1] centers not None, const double[:, ::1] means):
    """Return a copy of `means` if they round to `centers`, else `centers` as float64."""
    cdef Py_ssize_t i, size = centers.shape[0] * centers.shape[1]
    result = np.empty((centers.shape[0], centers.shape[1]))
    cdef double[:, ::1] view = result
    cdef double* out = &view[0, 0]
    cdef const floating* rounded = &centers[0, 0]
    cdef const double* exact
    cdef int differs = True

    if means is not None and (means.shape[0], means.shape[1]) == result.shape:
        exact, differs = &means[0, 0], False
        for i in range(size):
            out[i] = exact[i]
            differs |= <floating>exact[i] != rounded[i]
    if differs:
        for i in range(size):
            out[i] = rounded[i]
    return result


def copy_means_to_centers(
    floating[:, ::1] centers not None, const double[:, ::1] means not None,
    const double[::1] previous_weights not None, const double[::1] cluster_weights not None,
):
    """Copy `means` into `centers` for the clusters whose weights have changed.

    Returns the squared shifts of the centers, with 0 for those that had no previous weight.
    """
    cdef Py_ssize_t j, column, k = centers.shape[0], d = centers.shape[1]
    cdef double difference, squared_shift
    check_length("means", means.shape[0], k)
    check_column_count("means", means.shape[1], d)
    check_length("previous_weights", previous_weights.shape[0], k)
    check_length("cluster_weights", cluster_weights.shape[0], k)
    result = np.zeros(k)
    cdef double[::1] squared_shifts = result
    for j in range(k):
        squared_shift = 0
        if cluster_weights[j] != previous_weights[j]:
            for column in range(d):
                difference = <double><floating>means[j, column] - centers[j, column]
                centers[j, column] = <floating>means[j, column]
                squared_shift += difference * difference
        squared_shifts[j] = squared_shift if previous_weights[j] else 0
    return result


def merge_rms_radii(
    const double[::1] rms_radii not None, const double[::1] cluster_weights not None,
    const double[::1] shifts not None, const double[::1] batch_rms_radii not None,
    const double[:] batch_weights not None,
):
    """Return the root-mean-square radii of the previous rows and a new batch together.

    The previous rows are not stored, but a shift of their mean adds its square to their mean
    squared distance.
    """
    cdef Py_ssize_t j, k = rms_radii.shape[0]
    cdef double fraction
    check_length("cluster_weights", cluster_weights.shape[0], k)
    check_length("shifts", shifts.shape[0], k)
    check_length("batch_rms_radii", batch_rms_radii.shape[0], k)
    check_length("batch_weights", batch_weights.shape[0], k)
    result = np.empty(k)
    cdef double[::1] out = result
    for j in range(k):
        fraction = 0
        if batch_weights[j]:
            fraction = batch_weights[j] / (batch_weights[j] + cluster_weights[j])
        out[j] = sqrt(
            (rms_radii[j] * rms_radii[j] + shifts[j] * shifts[j]) * (1 - fraction)
            + batch_rms_radii[j] * batch_rms_radii[j] * fraction
        )
    return result
