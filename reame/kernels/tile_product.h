// The inner loop of a matrix product: blocks of one tile of weights, times a few rows of inputs.
//
// Sums are exact integers within a block, and blocks are added in order. So an output does not depend
// on which rows share its batch, or on the thread count.
#pragma once

#include "inputs.h"

namespace reame {

// A core reads two streams faster than one, so the two halves of each span of memory are fetched side by side.
// ARM keeps to one stream, since this has not been timed there.
constexpr uintptr_t kStreams = kLanes > 4 ? 2 : 1, kSpanBytes = 32 << 10, kStreamBytes = kSpanBytes / kStreams;
// Far enough ahead to cover the memory's latency. The first stream lags behind, by up to the length of the others.
constexpr int64_t kLatencyBytes = 4096, kPrefetchDistance = kLatencyBytes + kSpanBytes - kStreamBytes;

// Weights to fetch from memory meanwhile: `lines` cache lines for each 32 columns.
struct Prefetcher {
    const uint8_t* next;
    int lines;

    REAME_INLINE void fetch() {
        constexpr uintptr_t kStride = kStreams * kCacheLine;
        uintptr_t at = (uintptr_t(next) + kStride - 1) / kStride * kStride;
        for (next += lines * kCacheLine; at < uintptr_t(next); at += kStride) {
            const uintptr_t first = at / kSpanBytes * kSpanBytes + at % kSpanBytes / kStreams;
            UNROLLED_FOR (uintptr_t stream = 0; stream < kStreams; stream++)
                __builtin_prefetch((const void*)(first + stream * kStreamBytes), 0, 2);
        }
    }

    // A lone bundle fetches all of a block. Narrow vectors make blocks so short that the loop would slow it.
    template <class F>
    REAME_INLINE void fetch_for() {
        constexpr int kAll = ceil_div(kTileBlockBytes<F>, kCacheLine * F::kColumns / 32);
        if (kLanes > 4 || lines != kAll) return fetch();
        UNROLLED_FOR (int line = 0; line < kAll; line++, next += kCacheLine) __builtin_prefetch(next, 0, 2);
    }
};

// Hides from the compiler what a pointer leads to, so that it reads memory again instead of holding registers.
template <class T>
REAME_INLINE void make_opaque(T*& pointer) {
    asm volatile("" : "+r"(pointer));
}

// Where codes come from: the packed blocks themselves, or bytes that `expand_codes` has made of them.
// Expanding pays when many rows follow, since all of them then skip the shifts and masks.
enum class Codes { packed, expanded };

template <class F>
void expand_codes(const uint8_t* block, int64_t blocks, Ints* out) {
    for (; blocks > 0; blocks--, block += kTileBlockBytes<F>) {
        for (int pass = 0; pass < InputBlock<F>::kSteps / F::kPassSteps; pass++) {
            UNROLLED_FOR (int step = 0; step < F::kPassSteps; step++) {
                if (step % 8 == 0) make_opaque(block);
                UNROLLED_FOR (int v = 0; v < kTileVectors; v++) *out++ = F::codes({block, v}, pass, step);
            }
        }
    }
}

// A vector of outputs for each of a tile's vectors.
template <class Vector>
using TileRow = Vector[kTileVectors];

// Whether the registers hold a second set of sums beside the partial ones.
template <int Rows>
constexpr bool kRoomForSums = !kShortPartials && 2 * Rows * kTileVectors + 6 <= kRegisters;

template <class F, Codes From>
REAME_INLINE Ints codes_of(Strip strip, const TileRow<Ints>* expanded, int64_t pass, int step) {
    return in_order(From == Codes::expanded ? expanded[step][strip.vector] : F::codes(strip, pass, step));
}

// What the partial sums of the chain from step `first` on start at.
template <class F>
REAME_INLINE Ints start_of(const InputBlock<F>& inputs, int64_t pass, int first) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps;
    const int64_t chain = pass * (F::kPassSteps / kChainSteps) + first / kChainSteps;
    if constexpr (kFreeBroadcasts) {
        return broadcast(inputs.starts[chain]);
    } else {
        return load_again(inputs.starts + chain * kLanes);
    }
}

