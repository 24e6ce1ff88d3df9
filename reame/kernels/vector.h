// The vector layer: all that the kernels know about the CPU.
//
// Arithmetic uses the compiler's vector types. Each instruction set adds the same few primitives:
//
//   load_halves(p), load_int8s(p)   kLanes f16 or int8 values, as floats
//   split_halves(v, low, high)      the two f16 values in each lane, as floats
//   load_columns(rows, at, out)     16 bytes from each of kLanes rows; out[i] holds word i of every row
//   dot(partial, codes, inputs)     adds the products of each lane's four bytes to a partial sum
//   dot(codes, inputs)              the same, to start one
//   widen(partial)                  a partial sum as int32
//   widen(partial, multiplier)      the same, times a value from byte_multiplier(v, i): signed byte i of each lane
//   dot_shorts(a, b)                the sum of the products of each lane's two int16
//   in_order(v)                     v, computed before any sum that uses it
//   broadcast(word)                 a word from memory, in every lane
//   fma, max, nearest, any_greater
//
// and says how large a tile its registers hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define REAME_INLINE inline __attribute__((always_inline))
// Arrays that are indexed only by unrolled loops stay in registers.
#define UNROLLED_FOR _Pragma("GCC unroll 64") for

#if defined(__AVX512VNNI__) && defined(__AVX512BW__)
#include "vector_avx512.h"
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include "vector_avx2.h"
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#include "vector_neon.h"
#else
#error "Reame's kernels need AVX2, AVX-512 VNNI, or NEON with dot product"
#endif

namespace reame {

constexpr int kVectorBytes = 4 * kLanes;
constexpr int kCacheLine = 64;
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));

template <class T>
REAME_INLINE T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
REAME_INLINE void store(void* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

// Subtracting zero changes nothing, not even -0, so this compiles to a bare broadcast.
REAME_INLINE Floats splat(float value) { return value - Floats{}; }
REAME_INLINE Ints splat(int32_t value) { return value - Ints{}; }
REAME_INLINE Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }
REAME_INLINE Floats abs(Floats v) { return (Floats)((Ints)v & 0x7fffffff); }
REAME_INLINE Ints shift_left(Ints v, int bits) { return (Ints)((Words)v << bits); }
REAME_INLINE Ints signed_byte(Ints v, int index) { return shift_left(v, 24 - 8 * index) >> 24; }

// In every byte, the `count` bits that start at bit `from`, moved to start at bit `to`.
REAME_INLINE Ints bit_field(Ints v, int from, int count, int to = 0) {
    const Words moved = from >= to ? (Words)v >> (from - to) : (Words)v << (to - from);
    return (Ints)(moved & (((1u << count) - 1) << to) * 0x01010101u);
}

REAME_INLINE float max_lane(Floats v) {
    float result = v[0];
    for (int lane = 1; lane < kLanes; lane++) result = v[lane] > result ? v[lane] : result;
    return result;
}

REAME_INLINE float sum_lanes(Floats v) {
    float result = 0;
    for (int lane = 0; lane < kLanes; lane++) result += v[lane];
    return result;
}

// Calls body(count) with a constant, for a count from 1 to Max.
template <int Max, class Body>
REAME_INLINE void with_constant(int count, Body body) {
    if (count == Max) {
        body(std::integral_constant<int, Max>{});
    } else if constexpr (Max > 1) {
        with_constant<Max - 1>(count, body);
    }
}

}  // namespace reame
