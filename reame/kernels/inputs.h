// Rounding a product's inputs to int8, in the form that one weight format needs.
#pragma once

#include <algorithm>

#include "formats.h"

namespace reame {

// With int16 partial sums, Q8_0's products would overflow at once. So the inputs of each partial sum get a scale
// of their own, which keeps it in range (see `chain_bound`) and is applied for free when it is widened.
template <class F>
constexpr bool kScaledChains = kShortPartials && F::kLargest == 128;
// Four int16 sums, each times such a multiplier, fit in an int32.
constexpr float kLargestMultiplier = 16383;

// Where converting is slow, a small block's sum starts at the bits of kRounder. Less kRounder, it is then a float.
template <class F>
constexpr bool kFloatingSums = !kFastConversions && !F::kHasMultipliers;

// How many steps add up in one partial sum before it is widened: a whole group, or as many as fit in int16.
template <class F>
constexpr int chain_steps() {
    int steps = F::kGroupSteps;
    while (kShortPartials && steps > 4 && steps * 2 * F::kLargest * 127 > INT16_MAX) steps /= 2;
    return steps;
}

// The inputs that meet one block of weights.
template <class F>
struct InputBlock {
    static constexpr int kSteps = F::kColumns / 4, kChainSteps = chain_steps<F>();
    static constexpr bool kHasStarts = F::kOffset != 0 || kFloatingSums<F>;
    static constexpr int kStartWords = !kHasStarts ? 0 : kFreeBroadcasts ? 1 : kLanes;

    int32_t codes[kSteps];
    // Each partial sum starts at -kOffset times its inputs, which cancels the offset in the weights' codes.
    // With kRowPairs, the first of two rows holds the starts of both, in two lanes each.
    int32_t starts[kSteps / kChainSteps * kStartWords];
    // An int16 for each half of a partial sum: how many times `scale` its inputs' scale is.
    int32_t multipliers[kScaledChains<F> ? kSteps / kChainSteps : 0];
    // The sum of each group's inputs, to meet its min. In the order 0 2 1 3 4 6 5 7, as even and odd bytes unpack.
    int16_t sums[F::kHasMins && kFastShorts ? 8 : 0];
    // Or as two digits to the base 128, for `dot`: the low ones, then the high ones.
    int8_t digits[F::kHasMins && !kFastShorts ? 16 : 0];
    float scale;
};

// With kRowPairs, two rows share the `codes` of their neighbouring blocks, so that one load serves both.
// Of every four words of either row, the first block has the first two, and the second block the others:
//
//   first block:   | row 0: words 0, 1 | row 1: words 0, 1 | row 0: words 4, 5 | row 1: words 4, 5 | ...
//   second block:  | row 0: words 2, 3 | row 1: words 2, 3 | ...
//
// A bundle's odd row keeps the plain order.
struct Place {
    int row, word;

