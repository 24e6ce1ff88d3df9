// Which nodes of a ggml graph we compute, and their translation into our kernels' terms.
// Each function gives nothing for a node that we leave to ggml.
#pragma once

#include <optional>

#include "attention.h"
#include "attention_mask.h"
#include "ggml.h"
#include "product.h"
#include "rows.h"

namespace reame {

// A dense product with a fourth dimension takes one call for each `batch`.
std::optional<Product> as_product(const ggml_tensor* node, int64_t batch = 0);
std::optional<EmbeddingLookup> as_lookup(const ggml_tensor* node);
std::optional<Attention> as_attention(const ggml_tensor* node);  // without its mask
std::optional<Norm> as_norm(const ggml_tensor* node);
std::optional<Rope> as_rope(const ggml_tensor* node);  // without its table
std::optional<CacheWrite> as_cache_write(const ggml_tensor* node);
std::optional<RouterProduct> as_router_product(const ggml_tensor* node);

// For a node that as_attention takes.
Mask mask_of(const ggml_tensor* attention);

bool is_input(const ggml_tensor* tensor);
bool is_contiguous_floats(const ggml_tensor* tensor);

}  // namespace reame
