# Checks and accessors for the NumPy arrays that the drivers receive.

# Looked up once, because small calls would notice the attribute lookups.
cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)
cdef object INT32 = np.dtype(np.int32)
cdef object np_ndarray = np.ndarray, np_empty = np.empty
cdef object np_ascontiguousarray = np.ascontiguousarray
cdef dict FORMATS = {np.dtype(code): ord(code) for code in "bBHhiqefd"}


class OutOfRangeError(ValueError):
    """A row has NaN or infinity, or its squared distance from the centers overflows."""

    def __str__(self):
        return self.__doc__


cdef const void* get_address(values) except NULL:
    """Return the start of a C-ordered array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS)
    cdef const void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef char get_format(dtype) except -1:
    """Return the `StridedArray.format` of `dtype`, or 0 if the core cannot read it."""
    cdef char format = FORMATS.get(dtype, 0)
    if not format and dtype.type.__name__ == "bfloat16" and dtype.isnative:  # that of ml_dtypes
        return b"E"
    return format


def is_narrow_dtype(dtype):
    """Return whether `dtype` is float16, bfloat16, int8 or uint8, in native byte order."""
    return get_format(dtype) in b"eEbB"


cdef bint is_float32_array(values, str name) except -1:
    """Whether the array parameter `name` is float32. It must be that or float64."""
    dtype = values.dtype
    if dtype is not FLOAT32 and dtype is not FLOAT64 and dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"{name} must have dtype float32 or float64, not {dtype}.")
    return dtype.itemsize == 4


cdef int check_length(str name, Py_ssize_t length, Py_ssize_t expected) except -1:
    if length != expected:
        raise ValueError(f"{name} must have length {expected}, not {length}.")
    return 0


cdef const double* get_float64_values(values, str name, Py_ssize_t length) except NULL:
    """Return the start of a C-ordered float64 vector. A memoryview would generate far more C."""
    if is_float32_array(values, name):
        raise TypeError(f"{name} must have dtype float64, not float32.")
    check_length(name, values.size, length)
    return <const double*>get_address(values)


cdef int check_column_count(str name, Py_ssize_t column_count, Py_ssize_t expected) except -1:
    if column_count != expected:
        raise ValueError(f"{name} must have {expected} columns, not {column_count}.")
    return 0


cdef inline int check_index(str name, Py_ssize_t index, Py_ssize_t stop) except -1:
    if not 0 <= index < stop:
        raise_index_error(name, index, stop)
    return 0


cdef int raise_index_error(str name, Py_ssize_t index, Py_ssize_t stop) except -1:
    raise IndexError(f"{name} must be in [0, {stop}), but one is {index}.")


cdef int check_labels(const int32_t[::1] labels, Py_ssize_t n, Py_ssize_t k) except -1:
    cdef Py_ssize_t i
    cdef bint is_invalid = False
    check_length("labels", labels.shape[0], n)
    with nogil:
        for i in range(n):
            is_invalid |= <unsigned int>labels[i] >= <unsigned int>k
    if is_invalid:
        raise ValueError(
            f"labels must be in [0, {k}), but range from {np.min(labels)} to {np.max(labels)}."
        )
    return 0
