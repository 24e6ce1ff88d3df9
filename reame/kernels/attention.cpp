// Attention's walk over the mask.
//
// A task takes a tile at a time, with the heads innermost, so that a short step reads the cache in address order. Each
// part of the mask has its own softmax, and these are merged in order.
#include "attention.h"

#include <algorithm>
#include <cmath>

#include "attention_plan.h"

namespace reame {
namespace {

constexpr int kTileWords = kTileCells / kPerWord;

// A query that sees some of the current tile.
struct ActiveQuery {
    int32_t query, token;  // within the task's first KV head
    float weight_step;
};

template <class Cache>
class Worker {
  public:
    Worker(const Attention& attention, const Team& team, Arena& arena)
        : a_(attention),
          mask_(*attention.mask),
          team_(team),
          plan_(attention, team.threads),
          dims_(attention.head_size),
          divided_(plan_.jobs_per_task > 1),
          states_(divided_ ? plan_.tasks * mask_.parts() : team.threads),
          all_softmaxes_(arena.take<Softmax>(states_ * plan_.task_queries)),
          all_outputs_(arena.take<float>(states_ * plan_.task_queries * dims_)),
          merged_(arena.take_own<Softmax>(plan_.task_queries, team)),
          queries_(arena.take_own<int32_t>(plan_.task_queries * dims_ / kPerWord, team)),
          query_steps_(arena.take_own<float>(plan_.task_queries, team)),
          converted_(arena.take_own<Ints>(std::max<int64_t>(dims_, kTileCells) / kPerWord * kSpan, team)),
          weights_(arena.take_own<int32_t>(plan_.task_tokens * plan_.group * kTileWords, team)),
          biases_(arena.take_own<Floats>(plan_.task_tokens * kSpan, team)),
          active_(arena.take_own<ActiveQuery>(plan_.task_tokens * plan_.group, team)),
          queues_(arena.take<WorkQueue>(team.threads)) {}

    void run() {
        const int64_t jobs = plan_.tasks * plan_.jobs_per_task;
        queues_[team_.thread].reset(team_.my_share(jobs).size());
        const Range softmaxes = team_.my_share(states_ * plan_.task_queries);
        std::fill_n(all_softmaxes_ + softmaxes.begin, softmaxes.size(), Softmax{});
        std::fill_n(merged_, plan_.task_queries, Softmax{});
        team_.wait();
        WorkQueue::drain(queues_, team_, [&](int owner, int64_t item) {
            const int64_t job = share(jobs, owner, team_.threads).begin + item;
            run_job(job % plan_.tasks, mask_.share_of_tiles(job / plan_.tasks, plan_.jobs_per_task));
        });
        if (!divided_) return;
        team_.wait();
        for (int64_t index = 0; index < plan_.tasks; index++) {
            const Task task(a_, plan_, index);
            const Range mine = team_.my_share(task.queries);
            for (int part = 0; part < mask_.parts(); part++) {
                use_state(index * mask_.parts() + part);
                merge(task, mine);
            }
            finish(task, mine);
        }
    }

  private:
    // A job that has a whole task merges each part as it ends. Others leave their parts to be merged when all are done.
    void run_job(int64_t index, Range tiles) {
        const Task task(a_, plan_, index);
        convert_queries(task);
        int64_t at = next_seen(task, tiles.begin, tiles.end);
        for (CachePrefetcher now = prefetcher_for(task, at, tiles.end); now.cell != now.end;) now.fetch();
        while (at != tiles.end) {
            const MaskTile& tile = mask_[at];
            at = next_seen(task, at + 1, tiles.end);
            use_state(divided_ ? index * mask_.parts() + tile.part : team_.thread);
            attend(task, tile, prefetcher_for(task, at, tiles.end));
            const bool ends_part = at == tiles.end || mask_[at].part != tile.part;
            if (ends_part && !divided_) merge(task, {0, task.queries});
        }
        if (!divided_) finish(task, {0, task.queries});
    }

    void convert_queries(const Task& task) {
        task.for_each_query([&](int64_t query, int64_t token, int64_t head) {
            const auto* from = (const float*)a_.queries.at(token, head);
            query_steps_[query] = convert_query(from, dims_, queries_ + query * dims_ / kPerWord) * a_.scale * kLog2E;
        });
    }

    void use_state(int64_t state) {
        softmaxes_ = all_softmaxes_ + state * plan_.task_queries;
        outputs_ = all_outputs_ + state * plan_.task_queries * dims_;
    }

    // Calls body(query, output) for some of the task's queries.
    template <class Body>
    REAME_INLINE void for_each_output(const Task& task, Range queries, Body body) const {
        task.for_each_query([&](int64_t query, int64_t token, int64_t head) {
            if (queries.begin <= query && query < queries.end)
                body(query, a_.outputs + (token * a_.heads + head) * dims_);
        });
    }

