// Runs one kernel on arrays from standard input and writes its floats to standard output. It needs no ggml,
// so it also runs cross-compiled. Each array has its own allocation, so AddressSanitizer sees any overrun.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "attention.h"
#include "product.h"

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
void run_team(const Operation& operation, int threads, void (*kernel)(const Operation&, const Team&)) {
    Bytes scratch(scratch_bytes(operation, threads), 0xff);  // NaN, wherever it is read before it is written
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, threads);
    const auto wait = [](void* pool) { pthread_barrier_wait(static_cast<pthread_barrier_t*>(pool)); };
    std::vector<std::thread> team;
    for (int i = 0; i < threads; i++)
        team.emplace_back(kernel, operation, Team{i, threads, scratch.data(), wait, &barrier});
    for (std::thread& thread : team) thread.join();
}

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

std::vector<float> run_product(int threads) {
    Bytes packed;
    Product product{};
    product.weights = read_weights(packed, threads);
    product.tokens = read_number();
    product.slots = product.expert_token_stride = read_number();
    product.input_token_stride = read_number();
    product.input_slot_stride = read_number();
    const Bytes inputs = read_array(), experts = read_array();
    std::vector<float> outputs(product.tokens * product.slots * product.weights.rows, __builtin_nanf(""));
    product.inputs = (const float*)inputs.data();
    product.experts = (const int32_t*)experts.data();
    product.outputs = outputs.data();
    run_team(product, threads, multiply);
    return outputs;
}

std::vector<float> run_attention(int threads) {
    Attention a{};
    a.cache_type = CacheType(read_number());
    for (int64_t* size : {&a.head_size, &a.heads, &a.kv_heads, &a.tokens, &a.slices, &a.columns}) *size = read_number();
    a.scale = 1 / __builtin_sqrtf(a.head_size);
    std::vector<Bytes> arrays;
    for (Strided* array : {&a.queries, &a.keys, &a.values, &a.mask, &a.cells}) {
        *array = {arrays.emplace_back(read_array()).data(), read_number(), read_number(), read_number()};
    }
    std::vector<float> outputs(a.slices * a.tokens * a.heads * a.head_size, __builtin_nanf(""));
    a.outputs = outputs.data();
    run_team(a, threads, attend);
    return outputs;
}

int main(int, char** arguments) {
    const std::string kernel = arguments[1];
    const int threads = read_number();
    const auto outputs = (kernel == "unpack" ? run_unpack : kernel == "product" ? run_product : run_attention)(threads);
    return fwrite(outputs.data(), sizeof(float), outputs.size(), stdout) != outputs.size();
}
