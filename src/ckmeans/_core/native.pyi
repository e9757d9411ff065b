"""The Python interface of the core. Import these names from the subpackage of each section."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Final, Literal, Protocol, Self, overload

import numpy as np
from numpy.typing import NDArray

from ckmeans._types import Floats, Indices, Labels

# system

class ThreadPool:
    """Up to `size` threads, the caller included, for one call at a time."""

    def __init__(self, size: int) -> None: ...
    @property
    def size(self) -> int: ...
    def limit_workers(self, worker_bytes: int, extra_bytes: int) -> ThreadPool:
        """Return this pool, or a smaller one whose workers' scratch memory fits the budget."""
    def run_tasks(self, function: Callable[[int], object], task_count: int, cycles: float) -> None:
        """Call `function(task)` for each task; `cycles` estimates the total work."""

def run_in_blocks(
    thread_pool: ThreadPool,
    n_rows: int,
    row_cycles: float,
    function: Callable[[int, int], object],
    row_multiple: int = 32,
) -> None:
    """Call `function(start, stop)` on ranges of rows that do not depend on the thread count."""

def list_instruction_sets() -> list[str]:
    """Return the instruction sets that this processor supports, best first."""

def get_instruction_set() -> str:
    """Return the instruction set in use."""

def set_instruction_set(name: str) -> None:
    """Use a supported instruction set for the row blocks created from now on."""

def select_instruction_set(limit: str) -> str:
    """Return the best supported instruction set up to `limit`, a value of CKMEANS_ISA."""

# data

FILTER_KINDS: Final[dict[str, tuple[int, int]]]

class OutOfRangeError(ValueError):
    """A row has NaN or infinity, or its squared distance from the centers overflows."""

def is_narrow_dtype(dtype: np.dtype[Any]) -> bool:
    """Return whether `dtype` is float16, bfloat16, int8 or uint8, in native byte order."""

