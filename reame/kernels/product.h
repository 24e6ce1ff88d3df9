// Matrix products over packed weights, dense or through a mixture of experts.
#pragma once

#include "weights.h"

namespace reame {

// outputs = weights x inputs + bias + residual. The last two may be null.
struct Projection {
    Weights weights;
    float* outputs;         // contiguous, by token and then slot
    const float* bias;      // one number for each row of the weights
    const float* residual;  // laid out as the outputs, and may be the same memory
};

// SwiGLU takes two projections, gate and up, and writes only the outputs of the second.
enum class Activation { none, gelu, swiglu };

// Projections of the same inputs, which are rounded to int8 once. Their weights share a format.
// Outputs may overwrite the inputs.
//
// Each token has `slots` output rows: one for each expert that it uses, or just one in a dense product.
// Strides are in elements.
struct Product {
    static constexpr int kMaxProjections = 3;

    Projection projections[kMaxProjections];
    int count;
    Activation activation;
    int64_t tokens, slots;
    const float* inputs;
    int64_t input_token_stride, input_slot_stride;  // the second is 0 where a token's slots share one input
    const int32_t* experts;                         // for each token and slot; null in a dense product
    int64_t expert_token_stride;
};

size_t scratch_bytes(const Product& product, int threads);
void compute(const Product& product, const Team& team);

}  // namespace reame
