// How attention is divided between threads, and its walk over the mask.
//
// A task is a run of tokens with a run of KV heads. It walks the columns a tile at a time, with the heads
// innermost, so that a short step reads the cache in address order. When the tasks are too few for the threads, each is
// dealt out tile by tile to several jobs, and their softmaxes are merged at the end.
#include "attention.h"

#include <algorithm>
#include <cmath>

#include "attention_tile.h"

namespace reame {
namespace {

// This many queries share each conversion of keys and values.
constexpr int64_t kTaskQueries = 96;
// A task's queries and outputs should stay in the L2 cache, with two tiles of its keys and values.
constexpr int64_t kTaskBytes = 256 << 10;
constexpr int64_t kBytesPerDim = 4 + 4 / kPerWord;
constexpr int64_t kTasksPerThread = 4;
// With this many queries for each KV head, reading the cache is no longer the limit.
constexpr int64_t kComputeBoundQueries = 24;
constexpr int kTileWords = kTileCells / kPerWord;

struct Plan {
    int64_t group;  // query heads for each KV head
    int64_t token_runs, task_tokens, task_heads, task_queries, tasks, parts;

    Plan(const Attention& a, int threads) : group(a.heads / a.kv_heads) {
        token_runs = ceil_div(a.tokens, std::max<int64_t>(1, kTaskQueries / group));
        task_tokens = ceil_div(a.tokens, token_runs);
        const int64_t head_bytes = (task_tokens * group + kTileCells) * a.head_size * kBytesPerDim;
        const int64_t runs = a.slices * token_runs;
        // The most heads that fit in the cache, in a number of runs that `suits`. 0 if there is no such number.
        const auto most_heads = [&](auto suits) {
            int64_t heads = std::clamp<int64_t>(kTaskBytes / head_bytes, 1, a.kv_heads);
            while (heads && (a.kv_heads % heads || !suits(a.kv_heads / heads))) heads--;
            return heads;
        };
        // Whole tasks need no merging. They keep the threads busy if they are many, or if the heads divide evenly.
        const auto many = [&](int64_t head_runs) { return runs * head_runs >= kTasksPerThread * threads; };
        task_heads = task_tokens * group >= kComputeBoundQueries ? most_heads(many) : 0;
        if (!task_heads) task_heads = most_heads([&](int64_t head_runs) { return head_runs % threads == 0; });
        const bool whole = task_heads != 0;
        if (!whole) task_heads = most_heads([](int64_t) { return true; });
        task_queries = task_heads * task_tokens * group;
        tasks = runs * (a.kv_heads / task_heads);
        const int64_t wanted = whole ? 1 : ceil_div(kTasksPerThread * threads, tasks);
        parts = std::min({int64_t{threads}, wanted, ceil_div(a.columns, kTileCells)});
    }
};

// A task's queries are numbered by KV head, then token, then head within the group.
struct Task {
    int64_t slice, first_token, tokens, first_head, group, queries;

    Task(const Attention& a, const Plan& plan, int64_t index) : group(plan.group) {
        const int64_t head_runs = a.kv_heads / plan.task_heads;
        const Range run = share(a.tokens, index / head_runs % plan.token_runs, plan.token_runs);
        slice = index / head_runs / plan.token_runs;
        first_token = run.begin;
        tokens = run.size();
        first_head = index % head_runs * plan.task_heads;
        queries = plan.task_heads * tokens * group;
    }

    // Calls body(query, token, head) for each query.
    template <class Body>
    REAME_INLINE void for_each_query(Body body) const {
        for (int64_t query = 0, head = first_head * group; query < queries; head += group) {
            for (int64_t token = first_token; token < first_token + tokens; token++) {
                for (int64_t i = 0; i < group; i++) body(query++, token, head + i);
            }
        }
    }
};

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
          team_(team),
          plan_(attention, team.threads),
          dims_(attention.head_size),
          states_(plan_.parts > 1 ? plan_.tasks * plan_.parts : team.threads),
          all_softmaxes_(arena.take<Softmax>(states_ * plan_.task_queries)),
          all_outputs_(arena.take<float>(states_ * plan_.task_queries * dims_)),
          queries_(arena.take_own<int32_t>(plan_.task_queries * dims_ / kPerWord, team)),
          query_steps_(arena.take_own<float>(plan_.task_queries, team)),
          converted_(arena.take_own<Ints>(std::max<int64_t>(dims_, kTileCells) / kPerWord * kSpan, team)),
          weights_(arena.take_own<int32_t>(plan_.task_tokens * plan_.group * kTileWords, team)),
          biases_(arena.take_own<Floats>(plan_.task_tokens * kSpan, team)),
          active_(arena.take_own<ActiveQuery>(plan_.task_tokens * plan_.group, team)),
          queues_(arena.take<WorkQueue>(team.threads)) {}

