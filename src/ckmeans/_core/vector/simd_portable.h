/* The operations of simd.h for any processor: short loops that the compiler may auto-vectorize. */

#define LANES 4

/* The vector extension of GCC and Clang compiles much faster than loops over arrays. */
#ifdef __GNUC__
#define DEFINE_VECTOR(V, T)                                                                    \
    typedef T V##_lane;                                                                        \
    typedef struct { T v __attribute__((vector_size(16))); } V;
#define COMBINE_LANES(V, op) { return (V){a.v op b.v}; }
#else
#define DEFINE_VECTOR(V, T)                                                                    \
    typedef T V##_lane;                                                                        \
    typedef struct { T v[16 / sizeof(T)]; } V;
#define COMBINE_LANES(V, op) MAP_LANES(V, a.v[i] op b.v[i])
#endif
DEFINE_VECTOR(vf, float)
DEFINE_VECTOR(vd, double)
DEFINE_VECTOR(vi, int32_t)

/* A function body that returns the vector whose lane i is `value`. */
#define MAP_LANES(V, value)                                                                    \
    {                                                                                          \
        V##_lane lanes[sizeof(V) / sizeof(V##_lane)];                                          \
        V r;                                                                                   \
        for (int i = 0; i < (int)(sizeof lanes / sizeof lanes[0]); i++) lanes[i] = (value);    \
        memcpy(&r, lanes, sizeof r);                                                           \
        return r;                                                                              \
    }

#define DEFINE_ARITHMETIC(V, T, absolute, root)                                                \
    SIMD_OP V V##_load(const T *p) { V a; memcpy(&a, p, sizeof a); return a; }                 \
    SIMD_OP V V##_load_first(const T *p, ptrdiff_t n) MAP_LANES(V, i < n ? p[i] : 0)           \
    SIMD_OP void V##_store(T *p, V a) { memcpy(p, &a, sizeof a); }                             \
    SIMD_OP V V##_add(V a, V b) COMBINE_LANES(V, +)                                            \
    SIMD_OP V V##_sub(V a, V b) COMBINE_LANES(V, -)                                            \
    SIMD_OP V V##_mul(V a, V b) COMBINE_LANES(V, *)                                            \
    SIMD_OP V V##_fma(V a, V b, V c) { return V##_add(V##_mul(a, b), c); }                     \
    SIMD_OP V V##_abs(V a) MAP_LANES(V, absolute(a.v[i]))                                      \
    SIMD_OP V V##_sqrt(V a) MAP_LANES(V, root(a.v[i]))                                         \
    SIMD_OP uint32_t V##_less(V a, V b) {                                                      \
        uint32_t bits = 0;                                                                     \
        for (int i = 0; i < (int)(sizeof a / sizeof(T)); i++)                                  \
            bits |= (uint32_t)(a.v[i] < b.v[i]) << i;                                          \
        return bits;                                                                           \
    }
DEFINE_ARITHMETIC(vf, float, fabsf, sqrtf)
DEFINE_ARITHMETIC(vd, double, fabs, sqrt)

SIMD_OP vf vf_set(float x) { return (vf){{x, x, x, x}}; }
SIMD_OP vd vd_set(double x) { return (vd){{x, x}}; }

SIMD_OP float min_float(float a, float b) { return a < b ? a : b; }
SIMD_OP float max_float(float a, float b) { return a > b ? a : b; }
#define vf_load_subvector vf_load_first
SIMD_OP vf vf_div(vf a, vf b) COMBINE_LANES(vf, /)
SIMD_OP vf vf_min(vf a, vf b) MAP_LANES(vf, min_float(a.v[i], b.v[i]))
SIMD_OP vf vf_max(vf a, vf b) MAP_LANES(vf, max_float(a.v[i], b.v[i]))
#define vf_min_nonnegative vf_min
#define vf_max_nonnegative vf_max
SIMD_OP float vf_reduce_min(vf a) {
    return min_float(min_float(a.v[0], a.v[1]), min_float(a.v[2], a.v[3]));
}
SIMD_OP float vf_reduce_max(vf a) {
    return max_float(max_float(a.v[0], a.v[1]), max_float(a.v[2], a.v[3]));
}
SIMD_OP float vf_reduce_add(vf a) { return (a.v[0] + a.v[1]) + (a.v[2] + a.v[3]); }
SIMD_OP vf vf_from_ints(vi a) MAP_LANES(vf, (float)a.v[i])
SIMD_OP vf vf_narrow(vd a, vd b) MAP_LANES(vf, (float)(i < 2 ? a : b).v[i % 2])
SIMD_OP vf vf_gather(const float *p, const int32_t *index) MAP_LANES(vf, p[index[i]])
SIMD_OP vf vf_select_less(vf a, vf b, vf if_true, vf if_false)
    MAP_LANES(vf, a.v[i] < b.v[i] ? if_true.v[i] : if_false.v[i])
