/* Included before every source file by .ci/emulate. */
#include <Python.h>

#include "../src/ckmeans/_core/system/cpu.h"

/* The processor reports every feature. */
#undef read_cpuid
#define read_cpuid(leaf, subleaf, out) memset(out, 0xFF, 4 * sizeof(uint32_t))
#define read_xcr0() UINT64_MAX

#if defined(CKMEANS_AVX512) || defined(CKMEANS_DOT)
#define CKMEANS_NO_ASSEMBLY
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#endif

/* The intrinsics that SIMDe 0.7.4 lacks or misnames. Lane i of the result is `value`. */
#ifdef CKMEANS_AVX512
#define EMULATE(Result, Lane, Input, input, value)                                             \
    ({                                                                                         \
        __typeof__(input) argument_ = (input);                                                 \
        Input in[sizeof argument_ / sizeof(Input)];                                            \
        Lane out_[sizeof(Result) / sizeof(Lane)];                                              \
        Result result_;                                                                        \
        memcpy(in, &argument_, sizeof in);                                                     \
        for (size_t i = 0; i < sizeof out_ / sizeof(Lane); i++) out_[i] = (Lane)(value);       \
        memcpy(&result_, out_, sizeof out_);                                                   \
        result_;                                                                               \
    })
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtps_epi32
#undef _mm512_maskz_loadu_pd
#undef _mm512_maskz_loadu_ps
#undef _mm512_cmplt_epi32_mask
#undef _mm512_extractf32x8_ps
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_extractf32x8_ps(a, half) EMULATE(__m256, float, float, a, in[8 * (half) + i])
#define _mm512_cmplt_epi32_mask(a, b) simde_mm512_cmpgt_epi32_mask(b, a)
#define _mm512_cvtepi32_epi8(a) EMULATE(__m128i, uint8_t, int32_t, a, in[i])
#define _mm512_cvtepi32_ps(a) EMULATE(simde__m512, float, int32_t, a, in[i])
#define _mm512_cvtepu8_epi32(a) EMULATE(simde__m512i, int32_t, uint8_t, a, in[i])
#define _mm512_cvtepi8_epi32(a) EMULATE(simde__m512i, int32_t, int8_t, a, in[i])
#define _mm512_cvtepu16_epi32(a) EMULATE(simde__m512i, int32_t, uint16_t, a, in[i])
#define _mm512_cvtph_ps(a) EMULATE(simde__m512, float, uint16_t, a, _cvtsh_ss(in[i]))
#define _mm512_cvtpd_ps(a) EMULATE(__m256, float, double, a, in[i])
#define _mm512_cvtps_epi32(a) EMULATE(simde__m512i, int32_t, float, a, __builtin_rintf(in[i]))
#define _mm512_cvtps_pd(a) EMULATE(simde__m512d, double, float, a, in[i])
#define _mm512_maskz_loadu_pd(k, p) \
    EMULATE(simde__m512d, double, uint8_t, k, in[0] >> i & 1 ? (p)[i] : 0)
#define _mm512_maskz_loadu_ps(k, p) \
    EMULATE(simde__m512, float, uint16_t, k, in[0] >> i & 1 ? (p)[i] : 0)
#define _mm512_zextps128_ps512(a) EMULATE(simde__m512, float, float, a, i < 4 ? in[i] : 0)
#define _mm512_zextps256_ps512(a) EMULATE(simde__m512, float, float, a, i < 8 ? in[i] : 0)
#endif
