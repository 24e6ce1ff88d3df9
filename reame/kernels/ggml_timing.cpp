#include "ggml_timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "ggml_backend.h"
#include "ggml_buffer.h"

namespace reame {
namespace {

constexpr int64_t kColumns = 2048, kOutputs = 1024;
constexpr int64_t kHeadSize = 128, kHeads = 8, kKvHeads = 2, kCells = 512;
constexpr int kRepeats = 5;

ggml_context_ptr new_context() {
    return ggml_context_ptr(ggml_init({8 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}));
}

// One node on one thread, ready to run.
class TimedNode {
  public:
    static TimedNode product(ggml_backend_buffer_type_t buffer_type, ggml_type type, int64_t rows) {
        TimedNode timed({});
        ggml_tensor* weights = ggml_new_tensor_2d(timed.weights_context_.get(), type, kColumns, kOutputs);
        timed.weights_buffer_.reset(
            ggml_backend_alloc_ctx_tensors_from_buft(timed.weights_context_.get(), buffer_type));
        ggml_context* context = timed.context_.get();
        ggml_tensor* node = ggml_mul_mat(context, weights, ggml_new_tensor_2d(context, GGML_TYPE_F32, kColumns, rows));
        if (timed.weights_buffer_ && ggml_backend_supports_op(timed.backend_.get(), node)) timed.prepare(node);
        return timed;
    }

    static TimedNode attention(bool ours, int64_t rows) {
        TimedNode timed({false, ours});
        ggml_context* context = timed.context_.get();
        const auto cache = [&] { return ggml_new_tensor_3d(context, GGML_TYPE_F16, kHeadSize, kCells, kKvHeads); };
        ggml_tensor* queries = ggml_new_tensor_3d(context, GGML_TYPE_F32, kHeadSize, rows, kHeads);
        ggml_tensor* mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, kCells, rows);
        ggml_set_input(mask);
        timed.prepare(ggml_flash_attn_ext(context, queries, cache(), cache(), mask, 1, 0, 0));
        return timed;
    }

    bool supported() const { return graph_; }

    double seconds() {
        const auto start = std::chrono::steady_clock::now();
        ggml_backend_graph_compute(backend_.get(), graph_);
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

  private:
    explicit TimedNode(Coverage coverage) : backend_(wrap_backend(ggml_backend_cpu_init(), coverage)) {
        ggml_backend_cpu_set_n_threads(backend_.get(), 1);
    }

    void prepare(ggml_tensor* node) {
        buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend_.get()));
        for (ggml_tensor* source : node->src) {
            if (!source) continue;
            // This byte makes ordinary numbers as a code, as an f16 and as an f32.
            const std::vector<uint8_t> bytes(ggml_nbytes(source), 0x35);
            ggml_backend_tensor_set(source, bytes.data(), 0, bytes.size());
        }
        graph_ = ggml_new_graph(context_.get());
        ggml_build_forward_expand(graph_, node);
    }

    ggml_backend_ptr backend_;
    ggml_context_ptr weights_context_ = new_context(), context_ = new_context();
    ggml_backend_buffer_ptr weights_buffer_, buffer_;
    ggml_cgraph* graph_ = nullptr;
};

TimedNode stock_product(const ggml_backend_buffer_type_t* stock, ggml_type type, int64_t rows) {
    for (; *stock; stock++) {
        if (TimedNode product = TimedNode::product(*stock, type, rows); product.supported()) return product;
    }
    return TimedNode::product(ggml_backend_cpu_buffer_type(), type, rows);
}

// They take turns and keep their best times, so that a stall of the host decides nothing.
double race(TimedNode ours, TimedNode stock) {
    double our_best = INFINITY, stock_best = INFINITY;
    for (int repeat = 0; repeat < kRepeats; repeat++) {
        our_best = std::min(our_best, ours.seconds());
        stock_best = std::min(stock_best, stock.seconds());
    }
    return stock_best / our_best;
}

}  // namespace

double product_speedup(const ggml_backend_buffer_type_t* stock, ggml_type type, int rows) {
    return race(TimedNode::product(packed_buffer_type(), type, rows), stock_product(stock, type, rows));
}

double attention_speedup(int rows) { return race(TimedNode::attention(true, rows), TimedNode::attention(false, rows)); }

}  // namespace reame
