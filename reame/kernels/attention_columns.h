// Sequences that run together take cells in turns, so a tile of neighbouring cells holds a few of each, and every
// query would pay for all the tiles. All layers share the mask, so its columns are put in a better order once a step.
#pragma once

#include <vector>

#include "attention.h"

namespace reame {

// One slice for all the tokens, with each visible cell once, beside those that the same tokens see.
class GroupedColumns {
  public:
    // Whether the slices share their keys and values, and their queries follow one another.
    static bool suits(const Attention& attention);

    // Reads the mask and the cells.
    explicit GroupedColumns(const Attention& attention);

    // For any attention that suits, and has that mask and those cells.
    Attention applied_to(Attention attention) const;

  private:
    std::vector<int32_t> cells_;
    std::vector<uint16_t> mask_;
};

}  // namespace reame
