// The vector layer: all that the kernels know about the CPU.
//
// Arithmetic uses the compiler's vector types: Floats, Ints, and Shiftable, which is bytes if the CPU can shift those.
// Each instruction set adds the same few primitives:
//
//   load_halves(p), load_int8s(p)   kLanes f16 or int8 values, as floats
//   store_halves(p, v)              floats, as f16
//   split_halves(v, low, high)      the two f16 values in each lane, as floats
//   load_columns(rows, at, out)     16 bytes from each of kLanes rows; out[i] holds word i of every row
//   transpose(v)                    kLanes vectors of words, in place
//   input_word(words, i)            word i, in the form in which `dot` takes its inputs
//   dot(partial, codes, inputs)     adds the products of each lane's four bytes to a partial sum
//   dot(codes, inputs)              the same, to start one
//   widen(partial)                  a partial sum as int32
//   widen(partial, multiplier)      the same, times a value from byte_multiplier(v, i): signed byte i of each lane
//   in_order(v)                     v, computed before any sum that uses it
//   fma, max, nearest, any_greater, sum_lanes, max_lane
//
// and these constants:
//
//   kLanes, kRegisters              32-bit lanes in a vector, and vector registers
//   kTileVectors, kProductRows      the vectors of outputs and rows of inputs that a product keeps in registers
//   kSignedCodes                    whether `dot` takes signed codes; its inputs are always signed
//   kShortPartials                  whether a partial sum is a pair of int16, which can overflow
//   kFastShorts                     whether `dot_shorts` multiplies more numbers in a cycle than `fma`
//   kFastConversions                whether `to_floats` costs no more than a subtraction
//   kFreeBroadcasts                 whether loading a word into every lane leaves the arithmetic units alone
//   kRowPairs                       whether products take two rows of inputs at once, through `dot_pairs`
//
// The primitives that only some layers need are declared below.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#define REAME_INLINE inline __attribute__((always_inline))
// Arrays that are indexed only by unrolled loops stay in registers.
#define UNROLLED_FOR _Pragma("GCC unroll 64") for

#if defined(__AVX512VNNI__) && defined(__AVX512BW__)
#include "vector_avx512.h"
#elif defined(__AVXVNNI__) && defined(__FMA__) && defined(__F16C__)
#include "vector_avxvnni.h"
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include "vector_avx2.h"
#elif defined(__aarch64__) && defined(__ARM_FEATURE_MATMUL_INT8)
#include "vector_i8mm.h"
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#include "vector_neon.h"
#else
#error "Reame's kernels need AVX2, AVX-512 VNNI, or NEON with dot product and float16"
#endif

namespace reame {

// With kFastShorts: adds the products of each lane's two int16 to an int32.
Ints dot_shorts(Ints sum, Ints a, Ints b);
// Without it: a * b + c, in f32 and in f16.
Floats fma(Floats a, float b, Floats c);
Ints fma_halves(Ints a, uint16_t b, Ints c);

// With kFreeBroadcasts: a word from memory, in every lane.
Ints broadcast(const int32_t& word);
// Without it: a vector from memory, and never a copy of a register, which would take a turn on the arithmetic units.
Ints load_again(const int32_t* words);

// With kRowPairs, a vector is two pairs of words. Lane 2 * i + j gains the dot product of pair i of the inputs and
// pair j of the codes.
Ints dot_pairs(Ints partial, Ints codes, Ints inputs);
// The words, or the pairs, of one half of a and of b, in turns.
Ints zip_words(Ints a, Ints b, int half);
Ints zip_pairs(Ints a, Ints b, int half);

constexpr int kVectorBytes = 4 * kLanes;
constexpr bool kByteShifts = sizeof(Shiftable{}[0]) == 1;
constexpr int kCacheLine = 64;
constexpr float kLog2E = 1.44269504f;
// Adding this to a small float rounds it, and leaves the whole number in the low bits.
constexpr float kRounder = 0x1.8p23f;
constexpr int32_t kRounderBits = 0x4b400000;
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
REAME_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
REAME_INLINE Ints shift_left(Ints v, int bits) { return (Ints)((Words)v << bits); }
REAME_INLINE Ints signed_byte(Ints v, int index) { return shift_left(v, 24 - 8 * index) >> 24; }

// In every byte, the `count` bits that start at bit `from`, moved to start at bit `to`.
REAME_INLINE Ints bit_field(Ints v, int from, int count, int to = 0) {
    const Words moved = (Words)(from >= to ? (Shiftable)v >> (from - to) : (Shiftable)v << (to - from));
    // A shift of bytes brings in zeros.
    if (kByteShifts && from + count == 8 && to == 0) return (Ints)moved;
    return (Ints)(moved & (((1u << count) - 1) << to) * 0x01010101u);
}

// 2 to the power x, within 3 parts in a million, for x up to 100. Tiny results become 0, which keeps
// masked cells out of attention's sums, and slow subnormal numbers out of products.
REAME_INLINE Floats exp2(Floats x) {
    const Floats floor = splat(-64.0f), clamped = max(x, floor);
    const Floats rounded = clamped + kRounder, f = clamped - (rounded - kRounder);
    Floats power = splat(9.570102e-3f);
    UNROLLED_FOR (float coefficient : {5.591786e-2f, 2.4024745e-1f, 6.9312181e-1f, 9.9999926e-1f})
        power = fma(power, f, splat(coefficient));
    return (Floats)(((Ints)power + shift_left((Ints)rounded, 23)) & (x > floor));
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
