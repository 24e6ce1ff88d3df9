// Matrix products over packed weights, dense or through a mixture of experts.
#pragma once

#include "weights.h"

namespace reame {

// Each token has `slots` output rows: one for each expert that it uses, or just one in a dense product.
// Strides are in elements.
struct Product {
    Weights weights;
    int64_t tokens, slots;
    const float* inputs;
    int64_t input_token_stride, input_slot_stride;  // the second is 0 where a token's slots share one input
    const int32_t* experts;                         // for each token and slot; null in a dense product
    int64_t expert_token_stride;
    float* outputs;  // contiguous, by token and then slot
};

size_t scratch_bytes(const Product& product, int threads);
void multiply(const Product& product, const Team& team);

}  // namespace reame
