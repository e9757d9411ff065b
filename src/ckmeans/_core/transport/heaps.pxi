# Growable arrays of rows with keys, and the operations that keep one a binary min-heap.

cdef struct KeyedRow:
    double key
    Py_ssize_t row

cdef struct RowList:
    KeyedRow* entries
    Py_ssize_t size, capacity


cdef bint reserve_rows(RowList* rows, Py_ssize_t capacity) noexcept nogil:
    """Set the capacity, which must be positive. Return False if memory is exhausted."""
    cdef void* entries = realloc(rows.entries, capacity * sizeof(KeyedRow))
    if entries:
        rows.entries, rows.capacity = <KeyedRow*>entries, capacity
    return entries != NULL


cdef inline bint append_row(RowList* rows, KeyedRow entry) noexcept nogil:
    if rows.size == rows.capacity and not reserve_rows(rows, rows.size * 5 // 4 + 16):
        return False
    rows.entries[rows.size] = entry
    rows.size += 1
    return True


cdef KeyedRow pop_heap(RowList* heap) noexcept nogil:
    cdef KeyedRow* entries = heap.entries
    cdef KeyedRow top = entries[0]
    cdef Py_ssize_t child = 1, parent = 0, size = heap.size - 1
    while child < size:
        child += (child + 1 < size) & (entries[child + 1].key < entries[child].key)
        if not entries[child].key < entries[size].key:
            break
        entries[parent] = entries[child]
        parent, child = child, 2 * child + 1
    entries[parent], heap.size = entries[size], size
    return top


cdef void push_bounded_heap(RowList* heap, KeyedRow entry, double* limit) noexcept nogil:
    """Add `entry`. A full heap first drops its larger half, and lowers `limit` to their least."""
    cdef KeyedRow* entries = heap.entries
    cdef Py_ssize_t p, size = heap.size
    if size == heap.capacity:
        for p in range(size // 2):  # as in heapsort, they collect at the end in descending order
            entries[size - 1 - p] = pop_heap(heap)
        limit[0] = min(limit[0], entries[0].key)
        for p in range(size // 2):
            entries[p] = entries[size - 1 - p]
        size //= 2
    p, heap.size = size, size + 1
    while p and entry.key < entries[(p - 1) // 2].key:
        entries[p] = entries[(p - 1) // 2]
        p = (p - 1) // 2
    entries[p] = entry
