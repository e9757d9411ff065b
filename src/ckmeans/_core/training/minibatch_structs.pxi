# The argument of the mini-batch kernels. Part of engine.pxd.

cdef enum:
    MAX_PREFETCH_ROWS = 16  # the furthest that a kernel prefetches ahead
    CANDIDATE_COUNT = 16  # the centers in each row's candidate list

# A center's coefficients in an approximate squared distance, which is
# (dot product - offset) * scale * row's scale + squared_norm + shrinkage * row's squared norm,
# plus the product of the two points' coordinates if there are leading axes.
cdef struct DistanceTerms:
    float scale, squared_norm, shrinkage, offset
    float coordinates[COORDINATE_COUNT]

# All that a center update needs of a row except its quantized vector, within one cache line.
cdef struct RowAssignment:
    float weight, quantization_scale
    float best, second  # approximate squared distances

# Rows split into mini-batches, each a stratified sample, and the centers that they update.
cdef struct MiniBatchJob:
    DistanceFilter filter  # YINYANG_INT8; each center is in the slot of its own index
    Py_ssize_t minibatch_count, minibatch_rows
    # Each position of a mini-batch is filled from `minibatch_count` consecutive rows, round-robin.
    # For each position, this is the mini-batch that gets the first of them.
    const Py_ssize_t* rotations
    QuantizedVectors quantized  # ordered by mini-batch, as are the next two
    float* sample_weight
    uint16_t* candidate_lists  # entry p of a row stands for center CANDIDATE_COUNT * entry + p
    char* quantized_centers  # row-major, padded with zeros to `center_bytes`
    Py_ssize_t center_bytes
    DistanceTerms* terms
    double* cluster_weights
    double* center_variances  # of each center, as a fraction of the variance of its rows
    double bias_correction  # the fraction of that variance that the distances are corrected for
    double* costs
    double* utilities  # for each center, the increase in cost if it were removed
    bint spherical

    # With many centers a full search visits only some tiles, and these are not NULL.
    const Py_ssize_t* row_order  # the rows, sorted by `row_tiles`
    const int32_t* row_tiles  # for each row, a tile whose centers are near it
    int32_t* home_tiles  # the same, ordered by mini-batch
    const int32_t* neighbor_tiles  # for each tile, those that its rows visit
    Py_ssize_t neighbor_count

    # The current mini-batch.
    Py_ssize_t start
    bint full_search  # over all centers; else over each row's candidate list
    bint keeps_candidates  # a full search of some tiles adds to the lists
    int32_t* labels
    RowAssignment* row_assignments
    int32_t* members  # its rows by label: those of center j are at member_indptr[j] to [j + 1]
    int32_t* member_indptr
