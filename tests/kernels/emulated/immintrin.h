// The AVX-512 intrinsics that vector_avx512.h uses, lane by lane, so that its logic is tested on any host.
#pragma once

#include <cstdint>
#include <cstring>

using __m128i = long long __attribute__((vector_size(16)));
using __m256i = long long __attribute__((vector_size(32)));
using __m512i = long long __attribute__((vector_size(64)));
using __m512 = float __attribute__((vector_size(64)));
constexpr int _CMP_GT_OQ = 30;

template <class T, int Bytes = 64>
struct Lanes {
    T at[Bytes / sizeof(T)];

    template <class Vector>
    Lanes(const Vector& vector) {
        static_assert(sizeof vector == Bytes);
        std::memcpy(at, &vector, Bytes);
    }
};

// The vector whose lanes of type T are lane(0), lane(1), ...
template <class Vector, class T, class Lane>
Vector by_lane(Lane lane) {
    T lanes[sizeof(Vector) / sizeof(T)];
    for (unsigned i = 0; i < sizeof(Vector) / sizeof(T); i++) lanes[i] = lane(i);
    Vector vector;
    std::memcpy(&vector, lanes, sizeof vector);
    return vector;
}

// Interleaves the low or the high halves of each 128 bits.
template <class T>
__m512i interleave(Lanes<T> a, Lanes<T> b, int half) {
    constexpr int n = 16 / sizeof(T);
    return by_lane<__m512i, T>([&](int i) { return (i % 2 ? b : a).at[i / n * n + half * n / 2 + i % n / 2]; });
}

// Adds the products of each lane's narrow numbers to its int32.
template <class A, class B, class Vector>
__attribute__((noinline)) Vector add_products(Vector sums, Vector a, Vector b) {
    const Lanes<A> x(a);
    const Lanes<B> y(b);
    for (unsigned i = 0; i < 64 / sizeof(A); i++) sums[i * sizeof(A) / 4] += x.at[i] * y.at[i];
    return sums;
}
#define vpdpbusd add_products<uint8_t, int8_t>
#define vpdpwssd add_products<int16_t, int16_t>
#define REAME_AVX512_ASSEMBLY(instruction, sum, a, b) sum = instruction(sum, a, b)
#define in_order(v) (v)

#define INTRINSIC inline __attribute__((noinline))

INTRINSIC __m128i _mm_loadu_si128(const void* from) {
    return by_lane<__m128i, char>([&](int i) { return ((const char*)from)[i]; });
}
INTRINSIC __m256i _mm256_loadu_si256(const void* from) {
    return by_lane<__m256i, char>([&](int i) { return ((const char*)from)[i]; });
}
INTRINSIC __m512 _mm512_cvtph_ps(__m256i v) {
    return by_lane<__m512, float>([&](int i) { return Lanes<_Float16, 32>(v).at[i]; });
}
INTRINSIC __m512i _mm512_cvtepi8_epi32(__m128i v) {
    return by_lane<__m512i, int32_t>([&](int i) { return Lanes<int8_t, 16>(v).at[i]; });
}
INTRINSIC __m256i _mm512_cvtepi32_epi16(__m512i v) {
    return by_lane<__m256i, int16_t>([&](int i) { return Lanes<int32_t>(v).at[i]; });
}
INTRINSIC __m512i _mm512_cvtps_epi32(__m512 v) {
    return by_lane<__m512i, int32_t>([&](int i) { return __builtin_rintf(v[i]); });
}
INTRINSIC __m512i _mm512_castsi128_si512(__m128i v) { return __m512i{v[0], v[1]}; }
INTRINSIC __m512i _mm512_inserti32x4(__m512i v, __m128i part, int at) {
    return by_lane<__m512i, long long>([&](int i) { return i / 2 == at ? part[i % 2] : v[i]; });
}
INTRINSIC __m512i _mm512_unpacklo_epi32(__m512i a, __m512i b) { return interleave<int32_t>(a, b, 0); }
INTRINSIC __m512i _mm512_unpackhi_epi32(__m512i a, __m512i b) { return interleave<int32_t>(a, b, 1); }
INTRINSIC __m512i _mm512_unpacklo_epi64(__m512i a, __m512i b) { return interleave<int64_t>(a, b, 0); }
INTRINSIC __m512i _mm512_unpackhi_epi64(__m512i a, __m512i b) { return interleave<int64_t>(a, b, 1); }
INTRINSIC __m512i _mm512_shuffle_i32x4(__m512i a, __m512i b, int order) {
    return by_lane<__m512i, long long>([&](int i) { return (i < 4 ? a : b)[(order >> i / 2 * 2 & 3) * 2 + i % 2]; });
}
INTRINSIC __m256i _mm512_cvtps_ph(__m512 v, int /* only to the nearest */) {
    return by_lane<__m256i, _Float16>([&](int i) { return v[i]; });
}
INTRINSIC void _mm256_storeu_si256(void* to, __m256i v) { std::memcpy(to, &v, sizeof v); }
INTRINSIC float _mm512_reduce_add_ps(__m512 v) {
    for (int i = 1; i < 16; i++) v[0] += v[i];
    return v[0];
}
INTRINSIC float _mm512_reduce_max_ps(__m512 v) {
    for (int i = 1; i < 16; i++) v[0] = v[i] > v[0] ? v[i] : v[0];
    return v[0];
}
INTRINSIC __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
    return by_lane<__m512, float>([&](int i) { return __builtin_fmaf(a[i], b[i], c[i]); });
}
INTRINSIC __m512 _mm512_max_ps(__m512 a, __m512 b) { return a > b ? a : b; }
INTRINSIC uint16_t _mm512_cmp_ps_mask(__m512 a, __m512 b, int /* only _CMP_GT_OQ */) {
    uint16_t mask = 0;
    for (int i = 0; i < 16; i++) mask |= (a[i] > b[i]) << i;
    return mask;
}
