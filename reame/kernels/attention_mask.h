// The order in which attention adds up a token's cells. It is set by their positions in the sequence alone, since
// rounding depends on the order. All layers share the mask, so it is put in this order once a step.
#pragma once

#include <array>
#include <vector>

#include "kv_cache.h"
#include "team.h"

namespace reame {

constexpr uint16_t kHidden = 0xfc00;  // -inf in f16

// Positions are dealt to the parts in stripes. Each part has a softmax of its own, so that threads can divide them.
constexpr int kParts = 8, kStripePositions = 128;

// A mask as libllama writes it. The batch has `slices` runs of `tokens` tokens, and each run has its own columns.
struct Mask {
    int64_t slices, tokens, columns;
    const uint16_t* biases;  // f16, a row for each token; added to the scores, so -inf hides a column
    int64_t row_stride;      // in elements
    const int32_t* cells;    // the cell of each slice's columns; null if column i is cell i
};

// A token that sees some of a tile's cells.
struct Viewer {
    int32_t token;
    std::array<uint16_t, kTileCells> biases;
};

// The cells of kTileCells consecutive positions, of one sequence or of several that share them.
struct MaskTile {
    int32_t part;
    std::array<int32_t, kTileCells> cells;  // a lane that nobody sees repeats another lane's cell
    std::vector<Viewer> viewers;            // in the order of their tokens
};

class TiledMask {
  public:
    // `positions` has each cell's position. If it is empty, the batch is taken for whole texts, one after another.
    TiledMask(const Mask& mask, const std::vector<int32_t>& positions);

    const MaskTile& operator[](int64_t index) const { return tiles_[index]; }
    // Later parts have no tiles.
    int parts() const { return tiles_.empty() ? 1 : tiles_.back().part + 1; }
    // Share `index` of the tiles, when they are cut between parts into `count` nearly equal shares.
    Range share_of_tiles(int64_t index, int64_t count) const;

  private:
    std::vector<MaskTile> tiles_;  // by part, then by position
};

}  // namespace reame
