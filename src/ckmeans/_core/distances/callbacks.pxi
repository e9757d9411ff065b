# Call a user's distance function, in Python or compiled, on many pairs.

ctypedef double (*DistanceFunction)(const double* a, const double* b, Py_ssize_t d) noexcept nogil


def unpack_capsule(capsule):
    """Return the signature and address of the function in a capsule; None for other objects."""
    if not PyCapsule_CheckExact(capsule):
        return None
    cdef const char* name = PyCapsule_GetName(capsule)
    return name.decode() if name else "", <size_t>PyCapsule_GetPointer(capsule, name)


def call_compiled_metric(
    size_t address, const double[:, ::1] rows not None, const double[:, ::1] centers not None,
    const int[::1] labels=None,
):
    """Return the distances from each row to every center or, given `labels`, to its own."""
    cdef DistanceFunction metric = <DistanceFunction>address
    cdef Py_ssize_t i, j, center, d = rows.shape[1], k = centers.shape[0] if labels is None else 1
    cdef double[:, ::1] out = np.empty((rows.shape[0], k))
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(k):
                center = j if labels is None else labels[i]
                out[i, j] = metric(&rows[i, 0], &centers[center, 0], d)
    return out.base


def call_python_metric(metric, rows, centers, const int[::1] labels=None):
    """Return the same for a Python function."""
    cdef list center_list = list(centers)
    cdef Py_ssize_t i, j, k = len(center_list) if labels is None else 1
    cdef double[:, ::1] out = np.empty((len(rows), k))
    for i, row in enumerate(rows):
        PyErr_CheckSignals()
        for j in range(k):
            value = metric(row, center_list[j if labels is None else labels[i]])
            try:
                out[i, j] = value
            except TypeError:
                raise ValueError(f"metric must return one number, not {value!r}.") from None
            except OverflowError:
                raise ValueError("metric returned a number too large for float64.") from None
    return out.base
