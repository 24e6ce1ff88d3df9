// The vector layer for AVX-VNNI: AVX2's registers, with byte products that add up in int32.
// vector.h describes the primitives.
#pragma once

#include "vector_256.h"

// Without this prefix the instructions would be AVX-512's. A test drops it, to put macros in their place.
#ifndef REAME_VEX
#define REAME_VEX "%{vex%} "
#endif

namespace reame {

constexpr char kVariant[] = "avxvnni";
constexpr int kProductRows = 6;
constexpr bool kShortPartials = false;

// In assembly, because GCC 12 copies the sum at each use of the intrinsic, and there is no register to spare.
REAME_INLINE Ints dot(Ints partial, Ints codes, Ints inputs) {
    asm volatile(REAME_VEX "vpdpbusd %2, %1, %0" : "+x"(partial) : "x"(codes), "x"(inputs));
    return partial;
}

REAME_INLINE Ints dot_shorts(Ints sum, Ints a, Ints b) {
    asm volatile(REAME_VEX "vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

REAME_INLINE Ints dot(Ints codes, Ints inputs) { return dot(Ints{}, codes, inputs); }
REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return partial * multiplier; }
REAME_INLINE Ints widen(Ints partial) { return partial; }
REAME_INLINE Ints byte_multiplier(Ints bytes, int index) { return bytes << (24 - 8 * index) >> 24; }

}  // namespace reame
