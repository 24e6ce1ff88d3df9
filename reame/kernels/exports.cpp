// Attaching to an unpatched ggml, and the functions that reame/ffi/kernels.py calls.
#include <cstring>
#include <utility>
#include <vector>

#include "ggml-cpu.h"
#include "ggml_backend.h"
#include "ggml_buffer.h"
#include "ggml_ops.h"
#include "ggml_timing.h"
#include "llama.h"
#include "traits.h"
#include "vector.h"

#define REAME_EXPORT extern "C" __attribute__((visibility("default")))

namespace reame {
namespace {

constexpr char kBufferTypesFunction[] = "ggml_backend_dev_get_extra_bufts";

// Ours, then ggml's own, then null.
std::vector<ggml_backend_buffer_type_t> buffer_types;
decltype(ggml_backend_reg_i::get_proc_address) stock_lookup;
decltype(ggml_backend_device_i::init_backend) stock_init_backend;
// For the next context that this thread makes.
thread_local Coverage coverage;
thread_local ggml_backend_t latest_backend;

// Tells libllama which weights it may put in our buffers.
struct PackedWeightUses : ggml::cpu::extra_buffer_type {
    bool supports_op(ggml_backend_dev_t, const ggml_tensor* node) override {
        return as_product(node) || as_lookup(node);
    }
    ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor*) override { return nullptr; }
};

ggml_backend_t init_backend(ggml_backend_dev_t device, const char* params) {
    return latest_backend = wrap_backend(stock_init_backend(device, params), coverage);
}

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
    ours->context = new PackedWeightUses;  // never freed: a model may still be running while the process exits

    // libllama gives each weight to the first buffer type that takes it. ggml fixes that list when it is first
    // asked, so we answer in its place, and can then choose for each model.
    const auto stock_list =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(registry, kBufferTypesFunction);
    buffer_types = {ours};
    for (ggml_backend_buffer_type_t* type = stock_list(ours->device); *type; type++) buffer_types.push_back(*type);
    buffer_types.push_back(nullptr);
    stock_lookup = std::exchange(registry->iface.get_proc_address, lookup);

    // The CPU device accepts only the buffer types in this second list.
    ggml_backend_cpu_get_extra_buffer_types().push_back(ours);

    stock_init_backend = std::exchange(ours->device->iface.init_backend, init_backend);
    ggml_backend_cpu_buffer_type()->iface.alloc_buffer = allocate_lazily;
    return kVariant;
}

// Until reame_end_packing, models that this thread loads get our kernels. They must be loaded with mmap.
// `stored` may be empty, or hold what reame_end_packing gave for the same model and kernels.
REAME_EXPORT void reame_begin_packing(int threads, const PackedMemory* stored) { loading() = {threads, true, *stored}; }

// Returns how many bytes of weights were packed, and sets `memory` if one buffer holds them all.
REAME_EXPORT size_t reame_end_packing(PackedMemory* memory) {
    const Loading ended = std::exchange(loading(), {});
    if (ended.buffers.size() == 1) *memory = ended.buffers[0];
    return ended.packed_bytes;
}

// A context with our norms and RoPE, and perhaps our attention. Products over packed weights are ours in any context.
REAME_EXPORT llama_context* reame_new_context(llama_model* model, const llama_context_params* params, bool attention) {
    coverage = {true, attention};
    llama_context* context = llama_init_from_model(model, *params);
    coverage = {};
    if (context) set_memory(latest_backend, llama_get_memory(context));
    return context;
}

REAME_EXPORT bool reame_covers(ggml_type type) { return format_of(type).has_value(); }

REAME_EXPORT double reame_product_speedup(ggml_type type, int rows) {
    return product_speedup(buffer_types.data() + 1, type, rows);
}

REAME_EXPORT double reame_attention_speedup(int rows) { return attention_speedup(rows); }

}  // namespace reame