SIMD_OP vd vd_select_less(vd a, vd b, vd if_true, vd if_false)
    MAP_LANES(vd, a.v[i] < b.v[i] ? if_true.v[i] : if_false.v[i])
SIMD_OP vd vd_min(vd a, vd b) { return vd_select_less(a, b, a, b); }
SIMD_OP vf vf_select_equal(vi a, vi b, vf if_true, vf if_false)
    MAP_LANES(vf, a.v[i] == b.v[i] ? if_true.v[i] : if_false.v[i])
SIMD_OP vf load_column(const float *p, ptrdiff_t stride) MAP_LANES(vf, p[i * stride])
SIMD_OP void vf_load_columns(const float *p, ptrdiff_t stride, vf *out) {
    for (int j = 0; j < 4; j++) out[j] = load_column(p + j, stride);
}
SIMD_OP vd vd_load_floats(const float *p) MAP_LANES(vd, p[i])

SIMD_OP vi vi_load(const void *p) { vi a; memcpy(&a, p, sizeof a); return a; }
SIMD_OP void vi_store(void *p, vi a) { memcpy(p, &a, sizeof a); }
SIMD_OP void vi_store_bytes(void *p, vi a) {
    for (int i = 0; i < 4; i++) ((uint8_t *)p)[i] = (uint8_t)a.v[i];
}
SIMD_OP vi vi_load_bytes(const void *p) MAP_LANES(vi, ((const int8_t *)p)[i])
SIMD_OP vi vi_set(int32_t x) { return (vi){{x, x, x, x}}; }
SIMD_OP vi vi_add(vi a, vi b) COMBINE_LANES(vi, +)
SIMD_OP vi vi_round(vf a) MAP_LANES(vi, (int32_t)rintf(a.v[i]))
SIMD_OP vi vi_select_less(vf a, vf b, vi if_true, vi if_false)
    MAP_LANES(vi, a.v[i] < b.v[i] ? if_true.v[i] : if_false.v[i])

SIMD_OP vf vf_load_int8(const void *p) MAP_LANES(vf, ((const int8_t *)p)[i])
SIMD_OP vf vf_load_uint8(const void *p) MAP_LANES(vf, ((const uint8_t *)p)[i])
/* Returns 16-bit value i in the high half of a word, with its sign where a float has it. */
SIMD_OP uint32_t load_high_half(const void *p, int i) {
    uint16_t bits;
    memcpy(&bits, (const char *)p + 2 * i, 2);
    return (uint32_t)bits << 16;
}
SIMD_OP float bitcast_to_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
SIMD_OP float decode_float16(uint32_t bits) {
    uint32_t magnitude = (bits & 0x7FFF0000) >> 3, exponent = magnitude >> 23;
    /* Rebias the exponent: by 112, or to all ones. A subnormal gets an implicit 1 to subtract. */
    uint32_t bias = 112 + 112 * (exponent == 31) + (exponent == 0);
    float value = bitcast_to_float(magnitude + (bias << 23)) - (exponent == 0) * (1.0f / (1 << 14));
    return copysignf(value, bitcast_to_float(bits));
}
SIMD_OP vf vf_load_float16(const void *p) MAP_LANES(vf, decode_float16(load_high_half(p, i)))
SIMD_OP vf vf_load_bfloat16(const void *p) MAP_LANES(vf, bitcast_to_float(load_high_half(p, i)))

#define HAS_FAST_DOT 0
#define ROW_ZERO_POINT 0
SIMD_OP int32_t dot_bytes(int32_t a, int32_t b) {
    int32_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}
SIMD_OP vi dot_add(vi sum, vi row, vi center)
    MAP_LANES(vi, sum.v[i] + dot_bytes(row.v[i], center.v[i]))
SIMD_OP vi dot_negate(vi sum) MAP_LANES(vi, -sum.v[i])
SIMD_OP vi dot_widen(vi sum) { return sum; }
