# The caller owns scratch memory, as one buffer. An `allocate_*` function runs twice: on an arena
# whose `base` is NULL, to compute the size, and again on the buffer, to set the pointers.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free, malloc

from ckmeans._core.tuning cimport HUGE_PAGE_MIN_BYTES


cdef struct Arena:
    char* base
    Py_ssize_t size


cdef inline void* arena_allocate(
    Arena* arena, Py_ssize_t count, Py_ssize_t item_size
) noexcept nogil:
    """Reserve `count` items, aligned to a cache line. Returns NULL during the sizing pass."""
    cdef size_t start = (<size_t>arena.base + arena.size + 63) & ~<size_t>63
    arena.size += ((count * item_size + 63) & ~63)
    return <void*>start if arena.base else NULL


cdef inline Py_ssize_t get_arena_bytes(const Arena* arena) noexcept nogil:
    return arena.size + 64  # the buffer itself may not be aligned to a cache line


cdef inline bint allocate_arena_buffer(Arena* arena) noexcept nogil:
    """Give `arena` its buffer after the sizing pass, without the GIL. The caller frees it."""
    arena.base = <char*>malloc(get_arena_bytes(arena))
    arena.size = 0
    return arena.base != NULL


# Allocations that are freed together. After one fails, all later ones do, so checking the last is
# enough. Each starts with the address of the previous one.
cdef struct Buffers:
    void** last
    bint has_failed


cdef inline void* push_array(
    Buffers* buffers, Py_ssize_t count, Py_ssize_t item_size
) noexcept nogil:
    cdef void** block = NULL if buffers.has_failed else <void**>malloc(16 + count * item_size)
    if block == NULL:
        buffers.has_failed = True
        return NULL
    block[0], buffers.last = buffers.last, block
    return <char*>block + 16


cdef inline bint push_arena(Buffers* buffers, Arena* arena) noexcept nogil:
    """Give `arena` its buffer after the sizing pass."""
    arena.base, arena.size = <char*>push_array(buffers, get_arena_bytes(arena), 1), 0
    return arena.base != NULL


cdef inline void free_buffers(Buffers* buffers) noexcept nogil:
    cdef void** block
    while buffers.last:
        block, buffers.last = buffers.last, <void**>buffers.last[0]
        free(block)


cdef inline object create_arena_buffer(Arena* arena):
    """Give `arena` its buffer after the sizing pass. The buffer lives as long as the result."""
    cdef Py_buffer view
    if get_arena_bytes(arena) < HUGE_PAGE_MIN_BYTES:
        owner = PyBytes_FromStringAndSize(NULL, get_arena_bytes(arena))
    else:
        import numpy  # it requests huge pages, which fault in much faster
        owner = numpy.empty(get_arena_bytes(arena), "u1")
    PyObject_GetBuffer(owner, &view, PyBUF_SIMPLE)
    arena.base, arena.size = <char*>view.buf, 0
    PyBuffer_Release(&view)
    return owner
