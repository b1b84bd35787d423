// The threads of one call. They end with it, so none spins on and none meets a fork.
//
// Each thread has its own share of the tasks, which keeps their data in its cache, and
// then takes from the others'. So nobody waits for a thread that gets no processor.
#pragma once

#include <atomic>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

#include "float_mode.h"
#include "plan.h"

namespace skort {

class Team {
 public:
  using Task = std::function<void(Int task, Int thread)>;

  Team(Int size, Task task) : task_(std::move(task)), shares_(size) {
    helpers_.reserve(size - 1);
    try {
      for (Int i = 1; i < size; ++i) helpers_.emplace_back([this, i] { help(i); });
    } catch (const std::system_error&) {  // those that started do all the shares
    }
  }

  ~Team() {
    over_ = true;
    for (std::thread& helper : helpers_) helper.join();
  }

  // Runs the tasks up to `ends.back()`. Thread i's share ends at `ends[i]`.
  void run(const std::vector<Int>& ends) {
    pending_.store(ends.back(), std::memory_order_relaxed);
    for (std::size_t i = 0; i < ends.size(); ++i) {
      const Int begin = i ? ends[i - 1] : 0;
      shares_[i].left.store(begin << 32 | ends[i], std::memory_order_release);
    }
    work(0);
    for (Int idle = 0; pending_.load(std::memory_order_acquire); ++idle) wait(idle);
  }

 private:
  struct alignas(2 * kLine) Share {
    std::atomic<Int> left{0};  // The first task, and in the low half the end.
  };

  static void wait(Int idle) {
    if (idle > 200) return std::this_thread::yield();
#if defined(__x86_64__)
    _mm_pause();
#endif
  }

  void help(Int me) {
    const FloatMode mode;
    for (Int idle = 0; !over_; idle = work(me) ? 0 : idle + 1) wait(idle);
  }

  // Returns whether there was anything to do.
  bool work(Int me) {
    Int done = 0;
    for (std::size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(me + i) % shares_.size()];
      for (Int task; (task = take(share, i == 0)) != -1; ++done) task_(task, me);
    }
    if (done) pending_.fetch_sub(done, std::memory_order_release);
    return done;
  }

  static Int take(Share& share, bool from_front) {
    Int left = share.left.load(std::memory_order_relaxed);
    for (;;) {
      const Int begin = left >> 32, end = left & 0xffffffff;
      if (begin == end) return -1;
      const Int rest = from_front ? left + (Int{1} << 32) : left - 1;
      if (share.left.compare_exchange_weak(left, rest, std::memory_order_acquire)) {
        return from_front ? begin : end - 1;
      }
    }
  }

  Task task_;
  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;
  alignas(2 * kLine) std::atomic<Int> pending_{0};
  alignas(2 * kLine) std::atomic<bool> over_{false};
};

}  // namespace skort
