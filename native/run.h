#pragma once

#include "plan.h"

namespace skort {

struct Tensor {
  Int type;  // As ONNX numbers them.
  void* data;
  Int size;
};

struct Request {
  Int n_rows, batch_size, n_threads, n_epochs, keeps_epochs;
  const Int* order;  // The row at each position of each epoch, or null for 0, 1, 2, ...
  double* times;     // For each call of the plan, its seconds and runs. May be null.
  std::vector<Tensor> inputs, outputs;
};

// Throws std::invalid_argument with a message for the user, or std::bad_alloc.
void run(const Plan& plan, const Request& request);

}  // namespace skort
