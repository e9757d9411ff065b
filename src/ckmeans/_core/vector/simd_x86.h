/* The operations of simd.h for AVX-512 (F, BW, DQ, VL) and AVX2 with FMA and F16C.
 * CKMEANS_DOT enables VNNI.
 *
 * X(name) is the intrinsic of that name at the full vector width.
 */
#include <immintrin.h>

#if defined(__GNUC__) && !defined(CKMEANS_NO_ASSEMBLY)
#define HAS_ASSEMBLY
/* GCC would load a vector again in each instruction that uses it, which saturates the loads. */
#define keep_in_register(p) __asm__("" : "+v"(*(p)))
#endif

/* Scalar loads, because vgatherdps is slow on many processors. */
SIMD_OP __m256 gather_eight(const float *p, const int32_t *i) {
    return _mm256_setr_ps(p[i[0]], p[i[1]], p[i[2]], p[i[3]], p[i[4]], p[i[5]], p[i[6]], p[i[7]]);
}

#ifdef CKMEANS_AVX512

#define LANES 16
#define X(name) _mm512_##name
#define VNNI_DOT _mm512_dpbusd_epi32
#define VNNI_ENCODING ""
typedef __m512 vf;
typedef __m512d vd;
typedef __m512i vi;

SIMD_OP vi vi_load(const void *p) { return _mm512_loadu_si512(p); }
SIMD_OP void vi_store(void *p, vi a) { _mm512_storeu_si512(p, a); }
SIMD_OP void vi_store_bytes(void *p, vi a) {
    _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8(a));
}
#define LOAD_8_BIT_LANES(p) _mm_loadu_si128((const __m128i *)(p))
#define LOAD_16_BIT_LANES(p) _mm256_loadu_si256((const __m256i *)(p))
SIMD_OP vi bitcast_to_ints(vf a) { return _mm512_castps_si512(a); }
SIMD_OP vf bitcast_to_floats(vi a) { return _mm512_castsi512_ps(a); }
SIMD_OP vf vf_load_first(const float *p, ptrdiff_t n) {
    return _mm512_maskz_loadu_ps((__mmask16)((1u << n) - 1), p);
}
SIMD_OP vf vf_load_subvector(const float *p, ptrdiff_t n) {
    if (n == 4) return _mm512_zextps128_ps512(_mm_loadu_ps(p));
    return n == 8 ? _mm512_zextps256_ps512(_mm256_loadu_ps(p)) : _mm512_loadu_ps(p);
}
SIMD_OP vd vd_load_first(const double *p, ptrdiff_t n) {
    return _mm512_maskz_loadu_pd((__mmask8)((1u << n) - 1), p);
}
SIMD_OP vd vd_load_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
SIMD_OP vf vf_narrow(vd a, vd b) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1);
}
SIMD_OP vf vf_gather(const float *p, const int32_t *i) {
    return _mm512_insertf32x8(
        _mm512_castps256_ps512(gather_eight(p, i)), gather_eight(p, i + 8), 1);
}
SIMD_OP uint32_t vf_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
SIMD_OP uint32_t vd_less(vd a, vd b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
SIMD_OP vi vi_select_less(vf a, vf b, vi if_true, vi if_false) {
    return _mm512_mask_blend_epi32(
        _mm512_cmplt_epi32_mask(bitcast_to_ints(a), bitcast_to_ints(b)), if_false, if_true);
}
SIMD_OP vf vf_select_less(vf a, vf b, vf if_true, vf if_false) {
    return _mm512_mask_blend_ps(vf_less(a, b), if_false, if_true);
}
SIMD_OP vd vd_select_less(vd a, vd b, vd if_true, vd if_false) {
    return _mm512_mask_blend_pd(vd_less(a, b), if_false, if_true);
}
SIMD_OP vf vf_select_equal(vi a, vi b, vf if_true, vf if_false) {
    return _mm512_mask_blend_ps(_mm512_cmpeq_epi32_mask(a, b), if_false, if_true);
}
SIMD_OP vf load_quads(const float *p, ptrdiff_t stride) {
    vf a = _mm512_insertf32x4(_mm512_castps128_ps512(_mm_loadu_ps(p)), _mm_loadu_ps(p + stride), 1);
    a = _mm512_insertf32x4(a, _mm_loadu_ps(p + 2 * stride), 2);
    return _mm512_insertf32x4(a, _mm_loadu_ps(p + 3 * stride), 3);
}
#define FOLD_TO_256(op, a) _mm256_##op(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1))
#define FOLD_DOUBLES(a) _mm256_add_pd(_mm512_castpd512_pd256(a), _mm512_extractf64x4_pd(a, 1))

#define vf_lookup vf_lookup
SIMD_OP vf vf_lookup(const float *table, ptrdiff_t size, const int32_t *i) {
    if (size > 32) return vf_gather(table, i);
    return _mm512_permutex2var_ps(_mm512_loadu_ps(table), vi_load(i), _mm512_loadu_ps(table + 16));
}
#define append_bit_indices append_bit_indices
SIMD_OP ptrdiff_t append_bit_indices(uint64_t bits, ptrdiff_t base, int32_t *out, ptrdiff_t count) {
    vi lane_indices = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (int first = 0; first < 64; first += 16) {
        vi indices = _mm512_add_epi32(lane_indices, _mm512_set1_epi32((int)base + first));
        vi_store(
            out + count, _mm512_mask_compress_epi32(indices, (__mmask16)(bits >> first), indices));
        count += _mm_popcnt_u32((uint16_t)(bits >> first));
    }
    return count;
}

#else

#define LANES 8
#define X(name) _mm256_##name
#define VNNI_DOT _mm256_dpbusd_avx_epi32
#define VNNI_ENCODING "%{vex%} " /* the default encoding needs AVX-512 */
typedef __m256 vf;
typedef __m256d vd;
typedef __m256i vi;

static const int32_t PREFIX_MASKS[16] = {-1, -1, -1, -1, -1, -1, -1, -1};

SIMD_OP vi vi_load(const void *p) { return _mm256_loadu_si256((const vi *)p); }
SIMD_OP void vi_store(void *p, vi a) { _mm256_storeu_si256((vi *)p, a); }
SIMD_OP void vi_store_bytes(void *p, vi a) {
    vi low = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(
        (__m128i *)p,
        _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
#define LOAD_8_BIT_LANES(p) _mm_loadl_epi64((const __m128i *)(p))
#define LOAD_16_BIT_LANES(p) _mm_loadu_si128((const __m128i *)(p))
SIMD_OP vi bitcast_to_ints(vf a) { return _mm256_castps_si256(a); }
SIMD_OP vf bitcast_to_floats(vi a) { return _mm256_castsi256_ps(a); }
SIMD_OP vf vf_load_first(const float *p, ptrdiff_t n) {
    return _mm256_maskload_ps(p, vi_load(PREFIX_MASKS + 8 - n));
}
SIMD_OP vf vf_load_subvector(const float *p, ptrdiff_t n) {
    return n == 4 ? _mm256_zextps128_ps256(_mm_loadu_ps(p)) : _mm256_loadu_ps(p);
}
SIMD_OP vd vd_load_first(const double *p, ptrdiff_t n) {
    return _mm256_maskload_pd(p, vi_load(PREFIX_MASKS + 8 - 2 * n));
}
SIMD_OP vd vd_load_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
SIMD_OP vf vf_narrow(vd a, vd b) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm256_cvtpd_ps(a)), _mm256_cvtpd_ps(b), 1);
}
#define vf_gather gather_eight
SIMD_OP uint32_t vf_less(vf a, vf b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ)); }
SIMD_OP uint32_t vd_less(vd a, vd b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ)); }
SIMD_OP vi vi_select_less(vf a, vf b, vi if_true, vi if_false) {
    return _mm256_blendv_epi8(
        if_false, if_true, _mm256_cmpgt_epi32(bitcast_to_ints(b), bitcast_to_ints(a)));
}
SIMD_OP vf vf_select_less(vf a, vf b, vf if_true, vf if_false) {
    return _mm256_blendv_ps(if_false, if_true, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
SIMD_OP vd vd_select_less(vd a, vd b, vd if_true, vd if_false) {
    return _mm256_blendv_pd(if_false, if_true, _mm256_cmp_pd(a, b, _CMP_LT_OQ));
}
SIMD_OP vf vf_select_equal(vi a, vi b, vf if_true, vf if_false) {
    return _mm256_blendv_ps(if_false, if_true, bitcast_to_floats(_mm256_cmpeq_epi32(a, b)));
}
SIMD_OP vf load_quads(const float *p, ptrdiff_t stride) {
    return _mm256_insertf128_ps(
        _mm256_castps128_ps256(_mm_loadu_ps(p)), _mm_loadu_ps(p + stride), 1);
}
#define FOLD_TO_256(op, a) (a)
#define FOLD_DOUBLES(a) (a)

#endif

#define vf_load X(loadu_ps)
#define vf_store X(storeu_ps)
#define vf_set X(set1_ps)
#define vf_add X(add_ps)
#define vf_sub X(sub_ps)
#define vf_mul X(mul_ps)
#define vf_div X(div_ps)
#define vf_fma X(fmadd_ps)
#define vf_min X(min_ps)
#define vf_max X(max_ps)
#define vf_sqrt X(sqrt_ps)
#define vf_from_ints X(cvtepi32_ps)
#define vd_load X(loadu_pd)
#define vd_store X(storeu_pd)
#define vd_set X(set1_pd)
#define vd_add X(add_pd)
#define vd_sub X(sub_pd)
#define vd_mul X(mul_pd)
#define vd_fma X(fmadd_pd)
#define vd_min X(min_pd)
#define vd_sqrt X(sqrt_pd)
#define vi_set X(set1_epi32)
#define vi_add X(add_epi32)
#define vi_round X(cvtps_epi32)

SIMD_OP vi vi_load_bytes(const void *p) { return X(cvtepu8_epi32)(LOAD_8_BIT_LANES(p)); }
SIMD_OP vf vf_load_uint8(const void *p) { return vf_from_ints(vi_load_bytes(p)); }
SIMD_OP vf vf_load_int8(const void *p) {
    return vf_from_ints(X(cvtepi8_epi32)(LOAD_8_BIT_LANES(p)));
}
SIMD_OP vf vf_load_float16(const void *p) { return X(cvtph_ps)(LOAD_16_BIT_LANES(p)); }
SIMD_OP vf vf_load_bfloat16(const void *p) {
    return bitcast_to_floats(X(slli_epi32)(X(cvtepu16_epi32)(LOAD_16_BIT_LANES(p)), 16));
}

SIMD_OP vf vf_abs(vf a) { return X(andnot_ps)(vf_set(-0.0f), a); }
SIMD_OP vd vd_abs(vd a) { return X(andnot_pd)(vd_set(-0.0), a); }
/* Nonnegative floats order as their bit patterns do, and more execution ports compare integers. */
SIMD_OP vf vf_min_nonnegative(vf a, vf b) {
    return bitcast_to_floats(X(min_epi32)(bitcast_to_ints(a), bitcast_to_ints(b)));
}
SIMD_OP vf vf_max_nonnegative(vf a, vf b) {
    return bitcast_to_floats(X(max_epi32)(bitcast_to_ints(a), bitcast_to_ints(b)));
}

#define DEFINE_REDUCTION(name, op)                                                             \
    SIMD_OP float name(vf a) {                                                                 \
        __m256 b = FOLD_TO_256(op, a);                                                         \
        __m128 c = _mm_##op(_mm256_castps256_ps128(b), _mm256_extractf128_ps(b, 1));           \
        c = _mm_##op(c, _mm_movehl_ps(c, c));                                                  \
        return _mm_cvtss_f32(_mm_##op(c, _mm_movehdup_ps(c)));                                 \
    }
DEFINE_REDUCTION(vf_reduce_min, min_ps)
DEFINE_REDUCTION(vf_reduce_max, max_ps)
DEFINE_REDUCTION(vf_reduce_add, add_ps)

#define vd_reduce_add vd_reduce_add
SIMD_OP double vd_reduce_add(vd a) {
    __m256d b = FOLD_DOUBLES(a);
    __m128d c = _mm_add_pd(_mm256_castpd256_pd128(b), _mm256_extractf128_pd(b, 1));
    return _mm_cvtsd_f64(_mm_add_sd(c, _mm_unpackhi_pd(c, c)));
}
#define vf_store_minima vf_store_minima
#define DEFINE_FOUR_REDUCTIONS(name, op)                                                       \
    SIMD_OP void name(float *p, const vf *a) {                                                 \
        vf even = X(op)(X(unpacklo_ps)(a[0], a[2]), X(unpackhi_ps)(a[0], a[2]));               \
        vf odd = X(op)(X(unpacklo_ps)(a[1], a[3]), X(unpackhi_ps)(a[1], a[3]));                \
        vf merged = X(op)(X(unpacklo_ps)(even, odd), X(unpackhi_ps)(even, odd));               \
        __m256 b = FOLD_TO_256(op, merged);                                                    \
        _mm_storeu_ps(p, _mm_##op(_mm256_castps256_ps128(b), _mm256_extractf128_ps(b, 1)));    \
    }
DEFINE_FOUR_REDUCTIONS(vf_store_minima, min_ps)
DEFINE_FOUR_REDUCTIONS(vf_store_maxima, max_ps)
DEFINE_FOUR_REDUCTIONS(vf_store_sums, add_ps)

SIMD_OP void vf_load_columns(const float *p, ptrdiff_t stride, vf *out) {
    vf a = load_quads(p, 4 * stride), b = load_quads(p + stride, 4 * stride);
    vf c = load_quads(p + 2 * stride, 4 * stride), d = load_quads(p + 3 * stride, 4 * stride);
    vf ac_low = X(unpacklo_ps)(a, c), ac_high = X(unpackhi_ps)(a, c);
    vf bd_low = X(unpacklo_ps)(b, d), bd_high = X(unpackhi_ps)(b, d);
    out[0] = X(unpacklo_ps)(ac_low, bd_low);
    out[1] = X(unpackhi_ps)(ac_low, bd_low);
    out[2] = X(unpacklo_ps)(ac_high, bd_high);
    out[3] = X(unpackhi_ps)(ac_high, bd_high);
}

#define HAS_FAST_DOT 1
#ifdef CKMEANS_DOT
#define ROW_ZERO_POINT 128
SIMD_OP vi dot_add(vi sum, vi row, vi center) {
#if defined(HAS_ASSEMBLY) && !defined(__clang__) /* GCC copies `sum` twice around the intrinsic */
    __asm__(VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(row), "v"(center));
    return sum;
#else
    return VNNI_DOT(sum, row, center);
#endif
}
SIMD_OP vi dot_negate(vi sum) { return X(sub_epi32)(vi_set(0), sum); }
SIMD_OP vi dot_widen(vi sum) { return sum; }
#else
#define CKMEANS_NARROW_DOT
#define ROW_ZERO_POINT 90
SIMD_OP vi dot_add(vi sum, vi row, vi center) {
    sum = X(add_epi16)(sum, X(maddubs_epi16)(row, center));
#ifdef HAS_ASSEMBLY
    keep_in_register(&sum); /* or the compiler reorders the additions, and spills registers */
#endif
    return sum;
}
SIMD_OP vi dot_negate(vi sum) { return X(sub_epi16)(vi_set(0), sum); }
SIMD_OP vi dot_widen(vi sum) { return X(madd_epi16)(sum, X(set1_epi16)(1)); }
#endif