class RowBlock:
    """Dense or CSR rows in memory. A subclass must accept the same constructor arguments."""

    def __init__(
        self,
        values: Floats,
        sample_weight: Floats | None,
        thread_pool: ThreadPool,
        *,
        indices: NDArray[np.int32] | None = None,
        indptr: NDArray[np.int64] | None = None,
        n_features: int | None = None,
        low_memory: bool = False,
        is_copy: bool = False,
        filter_kind: str | None = None,
    ) -> None: ...
    @property
    def values(self) -> Floats: ...
    @property
    def indices(self) -> NDArray[np.int32] | None: ...
    @property
    def indptr(self) -> NDArray[np.int64] | None: ...
    @property
    def sample_weight(self) -> Floats | None: ...
    @property
    def thread_pool(self) -> ThreadPool: ...
    @property
    def n_samples(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[np.floating[Any]]:
        """That of the centers, and of `to_dense`. It is that of `values` unless `is_narrow`."""
    @property
    def is_narrow(self) -> bool: ...
    @property
    def low_memory(self) -> bool: ...
    @property
    def is_copy(self) -> bool: ...
    @property
    def size(self) -> int:
        """The number of stored values."""
    @property
    def robust_variance(self) -> float:
        """The median squared distance from a trimmed mean. Reading it fixes the normalization."""
    @property
    def cached_row_count(self) -> int:
        """The number of rows whose quantized vectors a pass has cached, for tests."""
    def assign_labels(
        self,
        centers: Floats,
        excluded_labels: Labels | None = None,
        approximate_assignment: bool = False,
    ) -> Labels:
        """Return each row's nearest center, other than `excluded_labels[row]`."""
    def compute_cluster_costs(
        self, centers: Floats, labels: Labels, squared_distances: Floats | None = None
    ) -> Floats:
        """Return the clusters' weights and costs, shape (2, k); fill `squared_distances`."""
    def to_dense(self, indices: Indices) -> Floats:
        """Return a dense copy of the rows at `indices`."""
    def take_rows(self, indices: Indices, sample_weight: Floats | None) -> Self:
        """Return a copy of the rows at `indices`, created by `with_values`."""
    def to_floats(self) -> Self:
        """Return this block, or a copy in `dtype` if it is narrow."""
    def with_values(
        self, values: Floats, sample_weight: Floats | None = None, **csr_arguments: Any
    ) -> Self:
        """Return a block of other values that inherits the normalization, if there is one yet."""

def get_sample_ranges(n_samples: int) -> list[tuple[int, int]]:
    """Return pairs of ranges; the normalization samples each pair's first weighted row."""

def compute_robust_variance(sample: RowBlock) -> float:
    """Return `robust_variance` of the dense rows that `get_sample_ranges` drew `sample` from."""

def find_unique_rows(
    values: Floats, max_count: int, thread_pool: ThreadPool
) -> tuple[Floats, Labels] | None:
    """Return the unique rows and the inverse indices, or None if there are over `max_count`."""

def sum_duplicate_weights(
    inverse_indices: Labels, sample_weight: Floats | None, unique_count: int
) -> Floats:
    """Return the total weight of the copies of each unique row."""

def sort_spatially[Block: RowBlock](rows: Block, depth: int) -> tuple[Block, Labels]:
    """Return dense rows sorted by the leaves of a k-d tree, and the inverse indices."""

def gather_labels(labels: Labels, inverse_indices: Labels, thread_pool: ThreadPool) -> Labels:
    """Return `labels[inverse_indices]`, with no bounds check."""

def is_canonical_csr(indices: NDArray[Any], indptr: NDArray[np.int64], n_features: int) -> bool:
    """Return whether `indptr` is valid and each row's indices are in range and increasing."""

def argsort_csr_indices(indices: NDArray[np.int32], indptr: NDArray[np.int64]) -> Indices:
    """Return the permutation that sorts each short CSR row that has no duplicate indices."""

def normalize_rows(rows: RowBlock, overwrite: bool) -> tuple[Floats, Indices]:
    """Return the values of the rows scaled to norm 1, and the indices of the zero rows."""

def embed_coordinates(coordinates: Floats, thread_pool: ThreadPool) -> Floats:
    """Return unit vectors for (latitude, longitude) in degrees, or raise OutOfRangeError."""

def mark_colors(pixels: NDArray[np.uint8], thread_pool: ThreadPool) -> NDArray[np.uint8]:
    """Return a table of all colors, with 1 for each that occurs in `pixels`."""

def look_up_colors(
    pixels: NDArray[np.uint8], table: NDArray[np.uint8], thread_pool: ThreadPool
) -> NDArray[np.uint8]:
    """Return each pixel's entry in a table of all colors."""

# lloyd

MAX_CANCELLATION_RATIO: Final[int]

class NativeLloyd:
    """The state of one run of Lloyd's algorithm. The constructor assigns the first labels."""

    def __init__(
        self,
        rows: RowBlock,
        centers: Floats,
        spherical: bool = False,
        momentum_iterations: int = 0,
        skip_finalization: bool = False,
        approximate_assignment: bool = False,
    ) -> None: ...
    @property
    def rows(self) -> RowBlock: ...
    @property
    def labels(self) -> Labels: ...
    @property
    def n_clusters(self) -> int: ...
    @property
    def centers(self) -> Floats:
        """A copy of the centers, in the dtype of the rows."""
    @property
    def false_positive_count(self) -> int:
        """The number of exact distances that changed no label, for tests."""
    @property
    def evaluated_tile_count(self) -> int: ...
    @property
    def has_regrouped(self) -> bool:
        """Whether the centers have been regrouped by cluster size, for tests."""
    def assign_labels(self) -> int:
        """Assign the rows to the current centers, and return how many labels changed."""
    def update_centers(self, recompute_sums: bool) -> float:
        """Move the centers to their means, and return the sum of their squared shifts."""
    def relocate_empty_clusters(self) -> bool:
        """Give every empty cluster a row; return False if there are too few distinct rows."""
    def set_centers(self, centers: Floats) -> None:
        """Replace the centers and keep the bounds valid. Call `assign_labels` next."""
    def get_cluster_sums(self, recompute_sums: bool = False) -> tuple[Floats, Floats]:
        """Return each cluster's weighted sum of rows, and its weight."""
    def compute_cluster_costs(self, squared_distances: Floats | None = None) -> Floats:
        """Return `RowBlock.compute_cluster_costs` for the current centers and labels."""
    def rebind_values(self, values: Floats | None) -> None:
        """Read the same dense rows from another array, or release them with None."""

class CenterUpdater:
    """The update step of `NativeLloyd`, with momentum, for sums that are computed elsewhere."""

    def __init__(
        self,
        centers: Floats,
        thread_pool: ThreadPool,
        spherical: bool = False,
        momentum_iterations: int = 0,
    ) -> None: ...
    @property
    def centers(self) -> Floats:
        """A copy of the centers, in their original dtype."""
    def set_centers(self, centers: Floats) -> None:
        """Replace the centers. Those that differ lose their momentum."""
    def update_centers(
        self, totals: Floats, has_changed: NDArray[np.bool_], skip_momentum: bool
    ) -> float:
        """Update from (k, d + 1) sums and weights; return the sum of the squared shifts."""

class _Sentinel(Enum):
    NEEDS_THREAD_POOL = 0

NEEDS_THREAD_POOL: Final = _Sentinel.NEEDS_THREAD_POOL

@overload
def assign_labels_strided(
    X: object, centers: Floats
) -> Labels | Literal[_Sentinel.NEEDS_THREAD_POOL] | None:
    """Label a small array in place; return None if X must first be converted or validated."""

@overload
def assign_labels_strided(X: object, centers: Floats, thread_pool: ThreadPool) -> Labels | None:
    """Label an array of any size in place."""

def accumulate_cluster_sums(rows: RowBlock, labels: Labels, totals: Floats, sign: float) -> None:
    """Add `sign` times each weighted row, and its weight, to the (k, d + 1) `totals`."""

def update_bound_margins(
    labels: Labels, bound_margins: Floats, bound_decrements: Floats
) -> Indices:
    """Subtract each cluster's decrement from its rows' margins; return the active rows."""

def order_by_tiles(centers: RowBlock) -> tuple[int, Indices]:
    """Return the tile width, and an order of float64 `centers` in which each tile is compact."""

# search

class PreparedCenters:
    """A packed copy of the centers, which any number of threads may search."""

    def __init__(
        self,
        rows: RowBlock,
        centers: Floats,
        row_count: int,
        max_row_nnz: int = 0,
        will_assign: bool = True,
    ) -> None: ...
    def can_search(self, rows: RowBlock) -> bool: ...
    def find_nearest(self, rows: RowBlock, nearest_count: int) -> tuple[Floats, Labels]: ...
    def assign_labels(self, rows: RowBlock) -> Labels: ...
    def wrap_rows(self, X: object) -> RowBlock | None: ...

def list_nearby_centers(rows: RowBlock, centers: Floats, count: int) -> Indices | None:
    """Return centers that include the `count` nearest of a few rows, or None for all."""

def scan_nearest_centers(X: object, centers: object, count: int) -> tuple[Floats, Labels] | None:
    """Return the squared distances and indices for a few rows, or None if they need more work."""

# training

MINIBATCH_MAX_FEATURES: Final[int]
MINIBATCH_MAX_CLUSTERS: Final[int]

class SeedingState:
    """The state of greedy k-means++. A call takes up to `max_candidates` row indices."""

    def __init__(self, rows: RowBlock, max_candidates: int, is_exact: bool = True) -> None: ...
    @property
    def min_squared_distances(self) -> Floats:
        """Each row's squared distance from the nearest center so far."""
    @property
    def potential(self) -> float:
        """The weighted sum of `min_squared_distances`."""
    def add_centers(self, indices: Indices) -> None:
        """Add the rows at `indices` as centers."""
    def find_best_candidate(self, indices: Indices) -> int:
        """Return the one of `indices` that reduces the potential most."""

def get_trial_count(n_clusters: int) -> int:
    """Return the number of candidates for each center of greedy k-means++."""

def choose_plusplus_rows(rows: RowBlock, n_clusters: int, seed: int) -> Indices:
    """Return the rows of greedy k-means++: fewer if every row coincides with one of them."""

class _Solution(Protocol):
    centers: Floats
    labels: Labels
    cluster_weights: Floats
    cluster_costs: Floats
    cost: float

def anneal_clusters(
    rows: RowBlock,
    solution: _Solution,
    cycle_budget: float,
    max_no_improvement: int,
    min_gain: float,
    is_global: bool,
    seed: int,
) -> tuple[Floats, Labels, Floats, Floats, float]:
    """Return a search's float64 centers, labels, cluster weights and costs, and the budget left."""

class HartiganState:
    """The state of Hartigan's method, starting from a copy of `labels`."""

    def __init__(
        self, rows: RowBlock, labels: Labels, n_clusters: int, spherical: bool
    ) -> None: ...
    @property
    def labels(self) -> Labels: ...
    @property
    def centers(self) -> Floats:
        """The means, in the dtype of the rows. That of an empty cluster is arbitrary."""
    @property
    def between_cluster_term(self) -> float:
        """A constant of the rows minus the cost."""
    def transfer_rows(self) -> int:
        """Run one pass, and return how many rows changed cluster."""
    def compute_center_distances(self) -> tuple[Floats, Floats]:
        """Return the normalized distances between the centers, and the cluster weights."""

class MiniBatchState:
    """The state of mini-batch k-means on int8 copies of dense rows."""

    def __init__(
        self,
        rows: RowBlock,
        centers: Floats,
        minibatch_count: int,
        spherical: bool,
        rng: np.random.Generator,
        row_tiles: Labels | None = None,
        uses_axes: bool = True,
    ) -> None: ...
    def set_neighbor_tiles(self, neighbor_tiles: Labels) -> None:
        """Set the tiles that the rows of each tile visit in a full search."""
    def estimate_cost(self) -> float:
        """Return the cost of all rows, as estimated from the last mini-batch."""
    @property
    def centers(self) -> Floats:
        """The centers, in float64. They change in place, as do `costs` and `utilities`."""
    @property
    def costs(self) -> Floats:
        """For each center, the cost of its recent rows."""
    @property
    def utilities(self) -> Floats:
        """For each center, the increase in that cost if it were removed."""
    @property
    def quantization_error(self) -> float:
        """The weighted sum of squared distances from the rows to their quantized vectors."""
    def run_step(
        self, minibatch: int, full_search: bool, weight_decay: float, bias_correction: float
    ) -> None:
        """Assign one mini-batch and update the centers."""
    def split_clusters(self, clusters: Indices, reassigned: Indices, new_centers: Floats) -> None:
        """Move the centers `reassigned` to `new_centers`, each to share one of `clusters`."""

def sample_coreset(
    sample_weight: Floats | None,
    labels: Labels,
    squared_distances: Floats,
    cluster_terms: Floats,
    cost_factor: float,
    offsets: Floats,
    thread_pool: ThreadPool,
) -> tuple[Indices, Floats]:
    """Return the indices and weights of a coreset, by systematic sensitivity sampling."""

def compute_prefix_sums(values: Floats) -> Floats:
    """Return 0 followed by the cumulative sums of `values`."""

def split_labels_randomly(
    labels: Labels, n_clusters: int, parents: Indices, uniform: Floats
) -> Labels:
    """Return labels in which cluster `n_clusters + c` has random rows of `parents[c]`."""

def find_ward_merges(
    distances: Floats, cluster_weights: Floats, merge_count: int
) -> tuple[Indices, Floats]:
    """Return the pairs and the costs of the first `merge_count` merges of Ward's method."""

def apply_merges(centers: Floats, cluster_weights: Floats, pairs: Indices) -> tuple[Floats, Floats]:
    """Return the centers and weights that remain after the merges. Overwrites `centers`."""

def compute_merged_labels(n_clusters: int, pairs: Indices) -> Labels:
    """Return each cluster's index among those that remain after the merges."""

def compute_segment_sums(
    values: Floats, weights: Floats, cost: float
) -> tuple[Floats, Floats, Floats]:
    """Return the prefix sums and weights of sorted values, and the cubed density of each gap."""

def find_optimal_breakpoints(prefix_sums: Floats, prefix_weights: Floats, k: int) -> Labels:
    """Return the k + 1 breakpoints of the segments of least cost."""

def compute_segment_means(values: Floats, weights: Floats, breakpoints: Labels) -> Floats:
    """Return the weighted mean between each two breakpoints."""

def update_running_means(
    rows: RowBlock, labels: Labels, means: Floats, cluster_weights: Floats, spherical: bool
) -> None:
    """Add the labeled rows to `means` and `cluster_weights`, in place."""

def restore_means(centers: Floats, means: Floats | None) -> Floats:
    """Return a copy of `means` if they round to `centers`, else `centers` as float64."""

def copy_means_to_centers(
    centers: Floats, means: Floats, previous_weights: Floats, cluster_weights: Floats
) -> Floats:
    """Copy the means of the clusters whose weights changed; return the squared shifts."""

def merge_rms_radii(
    rms_radii: Floats,
    cluster_weights: Floats,
    shifts: Floats,
    batch_rms_radii: Floats,
    batch_weights: Floats,
) -> Floats:
    """Return the root-mean-square radii of the previous rows and a new batch together."""

# serial

def fit_problems(
    problems: list[Floats],
    sample_weights: list[Floats | None],
    plan: Any,
    seeds: NDArray[np.uint64],
    centers: Floats,
    labels: list[Labels],
    thread_pool: ThreadPool,
) -> tuple[NDArray[np.bool], Floats]:
    """Return whether each fit failed, and its inertia, iterations and nonempty cluster count."""

def assign_problems(
    problems: list[Floats], centers: Floats, labels: list[Labels], thread_pool: ThreadPool
) -> NDArray[np.bool]:
    """Write each problem's nearest `centers` to `labels`, and return whether that failed."""

# distances

def compute_euclidean_distances(rows: RowBlock, centers: Floats) -> Floats:
    """Return the (n, k) Euclidean distances, in the dtype of the rows."""

def compute_manhattan_distances(rows: RowBlock, centers: Floats) -> Floats:
    """Return the (n, k) Manhattan distances, in the dtype of the rows and centers."""

def compute_manhattan_costs(rows: RowBlock, centers: Floats, labels: Labels) -> Floats:
    """Return each row's Manhattan distance from its assigned center."""

def assign_manhattan_labels(
    rows: RowBlock, centers: Floats, bound_margins: Floats | None = None
) -> Labels:
    """Return each row's nearest center by Manhattan distance; fill `bound_margins`."""

def reassign_manhattan_labels(
    rows: RowBlock, centers: Floats, bound_decrements: Floats, labels: Labels, bound_margins: Floats
) -> Labels:
    """Return the same from previous labels and margins, and update the margins in place."""

def sum_distances(
    rows: RowBlock,
    row_indices: Indices,
    others: RowBlock,
    manhattan: bool,
    other_sums: Floats | None = None,
) -> Floats:
    """Return, for each of `row_indices`, the sum of its distances from all `others`."""

def reduce_distance_matrix(distances: Floats, labels: Labels, first_row: int) -> Floats:
    """Return each column's intra-cluster sum and its nearest-cluster mean."""

def compute_weighted_medians(columns: Floats, sample_weight: Floats) -> Floats:
    """Return the weighted median of each row of `columns`, which is overwritten."""

def unpack_capsule(capsule: object) -> tuple[str, int] | None:
    """Return the signature and address of a capsule's function; None for other objects."""

def call_compiled_metric(
    address: int, rows: Floats, centers: Floats, labels: Labels | None = None
) -> Floats:
    """Return the distances from each row to every center, or to its assigned center."""

def call_python_metric(
    metric: Callable[[Floats, Floats], float],
    rows: Floats,
    centers: Floats,
    labels: Labels | None = None,
) -> Floats:
    """Return the same for a Python function."""

def assign_clusters(data: Floats, centroids: Floats) -> Labels:
    """Return each row's nearest centroid, by the reference implementation."""

def update_centroids(data: Floats, labels: Labels, centroids: Floats) -> float:
    """Move the centroids to their means in place, and return the largest shift."""

# masked

class MaskedCenters:
    """A copy of `centers`, for one call on dense float `rows` whose last columns may hold codes."""

    def __init__(
        self,
        rows: RowBlock,
        centers: Floats,
        categorical_count: int = 0,
        gamma: float = 0,
        rescales: bool = False,
        offsets: Floats | None = None,
    ) -> None: ...
    def assign_labels(
        self,
        bound_margins: Floats | None = None,
        bound_decrements: Floats | None = None,
        previous_labels: Labels | None = None,
    ) -> Labels:
        """Return each row's center of least cost minus offset, and fill `bound_margins`."""
    def compute_costs(self, labels: Labels) -> Floats:
        """Return each row's cost at the center `labels[row]`."""
    def compute_distances(self) -> Floats:
        """Return the (n, k) square roots of the costs, in float64."""

def compute_masked_totals(
    rows: RowBlock, labels: Labels, n_clusters: int, rescales: bool
) -> Floats:
    """Return, for each cluster, d weighted sums, the d weights that they cover, and its weight."""

def find_empty_rows(rows: RowBlock) -> Indices:
    """Return the indices of the rows that are all NaN. Raise OutOfRangeError for infinity."""

def update_modes(
    rows: RowBlock,
    labels: Labels,
    cardinalities: tuple[int, ...],
    is_outdated: NDArray[np.bool_],
    modes: Floats,
) -> None:
    """Write the outdated clusters' heaviest codes in the last columns; the lowest on a tie."""

# transport

class TransportSolver:
    """Solves assignments under the same feasible size limits, one after another."""

    def __init__(self, min_sizes: Floats, max_sizes: Floats) -> None: ...
    @property
    def prices(self) -> Floats:
        """One for each cluster, and then the sink's. They change in place."""
    @property
    def keys(self) -> Floats:
        """For each pair of nodes, at most the cost of moving a row in the last solution."""
    def predict_prices(self, centers: Floats) -> None:
        """Adapt `prices` to float64 `centers`, which are near those of the last solution."""
    def solve(
        self,
        centers: MaskedCenters,
        sample_weight: Floats | None,
        labels: Labels,
        margins: Floats,
        thresholds: Floats,
        tolerance: float,
    ) -> tuple[Indices, Floats] | None:
        """Change the labels, margins and prices; return any split rows and their weights."""
