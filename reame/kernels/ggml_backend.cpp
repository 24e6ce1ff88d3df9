// Each run of our steps goes to ggml as one custom node, so that a whole model is often a single node.
#include "ggml_backend.h"

#include <cstring>
#include <memory>

#include "ggml-backend-impl.h"
#include "ggml-cpp.h"
#include "ggml-impl.h"

namespace reame {
namespace {

// A copy of the stock backend, so that ggml's functions for CPU backends accept it.
class Backend : public ggml_backend {
  public:
    Backend(ggml_backend_t stock, Coverage coverage) : ggml_backend(*stock), stock_(stock), coverage_(coverage) {
        iface.free = [](ggml_backend_t self) { delete static_cast<Backend*>(self); };
        iface.graph_compute = [](ggml_backend_t self, ggml_cgraph* graph) {
            return static_cast<Backend*>(self)->compute_graph(graph);
        };
    }

    void set_memory(const llama_memory_i* memory) { coverage_.memory = memory; }

  private:
    struct Run {
        Backend* backend;
        const Step *begin, *end;
        ggml_tensor node;
    };

    ggml_status compute_graph(ggml_cgraph* graph) {
        const Program program = fuse(graph, coverage_);
        std::deque<Run> runs;
        std::vector<ggml_tensor*> nodes;
        for (const Step& step : program.steps) {
            if (ggml_tensor* const* node = std::get_if<ggml_tensor*>(&step)) {
                nodes.push_back(*node);
                continue;
            }
            if (runs.empty() || runs.back().end != &step) {
                runs.push_back({this, &step, nullptr, {}});
                nodes.push_back(node_for(runs.back()));
            }
            runs.back().end = &step + 1;
        }
        if (nodes.empty()) return GGML_STATUS_SUCCESS;
        ggml_cgraph shorter = *graph;
        shorter.nodes = nodes.data();
        shorter.n_nodes = nodes.size();
        return stock_->iface.graph_compute(stock_.get(), &shorter);
    }

    void reserve_scratch(const Step& step, int threads) {
        size_t bytes = 0;
        if (const auto* product = std::get_if<Product>(&step)) bytes = scratch_bytes(*product, threads);
        if (const auto* attention = std::get_if<Attention>(&step)) bytes = scratch_bytes(*attention, threads);
        if (bytes <= scratch_size_) return;
        scratch_.reset(new uint8_t[bytes]);
        scratch_size_ = bytes;
    }

    static ggml_tensor* node_for(Run& run) {
        run.node.op = GGML_OP_CUSTOM;
        run.node.flags = GGML_TENSOR_FLAG_COMPUTE;
        std::fill_n(run.node.ne, GGML_MAX_DIMS, 1);
        const ggml_custom_op_params params{compute_run, GGML_N_TASKS_MAX, &run};
        std::memcpy(run.node.op_params, &params, sizeof params);
        return &run.node;
    }

    static void compute_run(ggml_tensor*, int thread, int threads, void* data) {
        const Run& run = *static_cast<Run*>(data);
        for (const Step* step = run.begin; thread == 0 && step != run.end; step++) {
            run.backend->reserve_scratch(*step, threads);
        }
        run.backend->barrier_.wait(threads);
        const Team team{thread, threads, run.backend->scratch_.get(), &run.backend->barrier_};
        const auto compute_step = [&](const auto& operation) {
            if constexpr (!std::is_pointer_v<std::decay_t<decltype(operation)>>) compute(operation, team);
        };
        for (const Step* step = run.begin; step != run.end; step++) {
            if (step != run.begin) team.wait();
            std::visit(compute_step, *step);
        }
    }

    const ggml_backend_ptr stock_;
    Coverage coverage_;
    Barrier barrier_;
    std::unique_ptr<uint8_t[]> scratch_;
    size_t scratch_size_ = 0;
};

}  // namespace

ggml_backend_t wrap_backend(ggml_backend_t stock, Coverage coverage) {
    return stock ? new Backend(stock, coverage) : nullptr;
}

void set_memory(ggml_backend_t wrapped, const llama_memory_i* memory) {
    static_cast<Backend*>(wrapped)->set_memory(memory);
}

}  // namespace reame
