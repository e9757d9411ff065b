# Pixels of one to three bytes, as indices into a table that has a byte for every color.


cdef inline size_t get_color_index(const uint8_t* pixel, Py_ssize_t channel_count) noexcept nogil:
    """Return the channels as a little-endian number."""
    if channel_count == 3:
        return pixel[0] | pixel[1] << 8 | pixel[2] << 16
    return pixel[0] | pixel[1] << 8 if channel_count == 2 else pixel[0]


cdef Py_ssize_t count_colors(Py_ssize_t channel_count) except -1:
    if not 1 <= channel_count <= 3:
        raise ValueError(f"pixels must have 1 to 3 channels, not {channel_count}.")
    return 1 << 8 * channel_count


def mark_colors(const uint8_t[:, ::1] pixels not None, thread_pool):
    """Return a table of all colors, with 1 for each that occurs in `pixels`."""
    cdef uint8_t[::1] table = np.zeros(count_colors(pixels.shape[1]), np.uint8)

    def mark_block(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t i, channel_count = pixels.shape[1]
        cdef const uint8_t* values = &pixels[0, 0]
        cdef uint8_t* entries = &table[0]
        cdef uint8_t* entry
        with nogil:
            for i in range(start, stop):
                entry = entries + get_color_index(values + i * channel_count, channel_count)
                if not entry[0]:  # threads only ever write 1, and rarely, so they share the table
                    entry[0] = 1

    run_in_blocks(thread_pool, pixels.shape[0], tuning.PIXEL_CYCLES, mark_block)
    return table.base


def look_up_colors(
    const uint8_t[:, ::1] pixels not None, const uint8_t[::1] table not None, thread_pool
):
    """Return each pixel's entry in a table of all colors."""
    check_length("table", table.shape[0], count_colors(pixels.shape[1]))
    cdef uint8_t[::1] result = np.empty(pixels.shape[0], np.uint8)

    def look_up_block(Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t i, channel_count = pixels.shape[1]
        cdef const uint8_t* values = &pixels[0, 0]
        cdef const uint8_t* entries = &table[0]
        cdef uint8_t* out = &result[0]
        with nogil:
            for i in range(start, stop):
                out[i] = entries[get_color_index(values + i * channel_count, channel_count)]

    run_in_blocks(thread_pool, pixels.shape[0], tuning.PIXEL_CYCLES, look_up_block)
    return result.base
