# The argument of the kernels of the annealing search. Part of engine.pxd.

cdef enum:
    NOISE_PERIOD = 509  # a prime, so that consecutive passes give a row different noise

# A clustering of the rows of an `AnnealingJob`.
cdef struct Partition:
    Py_ssize_t k
    int32_t* labels
    float* centers  # the means, `padded_d` values each
    double* weights
    double cost

# A few thousand rows, copied as float32 with a typical distance of 1 and a mean weight of 1.
cdef struct AnnealingJob:
    Py_ssize_t n, d, padded_d
    float* rows  # `padded_d` values each
    float* tiles  # the same rows, column-major within a tile
    float* row_weights
    bint is_weighted
    Partition current
    float* cluster_weights  # those of `current`, rounded
    float* join_factors  # weight / (weight + 1)
    float* squared_distances  # of each row from its center, when it was last evaluated
    float* noise  # NOISE_PERIOD numbers in [0, 1), and a tile more
    Py_ssize_t noise_offset
    Py_ssize_t attempt_count  # calls of `move_row`
