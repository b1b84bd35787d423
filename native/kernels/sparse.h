// Instructions on the batch's rows of a CSR matrix, which they read where it lies.
#pragma once

#include "rows.h"

namespace skort {
namespace {

// The checked column of a stored entry.
class Columns {
 public:
  explicit Columns(Call& call)
      : call_(call), columns_(call.sparse.columns), n_(call.sparse.n_columns) {}

  Int operator()(Int entry) const {
    const std::uint32_t column = columns_[entry];
    if (__builtin_expect(column < n_, 1)) return column;
    call_.error.store("The sparse matrix is malformed: a column index is out of range.",
                      std::memory_order_relaxed);
    return 0;
  }

 private:
  Call& call_;
  const std::int32_t* columns_;
  Int n_;
};

// Asks, ever nearer, for a row's place, for its entries, and for the weights they meet.
template <class T>
SKORT_INLINE inline void prefetch_sparse_row(Call& call, Int at, const T* weights) {
  if (!call.order || at + kRowsAhead >= call.n_positions) return;
  __builtin_prefetch(call.sparse.starts + call.order[at + kRowsAhead]);
  const auto [begin, end] = call.entries_at(at + kRowsAhead / 2);
  prefetch(call.sparse.columns + begin, (end - begin) * 4);
  prefetch(static_cast<const T*>(call.sparse.values) + begin,
           (end - begin) * sizeof(T));
  if (!weights) return;
  const Range next = call.entries_at(at + 1);
  const std::int32_t* columns = call.sparse.columns;
  for (Int e = next.begin; e < next.end; ++e) {
    const auto address = std::uintptr_t(weights) + columns[e] * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }
}

template <class T>
void sparse_dot(const Instruction& in, Call& call, Range rows) {
  T* out = Matrix<T>(call, in.out).data;
  const T *a = Matrix<T>(call, in.a).data,
          *values = static_cast<const T*>(call.sparse.values);
  const Columns column_of(call);
  for (Int i = rows.begin; i < rows.end; ++i) {
    prefetch_sparse_row(call, call.position + i, a);
    auto [e, end] = call.entries_at(call.position + i);
    T even = 0, odd = 0;
    for (; e + 1 < end; e += 2) {
      even += values[e] * a[column_of(e)];
      odd += values[e + 1] * a[column_of(e + 1)];
    }
    if (e < end) even += values[e] * a[column_of(e)];
    out[i] = even + odd;
  }
}

template <class T>
void sparse_product(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  const T* values = static_cast<const T*>(call.sparse.values);
  const Columns column_of(call);
  const Int n_vectors = vectors_in<T>(a.columns);
  for (Int i = rows.begin; i < rows.end; ++i) {
    prefetch_sparse_row<T>(call, call.position + i, nullptr);
    const Range entries = call.entries_at(call.position + i);
    for (Int j = 0, width; j < n_vectors; j += width) {
      width = even_block(n_vectors - j, 8);
      with_constant<8>(width, [&](auto vectors) {
        Vector<T> sums[vectors] = {};
        for (Int e = entries.begin; e < entries.end; ++e) {
          const T* row = a[column_of(e)] + j * kLanes<T>;
          SKORT_UNROLL
          for (int v = 0; v < vectors.value; ++v) {
            sums[v] += values[e] * load_before(row + v * kLanes<T>, a.end());
          }
        }
        SKORT_UNROLL
        for (int v = 0; v < vectors.value; ++v)
          store(out[i] + (j + v) * kLanes<T>, sums[v]);
      });
    }
  }
}

template <class T>
void sparse_add(const Instruction& in, Call& call, Range rows) {
  const Matrix<T> out(call, in.out), a(call, in.a);
  const T* values = static_cast<const T*>(call.sparse.values);
  const Columns column_of(call);
  for (Int i = rows.begin; i < rows.end; ++i) {
    const Range entries = call.entries_at(call.position + i);
    if (a.columns == 1) {
      const T factor = a.data[i];
      for (Int e = entries.begin; factor != 0 && e < entries.end; ++e) {
        out.data[column_of(e)] += values[e] * factor;
      }
      continue;
    }
    for (Int e = entries.begin; e < entries.end; ++e) {
      T* row = out[column_of(e)];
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
  const Columns column_of(call);
  const auto move = [&](Int columns, Int out_step, Int a_step) SKORT_INLINE {
    for_entries(call, rows.end, [&](Int i, Int e) SKORT_INLINE {
      const Int column = column_of(e);
      convert(out.data + (kGathers ? i : column) * out_step,
              a.data + (kGathers ? column : i) * a_step, columns);
    });
  };
  a.columns == 1 ? move(1, 1, 1) : move(a.columns, out.stride, a.stride);
}

}  // namespace
}  // namespace skort
