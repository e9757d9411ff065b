# The reference loops over whole arrays, which the tests compare the fast paths with.


def assign_clusters(const floating[:, ::1] data, const plain.coordinate[:, ::1] centroids):
    """Return each row's nearest centroid."""
    cdef Py_ssize_t i, k = centroids.shape[0], d = data.shape[1]
    if k == 0 or centroids.shape[1] != d:
        raise ValueError(f"centroids must have shape (k, {d}), not ({k}, {centroids.shape[1]}).")
    cdef int32_t[::1] labels = np.empty(data.shape[0], np.int32)
    with nogil:
        for i in range(data.shape[0]):
            labels[i] = <int32_t>plain.find_nearest_centroid(&data[i, 0], &centroids[0, 0], k, d)
    return labels.base


def update_centroids(
    const floating[:, ::1] data, const int32_t[::1] labels, floating[:, ::1] centroids
):
    """Move the centroids in place, and return the largest shift."""
    cdef Py_ssize_t n = data.shape[0], k = centroids.shape[0], d = data.shape[1]
    check_labels(labels, n, k)
    if centroids.shape[1] != d:
        raise ValueError(f"centroids must have shape (k, {d}), not ({k}, {centroids.shape[1]}).")
    shift = plain.update_centroids(&data[0, 0], &labels[0], &centroids[0, 0], n, k, d)
    if shift < 0:
        raise MemoryError
    return shift
