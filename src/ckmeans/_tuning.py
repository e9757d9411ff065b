"""The thresholds, sample sizes and cost models of the Python layers.

No value here decides whether a label is exact. Those of the first section change which centers a
seed gives, or their last bits. Those of the second change only speed and memory. The core has its
own, in `_core/tuning.pxd` and `_core/vector/tuning.pxi`.

In the functions, `n`, `d` and `k` are the numbers of rows, columns and clusters, `size` is the
number of stored values, and `row_values` is size / n. Cycles are the processor's, as fitted to
timings. benchmarks/efforts.py and benchmarks/sweep.py show what a change does to inertia and time.
"""

import math

import numpy as np

from ckmeans._types import Floats, Indices, Mask

# =================================================================================================
# Values that change results
# =================================================================================================

# Blocks, which set the order of additions

DISK_BLOCK_BYTES = 1 << 25  # as floats; an input that fits in one block is loaded
DISK_READS_PER_BLOCK = 4  # a fit reads a quarter, which stays in cache while it is processed
MAX_LOADED_BLOCKS = 4  # that a sample or a batch of clusters may hold in memory
MIN_SUBSAMPLING_RATIO = 3  # a copy of rows on disk has at most a third of them
CACHE_BLOCK_VALUES = 1 << 16  # processed by one NumPy call, so that temporaries stay in cache
DASK_FAN_IN = 16  # the results that one task combines, and that the client receives
LARGE_BATCH_ROWS = 8192  # from this size, `partial_fit` sums a batch while it assigns it
DISTANCE_SUM_COLUMNS = 2048  # of a distance matrix that is summed by NumPy


