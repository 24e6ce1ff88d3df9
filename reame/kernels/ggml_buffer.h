// Our ggml buffers. One type packs weights as the model loads, so that memory holds one copy of them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ggml-backend.h"
#include "weights.h"

namespace reame {

// The memory of a model's packed weights, in whole huge pages.
struct PackedMemory {
    void* data = nullptr;
    size_t size = 0;
};

// How the calling thread loads its next model.
struct Loading {
    int threads = 0;            // that pack; 0 leaves the model to the stock kernels
    bool from_mapping = false;  // the source is a mapped file, whose pages can be dropped once packed
    PackedMemory stored{};      // the weights, if an earlier load has packed them; they must outlive the model
    size_t packed_bytes = 0;    // so far
    std::vector<PackedMemory> buffers{};
    std::vector<std::pair<const uint8_t*, const uint8_t*>> sources{};  // of the tensors packed so far
};
Loading& loading();

ggml_backend_buffer_type_t packed_buffer_type();
bool is_packed(const ggml_tensor* tensor);

// An ordinary CPU buffer, except that clearing it touches no page. libllama clears the whole KV cache at the start.
ggml_backend_buffer_t allocate_lazily(ggml_backend_buffer_type_t type, size_t size);

// Nothing if we have no kernels for this type or shape.
std::optional<Weights> as_weights(const ggml_tensor* tensor);

// Nothing, for a type that we do not cover.
std::optional<Format> format_of(ggml_type type);

}  // namespace reame
