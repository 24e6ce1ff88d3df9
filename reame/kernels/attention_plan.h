// How attention is divided between threads.
//
// A task is a run of tokens with a run of KV heads. When the tasks are too few for the threads, the parts of the mask
// are divided between several jobs for each task.
#pragma once

#include <algorithm>

#include "attention.h"
#include "attention_mask.h"
#include "attention_tile.h"

namespace reame {

// This many queries share each conversion of keys and values.
constexpr int64_t kTaskQueries = 96;
// A task's queries and outputs should stay in the L2 cache, with two tiles of its keys and values.
constexpr int64_t kTaskBytes = 256 << 10;
constexpr int64_t kBytesPerDim = 4 + 4 / kPerWord;
constexpr int64_t kTasksPerThread = 4;
// With this many queries for each KV head, reading the cache is no longer the limit.
constexpr int64_t kComputeBoundQueries = 24;

struct Plan {
    int64_t group;  // query heads for each KV head
    int64_t token_runs, task_tokens, task_heads, task_queries, tasks, jobs_per_task;

    Plan(const Attention& a, int threads) : group(a.heads / a.kv_heads) {
        token_runs = ceil_div(a.tokens, std::max<int64_t>(1, kTaskQueries / group));
        task_tokens = ceil_div(a.tokens, token_runs);
        const int64_t head_bytes = (task_tokens * group + kTileCells) * a.head_size * kBytesPerDim;
        // The most heads that fit in the cache, in a number of runs that `suits`. 0 if there is no such number.
        const auto most_heads = [&](auto suits) {
            int64_t heads = std::clamp<int64_t>(kTaskBytes / head_bytes, 1, a.kv_heads);
            while (heads && (a.kv_heads % heads || !suits(a.kv_heads / heads))) heads--;
            return heads;
        };
        // Whole tasks need no merging. They keep the threads busy if they are many, or if the heads divide evenly.
        const auto many = [&](int64_t head_runs) { return token_runs * head_runs >= kTasksPerThread * threads; };
        task_heads = task_tokens * group >= kComputeBoundQueries ? most_heads(many) : 0;
        if (!task_heads) task_heads = most_heads([&](int64_t head_runs) { return head_runs % threads == 0; });
        const bool whole = task_heads != 0;
        if (!whole) task_heads = most_heads([](int64_t) { return true; });
        task_queries = task_heads * task_tokens * group;
        tasks = token_runs * (a.kv_heads / task_heads);
        const int64_t wanted = whole ? 1 : ceil_div(kTasksPerThread * threads, tasks);
        jobs_per_task = std::min<int64_t>({threads, wanted, a.mask->parts()});
    }
};

// A task's queries are numbered by KV head, then token, then head within the group.
struct Task {
    int64_t first_token, tokens, first_head, group, queries;

    Task(const Attention& a, const Plan& plan, int64_t index) : group(plan.group) {
        const int64_t head_runs = a.kv_heads / plan.task_heads;
        const Range run = share(a.tokens, index / head_runs, plan.token_runs);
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

// The tokens of a task that see a tile.
struct Viewers {
    const Viewer *first, *end;

    Viewers(const MaskTile& tile, const Task& task) {
        const auto from = [&](int64_t token) {
            const auto is_earlier = [&](const Viewer& viewer) { return viewer.token < token; };
            return std::partition_point(tile.viewers.data(), tile.viewers.data() + tile.viewers.size(), is_earlier);
        };
        first = from(task.first_token);
        end = from(task.first_token + task.tokens);
    }

    bool empty() const { return first == end; }
};

}  // namespace reame
