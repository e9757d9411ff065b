# Dense or CSR rows in memory, and the operations that take one pass over them.

FILTER_KINDS = {
    "none": (NO_FILTER, NO_PROJECTION),
    "hamerly": (HAMERLY, NO_PROJECTION),
    "yinyang_float32": (YINYANG_FLOAT32, NO_PROJECTION),
    "yinyang_int8": (YINYANG_INT8, NO_PROJECTION),
    "boxes_float32": (YINYANG_FLOAT32, LEADING_AXES),
    "boxes_int8": (YINYANG_INT8, LEADING_AXES),
    "nested_int8": (YINYANG_INT8, NESTED_FILTER),
}


cdef struct ClusterCostJob:
    const Dataset* data
    const Centers* centers
    const int32_t* labels
    double* squared_distances  # for each row, or NULL
    double* totals  # for each task and cluster, the weight and the cost
    Py_ssize_t task_rows


cdef void compute_costs_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef ClusterCostJob* job = <ClusterCostJob*>context
    cdef Py_ssize_t start = task * job.task_rows
    job.data.kernels.compute_cluster_costs(
        job.data, job.centers, job.labels, start, min(start + job.task_rows, job.data.n),
        job.squared_distances, job.totals + 2 * task * job.centers.k,
    )


cdef struct GatherJob:
    const char* values
    const Py_ssize_t* row_indices
    char* out
    const int64_t* source_indptr  # NULL for dense rows
    const int64_t* out_indptr
    Py_ssize_t row_count
    Py_ssize_t item_bytes  # of a dense row, or of one element of a sparse row
    Py_ssize_t task_rows


cdef void gather_rows_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept nogil:
    cdef GatherJob job = (<GatherJob*>context)[0]
    cdef Py_ssize_t p, offset, size = job.item_bytes, max_prefetch = tuning.GATHER_PREFETCH_BYTES
    cdef Py_ssize_t ahead = 1 + max_prefetch // (size + 64)
    for p in range(task * job.task_rows, min((task + 1) * job.task_rows, job.row_count)):
        if job.out_indptr:
            memcpy(
                job.out + job.out_indptr[p] * size,
                job.values + job.source_indptr[job.row_indices[p]] * size,
                (job.out_indptr[p + 1] - job.out_indptr[p]) * size,
            )
            continue
        if p + ahead < job.row_count:
            for offset in range(0, min(size, max_prefetch), 64):
                prefetch(job.values + job.row_indices[p + ahead] * size + offset)
        memcpy(job.out + p * size, job.values + job.row_indices[p] * size, size)


