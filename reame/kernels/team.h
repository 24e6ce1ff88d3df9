// The threads that compute one operation together, and their scratch memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace reame {

struct Range {
    int64_t begin, end;
};

// Part `index` of `total` items, cut into `parts` nearly equal runs.
inline Range share(int64_t total, int64_t index, int64_t parts) {
    return {total * index / parts, total * (index + 1) / parts};
}

constexpr int64_t ceil_div(int64_t total, int64_t size) { return (total + size - 1) / size; }

// Rows pass through the registers in bundles of up to `most`. The last two are evened out, since five rows go
// faster as three and two than as four and one.
constexpr int next_bundle_size(int left, int most) { return left <= most ? left : std::min(most, (left + 1) / 2); }

// One thread's view. Every thread enters the operation, and all must wait equally often.
struct Team {
    int thread, threads;
    void* scratch;  // shared by all threads
    void (*barrier)(void* pool);
    void* pool;

    void wait() const { barrier(pool); }
    Range my_share(int64_t total) const { return share(total, thread, threads); }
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
