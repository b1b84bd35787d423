// The instruction `formula`: arithmetic on single numbers. It is most of a step of one
// row, so each operation jumps straight to the next.
#pragma once

#include "vector.h"

namespace skort {
namespace {

void formula(const Instruction& in, Call& call, Range) {
  // In the order of Op. Those that only maps have are refused when a plan is read.
  // clang-format off
  static const void* const kHandlers[] = {
      &&abs, &&sqrt, &&exp, &&log, &&tanh, &&erf, &&sin, &&floor, &&relu,
      &&add, &&subtract, &&multiply, &&divide, &&maximum, &&minimum, &&power,
      &&less, &&less_equal, &&greater, &&greater_equal, &&equal, &&keep, &&drop, &&load,
      &&end, &&end, &&end, &&end, &&end, &&end,
      &&multiply_add, &&multiply_subtract, &&select, &&clip, &&widen, &&narrow, &&end};
  static_assert(sizeof kHandlers / sizeof *kHandlers == int(Op::end) + 1);
  const Arithmetic* op = call.arithmetic + in.p;
#define A (*op->addresses[1])
#define B (*op->addresses[2])
#define C (*op->addresses[3])
#define GIVES(result) store(op->addresses[0], result); goto* kHandlers[int((++op)->code)]
  goto* kHandlers[int(op->code)];
  abs: GIVES(__builtin_fabs(A));
  sqrt: GIVES(__builtin_sqrt(A));
  exp: GIVES(__builtin_exp(A));
  log: GIVES(__builtin_log(A));
  tanh: GIVES(__builtin_tanh(A));
  erf: GIVES(__builtin_erf(A));
  sin: GIVES(__builtin_sin(A));
  floor: GIVES(__builtin_floor(A));
  relu: GIVES(0 > A ? 0.0 : A);
  add: GIVES(A + B);
  subtract: GIVES(A - B);
  multiply: GIVES(A * B);
  divide: GIVES(A / B);
  maximum: GIVES(kLarger(A, B));
  minimum: GIVES(kSmaller(A, B));
  power: GIVES(__builtin_pow(A, B));
  less: GIVES(double(A < B));
  less_equal: GIVES(double(A <= B));
  greater: GIVES(double(A > B));
  greater_equal: GIVES(double(A >= B));
  equal: GIVES(double(A == B));
  keep: GIVES(B == 0 ? 0.0 : A);
  drop: GIVES(B == 0 ? A : 0.0);
  load: GIVES(A);
  multiply_add: GIVES(A * B + C);
  multiply_subtract: GIVES(C - A * B);
  select: GIVES(*op->addresses[2 + (A == 0)]);
  clip: GIVES(kSmaller(kLarger(A, B), C));
  widen: GIVES(double(*reinterpret_cast<const float*>(&A)));
  narrow: GIVES(float(A));
  end: return;
#undef A
#undef B
#undef C
#undef GIVES
  // clang-format on
}

}  // namespace
}  // namespace skort
