// For tests, in place of arena.h. Sanitizers don't see into generated code, so every
// buffer lies between pages that fault. It touches the one before it if
// SKORT_GUARD=start, and else the one after it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "run.h"

namespace skort {

class Arena {
 public:
  ~Arena() {
    for (const auto& [to, from, size] : outputs_) std::memcpy(to, from, size);
    for (const auto& [start, size] : mappings_) munmap(start, size);
  }

  std::vector<char*> allocate(const std::vector<Int>& sizes) {
    std::vector<char*> buffers;
    for (Int size : sizes) buffers.push_back(guarded(size));
    return buffers;
  }

  char* borrow(const Tensor& tensor, bool is_output) {
    constexpr Int kBytes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};
    const Int size = tensor.size * kBytes[tensor.type];
    char* copy = guarded(size);
    if (size && is_output) outputs_.push_back({tensor.data, copy, size});
    if (size && !is_output) std::memcpy(copy, tensor.data, size);
    return copy;
  }

 private:
  struct Copy {
    void *to, *from;
    Int size;
  };

  char* guarded(Int size) {
    const Int page = getpagesize(), inner = (size + page - 1) / page * page;
    void* start = mmap(nullptr, inner + 2 * page, 0, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mappings_.push_back({start, inner + 2 * page});
    char* first = static_cast<char*>(start) + page;
    if (mprotect(first, inner, PROT_READ | PROT_WRITE)) throw std::bad_alloc();
    std::memset(first, 0xff, inner);  // NaN shows what is read before it is written
    const char* side = std::getenv("SKORT_GUARD");
    return side && !std::strcmp(side, "start") ? first : first + inner - size;
  }

  std::vector<Copy> outputs_;
  std::vector<std::pair<void*, Int>> mappings_;
};

}  // namespace skort
