// Reading keys and values, in each of the types that they are stored in.
//
// Each type has:
//
//   bytes(dims)              the size of one head in one cell
//   values(row, dim)         kLanes dimensions, as floats
//   largest(rows, dims)      in each lane, a bound on the magnitudes in one of the first kLanes rows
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
    REAME_INLINE TileRows from(int cell) const { return {base, offsets + cell}; }
};

// Positive floats of any width sort as integers do. Word i gets row i's largest bit patterns, without their signs.
template <class Lanes, class Lane>
REAME_INLINE Ints largest_bits(TileRows rows, int64_t bytes, Lane magnitude_mask) {
    const auto larger = [](Ints a, Ints b) { return (Ints)((Lanes)a > (Lanes)b ? (Lanes)a : (Lanes)b); };
    Ints largest[kLanes];
    UNROLLED_FOR (int row = 0; row < kLanes; row++) largest[row] = Ints{};
    for (int64_t at = 0; at < bytes; at += kVectorBytes) {
        UNROLLED_FOR (int row = 0; row < kLanes; row++) {
            largest[row] = larger(largest[row], (Ints)(load<Lanes>(rows[row] + at) & magnitude_mask));
        }
    }
    transpose(largest);
    UNROLLED_FOR (int i = 1; i < kLanes; i++) largest[0] = larger(largest[0], largest[i]);
    return largest[0];
}

struct F32Cache {
    static int64_t bytes(int64_t dims) { return 4 * dims; }
    static REAME_INLINE Floats values(const uint8_t* row, int dim) { return load<Floats>(row + 4 * dim); }

    static REAME_INLINE Floats largest(TileRows rows, int dims) {
        return (Floats)largest_bits<Ints>(rows, bytes(dims), int32_t{INT32_MAX});
    }
};

struct F16Cache {
    static int64_t bytes(int64_t dims) { return 2 * dims; }
    static REAME_INLINE Floats values(const uint8_t* row, int dim) { return load_halves(row + 2 * dim); }

    static REAME_INLINE Floats largest(TileRows rows, int dims) {
        using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
        Floats low, high;
        split_halves(largest_bits<Shorts>(rows, bytes(dims), int16_t{INT16_MAX}), low, high);
        return max(low, high);
    }
};

// Blocks of an f16 scale and 32 int8.
struct Q8Cache {
    static constexpr int kBlockBytes = 34;
    static int64_t bytes(int64_t dims) { return dims / 32 * kBlockBytes; }

    static REAME_INLINE Floats values(const uint8_t* row, unsigned dim) {
        const uint8_t* block = row + dim / 32 * kBlockBytes;
        return load_int8s(block + 2 + dim % 32) * scales(splat(load<int32_t>(block)));
    }

    static REAME_INLINE Floats largest(TileRows rows, int dims) {
        int32_t bits[kLanes] = {};
        for (int row = 0; row < kLanes; row++) {
            for (int64_t at = 0; at < bytes(dims); at += kBlockBytes) {
                bits[row] = std::max(bits[row], load<int16_t>(rows[row] + at) & INT16_MAX);
            }
        }
        return 128 * scales(load<Ints>(bits));
    }

  private:
    static REAME_INLINE Floats scales(Ints bits) {
        Floats low, unused;
        split_halves(bits, low, unused);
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