cdef class RowBlock:
    """At least one row, for one thread at a time. Centers are C-ordered float32 or float64.

    `values` is an n x d array of float32, float64 or a narrow dtype. With `indices` (int32),
    `indptr` (int64) and `n_features`, it holds the floats of a CSR matrix whose indices are sorted,
    distinct and in range. `sample_weight` is float64, not negative and near 1. With `low_memory`
    the values may exceed memory, and are never copied. `is_copy` means that CSR or narrow rows
    count toward the memory bound. `filter_kind` forces one of FILTER_KINDS, for tests.

    Derived blocks have the type of `self`, so a subclass must accept the same arguments.
    """

    cdef Dataset data
    cdef readonly ThreadPool thread_pool
    cdef readonly object values, indices, indptr, sample_weight
    cdef int forced_filter  # a FilterKind, or -1
    cdef object normalization_buffer, axes_buffer, cache_buffer

    @cython.boundscheck(False)  # a sparse matrix may store no values
    def __init__(
        self, values, sample_weight, ThreadPool thread_pool not None, *, indices=None, indptr=None,
        n_features=None, low_memory=False, is_copy=False, filter_kind=None,
    ):
        cdef const int32_t[::1] indices_view
        cdef const int64_t[::1] indptr_view
        cdef const double[::1] weight_view
        cdef Dataset* data = &self.data

        self.values, self.indices, self.indptr = values, indices, indptr
        self.sample_weight, self.thread_pool = sample_weight, thread_pool
        self.forced_filter = -1
        if filter_kind is not None:
            self.forced_filter, data.projection_mode = FILTER_KINDS[filter_kind]
        data.kernels, data.low_memory, data.is_copy = get_kernels(), low_memory, is_copy
        cdef char format = get_format(values.dtype)
        data.narrow_format = format if format in b"eEbB" and indices is None else 0
        data.is_float32 = data.narrow_format != 0 or is_float32_array(values, "values")
        data.values = get_address(values)
        if indices is None:
            data.n, data.d = values.shape
            data.max_row_nnz = data.d
        else:
            indices_view, indptr_view = indices, indptr
            data.indices, data.indptr = &indices_view[0], &indptr_view[0]
            data.n, data.d, data.max_row_nnz = len(indptr) - 1, n_features, np.diff(indptr).max()
        data.leading_dimension = data.d
        if data.n < 1 or data.d < 1:
            raise ValueError(f"values must have rows and columns, not shape ({data.n}, {data.d}).")
        if sample_weight is not None:
            weight_view = sample_weight
            check_length("sample_weight", weight_view.shape[0], data.n)
            data.sample_weight = &weight_view[0]

    @property
    def n_samples(self):
        return self.data.n

    @property
    def n_features(self):
        return self.data.d

    @property
    def dtype(self):
        """That of the centers, and of `to_dense`. It is that of `values` unless `is_narrow`."""
        return FLOAT32 if has_float32_centers(&self.data) else FLOAT64

    @property
    def is_narrow(self):
        return self.data.narrow_format != 0

    @property
    def low_memory(self):
        return self.data.low_memory

    @property
    def is_copy(self):
        return self.data.is_copy

    @property
    def size(self):
        """The number of stored values."""
        return count_stored_values(&self.data)

    @property
    def robust_variance(self):
        """The median squared distance from a trimmed mean, which outliers cannot inflate."""
        return self.ensure_normalization().robust_variance

    @property
    def cached_row_count(self):
        """The number of rows whose quantized vectors a pass has cached, for tests."""
        cdef Py_ssize_t batch, count = 0, capacity = self.data.quantized_row_count
        for batch in range(ceil_div(capacity, BATCH_ROWS)):
            if self.data.is_batch_quantized[batch]:
                count += min(<Py_ssize_t>BATCH_ROWS, capacity - batch * BATCH_ROWS)
        return count

    cdef int create_normalization(self, void (*compute)(Dataset* data) noexcept nogil) except -1:
        cdef Arena arena = Arena(NULL, 0)
        allocate_normalization(&self.data, &arena)
        self.normalization_buffer = create_arena_buffer(&arena)
        allocate_normalization(&self.data, &arena)
        compute(&self.data)
        return 0

    cdef Dataset* ensure_normalization(self) except NULL:
        if self.normalization_buffer is None:
            self.create_normalization(compute_normalization)
        return &self.data

    cdef int attach_strided_array(self, const StridedArray* array, Py_ssize_t n) except -1:
        """Represent the n rows of `array`, of which these rows are the sample.

        Only `run_assignment` may follow, without excluded labels.
        """
        self.create_normalization(compute_normalization_of_sample)
        self.data.strided, self.data.n = array, n
        return 0

    cdef FilterKind prepare_filter(self, FilterKind kind, bint many_passes) except *:
        """Create what filter `kind` needs of the rows. Returns it, or the forced filter."""
        if self.forced_filter >= 0:
            kind = <FilterKind>self.forced_filter
        if kind >= YINYANG_FLOAT32:
            self.ensure_axes()
        if kind != NO_FILTER and should_cache_rows(self.ensure_normalization(), kind, many_passes):
            self.ensure_row_cache(kind)
        return kind

    cdef int ensure_axes(self) except -1:
        """Search for leading axes, once, and not after rows have been cached without them."""
        cdef Py_ssize_t size = count_axes_values(&self.data)
        if size and self.axes_buffer is None and self.cache_buffer is None:
            self.axes_buffer = np_empty(size, FLOAT32)
            compute_leading_axes(self.ensure_normalization(), <float*>get_address(self.axes_buffer))
        return 0

    cdef int ensure_row_cache(self, FilterKind kind) except -1:
        """Allocate a cache of rows quantized for `kind`, unless there is a cache of any kind."""
        cdef Arena arena = Arena(NULL, 0)
        if self.cache_buffer is None:
            allocate_row_cache(&self.data, kind, &arena)
            self.cache_buffer = create_arena_buffer(&arena)
            allocate_row_cache(&self.data, kind, &arena)
        return 0

    cdef FilterKind prepare_best_filter(
        self, Py_ssize_t k, bint many_passes, bint is_approximate
    ) except *:
        """Approximate assignment needs a Yinyang filter, and a search repeats it many times."""
        if is_approximate:
            return self.prepare_filter(choose_yinyang_filter(&self.data, k), True)
        if could_use_axes(&self.data, k, many_passes):
            self.ensure_axes()
        return self.prepare_filter(choose_filter(&self.data, k, many_passes), many_passes)

    cdef const void* get_centers_address(self, centers) except NULL:
        k, d = centers.shape
        if k < 1 or d != self.data.d:
            raise ValueError(f"centers must have shape (k, {self.data.d}), not {centers.shape}.")
        is_float32_array(centers, "centers")
        return get_address(centers)

    cdef object convert_centers(self, centers, Centers* out):
        """Fill in `out`, which is valid as long as the result lives."""
        cdef unsigned char[::1] squared_norms = None
        centers = np.ascontiguousarray(centers, np.float64)
        out[0] = Centers(<double*>self.get_centers_address(centers), NULL, len(centers))
        if self.data.indices:
            squared_norms = np.empty(out.k * sizeof(SquaredNorm), np.uint8)
            out.squared_norms = <SquaredNorm*>&squared_norms[0]
            with nogil:
                compute_center_norms(&self.data, out, self.thread_pool.state)
        return centers, squared_norms

    cdef object sum_cluster_costs(
        self, const Centers* centers, const int32_t* labels, double[::1] squared_distances
    ):
        """Return each cluster's weight and cost, added in an order independent of the threads."""
        cdef Py_ssize_t n = self.data.n, size = count_stored_values(&self.data)
        cdef Py_ssize_t task_rows = ceil_div(n, tuning.count_cost_tasks(n, centers.k, size))
        cdef Py_ssize_t task_count = ceil_div(n, task_rows)
        totals = np.zeros((task_count, centers.k, 2))
        cdef ClusterCostJob job = ClusterCostJob(
            &self.data, centers, labels, NULL, <double*>get_address(totals), task_rows
        )
        if squared_distances is not None:
            check_length("squared_distances", squared_distances.shape[0], n)
            job.squared_distances = &squared_distances[0]
        with nogil:
            run_tasks(
                self.thread_pool.state, compute_costs_task, &job, 0, task_count,
                tuning.COST_ROW_CYCLES * n + size,
            )
        return (totals[0] if task_rows == n else totals.sum(axis=0)).T

    def assign_labels(
        self, centers, const int32_t[::1] excluded_labels=None, bint approximate_assignment=False
    ):
        """Return each row's nearest center, other than `excluded_labels[row]`.

        With `approximate_assignment` the labels come from the filter alone, and may be inexact.
        """
        cdef const void* values = self.get_centers_address(centers)
        cdef bint is_float32 = centers.itemsize == 4
        cdef Py_ssize_t k = len(centers)
        cdef const int32_t* excluded = NULL
        if excluded_labels is not None:
            check_labels(excluded_labels, self.data.n, k if k > 1 else 0)
            excluded = &excluded_labels[0]
        elif self.forced_filter < 0:
            labels = self.scan_centers(values, is_float32, k)
            if labels is not None:
                return labels
        return self.run_assignment(values, is_float32, k, excluded, approximate_assignment)

    cdef object scan_centers(self, const void* centers, bint is_float32, Py_ssize_t k):
        """Return the labels of `try_scan`, or None."""
        cdef bint is_labeled
        if not should_scan(&self.data):
            return None
        labels = np_empty(self.data.n, INT32)
        cdef int32_t* out = <int32_t*>get_address(labels)
        with nogil:
            is_labeled = try_scan(&self.data, self.thread_pool.state, centers, is_float32, k, out)
        return labels if is_labeled else None

    cdef object run_assignment(
        self, const void* centers, bint is_float32, Py_ssize_t k, const int32_t* excluded_labels,
        bint is_approximate,
    ):
        """`assign_labels`, once its arguments are checked."""
        cdef Assignment assignment
        cdef Arena arena = Arena(NULL, 0)
        cdef FilterKind kind = self.prepare_best_filter(k, False, is_approximate)

        plan_assignment(&assignment, &self.data, k, kind, self.thread_pool.state.size)
        self.thread_pool = limit_filter_workers(
            &assignment.filter, assignment.group_count, self.thread_pool
        )
        assignment.filter.is_adaptive = self.forced_filter < 0
        assignment.is_approximate, assignment.excluded_labels = is_approximate, excluded_labels
        allocate_assignment(&assignment, &arena)
        _buffer = create_arena_buffer(&arena)
        allocate_assignment(&assignment, &arena)
        if not is_float32:
            assignment.filter.centers.values = <double*>centers  # they are only read
        labels = np_empty(self.data.n, INT32)
        cdef int32_t* out = <int32_t*>get_address(labels)
        with nogil:
            assign_once(&assignment, self.thread_pool.state, centers, is_float32, out)
        if assignment.filter.out_of_range:
            raise OutOfRangeError
        return labels

    def compute_cluster_costs(
        self, centers, const int32_t[::1] labels not None, double[::1] squared_distances=None
    ):
        """Return the weight of each cluster, and its weighted sum of squared distances.

        `squared_distances` receives each row's squared distance from its assigned center.
        """
        cdef Centers converted
        _buffer = self.convert_centers(centers, &converted)
        check_labels(labels, self.data.n, converted.k)
        return self.sum_cluster_costs(&converted, &labels[0], squared_distances)

    def to_dense(self, indices):
        """Return a dense copy of the rows at `indices`."""
        if self.indices is None:
            return self.values.take(indices, axis=0).astype(self.dtype, copy=False)
        cdef RowBlock subset = self.take_rows(indices, None)
        cdef double[:, ::1] out = np.zeros((subset.data.n, self.data.d))
        cdef Py_ssize_t i
        for i in range(subset.data.n):
            self.data.kernels.add_row(&subset.data, i, 1, &out[i, 0])
        return out.base.astype(self.dtype, copy=False)

    def to_floats(self):
        """Return this block, or a copy in `dtype` if it is narrow."""
        if not self.data.narrow_format:
            return self
        return self.with_values(self.values.astype(self.dtype), self.sample_weight)

    def with_values(self, values, sample_weight=None, **csr_arguments):
        """Return a block of other rows from the same distribution.

        It inherits the normalization of this block, but only if that has been computed already.
        """
        cdef RowBlock other = type(self)(values, sample_weight, self.thread_pool, **csr_arguments)
        if (
            self.normalization_buffer is not None
            and other.data.d == self.data.d
            and other.data.is_float32 <= self.data.is_float32
            and bool(csr_arguments) == (self.indices is not None)
        ):
            other.normalization_buffer = self.normalization_buffer
            other.data.origin, other.data.origin32 = self.data.origin, self.data.origin32
            other.data.scale = self.data.scale
            other.data.robust_variance = self.data.robust_variance
        return other

    cdef object gather_rows(
        self, values, const Py_ssize_t[::1] row_indices, const int64_t* out_indptr
    ):
        """Copy the part of `values` that belongs to some rows. Sparse rows need `out_indptr`."""
        cdef Py_ssize_t count = row_indices.shape[0]
        out = np.empty([out_indptr[count]] if out_indptr else [count, self.data.d], values.dtype)
        cdef Py_ssize_t row_bytes = out.nbytes // count
        cdef GatherJob job = GatherJob(
            <const char*>get_address(values), &row_indices[0], <char*>get_address(out),
            self.data.indptr, out_indptr, count, out.itemsize if out_indptr else row_bytes,
            1 + tuning.GATHER_TASK_BYTES // (row_bytes + 64),
        )
        with nogil:
            run_tasks(
                self.thread_pool.state, gather_rows_task, &job, 0, ceil_div(count, job.task_rows),
                count * tuning.estimate_gather_cycles(row_bytes),
            )
        return out

    def take_rows(self, indices, sample_weight):
        """Return a copy of the rows at `indices`, with new weights."""
        cdef const Py_ssize_t[::1] selected = np.ascontiguousarray(indices, np.intp)
        cdef const int64_t* source_indptr = self.data.indptr
        cdef Py_ssize_t p, count = selected.shape[0]
        for p in range(count):
            check_index("indices", selected[p], self.data.n)
        if self.indices is None:
            return self.with_values(self.gather_rows(self.values, selected, NULL), sample_weight)
        cdef int64_t[::1] indptr = np.zeros(count + 1, np.int64)
        for p in range(count):
            indptr[p + 1] = indptr[p] + source_indptr[selected[p] + 1] - source_indptr[selected[p]]
        return self.with_values(
            self.gather_rows(self.values, selected, &indptr[0]), sample_weight,
            indices=self.gather_rows(self.indices, selected, &indptr[0]), indptr=indptr.base,
            n_features=self.data.d,
        )


