// The vector layer for NEON with the dot-product extension. vector.h describes the primitives.
#pragma once

#include "vector_128.h"

namespace reame {

constexpr char kVariant[] = "neon";
constexpr bool kRowPairs = false;

}  // namespace reame
