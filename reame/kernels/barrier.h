// The barrier between our operations. OpenMP's makes a system call every time, and a step has hundreds of barriers.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace reame {

class Barrier {
  public:
    void wait(int threads) {
        if (threads == 1) return;
        const unsigned round = round_.load();
        if (arrived_.fetch_add(1) == threads - 1) {
            arrived_.store(0, std::memory_order_relaxed);
            round_.store(round + 1);
            if (sleepers_.load() == 0) return;
            const std::lock_guard lock(mutex_);
            woken_.notify_all();
        } else if (!spin(round)) {
            std::unique_lock lock(mutex_);
            sleepers_++;
            woken_.wait(lock, [&] { return round_.load() != round; });
            sleepers_--;
        }
    }

  private:
    // A longer wait means that the awaited thread has lost its core, and could use this one.
    static constexpr std::chrono::microseconds kSpinTime{100};

    bool spin(unsigned round) const {
        using Clock = std::chrono::steady_clock;
        for (Clock::time_point deadline{};;) {
            for (int i = 0; i < 64; i++) {
                if (round_.load(std::memory_order_acquire) != round) return true;
#ifdef __x86_64__
                __builtin_ia32_pause();
#else
                asm volatile("isb");
#endif
            }
            const Clock::time_point now = Clock::now();
            if (deadline == Clock::time_point{}) deadline = now + kSpinTime;
            if (now > deadline) return false;
        }
    }

    alignas(64) std::atomic<unsigned> round_{0};
    std::atomic<int> arrived_{0}, sleepers_{0};
    std::mutex mutex_;
    std::condition_variable woken_;
};

}  // namespace reame
