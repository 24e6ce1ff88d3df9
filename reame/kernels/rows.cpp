#include "rows.h"

#include <cmath>

#include "vector.h"

namespace reame {
namespace {

// The mean of term(x) over a row. Two sums hide the latency of adding.
template <class Term>
REAME_INLINE float mean_of(const float* row, int64_t columns, Term term) {
    Floats sums[2] = {};
    for (int64_t at = 0; at < columns; at += 2 * kLanes) {
        UNROLLED_FOR (int v = 0; v < 2; v++) sums[v] += term(load<Floats>(row + at + v * kLanes));
    }
    return sum_lanes(sums[0] + sums[1]) / columns;
}

// A cosine for each dimension, then a sine for each, signed for the dimension's place in its pair.
// The angles are rounded as ggml rounds them, so that stored keys serve either kind of kernels.
void fill_rotations(const RopeAngles& angles, int32_t position, float* cosines) {
    float* const sines = cosines + angles.dims;
    const float ratio = std::pow(angles.base, -2.0f / angles.dims);
    float unscaled = position;
    for (int64_t pair = 0; pair < angles.dims / 2; pair++, unscaled *= ratio) {
        const float angle = angles.frequency_scale * (unscaled / (angles.factors ? angles.factors[pair] : 1.0f));
        const int64_t first = angles.neox ? pair : 2 * pair, second = first + (angles.neox ? angles.dims / 2 : 1);
        cosines[first] = cosines[second] = std::cos(angle) * angles.magnitude;
        sines[second] = std::sin(angle) * angles.magnitude;
        sines[first] = -sines[second];
    }
}

REAME_INLINE Floats swap_neighbours(Floats v) {
    using Pairs = uint64_t __attribute__((vector_size(kVectorBytes)));
    return (Floats)((Pairs)v << 32 | (Pairs)v >> 32);
}

REAME_INLINE void rotate(const float* in, const float* cosines, int64_t dims, bool neox, float* out) {
    const auto turn = [&](int64_t at, Floats own, Floats partner) {
        store(out + at, fma(own, load<Floats>(cosines + at), partner * load<Floats>(cosines + dims + at)));
    };
    for (int64_t low = 0, high = dims / 2; high < dims; low += kLanes, high += kLanes) {
        const Floats a = load<Floats>(in + low), b = load<Floats>(in + high);
        turn(low, a, neox ? b : swap_neighbours(a));
        turn(high, b, neox ? a : swap_neighbours(b));
    }
}

}  // namespace

void compute(const Norm& shared, const Team& team) {
    const Norm norm = shared;  // a local copy stays in registers
    const Range mine = team.my_share(norm.rows);
    for (int64_t row = mine.begin; row < mine.end; row++) {
        const float* in = norm.inputs + row * norm.columns;
        const float mean = norm.centred ? mean_of(in, norm.columns, [](Floats x) { return x; }) : 0;
        const float variance = mean_of(in, norm.columns, [&](Floats x) { return (x - mean) * (x - mean); });
        const float scale = 1 / std::sqrt(variance + norm.epsilon);
        for (int64_t at = 0; at < norm.columns; at += kLanes) {
            Floats x = (load<Floats>(in + at) - mean) * scale;
            if (norm.weight) x *= load<Floats>(norm.weight + at);
            if (norm.bias) x += load<Floats>(norm.bias + at);
            store(norm.outputs + row * norm.columns + at, x);
        }
    }
}

void compute(const Rope& rope, const Team& team) {
    const int64_t dims = rope.angles.dims;
    const Range mine = team.my_share(rope.angles.tokens);
    for (int64_t token = mine.begin; token < mine.end; token++) {
        float* rotations = rope.table + token * 2 * dims;
        if (rope.fills_table) fill_rotations(rope.angles, rope.angles.positions[token], rotations);
        for (int64_t head = 0; head < rope.heads; head++) {
            const float* in = rope.inputs + token * rope.input_token_stride + head * rope.input_head_stride;
            float* out = rope.outputs + (token * rope.heads + head) * rope.head_size;
            rotate(in, rotations, dims, rope.angles.neox, out);
            for (int64_t dim = dims; dim < rope.head_size; dim++) out[dim] = in[dim];
        }
    }
}

void compute(const CacheWrite& shared, const Team& team) {
    const CacheWrite write = shared;
    const Range mine = team.my_share(write.tokens);
    for (int64_t token = mine.begin; token < mine.end; token++) {
        const float* in = write.inputs + token * write.input_stride;
        uint16_t* out = write.cache + write.cells[token] * write.cache_stride;
        for (int64_t at = 0; at < write.columns; at += kLanes) store_halves(out + at, load<Floats>(in + at));
    }
}

void compute(const EmbeddingLookup& lookup, const Team& team) {
    const Range mine = team.my_share(lookup.count);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        unpack_row(lookup.table, lookup.tokens[i], lookup.outputs + i * lookup.table.columns);
    }
}

void compute(const RouterProduct& product, const Team& team) {
    constexpr int kSums = kRowUnit / kLanes;
    const Range mine = team.my_share(product.tokens * product.experts);
    for (int64_t output = mine.begin; output < mine.end; output++) {
        const float* inputs = product.inputs + output / product.experts * product.columns;
        const float* weights = product.weights + output % product.experts * product.columns;
        Floats sums[kSums] = {};
        for (int64_t at = 0; at < product.columns; at += kRowUnit) {
            UNROLLED_FOR (int v = 0; v < kSums; v++)
                sums[v] = fma(load<Floats>(inputs + at + v * kLanes), load<Floats>(weights + at + v * kLanes), sums[v]);
        }
        UNROLLED_FOR (int v = 1; v < kSums; v++) sums[0] += sums[v];
        product.outputs[output] = sum_lanes(sums[0]);
    }
}

}  // namespace reame
