// Flushes denormals to zero, on this thread and for as long as it lives. Optimizers'
// moments and dead units' weights decay that far, and would be many times slower.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace skort {

class FloatMode {
 public:
  FloatMode() : before_(get()) { set(kFlushing); }
  ~FloatMode() { set(before_); }
  FloatMode(const FloatMode&) = delete;

 private:
  // Each mode also rounds to nearest, and traps nothing.
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushing = 0x9fc0;
  static std::uint64_t get() { return _mm_getcsr(); }
  static void set(std::uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushing = 1 << 24;
  static std::uint64_t get() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kFlushing = 0;
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t) {}
#endif

  std::uint64_t before_;
};

}  // namespace skort
