// Packed weights. formats.h draws the layout.
#pragma once

#include "team.h"

namespace reame {

enum class Format { q4_0, q5_0, q8_0, q4_k, q5_k, q6_k };

// One matrix, or one for each expert. A row has a weight for each input column, and gives one output.
struct Weights {
    Format format;
    int64_t columns, rows, experts;
    uint8_t* packed;
};

// The size in GGUF, with each matrix's rows rounded up to whole tiles.
size_t packed_bytes(const Weights& weights);

// Tiles are counted through all experts.
int64_t tile_count(const Weights& weights);

// Packs some tiles from the tensor's GGUF bytes, and returns the range of those bytes that it has used.
Range pack_tiles(const Weights& weights, const uint8_t* source, Range tiles);

// One row of the first matrix as floats, so that a tied embedding needs no second copy.
void unpack_row(const Weights& weights, int64_t row, float* out);

}  // namespace reame
