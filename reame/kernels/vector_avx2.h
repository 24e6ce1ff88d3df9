// The vector layer for AVX2 with FMA and F16C. vector.h describes the primitives.
#pragma once

#include "vector_256.h"

namespace reame {

constexpr char kVariant[] = "avx2";
constexpr int kProductRows = 6;
// A partial sum is two int16 a lane: one for bytes 0 and 1, one for bytes 2 and 3.
constexpr bool kShortPartials = true;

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

REAME_INLINE Ints dot_shorts(Ints sum, Ints a, Ints b) {
    Ints products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
}

REAME_INLINE Ints widen(Ints partial, Ints multiplier) {
    return (Ints)_mm256_madd_epi16((__m256i)partial, (__m256i)multiplier);
}

REAME_INLINE Ints widen(Ints partial) { return widen(partial, (Ints)_mm256_set1_epi16(1)); }

REAME_INLINE Ints byte_multiplier(Ints bytes, int index) {
    const Ints everywhere = Ints{0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101 + index * 0x01010101;
    return (Ints)_mm256_srai_epi16(_mm256_shuffle_epi8((__m256i)bytes, (__m256i)everywhere), 8);
}

}  // namespace reame