def get_cache_block_rows(d: int) -> int:
    return max(16, CACHE_BLOCK_VALUES // d)


# Narrow dtypes

MAX_CONVERTED_BYTES = 1 << 23  # a copy as floats, within the constant term of the memory bound
MAX_CONVERTED_ROW_BYTES = 32  # or within its term for each row


def prefers_conversion(n: int, row_bytes: int) -> bool:
    """Whether to copy narrow rows to `row_bytes` of floats, which is faster if n or d is small.

    It must hold for d <= 4, as the spatial sort and the solver for one column need floats.
    """
    return row_bytes <= MAX_CONVERTED_ROW_BYTES or n * row_bytes <= MAX_CONVERTED_BYTES


# Coresets

MIN_ROWS_PER_CLUSTER = 8  # below this, a sample cannot support k clusters
MAX_CORESET_SEEDS = 32  # the centers from which sensitivities are estimated
MIN_CORESET_REDUCTION = 2  # a smaller one saves less than the final passes over all rows cost
MIN_FAST_CORESET_REDUCTION = 1.5  # the same where the pass that builds the coreset is cheap
MIN_SEARCH_CORESET_REDUCTION = 3  # the same for a search, whose result must beat a full solution
MIN_BLOCK_CORESET_SIZE = 32  # for each Dask chunk


def get_coreset_seeding_sample_size(seed_count: int) -> int:
    return 500 + 32 * seed_count


def count_coreset_parts(n: int, size: int, k: int) -> int:
    """The parts that are sampled in parallel. Each cluster should get a few samples from each."""
    return max(1, min(n >> 15, size // (8 * k)), n >> 30)


def get_small_coreset_size(k: int) -> int:
    """For seeding rows on disk, and for the first batch of `partial_fit`."""
    return 2000 + 32 * k


def get_large_coreset_size(k: int, row_bytes: int) -> int:
    """For a whole fit to rows on disk or on Dask: at most 64 MB, unless k needs more."""
    return max(MIN_ROWS_PER_CLUSTER * k, min(20_000 + 128 * k, (1 << 26) // row_bytes))


def get_disk_coreset_size(k: int, row_bytes: int, n: int) -> int:
    """The maximum for any coreset of rows on disk."""
    max_size = max(MIN_ROWS_PER_CLUSTER * k, n // MIN_SUBSAMPLING_RATIO)
    return min(get_large_coreset_size(k, row_bytes), max_size)


def get_generic_coreset_size(k: int) -> int:
    return 2000 + 48 * k


def get_palette_coreset_size(k: int) -> int:
    return 16_000 + 160 * k


# Initialization

CLUSTERS_PER_CORESET_SEED = 4
MAX_FARTHEST_CANDIDATES = 512  # from one pass over the rows
FARTHEST_CANDIDATE_MIN_ROWS = 2048  # with fewer rows, all are candidates


def get_seeding_coreset_size(k: int) -> int:
    return min(200 * k, 2000) + 32 * k


def get_seeding_coreset_min_rows(k: int, coreset_size: int, row_values: float) -> float:
    """The second term covers the fixed cost of building the coreset."""
    return MIN_CORESET_REDUCTION * coreset_size + 1.2e6 / (k * _get_row_cost(row_values))


def _get_row_cost(row_values: float) -> float:
    """The cost of reading a row, in values."""
    return row_values + 8


# Deduplication, spatial sorting and column removal

DEDUPLICATION_MIN_WORK = 100  # passes times k
DUPLICATE_PROBE_FACTOR = 8  # the probe has this times sqrt(n) rows
MAX_DUPLICATE_PROBE_FRACTION = 1 / 16  # of the rows; a larger probe would slow down a small fit
MIN_DROPPED_COLUMN_VALUES = 5000  # k times d; smaller centers cost less than removing columns
MAX_USED_COLUMN_FRACTION = 0.7
UNIT_NORM_TOLERANCE = 1e-3  # on a squared norm, which allows for values saved with few digits


def get_max_unique_rows(n: int, d: int) -> int:
    """The memory bound must also hold a converted input and the bounds."""
    return int(n * (0.6 if d <= 8 else 0.4))


def get_spatial_sort_depth(n: int, d: int, k: int, pass_count: int) -> int | None:
    """The depth of the k-d tree, or None if sorting would cost more than it saves."""
    if not (d <= 4 and k >= 40 and (3 + min(pass_count, 30)) * k >= 1500 and n >= 64 * k):
        return None
    return min(16, (8 * k).bit_length(), n.bit_length() - 6)


# Lloyd's algorithm on all rows, after a coreset or a search

MOMENTUM_ITERATIONS = 50
QUICK_REFINEMENT_MAX_ITER = 3
TYPICAL_SPARSE_ITERATIONS = 25  # sets the budget of a search that starts without a full run
FINAL_PROBE_ITERATIONS = 4  # after which the run stops unless it is about to beat the incumbent
FINAL_PROBE_MARGIN = 1e-5  # the relative excess cost that still counts as about to

# The split-merge search. A gain is a fraction of the cost.

SPLIT_FRACTIONS = (0.8, 0.25, 0.25)  # the centers that consecutive cycles add, as a fraction of k
MIN_SPLIT_SCALE = 0.2  # on those fractions, if the budget is less than one cycle
MAX_SPLIT_MERGE_CYCLES = 24
MAX_SEARCH_STEPS = 4 * MAX_SPLIT_MERGE_CYCLES  # the cap on the budget, in cycles of the search
FREE_CYCLE_GAIN = 0.01  # a cycle that gains this much is not charged to the budget
SIGNIFICANT_GAIN = 0.003  # resets the count of cycles without improvement
SAME_OPTIMUM_GAIN = 2e-5  # costs that differ by less belong to one optimum
MIN_CORESET_GAIN = 1e-4  # a coreset that gains less has led back to the same optimum
FLAT_SPLIT_SAVING = 0.05  # extra centers that save less show that the optima are similar
SEPARATION_PROBE_MIN_VALUES = 10_000  # k times d, above which one pair of clusters is tried first
SPLIT_STEP_EXPONENT = 0.35  # steps shrink as d to this power; a longer one would attract one row
LAST_MERGE_DIVISOR = 8  # an eighth of the merges use a second bisection of the centers
HARTIGAN_PASS_COUNTS = 2, 3  # after a split, and after a merge
ROWS_PER_FINAL_TRANSFER = 200  # Hartigan's passes end once at most 0.5% of the rows move
MAX_HARTIGAN_CANCELLATION_RATIO = 2e4  # transfers are computed in float32


def get_separation_factor(d: int, k: int) -> float:
    """How far the cheapest merge must exceed the largest cluster cost for a search to be useless.

    In few dimensions, neighbors can share a cluster's rows for far less than a merge costs. And a
    few clusters can look separated by chance.
    """
    return (1 + 4 / (1 + math.sqrt(d))) * (1 + 128 / (k * k + 16))


def get_search_cycle_budget(
    n: int, row_values: float, k: int, n_iter: int, is_sparse: bool
) -> float:
    """A fraction of what unaccelerated loops would need for the fit, and more for a small fit."""
    reference_cycles = n * _get_row_cost(row_values) * (n_iter * (k / 24 + 0.5) + k / 3)
    reference_cycles *= 20 if is_sparse else 1
    # Clusters of a few rows gain nearly all that they can from the first cycle.
    return float(6.5e5 + 2.7e4 * min(k, 100, n / 10) + 15 * reference_cycles**0.83)


def estimate_split_merge_cycles(row_cycles: float, d: int, k: int) -> float:
    """A fixed cost, that of all rows, and that of packing and merging the centers."""
    return 4e5 + row_cycles + k * (200 * d + min(k, 600) * (50 + d / 4))


def estimate_lloyd_row_cycles(row_values: float, d: int, k: int, is_sparse: bool) -> float:
    if not is_sparse:
        return _get_row_cost(row_values) * (7 + k / 3)
    slowdown = 1 + min(k * d / 1e6, 2)  # as the sums outgrow the cache
    return _get_row_cost(row_values) * (60 + 8 * k * slowdown)


def estimate_hartigan_row_cycles(d: int, k: int) -> float:
    return _get_row_cost(d) * (30 + 1.2 * k)


def get_lloyd_pass_counts(k: int, is_sparse: bool) -> tuple[int, int]:
    """The maximum passes after a split, and after a merge."""
    if not is_sparse:
        return 4, 12
    return (min(2 * k - 2, max(48 // k, 3), 6), 12) if k <= 20 else (2, 4)


def get_trial_tolerance_factor(n: int) -> int:
    """A trial run needs only enough accuracy to compare optima."""
    return 100 if n < 10_000 else 10


def get_split_count(k: int, split_fraction: float) -> int:
    return math.ceil(split_fraction * k) + min(2 * k - 1, 5)


def get_max_no_improvement(k: int, budget_steps: float) -> int:
    """The consecutive cycles without a significant gain that end a search."""
    return min(max(2 * k - 5, 1), max(3, int(budget_steps / 4)))


def get_search_coreset_size(n: int, d: int, k: int) -> int:
    return min(400 * k, 5000) + (64 + d // 2) * k + min(n // 6, 800 * k)


def get_search_coreset_factor(n_iter: int) -> float:
    """A run that converges quickly has found distinct groups, whose optima few rows distinguish."""
    return min(max(n_iter / 20, 0.25), 1)


def get_max_extra_centers(k: int, size: int, itemsize: int, d: int) -> int:
    """The centers beyond k that fit the memory bound."""
    return k // 8 + 1 + (2_000_000 + size * min(itemsize, 4) // 32) // (6 * d)


def get_max_hartigan_clusters(d: int) -> int:
    """The clusters whose distance matrix fits the memory bound."""
    return max(1200, 2 * d)


def get_max_merge_centers(n: int) -> int:
    """The centers in one distance matrix, so that it costs no more than the rows do."""
    return min(max(n // 4, 300), 1200)


def prefers_approximate_assignment(d: int, k: int, cancellation_ratio: float) -> bool:
    """In many dimensions exact refinement is expensive, and bounds offset that only for large k.

    The approximate distances may come from int8 vectors, so the clusters must not be tight.
    """
    return d >= 24 and k <= 100 and cancellation_ratio < 100


def prefers_hartigan(n: int, d: int, k: int) -> bool:
    """In small clusters or many dimensions, a row keeps its center by pulling it toward itself."""
    return n < 40 * k * math.sqrt(d) and k * d <= 8192


# The annealing search

MAX_ANNEALING_CANCELLATION_RATIO = 1e9  # float32 then resolves a few thousandths of a radius
MAX_SPHERICAL_ANNEALING_COST = 0.25  # the mean squared distance between unit vectors
MIN_ANNEALING_GAIN = 1e-6  # less may be rounding error
MIN_ANNEALING_PROGRESS = 1e-4  # a gain that resets the count of cycles without improvement
MAX_ANNEALING_GROUP_SIZE = 32  # more clusters are searched in groups
MAX_MICROCLUSTER_FEATURES = 64  # beyond this they take longer to build than the fit
GLOBAL_ANNEALING_FRACTION = 0.5  # of a large budget, for cycles on all groups at once
THOROUGH_BUDGET_FACTOR = 8
THOROUGH_ANNEALING_ROUNDS = 4  # each with other microclusters


def get_microcluster_count(n: int, d: int, k: int, scale: int = 1) -> int:
    """Return n unless the clusters are large enough that single rows do not matter."""
    count = int((min(40 * k, 200) + 20 * k) * math.sqrt(scale))
    has_large_clusters = n > max(2 * count, 12 * k * math.sqrt(d))
    return count if has_large_clusters and d <= MAX_MICROCLUSTER_FEATURES else n


def get_annealing_budget(n: int, d: int, k: int, n_iter: float = math.inf) -> float:
    """About as long as a plain fit of `n_iter` iterations takes, and more for a small one."""
    factor = min(10 + 3 * n_iter, 36)
    pass_cycles = 250 * max(0, n - 100_000)  # a pass over rows outside the cache costs more
    return float(7e5 + 3e4 * k + factor * (n * (d + 8) * (k + 10)) ** 0.75 + pass_cycles)


def _estimate_annealing_cycles(n: int, d: int, k: int) -> float:
    """For one split-merge cycle."""
    return n * (70 + d + 0.6 * (k + 2) * (d + 4)) + k * k * (12 + d / 6)


def _is_annealing_small(n: int, d: int, k: int, scale: int) -> bool:
    """Whether two copies of the rows fit the memory bound, and a cycle is short for Ctrl-C."""
    row_count = get_microcluster_count(n, d, k, scale)
    return row_count * (d + 8) <= 500_000 and _estimate_annealing_cycles(row_count, d, k) <= 8e7


def can_afford_annealing(n: int, d: int, k: int, n_iter: float = math.inf) -> bool:
    # The first cycle is about twice as long as the others.
    min_budget = 2 * _estimate_annealing_cycles(get_microcluster_count(n, d, k), d, k)
    return _is_annealing_small(n, d, k, 1) and min_budget < get_annealing_budget(n, d, k, n_iter)


def get_annealing_scale(n: int, d: int, k: int, cycle_budget: float, min_scale: int) -> int:
    """A budget of many cycles goes to finer microclusters and more rounds, by this factor."""
    cycle_count = cycle_budget / _estimate_annealing_cycles(get_microcluster_count(n, d, k), d, k)
    scales = range(max(min_scale, min(int(cycle_count / 60), 2)), 1, -1)
    return next((scale for scale in scales if _is_annealing_small(n, d, k, scale)), 1)


def estimate_annealing_bytes(n: int, d: int, k: int) -> int:
    return n * (8 * d + 100) + 48 * k * k


def count_annealing_chains(n: int, d: int, k: int, cycle_budget: float) -> int:
    """A power of two. Each must run several cycles, and take longer than waking a thread."""
    count = cycle_budget / max(8 * _estimate_annealing_cycles(n, d, k), 1.5e6)
    return 1 << max(0, int(min(count, 8)).bit_length() - 1)


def count_group_rounds(n: int, d: int, cycle_budget: float, scale: int) -> int:
    """Each round has other groups, and must afford a few cycles besides its setup."""
    round_cycles = 5e5 + 2 * _estimate_annealing_cycles(n, d, MAX_ANNEALING_GROUP_SIZE // 2)
    return int(min(cycle_budget / round_cycles + 0.5, 2 * scale**2, 16))


def get_annealing_max_no_improvement(k: int) -> int:
    return min(4 * k, 6 * k - 10)


# The genetic search

GENETIC_CORESET_FACTOR = 4  # on the standard search's coreset size
PERTURBATION_SPLIT_FRACTION = 3  # of k, for the initial population
STAGNATION_GENERATIONS, STAGNATION_GAIN = 3, 1e-4  # so many that gain less end the search
MAX_BEST_HITS = 8  # so many offspring at the best optimum end the search
DUPLICATE_COST_TOLERANCE = 1e-9  # an offspring this close to a member's cost is not added


def get_population_shape(cycle_cost: float) -> tuple[int, int]:
    """The population size and the number of generations, which fall as a cycle costs more."""
    scale = min(1.0, (3e7 / cycle_cost) ** 0.2)
    return min(max(2, int(10 * scale)), 6), max(2, int(12 * scale**1.5))


def get_max_population_size(size: int, itemsize: int, center_values: int) -> int:
    """The solutions that fit the memory bound."""
    return (4_000_000 + size * min(itemsize, 4) // 8) // center_values - 2


# The search under a generic metric

GENERIC_MAX_NO_IMPROVEMENT = {"plain": 0, "quick": 1, "standard": 3, "thorough": 12}
GENERIC_CLUSTERS_PER_SPLIT = 5  # the first cycle adds k / 5 centers
GENERIC_SPLIT_MAX_ITER = 3
GENERIC_SPLIT_STEP = 0.125  # of the way from a center to one of its rows
GENERIC_MIN_PRIORITY_FACTOR = 0.6  # cluster costs are ranked with random factors from this to 1
GENERIC_SIGNIFICANT_GAIN = 1e-3

# The search under nan_euclidean

IMPUTATION_START_MAX_ITER = 4
IMPUTATION_MAX_ROUNDS = {"quick": 1, "standard": 3, "thorough": 3}
IMPUTATION_MIN_GAIN = 0.03  # a round that gains less would impute about the same values again


def get_imputation_coreset_size(k: int) -> int:
    return 4000 + 96 * k


# Size limits

BALANCING_ROUNDS = 6
BALANCING_MAX_ITER = 2
BALANCING_MIN_GAP = 0.8  # between two clusters' sizes, each relative to its limit
SWAP_MAX_NO_IMPROVEMENT = {"plain": 0, "quick": 0, "standard": 1, "thorough": 20}
UNEQUAL_LIMITS_SWAP_FACTOR = 4  # more swaps are needed to match clusters to their limits
SWAP_MAX_ITER = 6  # after which a swap must have gained
SWAP_NOISE = 0.08  # added to the prices that choose a swap, as a fraction of their range
SWAP_STEP = 0.25  # of the way from a center to one of its rows


def is_constrained_run_large(size: int, k: int) -> bool:
    return size * k > 5e7


def get_constrained_min_gain(size: int, k: int, tol: float) -> float:
    """The fraction of the cost that an update must gain, for an approximate run to continue."""
    return tol * (4 if is_constrained_run_large(size, k) else 0.2)


def get_constrained_sample_size(k: int) -> int:
    """For the seeding and the search."""
    return 2000 + 100 * k


def get_constrained_sample_steps(n: int, size: int) -> list[int]:
    """The samples between one of `size` and all n rows, as divisors of n in descending order."""
    return [8**power for power in range(9, 0, -1) if n >= 3 * size * 8**power]


# One column

MIN_GRID_REDUCTION = 4  # a grid is used if there are so many times more distinct values
GRID_REFINEMENT_RADIUS = 2  # the grid cells on each side of a breakpoint that are refined
GRID_REFINEMENT_BITS = 3  # each refinement is 2**3 times as fine


def get_grid_size(k: int) -> int:
    return 1024 + 16 * k


# effort="quick"

QUICK_LLOYD_MAX_ITER = 10  # where mini-batches do not apply
MINIBATCH_CORESET_SEEDS = 16
MAX_QUANTIZATION_ERROR = 0.02  # the squared errors of the int8 rows, as a fraction of the cost
QUICK_PLUSPLUS_MIN_CLUSTER_SIZE = 180  # with smaller clusters, the seeds are random rows
QUICK_PLUSPLUS_ROWS_PER_CLUSTER = 10  # in the sample that k-means++ runs on
MAX_RESEEDING_ROUNDS = 4  # samples double up to 16 k rows; beyond that k-means++ is cheaper
HEAVY_ROW_WEIGHT = 16  # times the mean weight, so that copies add at most 1/16 to the rows
FIRST_REASSIGNMENT_STEP = 4  # the utilities need a few mini-batches
CLUSTERS_PER_REASSIGNMENT = 64  # one step reassigns at most 1 + k / 64 centers
MAX_UTILITY_OF_MEDIAN = 0.35  # a reassigned center's utility, as a fraction of the median utility
MAX_UTILITY_OF_COST = 0.45  # and as a fraction of the cost of the cluster that it splits
AXES_PROBE_ROWS = 128
MAX_ERROR_WITHOUT_AXES = 0.004  # as a fraction of the cost of the seeds
TREE_MIN_CLUSTERS = 128
TREE_SEEDING_ROWS = 16  # for each center of a node, in the sample that k-means++ runs on
TREE_PASSES = 3
TILING_MIN_CLUSTERS = 2048
NEIGHBOR_PROBE_ROWS = 1024
NEIGHBOR_RECALL = 0.995  # the fraction of rows whose nearest center a wide search should visit
REASSIGNMENT_STEP = 0.05  # of the way from that cluster's center to a random row


def is_large_for_minibatch(n: int, size: int, k: int) -> bool:
    return n >= k and k * (size + 8 * n) >= 3e7


def prefers_minibatch_start(n: int, d: int, k: int) -> bool:
    return d >= 32 and k >= 128 and n * d * k >= 1e9


def get_minibatch_pass_count(cluster_size: int) -> int:
    """A pass over large clusters updates each center more often."""
    return 8 if cluster_size < 512 else 6


def get_full_search_passes(pass_count: int) -> tuple[int, int, int]:
    return 0, pass_count // 4, 5 * pass_count // 8


def prefers_tiling(k: int, needed_count: int) -> bool:
    """Whether visiting `needed_count` centers saves enough to forgo reassignments."""
    return 8 * min(needed_count, get_visited_center_range(k)[1]) <= 5 * k


def get_visited_center_range(k: int) -> tuple[int, int]:
    """The centers that a row visits in a narrow search, and at most in a wide one."""
    return max(128, 4 * math.isqrt(k)), 48 * math.isqrt(k)


def prefers_tree(n: int, k: int) -> bool:
    """Whether k-means++ on a sample would take too long, beside the training."""
    is_small = n < QUICK_PLUSPLUS_MIN_CLUSTER_SIZE * k
    return k >= (TREE_MIN_CLUSTERS if is_small else TILING_MIN_CLUSTERS)


def get_neighbor_block_rows(value_count: int) -> int:
    """The tiles whose neighbors are searched at a time, with `value_count` results each."""
    return max(64, 2**21 // value_count)


def get_tree_sample_size(node_count: int) -> int:
    return 2000 + 64 * node_count


def get_minibatch_coreset_size(n: int, d: int, k: int, low_memory: bool) -> int:
    coreset_size = 20_000 + k * min(100 + 20 * d, 1000)
    return min(coreset_size, 20_000 + 32 * k + n // 16) if low_memory else coreset_size


def get_minibatch_count(cluster_size: int) -> int:
    """The mini-batches of one pass. Each gives a center at least six rows on average."""
    return max(min(14, cluster_size // 6), min(20, cluster_size // 32), 1)


def get_weight_decays(step_count: int, batch_count: int, cluster_size: int) -> Floats:
    """The fraction of its weight that a center keeps at each step.

    It retains a few rows at first, then a third of a pass, and in the last 3/4 pass everything.
    """
    rows_per_step = cluster_size / batch_count
    first, last = 1 - rows_per_step / (1.3 * rows_per_step + 2.5), batch_count / (batch_count + 3)
    decays, decaying_steps = np.ones(step_count), step_count - 3 * batch_count // 4
    decays[:decaying_steps] = np.linspace(first, last, decaying_steps)
    return decays


def get_bias_correction(step: int, step_count: int) -> float:
    """The multiple of a center's variance that is subtracted from its squared distances."""
    return 1.05 - 0.5 * step / step_count


# The swaps that follow mini-batch training

SWAP_MAX_CLUSTERS = 32_768  # their time grows as k squared
SWAP_CENTERS_PER_CANDIDATE = 8  # keeps a round of candidates far cheaper than a pass over the rows
SWAP_MIN_CANDIDATES = 48  # misses a group that has 10% of the cost with probability under 1%
SWAP_MAX_CANDIDATES = 512  # bounds the matrix of distances between candidates
SWAP_SAMPLES_PER_CENTER = 4  # rows from an average cluster, from which gains are estimated
SWAP_ROWS_PER_SAMPLE = 6  # at least, so that the sample stays cheap beside a pass
SWAP_MARGIN_SAMPLE_SIZE = 64  # estimates a mean of values in [0, 1] to within about 0.05
SWAP_MIN_GAIN_TO_START = 0.025  # of the cost; less does not justify more passes over the rows
SWAP_MIN_GAIN_TO_CONTINUE = 0.01  # of the cost; lower, since another round adds no such pass
SWAP_MAX_SAMPLING_ROUNDS = 32  # each covers the costliest groups left; heavy tails take about ten
SWAP_MAX_CYCLES = 8  # merges expose further gains; with k separated groups, about five cycles do
SWAP_LLOYD_ITERATIONS = 3  # after the merges, which leave the centers near their means

# Batches. Work is counted for one pass. A problem that runs on one thread, without checks for
# signals, must end within a fraction of a second.

MAX_SERIAL_FIT_WORK = 2e7
MAX_SERIAL_QUICK_WORK = 5e8
MAX_SERIAL_ASSIGNMENT_WORK = 1e9
BATCH_REPORT_COUNT = 20  # the lines that `verbose` prints for small problems


def get_max_serial_rows(max_work: float, k: int, d: int) -> float:
    """A problem is also copied as floats, and one of a single column is sorted."""
    return min(max_work / ((k + 8) * (d + 4)), 2**22 / d, 2**18)


# partial_fit

FIRST_BATCH_MAX_ITER = 3
THRESHOLD_ROWS_PER_CLUSTER = 100  # buffered before the outlier thresholds are computed
STARVED_WEIGHT_FRACTION = 0.25  # of the mean cluster weight
STARVATION_CHECK_GROWTH = 1.1  # the factor in total weight between two checks
MAX_REASSIGNED_FRACTION = 1 / 8  # of the centers, in one check
AXIS_PROBE_ROWS = 16  # the batch rows from which a cluster's principal axis is estimated
AXIS_POWER_ITERATIONS = 3

# Outliers

# A radius counts the rows within this many radii, or `outlier_std` if that is more. With a lower
# limit each iteration would shrink the radius, and so the threshold, until no row is left.
MIN_CLIPPING_SCORE = 3.0
MAX_CLIPPING_ITERATIONS = 100  # a cluster's inliers only grow or only shrink, so few are needed
TRIMMED_RUN_DIVISOR = 30  # one update of k-means-- runs max_iter / 30 of Lloyd's iterations
MAX_REFERENCE_ROWS = 4096
QUANTILE_SORT_SIZE, QUANTILE_PIVOT_SAMPLE_SIZE = 4096, 64


def get_reference_sample_size(n: int, k: int, has_score_threshold: bool) -> int:
    """A score threshold must detect lighter groups than `trim`, which takes more rows."""
    score_size = min(160 * k, 2048) if has_score_threshold else 0
    return min(max(256, min(n // 32, 1024), score_size, 12 * k), MAX_REFERENCE_ROWS)


def get_group_fractions(
    trim: float, k: int, sample_size: int, n: int
) -> tuple[float, float, float]:
    """The weight fractions of the groups whose k-NN radii the prefilter measures.

    They are `trim`, a twentieth of an average cluster, and two thirds of one, which is also the
    maximum. A sample cannot measure a group of under four of its rows, unless it has all rows.
    """
    large, small, measurable = 2 / (3 * k), 1 / (20 * k), 4 / sample_size - 4 / n
    return min(max(trim, measurable), large), min(max(small, measurable), large), large


def get_wide_cluster_fraction(k: int) -> float:
    """The fraction of the reference rows whose radius exceeds that of a wide cluster."""
    return min(max(0.75 / k, 0.1), 0.25)


def get_wide_cluster_sizes(sample_size: int, k: int) -> tuple[int, int]:
    """The minimum and maximum reference rows of a diffuse group that counts as a cluster."""
    return max(8, sample_size // (4 * k)), sample_size // 4


def get_reference_block_rows(distance_count: int, d: int) -> int:
    """The reference rows that are dense at a time, each with `distance_count` distances."""
    return max(1, 2**18 // max(distance_count, d // 8))


# The silhouette. The choice of method changes the rounding.

SILHOUETTE_BLOCK_ROWS = 4096  # on each side of a call, whose scratch memory is their product
SYMMETRY_PROBE_ROWS, SYMMETRY_PROBE_MEMBERS = 32, 100
SYMMETRY_MIN_VISITED = 0.6  # the fraction of pairs left by bounds, above which symmetry is faster
_MIN_CALL_CYCLES = 5e5  # this much work makes the Python around a call negligible


def _estimate_pair_cycles(row_count: float, row_values: float) -> float:
    """For the distances between two groups of `row_count` rows."""
    return row_count * row_count * _get_row_cost(row_values) / 16


def has_large_clusters(n: int, row_values: float, k: int) -> bool:
    return n >= 128 * k and _estimate_pair_cycles(n / k, row_values) >= _MIN_CALL_CYCLES


def prefers_halving(row_count: int, row_values: float) -> bool:
    """Whether a cluster is large enough to use symmetry between its halves."""
    return row_count >= 256 and _estimate_pair_cycles(row_count, row_values) >= 4 * _MIN_CALL_CYCLES


def prefers_distance_matrix(n: int, d: int, row_values: float, k: int) -> bool:
    """Whether all pairs cost less than the calls and the bounds for each cluster."""
    return n * (n * (4 + row_values / 8) + 16 * d) < k * (2e5 + n * (16 + row_values))


def get_distance_matrix_columns(n: int, d: int) -> int:
    return 32 * max(1, 2**13 // max(n, d))


def get_max_cluster_mean_values(size: int) -> int:
    """The memory bound for dense means of sparse rows."""
    return 4 * size + 2**20


# select_k

K_SEARCH_SIZE_FACTOR = 4  # above this multiple of `sample_size`, each k is fitted to a sample


def get_silhouette_sample_size(max_k: int, is_slow: bool) -> int:
    """Enough rows for each cluster, and few enough that all their pairs take little time."""
    return max(50, max_k) * (10 if is_slow else 100)


# quantize

PALETTE_SEARCH_MAX_COLORS = 64  # with more, a search doubles the time for under 1% of the inertia
COLOR_COUNT_SAMPLE_SIZE = 1 << 18  # the pixels that estimate the color counts of a large image
COLOR_TABLE_MIN_PIXELS = 4 * COLOR_COUNT_SAMPLE_SIZE

# =================================================================================================
# Values that change only speed and memory
# =================================================================================================

PROGRESS_SECONDS = 1.0  # between two lines of `verbose` within a stage
PROGRESS_COST_DIVISOR = 20  # computing the inertia for them takes at most a twentieth of the time

# Threads. Work is counted in multiplications.

MIN_PARALLEL_WORK = 50_000  # a smaller call does not even look up the thread count
FIT_PASSES, SEEDING_PASSES = 20, 10  # the typical work of a call, in passes over k centers
MIN_PARALLEL_CONVERSION_VALUES = (
    8 * CACHE_BLOCK_VALUES
)  # below this, handing over the GIL dominates
MIN_PARALLEL_CLUSTER_VALUES = 20_000  # the same for the center function of an average cluster
CENTER_FUNCTION_CYCLES = 10  # for each value
GENERIC_DISTANCE_CYCLES = 10  # for each call, besides those for each column
CHORD_CONVERSION_CYCLES = 16  # for each distance


def estimate_pass_work(size: int, k: int) -> int:
    return (k + 8) * size


def estimate_csr_sort_cycles(row_values: float) -> float:
    return 20 + 15 * row_values


# The tree's nodes

TREE_NODE_BYTES_PER_VALUE = 16


def is_large_tree_node(sizes: Indices, shares: Indices, total_size: int) -> Mask:
    return (sizes * shares > 1e9) | (sizes > max(total_size / 8, 1e6))


# CenterIndex

INDEX_EXPECTED_ROWS = 1 << 30  # so many that every preparation repays its time
INDEX_MAX_ROW_NNZ = 1024  # its rounding margins allow for sparse rows of this many values


def prefers_prepared_centers(size: int, k: int, d: int) -> bool:
    """Whether packing the centers would be a large part of labeling `size` stored values."""
    return size <= 2048 * d and k * (d + 3) > 4500


# Conversion

MAX_COLUMNWISE_COPY_FEATURES = 8  # NumPy copies such short rows faster one column at a time
FRAME_BLOCK_ROWS = 4096  # copied at a time, which keeps the transposition of the columns in cache
SPARSE_BLOCK_VALUES = 1 << 18  # the stored values that are grouped by row at a time
COLUMN_TABLE_RATIO = 64  # with more columns for each stored value, they are sorted, not tabulated
MAX_MEDIAN_VALUES = 1 << 23  # held at a time for a median, unless one column has more

# Rows on disk and on Dask

DISK_GAPS_PER_BLOCK = 128  # reading 1/128 of a block costs about as much as another request
MARGIN_PROBE_MIN_ROWS, MARGIN_PROBE_SIZE, MARGIN_PROBE_PASSES = 2048, 128, 3
MARGIN_COST_IN_READS = 0.7  # computing a row's margin, relative to reading and assigning it


def get_block_cache_budget(input_bytes: int) -> int:
    return 2**28 + input_bytes // 8


def estimate_cache_bytes(center_values: int) -> int:
    """A block's cache holds five float64 copies of the centers, and scratch memory."""
    return 5 * 8 * center_values + 2**20
