// The instruction `formula`: arithmetic on single numbers. It is most of a step of one
// row, so each operation jumps straight to the next, and hands on its result in `a`.
#pragma once

#include "vector.h"

namespace skort {
namespace {

// In the order of Op.
// clang-format off
#define SKORT_ARITHMETIC(X)                                                            \
  X(abs, __builtin_fabs(a)) X(sqrt, __builtin_sqrt(a)) X(exp, __builtin_exp(a))        \
  X(log, __builtin_log(a)) X(tanh, __builtin_tanh(a)) X(erf, __builtin_erf(a))         \
  X(sin, __builtin_sin(a)) X(floor, __builtin_floor(a)) X(relu, 0 > a ? 0.0 : a)       \
  X(add, a + B) X(subtract, a - B) X(multiply, a * B) X(divide, a / B)                 \
  X(maximum, kLarger(a, B)) X(minimum, kSmaller(a, B)) X(power, __builtin_pow(a, B))   \
  X(less, double(a < B)) X(less_equal, double(a <= B)) X(greater, double(a > B))       \
  X(greater_equal, double(a >= B)) X(equal, double(a == B))                            \
  X(keep, B == 0 ? 0.0 : a) X(drop, B == 0 ? a : 0.0) X(load, a)                       \
  X(multiply_add, a * B + C) X(multiply_subtract, C - a * B)                           \
  X(select, *op->addresses[2 + (a == 0)]) X(clip, kSmaller(kLarger(a, B), C))          \
  X(narrow, float(a))

void formula(const Instruction& in, Call& call, Range) {
#define LABELS(name, result) &&name, &&name##_chained,
  static const void* const kHandlers[] = {SKORT_ARITHMETIC(LABELS) &&widen, &&widen, &&end};
  static_assert(sizeof kHandlers / sizeof *kHandlers == 2 * int(Op::end) + 1);
  const Arithmetic* op = call.arithmetic + in.p;
  const void* next;
  double a = 0;
#define B (*op->addresses[2])
#define C (*op->addresses[3])
// The `asm` keeps the compiler from merging the jumps, which are predicted one by one.
#define GIVES(result) { const auto x = result; store(op->addresses[0], x); a = x; } \
  next = kHandlers[(++op)->handler]; asm volatile("" : "+r"(next) : "i"(__COUNTER__)); \
  goto* next;
#define HANDLERS(name, result) name: a = *op->addresses[1]; name##_chained: GIVES(result)
  goto* kHandlers[op->handler];
  SKORT_ARITHMETIC(HANDLERS)
  widen: GIVES(double(*reinterpret_cast<const float*>(op->addresses[1])))
  end: return;
#undef B
#undef C
  // clang-format on
}

}  // namespace
}  // namespace skort
