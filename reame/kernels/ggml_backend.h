// ggml's CPU backend, with our operations in place of the nodes that they cover.
#pragma once

#include "ggml-backend.h"
#include "ggml_fusion.h"

namespace reame {

// Takes ownership of `stock`, which runs the threads and computes all other nodes.
ggml_backend_t wrap_backend(ggml_backend_t stock, Coverage coverage);

// Tells a wrapped backend the memory of its context, which is made after it.
void set_memory(ggml_backend_t wrapped, const llama_memory_i* memory);

}  // namespace reame