// `sum_chain` for kRowPairs. Each two rows have two partial sums, for half of a vector's outputs each.
// An odd row is paired with whatever follows its words, and those sums are dropped.
template <class F, int Rows, Codes From, class Finish>
REAME_INLINE void sum_chain_in_pairs(const uint8_t* block, const TileRow<Ints>* expanded, const InputBlock<F>* inputs,
                                     int64_t pass, int first, Finish finish) {
    TileRow<Ints> partials[(Rows + 1) / 2][2] = {};
    UNROLLED_FOR (int step = first; step < first + InputBlock<F>::kChainSteps; step++) {
        TileRow<Ints> codes;
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) codes[v] = codes_of<F, From>({block, v}, expanded, pass, step);
        UNROLLED_FOR (int row = 0; row < Rows; row += 2) {
            const Place at = Place{row, step / 2 * 2}.among(Rows);
            const Ints input = load<Ints>(inputs[at.row].codes + pass * F::kPassSteps + at.word);
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
                Ints& partial = partials[row / 2][step % 2][v];
                if (InputBlock<F>::kHasStarts && step < first + 2) partial = start_of(inputs[row], pass, first);
                partial = dot_pairs(partial, codes[v], input);
            }
        }
    }
    UNROLLED_FOR (int row = 0; row < Rows; row++) {
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++)
            finish(row, v, zip_pairs(partials[row / 2][0][v], partials[row / 2][1][v], row % 2));
    }
}

// Sums the chain of steps from `first` on, and calls finish(row, v, partial sum).
template <class F, int Rows, Codes From, class Finish>
REAME_INLINE void sum_chain(const uint8_t* block, const TileRow<Ints>* expanded, const InputBlock<F>* inputs,
                            int64_t pass, int first, Finish finish) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps;
    make_opaque(block);
    if constexpr (kRowPairs) return sum_chain_in_pairs<F, Rows, From>(block, expanded, inputs, pass, first, finish);
    TileRow<Ints> partials[Rows] = {};
    UNROLLED_FOR (int step = first; step < first + kChainSteps; step++) {
        TileRow<Ints> codes;
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) codes[v] = codes_of<F, From>({block, v}, expanded, pass, step);
        UNROLLED_FOR (int row = 0; row < Rows; row++) {
            const auto input = input_word(inputs[row].codes + pass * F::kPassSteps, step);
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
                Ints& partial = partials[row][v];
                if (step != first) {
                    partial = dot(partial, codes[v], input);
                } else if constexpr (InputBlock<F>::kHasStarts) {
                    partial = dot(start_of(inputs[row], pass, first), codes[v], input);
                } else {
                    partial = dot(codes[v], input);
                }
                if (step + 1 == first + kChainSteps) finish(row, v, partial);
            }
        }
    }
}

// A block of 32 columns, in one chain or two. The first one's totals wait in memory if registers are short.
template <class F, int Rows, Codes From>
REAME_INLINE void add_small_block(const uint8_t* block, const TileRow<Ints>* expanded, const InputBlock<F>* inputs,
                                  Prefetcher& ahead, TileRow<Floats>* sums) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps, kChains = F::kPassSteps / kChainSteps;
    ahead.fetch_for<F>();
    TileRow<Ints> totals[Rows], stored[Rows], *earlier = stored;
    UNROLLED_FOR (int chain = 0; chain < kChains; chain++) {
        if constexpr (kChains > 1 && Rows > 2) make_opaque(earlier);
        sum_chain<F, Rows, From>(block, expanded, inputs, 0, chain * kChainSteps, [&](int row, int v, Ints partial) {
            Ints total = kScaledChains<F> ? widen(partial, broadcast(inputs[row].multipliers[chain])) : widen(partial);
            if (chain > 0) total += earlier[row][v];
            (chain + 1 < kChains ? earlier : totals)[row][v] = in_order(total);
        });
    }
    if constexpr (!kRoomForSums<Rows>) make_opaque(sums);
    TileRow<Floats> scales;
    UNROLLED_FOR (int v = 0; v < kTileVectors; v++) scales[v] = F::scale({block, v});
    UNROLLED_FOR (int row = 0; row < Rows; row++) {
        const Floats input_scale = splat(inputs[row].scale);
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
            if constexpr (kFloatingSums<F>) {
                sums[row][v] = fma(((Floats)totals[row][v] - kRounder) * scales[v], inputs[row].scale, sums[row][v]);
            } else {
                sums[row][v] = fma(to_floats(totals[row][v]), scales[v] * input_scale, sums[row][v]);
            }
        }
    }
}

// For each output, the sum over the groups of its min times the group's inputs.
template <class F>
class Mins {
  public:
    REAME_INLINE explicit Mins(Strip strip) {
        UNROLLED_FOR (int i = 0; i < kVectors; i++)
            mins_[i] = kFastShorts ? F::mins(strip, i / 2) >> i % 2 * 8 & 0x00ff00ff : F::mins(strip, i);
    }

    REAME_INLINE Ints times(const InputBlock<F>& inputs) const {
        Ints sum{};
        if constexpr (kFastShorts) {
            const auto* sums = reinterpret_cast<const int32_t*>(inputs.sums);
            UNROLLED_FOR (int i = 0; i < 4; i++) sum = dot_shorts(sum, mins_[i], broadcast(sums[i]));
        } else {
            const auto* digits = reinterpret_cast<const int32_t*>(inputs.digits);
            UNROLLED_FOR (int i = 3; i >= 0; i--)
                sum = dot(i == 1 ? shift_left(sum, 7) : sum, mins_[i % 2], input_word(digits, i));
        }
        return sum;
    }

