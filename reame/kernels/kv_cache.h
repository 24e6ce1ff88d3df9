// Reading keys and values, in each of the types that they are stored in.
//
// Each type has:
//
//   bytes(dims)              the size of one head in one cell
//   values(row, dim)         kLanes dimensions, as floats
//   largest(rows, dims)      a bound on the magnitudes in kTileCells rows
#pragma once

#include <algorithm>

#include "vector.h"

namespace reame {

// Attention takes the cells a tile at a time: a cell in each lane of kSpan vectors.
constexpr int kSpan = 4;
constexpr int kTileCells = kSpan * kLanes;

// One head's keys or values, for the cells of a tile.
struct TileRows {
    const uint8_t* base;
    const int64_t* offsets;

    REAME_INLINE const uint8_t* operator[](int cell) const { return base + offsets[cell]; }
};

// Positive floats of any width sort as integers do. Returns the largest bit pattern in each lane, without its sign.
template <class Lanes, class Lane>
REAME_INLINE Lanes largest_bits(TileRows rows, int64_t bytes, Lane magnitude_mask) {
    Lanes largest[2] = {};
    for (int cell = 0; cell < kTileCells; cell += 2) {
        for (int64_t at = 0; at < bytes; at += kVectorBytes) {
            UNROLLED_FOR (int i = 0; i < 2; i++) {
                const Lanes bits = load<Lanes>(rows[cell + i] + at) & magnitude_mask;
                largest[i] = bits > largest[i] ? bits : largest[i];
            }
        }
    }
    return largest[0] > largest[1] ? largest[0] : largest[1];
}

struct F32Cache {
    static int64_t bytes(int64_t dims) { return 4 * dims; }
    static REAME_INLINE Floats values(const uint8_t* row, int dim) { return load<Floats>(row + 4 * dim); }

    static float largest(TileRows rows, int dims) {
        return max_lane((Floats)largest_bits<Ints>(rows, bytes(dims), int32_t{INT32_MAX}));
    }
};

struct F16Cache {
    static int64_t bytes(int64_t dims) { return 2 * dims; }
    static REAME_INLINE Floats values(const uint8_t* row, int dim) { return load_halves(row + 2 * dim); }

    static float largest(TileRows rows, int dims) {
        using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
        Floats low, high;
        split_halves((Ints)largest_bits<Shorts>(rows, bytes(dims), int16_t{INT16_MAX}), low, high);
        return max_lane(max(low, high));
    }
};

// Blocks of an f16 scale and 32 int8.
struct Q8Cache {
    static constexpr int kBlockBytes = 34;
    static int64_t bytes(int64_t dims) { return dims / 32 * kBlockBytes; }

    static REAME_INLINE Floats values(const uint8_t* row, unsigned dim) {
        const uint8_t* block = row + dim / 32 * kBlockBytes;
        return load_int8s(block + 2 + dim % 32) * scale(load<int32_t>(block));
    }

    static float largest(TileRows rows, int dims) {
        int32_t bits = 0;
        for (int cell = 0; cell < kTileCells; cell++) {
            for (int64_t at = 0; at < bytes(dims); at += kBlockBytes) {
                bits = std::max(bits, load<int16_t>(rows[cell] + at) & INT16_MAX);
            }
        }
        return 128 * scale(bits)[0];
    }

  private:
    static REAME_INLINE Floats scale(int32_t bits) {
        Floats low, unused;
        split_halves(splat(bits), low, unused);
        return low;
    }
};

// Prefetches the next tile's keys and values in address order, a line of each at a time. All at once would stall.
struct CachePrefetcher {
    const uint8_t *keys, *values;
    const int64_t *cell, *end;  // offsets of the cells that are left
    int64_t bytes;              // wanted from each
    int64_t at = 0;

    REAME_INLINE void fetch() {
        if (cell == end) return;
        __builtin_prefetch(keys + *cell + at, 0, 2);
        __builtin_prefetch(values + *cell + at, 0, 2);
        at += kCacheLine;
        if (at < bytes) return;
        at = 0;
        cell++;
    }
};

}  // namespace reame
