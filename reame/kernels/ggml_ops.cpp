#include "ggml_ops.h"

#include <cstring>

#include "attention.h"
#include "ggml_buffer.h"
#include "product.h"

namespace reame {
namespace {

Team team_of(const ggml_compute_params* params) {
    const auto barrier = [](void* pool) { ggml_barrier(static_cast<ggml_threadpool*>(pool)); };
    return {params->ith, params->nth, params->wdata, barrier, params->threadpool};
}

bool has_float_rows(const ggml_tensor* tensor) {
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float);
}

// GGML_OP_MUL_MAT and GGML_OP_MUL_MAT_ID
struct ProductNode : ggml::cpu::tensor_traits {
    static bool covers(const ggml_tensor* node) {
        const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
        if (!as_weights(weights) || !has_float_rows(inputs)) return false;
        return node->op == GGML_OP_MUL_MAT_ID || weights->ne[2] == 1;
    }

    // A dense product's second dimension of rows goes in as slots. One with a third takes several calls.
    static Product translate(const ggml_tensor* node, int64_t batch) {
        const ggml_tensor *inputs = node->src[1], *experts = node->op == GGML_OP_MUL_MAT_ID ? node->src[2] : nullptr;
        Product product{};
        product.weights = *as_weights(node->src[0]);
        product.tokens = node->ne[2];
        product.slots = node->ne[1];
        product.inputs = (const float*)(uintptr_t(inputs->data) + batch * inputs->nb[3]);
        product.input_token_stride = inputs->nb[2] / sizeof(float);
        product.input_slot_stride = inputs->ne[1] == 1 ? 0 : inputs->nb[1] / sizeof(float);
        product.outputs = (float*)(uintptr_t(node->data) + batch * node->nb[3]);
        if (experts) {
            product.experts = static_cast<const int32_t*>(experts->data);
            product.expert_token_stride = experts->nb[1] / sizeof(int32_t);
        }
        return product;
    }

    bool work_size(int threads, const ggml_tensor* node, size_t& size) override {
        size = scratch_bytes(translate(node, 0), threads);
        return true;
    }

    bool compute_forward(ggml_compute_params* params, ggml_tensor* node) override {
        const Team team = team_of(params);
        for (int64_t batch = 0; batch < node->ne[3]; batch++) {
            if (batch > 0) team.wait();
            multiply(translate(node, batch), team);
        }
        return true;
    }
};

// GGML_OP_GET_ROWS. Taking the embedding lets a model that ties it to the output matrix keep one copy.
struct EmbeddingNode : ggml::cpu::tensor_traits {
    static bool covers(const ggml_tensor* node) {
        const ggml_tensor* table = node->src[0];
        return as_weights(table) && ggml_is_matrix(table) && ggml_is_vector(node->src[1]) &&
               std::strcmp(table->name, "token_embd.weight") == 0;
    }

    bool work_size(int, const ggml_tensor*, size_t& size) override {
        size = 0;
        return true;
    }

    bool compute_forward(ggml_compute_params* params, ggml_tensor* node) override {
        const Weights table = *as_weights(node->src[0]);
        const ggml_tensor* tokens = node->src[1];
        const Range mine = team_of(params).my_share(tokens->ne[0]);
        for (int64_t i = mine.begin; i < mine.end; i++) {
            const int32_t token = *(const int32_t*)((const char*)tokens->data + i * tokens->nb[0]);
            GGML_ASSERT(token >= 0 && token < table.rows);
            unpack_row(table, token, (float*)((char*)node->data + i * node->nb[1]));
        }
        return true;
    }
};

// GGML_OP_FLASH_ATTN_EXT
struct AttentionNode : ggml::cpu::tensor_traits {
    struct Settings {
        float scale, alibi_bias, soft_cap;
    };

    static Settings settings_of(const ggml_tensor* node) {
        Settings settings;
        std::memcpy(&settings, node->op_params, sizeof settings);
        return settings;
    }

