// The threads that compute one operation together, and their scratch memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "barrier.h"

namespace reame {

struct Range {
    int64_t begin, end;

    int64_t size() const { return end - begin; }
};

// Part `index` of `total` items, cut into `parts` nearly equal runs.
inline Range share(int64_t total, int64_t index, int64_t parts) {
    return {total * index / parts, total * (index + 1) / parts};
}

constexpr int64_t ceil_div(int64_t total, int64_t size) { return (total + size - 1) / size; }

// Rows pass through the registers in nearly equal bundles of up to `most`, since seven rows go faster as four and three
// than as six and one.
constexpr int next_bundle_size(int left, int most) { return ceil_div(left, ceil_div(left, most)); }

// One thread's view. Every thread enters the operation, and all must wait equally often.
struct Team {
    int thread, threads;
    void* scratch;  // shared by all threads
    Barrier* barrier;

    void wait() const { barrier->wait(threads); }
    Range my_share(int64_t total) const { return share(total, thread, threads); }
};

// One thread's run of work. It works from the front, and threads that have finished their own help from the back:
// on shared hosts, one core is often slower than the next.
class alignas(64) WorkQueue {
  public:
    // Before a barrier, and by one thread.
    void reset(int64_t size) {
        size_ = size;
        claimed_.store(0, std::memory_order_relaxed);
        stolen_.store(0, std::memory_order_relaxed);
    }

    // Calls work(owner, item) until the queues of all threads are empty.
    template <class Work>
    static void drain(WorkQueue* queues, const Team& team, Work work) {
        for (int turn = 0; turn < team.threads; turn++) {
            const int owner = (team.thread + turn) % team.threads;
            WorkQueue& queue = queues[owner];
            for (int64_t front = 0; next(queue.claimed_) < queue.size_; front++) {
                work(owner, turn == 0 ? front : queue.size_ - 1 - next(queue.stolen_));
            }
        }
    }

  private:
    static int64_t next(std::atomic<int64_t>& counter) { return counter.fetch_add(1, std::memory_order_relaxed); }
    int64_t size_;
    std::atomic<int64_t> claimed_, stolen_;
};

// Hands out arrays from scratch memory, each on its own cache lines. Over a null base it only measures.
class Arena {
  public:
    explicit Arena(void* base) : next_(aligned(reinterpret_cast<uintptr_t>(base))) {}

    template <class T>
    T* take(size_t count) {
        const uintptr_t start = next_;
        next_ = aligned(start + count * sizeof(T));
        return reinterpret_cast<T*>(start);
    }

    // One array for each thread; returns this thread's.
    template <class T>
    T* take_own(size_t count, const Team& team) {
        const size_t bytes = aligned(count * sizeof(T));
        return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(take<char>(bytes * team.threads)) +
                                    bytes * team.thread);
    }

    size_t measured() const { return next_ + kAlignment; }

  private:
    static constexpr uintptr_t kAlignment = 64;
    static uintptr_t aligned(uintptr_t at) { return (at + kAlignment - 1) & ~(kAlignment - 1); }
    uintptr_t next_;
};

}  // namespace reame
