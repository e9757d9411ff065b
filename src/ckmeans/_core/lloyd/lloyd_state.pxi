# The state of one run of Lloyd's algorithm on rows in memory, as Python sees it.


cdef int replace_centers(LloydRun* run, centers) except -1:
    """Call `set_center` for each of `centers`, rounded to the dtype of the rows."""
    cdef const DistanceFilter* filter = &run.assignment.filter
    cdef Py_ssize_t j, k = filter.centers.k, d = filter.data.d
    dtype = FLOAT32 if has_float32_centers(filter.data) else FLOAT64
    centers = np_ascontiguousarray(centers, dtype)
    if centers.shape != (k, d):
        raise ValueError(f"centers must have shape ({k}, {d}), not {centers.shape}.")
    centers = centers.astype(FLOAT64, copy=False)
    cdef const double* values = <const double*>get_address(centers)
    with nogil:
        for j in range(k):
            set_center(run, j, values + j * d)
    return 0


cdef class NativeLloyd:
    """Assigns `rows` to a copy of `centers`. With `spherical`, means are scaled to norm 1.

    The first `momentum_iterations` updates extrapolate past the means, unless they are called with
    `recompute_sums`. `skip_finalization` is for the trial runs of a search: it neither relocates
    empty clusters nor recomputes sums on request. With `approximate_assignment`, labels come from
    the filter's approximate distances and may be inexact.
    """

    cdef LloydRun run
    cdef readonly RowBlock rows
    cdef readonly object labels
    cdef object buffer

    def __init__(
        self, RowBlock rows not None, centers, bint spherical=False,
        Py_ssize_t momentum_iterations=0, bint skip_finalization=False,
        bint approximate_assignment=False,
    ):
        cdef const void* values = rows.get_centers_address(centers)
        cdef bint is_float32 = centers.itemsize == 4
        cdef Py_ssize_t k = len(centers)
        cdef LloydRun* run = &self.run
        cdef Arena arena = Arena(NULL, 0)
        cdef FilterKind kind = rows.prepare_best_filter(k, True, approximate_assignment)

        self.rows = rows
        plan_lloyd(run, rows.ensure_normalization(), k, kind, rows.thread_pool.state.size)
        rows.thread_pool = limit_filter_workers(&run.assignment.filter, 0, rows.thread_pool)
        run.assignment.filter.is_adaptive = rows.forced_filter < 0
        run.assignment.is_approximate, run.sums.spherical = approximate_assignment, spherical
        run.momentum_iterations, run.skip_finalization = momentum_iterations, skip_finalization
        allocate_lloyd(run, &arena)
        self.buffer = create_arena_buffer(&arena)
        allocate_lloyd(run, &arena)
        self.labels = np_empty(rows.data.n, INT32)
        cdef int32_t* labels = <int32_t*>get_address(self.labels)
        with nogil:
            start_lloyd(run, rows.thread_pool.state, values, is_float32, labels)
        self.check_rows()

    cdef int check_rows(self) except -1:
        if self.run.assignment.filter.out_of_range:
            raise OutOfRangeError
        if self.rows.data.values == NULL:
            raise ValueError("rows.values was released by rebind_values(None); rebind it first.")
        return 0

    @property
    def n_clusters(self):
        return self.run.assignment.filter.centers.k

    @property
    def centers(self):
        """A copy, in the dtype of the rows."""
        return get_filter_centers(&self.run.assignment.filter, self.rows.thread_pool.state)

    @property
    def false_positive_count(self):
        """How many exact distances the Yinyang filters have requested that changed no label."""
        return self.run.assignment.filter.false_positive_count

    @property
    def evaluated_tile_count(self):
        """For how many (row, tile) pairs the filter has computed distances in all columns."""
        return self.run.assignment.filter.evaluated_tile_count

    @property
    def has_regrouped(self):
        """Whether the centers have been regrouped by cluster size."""
        return self.run.has_regrouped

    def assign_labels(self):
        """Assign the rows to the current centers, and return how many labels changed."""
        cdef Py_ssize_t change_count
        self.check_rows()
        with nogil:
            change_count = run_assignment_step(&self.run, self.rows.thread_pool.state)
        self.check_rows()
        return change_count

    def update_centers(self, bint recompute_sums):
        """Move the centers to their means, and return the sum of their squared shifts."""
        self.check_rows()
        with nogil:
            run_update_step(&self.run, self.rows.thread_pool.state, recompute_sums)
        return sum_squared_shifts(&self.run)

    def relocate_empty_clusters(self):
        """Give every empty cluster a row. Returns False if there are too few distinct rows."""
        cdef bint succeeded = True
        self.check_rows()
        if not self.run.skip_finalization:
            with nogil:
                succeeded = run_relocation_step(&self.run, self.rows.thread_pool.state)
        self.check_rows()
        return succeeded

    def set_centers(self, centers):
        """Replace the centers. The bounds stay valid; call `assign_labels` next."""
        replace_centers(&self.run, centers)

    def get_cluster_sums(self, bint recompute_sums=False):
        """Return each cluster's weighted sum of rows, and its weight."""
        cdef const ClusterSums* shards = &self.run.sums
        cdef const ClusterTotals* totals
        cdef Py_ssize_t shard, j, k = self.n_clusters, size = k * self.rows.data.d
        cdef double[::1] sums = np.zeros(size), cluster_weights = np.zeros(k)
        if recompute_sums:
            self.check_rows()
        with nogil:
            if recompute_sums:
                sum_clusters(&self.run, self.rows.thread_pool.state, True, self.rows.data.n)
            for shard in range(shards.shard_count):
                for j in range(size):
                    sums[j] += shards.values[shard * shards.values_stride + j]
                totals = shards.totals + shard * shards.totals_stride
                for j in range(k):
                    if totals[j].row_count:  # else the weight is only rounding error
                        cluster_weights[j] += totals[j].weight
        return sums.base.reshape(k, -1), cluster_weights.base

    def compute_cluster_costs(self, double[::1] squared_distances=None):
        """Return `RowBlock.compute_cluster_costs` for the current centers and labels."""
        cdef Assignment* assignment = &self.run.assignment
        self.check_rows()
        return self.rows.sum_cluster_costs(
            &assignment.filter.centers, assignment.labels, squared_distances
        )

    def rebind_values(self, values):
        """Read the same dense rows from another array. None releases them until the next call."""
        cdef RowBlock rows = self.rows
        check_floats(rows)
        shape = rows.data.n, rows.data.d
        if values is not None and (values.shape, values.dtype) != (shape, rows.dtype):
            raise ValueError(
                f"values must have shape {shape} and dtype {rows.dtype}, "
                f"not {values.shape} and {values.dtype}."
            )
        rows.data.values = NULL
        if values is not None:
            rows.data.values = get_address(values)
        rows.values = values