    // Where that word of that row lies, in a bundle of so many rows.
    constexpr Place among(int rows) const {
        if (!kRowPairs || (row | 1) >= rows) return *this;
        return {row / 2 * 2 + word / 2 % 2, word / 4 * 4 + row % 2 * 2 + word % 2};
    }
};

// The magnitude that becomes 127, for the eight inputs of a scaled int16 sum: the pairs at x, x + 4, x + 8 and x + 12.
//
// The instruction that adds a pair's products saturates, and codes reach 255, so a pair may sum to 128 at most.
// Weights reach 128, so all eight may total 255 in magnitude. Both limits leave room for rounding, and
// 248 lets eight equal inputs round exactly.
REAME_INLINE Floats chain_bound(const Floats* x) {
    Floats largest{}, total{};
    UNROLLED_FOR (int at = 0; at < 16; at += 4) {
        const Floats a = abs(x[at]), b = abs(x[at + 1]);
        largest = max(max(largest, abs(x[at] + x[at + 1])), max(a, b));
        total += a + b;
    }
    return max(largest, total * (127.0f / 248));
}

// The magnitude that becomes 127, for 32 inputs in each lane.
REAME_INLINE Floats block_bound(const Floats* x) {
    Floats largest[4] = {};
    UNROLLED_FOR (int i = 0; i < 32; i++) largest[i % 4] = max(largest[i % 4], abs(x[i]));
    return max(max(largest[0], largest[1]), max(largest[2], largest[3]));
}

REAME_INLINE Ints pair_of_shorts(Ints low, Ints high) { return (low & 0xffff) | shift_left(high, 16); }

REAME_INLINE float largest_of_256(const float* x) {
    Floats largest[4] = {};
    UNROLLED_FOR (int i = 0; i < 256 / kLanes; i++)
        largest[i % 4] = max(largest[i % 4], abs(load<Floats>(x + i * kLanes)));
    return max_lane(max(max(largest[0], largest[1]), max(largest[2], largest[3])));
}

// Quantises row `index` of a bundle. `out` holds the rows' first blocks, then their second blocks, and so on.
// Each lane takes a run of 32 inputs, so all sums are vertical.
template <class F>
void quantise_row(const float* row, int64_t columns, InputBlock<F>* out, int index, int rows) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps, kChains = 8 / kChainSteps, kRuns = F::kColumns / 32;
    constexpr int kStartWords = InputBlock<F>::kStartWords;
    const int runs = columns / 32;
    float large_block_bound = 0;
    for (int first = 0; first < runs; first += kLanes) {
        const int lanes = std::min(kLanes, runs - first);
        const uint8_t* from[kLanes];
        for (int lane = 0; lane < kLanes; lane++)
            from[lane] = (const uint8_t*)(row + 32 * std::min(first + lane, runs - 1));
        Floats x[32], bound{}, chain_bounds[kChains][2];
        UNROLLED_FOR (int step = 0; step < 8; step++) {
            Ints bits[4];
            load_columns(from, 16 * step, bits);
            UNROLLED_FOR (int i = 0; i < 4; i++) x[4 * step + i] = (Floats)bits[i];
        }
        if constexpr (kScaledChains<F>) {
            UNROLLED_FOR (int i = 0; i < 2 * kChains; i++) {
                bound = max(bound, chain_bounds[i / 2][i % 2] = chain_bound(x + i / 2 * 16 + i % 2 * 2));
            }
        } else if constexpr (kRuns == 1) {
            bound = block_bound(x);
        } else {
            UNROLLED_FOR (int lane = 0; lane < kLanes; lane++) {
                if (lane < lanes && (first + lane) % kRuns == 0)
                    large_block_bound = largest_of_256(row + 32 * (first + lane));
                bound[lane] = large_block_bound;
            }
        }
        // The floor keeps the inverse finite on zeros.
        const Floats scale = max(bound, splat(1e-30f)) * (1.0f / 127 / (kScaledChains<F> ? kLargestMultiplier - 1 : 1));
        const Floats inverse = 1.0f / scale;

        Ints codes[8], starts[kChains], multipliers[kChains], sum{};
        UNROLLED_FOR (int chain = 0; chain < kChains; chain++) {
            Floats inverses[2] = {inverse, inverse};
            if constexpr (kScaledChains<F>) {
                Ints times[2];
                UNROLLED_FOR (int half = 0; half < 2; half++) {
                    times[half] = nearest(fma(chain_bounds[chain][half], inverse * (1.0f / 127), splat(0.501f)));
                    inverses[half] /= to_floats(times[half]);
                }
                multipliers[chain] = pair_of_shorts(times[0], times[1]);
            }
            Ints low{}, high{};
            UNROLLED_FOR (int step = chain * kChainSteps; step < (chain + 1) * kChainSteps; step++) {
                Ints q[4];
                UNROLLED_FOR (int i = 0; i < 4; i++) q[i] = nearest(x[4 * step + i] * inverses[i / 2]);
                codes[step] = (q[0] & 255) | (q[1] & 255) << 8 | (q[2] & 255) << 16 | shift_left(q[3], 24);
                low += q[0] + q[1];
                high += q[2] + q[3];
            }
            sum += low + high;
            starts[chain] =
                kShortPartials ? pair_of_shorts(low * -F::kOffset, high * -F::kOffset) : (low + high) * -F::kOffset;
            if constexpr (kFloatingSums<F>) starts[chain] += kRounderBits;
        }

        for (int lane = 0; lane < lanes; lane++) {
            InputBlock<F>* const blocks = out + (first + lane) / kRuns * rows;
            InputBlock<F>& block = blocks[index];
            const int run = (first + lane) % kRuns;
            UNROLLED_FOR (int step = 0; step < 8; step++) {
                const Place at = Place{index, step}.among(rows);
                blocks[at.row].codes[8 * run + at.word] = codes[step][lane];
            }
            int32_t* const own_starts = kRowPairs ? blocks[index / 2 * 2].starts + index % 2 * 2 : block.starts;
            UNROLLED_FOR (int chain = 0; chain < kChains; chain++) {
                UNROLLED_FOR (int word = 0; word < kStartWords / (kRowPairs ? 2 : 1); word++)
                    own_starts[(kChains * run + chain) * kStartWords + word] = starts[chain][lane];
            }
            if constexpr (kScaledChains<F>) {
                UNROLLED_FOR (int chain = 0; chain < kChains; chain++)
                    block.multipliers[chain] = multipliers[chain][lane];
            }
            if constexpr (F::kHasMins && kFastShorts) {
                block.sums[(run & 4) | (run & 1) << 1 | (run & 2) >> 1] = sum[lane];
            } else if constexpr (F::kHasMins) {
                block.digits[run] = sum[lane] & 127;
                block.digits[8 + run] = sum[lane] >> 7;
            }
            block.scale = scale[lane];
        }
    }
}

}  // namespace reame
