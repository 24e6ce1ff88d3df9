// The vector layer for NEON with int8 matrix products, which do twice the work of a dot product.
// vector.h describes the primitives.
#pragma once

#include "vector_128.h"

namespace reame {

constexpr char kVariant[] = "i8mm";
constexpr bool kRowPairs = true;

REAME_INLINE Ints dot_pairs(Ints partial, Ints codes, Ints inputs) {
    return vmmlaq_s32(partial, (int8x16_t)inputs, (int8x16_t)codes);
}

REAME_INLINE Ints zip_words(Ints a, Ints b, int half) { return half ? vzip2q_s32(a, b) : vzip1q_s32(a, b); }

REAME_INLINE Ints zip_pairs(Ints a, Ints b, int half) {
    return (Ints)(half ? vzip2q_s64((int64x2_t)a, (int64x2_t)b) : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

}  // namespace reame
