// Moving rows between the arena and the call's inputs and outputs.
#pragma once

#include "vector.h"

namespace skort {
namespace {

// Shuffled rows come from memory, so each is asked for this many rows ahead.
constexpr Int kRowsAhead = 12;

inline void prefetch(const void* start, Int bytes) {
  const std::uintptr_t first = std::uintptr_t(start), end = first + least(bytes, 2048);
  for (std::uintptr_t at = first & -kLine; at < end; at += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));
  }
}

template <class To, class From>
SKORT_INLINE inline void convert(To* to, const From* from, Int n) {
  for (Int i = 0; i < n; ++i) {
    if constexpr (std::is_integral_v<To>) to[i] = __builtin_llrint(from[i]);
    else to[i] = To(from[i]);
  }
}

template <class T>
void fill(const Instruction& in, Call& call, Range) {
  *Matrix<T>(call, in.out)[0] = T(bits_as<double>(in.p));
}

template <class T>
void count(const Instruction& in, Call& call, Range) {
  *Matrix<T>(call, in.out)[0] = T(call.sizes[Size::batch]);
}

template <class T, class From, Input::Kind kKind>
void read(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out);
  const From* table = static_cast<const From*>(call.inputs[in.p].data);
  const From* end = table + call.inputs[in.p].size;
  const Int first = kKind == Input::whole ? 0 : call.position, n = out.columns;
  const Int* order = kKind == Input::indexed ? call.order : nullptr;
  if (!order && n == 1) {
    return convert(out[rows.begin], table + first + rows.begin, rows.end - rows.begin);
  }
  for (Int i = rows.begin; i < rows.end; ++i) {
    const Int at = first + i;
    if (order && at + kRowsAhead < call.n_positions) {
      prefetch(table + order[at + kRowsAhead] * n, n * Int(sizeof(From)));
    }
    const From* from = table + (order ? order[at] : at) * n;
    if (n == 1) {
      out.data[i] = T(*from);
    } else if constexpr (std::is_same_v<T, From>) {
      for (Int j = 0; j < n; j += kLanes<T>) store(out[i] + j, load_before(from + j, end));
    } else {
      convert(out[i], from, n);
    }
  }
}

template <class T, class To>
void write(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> a(call, in.a);
  const Int first = rows.begin + (call.plan->outputs[in.p].by_row ? call.position : 0);
  To* to = static_cast<To*>(call.outputs[in.p].data) + first * a.columns;
  if (a.columns == 1) return convert(to, a[rows.begin], rows.end - rows.begin);
  for (Int i = rows.begin; i < rows.end; ++i, to += a.columns) convert(to, a[i], a.columns);
}

template <class T, class From>
void copy(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out);
  const Matrix<From> a(call, in.a);
  for (Int i = rows.begin; i < rows.end; ++i) convert(out[i] + in.p, a[i] + in.q, in.r);
}

}  // namespace
}  // namespace skort
