// Sums and maxima of rows and of columns. With a factor, a sum is also the product of a
// matrix and a vector.
#pragma once

#include "vector.h"

namespace skort {
namespace {

enum class Reduction { sum, weighted_sum, maximum };

template <class T, Reduction kKind>
struct Reducer {
  using V = Vector<T>;
  static constexpr bool kWeighted = kKind == Reduction::weighted_sum;
  static constexpr T kNeutral = kKind == Reduction::maximum ? -T(__builtin_inf()) : 0;
  static constexpr auto kCombine = [](auto a, auto b) SKORT_INLINE {
    if constexpr (kKind == Reduction::maximum)
      return kLarger(a, b);
    else
      return a + b;
  };

  SKORT_INLINE static V term(const T* a, const T* b) {
    return kWeighted ? load(a) * load(b) : load(a);
  }

  SKORT_INLINE static T of_run(const T* a, const T* b, Int n, Int n_vectors) {
    const Int last = (n_vectors - 1) * kLanes<T>;
    V even = first_lanes(term(a + last, b + last), n - last, kNeutral);
    if (last == 0) return fold<T>(even, kCombine);
    V odd = term(a, b);
    Int at = kLanes<T>;
    for (; at + kLanes<T> < last; at += 2 * kLanes<T>) {
      even = kCombine(even, term(a + at, b + at));
      odd = kCombine(odd, term(a + at + kLanes<T>, b + at + kLanes<T>));
    }
    if (at < last) even = kCombine(even, term(a + at, b + at));
    return fold<T>(kCombine(even, odd), kCombine);
  }

  SKORT_INLINE static T of_run(const T* a, const T* b, Int n) {
    return n ? of_run(a, b, n, vectors_in<T>(n)) : kNeutral;
  }

  // A single result may be float64 in any case, as formulas take it.
  SKORT_INLINE static void put_single(const Buffer& out, T result) {
    if (out.type == Type::f64)
      store(out.data, double(result));
    else
      store(out.data, result);
  }

  static void across(const Instruction& in, Call& call, Range rows) {
    const Matrix<T> out(call, in.out), a(call, in.a), b(call, kWeighted ? in.b : in.a);
    if (call.buffers[in.a].rows.fixed == 1) {
      return put_single(call.buffers[in.out], of_run(a.data, b.data, a.columns));
    }
    const Int b_step = b.rows == 1 ? 0 : b.stride;
    with_constant<kShortRow + 1>(vectors_in<T>(a.columns), [&](auto n) SKORT_INLINE {
      const Int n_vectors = n <= kShortRow ? n : vectors_in<T>(a.columns);
      for (Int i = rows.begin; i < rows.end; ++i) {
        out.data[i] = of_run(a[i], b.data + i * b_step, a.columns, n_vectors);
      }
    });
  }

  static void down(const Instruction& in, Call& call, Range) {
    const Matrix<T> out(call, in.out), a(call, in.a), b(call, kWeighted ? in.b : in.a);
    if (a.columns == 1) {
      return put_single(call.buffers[in.out], of_run(a.data, b.data, a.rows));
    }
    down_columns(out, a, b);
  }

  __attribute__((noinline)) static void down_columns(Matrix<T> out, Matrix<T> a,
                                                     Matrix<T> b) {
    const Int n_vectors = vectors_in<T>(a.columns);
    for (Int j = 0, width; j < n_vectors; j += width) {
      width = even_block(n_vectors - j, 8);
      with_constant<8>(width, [&](auto vectors) {
        V totals[vectors];
        SKORT_UNROLL
        for (V& total : totals) total = splat(kNeutral);
        for (Int i = 0; i < a.rows; ++i) {
          SKORT_UNROLL
          for (int v = 0; v < vectors.value; ++v) {
            const Int at = (j + v) * kLanes<T>;
            V x = load(a[i] + at);
            if (kWeighted) x *= b.columns == 1 ? splat(*b[i]) : load(b[i] + at);
            totals[v] = kCombine(totals[v], x);
          }
        }
        SKORT_UNROLL
        for (int v = 0; v < vectors.value; ++v)
          store(out.data + (j + v) * kLanes<T>, totals[v]);
      });
    }
  }
};

}  // namespace
}  // namespace skort
