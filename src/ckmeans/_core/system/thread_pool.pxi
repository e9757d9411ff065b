# Threads without OpenMP: the caller and workers from a standard executor claim numbered tasks.
#
# A round trip through the executor costs about 40 µs, more than many passes take. So a worker spins
# briefly after its last task, and joins the next pass, even one of the next call, within a
# microsecond. The caller never waits for a worker that has claimed no task.

cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec, tv_nsec
    enum:
        TIME_UTC
    int timespec_get(timespec* now, int base)


# Calling threads share these dicts through single atomic operations (pop, setdefault, assignment),
# which need no GIL and leave no lock to inherit at a fork.
cdef dict executors = {}  # at most one, by its maximum thread count
cdef dict idle_workers = {}  # by size, the workers of the last pool, which may still be spinning


def _reset_after_fork():
    global executors, idle_workers
    executors, idle_workers = {}, {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


cdef double get_time() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef bint run_next_task(PoolState* pool, Py_ssize_t worker) noexcept nogil:
    """Claim a task and run it. Returns False if none is left.

    Workers claim from opposite ends, so that from pass to pass rows tend to stay in one cache.
    """
    cdef int64_t unclaimed, remaining, first, stop
    while True:
        unclaimed = atomic_load_i64(&pool.unclaimed_tasks)
        first, stop = unclaimed >> 32, unclaimed & 0xFFFFFFFFU
        if first >= stop:
            return False
        remaining = unclaimed - 1 if worker & 1 else unclaimed + (<int64_t>1 << 32)
        if atomic_compare_swap_i64(&pool.unclaimed_tasks, unclaimed, remaining):
            # The pass cannot end, or be replaced, before this task has finished.
            pool.task(pool.context, stop - 1 if worker & 1 else first, worker)
            atomic_add_i64(&pool.finished_task_count, 1)
            return True


cdef void wait_for_tasks(PoolState* pool, Py_ssize_t task_count) noexcept nogil:
    """Cancel the unclaimed tasks of a pass of `task_count`, and wait for the others."""
    cdef int64_t unclaimed = atomic_swap_i64(&pool.unclaimed_tasks, 0)
    cdef Py_ssize_t spin_count = 0
    task_count -= (unclaimed & 0xFFFFFFFFU) - (unclaimed >> 32)
    while atomic_load_i64(&pool.finished_task_count) < task_count:
        spin_count += 1
        if spin_count > tuning.MAX_SPINS:
            yield_thread()


cdef int check_signals(PoolState* pool, Py_ssize_t task_count) except -1 with gil:
    try:
        PyErr_CheckSignals()
    except BaseException:
        with nogil:
            wait_for_tasks(pool, task_count)  # workers must finish before their memory is freed
        raise
    pool.last_signal_check = get_time()
    return 0


cdef int start_workers(PoolState* pool) except -1 with gil:
    return (<WorkerThreads>pool.worker_threads).start()


cdef bint should_parallelize(double cycles) noexcept nogil:
    return cycles >= tuning.MIN_PARALLEL_CYCLES


cdef int run_tasks(
    PoolState* pool, Task task, void* context, Py_ssize_t first, Py_ssize_t stop, double cycles
) except -1 nogil:
    """Run tasks `first` to `stop`, about `cycles` of work in all. Signals raise between two tasks.

    If `pool` is NULL they run on the calling thread, which then never acquires the GIL.
    """
    cdef Py_ssize_t index
    if pool == NULL or not should_parallelize(cycles):
        for index in range(first, stop):
            task(context, index, 0)
        return 0

    if stop - first > 1 and atomic_load_i64(&pool.running_worker_count) < pool.size - 1:
        pool.backlog_cycles += cycles
        if pool.backlog_cycles > tuning.WAKE_WORKERS_CYCLES:
            pool.backlog_cycles = 0
            start_workers(pool)

    pool.task, pool.context = task, context
    atomic_swap_i64(&pool.finished_task_count, 0)
    atomic_swap_i64(&pool.unclaimed_tasks, <int64_t>first << 32 | stop)
    while run_next_task(pool, 0):
        if fabs(get_time() - pool.last_signal_check) > tuning.SIGNAL_CHECK_SECONDS:
            check_signals(pool, stop - first)
    wait_for_tasks(pool, stop - first)
    return 0


cdef void call_python_task(void* context, Py_ssize_t task, Py_ssize_t _worker) noexcept with gil:
    function, errors = <tuple>context
    try:
        if not errors:
            function(task)
    except BaseException as error:
        errors[task] = error


cdef class WorkerThreads:
    """The threads of a pool other than the caller, and the state that they share with it."""

    cdef PoolState state
    # Only the pool's caller pops and workers only add, so a pop cannot fail.
    cdef set stopped_workers
    # `idle_workers`, unless some thread has been lost to a fork, an error or a signal.
    cdef dict cache

    def __cinit__(self, Py_ssize_t size):
        self.state.worker_threads, self.state.size = <PyObject*>self, size
        self.cache = idle_workers if size > 1 else None

    cdef int start(self) except -1:
        if self.stopped_workers is None:
            self.stopped_workers = set(range(1, self.state.size))
        try:
            # Not a `while` loop: workers may time out and stop again while this one runs.
            for _ in range(len(self.stopped_workers)):
                # Python waits forever for a thread that runs out of memory as it starts.
                mmap.mmap(-1, tuning.THREAD_BYTES, access=mmap.ACCESS_COPY).close()
                executor = executors.get(tuning.MAX_THREADS)
                if executor is None:
                    from concurrent.futures import ThreadPoolExecutor
                    executor = ThreadPoolExecutor(tuning.MAX_THREADS, thread_name_prefix="ckmeans")
                    executor = executors.setdefault(tuning.MAX_THREADS, executor)
                atomic_add_i64(&self.state.running_worker_count, 1)
                executor.submit(self._run_worker, self.stopped_workers.pop())
        except BaseException as error:
            self.cache = None
            # At shutdown, or if no thread can be created, the caller runs all the tasks.
            if not isinstance(error, (OSError, RuntimeError)):
                raise
        return 0

    def _run_worker(self, Py_ssize_t worker):
        cdef PoolState* pool = &self.state
        cdef double idle_since
        with nogil:
            idle_since = get_time()
            while fabs(get_time() - idle_since) < tuning.WORKER_IDLE_SECONDS:
                if run_next_task(pool, worker):
                    idle_since = get_time()
                else:
                    yield_thread()
        self.stopped_workers.add(worker)
        atomic_add_i64(&pool.running_worker_count, -1)


@cython.no_gc
cdef class ThreadPool:
    """Up to `size` threads, the caller included, for one call at a time."""

    cdef PoolState* state
    cdef WorkerThreads workers  # owns `state`

    def __cinit__(self, Py_ssize_t size):
        size = max(1, min(size, <Py_ssize_t>tuning.MAX_THREADS))
        cdef WorkerThreads workers = idle_workers.pop(size, None) if size > 1 else None
        if workers is None:
            workers = WorkerThreads(size)
        self.workers, self.state = workers, &workers.state
        cdef double previous_check = self.state.last_signal_check
        self.state.last_signal_check = get_time()
        if fabs(self.state.last_signal_check - previous_check) > tuning.CALL_GAP_SECONDS:
            self.state.backlog_cycles = 0

    def __dealloc__(self):
        if self.workers is not None and self.workers.cache is idle_workers:
            idle_workers[self.state.size] = self.workers

    @property
    def size(self):
        return self.state.size

    def limit_workers(self, Py_ssize_t worker_bytes, Py_ssize_t extra_bytes):
        """Return this pool, or a smaller one whose scratch memory fits the budget.

        Each worker needs `worker_bytes`. The budget is SCRATCH_BYTES plus `extra_bytes`, a fraction
        of the input size. Two workers are always allowed.
        """
        cdef Py_ssize_t budget = tuning.SCRATCH_BYTES + extra_bytes
        cdef Py_ssize_t max_size = max(2, budget // max(1, worker_bytes))
        return self if self.state.size <= max_size else ThreadPool(max_size)

    def run_tasks(self, function, Py_ssize_t task_count, double cycles):
        """Call `function(task)` for each task below `task_count`, about `cycles` of work in all.

        Tasks run in parallel only while `function` releases the GIL. An exception cancels the
        remaining tasks and is raised here.
        """
        cdef ThreadPool pool = self
        if self.state.size > tuning.MAX_PYTHON_WORKERS:
            pool = ThreadPool(tuning.MAX_PYTHON_WORKERS)
        errors = {}
        context = (function, errors)
        with nogil:
            run_tasks(pool.state, call_python_task, <PyObject*>context, 0, task_count, cycles)
        if errors:
            raise errors[min(errors)]


def run_in_blocks(
    ThreadPool thread_pool, Py_ssize_t n_rows, double row_cycles, function,
    Py_ssize_t row_multiple=32,
):
    """Call `function(start, stop)` on ranges that cover `n_rows`, in multiples of `row_multiple`.

    `row_cycles` estimates the work for one row. The ranges do not depend on the thread count.
    """
    cdef double multiples = min(tuning.PYTHON_BLOCK_CYCLES / (row_cycles * row_multiple), n_rows)
    cdef Py_ssize_t step = row_multiple * max(1, <Py_ssize_t>multiples)
    if n_rows <= step:
        function(0, n_rows)
    else:
        thread_pool.run_tasks(
            lambda task: function(task * step, min(task * step + step, n_rows)),
            ceil_div(n_rows, step),
            n_rows * row_cycles,
        )
