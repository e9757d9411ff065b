/* The operations of simd.h for NEON on AArch64. CKMEANS_DOT enables the dot product extension. */
#include <arm_neon.h>

#define LANES 4
typedef float32x4_t vf;
typedef float64x2_t vd;
typedef int32x4_t vi;

#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_set vdupq_n_f32
#define vf_add vaddq_f32
#define vf_sub vsubq_f32
#define vf_mul vmulq_f32
#define vf_div vdivq_f32
#define vf_min vminq_f32
#define vf_max vmaxq_f32
#define vf_min_nonnegative vminq_f32
#define vf_max_nonnegative vmaxq_f32
#define vf_abs vabsq_f32
#define vf_sqrt vsqrtq_f32
#define vf_reduce_min vminvq_f32
#define vf_reduce_max vmaxvq_f32
#define vf_reduce_add vaddvq_f32
#define vf_from_ints vcvtq_f32_s32
#define vd_load vld1q_f64
#define vd_store vst1q_f64
#define vd_set vdupq_n_f64
#define vd_add vaddq_f64
#define vd_sub vsubq_f64
#define vd_mul vmulq_f64
#define vd_abs vabsq_f64
#define vd_min vminq_f64
#define vd_sqrt vsqrtq_f64
#define vi_set vdupq_n_s32
#define vi_add vaddq_s32
#define vi_round vcvtnq_s32_f32

SIMD_OP vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
SIMD_OP vd vd_fma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
/* Accessed as bytes, because the memory may hold any type at any alignment. */
SIMD_OP vi vi_load(const void *p) { return vreinterpretq_s32_u8(vld1q_u8((const uint8_t *)p)); }
SIMD_OP void vi_store(void *p, vi a) { vst1q_u8((uint8_t *)p, vreinterpretq_u8_s32(a)); }
SIMD_OP void vi_store_bytes(void *p, vi a) {
    int8x8_t bytes = vmovn_s16(vcombine_s16(vmovn_s32(a), vdup_n_s16(0)));
    int32_t word = vget_lane_s32(vreinterpret_s32_s8(bytes), 0);
    memcpy(p, &word, 4);
}
SIMD_OP vi vi_load_bytes(const void *p) {
    int32_t word;
    memcpy(&word, p, 4);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
}
SIMD_OP vf vf_load_int8(const void *p) { return vf_from_ints(vi_load_bytes(p)); }
SIMD_OP vf vf_load_uint8(const void *p) {
    return vf_from_ints(vandq_s32(vi_load_bytes(p), vi_set(0xFF)));
}
SIMD_OP vf vf_load_float16(const void *p) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)p)));
}
SIMD_OP vf vf_load_bfloat16(const void *p) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16((const uint16_t *)p), 16));
}
#define vf_load_subvector vf_load_first
SIMD_OP vf vf_load_first(const float *p, ptrdiff_t n) {
    vf a = vf_set(0);
    if (n > 0) a = vld1q_lane_f32(p, a, 0);
    if (n > 1) a = vld1q_lane_f32(p + 1, a, 1);
    if (n > 2) a = vld1q_lane_f32(p + 2, a, 2);
    return n > 3 ? vf_load(p) : a;
}
SIMD_OP vd vd_load_first(const double *p, ptrdiff_t n) {
    return n > 1 ? vd_load(p) : n > 0 ? vld1q_lane_f64(p, vd_set(0), 0) : vd_set(0);
}
SIMD_OP vd vd_load_floats(const float *p) { return vcvt_f64_f32(vld1_f32(p)); }
SIMD_OP vf vf_narrow(vd a, vd b) { return vcvt_high_f32_f64(vcvt_f32_f64(a), b); }
SIMD_OP vf vf_gather(const float *p, const int32_t *i) {
    vf a = vld1q_lane_f32(p + i[1], vld1q_dup_f32(p + i[0]), 1);
    return vld1q_lane_f32(p + i[3], vld1q_lane_f32(p + i[2], a, 2), 3);
}
SIMD_OP uint32_t vf_less(vf a, vf b) {
    static const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcltq_f32(a, b), vld1q_u32(bits)));
}
SIMD_OP uint32_t vd_less(vd a, vd b) {
    static const uint64_t bits[2] = {1, 2};
    return (uint32_t)vaddvq_u64(vandq_u64(vcltq_f64(a, b), vld1q_u64(bits)));
}
SIMD_OP vi vi_select_less(vf a, vf b, vi if_true, vi if_false) {
    return vbslq_s32(vcltq_f32(a, b), if_true, if_false);
}
SIMD_OP vf vf_select_less(vf a, vf b, vf if_true, vf if_false) {
    return vbslq_f32(vcltq_f32(a, b), if_true, if_false);
}
SIMD_OP vd vd_select_less(vd a, vd b, vd if_true, vd if_false) {
    return vbslq_f64(vcltq_f64(a, b), if_true, if_false);
}
SIMD_OP vf vf_select_equal(vi a, vi b, vf if_true, vf if_false) {
    return vbslq_f32(vceqq_s32(a, b), if_true, if_false);
}

SIMD_OP void vf_load_columns(const float *p, ptrdiff_t stride, vf *out) {
    vf a = vf_load(p), b = vf_load(p + stride);
    vf c = vf_load(p + 2 * stride), d = vf_load(p + 3 * stride);
    vf ac_low = vzip1q_f32(a, c), ac_high = vzip2q_f32(a, c);
    vf bd_low = vzip1q_f32(b, d), bd_high = vzip2q_f32(b, d);
    out[0] = vzip1q_f32(ac_low, bd_low);
    out[1] = vzip2q_f32(ac_low, bd_low);
    out[2] = vzip1q_f32(ac_high, bd_high);
    out[3] = vzip2q_f32(ac_high, bd_high);
}

#define ROW_ZERO_POINT 0
#define dot_negate vnegq_s32
SIMD_OP vi dot_widen(vi sum) { return sum; }
#ifdef CKMEANS_DOT
#define HAS_FAST_DOT 1
SIMD_OP vi dot_add(vi sum, vi row, vi center) {
    return vdotq_s32(sum, vreinterpretq_s8_s32(row), vreinterpretq_s8_s32(center));
}
#else
#define HAS_FAST_DOT 0
SIMD_OP vi dot_add(vi sum, vi row, vi center) {
    int8x16_t a = vreinterpretq_s8_s32(row), b = vreinterpretq_s8_s32(center);
    return vpadalq_s16(
        sum, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
}
#endif
