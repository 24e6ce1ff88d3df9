// The vector layer for AVX2 with FMA and F16C. vector.h describes the primitives.
#pragma once

#include <immintrin.h>

namespace reame {

constexpr char kVariant[] = "avx2";
constexpr int kLanes = 8;
constexpr int kTileVectors = 2;
constexpr int kProductRows = 4;
constexpr int kRegisters = 16;
constexpr bool kSignedCodes = false;
// A partial sum is two int16 a lane: one for bytes 0 and 1, one for bytes 2 and 3.
constexpr bool kShortPartials = true;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

REAME_INLINE Floats load_halves(const void* from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)); }

REAME_INLINE Floats load_int8s(const void* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i*)from)));
}

REAME_INLINE void split_halves(Ints pairs, Floats& low, Floats& high) {
    const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)pairs, _mm256_set_m128i(order, order)), 0xd8);
    low = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    high = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

REAME_INLINE void load_columns(const uint8_t* const* rows, size_t at, Ints* out) {
    __m256i in[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        in[i] = _mm256_loadu2_m128i((const __m128i*)(rows[i + 4] + at), (const __m128i*)(rows[i] + at));
    }
    const __m256i low01 = _mm256_unpacklo_epi32(in[0], in[1]), high01 = _mm256_unpackhi_epi32(in[0], in[1]);
    const __m256i low23 = _mm256_unpacklo_epi32(in[2], in[3]), high23 = _mm256_unpackhi_epi32(in[2], in[3]);
    out[0] = (Ints)_mm256_unpacklo_epi64(low01, low23);
    out[1] = (Ints)_mm256_unpackhi_epi64(low01, low23);
    out[2] = (Ints)_mm256_unpacklo_epi64(high01, high23);
    out[3] = (Ints)_mm256_unpackhi_epi64(high01, high23);
}

// Left free, the compiler reorders integer sums: it does all the multiplications first, and spills them.
REAME_INLINE Ints in_order(Ints v) {
    asm("" : "+x"(v));
    return v;
}

// As a float, because on AMD the integer broadcast takes a turn on the arithmetic units.
REAME_INLINE Ints broadcast(const int32_t& word) {
    Ints v;
    asm("vbroadcastss %1, %0" : "=x"(v) : "m"(word));
    return v;
}

// The inner loops need all 16 registers. With intrinsics for their sums, GCC 12 copies and spills.
REAME_INLINE Ints dot(Ints codes, Ints inputs) {
    Ints products;
    asm volatile("vpmaddubsw %2, %1, %0" : "=x"(products) : "x"(codes), "x"(inputs));
    return products;
}

REAME_INLINE Ints dot(Ints partial, Ints codes, Ints inputs) {
    Ints sum;
    asm volatile("vpaddw %2, %1, %0" : "=x"(sum) : "x"(partial), "x"(dot(codes, inputs)));
    return sum;
}

REAME_INLINE Ints dot_shorts(Ints a, Ints b) { return (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return dot_shorts(partial, multiplier); }
REAME_INLINE Ints widen(Ints partial) { return dot_shorts(partial, (Ints)_mm256_set1_epi16(1)); }

REAME_INLINE Ints byte_multiplier(Ints bytes, int index) {
    const Ints everywhere = Ints{0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101 + index * 0x01010101;
    return (Ints)_mm256_srai_epi16(_mm256_shuffle_epi8((__m256i)bytes, (__m256i)everywhere), 8);
}

REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
REAME_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
REAME_INLINE Ints nearest(Floats v) { return (Ints)_mm256_cvtps_epi32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }

}  // namespace reame
