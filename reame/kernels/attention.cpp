// How attention is divided between threads, and its walk over the mask.
//
// A task is a run of tokens with a run of KV heads. It walks the columns a tile at a time, with the heads
// innermost, so that a short step reads the cache in address order. When there are few tasks, each is dealt
// out tile by tile to several jobs, and their softmaxes are merged at the end.
#include "attention.h"

#include <algorithm>
#include <cmath>

#include "attention_tile.h"

namespace reame {
namespace {

constexpr float kLog2E = 1.44269504f;
constexpr uint16_t kHidden = 0xfc00;  // -inf in f16
// This many queries share each conversion of keys and values.
constexpr int64_t kTaskQueries = 96;
// A task's queries and outputs should stay in the L2 cache, with two tiles of its keys and values.
constexpr int64_t kTaskBytes = 256 << 10;
constexpr int64_t kJobsPerThread = 8;

struct Plan {
    int64_t group;  // query heads for each KV head
    int64_t token_runs, task_tokens, task_heads, task_queries, tasks, parts;

    Plan(const Attention& a, int threads) : group(a.heads / a.kv_heads) {
        token_runs = ceil_div(a.tokens, std::max<int64_t>(1, kTaskQueries / group));
        task_tokens = ceil_div(a.tokens, token_runs);
        const int64_t head_bytes = (task_tokens * group + kTileCells) * a.head_size * 2 * sizeof(float);
        task_heads = std::clamp<int64_t>(kTaskBytes / head_bytes, 1, a.kv_heads);
        while (a.kv_heads % task_heads) task_heads--;
        task_queries = task_heads * task_tokens * group;
        tasks = a.slices * token_runs * (a.kv_heads / task_heads);
        parts =
            std::min({int64_t{threads}, ceil_div(kJobsPerThread * threads, tasks), ceil_div(a.columns, kTileCells)});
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
        tokens = run.end - run.begin;
        first_head = index % head_runs * plan.task_heads;
        queries = plan.task_heads * tokens * group;
    }

    int64_t token_of(int query) const { return first_token + query / group % tokens; }
    int64_t head_of(int query) const { return (first_head + query / group / tokens) * group + query % group; }
};

// A query that sees some of the current tile.
struct Viewer {
    int32_t query, token;  // within the task's first KV head
};

// Rows of kSpan vectors.
struct Converted {
    const Floats* rows;
    Floats operator()(int64_t row, int v) const { return rows[row * kSpan + v]; }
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
          queries_(arena.take_own<float>(plan_.task_queries * dims_, team)),
          converted_(arena.take_own<Floats>(dims_ * kSpan, team)),
          weights_(arena.take_own<Floats>(plan_.task_tokens * plan_.group * kSpan, team)),
          biases_(arena.take_own<Floats>(plan_.task_tokens * kSpan, team)),
          viewers_(arena.take_own<Viewer>(plan_.task_tokens * plan_.group, team)),
          queues_(arena.take<WorkQueue>(team.threads)) {}

