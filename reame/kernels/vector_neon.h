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
constexpr bool kFastShorts = false;

using Floats = float32x4_t;
using Ints = int32x4_t;

REAME_INLINE Floats load_halves(const void* from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t*)from)));
}

REAME_INLINE void store_halves(void* to, Floats v) { vst1_u8((uint8_t*)to, vreinterpret_u8_f16(vcvt_f16_f32(v))); }

REAME_INLINE Floats load_int8s(const void* from) {
    int32_t bytes;
    std::memcpy(&bytes, from, sizeof bytes);
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes))))));
}

REAME_INLINE void split_halves(Ints pairs, Floats& low, Floats& high) {
    low = vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(pairs)));
    high = vcvt_f32_f16(vreinterpret_f16_s16(vshrn_n_s32(pairs, 16)));
}

REAME_INLINE void transpose(Ints* v) {
    const Ints low02 = vzip1q_s32(v[0], v[2]), high02 = vzip2q_s32(v[0], v[2]);
    const Ints low13 = vzip1q_s32(v[1], v[3]), high13 = vzip2q_s32(v[1], v[3]);
    v[0] = vzip1q_s32(low02, low13);
    v[1] = vzip2q_s32(low02, low13);
    v[2] = vzip1q_s32(high02, high13);
    v[3] = vzip2q_s32(high02, high13);
}

REAME_INLINE void load_columns(const uint8_t* const* rows, size_t at, Ints* out) {
    UNROLLED_FOR (int i = 0; i < 4; i++) out[i] = (Ints)vld1q_u8(rows[i] + at);
    transpose(out);
}

REAME_INLINE Ints in_order(Ints v) { return v; }
REAME_INLINE Ints broadcast(const int32_t& word) { return vld1q_dup_s32(&word); }

// The dot product can take its inputs from one lane of a register, so one load serves four steps.
struct InputLane {
    int8x16_t words;
    int lane;  // a constant once the loops are unrolled
};

REAME_INLINE InputLane input_word(const int32_t* words, int index) {
    return {(int8x16_t)vld1q_s32(words + index / 4 * 4), index % 4};
}

REAME_INLINE Ints dot(Ints partial, Ints codes, InputLane inputs) {
    switch (inputs.lane) {
        case 0:
            return vdotq_laneq_s32(partial, (int8x16_t)codes, inputs.words, 0);
        case 1:
            return vdotq_laneq_s32(partial, (int8x16_t)codes, inputs.words, 1);
        case 2:
            return vdotq_laneq_s32(partial, (int8x16_t)codes, inputs.words, 2);
        default:
            return vdotq_laneq_s32(partial, (int8x16_t)codes, inputs.words, 3);
    }
}

REAME_INLINE Ints dot(Ints codes, InputLane inputs) { return dot(Ints{}, codes, inputs); }

REAME_INLINE Ints dot_shorts(Ints sum, Ints a, Ints b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return partial * multiplier; }
REAME_INLINE Ints widen(Ints partial) { return partial; }
REAME_INLINE Ints byte_multiplier(Ints bytes, int index) { return bytes << (24 - 8 * index) >> 24; }

REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
REAME_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
REAME_INLINE Ints nearest(Floats v) { return vcvtnq_s32_f32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return vmaxvq_u32(vcgtq_f32(a, b)); }
REAME_INLINE float sum_lanes(Floats v) { return vaddvq_f32(v); }
REAME_INLINE float max_lane(Floats v) { return vmaxvq_f32(v); }

}  // namespace reame
