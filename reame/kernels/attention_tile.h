// Attention's inner loops, over one tile of cells for one KV head.
//
// Both halves are small matrix products in f32, with one query's number broadcast against a few vectors:
//
//   scores[query][cells]   = queries[query][dim]  x keys[dim][cells]      cells in the lanes
//   outputs[query][dims]  += weights[query][cell] x values[cell][dims]    dims in the lanes
//
// Queries never lie across lanes, so any number of them fills the vectors. The price is to transpose the keys.
#pragma once

#include <initializer_list>

#include "attention.h"
#include "vector.h"

namespace reame {

constexpr int kSpan = 4;
constexpr int kAttentionRows = 6;
constexpr int kTileCells = kSpan * kLanes;

// Fetches the next tile's keys and values in address order, a line of each at a time. All at once would stall.
struct CacheLookahead {
    const uint8_t *keys, *values;
    const int64_t *cell, *end;  // offsets of the cells that are left
    int64_t bytes;              // wanted from each
    int64_t at = 0;

    REAME_INLINE void fetch() {
        if (cell == end) return;
        __builtin_prefetch(keys + *cell + at, 0, 2);
        __builtin_prefetch(values + *cell + at, 0, 2);
        at += kCacheLine;
        if (at < bytes) return;
        at = 0;
        cell++;
    }
};

struct F16Cache {
    static constexpr int kColumnDims = 8;
    static int64_t bytes(int64_t dims) { return 2 * dims; }
    static REAME_INLINE Floats values(const uint8_t* row, int dim) { return load_halves(row + 2 * dim); }

    // out[i * kSpan] gets dimension dim + i of all rows, for kColumnDims dimensions.
    static REAME_INLINE void transpose(const uint8_t* const* rows, int dim, Floats* out) {
        Ints pairs[4];
        load_columns(rows, 2 * dim, pairs);
        UNROLLED_FOR (int i = 0; i < 4; i++) split_halves(pairs[i], out[2 * i * kSpan], out[(2 * i + 1) * kSpan]);
    }
};

// Blocks of an f16 scale and 32 int8.
struct Q8Cache {
    static constexpr int kColumnDims = 32, kBlockBytes = 34;
    static int64_t bytes(int64_t dims) { return dims / 32 * kBlockBytes; }

    static REAME_INLINE Floats values(const uint8_t* row, unsigned dim) {
        const uint8_t* block = row + dim / 32 * kBlockBytes;
        Floats scale, unused;
        split_halves(splat(load<int32_t>(block)), scale, unused);
        return load_int8s(block + 2 + dim % 32) * scale;
    }

    static REAME_INLINE void transpose(const uint8_t* const* rows, int dim, Floats* out) {
        const size_t block = dim / 32 * kBlockBytes;
        Ints words[4];
        Floats scale, unused;
        load_columns(rows, block, words);
        split_halves(words[0], scale, unused);
        UNROLLED_FOR (int half = 0; half < 2; half++) {
            load_columns(rows, block + 2 + 16 * half, words);
            UNROLLED_FOR (int i = 0; i < 16; i++)
                out[(16 * half + i) * kSpan] = to_floats(signed_byte(words[i / 4], i % 4)) * scale;
        }
    }
};

// out[row][v] = in[row][v] + the sum over k of left[row][k] * right(k, v), for kSpan vectors.
template <int Rows, class Right>
__attribute__((noinline)) void accumulate(Floats* const (&out)[Rows], const Floats* const (&in)[Rows],
                                          const float* const (&left)[Rows], int depth, Right right,
                                          CacheLookahead& shared_ahead) {
    // As many vectors at a time as the registers hold.
    constexpr int kWidth = (Rows + 1) * kSpan < kRegisters ? kSpan : kSpan / 2;
    CacheLookahead ahead = shared_ahead;  // a local copy stays in registers
    for (int base = 0; base < kSpan; base += kWidth) {
        Floats sums[Rows * kWidth];
        UNROLLED_FOR (int i = 0; i < Rows * kWidth; i++) sums[i] = in[i / kWidth][base + i % kWidth];
        for (int64_t first = 0; first < depth; first += 4) {
            ahead.fetch();
            UNROLLED_FOR (int k = 0; k < 4; k++) {
                Floats columns[kWidth];
                UNROLLED_FOR (int v = 0; v < kWidth; v++) columns[v] = right(first + k, base + v);
                UNROLLED_FOR (int i = 0; i < Rows * kWidth; i++) {
                    sums[i] = fma(splat(left[i / kWidth][first + k]), columns[i % kWidth], sums[i]);
                }
            }
        }
        UNROLLED_FOR (int i = 0; i < Rows * kWidth; i++) out[i / kWidth][base + i % kWidth] = sums[i];
    }
    shared_ahead.cell = ahead.cell;
    shared_ahead.at = ahead.at;
}

// 2 to the power x, within 3 parts in a million, for x up to 100. Tiny results become 0, which keeps
// hidden cells out of the sums, and slow subnormal numbers out of the products.
REAME_INLINE Floats exp2(Floats x) {
    const Floats floor = splat(-64.0f), clamped = max(x, floor);
    const Ints whole = nearest(clamped);
    const Floats f = clamped - to_floats(whole);
    Floats power = splat(9.570102e-3f);
    UNROLLED_FOR (float coefficient : {5.591786e-2f, 2.4024745e-1f, 6.9312181e-1f, 9.9999926e-1f})
        power = fma(power, f, splat(coefficient));
    return (Floats)(((Ints)power + shift_left(whole, 23)) & (x > floor));
}

// One query's softmax so far. Its weights are 2 ** (score - reference).
struct Softmax {
    static constexpr float kNothingSeen = -1e30f;
    // The reference need only be near the largest score. Moving it rarely saves a maximum across lanes.
    static constexpr float kHeadroom = 8;

    Floats total;
    float reference;

    // Turns a tile's scores into weights. `output` is rescaled if the reference has to move.
    REAME_INLINE void weigh(Floats* scores, float* output, int dims) {
        const Floats top = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        if (__builtin_expect(any_greater(top, splat(reference + kHeadroom)), 0))
            move_reference(max_lane(top), output, dims);
        const Floats base = splat(reference);
        UNROLLED_FOR (int v = 0; v < kSpan; v++) scores[v] = exp2(scores[v] - base);
        total += (scores[0] + scores[1]) + (scores[2] + scores[3]);
    }

    void move_reference(float to, float* output, int dims) {
        const Floats factor = exp2(splat(reference - to));
        for (int dim = 0; dim < dims; dim += kLanes) store(output + dim, load<Floats>(output + dim) * factor);
        total *= factor;
        reference = to;
    }
};

}  // namespace reame
