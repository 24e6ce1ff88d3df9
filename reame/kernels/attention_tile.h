// Attention's inner loops, over one tile of cells for one KV head.
//
// Both halves are small matrix products, with one word of a query broadcast against a few vectors:
//
//   scores[query][cells]   = queries[query][dim]  x keys[dim][cells]      cells in the lanes
//   outputs[query][dims]  += weights[query][cell] x values[cell][dims]    dims in the lanes
//
// Queries never lie across lanes, so any number of them fills the vectors. The price is to transpose the keys.
//
// A word is a pair of scaled int16 where the CPU multiplies those faster than floats, and otherwise one f32.
// A pair is the same lane of two neighbouring vectors: dimensions or cells i and i + kLanes.
//
// ARM multiplies f16 twice as fast as f32, but then adds in f16 too. That is too coarse for scores. It is enough for
// one tile's weighted values, so f16 values are multiplied as they are stored.
#pragma once

#include "kv_cache.h"

namespace reame {

constexpr int kAttentionRows = 6;
constexpr int kPerWord = kFastShorts ? 2 : 1;
constexpr int kPerVector = kPerWord * kLanes;

template <class Cache>
constexpr bool kHalfValues = !kFastShorts && std::is_same_v<Cache, F16Cache>;

// No int32 sum can overflow: one side's largest magnitude, times the other side's total, is under 2 ** 31.
constexpr float kLargestKey = 16383, kQueryTotal = 130000, kLargestQuery = 32767;
constexpr float kLargestValue = 32767, kWeightTotal = 32700;
// Nor can an f16 sum, which stays near half of the largest value.
constexpr float kHalfWeightTotal = 0.5f;

// What one step of an int16 is worth, if `magnitude` is to become `limit`. The floor keeps its inverse finite.
REAME_INLINE float step_for(float magnitude, float limit) {
    return kFastShorts ? std::max(magnitude, 1e-25f) * (1 / limit) : 1;
}

// Makes a vector of words from numbers(0) and, for pairs, numbers(1).
template <class Numbers>
REAME_INLINE Ints to_words(Numbers numbers, Floats inverse_step) {
    if constexpr (!kFastShorts) return (Ints)numbers(0);
    const auto rounded = [&](int i) { return (Ints)fma(numbers(i), inverse_step, splat(kRounder)); };
    return (rounded(0) & 0xffff) | shift_left(rounded(1), 16);
}

// A word in the form in which it multiplies a vector.
REAME_INLINE auto as_factor(const int32_t& word) {
    if constexpr (kFastShorts) {
        return broadcast(word);
    } else {
        return load<float>(&word);
    }
}

REAME_INLINE uint16_t as_factor(uint16_t half) { return half; }

REAME_INLINE Ints multiply_add(Ints sum, uint16_t a, Ints b) { return fma_halves(b, a, sum); }
REAME_INLINE Ints multiply_add(Ints sum, Ints a, Ints b) { return dot_shorts(sum, a, b); }
REAME_INLINE Ints multiply_add(Ints sum, float a, Ints b) { return (Ints)fma((Floats)b, a, (Floats)sum); }

REAME_INLINE Floats sum_to_floats(Ints sum) { return kFastShorts ? to_floats(sum) : (Floats)sum; }

// Writes a query's words, and returns their step.
REAME_INLINE float convert_query(const float* query, int dims, int32_t* out) {
    Floats total{}, largest{};
    for (int dim = 0; dim < dims; dim += kLanes) {
        const Floats magnitude = abs(load<Floats>(query + dim));
        total += magnitude;
        largest = max(largest, magnitude);
    }
    const float step = std::max(step_for(sum_lanes(total), kQueryTotal), step_for(max_lane(largest), kLargestQuery));
    for (int dim = 0; dim < dims; dim += kPerVector) {
        const auto numbers = [&](int i) { return load<Floats>(query + dim + i * kLanes); };
        store(out + dim / kPerWord, to_words(numbers, splat(1 / step)));
    }
    return step;
}

// Writes kSpan vectors of cells for each word of the keys, and returns their step.
template <class Cache>
float convert_keys(TileRows keys, int dims, Ints* out, CachePrefetcher& shared_prefetcher) {
    CachePrefetcher prefetcher = shared_prefetcher;  // a local copy stays in registers
    const float step = kFastShorts ? step_for(Cache::largest(keys, dims), kLargestKey) : 1;
    const Floats inverse = splat(1 / step);
    for (int v = 0; v < kSpan; v++) {
        for (int dim = 0; dim < dims; dim += kPerVector) {
            Ints words[kLanes];
            UNROLLED_FOR (int lane = 0; lane < kLanes; lane++) {
                if (lane * kPerVector % 64 == 0) prefetcher.fetch();
                const uint8_t* row = keys[v * kLanes + lane];
                words[lane] = to_words([&](int i) { return Cache::values(row, dim + i * kLanes); }, inverse);
            }
            transpose(words);
            UNROLLED_FOR (int i = 0; i < kLanes; i++) out[(dim / kPerWord + i) * kSpan + v] = words[i];
        }
    }
    shared_prefetcher = prefetcher;
    return step;
}

// Writes `Width` vectors of dimensions, from `dim` on, for each word of cells.
template <class Cache, int Width>
void convert_values(TileRows values, int dim, float step, Ints* out, CachePrefetcher& shared_prefetcher) {
    CachePrefetcher prefetcher = shared_prefetcher;
    const Floats inverse = splat(1 / step);
    for (int word = 0; word < kTileCells / kPerWord; word++) {
        const int cell = word / kLanes * kPerVector + word % kLanes;
        const uint8_t* rows[2] = {values[cell], values[cell + kPerVector - kLanes]};
        UNROLLED_FOR (int v = 0; v < Width; v++) {
            if (v * kPerVector % 64 == 0) prefetcher.fetch();
            const auto numbers = [&](int i) { return Cache::values(rows[i], dim + v * kLanes); };
            *out++ = kHalfValues<Cache> ? load<Ints>(rows[0] + 2 * dim + v * kVectorBytes) : to_words(numbers, inverse);
        }
    }
    shared_prefetcher = prefetcher;
}

// out[row * Width + v] = the sum over k of left[row][k] * right[k * Width + v].
template <int Rows, int Width, class Word>
__attribute__((noinline)) void multiply_words(const Word* const (&left)[Rows], const Ints* right, int64_t depth,
                                              Ints* out, CachePrefetcher& shared_prefetcher) {
    // As many vectors at a time as the registers hold.
    constexpr int kHeld = (Rows + 1) * Width + 1 < kRegisters ? Width : Width / 2;
    CachePrefetcher prefetcher = shared_prefetcher;
    for (int base = 0; base < Width; base += kHeld) {
        Ints sums[Rows * kHeld];
        UNROLLED_FOR (int i = 0; i < Rows * kHeld; i++) sums[i] = Ints{};
        for (int64_t first = 0; first < depth; first += 2) {
            prefetcher.fetch();
            UNROLLED_FOR (int64_t k = first; k < first + 2; k++) {
                Ints columns[kHeld];
                UNROLLED_FOR (int v = 0; v < kHeld; v++) columns[v] = right[k * Width + base + v];
                UNROLLED_FOR (int row = 0; row < Rows; row++) {
                    const auto word = as_factor(left[row][k]);
                    UNROLLED_FOR (int v = 0; v < kHeld; v++) {
                        sums[row * kHeld + v] = multiply_add(sums[row * kHeld + v], word, columns[v]);
                    }
                }
            }
        }
        UNROLLED_FOR (int i = 0; i < Rows * kHeld; i++) out[i / kHeld * Width + base + i % kHeld] = sums[i];
    }
    shared_prefetcher.cell = prefetcher.cell;
    shared_prefetcher.at = prefetcher.at;
}

// One query's online softmax. Its weights are 2 ** (score - reference).
struct Softmax {
    static constexpr float kNothingSeen = -1e30f;
    // The reference need only be near the largest score. Moving it rarely saves a maximum across lanes.
    static constexpr float kHeadroom = 8;

