# Distance bounds, and the lists of active rows: those whose bounds do not prove their label.
#
# Bounds are normalized float32 distances, rounded outward: upper bounds up and lower bounds down.
# Their margins also cover the rounding errors of the reference implementation, so that
# `upper < lower` proves its choice.


cdef inline float to_upper_bound(const Dataset* data, double squared) noexcept nogil:
    """Convert an exact squared distance, in the data's units, to an upper bound."""
    return sqrtf(<float>(squared * data.scale * data.scale)) * ROUND_UP + UNDERFLOW_MARGIN


cdef inline float to_lower_bound(const Dataset* data, double squared) noexcept nogil:
    """Convert an exact squared distance, in the data's units, to a finite lower bound."""
    squared = min(squared * data.scale * data.scale, <double>MAX_CENTER_NORM * MAX_CENTER_NORM)
    return sqrtf(<float>squared) * ROUND_DOWN - UNDERFLOW_MARGIN


cdef inline uint64_t mask_low_bits(Py_ssize_t count) noexcept nogil:
    return ~(<uint64_t>0) if count >= 64 else (<uint64_t>1 << count) - 1


cdef inline void pad_row_list(int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Repeat the last row index, so that kernels may read whole tiles of rows."""
    cdef Py_ssize_t p
    cdef int32_t last = rows[count - 1] if count else 0
    for p in range(TILE):
        rows[count + p] = last


cdef inline Py_ssize_t list_all_rows(Py_ssize_t count, int32_t* rows) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(count):
        rows[r] = <int32_t>r
    pad_row_list(rows, count)
    return count


cdef inline uint64_t mask_active_rows(
    const float* upper, const float* lower, Py_ssize_t count
) noexcept nogil:
    """Return a bit for each row of a batch where `upper < lower` fails, as it does on a tie."""
    cdef uint64_t pruned = 0
    cdef Py_ssize_t r
    for r from 0 <= r < BATCH_ROWS by LANES:
        pruned |= <uint64_t>vf_less(vf_load(upper + r), vf_load(lower + r)) << r
    return ~pruned & mask_low_bits(count)


cdef inline Py_ssize_t list_active_rows(
    const float* upper, const float* lower, Py_ssize_t count, int32_t* rows
) noexcept nogil:
    """List in `rows` those where `upper < lower` fails, and return their count."""
    cdef Py_ssize_t base, active_count = 0
    for base from 0 <= base < count by BATCH_ROWS:
        active_count = append_bit_indices(
            mask_active_rows(upper + base, lower + base, count - base), base, rows, active_count
        )
    pad_row_list(rows, active_count)
    return active_count


cdef inline Py_ssize_t set_label(
    Assignment* assignment, Py_ssize_t start, int32_t r, int32_t label, Py_ssize_t change_count,
    Workspace* workspace,
) noexcept nogil:
    """Label row `start + r`, record any change, and return the task's new `change_count`."""
    cdef int32_t previous_label = assignment.labels[start + r]
    assignment.labels[start + r] = label
    workspace.changes[change_count] = LabelChange(r, previous_label)
    return change_count + (label != previous_label)