    // Moves the current state into the outputs. It is not inlined, so that both callers get the very same arithmetic.
    __attribute__((noinline)) void merge(const Task& task, Range queries) {
        for_each_output(task, queries, [&](int64_t query, float* output) {
            merged_[query].merge(softmaxes_[query], outputs_ + query * dims_, output, dims_);
            softmaxes_[query] = {};
        });
    }

    __attribute__((noinline)) void finish(const Task& task, Range queries) {
        for_each_output(task, queries, [&](int64_t query, float* output) {
            merged_[query].normalise(output, dims_);
            merged_[query] = {};
        });
    }

    // The first tile from `at` on that the task sees, or `end`.
    int64_t next_seen(const Task& task, int64_t at, int64_t end) const {
        while (at != end && Viewers(mask_[at], task).empty()) at++;
        return at;
    }

    CachePrefetcher prefetcher_for(const Task& task, int64_t at, int64_t end) {
        if (at == end) return {};
        for (int i = 0; i < kTileCells; i++) next_offsets_[i] = mask_[at].cells[i] * a_.keys.row;
        return {a_.keys.at(0, task.first_head), a_.values.at(0, task.first_head), next_offsets_,
                next_offsets_ + kTileCells, Cache::bytes(dims_) * plan_.task_heads};
    }

    void attend(const Task& task, const MaskTile& tile, CachePrefetcher ahead) {
        activate(task, Viewers(tile, task));
        for (int i = 0; i < kTileCells; i++) offsets_[i] = tile.cells[i] * a_.keys.row;
        for (int64_t head = 0; head < plan_.task_heads; head++) {
            const int64_t kv_head = task.first_head + head, first_query = head * task.tokens * task.group;
            const TileRows keys{a_.keys.at(0, kv_head), offsets_}, values{a_.values.at(0, kv_head), offsets_};
            key_steps_.measure<Cache>(keys, dims_, kLargestKey);
            value_steps_.measure<Cache>(values, dims_, kLargestValue);
            score(keys, first_query, ahead);
            gather(values, first_query, ahead);
        }
    }

    // Lists the viewers' queries, and their biases.
    void activate(const Task& task, Viewers viewers) {
        active_count_ = 0;
        for (const Viewer* viewer = viewers.first; viewer != viewers.end; viewer++) {
            const int32_t token = viewer->token - task.first_token;
            UNROLLED_FOR (int v = 0; v < kSpan; v++)
                biases_[token * kSpan + v] = load_halves(&viewer->biases[v * kLanes]) * kLog2E;
            for (int head = 0; head < task.group; head++)
                active_[active_count_++] = {int32_t(token * task.group + head), token, 0};
        }
    }

    // Calls body(rows, first) for equal bundles of active queries that fit in the registers.
    template <class Body>
    REAME_INLINE void in_bundles(Body body) const {
        for (int first = 0; first < active_count_;) {
            const int rows = next_bundle_size(active_count_ - first, kAttentionRows);
            with_constant<kAttentionRows>(rows, [&](auto constant) { body(constant, first); });
            first += rows;
        }
    }

    // With many queries, the products are long enough to spread all the prefetches over.
    CachePrefetcher& while_converting(CachePrefetcher& ahead) {
        return active_count_ <= 3 * kAttentionRows ? ahead : no_prefetches_;
    }

    // Fills weights_ for every active query.
    void score(TileRows keys, int64_t first_query, CachePrefetcher& ahead) {
        const int dims = dims_;
        convert_keys<Cache>(keys, dims, key_steps_, converted_, while_converting(ahead));
        in_bundles([&](auto rows, int first) {
            constexpr int Rows = decltype(rows)::value;
            const int32_t* left[Rows];
            for (int row = 0; row < Rows; row++) {
                left[row] = queries_ + (first_query + active_[first + row].query) * (dims / kPerWord);
            }
            multiply_words<Rows, kSpan>(left, converted_, dims / kPerWord, sums_, ahead);
            weigh(first, Rows, first_query);
        });
    }

