// Running a plan: one step for each batch of rows.
#pragma once

#include "call.h"

namespace skort {

struct Request {
  Int n_positions, batch_size, n_threads;
  const Int* order;  // Null for the rows 0, 1, 2, ...
  double* times;     // Null, or zeros for each instruction's seconds and runs.
  std::vector<Tensor> inputs, outputs;
};

// Throws std::invalid_argument if the inputs do not suit the plan, and std::bad_alloc.
void run(const Plan& plan, const Request& request);

}  // namespace skort
