#include "attention_mask.h"

#include <algorithm>

namespace reame {
namespace {

constexpr int32_t kNoCell = -1;

struct VisibleCell {
    int32_t cell;
    uint16_t bias;
};

// What one token sees at the positions of one tile.
struct View {
    View() {
        cells.fill(kNoCell);
        biases.fill(kHidden);
    }

    bool empty = true;
    std::array<int32_t, kTileCells> cells;
    std::array<uint16_t, kTileCells> biases;
};

void find_visible(const Mask& mask, int64_t token, std::vector<VisibleCell>& visible) {
    const uint16_t* biases = mask.biases + token * mask.row_stride;
    const int32_t* cells = mask.cells ? mask.cells + token / mask.tokens * mask.columns : nullptr;
    visible.clear();
    for (int32_t column = 0; column < mask.columns; column++) {
        if (biases[column] != kHidden) visible.push_back({cells ? cells[column] : column, biases[column]});
    }
}

// Finds where the text of each token in turn begins. A token that sees no cell of the token before begins a text.
class TextStart {
  public:
    int32_t of(const std::vector<VisibleCell>& visible) {
        const auto [lowest, highest] = std::minmax_element(
            visible.begin(), visible.end(), [](VisibleCell a, VisibleCell b) { return a.cell < b.cell; });
        if (lowest->cell > last_cell_ || lowest->cell < start_) start_ = lowest->cell;
        last_cell_ = highest->cell;
        return start_;
    }

  private:
    int32_t start_ = 0, last_cell_ = kNoCell;
};

bool agrees(const MaskTile& tile, const View& view) {
    int conflicts = 0;
    for (int lane = 0; lane < kTileCells; lane++) {
        const int32_t held = tile.cells[lane], wanted = view.cells[lane];
        conflicts += (held != wanted) & (held != kNoCell) & (wanted != kNoCell);  // no branch, so that it is vectorised
    }
    return conflicts == 0;
}

// Adds the token to a tile of these positions that has no other cells than its own, or to a new tile.
void add_viewer(std::vector<MaskTile>& tiles, int32_t part, int32_t token, const View& view) {
    const auto found = std::find_if(tiles.rbegin(), tiles.rend(), [&](auto& tile) { return agrees(tile, view); });
    MaskTile& tile = found == tiles.rend() ? tiles.emplace_back(MaskTile{part, view.cells, {}}) : *found;
    for (int lane = 0; lane < kTileCells; lane++) tile.cells[lane] = std::max(tile.cells[lane], view.cells[lane]);
    tile.viewers.push_back({token, view.biases});
}

int32_t part_of(size_t block) { return block * kTileCells / kStripePositions % kParts; }

}  // namespace

TiledMask::TiledMask(const Mask& mask, const std::vector<int32_t>& positions) {
    // A block is a tile's worth of positions. It has several tiles where sequences differ.
    std::vector<std::vector<MaskTile>> tiles_by_block;
    std::vector<View> views_by_block;
    std::vector<VisibleCell> visible;
    TextStart text_start;
    for (int32_t token = 0; token < mask.slices * mask.tokens; token++) {
        find_visible(mask, token, visible);
        if (visible.empty()) continue;
        const int32_t start = positions.empty() ? text_start.of(visible) : 0;
        views_by_block.clear();
        for (const auto [cell, bias] : visible) {
            const size_t position = positions.empty() ? cell - start : positions[cell];
            if (position / kTileCells >= views_by_block.size()) views_by_block.resize(position / kTileCells + 1);
            View& view = views_by_block[position / kTileCells];
            view.empty = false;
            view.cells[position % kTileCells] = cell;
            view.biases[position % kTileCells] = bias;
        }
        tiles_by_block.resize(std::max(tiles_by_block.size(), views_by_block.size()));
        for (size_t block = 0; block < views_by_block.size(); block++) {
            const View& view = views_by_block[block];
            if (!view.empty) add_viewer(tiles_by_block[block], part_of(block), token, view);
        }
    }

    for (std::vector<MaskTile>& tiles : tiles_by_block) {
        for (MaskTile& tile : tiles) {
            const int32_t substitute = *std::max_element(tile.cells.begin(), tile.cells.end());
            std::replace(tile.cells.begin(), tile.cells.end(), kNoCell, substitute);
            tiles_.push_back(std::move(tile));
        }
    }
    std::stable_sort(tiles_.begin(), tiles_.end(), [](auto& a, auto& b) { return a.part < b.part; });
}

Range TiledMask::share_of_tiles(int64_t index, int64_t count) const {
    const int64_t size = tiles_.size();
    const auto nearest_cut = [&](int64_t at) {
        if (at == size) return at;
        int64_t before = at, after = at;
        while (before > 0 && tiles_[before - 1].part == tiles_[at].part) before--;
        while (after < size && tiles_[after].part == tiles_[at].part) after++;
        return at - before <= after - at ? before : after;
    };
    const Range even = share(size, index, count);
    return {nearest_cut(even.begin), nearest_cut(even.end)};
}

}  // namespace reame
