# The SIMD kernels and their dispatch table. Each .pyx stub in this directory includes this file,
# and is compiled for one instruction set. The included files share one namespace.
#
# Terms used throughout, for n rows, d columns and k centers:
#   tile        TILE points stored column-major, so that each column is two vectors ("halves")
#   slot        the position of a center among the tiles: tile * TILE + lane
#   block       the rows of one task
#   batch       up to BATCH_ROWS rows of a block, so that a mask of them fits 64 bits
#   normalized  in the coordinates (x - data.origin) * data.scale
#   filter      low-precision distances with error bounds, which prune centers that cannot be the
#               nearest; float64 decides among the rest (filter-and-refine)
#   reference   the scalar float64 implementation in plain.pxd, which defines every label
#
# Cython needs a literal step in a nogil `range`, so other steps use `for i from a <= i < b by c`.

from importlib import import_module

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cython cimport floating
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, NAN, fabs, fabsf, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from ckmeans._core.engine cimport *
from ckmeans._core.plain cimport coordinate, squared_distance
from ckmeans._core.system.cpu cimport count_trailing_zeros, prefetch
from ckmeans._core.tuning cimport MAX_CANCELLATION_RATIO, MOMENTUM, OVERRELAXATION
from ckmeans._core.vector.simd cimport *

# Building blocks
include "tuning.pxi"
include "widening.pxi"
include "exact_distances.pxi"
include "bounds.pxi"
include "microkernels.pxi"
include "normalization.pxi"
include "projection.pxi"
include "quantization.pxi"
include "packing.pxi"

# Lloyd's algorithm
include "nearest_two.pxi"
include "hamerly.pxi"
include "tile_distances.pxi"
include "tile_minima.pxi"
include "refinement.pxi"
include "projected_bounds.pxi"
include "yinyang_first_pass.pxi"
include "yinyang.pxi"
include "assignment.pxi"
include "cluster_sums.pxi"

# Searches among fixed centers
include "scan.pxi"
include "nearest_centers.pxi"

# Initialization and other optimizers
include "kmeans_plusplus.pxi"
include "minibatch.pxi"
include "hartigan.pxi"
include "ward.pxi"
include "annealing.pxi"

# All-pairs distances
include "pairwise.pxi"
include "manhattan.pxi"
include "distance_sums.pxi"

# Missing cells, categories and size limits
include "masked_costs.pxi"
include "masked_assignment.pxi"
include "shortest_paths.pxi"

cdef KernelTable kernels


cdef void set_int8_kernels() noexcept:
    """Set all that depends on the int8 dot product. Other kernels call these through the table."""
    kernels.has_fast_int8_dot = HAS_FAST_DOT
    kernels.has_coarse_quantization = DOT_SPAN < <int>MAX_INT8_FEATURES
    kernels.get_int8_tile_bytes = get_int8_tile_bytes
    kernels.pack_int8_centers = pack_int8_centers
    kernels.quantize_int8_rows = quantize_int8_rows
    kernels.run_int8_tile_job = run_int8_tile_job
    kernels.compute_int8_minima = compute_int8_minima
    kernels.quantize_minibatches = quantize_minibatches
    kernels.assign_minibatch = assign_minibatch
    kernels.update_minibatch_center = update_minibatch_center
    kernels.pack_minibatch_tile = pack_minibatch_tile


cdef void set_float_kernels() noexcept:
    kernels.tile_width = TILE
    kernels.widen_values = widen_values
    kernels.compute_row_distance = compute_row_distance
    kernels.compute_point_distance = compute_point_distance
    kernels.compute_cluster_costs = compute_cluster_costs
    kernels.compute_center_norm = compute_center_norm
    kernels.normalize_row = normalize_row
    kernels.multiply_by_tile = multiply_by_tile
    kernels.project_tile = project_tile
    kernels.pack_tile = pack_tile
    kernels.assign_block = assign_block
    kernels.scan_centers = scan_centers
    kernels.search_block_centers = search_block_centers
    kernels.add_row = add_row
    kernels.sum_by_cluster = sum_by_cluster
    kernels.update_center = update_center
    kernels.move_center = move_center
    kernels.transpose_rows = transpose_rows
    kernels.evaluate_candidates = evaluate_candidates
    kernels.compute_hartigan_sums = compute_hartigan_sums
    kernels.transfer_rows = transfer_rows
    kernels.apply_transfers = apply_transfers
    kernels.accumulate_gram_matrix = accumulate_gram_matrix
    kernels.find_ward_merges = find_ward_merges
    kernels.set_cluster_weight = set_cluster_weight
    kernels.move_row = move_row
    kernels.run_annealing_pass = run_annealing_pass
    kernels.evaluate_partition = evaluate_partition
    kernels.compute_partition_distances = compute_partition_distances
    kernels.compute_pairwise_distances = compute_pairwise_distances
    kernels.compute_manhattan_distances = compute_manhattan_distances
    kernels.sum_distances = sum_distances
    kernels.assign_masked_rows = assign_masked_rows
    kernels.compute_masked_distances = compute_masked_distances
    kernels.compute_center_costs = compute_center_costs
    kernels.sum_masked_rows = sum_masked_rows
    kernels.scan_keys = scan_keys
    kernels.relax_edges = relax_edges


# A `_dot` stub inherits the float kernels from the stub without the extension. The condition is a
# constant, so they are not compiled again.
if HAS_DOT_EXTENSION:
    base_table = import_module(__name__.removesuffix("_dot")).table
    kernels = (<KernelTable*>PyCapsule_GetPointer(base_table, "ckmeans.kernels"))[0]
else:
    set_float_kernels()
set_int8_kernels()
table = PyCapsule_New(&kernels, "ckmeans.kernels", NULL)
