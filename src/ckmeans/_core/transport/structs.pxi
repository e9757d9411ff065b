# The state of Dijkstra's algorithm on a complete graph. Part of engine.pxd.

cdef struct PathSearch:
    Py_ssize_t padded_count  # the length of each array, a multiple of COST_PADDING
    double* entry_costs  # added to each edge into a node; infinite once it has been scanned
    double* distances  # infinite for a node that has been scanned, or not yet reached
    double* predecessors  # node indices, as floats so that they share the lanes of `distances`
