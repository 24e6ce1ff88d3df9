// The inner loop of a matrix product: one tile of weights times a few rows of inputs.
//
// Sums are exact integers within a block, and blocks are added in order. So an output does not depend
// on which rows share its batch, or on the thread count.
#pragma once

#include "inputs.h"

namespace reame {

// Weights to fetch from memory meanwhile: `lines` cache lines for each 32 columns.
struct Lookahead {
    const uint8_t* next;
    int lines;

    REAME_INLINE void fetch() {
        for (int line = 0; line < lines; line++, next += kCacheLine) __builtin_prefetch(next, 0, 2);
    }
};

// Adds the chain of steps from `first` on to the block's totals.
template <class F, int Rows>
REAME_INLINE void add_chain(const uint8_t* block, const InputBlock<F>* inputs, int first,
                            Ints (&totals)[Rows][kTileVectors]) {
    constexpr int kChainSteps = InputBlock<F>::kChainSteps;
    // A short chain is finished row by row, so that its partial sums need no registers beside the totals.
    constexpr int kHeld = kChainSteps == 2 ? 2 : 1;
    // Hides that chains share words. The compiler would keep them on the stack, when loading them again is free.
    asm volatile("" : "+r"(block));
    Ints partials[Rows][kTileVectors] = {};
    UNROLLED_FOR (int done = 0; done < kChainSteps; done += kHeld) {
        Ints codes[kHeld][kTileVectors];
        UNROLLED_FOR (int i = 0; i < kHeld; i++) {
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++)
                codes[i][v] = in_order(F::codes({block, v}, first + done + i));
        }
        UNROLLED_FOR (int row = 0; row < Rows; row++) {
            UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
                Ints& partial = partials[row][v];
                if (done == 0 && F::kOffset) partial = splat(inputs[row].starts[first / kChainSteps]);
                UNROLLED_FOR (int i = 0; i < kHeld; i++) {
                    const Ints input = splat(inputs[row].codes[first + done + i]);
                    partial = done + i == 0 && !F::kOffset ? dot(codes[i][v], input) : dot(partial, codes[i][v], input);
                }
                if (!F::kHasMultipliers && done + kHeld == kChainSteps)
                    totals[row][v] = in_order(totals[row][v] + widen(partial));
            }
        }
    }
    if constexpr (F::kHasMultipliers) {
        const int group = first / F::kGroupSteps;
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) {
            const Ints multiplier = byte_multiplier(F::multipliers({block, v}, group / 4), group % 4);
            UNROLLED_FOR (int row = 0; row < Rows; row++) {
                totals[row][v] = in_order(totals[row][v] + widen(partials[row][v], multiplier));
            }
        }
    }
}

// Scales a block's totals and adds them to the outputs.
template <class F, int Rows>
REAME_INLINE void add_block(Strip strip, const InputBlock<F>* inputs, const Ints (&totals)[Rows][kTileVectors],
                            Floats (&sums)[Rows][kTileVectors]) {
    const int v = strip.vector;
    if constexpr (F::kHasMins) {
        Floats scale, min_scale;
        F::scales(strip, scale, min_scale);
        Ints mins[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) mins[i] = F::mins(strip, i / 2) >> i % 2 * 8 & 0x00ff00ff;
        UNROLLED_FOR (int row = 0; row < Rows; row++) {
            Ints excess{};
            UNROLLED_FOR (int i = 0; i < 4; i++)
                excess += dot_shorts(mins[i], splat(load<int32_t>(inputs[row].sums + 2 * i)));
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

// `inputs` holds the rows' first blocks, then their second blocks, and so on.
template <class F, int Rows>
__attribute__((noinline)) void multiply_tile(const uint8_t* tile, const InputBlock<F>* inputs, int64_t blocks,
                                             Lookahead ahead, Floats (&sums)[Rows][kTileVectors]) {
    for (; blocks > 0; blocks--, tile += kTileBlockBytes<F>, inputs += Rows) {
        Ints totals[Rows][kTileVectors] = {};
        UNROLLED_FOR (int step = 0; step < InputBlock<F>::kSteps; step += InputBlock<F>::kChainSteps) {
            if (step % 8 == 0) ahead.fetch();
            add_chain<F, Rows>(tile, inputs, step, totals);
        }
        UNROLLED_FOR (int v = 0; v < kTileVectors; v++) add_block<F, Rows>({tile, v}, inputs, totals, sums);
    }
}

}  // namespace reame
