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
// A pair is the same lane of two neighbouring vectors: dimensions or cells i and i + kLanes. Each cell's keys and
// values have scales of their own, so that a cell that a query does not see cannot change its rounding.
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
// This floor keeps the inverse of a step finite.
constexpr float kLeastMagnitude = 1e-25f;

// What one step of an int16 is worth, if `magnitude` is to become `limit`.
REAME_INLINE float step_for(float magnitude, float limit) {
    return kFastShorts ? std::max(magnitude, kLeastMagnitude) * (1 / limit) : 1;
}

// The steps of each cell's keys, or of its values.
struct CellSteps {
    Floats steps[kSpan];
    float inverses[kTileCells];

    template <class Cache>
    void measure(TileRows rows, int dims, float limit) {
        if constexpr (!kFastShorts) return;
        for (int v = 0; v < kSpan; v++) {
            steps[v] = max(splat(kLeastMagnitude), Cache::largest(rows.from(v * kLanes), dims)) * (1 / limit);
            store(inverses + v * kLanes, 1 / steps[v]);
        }
    }

    REAME_INLINE Floats times_step(Floats numbers, int v) const { return kFastShorts ? numbers * steps[v] : numbers; }
};

// Makes a vector of words from numbers(0) and, for pairs, numbers(1). Each is multiplied by its inverse step.
template <class Numbers>
REAME_INLINE Ints to_words(Numbers numbers, Floats first_inverse, Floats second_inverse) {
    if constexpr (!kFastShorts) return (Ints)numbers(0);
    const auto rounded = [&](int i, Floats inverse) { return (Ints)fma(numbers(i), inverse, splat(kRounder)); };
    return (rounded(0, first_inverse) & 0xffff) | shift_left(rounded(1, second_inverse), 16);
}

