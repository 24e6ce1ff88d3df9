// ggml has placed the tensors for computing the nodes one by one, and reuses a tensor's memory after its last reader.
// A fused operation writes its outputs earlier than planned, so each fusion first checks the addresses.
#include "ggml_fusion.h"

#include <tuple>

#include "ggml-backend.h"
#include "ggml-impl.h"
#include "llama_cells.h"

namespace reame {
namespace {

// How many nodes may lie between products of the same inputs: the bias, norm and RoPE of Q and of K.
constexpr size_t kSearchDistance = 12;

bool overlap(const ggml_tensor* a, const ggml_tensor* b) {
    const uintptr_t first = uintptr_t(a->data), second = uintptr_t(b->data);
    return first < second + ggml_nbytes(b) && second < first + ggml_nbytes(a);
}

// Whether `output` can be written element by element while `input` is read in the same order.
bool can_replace(const ggml_tensor* output, const ggml_tensor* input) {
    return output->data == input->data || !overlap(output, input);
}

bool touches(const ggml_tensor* node, const ggml_tensor* tensor) {
    const auto reads = [&](const ggml_tensor* source) { return source && overlap(source, tensor); };
    return overlap(node, tensor) || std::any_of(node->src, node->src + GGML_MAX_SRC, reads);
}

bool is_weight(const ggml_tensor* tensor) {
    return tensor->buffer && ggml_backend_buffer_get_usage(tensor->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

auto key_of(const RopeAngles& a) {
    return std::tie(a.tokens, a.dims, a.neox, a.base, a.frequency_scale, a.magnitude, a.positions, a.factors);
}

class Fuser {
  public:
    Fuser(const ggml_cgraph* graph, Coverage coverage) : graph_(graph), coverage_(coverage) {
        for (int i = 0; i < graph->n_nodes; i++) {
            const ggml_tensor* node = graph->nodes[i];
            if (!ggml_op_is_empty(node->op) && node->flags & GGML_TENSOR_FLAG_COMPUTE && !ggml_is_empty(node)) {
                indices_.push_back(i);
            }
        }
        taken_.resize(indices_.size());
    }

    Program run() {
        program_.steps.reserve(indices_.size());
        for (size_t at = 0; at < indices_.size(); at++) {
            if (taken_[at] || add_product(at) || add(as_lookup(node(at)))) continue;
            if (coverage_.attention && (add_attention(at) || add_uncached_attention(at))) continue;
            if (coverage_.row_operations && add_row_operation(at)) continue;
            program_.steps.emplace_back(node(at));
        }
        return std::move(program_);
    }

  private:
    // Positions count only the nodes that do any work.
    ggml_tensor* node(size_t at) const { return graph_->nodes[indices_[at]]; }
    bool has_one_reader(size_t at) const { return ggml_node_has_n_uses(graph_, indices_[at], 1); }
    void take(size_t first, size_t last) { std::fill(taken_.begin() + first, taken_.begin() + last + 1, true); }

    template <class Operation>
    bool add(const std::optional<Operation>& operation) {
        if (operation) program_.steps.emplace_back(*operation);
        return operation.has_value();
    }

    // The next node, if it has this op, is alone in reading the node at `at`, and has the same shape.
    const ggml_tensor* reader_of(size_t at, ggml_op op) const {
        if (at + 1 == indices_.size() || taken_[at + 1]) return nullptr;
        const ggml_tensor* next = node(at + 1);
        const bool reads = next->op == op && (next->src[0] == node(at) || next->src[1] == node(at));
        return reads && is_contiguous_floats(next) && ggml_are_same_shape(next, node(at)) && has_one_reader(at)
                   ? next
                   : nullptr;
    }

    // The other operand of such a node.
    const ggml_tensor* operand_after(size_t at, ggml_op op) const {
        const ggml_tensor* next = reader_of(at, op);
        const ggml_tensor* operand = next ? next->src[next->src[0] == node(at)] : nullptr;
        return operand && is_contiguous_floats(operand) ? operand : nullptr;
    }

    // If the next node adds or multiplies a weight vector, moves `last` on to it and returns the vector.
    const float* take_vector(size_t& last, ggml_op op) const {
        const ggml_tensor* operand = operand_after(last, op);
        if (!operand || !is_weight(operand) || !ggml_is_vector(operand) || operand->ne[0] != node(last)->ne[0]) {
            return nullptr;
        }
        last++;
        return static_cast<const float*>(operand->data);
    }

    bool add_product(size_t at) {
        std::optional<Product> product = as_product(node(at));
        if (!product) return false;
        if (node(at)->ne[3] > 1) {
            for (int64_t batch = 0; batch < node(at)->ne[3]; batch++) add(as_product(node(at), batch));
            return true;
        }
        size_t last = at;
        Projection& first = product->projections[0];
        first.bias = take_vector(last, GGML_OP_ADD);
        take_residual_or_gelu(*product, last);
        first.outputs = static_cast<float*>(node(last)->data);
        take(at, last);
        if (!first.residual && product->activation == Activation::none) take_siblings(*product, at, last);
        return add(product);
    }

    void take_residual_or_gelu(Product& product, size_t& last) const {
        const ggml_tensor *residual = operand_after(last, GGML_OP_ADD), *unary = reader_of(last, GGML_OP_UNARY);
        if (residual && ggml_are_same_shape(residual, node(last)) && can_replace(node(last + 1), residual)) {
            product.projections[0].residual = static_cast<const float*>(residual->data);
            last++;
        } else if (unary && ggml_get_unary_op(unary) == GGML_UNARY_OP_GELU) {
            product.activation = Activation::gelu;
            last++;
        }
    }

    // Adds later products of the same inputs to the one from `first` to `end`: K and V to Q, or up to the gate.
    void take_siblings(Product& product, size_t first, size_t end) {
        const ggml_tensor *lead = node(first), *inputs = lead->src[1];
        std::vector<const ggml_tensor*> passed;
        for (size_t at = end + 1; at < std::min(indices_.size(), end + kSearchDistance); at++) {
            if (taken_[at]) continue;
            const ggml_tensor* next = node(at);
            const std::optional<Product> sibling = next->src[1] == inputs ? as_product(next) : std::nullopt;
            size_t last = at;
            if (sibling && next->op == lead->op && next->src[2] == lead->src[2] &&
                next->src[0]->type == lead->src[0]->type && next->src[0]->ne[2] == lead->src[0]->ne[2]) {
                Projection projection = sibling->projections[0];
                projection.bias = take_vector(last, GGML_OP_ADD);
                const bool swiglu = at == end + 1 && is_swiglu_of(end, last);
                const ggml_tensor* output = node(last += swiglu);
                if (std::none_of(passed.begin(), passed.end(), [&](auto* other) { return touches(other, output); })) {
                    projection.outputs = static_cast<float*>(output->data);
                    product.projections[product.count++] = projection;
                    take(at, last);
                    if (swiglu) product.activation = Activation::swiglu;
                    if (swiglu || product.count == Product::kMaxProjections) return;
                    continue;
                }
            }
            if (overlap(next, inputs)) return;
            passed.push_back(next);
        }
    }

    bool is_swiglu_of(size_t gate, size_t up) const {
        const ggml_tensor* glu = reader_of(up, GGML_OP_GLU);
        return glu && ggml_get_glu_op(glu) == GGML_GLU_OP_SWIGLU && glu->src[0] == node(gate) && has_one_reader(gate);
    }

    bool add_row_operation(size_t at) {
        return add_norm(at) || add_rope(at) || add(as_cache_write(node(at))) || add(as_router_product(node(at)));
    }

    bool add_norm(size_t at) {
        std::optional<Norm> norm = as_norm(node(at));
        if (!norm) return false;
        size_t last = at;
        const float *weight = take_vector(last, GGML_OP_MUL), *bias = take_vector(last, GGML_OP_ADD);
        if (can_replace(node(last), node(at)->src[0])) {
            norm->weight = weight;
            norm->bias = bias;
            norm->outputs = static_cast<float*>(node(last)->data);
            take(at, last);
        }
        return add(norm);
    }

    bool add_rope(size_t at) {
        std::optional<Rope> rope = as_rope(node(at));
        if (!rope) return false;
        size_t table = 0;
        while (table < angles_.size() && key_of(angles_[table]) != key_of(rope->angles)) table++;
        if ((rope->fills_table = table == angles_.size())) {
            angles_.push_back(rope->angles);
            program_.rope_tables.emplace_back(2 * rope->angles.dims * rope->angles.tokens);
        }
        rope->table = program_.rope_tables[table].data();
        return add(rope);
    }

    bool add_attention(size_t at) {
        std::optional<Attention> attention = as_attention(node(at));
        if (!attention) return false;
        attention->mask = tiled_mask(node(at));
        return add(attention);
    }

    const TiledMask* tiled_mask(const ggml_tensor* attention) {
        const auto key = std::make_pair(attention->src[3], attention->src[5]);
        if (!program_.masks.count(key)) {
            program_.masks.try_emplace(key, mask_of(attention), cell_positions(coverage_.memory, attention->src[1]));
        }
        return &program_.masks.at(key);
    }

    // A model without a KV cache pads its keys to the mask's width and casts them to f16, and its values too.
    // We skip those four nodes, and read the floats where they are.
    bool add_uncached_attention(size_t at) {
        if (node(at)->op != GGML_OP_PAD || at + 4 >= indices_.size()) return false;
        const ggml_tensor* target = node(at + 4);
        std::optional<Attention> attention = as_attention(target);
        const ggml_tensor *keys = attention ? unpadded(at, target->src[1], target) : nullptr,
                          *values = attention ? unpadded(at + 2, target->src[2], target) : nullptr;
        if (!keys || !values || target->src[5] || keys->nb[2] != values->nb[2] || !ggml_are_same_shape(keys, values)) {
            return false;
        }
        const auto by_token = [](const ggml_tensor* tensor) {
            return Strided{static_cast<const uint8_t*>(tensor->data), int64_t(tensor->nb[2]), int64_t(tensor->nb[1])};
        };
        attention->cache_type = CacheType::f32;
        attention->mask = tiled_mask(target);
        attention->keys = by_token(keys);
        attention->values = by_token(values);
        take(at, at + 4);
        return add(attention);
    }

    // The floats, by dimension, head and token, that the node at `at` pads and the next one casts into `result`.
    const ggml_tensor* unpadded(size_t at, const ggml_tensor* result, const ggml_tensor* attention) const {
        const ggml_tensor *pad = node(at), *cast = node(at + 1), *source = pad->src[0];
        if (pad->op != GGML_OP_PAD || cast != result || cast->op != GGML_OP_CPY || !has_one_reader(at)) return nullptr;
        const ggml_tensor* permuted = cast->src[0];
        const bool by_token = permuted->src[0] == pad && permuted->nb[1] == pad->nb[2] && permuted->nb[2] == pad->nb[1];
        const bool at_the_end = pad->op_params[4] == 0 && pad->ne[0] == source->ne[0] && pad->ne[1] == source->ne[1];
        const bool floats = source->type == GGML_TYPE_F32 && source->nb[0] == sizeof(float) && pad->ne[3] == 1;
        return by_token && at_the_end && floats && !overlap(source, attention) ? source : nullptr;
    }

    const ggml_cgraph* const graph_;
    const Coverage coverage_;
    std::vector<int> indices_;
    std::vector<bool> taken_;         // by an earlier step
    std::vector<RopeAngles> angles_;  // of each table
    Program program_;
};

}  // namespace

Program fuse(const ggml_cgraph* graph, Coverage coverage) { return Fuser(graph, coverage).run(); }

}  // namespace reame
