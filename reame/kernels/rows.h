// The small operations between a layer's products. Threads divide the rows, and outputs may replace inputs.
#pragma once

#include "weights.h"

namespace reame {

// Row lengths in norms, rotations, cache writes and routers must be multiples of this.
constexpr int64_t kRowUnit = 32;

// RMS norm, or layer norm if `centred`. Rows are contiguous; the weight and the bias may be null.
struct Norm {
    int64_t rows, columns;
    bool centred;
    float epsilon;
    const float *inputs, *weight, *bias;
    float* outputs;
};

// The angles of a rotary position embedding (RoPE). Dimension pair i of a token turns by
// position * frequency_scale * base ** (-2 * i / dims) / factors[i].
struct RopeAngles {
    int64_t tokens, dims;
    bool neox;  // pairs are (i, i + dims / 2), not (2 * i, 2 * i + 1)
    float base, frequency_scale, magnitude;
    const int32_t* positions;
    const float* factors;  // may be null
};

// Dimensions beyond `angles.dims` are copied. Strides are in elements.
struct Rope {
    RopeAngles angles;
    float* table;      // 2 * dims floats for each token, which all layers of a step share
    bool fills_table;  // for the first of them
    int64_t heads, head_size;
    const float* inputs;
    int64_t input_token_stride, input_head_stride;
    float* outputs;  // contiguous
};

// Writes each token's keys or values to its cell of an f16 KV cache. Strides are in elements.
struct CacheWrite {
    int64_t tokens, columns;
    const float* inputs;
    int64_t input_stride;
    const int64_t* cells;
    uint16_t* cache;
    int64_t cache_stride;
};

// Reads tokens' embeddings from packed weights, so that a model that ties them to its output keeps one copy.
struct EmbeddingLookup {
    Weights table;
    int64_t count;
    const int32_t* tokens;
    float* outputs;  // contiguous
};

// The small f32 product that chooses a token's experts. ggml rounds it in one way for one row, and in another for more.
struct RouterProduct {
    int64_t tokens, experts, columns;
    const float *weights, *inputs;  // contiguous, as are the outputs
    float* outputs;
};

void compute(const Norm& norm, const Team& team);
void compute(const Rope& rope, const Team& team);
void compute(const CacheWrite& write, const Team& team);
void compute(const EmbeddingLookup& lookup, const Team& team);
void compute(const RouterProduct& product, const Team& team);

}  // namespace reame
