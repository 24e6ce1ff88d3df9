// Rounding a product's inputs to int8, in the form that one weight format needs.
#pragma once

#include <algorithm>

#include "formats.h"

namespace reame {

// How many steps add up in one partial sum before it is widened: a whole group, or as many as fit in int16.
// Q8_0 would not fit even one, so there we keep its inputs small enough for two (see `input_bound`).
template <class F>
constexpr int chain_steps() {
    int steps = F::kGroupSteps;
    while (kShortPartials && steps > 2 && steps * 2 * F::kLargest * 127 > INT16_MAX) steps /= 2;
    return steps;
}

// The inputs that meet one block of weights.
template <class F>
struct InputBlock {
    static constexpr int kSteps = F::kColumns / 4, kChainSteps = chain_steps<F>();

    int32_t codes[kSteps];
    // Each partial sum starts at -kOffset times its inputs, which cancels the offset in the weights' codes.
    int32_t starts[F::kOffset ? kSteps / kChainSteps : 0];
    // The sum of each group's inputs, to meet its min. In the order 0 2 1 3 4 6 5 7, as even and odd bytes unpack.
    int16_t sums[F::kHasMins ? 8 : 0];
    float scale;
};

// The magnitude that becomes 127, for 32 inputs in each lane.
//
// With int16 partial sums, Q8_0 needs two more limits. The instruction that adds two products saturates,
// and codes reach 255, so two neighbours may sum to 128 at most. A chain adds four products of weights
// up to 128, so its four inputs may total 255 in magnitude. Both leave room for rounding.
template <class F>
REAME_INLINE Floats input_bound(const Floats* x) {
    Floats bound{};
    UNROLLED_FOR (int i = 0; i < 32; i += 8) {
        UNROLLED_FOR (int at = i; at < i + 4; at += 2) {
            const Floats a = x[at], b = x[at + 1], c = x[at + 4], d = x[at + 5];
            Floats largest = max(max(abs(a), abs(b)), max(abs(c), abs(d)));
            if constexpr (kShortPartials && F::kLargest == 128) {
                const Floats total = abs(a) + abs(b) + abs(c) + abs(d);
                largest = max(max(largest, total * 0.501f), max(abs(a + b), abs(c + d)));
            }
            bound = max(bound, largest);
        }
    }
    return bound;
}

REAME_INLINE float largest_of_256(const float* x) {
    Floats largest[4] = {};
    UNROLLED_FOR (int i = 0; i < 256 / kLanes; i++)
        largest[i % 4] = max(largest[i % 4], abs(load<Floats>(x + i * kLanes)));
    return max_lane(max(max(largest[0], largest[1]), max(largest[2], largest[3])));
}

// Quantises one row into out[0], out[stride], ... Each lane takes a run of 32 inputs, so all sums are vertical.
template <class F>
void quantise_row(const float* row, int64_t columns, InputBlock<F>* out, int stride) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps, kChains = 8 / kChainSteps, kRuns = F::kColumns / 32;
    const int runs = columns / 32;
    float block_bound = 0;
    for (int first = 0; first < runs; first += kLanes) {
        const int lanes = std::min(kLanes, runs - first);
        const uint8_t* from[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            from[lane] = (const uint8_t*)(row + 32 * std::min(first + lane, runs - 1));
        Floats x[32], bound{};
        UNROLLED_FOR (int step = 0; step < 8; step++) {
            Ints bits[4];
            load_columns(from, 16 * step, bits);
            UNROLLED_FOR (int i = 0; i < 4; i++) x[4 * step + i] = (Floats)bits[i];
        }
        if constexpr (kRuns == 1) {
            bound = input_bound<F>(x);
        } else {
            UNROLLED_FOR (int lane = 0; lane < kLanes; lane++) {
                if (lane < lanes && (first + lane) % kRuns == 0)
                    block_bound = largest_of_256(row + 32 * (first + lane));
                bound[lane] = block_bound;
            }
        }
        // The floor keeps the inverse finite on zeros.
        const Floats scale = max(bound, splat(1e-30f)) * (1.0f / 127), inverse = 1.0f / scale;

        Ints codes[8], starts[kChains], sum{};
        UNROLLED_FOR (int chain = 0; chain < kChains; chain++) {
            Ints low{}, high{};
            UNROLLED_FOR (int step = chain * kChainSteps; step < (chain + 1) * kChainSteps; step++) {
                Ints q[4];
                UNROLLED_FOR (int i = 0; i < 4; i++) q[i] = nearest(x[4 * step + i] * inverse);
                codes[step] = (q[0] & 255) | (q[1] & 255) << 8 | (q[2] & 255) << 16 | shift_left(q[3], 24);
                low += q[0] + q[1];
                high += q[2] + q[3];
            }
            sum += low + high;
            starts[chain] = kShortPartials ? (low * -F::kOffset & 0xffff) | shift_left(high * -F::kOffset, 16)
                                           : (low + high) * -F::kOffset;
        }

        for (int lane = 0; lane < lanes; lane++) {
            InputBlock<F>& block = out[(first + lane) / kRuns * stride];
            const int run = (first + lane) % kRuns;
            UNROLLED_FOR (int step = 0; step < 8; step++) block.codes[8 * run + step] = codes[step][lane];
            if constexpr (F::kOffset != 0) {
                UNROLLED_FOR (int chain = 0; chain < kChains; chain++)
                    block.starts[kChains * run + chain] = starts[chain][lane];
            }
            if constexpr (F::kHasMins) block.sums[(run & 4) | (run & 1) << 1 | (run & 2) >> 1] = sum[lane];
            block.scale = scale[lane];
        }
    }
}

}  // namespace reame
