// Moving rows between the arena and the call's inputs and outputs.
#pragma once

#include "vector.h"

namespace skort {
namespace {

// Shuffled rows come from memory, so each is asked for this many rows ahead.
constexpr Int kRowsAhead = 12;

// The number of requests depends on `bytes` alone, so that their loop is predicted.
SKORT_INLINE inline void prefetch(const void* start, Int bytes) {
  const auto ask = [&](Int offset) SKORT_INLINE {
    __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(start) + offset), 0,
                       2);
  };
  for (Int offset = 0; offset < least(bytes, 2048); offset += kLine) ask(offset);
  ask(bytes - 1);
}

template <class To, class From>
inline void convert(To* to, const From* from, Int n) {
  for (Int i = 0; i < n; ++i) {
    if constexpr (std::is_integral_v<To>)
      to[i] = __builtin_llrint(from[i]);
    else
      to[i] = To(from[i]);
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

// Reads an input of one column.
template <class T, class From, Input::Kind kKind>
void read_column(const Instruction& in, Call& call, Range rows) {
  T* out = Matrix<T>(call, in.out).data;
  const From* table = static_cast<const From*>(call.inputs[in.p].data);
  const Int first = kKind == Input::whole ? 0 : call.position;
  if (kKind != Input::indexed || !call.order) {
    return convert(out + rows.begin, table + first + rows.begin, rows.end - rows.begin);
  }
  const Int *order = call.order + first, last = call.n_positions - 1 - first;
  for (Int i = rows.begin; i < rows.end; ++i) {
    __builtin_prefetch(table + order[least(i + kRowsAhead, last)]);
    out[i] = T(table[order[i]]);
  }
}

template <class T, class From, Input::Kind kKind>
void read(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out);
  const From* table = static_cast<const From*>(call.inputs[in.p].data);
  const Int first = kKind == Input::whole ? 0 : call.position, n = out.columns;
  const Int *order = kKind == Input::indexed ? call.order : nullptr,
            last = call.n_positions - 1;
  // Whole vectors may be read from a row that starts up to here.
  const Int safe = call.inputs[in.p].size - out.stride;
  with_constant<kShortRow + 1>(vectors_in<T>(n), [&](auto vectors) SKORT_INLINE {
    const Int width = (vectors <= kShortRow ? vectors : vectors_in<T>(n)) * kLanes<T>;
    for (Int i = rows.begin; i < rows.end; ++i) {
      const Int at = first + i, start = (order ? order[at] : at) * n;
      if (order) {
        prefetch(table + order[least(at + kRowsAhead, last)] * n, width * sizeof(From));
      }
      if (std::is_same_v<T, From> && start <= safe) {
        for (Int j = 0; j < width; j += kLanes<T>) {
          store(out[i] + j, load<From, Vector<T>>(table + start + j));
          asm("");  // or the compiler calls memcpy, which is slower on short rows
        }
      } else {
        convert(out[i], table + start, n);
      }
    }
  });
}

template <class T, class To>
void write(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> a(call, in.a);
  const Int first = rows.begin + (call.plan->outputs[in.p].by_row ? call.position : 0);
  To* to = static_cast<To*>(call.outputs[in.p].data) + first * a.columns;
  if (a.columns == 1) return convert(to, a[rows.begin], rows.end - rows.begin);
  for (Int i = rows.begin; i < rows.end; ++i, to += a.columns)
    convert(to, a[i], a.columns);
}

template <class T, class From>
void copy(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out);
  const Matrix<From> a(call, in.a);
  for (Int i = rows.begin; i < rows.end; ++i) convert(out[i] + in.p, a[i] + in.q, in.r);
}

}  // namespace
}  // namespace skort