  private:
    static constexpr int kVectors = kFastShorts ? 4 : 2;
    Ints mins_[kVectors];
};

// Scales one vector's totals for a block of 256 columns, and adds them to the sums.
template <class F, int Rows>
REAME_INLINE void add_totals(Strip strip, const InputBlock<F>* inputs, const TileRow<Ints>* totals,
                             TileRow<Floats>* sums) {
    const int v = strip.vector;
    if constexpr (F::kHasMins) {
        Floats scale, min_scale;
        F::scales(strip, scale, min_scale);
        const Mins<F> mins(strip);
        UNROLLED_FOR (int row = 0; row < Rows; row++) {
            const Ints excess = mins.times(inputs[row]);
            const Floats value = fma(to_floats(excess), -min_scale, to_floats(totals[row][v]) * scale);
            sums[row][v] = fma(value, splat(inputs[row].scale), sums[row][v]);
        }
    } else {
        const Floats scale = F::scale(strip);
        UNROLLED_FOR (int row = 0; row < Rows; row++) {
            sums[row][v] = fma(to_floats(totals[row][v]), scale * inputs[row].scale, sums[row][v]);
        }
    }
}

// A block of 256 columns: the partial sums need the registers, so the multipliers wait in memory.
template <class F, int Rows, Codes From>
REAME_INLINE void add_large_block(const uint8_t* block, const TileRow<Ints>* expanded, const InputBlock<F>* inputs,
                                  Prefetcher& ahead, TileRow<Floats>* sums) {
    constexpr int kSteps = InputBlock<F>::kSteps, kGroups = kSteps / F::kGroupSteps;
    TileRow<Ints> multipliers[kGroups], stored_totals[Rows], *totals = stored_totals;
    UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
        UNROLLED_FOR (int group = 0; group < kGroups; group++) {
            multipliers[group][v] = byte_multiplier(F::multipliers({block, v}, group / 4), group % 4);
        }
        UNROLLED_FOR (int row = 0; row < Rows; row++) totals[row][v] = in_order(Ints{});
    }
#pragma GCC unroll 1
    for (int64_t pass = 0; pass < kSteps / F::kPassSteps; pass++) {
        UNROLLED_FOR (int step = 0; step < F::kPassSteps; step += InputBlock<F>::kChainSteps) {
            if (step % 8 == 0) ahead.fetch_for<F>();
            if constexpr (!kRoomForSums<Rows>) make_opaque(totals);
            const Ints* multiplier = multipliers[pass * (F::kPassSteps / F::kGroupSteps) + step / F::kGroupSteps];
            sum_chain<F, Rows, From>(block, expanded + pass * F::kPassSteps, inputs, pass, step,
                                     [&](int row, int v, Ints partial) {
                                         totals[row][v] = in_order(totals[row][v] + widen(partial, multiplier[v]));
                                     });
        }
    }
    make_opaque(block);
    make_opaque(sums);
    UNROLLED_FOR (int v = 0; v < kTileVectors; v++) add_totals<F, Rows>({block, v}, inputs, totals, sums);
}

template <int Rows>
REAME_INLINE void copy_sums(const TileRow<Floats>* from, TileRow<Floats>* to) {
    UNROLLED_FOR (int row = 0; row < Rows; row++) {
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) to[row][v] = from[row][v];
    }
}

// `inputs` holds the rows' first blocks, then their second blocks, and so on.
template <class F, int Rows, Codes From>
__attribute__((noinline)) void multiply_blocks(const uint8_t* block, const TileRow<Ints>* expanded,
                                               const InputBlock<F>* inputs, int64_t blocks, Prefetcher ahead,
                                               TileRow<Floats>* stored_sums) {
    constexpr bool kHoldSums = kRoomForSums<Rows> && !F::kHasMultipliers;
    TileRow<Floats> held[Rows], *sums = kHoldSums ? held : stored_sums;
    if constexpr (kHoldSums) copy_sums<Rows>(stored_sums, held);
    for (; blocks > 0; blocks--, block += kTileBlockBytes<F>, inputs += Rows) {
        if constexpr (F::kHasMultipliers) {
            add_large_block<F, Rows, From>(block, expanded, inputs, ahead, sums);
        } else {
            add_small_block<F, Rows, From>(block, expanded, inputs, ahead, sums);
        }
        if constexpr (From == Codes::expanded) expanded += InputBlock<F>::kSteps;
    }
    if constexpr (kHoldSums) copy_sums<Rows>(held, stored_sums);
}

}  // namespace reame
