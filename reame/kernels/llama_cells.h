// The positions of a KV cache's cells. libllama knows them, and does not put them in the graph.
#pragma once

#include <cstdint>
#include <vector>

struct ggml_tensor;
struct llama_memory_i;

namespace reame {

// By cell, for the cache within `memory` that `keys` is a view of. Empty if there is none.
std::vector<int32_t> cell_positions(const llama_memory_i* memory, const ggml_tensor* keys);

}  // namespace reame