cdef int check_dense(RowBlock rows) except -1:
    if rows.data.indices:
        raise ValueError("rows must be dense, not CSR.")
    return 0


cdef int check_floats(RowBlock rows) except -1:
    """Guard a kernel that reads `data.values` without the accessor of narrow rows."""
    if rows.data.narrow_format:
        raise TypeError(f"rows must have dtype float32 or float64, not {rows.values.dtype}.")
    return 0


cdef ThreadPool limit_row_workers(RowBlock rows, Py_ssize_t worker_bytes):
    """Return the pool of `rows`, or a smaller one if its workers' scratch memory is too large."""
    cdef Py_ssize_t input_bytes = count_stored_values(&rows.data) * get_itemsize(&rows.data)
    return rows.thread_pool.limit_workers(worker_bytes, input_bytes // tuning.SCRATCH_INPUT_DIVISOR)


cdef RowBlock borrow_rows(
    const void* values, bint is_float32, Py_ssize_t n, Py_ssize_t d, ThreadPool thread_pool
):
    """Wrap dense rows that the caller has checked and keeps alive, only to find their centers."""
    cdef RowBlock rows = RowBlock.__new__(RowBlock)
    rows.thread_pool, rows.forced_filter, rows.data.kernels = thread_pool, -1, get_kernels()
    rows.data.values, rows.data.is_float32, rows.data.n = values, is_float32, n
    rows.data.d = rows.data.leading_dimension = rows.data.max_row_nnz = d
    return rows


def compute_robust_variance(RowBlock sample not None):
    """Return `robust_variance` of the dense rows that `get_sample_ranges` drew `sample` from."""
    # A second block, so that `sample` keeps its own normalization.
    cdef RowBlock rows = RowBlock(sample.values, sample.sample_weight, sample.thread_pool)
    rows.create_normalization(compute_normalization_of_sample)
    return rows.data.robust_variance