template <class Numbers>
REAME_INLINE Ints to_words(Numbers numbers, Floats inverse_step) {
    return to_words(numbers, inverse_step, inverse_step);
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

// Writes kSpan vectors of cells for each word of the keys.
template <class Cache>
void convert_keys(TileRows keys, int dims, const CellSteps& steps, Ints* out, CachePrefetcher& shared_prefetcher) {
    CachePrefetcher prefetcher = shared_prefetcher;  // a local copy stays in registers
    for (int v = 0; v < kSpan; v++) {
        for (int dim = 0; dim < dims; dim += kPerVector) {
            Ints words[kLanes];
            UNROLLED_FOR (int lane = 0; lane < kLanes; lane++) {
                if (lane * kPerVector % 64 == 0) prefetcher.fetch();
                const uint8_t* row = keys[v * kLanes + lane];
                const Floats inverse = splat(steps.inverses[v * kLanes + lane]);
                words[lane] = to_words([&](int i) { return Cache::values(row, dim + i * kLanes); }, inverse);
            }
            transpose(words);
            UNROLLED_FOR (int i = 0; i < kLanes; i++) out[(dim / kPerWord + i) * kSpan + v] = words[i];
        }
    }
    shared_prefetcher = prefetcher;
}

// Writes `Width` vectors of dimensions, from `dim` on, for each word of cells.
template <class Cache, int Width>
void convert_values(TileRows values, int dim, const CellSteps& steps, Ints* out, CachePrefetcher& shared_prefetcher) {
    CachePrefetcher prefetcher = shared_prefetcher;
    for (int word = 0; word < kTileCells / kPerWord; word++) {
        const int cell = word / kLanes * kPerVector + word % kLanes, partner = cell + kPerVector - kLanes;
        const uint8_t* rows[2] = {values[cell], values[partner]};
        const Floats first = splat(steps.inverses[cell]), second = splat(steps.inverses[partner]);
        UNROLLED_FOR (int v = 0; v < Width; v++) {
            if (v * kPerVector % 64 == 0) prefetcher.fetch();
            const auto numbers = [&](int i) { return Cache::values(rows[i], dim + v * kLanes); };
            *out++ = kHalfValues<Cache> ? load<Ints>(rows[0] + 2 * dim + v * kVectorBytes)
                                        : to_words(numbers, first, second);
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

// Writes the words of a tile's weights, which add up to `sum`, and returns their step.
template <bool AsHalves>
REAME_INLINE float convert_weights(const Floats* weights, float sum, int32_t* out) {
    if constexpr (AsHalves) {
        const float step = std::max(sum, kLeastMagnitude) * (1 / kHalfWeightTotal);
        UNROLLED_FOR (int v = 0; v < kSpan; v++) store_halves(out + v * kLanes / 2, weights[v] * (1 / step));
        return step;
    }
    const float step = step_for(sum, kWeightTotal);
    UNROLLED_FOR (int v = 0; v < kSpan; v += kPerWord) {
        store(out + v / kPerWord * kLanes, to_words([&](int i) { return weights[v + i]; }, splat(1 / step)));
    }
    return step;
}

// One query's online softmax. Its weights are 2 ** (score - reference).
struct Softmax {
    static constexpr float kNothingSeen = -1e30f;
    // The reference need only be near the largest score. Moving it rarely saves a maximum across lanes.
    static constexpr float kHeadroom = 8;

    Floats totals{};  // of the weights in each lane
    float reference = kNothingSeen;

    bool saw_nothing() const { return reference == kNothingSeen; }

    // Follows a tile's scores with the reference. `output` is cleared at the first tile, and rescaled if it moves.
    REAME_INLINE void follow(const Floats* scores, float* output, int dims) {
        const Floats top = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        if (__builtin_expect(any_greater(top, splat(reference + kHeadroom)), 0)) {
            move_reference(max_lane(top), output, dims);
        }
    }

    // Turns those scores into weights, which take in the steps of the values. Returns their sum in each lane.
    REAME_INLINE Floats weigh(Floats* scores, const CellSteps& values) {
        const Floats base = splat(reference);
        Floats weights[kSpan];
        UNROLLED_FOR (int v = 0; v < kSpan; v++) weights[v] = exp2(scores[v] - base);
        totals += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        UNROLLED_FOR (int v = 0; v < kSpan; v++) scores[v] = weights[v] = values.times_step(weights[v], v);
        return (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }

    // Adds another part of the same query's softmax to this one, and that part's `sums` to `output`.
    REAME_INLINE void merge(const Softmax& part, const float* sums, float* output, int dims) {
        if (part.saw_nothing()) return;
        if (saw_nothing()) {
            *this = part;
            for (int dim = 0; dim < dims; dim += kLanes) store(output + dim, load<Floats>(sums + dim));
            return;
        }
        const float higher = std::max(reference, part.reference);
        const Floats own = exp2(splat(reference - higher)), other = exp2(splat(part.reference - higher));
        for (int dim = 0; dim < dims; dim += kLanes) {
            store(output + dim, fma(load<Floats>(sums + dim), other, load<Floats>(output + dim) * own));
        }
        totals = fma(part.totals, other, totals * own);
        reference = higher;
    }

    // Divides `output` by the total weight. A query that saw nothing gets zeros.
    REAME_INLINE void normalise(float* output, int dims) const {
        if (saw_nothing()) return clear(output, dims);
        scale(output, dims, splat(1 / sum_lanes(totals)));
    }

  private:
    static REAME_INLINE void clear(float* output, int dims) { std::memset(output, 0, dims * sizeof(float)); }

    static REAME_INLINE void scale(float* output, int dims, Floats factor) {
        for (int dim = 0; dim < dims; dim += kLanes) store(output + dim, load<Floats>(output + dim) * factor);
    }

    REAME_INLINE void move_reference(float to, float* output, int dims) {
        if (saw_nothing()) {
            clear(output, dims);
        } else {
            const Floats factor = exp2(splat(reference - to));
            scale(output, dims, factor);
            totals *= factor;
        }
        reference = to;
    }
};

}  // namespace reame
