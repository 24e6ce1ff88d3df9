// Does one piece of work twice, on zeros, for arm.py to trace. Prints the multiply-adds in one piece.
//
//   arm ours|stock TYPE ROWS      a product; TYPE counts as in the Format enum
//   arm attention 0 ROWS
#include <cstdio>
#include <cstdlib>
#include <string>

#include "attention.h"
#include "attention_mask.h"
#include "formats.h"
#include "product.h"
#include "quants.h"
#include "repack.h"

using namespace reame;

constexpr int kColumns = 1024, kStockOutputs = 8;
alignas(64) uint8_t weights[1 << 20], scratch[1 << 22];
alignas(64) float inputs[1 << 20], outputs[1 << 20];
Barrier barrier;
const Team team{0, 1, scratch, &barrier};

int64_t our_product(Format format, int rows) {
    Product product{};
    product.projections[product.count++] = {{format, kColumns, 2 * kTileRows, 1, weights}, outputs, nullptr, nullptr};
    product.tokens = rows;
    product.slots = 1;
    product.inputs = inputs;
    product.input_token_stride = kColumns;
    compute(product, team);
    return kColumns * kTileRows * rows;
}

// Stock does not repack Q5_0, and takes it one output at a time.
void q5_0_product(int columns, float* out, size_t, const void* left, const void* right, int rows, int count) {
    for (int i = 0; i < rows * count; i++) ggml_vec_dot_q5_0_q8_0(columns, out + i, 0, left, 0, right, 0, 1);
}

// The loops that ggml's repack.cpp chooses: for one row, and for a multiple of four.
#ifdef __ARM_FEATURE_MATMUL_INT8
#define LOOPS(type, outputs, inputs) \
    {ggml_gemv_##type##_##outputs##x8_##inputs, ggml_gemm_##type##_##outputs##x8_##inputs}
#else
#define LOOPS(type, outputs, inputs) \
    {ggml_gemv_##type##_##outputs##x4_##inputs, ggml_gemm_##type##_##outputs##x4_##inputs}
#endif

int64_t stock_product(Format format, int rows) {
    const decltype(&q5_0_product) loops[][2] = {LOOPS(q4_0, 4, q8_0), {q5_0_product, q5_0_product},
                                                LOOPS(q8_0, 4, q8_0), LOOPS(q4_K, 8, q8_K),
                                                LOOPS(q5_K, 8, q8_K), LOOPS(q6_K, 8, q8_K)};
    for (int piece = 0; piece < 2; piece++) {
        loops[int(format)][rows > 1](kColumns, outputs, kStockOutputs, weights, inputs, rows, kStockOutputs);
    }
    return kColumns * kStockOutputs * rows;
}

// One KV head of SmolLM2-360M.
int64_t our_attention(int rows) {
    constexpr int kHeadSize = 64, kHeads = 3, kCells = 64;
    const TiledMask mask({1, rows, kCells, (const uint16_t*)weights, kCells, nullptr}, {});
    Attention a{CacheType::f16, kHeadSize, kHeads, 1, rows, 1, {}, {}, {}, &mask, outputs};
    a.queries = {(const uint8_t*)inputs, 4 * kHeadSize * kHeads, 4 * kHeadSize};
    a.keys = a.values = {weights, 2 * kHeadSize, 0};
    for (int piece = 0; piece < 2; piece++) compute(a, team);
    return 2 * kHeadSize * kHeads * kCells * rows;
}

int main(int, char** arguments) {
    const std::string work = arguments[1];
    const Format format = Format(atoi(arguments[2]));
    const int rows = atoi(arguments[3]);
    printf("%ld\n",
           work == "attention" ? our_attention(rows) : (work == "ours" ? our_product : stock_product)(format, rows));
}
