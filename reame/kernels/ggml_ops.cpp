#include "ggml_ops.h"

#include <cstring>

#include "ggml-impl.h"
#include "ggml_buffer.h"

namespace reame {
namespace {

bool has_float_rows(const ggml_tensor* tensor) {
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float);
}

template <class T>
T* data_of(const ggml_tensor* tensor) {
    return tensor ? static_cast<T*>(tensor->data) : nullptr;
}

int64_t stride_of(const ggml_tensor* tensor, int dimension) { return tensor->nb[dimension] / tensor->nb[0]; }

Strided strided(const ggml_tensor* tensor) {
    return {data_of<uint8_t>(tensor), int64_t(tensor->nb[1]), int64_t(tensor->nb[2])};
}

// Whether the tensor has a row for each token of the queries, with no gap between one slice's rows and the next one's.
bool slices_follow(const ggml_tensor* tensor, const ggml_tensor* queries) {
    return queries->ne[3] == 1 || (tensor->ne[3] == queries->ne[3] && tensor->nb[3] == tensor->nb[1] * queries->ne[1]);
}

}  // namespace

bool is_input(const ggml_tensor* tensor) {
    return tensor->op == GGML_OP_NONE && tensor->flags & GGML_TENSOR_FLAG_INPUT;
}

bool is_contiguous_floats(const ggml_tensor* tensor) { return has_float_rows(tensor) && ggml_is_contiguous(tensor); }

// A dense product's second dimension of rows goes in as slots.
std::optional<Product> as_product(const ggml_tensor* node, int64_t batch) {
    const bool dense = node->op == GGML_OP_MUL_MAT;
    if (!dense && node->op != GGML_OP_MUL_MAT_ID) return {};
    const ggml_tensor *matrix = node->src[0], *inputs = node->src[1];
    const std::optional<Weights> weights = as_weights(matrix);
    if (!is_packed(matrix) || !weights || !has_float_rows(inputs) || (dense && matrix->ne[2] != 1)) return {};
    Product product{};
    product.projections[0] = {*weights, (float*)(uintptr_t(node->data) + batch * node->nb[3]), nullptr, nullptr};
    product.count = 1;
    product.tokens = node->ne[2];
    product.slots = node->ne[1];
    product.inputs = (const float*)(uintptr_t(inputs->data) + batch * inputs->nb[3]);
    product.input_token_stride = stride_of(inputs, 2);
    product.input_slot_stride = inputs->ne[1] == 1 ? 0 : stride_of(inputs, 1);
    if (!dense) {
        product.experts = data_of<int32_t>(node->src[2]);
        product.expert_token_stride = node->src[2]->nb[1] / sizeof(int32_t);
    }
    return product;
}

std::optional<EmbeddingLookup> as_lookup(const ggml_tensor* node) {
    if (node->op != GGML_OP_GET_ROWS) return {};
    const ggml_tensor *matrix = node->src[0], *tokens = node->src[1];
    const std::optional<Weights> table = as_weights(matrix);
    if (!is_packed(matrix) || !table || !ggml_is_matrix(matrix) ||
        std::strcmp(matrix->name, "token_embd.weight") != 0 || !ggml_is_vector(tokens) || !ggml_is_contiguous(tokens)) {
        return {};
    }
    return EmbeddingLookup{*table, tokens->ne[0], data_of<int32_t>(tokens), data_of<float>(node)};
}

std::optional<Attention> as_attention(const ggml_tensor* node) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT) return {};
    const ggml_tensor *queries = node->src[0], *keys = node->src[1], *values = node->src[2], *mask = node->src[3];
    const ggml_tensor *sinks = node->src[4], *cells = node->src[5];
    const float alibi_bias = ggml_get_op_params_f32(node, 1), soft_cap = ggml_get_op_params_f32(node, 2);
    const bool cached = (keys->type == GGML_TYPE_F16 || keys->type == GGML_TYPE_Q8_0) && values->type == keys->type &&
                        ggml_are_same_shape(keys, values) && keys->nb[1] == values->nb[1] && keys->ne[3] == 1;
    // The mask is read before any node is computed.
    const bool masked = mask && is_input(mask) && mask->type == GGML_TYPE_F16 && mask->ne[2] == 1 &&
                        (!cells || (is_input(cells) && ggml_is_contiguous(cells)));
    if (alibi_bias != 0 || soft_cap != 0 || sinks || !cached || !masked || !has_float_rows(queries) ||
        keys->ne[0] % 32 != 0 || ggml_is_empty(keys) || !slices_follow(queries, queries) ||
        !slices_follow(mask, queries)) {
        return {};
    }
    Attention attention{};
    attention.cache_type = keys->type == GGML_TYPE_F16 ? CacheType::f16 : CacheType::q8_0;
    attention.head_size = queries->ne[0];
    attention.tokens = queries->ne[1] * queries->ne[3];
    attention.heads = queries->ne[2];
    attention.kv_heads = keys->ne[2];
    attention.scale = ggml_get_op_params_f32(node, 0);
    attention.queries = strided(queries);
    attention.keys = strided(keys);
    attention.values = strided(values);
    attention.outputs = data_of<float>(node);
    return attention;
}

