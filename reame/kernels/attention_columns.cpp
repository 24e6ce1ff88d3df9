#include "attention_columns.h"

#include <algorithm>

#include "vector.h"

namespace reame {
namespace {

// Calls body(token, cell, bias) for each cell that a token sees. Tokens are counted through all slices, in order.
template <class Body>
void for_each_visible(const Attention& a, Body body) {
    for (int64_t slice = 0; slice < a.slices; slice++) {
        for (int64_t token = 0; token < a.tokens; token++) {
            const uint8_t* row = a.mask.at(token, 0, slice);
            for (int64_t column = 0; column < a.columns; column++) {
                const uint16_t bias = load<uint16_t>(row + 2 * column);
                if (bias != kHidden) body(slice * a.tokens + token, a.cell_of(column, slice), bias);
            }
        }
    }
}

size_t count_cells(const Attention& a) {
    int64_t last = 0;
    for (int64_t slice = 0; slice < a.slices; slice++) {
        for (int64_t column = 0; column < a.columns; column++) last = std::max(last, a.cell_of(column, slice));
    }
    return last + 1;
}

}  // namespace

bool GroupedColumns::suits(const Attention& a) {
    return a.slices == 1 || (a.keys.slice == 0 && a.values.slice == 0 && a.queries.slice == a.queries.row * a.tokens);
}

GroupedColumns::GroupedColumns(const Attention& a) {
    // For each cell, the first and the last token that see it.
    std::vector<std::pair<int32_t, int32_t>> seen_by(count_cells(a), {-1, -1});
    for_each_visible(a, [&](int64_t token, int64_t cell, uint16_t) {
        if (seen_by[cell].first < 0) seen_by[cell].first = token;
        seen_by[cell].second = token;
    });
    for (size_t cell = 0; cell < seen_by.size(); cell++) {
        if (seen_by[cell].first >= 0) cells_.push_back(cell);
    }
    std::stable_sort(cells_.begin(), cells_.end(), [&](int32_t x, int32_t y) { return seen_by[x] < seen_by[y]; });

    std::vector<int32_t> column_of(seen_by.size());
    for (size_t column = 0; column < cells_.size(); column++) column_of[cells_[column]] = column;
    if (cells_.empty()) cells_.push_back(-1);  // A column of padding, since attention needs one.
    const size_t columns = cells_.size();
    mask_.assign(a.slices * a.tokens * columns, kHidden);
    for_each_visible(
        a, [&](int64_t token, int64_t cell, uint16_t bias) { mask_[token * columns + column_of[cell]] = bias; });
}

Attention GroupedColumns::applied_to(Attention a) const {
    a.tokens *= a.slices;
    a.slices = 1;
    a.columns = cells_.size();
    a.mask = {reinterpret_cast<const uint8_t*>(mask_.data()), 2 * a.columns, 0, 0};
    a.cells = {reinterpret_cast<const uint8_t*>(cells_.data()), sizeof(int32_t), 0, 0};
    return a;
}

}  // namespace reame
