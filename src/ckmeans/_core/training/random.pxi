# Random numbers without the GIL: SplitMix64 (Steele, Lea and Flood 2014).


cdef inline double draw_uniform(RandomStream* random) noexcept nogil:
    """Return a number in [0, 1)."""
    random.state += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (random.state ^ (random.state >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return ldexp(<double>((bits ^ (bits >> 31)) >> 11), -53)


cdef inline double get_sampling_weight(
    const Dataset* data, const double* factors, Py_ssize_t i
) noexcept nogil:
    return get_weight(data, i) * factors[i] if factors else get_weight(data, i)


cdef double draw_rows(
    RandomStream* random, const Dataset* data, const double* factors, Py_ssize_t count,
    Py_ssize_t* out,
) noexcept nogil:
    """Draw a stratified sample with replacement, in ascending order, by weight times `factors`.

    `factors` may be NULL for ones. Returns the sum of those products over all rows.
    """
    cdef Py_ssize_t p, i, next_row = 0, row = 0
    cdef bint is_uniform = factors == NULL and data.sample_weight == NULL
    cdef double target, cumulative = 0, total = data.n if is_uniform else 0
    for i in range(0 if is_uniform else data.n):
        total += get_sampling_weight(data, factors, i)
    for p in range(count):
        target = (p + draw_uniform(random)) * (total / count)
        if is_uniform:
            row = min(<Py_ssize_t>target, data.n - 1)
        while not is_uniform and cumulative <= target and next_row < data.n:
            if get_sampling_weight(data, factors, next_row) > 0:
                row = next_row
                cumulative += get_sampling_weight(data, factors, row)
            next_row += 1
        out[p] = row
    return total
