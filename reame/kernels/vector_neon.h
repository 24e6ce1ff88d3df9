// The vector layer for NEON with the dot-product extension. vector.h describes the primitives.
#pragma once

#include <arm_neon.h>

namespace reame {

constexpr char kVariant[] = "neon";
constexpr int kLanes = 4;
constexpr int kTileVectors = 4;
constexpr int kProductRows = 4;
constexpr int kRegisters = 32;
constexpr bool kSignedCodes = true;
constexpr bool kShortPartials = false;

using Floats = float32x4_t;
using Ints = int32x4_t;

REAME_INLINE Floats load_halves(const void* from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t*)from)));
}

REAME_INLINE Floats load_int8s(const void* from) {
    int32_t bytes;
    std::memcpy(&bytes, from, sizeof bytes);
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes))))));
}

REAME_INLINE void split_halves(Ints pairs, Floats& low, Floats& high) {
    low = vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(pairs)));
    high = vcvt_f32_f16(vreinterpret_f16_s16(vshrn_n_s32(pairs, 16)));
}

REAME_INLINE void load_columns(const uint8_t* const* rows, size_t at, Ints* out) {
    Ints in[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) in[i] = (Ints)vld1q_u8(rows[i] + at);
    const Ints low02 = vzip1q_s32(in[0], in[2]), high02 = vzip2q_s32(in[0], in[2]);
    const Ints low13 = vzip1q_s32(in[1], in[3]), high13 = vzip2q_s32(in[1], in[3]);
    out[0] = vzip1q_s32(low02, low13);
    out[1] = vzip2q_s32(low02, low13);
    out[2] = vzip1q_s32(high02, high13);
    out[3] = vzip2q_s32(high02, high13);
}

REAME_INLINE Ints in_order(Ints v) { return v; }
REAME_INLINE Ints broadcast(const int32_t& word) { return vld1q_dup_s32(&word); }

REAME_INLINE Ints dot(Ints partial, Ints codes, Ints inputs) {
    return vdotq_s32(partial, (int8x16_t)codes, (int8x16_t)inputs);
}

REAME_INLINE Ints dot(Ints codes, Ints inputs) { return dot(Ints{}, codes, inputs); }

REAME_INLINE Ints dot_shorts(Ints a, Ints b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return partial * multiplier; }
REAME_INLINE Ints widen(Ints partial) { return partial; }
REAME_INLINE Ints byte_multiplier(Ints bytes, int index) { return bytes << (24 - 8 * index) >> 24; }

REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
REAME_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
REAME_INLINE Ints nearest(Floats v) { return vcvtnq_s32_f32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return vmaxvq_u32(vcgtq_f32(a, b)); }

}  // namespace reame
