// The memory of one run.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "run.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace skort {

class Arena {
 public:
  // Lays buffers of these sizes end to end, each from the start of a cache line.
  std::vector<char*> allocate(const std::vector<Int>& sizes) {
    const auto padded = [](Int size) { return (size + kLine - 1) & -kLine; };
    Int total = kLine;
    for (Int size : sizes) total += padded(size);
    memory_.reset(static_cast<char*>(std::malloc(total)));
    if (!memory_) throw std::bad_alloc();
    char* next = memory_.get() + (-std::uintptr_t(memory_.get()) & (kLine - 1));
#if defined(__linux__)
    // As numpy does for large arrays: it saves most of the page faults and TLB misses.
    const Int skipped = -std::uintptr_t(next) & 0xffff;
    if (total >= 4 << 20)
      madvise(next + skipped, total - kLine - skipped, MADV_HUGEPAGE);
#endif
    std::vector<char*> buffers;
    for (Int size : sizes) {
      buffers.push_back(next);
      next += padded(size);
    }
    return buffers;
  }

  // Returns where the kernels find a tensor.
  char* borrow(const Tensor& tensor, bool /*is_output*/) {
    return static_cast<char*>(tensor.data);
  }

 private:
  std::unique_ptr<char, void (*)(void*)> memory_{nullptr, std::free};
};

}  // namespace skort