    // In three passes, because one row's whole chain of operations is too long for the CPU to overlap with the next.
    __attribute__((noinline)) void weigh(int first, int rows, int64_t first_query) {
        const int dims = dims_;
        ActiveQuery* const active = active_ + first;
        Softmax* const softmaxes = softmaxes_ + first_query;
        Floats scores[kAttentionRows][kSpan], sums[kAttentionRows];
        for (int row = 0; row < rows; row++) {
            const int64_t query = first_query + active[row].query;
            const Floats step = splat(query_steps_[query]), *bias = biases_ + active[row].token * kSpan;
            UNROLLED_FOR (int v = 0; v < kSpan; v++)
                scores[row][v] = fma(sum_to_floats(sums_[row * kSpan + v]), key_steps_.times_step(step, v), bias[v]);
            softmaxes[active[row].query].follow(scores[row], outputs_ + query * dims, dims);
        }
        for (int row = 0; row < rows; row++) sums[row] = softmaxes[active[row].query].weigh(scores[row], value_steps_);
        for (int row = 0; row < rows; row++) {
            int32_t* const words = weights_ + (first + row) * kTileWords;
            active[row].weight_step = convert_weights<kHalfValues<Cache>>(scores[row], sum_lanes(sums[row]), words);
        }
    }

    // Adds the weighted values to every active query's output.
    void gather(TileRows values, int64_t first_query, CachePrefetcher& ahead) {
        int dim = 0;
        for (; dim + kSpan * kValueLanes <= dims_; dim += kSpan * kValueLanes)
            gather<kSpan>(values, dim, first_query, ahead);
        if constexpr (kSpan * kLanes > 32) {
            if (dim < dims_) gather<32 / kLanes>(values, dim, first_query, ahead);
        }
    }

    template <int Width>
    void gather(TileRows values, int dim, int64_t first_query, CachePrefetcher& ahead) {
        convert_values<Cache, Width>(values, dim, value_steps_, converted_, while_converting(ahead));
        in_bundles([&](auto rows, int first) {
            constexpr int Rows = decltype(rows)::value;
            const Weight* left[Rows];
            for (int row = 0; row < Rows; row++) left[row] = (const Weight*)(weights_ + (first + row) * kTileWords);
            multiply_words<Rows, Width>(left, converted_, kTileWords, sums_, ahead);
            for (int row = 0; row < Rows; row++) {
                const ActiveQuery active = active_[first + row];
                const Floats step = splat(active.weight_step);
                Floats* out = (Floats*)(outputs_ + (first_query + active.query) * dims_ + dim);
                const Ints* sums = sums_ + row * Width;
                UNROLLED_FOR (int v = 0; v < Width * kValueLanes / kLanes; v++) {
                    const Floats sum =
                        kHalfValues<Cache> ? load_halves((const Weight*)sums + v * kLanes) : sum_to_floats(sums[v]);
                    out[v] = fma(sum, step, out[v]);
                }
            }
        });
    }

    using Weight = std::conditional_t<kHalfValues<Cache>, uint16_t, int32_t>;
    // How many dimensions a vector of converted values holds.
    static constexpr int kValueLanes = kHalfValues<Cache> ? 2 * kLanes : kLanes;

    const Attention& a_;
    const TiledMask& mask_;
    const Team& team_;
    const Plan plan_;
    const int64_t dims_;
    const bool divided_;    // whether several jobs share each task
    const int64_t states_;  // each has a softmax and an output for every query of a task
    Softmax* const all_softmaxes_;
    float* const all_outputs_;
    Softmax* const merged_;  // by query
    int32_t* const queries_;
    float* const query_steps_;  // scaled, so that scores are powers of two
    Ints* const converted_;     // the tile's keys, transposed; later its values
    int32_t* const weights_;    // by active query
    Floats* const biases_;      // the tile's mask, by token
    ActiveQuery* const active_;
    WorkQueue* const queues_;

    Softmax* softmaxes_ = nullptr;  // the current state's
    float* outputs_ = nullptr;
    int active_count_ = 0;
    Ints sums_[kAttentionRows * kSpan];
    CellSteps key_steps_{}, value_steps_{};
    CachePrefetcher no_prefetches_{};
    int64_t offsets_[kTileCells] = {}, next_offsets_[kTileCells] = {};  // of this tile's cells, and the next one's
};

template <class Body>
void with_worker(const Attention& attention, const Team& team, Arena& arena, Body body) {
    switch (attention.cache_type) {
        case CacheType::f16:
            return body(Worker<F16Cache>(attention, team, arena));
        case CacheType::q8_0:
            return body(Worker<Q8Cache>(attention, team, arena));
        case CacheType::f32:
            return body(Worker<F32Cache>(attention, team, arena));
    }
}

}  // namespace

size_t scratch_bytes(const Attention& attention, int threads) {
    Arena arena(nullptr);
    with_worker(attention, {0, threads, nullptr, nullptr}, arena, [](auto&&) {});
    return arena.measured();
}

void compute(const Attention& attention, const Team& team) {
    Arena arena(team.scratch);
    with_worker(attention, team, arena, [](auto&& worker) { worker.run(); });
}

}  // namespace reame
