// The vector layer for AVX-512 with VNNI. vector.h describes the primitives.
#pragma once

// GCC 12 warns about the placeholder operands in its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace reame {

constexpr char kVariant[] = "avx512";
constexpr int kLanes = 16;
constexpr int kTileVectors = 2;
constexpr int kProductRows = 6;
constexpr int kRegisters = 32;
constexpr bool kSignedCodes = false;
constexpr bool kShortPartials = false;
constexpr bool kFastShorts = true;
constexpr bool kFastConversions = true;
constexpr bool kFreeBroadcasts = true;
constexpr bool kRowPairs = false;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Shiftable = uint32_t __attribute__((vector_size(64)));

REAME_INLINE Floats load_halves(const void* from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from)); }
REAME_INLINE void store_halves(void* to, Floats v) { _mm256_storeu_si256((__m256i*)to, _mm512_cvtps_ph(v, 0)); }

REAME_INLINE Floats load_int8s(const void* from) {
    return __builtin_convertvector((Ints)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i*)from)), Floats);
}

REAME_INLINE void split_halves(Ints pairs, Floats& low, Floats& high) {
    low = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)pairs));
    high = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(pairs >> 16)));
}

REAME_INLINE void load_columns(const uint8_t* const* rows, size_t at, Ints* out) {
    __m512i in[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        in[i] = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i*)(rows[i] + at)));
        in[i] = _mm512_inserti32x4(in[i], _mm_loadu_si128((const __m128i*)(rows[i + 4] + at)), 1);
        in[i] = _mm512_inserti32x4(in[i], _mm_loadu_si128((const __m128i*)(rows[i + 8] + at)), 2);
        in[i] = _mm512_inserti32x4(in[i], _mm_loadu_si128((const __m128i*)(rows[i + 12] + at)), 3);
    }
    const __m512i low01 = _mm512_unpacklo_epi32(in[0], in[1]), high01 = _mm512_unpackhi_epi32(in[0], in[1]);
    const __m512i low23 = _mm512_unpacklo_epi32(in[2], in[3]), high23 = _mm512_unpackhi_epi32(in[2], in[3]);
    out[0] = (Ints)_mm512_unpacklo_epi64(low01, low23);
    out[1] = (Ints)_mm512_unpackhi_epi64(low01, low23);
    out[2] = (Ints)_mm512_unpacklo_epi64(high01, high23);
    out[3] = (Ints)_mm512_unpackhi_epi64(high01, high23);
}

REAME_INLINE void transpose(Ints* v) {
    __m512i a[16], b[16];
    UNROLLED_FOR (int i = 0; i < 16; i += 2) {
        a[i] = _mm512_unpacklo_epi32((__m512i)v[i], (__m512i)v[i + 1]);
        a[i + 1] = _mm512_unpackhi_epi32((__m512i)v[i], (__m512i)v[i + 1]);
    }
    UNROLLED_FOR (int i = 0; i < 16; i += 2) {
        const int from = i / 4 * 4 + i / 2 % 2;
        b[i] = _mm512_unpacklo_epi64(a[from], a[from + 2]);
        b[i + 1] = _mm512_unpackhi_epi64(a[from], a[from + 2]);
    }
    UNROLLED_FOR (int i = 0; i < 8; i++) {
        const int at = i / 4 * 8 + i % 4;
        a[at] = _mm512_shuffle_i32x4(b[at], b[at + 4], 0x88);
        a[at + 4] = _mm512_shuffle_i32x4(b[at], b[at + 4], 0xdd);
    }
    UNROLLED_FOR (int i = 0; i < 8; i++) {
        v[i] = (Ints)_mm512_shuffle_i32x4(a[i], a[i + 8], 0x88);
        v[i + 8] = (Ints)_mm512_shuffle_i32x4(a[i], a[i + 8], 0xdd);
    }
}

// The tests replace this where they emulate the CPU.
#ifndef REAME_AVX512_ASSEMBLY
#define REAME_AVX512_ASSEMBLY(instruction, sum, a, b) asm(#instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))

// Left free, the compiler reorders integer sums: it does all the multiplications first, and spills them.
REAME_INLINE Ints in_order(Ints v) {
    asm("" : "+v"(v));
    return v;
}
#endif

REAME_INLINE Ints broadcast(const int32_t& word) { return word - Ints{}; }
REAME_INLINE Ints input_word(const int32_t* words, int index) { return broadcast(words[index]); }

// In assembly, because GCC 12 copies the sum at each use of the intrinsic, and then spills.
REAME_INLINE Ints dot(Ints partial, Ints codes, Ints inputs) {
    REAME_AVX512_ASSEMBLY(vpdpbusd, partial, codes, inputs);
    return partial;
}

REAME_INLINE Ints dot_shorts(Ints sum, Ints a, Ints b) {
    REAME_AVX512_ASSEMBLY(vpdpwssd, sum, a, b);
    return sum;
}

REAME_INLINE Ints dot(Ints codes, Ints inputs) { return dot(Ints{}, codes, inputs); }
REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return partial * multiplier; }
REAME_INLINE Ints widen(Ints partial) { return partial; }
REAME_INLINE Ints byte_multiplier(Ints bytes, int index) { return bytes << (24 - 8 * index) >> 24; }

REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
REAME_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
REAME_INLINE Ints nearest(Floats v) { return (Ints)_mm512_cvtps_epi32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
REAME_INLINE float sum_lanes(Floats v) { return _mm512_reduce_add_ps(v); }
REAME_INLINE float max_lane(Floats v) { return _mm512_reduce_max_ps(v); }

}  // namespace reame
