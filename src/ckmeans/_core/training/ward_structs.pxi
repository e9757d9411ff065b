# The argument of the kernel of Ward's method. Part of engine.pxd.

# Clusters to merge. Their distances and weights are scaled so that every cost fits float32.
cdef struct WardJob:
    const double* distances
    double scale
    Py_ssize_t k, padded_k
    float* cluster_weights
    float* cost_matrix  # the cost of merging each pair
    float* lower_bounds  # <= the minimum of each row of `cost_matrix`
    Py_ssize_t merge_count  # how many merges to find
    Py_ssize_t* merged_pairs
    double* merge_costs
