# The arguments of the all-pairs distance kernels. Part of engine.pxd.

# Euclidean distances from rows to packed points.
cdef struct PairwiseJob:
    Dataset* data
    Centers points
    char* packed  # NULL to compute every distance in float64
    bint uses_products  # else differences. Only sparse and float64 rows can.
    bint out_of_range


cdef inline Py_ssize_t get_first_tile_point(
    Py_ssize_t tile, Py_ssize_t tile_width, Py_ssize_t k
) noexcept nogil:
    """The last tile of a `PairwiseJob` overlaps the previous one, so that it is full."""
    return max(0, min(tile * tile_width, k - tile_width))


# Manhattan distances from dense rows to centers. An output that is not requested is NULL.
cdef struct ManhattanJob:
    const Dataset* data
    Py_ssize_t k
    const double* centers
    const float* centers32  # for the float32 filter; NULL to disable it
    const double* origin  # that filter subtracts it from rows and centers; NULL if both are float32
    void* tile
    int32_t* labels
    double* bound_margins  # <= the distance to the second nearest center minus that to the nearest
    const double* bound_decrements  # by label, the margins' decrease; NULL to label every row
    void* distances  # n x k, in the rows' type
    bint out_of_range

# For each selected row, the sum of its distances from all `others`, which have the same type.
cdef struct DistanceSumsJob:
    const Dataset* data
    const Dataset* others
    Operation operation  # SQUARED_DIFFERENCE stands for the Euclidean distance
    void* tile
    double* other_sums  # receives the same distances, summed for each of `others`; or NULL

    # A sparse tile has only the columns that its rows use. It and `slots` start and end as zeros.
    # A dense one lists its columns in `slots`, and describes those dropped in `shared_values`.
    int32_t* slots  # for each column, its index in the tile plus one
    int32_t* shared_slots  # buffers for the entries that one of `others` has in those columns
    void* shared_values
    const double* other_norms  # of `others`
