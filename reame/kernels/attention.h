// Attention of a batch of new tokens over a pool of cached keys and values.
//
// A token's output depends only on its query, and on the keys and values that it sees at each position. It is the
// same, bit for bit, whatever other tokens share the batch, wherever its cells lie, and on any number of threads.
#pragma once

#include "team.h"

namespace reame {

class TiledMask;

enum class CacheType { f16, q8_0, f32 };

// An array of rows for each head. Strides are in bytes.
struct Strided {
    const uint8_t* data;
    int64_t row, head;

    const uint8_t* at(int64_t r, int64_t h) const { return data + r * row + h * head; }
};

struct Attention {
    CacheType cache_type;
    int64_t head_size;  // a multiple of 32
    int64_t heads, kv_heads, tokens;
    float scale;
    Strided queries;       // f32, a row for each token
    Strided keys, values;  // a row for each cell; both have the same row stride
    const TiledMask* mask;
    float* outputs;  // contiguous, by token and head
};

size_t scratch_bytes(const Attention& attention, int threads);
void compute(const Attention& attention, const Team& team);

}  // namespace reame
