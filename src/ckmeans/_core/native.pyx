"""The drivers of the core: they plan the work, own its memory and threads, and call the kernels.

The files included below share this namespace and its imports. They form one extension module
because each further module adds seconds to the build. Python code imports their public names from
the subpackages, and native.pyi lists them.
"""

import mmap
import os
from collections import deque
from importlib import import_module

import numpy as np

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_CheckExact, PyCapsule_GetName, PyCapsule_GetPointer
from cython cimport floating
from libc.float cimport DBL_MAX, FLT_MAX, FLT_MIN
from libc.math cimport (
    INFINITY,
    M_PI,
    cos,
    fabs,
    frexp,
    isfinite,
    ldexp,
    log,
    nextafter,
    pow,
    sin,
    sqrt,
)
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort, realloc
from libc.string cimport memcpy, memmove, memset

from ckmeans._core cimport plain, tuning
from ckmeans._core.engine cimport *
from ckmeans._core.system.arena cimport *
from ckmeans._core.system.cpu cimport *

include "system/dispatch.pxi"
include "system/thread_pool.pxi"

include "data/arrays.pxi"
include "data/conversion.pxi"
include "data/normalization.pxi"
include "data/principal_axes.pxi"
include "data/row_block.pxi"
include "data/color_table.pxi"
include "data/csr.pxi"
include "data/deduplication.pxi"
include "data/spatial_sort.pxi"
include "data/unit_vectors.pxi"

include "lloyd/distance_filter.pxi"
include "lloyd/center_groups.pxi"
include "lloyd/projection.pxi"
include "lloyd/assignment.pxi"
include "lloyd/strided_assignment.pxi"
include "lloyd/lloyd_steps.pxi"
include "lloyd/relocation.pxi"
include "lloyd/lloyd_state.pxi"
include "lloyd/center_updater.pxi"
include "lloyd/out_of_core.pxi"
include "lloyd/reference.pxi"

include "search/scan.pxi"
include "search/packed_index.pxi"
include "search/prepared_centers.pxi"

include "training/random.pxi"
include "training/kmeans_plusplus.pxi"
include "training/sampling.pxi"
include "training/hartigan.pxi"
include "training/ward.pxi"
include "training/annealing.pxi"
include "training/optimal_1d.pxi"
include "training/minibatch.pxi"
include "training/online.pxi"

include "serial/stages.pxi"
include "serial/fit.pxi"
include "serial/batch.pxi"

include "distances/pairwise.pxi"
include "distances/manhattan.pxi"
include "distances/distance_sums.pxi"
include "distances/medians.pxi"
include "distances/callbacks.pxi"

include "masked/centers.pxi"
include "masked/updates.pxi"

include "transport/heaps.pxi"
include "transport/edges.pxi"
include "transport/flows.pxi"
include "transport/prediction.pxi"
include "transport/solver.pxi"
