// Runs one kernel on arrays from standard input and writes its floats to standard output. It needs no ggml,
// so it also runs cross-compiled. Each array has its own allocation, so AddressSanitizer sees any overrun.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "attention.h"
#include "attention_mask.h"
#include "product.h"
#include "rows.h"

using namespace reame;
using Bytes = std::vector<uint8_t>;

int64_t read_number() {
    int64_t number;
    if (fread(&number, sizeof number, 1, stdin) != 1) exit(2);
    return number;
}

Bytes read_array() {
    Bytes bytes(read_number());
    if (!bytes.empty() && fread(bytes.data(), bytes.size(), 1, stdin) != 1) exit(2);
    return bytes;
}

template <class Operation>
void run_team(const Operation& operation, int threads, size_t scratch_size = 0) {
    Bytes scratch(scratch_size, 0xff);  // NaN, wherever it is read before it is written
    Barrier barrier;
    std::vector<std::thread> team;
    for (int i = 0; i < threads; i++) {
        team.emplace_back([&, i] { compute(operation, Team{i, threads, scratch.data(), &barrier}); });
    }
    for (std::thread& thread : team) thread.join();
}

const float* floats_or_null(const Bytes& bytes) { return bytes.empty() ? nullptr : (const float*)bytes.data(); }
std::vector<float> unwritten(size_t count) { return std::vector<float>(count, __builtin_nanf("")); }

Weights read_weights(Bytes& packed, int pieces) {
    Weights weights{Format(read_number()), read_number(), read_number(), read_number(), nullptr};
    const Bytes source = read_array();
    packed.resize(packed_bytes(weights));
    weights.packed = packed.data();
    for (int piece = 0; piece < pieces; piece++)
        pack_tiles(weights, source.data(), share(tile_count(weights), piece, pieces));
    return weights;
}

std::vector<float> run_unpack(int threads) {
    Bytes packed;
    const Weights weights = read_weights(packed, threads);
    std::vector<float> outputs(weights.rows * weights.columns);
    for (int64_t row = 0; row < weights.rows; row++) unpack_row(weights, row, &outputs[row * weights.columns]);
    return outputs;
}

// The outputs of the projections follow one another.
std::vector<float> run_product(int threads) {
    Product product{};
    product.count = read_number();
    product.activation = Activation(read_number());
    product.tokens = read_number();
    product.slots = product.expert_token_stride = read_number();
    product.input_token_stride = read_number();
    product.input_slot_stride = read_number();
    const Bytes inputs = read_array(), experts = read_array();
    product.inputs = (const float*)inputs.data();
    product.experts = (const int32_t*)experts.data();
    Bytes packed[Product::kMaxProjections], biases[Product::kMaxProjections], residuals[Product::kMaxProjections];
    std::vector<float> outputs[Product::kMaxProjections], all;
    for (int i = 0; i < product.count; i++) {
        const Weights weights = read_weights(packed[i], threads);
        outputs[i] = unwritten(product.tokens * product.slots * weights.rows);
        product.projections[i] = {weights, outputs[i].data(), floats_or_null(biases[i] = read_array()),
                                  floats_or_null(residuals[i] = read_array())};
    }
    run_team(product, threads, scratch_bytes(product, threads));
    for (const auto& each : outputs) all.insert(all.end(), each.begin(), each.end());
    return all;
}

std::vector<float> run_norm(int threads) {
    Norm norm{read_number(), read_number(), read_number() != 0, 1e-5f, nullptr, nullptr, nullptr, nullptr};
    const Bytes inputs = read_array(), weight = read_array(), bias = read_array();
    std::vector<float> outputs = unwritten(norm.rows * norm.columns);
    norm.inputs = floats_or_null(inputs);
    norm.weight = floats_or_null(weight);
    norm.bias = floats_or_null(bias);
    norm.outputs = outputs.data();
    run_team(norm, threads);
    return outputs;
}

// Rotates twice: into new memory, which fills the table, and then in place, which reuses it.
std::vector<float> run_rope(int threads) {
    Rope rope{};
    rope.angles = {read_number(), read_number(), read_number() != 0, 10000, 0.5f, 1.25f, nullptr, nullptr};
    rope.heads = read_number();
    rope.head_size = rope.input_head_stride = read_number();
    rope.input_token_stride = rope.heads * rope.head_size;
    const Bytes inputs = read_array(), positions = read_array(), factors = read_array();
    std::vector<float> outputs = unwritten(inputs.size() / 4),
                       table = unwritten(2 * rope.angles.tokens * rope.angles.dims);
    rope.angles.positions = (const int32_t*)positions.data();
    rope.angles.factors = floats_or_null(factors);
    rope.table = table.data();
    rope.outputs = outputs.data();
    for (const bool first : {true, false}) {
        rope.inputs = first ? floats_or_null(inputs) : outputs.data();
        rope.fills_table = first;
        run_team(rope, threads);
    }
    return outputs;
}

// Gives the cache's bytes, which start as zeros.
std::vector<float> run_cache_write(int threads) {
    const int64_t tokens = read_number(), columns = read_number(), pool = read_number();
    const Bytes inputs = read_array(), cells = read_array();
    std::vector<float> cache(pool * columns / 2);
    run_team(CacheWrite{tokens, columns, floats_or_null(inputs), columns, (const int64_t*)cells.data(),
                        (uint16_t*)cache.data(), columns},
             threads);
    return cache;
}

std::vector<float> run_attention(int threads) {
    Attention a{};
    a.cache_type = CacheType(read_number());
    Mask mask{};
    for (int64_t* size : {&a.head_size, &a.heads, &a.kv_heads, &mask.slices, &mask.tokens, &mask.columns}) {
        *size = read_number();
    }
    a.tokens = mask.slices * mask.tokens;
    a.scale = 1 / __builtin_sqrtf(a.head_size);
    std::vector<Bytes> arrays;
    for (Strided* array : {&a.queries, &a.keys, &a.values}) {
        *array = {arrays.emplace_back(read_array()).data(), read_number(), read_number()};
    }
    const Bytes biases = read_array(), cells = read_array(), positions = read_array();
    mask.biases = (const uint16_t*)biases.data();
    mask.row_stride = mask.columns;
    mask.cells = (const int32_t*)cells.data();
    const auto* first = (const int32_t*)positions.data();
    const TiledMask tiled(mask, {first, first + positions.size() / sizeof *first});
    std::vector<float> outputs = unwritten(a.tokens * a.heads * a.head_size);
    a.mask = &tiled;
    a.outputs = outputs.data();
    run_team(a, threads, scratch_bytes(a, threads));
    return outputs;
}

int main(int, char** arguments) {
    const std::map<std::string, std::vector<float> (*)(int)> kernels = {
        {"unpack", run_unpack}, {"product", run_product}, {"attention", run_attention},
        {"norm", run_norm},     {"rope", run_rope},       {"cache_write", run_cache_write}};
    const auto outputs = kernels.at(arguments[1])(read_number());
    return fwrite(outputs.data(), sizeof(float), outputs.size(), stdout) != outputs.size();
}