    void run() {
        const bool split = plan_.parts > 1;
        queues_[team_.thread].reset(ceil_div(plan_.tasks * plan_.parts - team_.thread, team_.threads));
        team_.wait();
        WorkQueue::drain(queues_, team_, [&](int owner, int64_t item) {
            const int64_t job = item * team_.threads + owner;
            const Task task(a_, plan_, job / plan_.parts);
            start(task, split ? job : team_.thread);
            walk(task, job % plan_.parts);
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
        std::fill_n(softmaxes_, task.queries, Softmax{Floats{}, Softmax::kNothingSeen});
        std::memset(outputs_, 0, task.queries * dims_ * sizeof(float));
        for (int query = 0; query < task.queries; query++) {
            const uint8_t* from = a_.queries.at(task.token_of(query), task.head_of(query), task.slice);
            for (int dim = 0; dim < dims_; dim += kLanes) {
                store(queries_ + query * dims_ + dim, load<Floats>(from + dim * sizeof(float)) * (a_.scale * kLog2E));
            }
        }
    }

    // Merges the parts of some queries, from `first_state` on, into the outputs. A query that saw nothing gets zeros.
    void finish(const Task& task, int64_t first_state, Range queries) const {
        for (int query = queries.begin; query < queries.end; query++) {
            const auto at = [&](int part) { return (first_state + part) * plan_.task_queries + query; };
            float reference = Softmax::kNothingSeen, total = 0;
            for (int part = 0; part < plan_.parts; part++)
                reference = std::max(reference, all_softmaxes_[at(part)].reference);
            const auto factor = [&](int part) { return exp2(splat(all_softmaxes_[at(part)].reference - reference)); };
            for (int part = 0; part < plan_.parts; part++)
                total += sum_lanes(all_softmaxes_[at(part)].total * factor(part));
            float* out =
                a_.outputs + ((task.slice * a_.tokens + task.token_of(query)) * a_.heads + task.head_of(query)) * dims_;
            for (int part = 0; part < plan_.parts; part++) {
                const Floats weight = factor(part) * (total == 0 ? 0 : 1 / total);
                for (int dim = 0; dim < dims_; dim += kLanes) {
                    const Floats before = part == 0 ? Floats{} : load<Floats>(out + dim);
                    store(out + dim, fma(load<Floats>(all_outputs_ + at(part) * dims_ + dim), weight, before));
                }
            }
        }
    }

    void walk(const Task& task, int64_t part) {
        const int64_t stride = plan_.parts * kTileCells;
        for (int64_t column = part * kTileCells, fetched = -1; column < a_.columns; column += stride) {
            if (!read_mask(task, column)) continue;
            if (column != fetched) {
                for (CacheLookahead now = look_ahead(task, column); now.cell != now.end;) now.fetch();
            }
            CacheLookahead ahead = look_ahead(task, fetched = column + stride);
            for (int64_t head = 0; head < plan_.task_heads; head++) {
                const int64_t kv_head = task.first_head + head;
                const int64_t first_query = head * task.tokens * task.group;
                score(a_.keys.at(0, kv_head, task.slice), first_query, ahead);
                gather(a_.values.at(0, kv_head, task.slice), first_query, ahead);
            }
        }
    }

    int64_t cell_of(const Task& task, int64_t column) const {
        return a_.cells.data ? load<int32_t>(a_.cells.at(column, 0, task.slice)) : column;
    }

    CacheLookahead look_ahead(const Task& task, int64_t first) {
        int64_t* end = next_offsets_;
        for (int64_t column = first; column < std::min(first + kTileCells, a_.columns); column++) {
            if (const int64_t cell = cell_of(task, column); cell >= 0) *end++ = cell * a_.keys.row;
        }
        return {a_.keys.at(0, task.first_head, task.slice), a_.values.at(0, task.first_head, task.slice), next_offsets_,
                end, Cache::bytes(dims_) * plan_.task_heads};
    }

    // Finds who sees the tile from column `first` on, and where its cells are. False if nobody does.
    bool read_mask(const Task& task, int64_t first) {
        const int64_t width = std::min<int64_t>(kTileCells, a_.columns - first);
        const Floats hidden = splat(-INFINITY);
        Floats seen[kSpan] = {hidden, hidden, hidden, hidden};
        uint16_t padded[kTileCells];
        if (width < kTileCells) std::fill_n(padded, kTileCells, kHidden);
        viewer_count_ = 0;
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
                viewers_[viewer_count_++] = {int32_t(token * task.group + head), token};
        }
        if (viewer_count_ == 0) return false;
        // A column that nobody sees may be padding or hold anything, so it reads a visible cell in its place.
        const auto visible = [&](int i) { return seen[i / kLanes][i % kLanes] > -INFINITY; };
        int stand_in = 0;
        while (!visible(stand_in)) stand_in++;
        for (int i = 0; i < kTileCells; i++)
            offsets_[i] = cell_of(task, first + (visible(i) ? i : stand_in)) * a_.keys.row;
        return true;
    }

    // Calls body(rows, first) for equal bundles of viewers that fit in the registers.
    template <class Body>
    REAME_INLINE void in_bundles(Body body) const {
        for (int first = 0; first < viewer_count_;) {
            const int rows = next_bundle_size(viewer_count_ - first, kAttentionRows);
            with_constant<kAttentionRows>(rows, [&](auto constant) { body(constant, first); });
            first += rows;
        }
    }

    // Fills weights_ for every viewer.
    void score(const uint8_t* keys, int64_t first_query, CacheLookahead& shared_ahead) {
        CacheLookahead ahead = shared_ahead;  // a local copy stays in registers
        const int dims = dims_;
        Floats* const converted = converted_;
        for (int v = 0; v < kSpan; v++) {
            const uint8_t* rows[kLanes];
            UNROLLED_FOR (int lane = 0; lane < kLanes; lane++) rows[lane] = keys + offsets_[v * kLanes + lane];
            for (int dim = 0; dim < dims; dim += Cache::kColumnDims) {
                UNROLLED_FOR (int i = 0; i < kLanes * Cache::kColumnDims; i += 64) ahead.fetch();
                Cache::transpose(rows, dim, converted + dim * kSpan + v);
            }
        }
        shared_ahead = ahead;
        in_bundles([&](auto rows, int first) {
            constexpr int Rows = decltype(rows)::value;
            Floats* out[Rows];
            const Floats* in[Rows];
            const float* left[Rows];
            for (int row = 0; row < Rows; row++) {
                const Viewer viewer = viewers_[first + row];
                out[row] = weights_ + (first + row) * kSpan;
                in[row] = biases_ + viewer.token * kSpan;
                left[row] = queries_ + (first_query + viewer.query) * dims;
            }
            accumulate<Rows>(out, in, left, dims, Converted{converted}, shared_ahead);
        });
        for (int i = 0; i < viewer_count_; i++) {
            const int64_t query = first_query + viewers_[i].query;
            softmaxes_[query].weigh(weights_ + i * kSpan, outputs_ + query * dims, dims);
        }
    }

    // Adds the weighted values to every viewer's output.
    void gather(const uint8_t* values, int64_t first_query, CacheLookahead& ahead) {
        Floats* const converted = converted_;
        for (int dim = 0; dim < dims_; dim += kSpan * kLanes) {
            const auto cached = [values, dim, offsets = offsets_](int64_t cell, int v) {
                return Cache::values(values + offsets[cell], dim + v * kLanes);
            };
            const auto add = [&](auto right) {
                in_bundles([&](auto rows, int first) {
                    constexpr int Rows = decltype(rows)::value;
                    Floats* out[Rows];
                    const Floats* in[Rows];
                    const float* left[Rows];
                    for (int row = 0; row < Rows; row++) {
                        in[row] = out[row] =
                            (Floats*)(outputs_ + (first_query + viewers_[first + row].query) * dims_ + dim);
                        left[row] = (const float*)(weights_ + (first + row) * kSpan);
                    }
                    accumulate<Rows>(out, in, left, kTileCells, right, ahead);
                });
            };
            // A single bundle reads each value once, so it gains nothing from a converted copy.
            if (viewer_count_ <= kAttentionRows) {
                add(cached);
                continue;
            }
            for (int cell = 0; cell < kTileCells; cell++) {
                UNROLLED_FOR (int v = 0; v < kSpan; v++) converted[cell * kSpan + v] = cached(cell, v);
            }
            add(Converted{converted});
        }
    }

    const Attention& a_;
    const Team& team_;
    const Plan plan_;
    const int64_t dims_, states_;
    Softmax* const all_softmaxes_;
    float* const all_outputs_;
    float* const queries_;     // scaled, so that scores are powers of two
    Floats* const converted_;  // the tile's keys, transposed; later its values
    Floats* const weights_;    // by viewer
    Floats* const biases_;     // the tile's mask, by token
    Viewer* const viewers_;
    WorkQueue* const queues_;

    Softmax* softmaxes_ = nullptr;  // the current job's
    float* outputs_ = nullptr;
    int viewer_count_ = 0;
    int64_t offsets_[kTileCells] = {}, next_offsets_[kTileCells] = {};  // of this tile's cells, and the next one's
};

template <class Body>
void with_worker(const Attention& attention, const Team& team, Arena& arena, Body body) {
    if (attention.cache_type == CacheType::f16) {
        body(Worker<F16Cache>(attention, team, arena));
    } else {
        body(Worker<Q8Cache>(attention, team, arena));
    }
}

}  // namespace

size_t scratch_bytes(const Attention& attention, int threads) {
    Arena arena(nullptr);
    with_worker(attention, {0, threads, nullptr, nullptr, nullptr}, arena, [](auto&&) {});
    return arena.measured();
}

void attend(const Attention& attention, const Team& team) {
    Arena arena(team.scratch);
    with_worker(attention, team, arena, [](auto&& worker) { worker.run(); });
}

}  // namespace reame
