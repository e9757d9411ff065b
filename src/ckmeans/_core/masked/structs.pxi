# The arguments of the kernels for masked costs. Part of engine.pxd.
#
# The masked cost of a row at a center is the sum of the squared differences in the numeric columns,
# plus `gamma` for each categorical column that differs. A cell that is NaN adds nothing.

cdef enum:
    COST_PADDING = 32  # arrays of float64 costs are padded to a multiple of it: four widest vectors

cdef struct MaskedJob:
    Dataset data  # dense floats. Its normalization is that of `centers32`.
    Py_ssize_t k, padded_k
    Py_ssize_t numeric_count  # the columns after these hold integer codes, below 2^24
    double gamma
    bint allows_missing  # else NaN is out of range
    bint rescales  # a cost is multiplied by d / (the number of columns that it covers)
    double* columns  # the centers, transposed: d x padded_k
    const double* offsets  # a row minimizes its cost minus the center's offset; NULL for zeros

    # The float32 filter. Both arrays are padded to a multiple of four centers.
    float* centers32  # normalized; NULL to disable the filter
    float* penalties  # the largest offset minus each offset, normalized; infinite for padding

    int32_t* labels
    # At most the gap from the best center to the next: in costs if there are `offsets`, else in the
    # square roots of costs that are not rescaled. NULL if it is not requested.
    double* bound_margins
    const double* bound_decrements  # by label, the margins' decrease; NULL to label every row
    double* distances  # n x k
    bint out_of_range
