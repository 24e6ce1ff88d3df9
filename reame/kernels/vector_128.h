// The primitives that the two ARM layers share. vector.h describes them.
#pragma once

#include <arm_neon.h>

namespace reame {

constexpr int kLanes = 4;
// Four rows of two vectors leave room for a second set of sums, and for the codes and their masks.
constexpr int kTileVectors = 2;
constexpr int kProductRows = 4;
constexpr int kRegisters = 32;
constexpr bool kSignedCodes = true;
constexpr bool kShortPartials = false;
constexpr bool kFastShorts = false;
constexpr bool kFastConversions = false;
constexpr bool kFreeBroadcasts = false;

using Floats = float32x4_t;
using Ints = int32x4_t;
using Shiftable = uint8x16_t;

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

// Left free, GCC moves all of a block's loads to its start, and spills them. It moves nothing past this.
REAME_INLINE Ints in_order(Ints v) {
    asm volatile("" : : "w"(v));
    return v;
}

REAME_INLINE Ints load_again(const int32_t* words) {
    Ints v;
    asm volatile("ldr %q0, %1" : "=w"(v) : "m"(*(const int32_t (*)[kLanes])words));
    return v;
}

// The dot product can take its inputs from one lane of a register, so one load serves four steps.
struct InputLane {
    int8x16_t words;
    int lane;  // a constant once the loops are unrolled
};

REAME_INLINE InputLane input_word(const int32_t* words, int index) {
    return {(int8x16_t)vld1q_s32(words + index / 4 * 4), index % 4};
}

// In assembly, because GCC 12 copies the sum at every few uses of the intrinsic.
template <int Lane = 0>
REAME_INLINE Ints dot(Ints partial, Ints codes, InputLane inputs) {
    if constexpr (Lane < 3) {
        if (inputs.lane != Lane) return dot<Lane + 1>(partial, codes, inputs);
    }
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(partial) : "w"(codes), "w"(inputs.words), "i"(Lane));
    return partial;
}

REAME_INLINE Ints dot(Ints codes, InputLane inputs) { return dot(Ints{}, codes, inputs); }

REAME_INLINE Ints widen(Ints partial, Ints multiplier) { return partial * multiplier; }
REAME_INLINE Ints widen(Ints partial) { return partial; }
REAME_INLINE Ints byte_multiplier(Ints bytes, int index) { return bytes << (24 - 8 * index) >> 24; }

// In assembly, because GCC would first copy a number that is used twice to every lane.
REAME_INLINE Floats fma(Floats a, float b, Floats c) {
    asm("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

REAME_INLINE Ints fma_halves(Ints a, uint16_t b, Ints c) {
#ifdef __clang__  // It has no "x" registers for a number.
    return (Ints)vfmaq_f16((float16x8_t)c, (float16x8_t)a, (float16x8_t)vdupq_n_u16(b));
#else
    asm("fmla %0.8h, %1.8h, %2.h[0]" : "+w"(c) : "w"(a), "x"(b));
    return c;
#endif
}

REAME_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
REAME_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
REAME_INLINE Ints nearest(Floats v) { return vcvtnq_s32_f32(v); }
REAME_INLINE bool any_greater(Floats a, Floats b) { return vmaxvq_u32(vcgtq_f32(a, b)); }
REAME_INLINE float sum_lanes(Floats v) { return vaddvq_f32(v); }
REAME_INLINE float max_lane(Floats v) { return vmaxvq_f32(v); }

}  // namespace reame
