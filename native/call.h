// What a kernel sees of the call that it runs in.
#pragma once

#include <atomic>

#include "plan.h"

namespace skort {

struct Tensor {
  Type type;
  void* data;
  Int size;
};

struct Sparse {
  const void* values;
  const std::int32_t *columns, *starts;
  Int n_entries, n_columns;
};

struct Call {
  const Plan* plan;
  const Buffer* buffers;
  const Operation* operations;
  const Arithmetic* arithmetic;
  const Tensor *inputs, *outputs;
  Sparse sparse;
  const Int* order;  // The number of the row at each position; null if they are equal.
  Int n_positions;
  Int position;  // Of the current batch.
  Int sizes[3];  // By Size::Symbol.
  std::atomic<const char*> error;

  Int size(Size rows) const { return rows.fixed + sizes[rows.symbol]; }
  Int row_at(Int at) const { return order ? order[at] : at; }

  // The stored entries of the sparse row at a position.
  Range entries_at(Int at) {
    const std::int32_t* start = sparse.starts + row_at(at);
    const Int begin = start[0], end = start[1];
    if (0 <= begin && begin <= end && end <= sparse.n_entries) return {begin, end};
    error = "The sparse matrix is malformed: its indptr is out of range or decreases.";
    return {0, 0};
  }
};

// Each instruction set's build of kernels.cpp gives the kernel for an instruction.
using Chooser = Kernel(const Instruction&, const Plan&);
Chooser choose_baseline, choose_avx2, choose_avx512;

}  // namespace skort
