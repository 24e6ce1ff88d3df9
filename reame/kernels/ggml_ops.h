// Which nodes of a ggml graph we compute, and their translation into our kernels' terms.
#pragma once

#include "traits.h"

namespace reame {

// ggml asks this about every weight as it loads, and about every node as it runs.
ggml::cpu::extra_buffer_type& node_selector();

}  // namespace reame
