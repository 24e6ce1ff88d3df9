// A short race between our matrix products and the stock ones, for CPUs on which nobody has measured them.
#pragma once

#include "ggml-backend.h"

namespace reame {

// How many times as fast ours are: the geometric mean over common formats and row counts.
// `stock` lists ggml's own repacking buffer types, and ends with null.
double speedup_over_stock(const ggml_backend_buffer_type_t* stock);

}  // namespace reame
