// Turns a ggml graph into a list of steps: our operations, each standing for one or more nodes, and ggml's own nodes.
#pragma once

#include <deque>
#include <map>
#include <variant>
#include <vector>

#include "ggml_ops.h"
#include "llama_cells.h"

namespace reame {

using Step = std::variant<ggml_tensor*, Product, Attention, Norm, Rope, CacheWrite, EmbeddingLookup, RouterProduct>;

// What we compute, besides all that reads packed weights.
struct Coverage {
    bool row_operations = false, attention = false;
    const llama_memory_i* memory = nullptr;  // the context's, which knows the positions of the cells
};

struct Program {
    std::vector<Step> steps;
    std::deque<std::vector<float>> rope_tables;
    std::map<std::pair<const ggml_tensor*, const ggml_tensor*>, TiledMask> masks;  // by mask and cells
};

// The graph's tensors must have their memory, and its inputs their values.
Program fuse(const ggml_cgraph* graph, Coverage coverage);

}  // namespace reame
