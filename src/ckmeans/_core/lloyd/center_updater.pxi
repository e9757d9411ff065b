# The update step of Lloyd's algorithm alone, for rows that are summed elsewhere: on disk or Dask.


cdef class CenterUpdater:
    """Turns cluster sums into centers exactly as `NativeLloyd` does, from a copy of `centers`.

    The first `momentum_iterations` updates extrapolate past the means. With `spherical`, means are
    scaled to norm 1.
    """

    cdef LloydRun run
    cdef Dataset data  # has no rows; it gives the update kernel the width and dtype of the centers
    cdef ThreadPool thread_pool
    cdef object buffer

    def __init__(
        self, centers, ThreadPool thread_pool not None, bint spherical=False,
        Py_ssize_t momentum_iterations=0,
    ):
        cdef LloydRun* run = &self.run
        cdef Dataset* data = &self.data
        cdef const void* values = get_address(centers)
        cdef Py_ssize_t k
        cdef Arena arena = Arena(NULL, 0)

        k, data.d = centers.shape
        if k < 1 or data.d < 1:
            raise ValueError(f"centers must have rows and columns, not shape {centers.shape}.")
        data.kernels, data.is_float32 = get_kernels(), is_float32_array(centers, "centers")
        data.n, data.scale = 1, 1  # the smallest plan, which has one shard
        plan_lloyd(run, data, k, NO_FILTER, thread_pool.state.size)
        self.thread_pool = limit_filter_workers(&run.assignment.filter, 0, thread_pool)
        run.sums.spherical, run.momentum_iterations = spherical, momentum_iterations
        self.allocate_buffers(&arena)
        self.buffer = create_arena_buffer(&arena)
        self.allocate_buffers(&arena)
        with nogil:
            initialize_centers(run, self.thread_pool.state, values, data.is_float32)
            memset(run.assignment.center_shift, 0, k * sizeof(float))

    cdef void allocate_buffers(self, Arena* arena) noexcept:
        allocate_filter(&self.run.assignment.filter, 0, arena)
        allocate_update_buffers(&self.run, arena)

    @property
    def centers(self):
        """A copy, in the dtype that the constructor received."""
        return get_filter_centers(&self.run.assignment.filter, self.thread_pool.state)

    def set_centers(self, centers):
        """Replace the centers. Those that differ lose their momentum."""
        replace_centers(&self.run, centers)

    def update_centers(self, const double[:, ::1] totals not None, has_changed, bint skip_momentum):
        """Move the centers to their means, and return the sum of their squared shifts.

        `totals` has each cluster's weighted sum, with its weight in one more column. `has_changed`
        marks the clusters whose totals differ from those of the last call.
        """
        cdef ClusterSums* sums = &self.run.sums
        cdef Py_ssize_t j, k = self.run.assignment.filter.centers.k, d = self.data.d
        check_length("totals", totals.shape[0], k)
        check_column_count("totals", totals.shape[1], d + 1)
        for j in range(k):
            memcpy(sums.values + j * d, &totals[j, 0], d * sizeof(double))
            memset(sums.totals + j, 0, sizeof(ClusterTotals))
            sums.totals[j].weight, sums.totals[j].has_changed = totals[j, d], has_changed[j]
            # The row count is unknown. It only bounds the rounding error, and the kernel caps it.
            sums.totals[j].row_count = 1 << 30 if totals[j, d] > 0 else 0
        with nogil:
            begin_update(&self.run, skip_momentum)
            update_from_sums(&self.run, self.thread_pool.state)
        return sum_squared_shifts(&self.run)