    float reference = kNothingSeen, total = 0;

    // Writes the words of a tile's weights, and returns their step. `output` is rescaled if the reference moves.
    template <bool AsHalves>
    REAME_INLINE float weigh(Floats (&scores)[kSpan], int32_t* out, float* output, int dims) {
        const Floats top = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        if (__builtin_expect(any_greater(top, splat(reference + kHeadroom)), 0)) {
            move_reference(max_lane(top), output, dims);
        }
        const Floats base = splat(reference);
        UNROLLED_FOR (int v = 0; v < kSpan; v++) scores[v] = exp2(scores[v] - base);
        const float sum = sum_lanes((scores[0] + scores[1]) + (scores[2] + scores[3]));
        total += sum;
        if constexpr (AsHalves) {
            const float step = std::max(sum, 1e-25f) * (1 / kHalfWeightTotal);
            UNROLLED_FOR (int v = 0; v < kSpan; v++) store_halves(out + v * kLanes / 2, scores[v] * (1 / step));
            return step;
        }
        const float step = step_for(sum, kWeightTotal);
        UNROLLED_FOR (int v = 0; v < kSpan; v += kPerWord) {
            store(out + v / kPerWord * kLanes, to_words([&](int i) { return scores[v + i]; }, splat(1 / step)));
        }
        return step;
    }

    REAME_INLINE void move_reference(float to, float* output, int dims) {
        if (total != 0) {
            const Floats factor = exp2(splat(reference - to));
            for (int dim = 0; dim < dims; dim += kLanes) store(output + dim, load<Floats>(output + dim) * factor);
            total *= factor[0];
        }
        reference = to;
    }
};

}  // namespace reame
