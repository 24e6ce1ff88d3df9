// Attention of a batch of new tokens over a pool of cached keys and values.
#pragma once

#include "team.h"

namespace reame {

constexpr uint16_t kHidden = 0xfc00;  // -inf in f16

enum class CacheType { f16, q8_0, f32 };

// An array of rows. Strides are in bytes; a `slice` stride of 0 shares the array between slices.
struct Strided {
    const uint8_t* data;
    int64_t row, head, slice;

    const uint8_t* at(int64_t r, int64_t h, int64_t s) const { return data + r * row + h * head + s * slice; }
};

// A batch has `slices` runs of `tokens` tokens. Each slice has its own mask, and its own list of cells.
struct Attention {
    CacheType cache_type;
    int64_t head_size;  // a multiple of 32
    int64_t heads, kv_heads, tokens, slices, columns;
    float scale;
    Strided queries;       // f32, a row for each token
    Strided keys, values;  // a row for each cell; both have the same row stride
    Strided mask;          // f16, a row for each token; added to the scores, so -inf hides a column
    Strided cells;         // int32, the cell of each column, negative for padding; null if column i is cell i
    float* outputs;        // contiguous, by slice, token and head

    int64_t cell_of(int64_t column, int64_t slice) const {
        return cells.data ? *reinterpret_cast<const int32_t*>(cells.at(column, 0, slice)) : column;
    }
};

size_t scratch_bytes(const Attention& attention, int threads);
void compute(const Attention& attention, const Team& team);

}  // namespace reame
