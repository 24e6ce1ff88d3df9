#include "weights.h"

#include <algorithm>

#include "formats.h"

namespace reame {
namespace {

// Puts GGUF's codes in the order for kRowPairs. There, two neighbouring words always hold neighbouring steps.
template <class F>
REAME_INLINE void pair_steps(Ints* words) {
    UNROLLED_FOR (int i = F::kCodeWords.begin; i < F::kCodeWords.end; i += 2) {
        const Ints even = words[i], odd = words[i + 1];
        UNROLLED_FOR (int half = 0; half < 2; half++) words[i + half] = zip_words(even, odd, half);
    }
    if constexpr (std::is_same_v<F, Q5_0>) {
        // The fifth bits have a nibble for each step.
        const Ints even = bit_field(words[0], 0, 4), odd = bit_field(words[0], 4, 4);
        words[0] = zip_words(even, odd, 0) | shift_left(zip_words(even, odd, 1), 4);
    }
}

template <class F>
void pack_strip(const uint8_t* const* rows, size_t at, uint8_t* block, int vector) {
    Ints words[F::kWords];
    UNROLLED_FOR (int next = 0; next < F::kWords; next += 4) {
        // The last four words overlap the ones before, rather than read past the block.
        const int first = std::min(next, F::kWords - 4);
        load_columns(rows, at + F::kWordsAt + 4 * first, words + first);
    }
    if constexpr (kRowPairs) pair_steps<F>(words);
    UNROLLED_FOR (int i = 0; i < F::kWords; i++) store(block + Strip::word_at(i, vector), F::repack(words, i));
    if constexpr (F::kScaleAt >= 0) {
        uint8_t* scales = block + Strip::halves_at(F::kWords, vector);
        for (int lane = 0; lane < kLanes; lane++) std::memcpy(scales + 2 * lane, rows[lane] + at + F::kScaleAt, 2);
    }
}

template <class F>
Range pack(const Weights& weights, const uint8_t* source, Range tiles) {
    const int64_t blocks = weights.columns / F::kColumns, tiles_per_matrix = ceil_div(weights.rows, kTileRows);
    // A ragged last tile repeats the matrix's last row.
    const auto row_at = [&](int64_t tile, int row) {
        const int64_t in_matrix = std::min(tile % tiles_per_matrix * kTileRows + row, weights.rows - 1);
        return (tile / tiles_per_matrix * weights.rows + in_matrix) * blocks * F::kBytes;
    };
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        const uint8_t* rows[kTileRows];
        for (int row = 0; row < kTileRows; row++) rows[row] = source + row_at(tile, row);
        uint8_t* out = weights.packed + tile * tile_bytes<F>(weights.columns);
        for (int64_t block = 0; block < blocks; block++, out += kTileBlockBytes<F>) {
            for (int v = 0; v < kTileVectors; v++) pack_strip<F>(rows + v * kLanes, block * F::kBytes, out, v);
        }
    }
    return {row_at(tiles.begin, 0), row_at(tiles.end, 0)};
}

template <class F>
void unpack_block(Strip strip, int lane, float* out) {
    Floats scale, min_scale;
    if constexpr (F::kHasMins) {
        F::scales(strip, scale, min_scale);
    } else {
        scale = F::scale(strip);
    }
    for (int step = 0; step < F::kColumns / 4; step++) {
        const int group = step / F::kGroupSteps;
        float factor = scale[lane], min = 0;
        if constexpr (F::kHasMultipliers) factor *= signed_byte(F::multipliers(strip, group / 4), group % 4)[lane];
        if constexpr (F::kHasMins) min = min_scale[lane] * signed_byte(F::mins(strip, group / 4), group % 4)[lane];
        const int at = kRowPairs ? step / 2 * 2 + lane / 2 : step, in_lane = kRowPairs ? lane % 2 * 2 + step % 2 : lane;
        const uint32_t codes = F::codes(strip, at / F::kPassSteps, at % F::kPassSteps)[in_lane];
        for (int i = 0; i < 4; i++) *out++ = factor * int8_t((codes >> 8 * i) - F::kOffset) - min;
    }
}

}  // namespace

int64_t tile_count(const Weights& weights) { return weights.experts * ceil_div(weights.rows, kTileRows); }

size_t packed_bytes(const Weights& weights) {
    return tile_count(weights) *
           with_format(weights.format, [&](auto f) { return tile_bytes<decltype(f)>(weights.columns); });
}

Range pack_tiles(const Weights& weights, const uint8_t* source, Range tiles) {
    return with_format(weights.format, [&](auto f) { return pack<decltype(f)>(weights, source, tiles); });
}

void unpack_row(const Weights& weights, int64_t row, float* out) {
    with_format(weights.format, [&](auto f) {
        using F = decltype(f);
        Strip strip{weights.packed + row / kTileRows * tile_bytes<F>(weights.columns), int(row % kTileRows / kLanes)};
        for (int64_t column = 0; column < weights.columns; column += F::kColumns, strip.block += kTileBlockBytes<F>) {
            unpack_block<F>(strip, row % kLanes, out + column);
        }
    });
}

}  // namespace reame
