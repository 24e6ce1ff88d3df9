// Short races between our kernels and the stock ones, for CPUs on which they have not been measured.
// Each gives how many times as fast ours are on one thread, in a step of so many rows.
#pragma once

#include "ggml-backend.h"

namespace reame {

// For a type that we cover. `stock` lists ggml's own repacking buffer types, and ends with null.
double product_speedup(const ggml_backend_buffer_type_t* stock, ggml_type type, int rows);
double attention_speedup(int rows);

}  // namespace reame
