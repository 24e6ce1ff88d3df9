// Attaching to an unpatched ggml, and the functions that reame/ffi/kernels.py calls.
#include <cstring>
#include <utility>
#include <vector>

#include "ggml-cpu.h"
#include "ggml_buffer.h"
#include "ggml_ops.h"
#include "ggml_timing.h"
#include "vector.h"

#define REAME_EXPORT extern "C" __attribute__((visibility("default")))

namespace reame {
namespace {

constexpr char kBufferTypesFunction[] = "ggml_backend_dev_get_extra_bufts";

// Ours, then ggml's own, then null.
std::vector<ggml_backend_buffer_type_t> buffer_types;
decltype(ggml_backend_reg_i::get_proc_address) stock_lookup;

ggml_backend_buffer_type_t* offered_buffer_types(ggml_backend_dev_t) {
    return buffer_types.data() + (loading().threads ? 0 : 1);
}

void* lookup(ggml_backend_reg_t registry, const char* name) {
    return std::strcmp(name, kBufferTypesFunction) == 0 ? (void*)offered_buffer_types : stock_lookup(registry, name);
}

}  // namespace

// Call once, while no model is running. Returns the name of the vector layer.
REAME_EXPORT const char* reame_attach() {
    ggml_backend_reg_t registry = ggml_backend_cpu_reg();
    ggml_backend_buffer_type_t ours = packed_buffer_type();
    ours->context = &node_selector();

    // libllama gives each weight to the first buffer type that takes it. ggml fixes that list when it is first
    // asked, so we answer in its place, and can then choose for each model.
    const auto stock_list =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry, kBufferTypesFunction);
    buffer_types = {ours};
    for (ggml_backend_buffer_type_t* type = stock_list(ours->device); *type; type++) buffer_types.push_back(*type);
    buffer_types.push_back(nullptr);
    stock_lookup = std::exchange(registry->iface.get_proc_address, lookup);

    // This second list is asked about every node.
    auto& computing = ggml_backend_cpu_get_extra_buffer_types();
    computing.insert(computing.begin(), ours);
    return kVariant;
}

// Until reame_end_packing, models that this thread loads get our kernels. They must be loaded with mmap.
REAME_EXPORT void reame_begin_packing(int threads) { loading() = {threads, true, 0}; }

// Returns how many bytes of weights were packed.
REAME_EXPORT size_t reame_end_packing() { return std::exchange(loading(), {}).packed_bytes; }

REAME_EXPORT double reame_speedup_over_stock() { return speedup_over_stock(buffer_types.data() + 1); }

}  // namespace reame