    static bool covers(const ggml_tensor* node) {
        const ggml_tensor *queries = node->src[0], *keys = node->src[1], *values = node->src[2], *mask = node->src[3];
        const Settings settings = settings_of(node);
        const auto fits_slices = [&](const ggml_tensor* tensor) {
            return tensor->ne[3] == 1 || tensor->ne[3] == queries->ne[3];
        };
        const bool plain = settings.alibi_bias == 0 && settings.soft_cap == 0 && !node->src[4] /* sinks */;
        const bool cache = (keys->type == GGML_TYPE_F16 || keys->type == GGML_TYPE_Q8_0) &&
                           values->type == keys->type && ggml_are_same_shape(keys, values) &&
                           keys->nb[1] == values->nb[1] && fits_slices(keys);
        const bool masked = mask && mask->type == GGML_TYPE_F16 && mask->ne[2] == 1 && fits_slices(mask);
        return plain && cache && masked && has_float_rows(queries) && keys->ne[0] % 64 == 0 && !ggml_is_empty(node) &&
               !ggml_is_empty(keys);
    }

    static Strided strided(const ggml_tensor* tensor) {
        return {static_cast<const uint8_t*>(tensor->data), int64_t(tensor->nb[1]), int64_t(tensor->nb[2]),
                tensor->ne[3] == 1 ? 0 : int64_t(tensor->nb[3])};
    }

    static Attention translate(const ggml_tensor* node) {
        const ggml_tensor *queries = node->src[0], *keys = node->src[1], *cells = node->src[5];
        Attention attention{};
        attention.cache_type = keys->type == GGML_TYPE_F16 ? CacheType::f16 : CacheType::q8_0;
        attention.head_size = queries->ne[0];
        attention.tokens = queries->ne[1];
        attention.heads = queries->ne[2];
        attention.slices = queries->ne[3];
        attention.kv_heads = keys->ne[2];
        attention.columns = cells ? cells->ne[0] : keys->ne[1];
        attention.scale = settings_of(node).scale;
        attention.queries = strided(queries);
        attention.keys = strided(keys);
        attention.values = strided(node->src[2]);
        attention.mask = strided(node->src[3]);
        if (cells)
            attention.cells = {static_cast<const uint8_t*>(cells->data), sizeof(int32_t), 0, int64_t(cells->nb[1])};
        attention.outputs = static_cast<float*>(node->data);
        return attention;
    }

    bool work_size(int threads, const ggml_tensor* node, size_t& size) override {
        size = scratch_bytes(translate(node), threads);
        return true;
    }

    bool compute_forward(ggml_compute_params* params, ggml_tensor* node) override {
        attend(translate(node), team_of(params));
        return true;
    }
};

// One process may hold models with and without our kernels. A node belongs to one of ours if its
// activations have come through packed weights.
bool follows_packed_weights(const ggml_tensor* node) {
    for (int hops = 0; hops < 32 && node->src[0]; hops++) {
        if (is_packed(node->src[0])) return true;
        node = node->src[node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID ? 1 : 0];
    }
    return false;
}

struct NodeSelector : ggml::cpu::extra_buffer_type {
    ProductNode product;
    EmbeddingNode embedding;
    AttentionNode attention;

    bool supports_op(ggml_backend_dev_t, const ggml_tensor* node) override {
        return is_packed(node->src[0]) && get_tensor_traits(node);
    }

    ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor* node) override {
        switch (node->op) {
            case GGML_OP_MUL_MAT:
            case GGML_OP_MUL_MAT_ID:
                return is_packed(node->src[0]) && ProductNode::covers(node) ? &product : nullptr;
            case GGML_OP_GET_ROWS:
                return is_packed(node->src[0]) && EmbeddingNode::covers(node) ? &embedding : nullptr;
            case GGML_OP_FLASH_ATTN_EXT:
                return AttentionNode::covers(node) && follows_packed_weights(node) ? &attention : nullptr;
            default:
                return nullptr;
        }
    }
};

}  // namespace

ggml::cpu::extra_buffer_type& node_selector() {
    // Never destroyed: a model may still be running while the process exits.
    static auto* selector = new NodeSelector;
    return *selector;
}

}  // namespace reame
