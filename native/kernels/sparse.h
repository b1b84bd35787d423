// Instructions on the batch's rows of a CSR matrix, which they read where it lies.
#pragma once

#include "rows.h"

namespace skort {
namespace {

template <class T>
void prefetch_sparse_row(Call& call, Int at) {
  if (!call.order || at + kRowsAhead >= call.n_positions) return;
  __builtin_prefetch(call.sparse.starts + call.order[at + kRowsAhead]);
  const auto [begin, end] = call.entries_at(at + kRowsAhead / 2);
  prefetch(call.sparse.columns + begin, (end - begin) * 4);
  prefetch(static_cast<const T*>(call.sparse.values) + begin, (end - begin) * sizeof(T));
}

template <class T>
void sparse_product(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  const T* values = static_cast<const T*>(call.sparse.values);
  const Int n_vectors = vectors_in<T>(a.columns);
  for (Int i = rows.begin; i < rows.end; ++i) {
    prefetch_sparse_row<T>(call, call.position + i);
    const Range entries = call.entries_at(call.position + i);
    if (a.columns == 1) {
      T even = 0, odd = 0;
      Int e = entries.begin;
      for (; e + 1 < entries.end; e += 2) {
        even += values[e] * a.data[call.column_of(e)];
        odd += values[e + 1] * a.data[call.column_of(e + 1)];
      }
      if (e < entries.end) even += values[e] * a.data[call.column_of(e)];
      out.data[i] = even + odd;
      continue;
    }
    for (Int j = 0, width; j < n_vectors; j += width) {
      width = even_block(n_vectors - j, 8);
      with_constant<8>(width, [&](auto vectors) {
        Vector<T> sums[vectors] = {};
        for (Int e = entries.begin; e < entries.end; ++e) {
          const T* row = a[call.column_of(e)] + j * kLanes<T>;
          SKORT_UNROLL
          for (int v = 0; v < vectors.value; ++v) {
            sums[v] += values[e] * load_before(row + v * kLanes<T>, a.end());
          }
        }
        SKORT_UNROLL
        for (int v = 0; v < vectors.value; ++v) store(out[i] + (j + v) * kLanes<T>, sums[v]);
      });
    }
  }
}

template <class T>
void sparse_add(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  const T* values = static_cast<const T*>(call.sparse.values);
  for (Int i = rows.begin; i < rows.end; ++i) {
    const Range entries = call.entries_at(call.position + i);
    if (a.columns == 1) {
      const T factor = a.data[i];
      for (Int e = entries.begin; factor != 0 && e < entries.end; ++e) {
        out.data[call.column_of(e)] += values[e] * factor;
      }
      continue;
    }
    for (Int e = entries.begin; e < entries.end; ++e) {
      T* row = out[call.column_of(e)];
      const T value = values[e];
      for (Int j = 0; j < a.columns; j += kLanes<T>) {
        store(row + j, load(row + j) + value * load(a[i] + j));
      }
    }
  }
}

// Calls `visit` with each of the first `n` stored entries' place in the batch and in X.
template <class Visit>
SKORT_INLINE inline void for_entries(Call& call, Int n, Visit visit) {
  for (Int row = 0, i = 0; row < call.sizes[Size::batch]; ++row) {
    const Range entries = call.entries_at(call.position + row);
    const Int end = least(entries.end, entries.begin + n - i);
    for (Int e = entries.begin; e < end; ++e) visit(i++, e);
  }
}

template <class T>
void sparse_values(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out);
  const T* values = static_cast<const T*>(call.sparse.values);
  for_entries(call, rows.end, [&](Int i, Int e) { out.data[i] = values[e]; });
}

template <class T, bool kGathers>
void move_rows(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  const auto move = [&](Int columns, Int out_step, Int a_step) SKORT_INLINE {
    for_entries(call, rows.end, [&](Int i, Int e) SKORT_INLINE {
      const Int column = call.column_of(e);
      convert(out.data + (kGathers ? i : column) * out_step,
              a.data + (kGathers ? column : i) * a_step, columns);
    });
  };
  a.columns == 1 ? move(1, 1, 1) : move(a.columns, out.stride, a.stride);
}

}  // namespace
}  // namespace skort
