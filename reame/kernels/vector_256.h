// The primitives that AVX2 and AVX-VNNI share: all but the sums of byte products. vector.h describes them.
#pragma once

#include <immintrin.h>

namespace reame {

constexpr int kLanes = 8;
constexpr int kTileVectors = 2;
constexpr int kRegisters = 16;
constexpr bool kSignedCodes = false;
constexpr bool kFastShorts = true;
constexpr bool kFastConversions = true;
constexpr bool kFreeBroadcasts = true;
constexpr bool kRowPairs = false;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Shiftable = uint32_t __attribute__((vector_size(32)));

REAME_INLINE Floats load_halves(const void* from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)); }
REAME_INLINE void store_halves(void* to, Floats v) { _mm_storeu_si128((__m128i*)to, _mm256_cvtps_ph(v, 0)); }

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

REAME_INLINE void transpose(Ints* v) {
    __m256i pairs[8], quads[8];
    UNROLLED_FOR (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_epi32((__m256i)v[i], (__m256i)v[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_epi32((__m256i)v[i], (__m256i)v[i + 1]);
    }
    UNROLLED_FOR (int i = 0; i < 8; i += 2) {
        const int from = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
        quads[i + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
    }
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        v[i] = (Ints)_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
        v[i + 4] = (Ints)_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
    }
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

REAME_INLINE Ints input_word(const int32_t* words, int index) { return broadcast(words[index]); }
REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
REAME_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
REAME_INLINE Ints nearest(Floats v) { return (Ints)_mm256_cvtps_epi32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }

REAME_INLINE float sum_lanes(Floats v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

REAME_INLINE float max_lane(Floats v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

}  // namespace reame
