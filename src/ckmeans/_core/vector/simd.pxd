# The SIMD operations of simd.h. The prefix gives the vector type: vf holds float32 lanes, vd
# float64 lanes and vi int32 lanes.

from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        LANES  # in a vf or a vi
        DOUBLE_LANES  # in a vd
        TILE  # 2 * LANES: the points in a tile, which stores two vectors for each column
        BATCH_VECTORS  # the vectors that hold one value for each row of a batch

    ctypedef struct vf:
        pass
    ctypedef struct vd:
        pass
    ctypedef struct vi:
        pass

    vf vf_load(const float* p)
    vf vf_load_first(const float* p, Py_ssize_t n)  # reads 0 <= n <= LANES values; the rest are 0
    vf vf_load_subvector(const float* p, Py_ssize_t n)  # the same, but faster; n is 4, 8 or LANES
    void vf_load_columns(const float* p, Py_ssize_t stride, vf* out)  # 4 columns of LANES rows
    vf vf_load_float16(const void* p)  # LANES values, converted exactly; as are the next three
    vf vf_load_bfloat16(const void* p)
    vf vf_load_int8(const void* p)
    vf vf_load_uint8(const void* p)
    vf vf_gather(const float* p, const int32_t* index)
    # A gather that is faster for a small table. It may read TILE values, whatever `size` is.
    vf vf_lookup(const float* table, Py_ssize_t size, const int32_t* index)
    void vf_store(float* p, vf a)
    vf vf_set(float x)  # x in every lane
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_div(vf a, vf b)
    vf vf_fma(vf a, vf b, vf c)  # a * b + c, rounded once or twice
    vf vf_min(vf a, vf b)  # with NaN, minima and maxima differ between instruction sets
    vf vf_max(vf a, vf b)
    vf vf_min_nonnegative(vf a, vf b)  # faster, but requires a >= 0 and b >= 0
    vf vf_max_nonnegative(vf a, vf b)
    vf vf_abs(vf a)
    vf vf_sqrt(vf a)
    vf vf_narrow(vd low, vd high)  # both converted to float32, and concatenated
    vf vf_from_ints(vi a)
    vf vf_select_equal(vi a, vi b, vf if_true, vf if_false)
    vf vf_select_less(vf a, vf b, vf if_true, vf if_false)
    uint32_t vf_less(vf a, vf b)  # a mask with a bit for each lane; clear for NaN

    # Horizontal reductions. The `store` forms reduce a[0] to a[3] into p[0] to p[3].
    float vf_reduce_min(vf a)
    float vf_reduce_max(vf a)
    float vf_reduce_add(vf a)
    void vf_store_minima(float* p, const vf* a)
    void vf_store_maxima(float* p, const vf* a)
    void vf_store_sums(float* p, const vf* a)

    vd vd_load(const double* p)
    vd vd_load_first(const double* p, Py_ssize_t n)
    vd vd_load_floats(const float* p)
    void vd_store(double* p, vd a)
    vd vd_set(double x)
    vd vd_add(vd a, vd b)
    vd vd_sub(vd a, vd b)
    vd vd_mul(vd a, vd b)
    vd vd_fma(vd a, vd b, vd c)
    vd vd_min(vd a, vd b)
    vd vd_abs(vd a)
    vd vd_sqrt(vd a)
    vd vd_select_less(vd a, vd b, vd if_true, vd if_false)
    uint32_t vd_less(vd a, vd b)
    double vd_reduce_add(vd a)  # adds the second half to the first, until one lane is left

    vi vi_load(const void* p)
    void vi_store(void* p, vi a)
    void vi_store_bytes(void* p, vi a)  # the low byte of each lane
    vi vi_load_bytes(const void* p)  # of a quantized row, one to a lane
    vi vi_set(int32_t x)
    vi vi_add(vi a, vi b)
    vi vi_round(vf a)
    vi vi_select_less(vf a, vf b, vi if_true, vi if_false)  # requires a >= 0 and b >= 0

    void keep_in_register(void* vector)  # a hint for a loaded vector that is used several times

    # Append base + the index of each set bit to the `count` entries of `out`, and return the new
    # count. It may write LANES values past the end.
    Py_ssize_t append_bit_indices(uint64_t bits, Py_ssize_t base, int32_t* out, Py_ssize_t count)

    # Dot products of int8 vectors, four values to a lane. A quantized center's values lie within
    # +-QUANTIZED_MAX, and a row's are the same plus ROW_ZERO_POINT. An accumulator lane may be two
    # wrapping 16-bit halves, one for columns 0 and 1 of every four and one for 2 and 3. It is
    # correct when widened if it covers at most DOT_SPAN columns, and no half of either operand had
    # a norm above DOT_MAX_NORM before rounding: by Cauchy-Schwarz its true value is then at most
    # (178 + sqrt(32) / 2)^2 < 2^15.
    enum:
        HAS_DOT_EXTENSION  # whether one instruction adds four products: VNNI, or Arm's DotProd
        HAS_FAST_DOT  # whether int8 products are faster than float32 ones
        INT8_KERNEL_ROWS  # the number of rows whose accumulators fit in registers
        QUANTIZED_MAX
        ROW_ZERO_POINT
        DOT_SPAN
    const float DOT_MAX_NORM
    vi dot_add(vi sum, vi row, vi center)
    vi dot_negate(vi sum)
    vi dot_widen(vi sum)  # an accumulator as int32 lanes
