#include "ggml_timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "ggml_buffer.h"

namespace reame {
namespace {

constexpr int64_t kSize = 2048;
constexpr int kRepeats = 5;

ggml_context_ptr new_context() {
    return ggml_context_ptr(ggml_init({8 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}));
}

// One product on one thread, ready to run, with its weights in a buffer of the given type.
class TimedProduct {
  public:
    TimedProduct(ggml_backend_buffer_type_t buffer_type, ggml_type type, int64_t rows) {
        ggml_tensor* weights = ggml_new_tensor_2d(weights_context_.get(), type, kSize, kSize);
        weights_buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(weights_context_.get(), buffer_type));
        ggml_tensor* inputs = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, kSize, rows);
        ggml_tensor* product = ggml_mul_mat(context_.get(), weights, inputs);
        if (!weights_buffer_ || !ggml_backend_supports_op(backend_.get(), product)) return;
        buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend_.get()));
        // This byte makes ordinary numbers as a code, as an f16 and as an f32.
        const std::vector<uint8_t> bytes(std::max(ggml_nbytes(weights), ggml_nbytes(inputs)), 0x35);
        ggml_backend_tensor_set(weights, bytes.data(), 0, ggml_nbytes(weights));
        ggml_backend_tensor_set(inputs, bytes.data(), 0, ggml_nbytes(inputs));
        graph_ = ggml_new_graph(context_.get());
        ggml_build_forward_expand(graph_, product);
        ggml_backend_cpu_set_n_threads(backend_.get(), 1);
    }

    bool supported() const { return graph_; }

    double seconds() {
        const auto start = std::chrono::steady_clock::now();
        ggml_backend_graph_compute(backend_.get(), graph_);
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

  private:
    ggml_backend_ptr backend_{ggml_backend_cpu_init()};
    ggml_context_ptr weights_context_ = new_context(), context_ = new_context();
    ggml_backend_buffer_ptr weights_buffer_, buffer_;
    ggml_cgraph* graph_ = nullptr;
};

TimedProduct stock_product(const ggml_backend_buffer_type_t* stock, ggml_type type, int64_t rows) {
    for (; *stock; stock++) {
        if (TimedProduct product(*stock, type, rows); product.supported()) return product;
    }
    return TimedProduct(ggml_backend_cpu_buffer_type(), type, rows);
}

}  // namespace

double speedup_over_stock(const ggml_backend_buffer_type_t* stock) {
    double log_sum = 0;
    int cases = 0;
    for (const ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_Q4_K}) {
        for (const int64_t rows : {1, 6, 16}) {
            TimedProduct ours(packed_buffer_type(), type, rows), theirs = stock_product(stock, type, rows);
            // They take turns and keep their best times, so that a stall of the host decides nothing.
            double our_best = INFINITY, their_best = INFINITY;
            for (int repeat = 0; repeat < kRepeats; repeat++) {
                our_best = std::min(our_best, ours.seconds());
                their_best = std::min(their_best, theirs.seconds());
            }
            log_sum += std::log(their_best / our_best);
            cases++;
        }
    }
    return std::exp(log_sum / cases);
}

}  // namespace reame
