// libllama's evaluation callback, for reame/ffi/layer_context.py. It is asked about every node of every step, so in
// Python it would wait for the GIL hundreds of times a step.
#include <cstring>

#include "ggml.h"

namespace reame {

struct Stop {
    const char* name;
    float* values;
    int64_t width, most_rows;
    int64_t rows;  // how many were copied
};

// Has the graph computed up to the node of that name, copies its rows, and leaves the later nodes undone.
extern "C" __attribute__((visibility("default"))) bool reame_stop_at(ggml_tensor* node, bool asking, void* data) {
    Stop& stop = *static_cast<Stop*>(data);
    if (asking) return std::strcmp(node->name, stop.name) == 0;
    if (node->type == GGML_TYPE_F32 && ggml_is_contiguous(node) && node->ne[0] == stop.width &&
        ggml_nrows(node) <= stop.most_rows) {
        std::memcpy(stop.values, node->data, ggml_nbytes(node));
        stop.rows = ggml_nrows(node);
    }
    return false;
}

}  // namespace reame
