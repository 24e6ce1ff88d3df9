#include "llama_cells.h"

#include "llama-memory-hybrid-iswa.h"
#include "llama-memory-hybrid.h"

namespace reame {
namespace {

// A model with sliding windows has two caches, and a hybrid model has its caches beside a recurrent state.
std::vector<const llama_kv_cache*> caches_in(const llama_memory_i* memory) {
    if (auto* cache = dynamic_cast<const llama_kv_cache*>(memory)) return {cache};
    if (auto* both = dynamic_cast<const llama_kv_cache_iswa*>(memory)) return {both->get_base(), both->get_swa()};
    if (auto* hybrid = dynamic_cast<const llama_memory_hybrid*>(memory)) return caches_in(hybrid->get_mem_attn());
    if (auto* hybrid = dynamic_cast<const llama_memory_hybrid_iswa*>(memory)) return caches_in(hybrid->get_mem_attn());
    return {};
}

bool holds(const llama_kv_cache& cache, const ggml_tensor* keys) {
    for (const uint32_t layer : cache.get_layer_ids()) {
        if (cache.get_k_storage(layer) == keys->view_src) return true;
    }
    return false;
}

}  // namespace

std::vector<int32_t> cell_positions(const llama_memory_i* memory, const ggml_tensor* keys) {
    for (const llama_kv_cache* cache : caches_in(memory)) {
        if (!holds(*cache, keys)) continue;
        const llama_kv_cells& cells = cache->get_cells(0);  // All sequences share one pool.
        std::vector<int32_t> positions(cells.used_max_p1());
        for (size_t cell = 0; cell < positions.size(); cell++) {
            if (!cells.is_empty(cell)) positions[cell] = cells.pos_get(cell);
        }
        return positions;
    }
    return {};
}

}  // namespace reame