    void run() {
        const bool split = plan_.parts > 1;
        const int64_t jobs = plan_.tasks * plan_.parts;
        queues_[team_.thread].reset(team_.my_share(jobs).size());
        team_.wait();
        WorkQueue::drain(queues_, team_, [&](int owner, int64_t item) {
            const int64_t job = share(jobs, owner, team_.threads).begin + item;
            const int64_t index = job % plan_.tasks, part = job / plan_.tasks;
            const Task task(a_, plan_, index);
            start(task, split ? index * plan_.parts + part : team_.thread);
            walk(task, part);
            if (!split) finish(task, team_.thread, {0, task.queries});
        });
        if (!split) return;
        team_.wait();
        for (int64_t index = 0; index < plan_.tasks; index++) {
            const Task task(a_, plan_, index);
            finish(task, index * plan_.parts, team_.my_share(task.queries));
        }
    }

  private:
    void start(const Task& task, int64_t state) {
        softmaxes_ = all_softmaxes_ + state * plan_.task_queries;
        outputs_ = all_outputs_ + state * plan_.task_queries * dims_;
        std::fill_n(softmaxes_, task.queries, Softmax{});
        std::memset(outputs_, 0, task.queries * dims_ * sizeof(float));
        task.for_each_query([&](int64_t query, int64_t token, int64_t head) {
            const auto* from = (const float*)a_.queries.at(token, head, task.slice);
            query_steps_[query] = convert_query(from, dims_, queries_ + query * dims_ / kPerWord) * a_.scale * kLog2E;
        });
    }

    // Merges the parts of some queries, from `first_state` on, into the outputs. A query that saw nothing gets zeros.
    void finish(const Task& task, int64_t first_state, Range queries) const {
        const int64_t parts = plan_.parts, dims = dims_;
        task.for_each_query([&](int64_t query, int64_t token, int64_t head) {
            if (query < queries.begin || query >= queries.end) return;
            const auto at = [&](int part) { return (first_state + part) * plan_.task_queries + query; };
            float reference = Softmax::kNothingSeen, total = 0;
            for (int part = 0; part < parts; part++)
                reference = std::max(reference, all_softmaxes_[at(part)].reference);
            const auto factor = [&](int part) {
                return parts == 1 ? 1 : exp2(splat(all_softmaxes_[at(part)].reference - reference))[0];
            };
            for (int part = 0; part < parts; part++) total += all_softmaxes_[at(part)].total * factor(part);
            float* out = a_.outputs + ((task.slice * a_.tokens + token) * a_.heads + head) * dims;
            for (int part = 0; part < parts; part++) {
                const Floats weight = splat(total == 0 ? 0 : factor(part) / total);
                const float* sums = all_outputs_ + at(part) * dims;
                for (int dim = 0; dim < dims; dim += kLanes) {
                    const Floats before = part == 0 ? Floats{} : load<Floats>(out + dim);
                    store(out + dim, fma(load<Floats>(sums + dim), weight, before));
                }
            }
        });
    }

    void walk(const Task& task, int64_t part) {
        const int64_t stride = plan_.parts * kTileCells;
        for (int64_t column = part * kTileCells, fetched = -1; column < a_.columns; column += stride) {
            if (!read_mask(task, column)) continue;
            if (column != fetched) {
                for (CachePrefetcher now = prefetcher_for(task, column); now.cell != now.end;) now.fetch();
            }
            CachePrefetcher ahead = prefetcher_for(task, fetched = column + stride);
            for (int64_t head = 0; head < plan_.task_heads; head++) {
                const int64_t kv_head = task.first_head + head;
                const int64_t first_query = head * task.tokens * task.group;
                score({a_.keys.at(0, kv_head, task.slice), offsets_}, first_query, ahead);
                gather({a_.values.at(0, kv_head, task.slice), offsets_}, first_query, ahead);
            }
        }
    }

    CachePrefetcher prefetcher_for(const Task& task, int64_t first) {
        int64_t* end = next_offsets_;
        for (int64_t column = first; column < std::min(first + kTileCells, a_.columns); column++) {
            if (const int64_t cell = a_.cell_of(column, task.slice); cell >= 0) *end++ = cell * a_.keys.row;
        }
        return {a_.keys.at(0, task.first_head, task.slice), a_.values.at(0, task.first_head, task.slice), next_offsets_,
                end, Cache::bytes(dims_) * plan_.task_heads};
    }