Mask mask_of(const ggml_tensor* attention) {
    const ggml_tensor *queries = attention->src[0], *keys = attention->src[1];
    const ggml_tensor *mask = attention->src[3], *cells = attention->src[5];
    const int64_t columns = cells ? cells->ne[0] : keys->ne[1];
    return {queries->ne[3],          queries->ne[1],     columns,
            data_of<uint16_t>(mask), stride_of(mask, 1), data_of<int32_t>(cells)};
}

std::optional<Norm> as_norm(const ggml_tensor* node) {
    if (node->op != GGML_OP_RMS_NORM && node->op != GGML_OP_NORM) return {};
    if (!is_contiguous_floats(node->src[0]) || !is_contiguous_floats(node) || node->ne[0] % kRowUnit != 0) return {};
    Norm norm{};
    norm.rows = ggml_nrows(node);
    norm.columns = node->ne[0];
    norm.centred = node->op == GGML_OP_NORM;
    norm.epsilon = ggml_get_op_params_f32(node, 0);
    norm.inputs = data_of<float>(node->src[0]);
    norm.outputs = data_of<float>(node);
    return norm;
}

std::optional<Rope> as_rope(const ggml_tensor* node) {
    if (node->op != GGML_OP_ROPE) return {};
    const ggml_tensor* inputs = node->src[0];
    const int32_t dims = node->op_params[1], mode = node->op_params[2], first_dim = node->op_params[15];
    const bool yarn = ggml_get_op_params_f32(node, 7) != 0;
    if ((mode != GGML_ROPE_TYPE_NORMAL && mode != GGML_ROPE_TYPE_NEOX) || yarn || first_dim != 0 ||
        dims % kRowUnit != 0 || node->ne[3] != 1 || !has_float_rows(inputs) || !is_contiguous_floats(node)) {
        return {};
    }
    Rope rope{};
    rope.angles.tokens = node->ne[2];
    rope.angles.dims = dims;
    rope.angles.neox = mode == GGML_ROPE_TYPE_NEOX;
    rope.angles.base = ggml_get_op_params_f32(node, 5);
    rope.angles.frequency_scale = ggml_get_op_params_f32(node, 6);
    rope.angles.magnitude = ggml_get_op_params_f32(node, 8);
    rope.angles.positions = data_of<int32_t>(node->src[1]);
    rope.angles.factors = data_of<float>(node->src[2]);
    rope.heads = node->ne[1];
    rope.head_size = node->ne[0];
    rope.inputs = data_of<float>(inputs);
    rope.input_token_stride = stride_of(inputs, 2);
    rope.input_head_stride = stride_of(inputs, 1);
    rope.outputs = data_of<float>(node);
    return rope;
}

std::optional<CacheWrite> as_cache_write(const ggml_tensor* node) {
    if (node->op != GGML_OP_SET_ROWS) return {};
    const ggml_tensor *inputs = node->src[0], *cells = node->src[1];
    if (node->type != GGML_TYPE_F16 || !has_float_rows(inputs) || !ggml_is_matrix(inputs) ||
        inputs->ne[0] % kRowUnit != 0 || cells->type != GGML_TYPE_I64 || !ggml_is_contiguous(cells)) {
        return {};
    }
    return CacheWrite{inputs->ne[1],           inputs->ne[0],           data_of<float>(inputs), stride_of(inputs, 1),
                      data_of<int64_t>(cells), data_of<uint16_t>(node), stride_of(node, 1)};
}

std::optional<RouterProduct> as_router_product(const ggml_tensor* node) {
    if (node->op != GGML_OP_MUL_MAT) return {};
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    if (!std::strstr(weights->name, "ffn_gate_inp") || !is_contiguous_floats(weights) || !ggml_is_matrix(weights) ||
        !is_contiguous_floats(inputs) || weights->ne[0] % kRowUnit != 0) {
        return {};
    }
    return RouterProduct{ggml_nrows(inputs),      weights->ne[1],         weights->ne[0],
                         data_of<float>(weights), data_of<float>(inputs), data_of<float>(node)};
}

}  // namespace reame