    // Finds which queries see the tile from column `first` on, and where its cells are. False if none does.
    bool read_mask(const Task& task, int64_t first) {
        const int64_t width = std::min<int64_t>(kTileCells, a_.columns - first);
        const Floats hidden = splat(-INFINITY);
        Floats seen[kSpan] = {hidden, hidden, hidden, hidden};
        uint16_t padded[kTileCells];
        if (width < kTileCells) std::fill_n(padded, kTileCells, kHidden);
        active_count_ = 0;
        for (int token = 0; token < task.tokens; token++) {
            const uint8_t* row = a_.mask.at(task.first_token + token, 0, task.slice) + 2 * first;
            if (width < kTileCells) row = (const uint8_t*)std::memcpy(padded, row, 2 * width);
            Floats top = hidden;
            UNROLLED_FOR (int v = 0; v < kSpan; v++) {
                const Floats bias = biases_[token * kSpan + v] = load_halves(row + 2 * v * kLanes) * kLog2E;
                seen[v] = max(seen[v], bias);
                top = max(top, bias);
            }
            if (!any_greater(top, hidden)) continue;
            for (int head = 0; head < task.group; head++)
                active_[active_count_++] = {int32_t(token * task.group + head), token, 0};
        }
        if (active_count_ == 0) return false;
        // A column that no query sees may be padding or hold anything, so it reads a visible cell in its place.
        const auto visible = [&](int i) { return seen[i / kLanes][i % kLanes] > -INFINITY; };
        int substitute = 0;
        while (!visible(substitute)) substitute++;
        for (int i = 0; i < kTileCells; i++)
            offsets_[i] = a_.cell_of(first + (visible(i) ? i : substitute), task.slice) * a_.keys.row;
        return true;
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
        const float key_step = convert_keys<Cache>(keys, dims, converted_, while_converting(ahead));
        in_bundles([&](auto rows, int first) {
            constexpr int Rows = decltype(rows)::value;
            const int32_t* left[Rows];
            for (int row = 0; row < Rows; row++) {
                left[row] = queries_ + (first_query + active_[first + row].query) * (dims / kPerWord);
            }
            multiply_words<Rows, kSpan>(left, converted_, dims / kPerWord, sums_, ahead);
            weigh(first, Rows, first_query, key_step);
        });
    }

    __attribute__((noinline)) void weigh(int first, int rows, int64_t first_query, float key_step) {
        const int dims = dims_;
        for (int row = 0; row < rows; row++) {
            ActiveQuery& active = active_[first + row];
            const int64_t query = first_query + active.query;
            const Floats step = splat(query_steps_[query] * key_step), *bias = biases_ + active.token * kSpan;
            Floats scores[kSpan];
            UNROLLED_FOR (int v = 0; v < kSpan; v++)
                scores[v] = fma(sum_to_floats(sums_[row * kSpan + v]), step, bias[v]);
            active.weight_step = softmaxes_[query].template weigh<kHalfValues<Cache>>(
                scores, weights_ + (first + row) * kTileWords, outputs_ + query * dims, dims);
        }
    }

    // Adds the weighted values to every active query's output.
    void gather(TileRows values, int64_t first_query, CachePrefetcher& ahead) {
        const float step = kFastShorts ? step_for(Cache::largest(values, dims_), kLargestValue) : 1;
        int dim = 0;
        for (; dim + kSpan * kValueLanes <= dims_; dim += kSpan * kValueLanes)
            gather<kSpan>(values, dim, step, first_query, ahead);
        if constexpr (kSpan * kLanes > 32) {
            if (dim < dims_) gather<32 / kLanes>(values, dim, step, first_query, ahead);
        }
    }

    template <int Width>
    void gather(TileRows values, int dim, float value_step, int64_t first_query, CachePrefetcher& ahead) {
        convert_values<Cache, Width>(values, dim, value_step, converted_, while_converting(ahead));
        in_bundles([&](auto rows, int first) {
            constexpr int Rows = decltype(rows)::value;
            const Weight* left[Rows];
            for (int row = 0; row < Rows; row++) left[row] = (const Weight*)(weights_ + (first + row) * kTileWords);
            multiply_words<Rows, Width>(left, converted_, kTileWords, sums_, ahead);
            for (int row = 0; row < Rows; row++) {
                const ActiveQuery active = active_[first + row];
                const Floats step = splat(active.weight_step * value_step);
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
    const Team& team_;
    const Plan plan_;
    const int64_t dims_, states_;
    Softmax* const all_softmaxes_;
    float* const all_outputs_;
    int32_t* const queries_;
    float* const query_steps_;  // scaled, so that scores are powers of two
    Ints* const converted_;     // the tile's keys, transposed; later its values
    int32_t* const weights_;    // by active query
    Floats* const biases_;      // the tile's mask, by token
    ActiveQuery* const active_;
    WorkQueue* const queues_;

    Softmax* softmaxes_ = nullptr;  // the current job's
    float* outputs_ = nullptr;
    int active_count_ = 0;
    Ints sums_[kAttentionRows * kSpan];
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
