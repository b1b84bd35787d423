// The instruction `map`: a program of entrywise operations.
//
// Its accumulator is a block of vectors that stays in registers for the whole program,
// so an operation costs one dispatch for a block and touches memory only for its
// operand.
#pragma once

#include "elementary.h"

namespace skort {
namespace {

// For each mode: what to add to an operand's address, and the bytes from one of its
// vectors to the next.
struct Addressing {
  std::uintptr_t offset[Operation::n_modes];
  Int step[Operation::n_modes];
};

// The operations that are too long to write out for each block.
template <class T>
__attribute__((noinline)) void long_operation(Op code, Vector<T>* x, const Vector<T>* y,
                                              int n) {
  if (code == Op::exp) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::exp(x[i]);
  } else if (code == Op::log) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::log(x[i]);
  } else if (code == Op::tanh) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::tanh(x[i]);
  } else {
    T* entries = reinterpret_cast<T*>(x);
    for (int i = 0; i < n * kLanes<T>; ++i) {
      const double a = entries[i];
      entries[i] =
          T(code == Op::erf     ? __builtin_erf(a)
            : code == Op::sin   ? __builtin_sin(a)
            : code == Op::floor ? __builtin_floor(a)
                                : __builtin_pow(a, reinterpret_cast<const T*>(y)[i]));
    }
  }
}

// Runs a program on N vectors. If it is flat, those of each operand are adjacent.
template <class T, bool kFlat, int N>
SKORT_INLINE inline void run_block(const Operation* op, const Operation* end,
                                   const Addressing& addressing) {
  using V = Vector<T>;
  using Bits = Vector<Word<T>>;
  const V zero{}, one = splat(T(1));
  V block[N] = {};
  for (; op != end; ++op) {
    const std::uintptr_t address = op->address + addressing.offset[op->mode];
    const auto at = [&](int i) SKORT_INLINE {
      const Int step = kFlat ? kVectorBytes : addressing.step[op->mode];
      return reinterpret_cast<T*>(address + i * step);
    };
    const auto each = [&](auto action) SKORT_INLINE {
      SKORT_UNROLL
      for (int i = 0; i < N; ++i) action(block[i], i);
    };
    const auto each_operand = [&](auto action) SKORT_INLINE {
      if (op->mode == Operation::scalar) {
        const V y = splat(T(*reinterpret_cast<const double*>(address)));
        each([&](V& x, int i) SKORT_INLINE { action(x, y, i); });
      } else if (!kFlat && op->mode == Operation::column) {
        const T* column = reinterpret_cast<const T*>(address);
        each([&](V& x, int i) SKORT_INLINE { action(x, splat(column[i]), i); });
      } else {
        each([&](V& x, int i) SKORT_INLINE { action(x, load(at(i)), i); });
      }
    };
    T factor;
#define UNARY(result)                                \
  each([&](V& x, int) SKORT_INLINE { x = result; }); \
  break
#define BINARY(result)                                            \
  each_operand([&](V& x, V y, int) SKORT_INLINE { x = result; }); \
  break
    switch (op->code) {
      case Op::abs: UNARY(bits_as<V>(bits_as<Bits>(x) & (~Word<T>{} >> 1)));
      case Op::sqrt: UNARY(square_root(x));
      case Op::relu: UNARY(zero > x ? zero : x);
      case Op::load: BINARY(y);
      case Op::load_scaled: factor = T(*op->factor_address); BINARY(y * factor);
      case Op::add_scaled: factor = T(*op->factor_address); BINARY(x + y * factor);
      case Op::add: BINARY(x + y);
      case Op::subtract: BINARY(x - y);
      case Op::subtract_reversed: BINARY(y - x);
      case Op::multiply: BINARY(x * y);
      case Op::divide: BINARY(x / y);
      case Op::divide_reversed: BINARY(y / x);
      case Op::maximum: BINARY(kLarger(x, y));
      case Op::minimum: BINARY(kSmaller(x, y));
      case Op::less: BINARY(x < y ? one : zero);
      case Op::less_equal: BINARY(x <= y ? one : zero);
      case Op::greater: BINARY(x > y ? one : zero);
      case Op::greater_equal: BINARY(x >= y ? one : zero);
      case Op::equal: BINARY(x == y ? one : zero);
      case Op::keep: BINARY(y == zero ? zero : x);
      case Op::drop: BINARY(y == zero ? x : zero);
      case Op::join: BINARY(bits_as<V>(bits_as<Bits>(x) | bits_as<Bits>(y)));
      case Op::store: each([&](V& x, int i) SKORT_INLINE { store(at(i), x); }); break;
      default:
        V xs[N], ys[N];
        each([&](V& x, int i) SKORT_INLINE { xs[i] = x; });
        if (op->code == Op::power) {
          each_operand([&](V&, V y, int i) SKORT_INLINE { ys[i] = y; });
        }
        long_operation<T>(op->code, xs, ys, N);
        each([&](V& x, int i) SKORT_INLINE { x = xs[i]; });
    }
#undef UNARY
#undef BINARY
  }
}

// A flat map goes through its rows as one run of vectors. For any other, a block is the
// same vector of several rows.
template <class T, bool kFlat>
void map(const Instruction& in, Call& call, Range rows) {
  if (in.a != kNone && *Matrix<double>(call, in.a)[0] == 0) return;
  const Matrix<T> out(call, in.out);
  const Int row_bytes = out.stride * Int(sizeof(T));
  alignas(kLine) char temporaries[kTemporaries * kBlock * kLine];
  Addressing addressing{{0, 0, std::uintptr_t(temporaries), 0, 0},
                        {row_bytes, 0, kVectorBytes, 0, 0}};
  const Operation *first = call.operations + in.p, *last = call.operations + in.q;
  std::uintptr_t& at = addressing.offset[Operation::full];
  if constexpr (kFlat) {
    const Int n = out.rows == 1 ? out.columns : (rows.end - rows.begin) * out.stride;
    const bool may_run_on = rows.end == out.rows;
    at = rows.begin * row_bytes;
    for (Int left = vectors_in<T>(n), done; left > 0; left -= done) {
      if (left >= kBlock || (may_run_on && left > kBlock / 2)) {
        run_block<T, true, kBlock>(first, last, addressing);
        done = kBlock;
      } else if (left >= kBlock / 2 || (may_run_on && left > 1)) {
        run_block<T, true, kBlock / 2>(first, last, addressing);
        done = kBlock / 2;
      } else {
        run_block<T, true, 1>(first, last, addressing);
        done = 1;
      }
      at += done * kVectorBytes;
    }
  } else {
    for (Int row = rows.begin; row < rows.end; row += kBlock) {
      addressing.offset[Operation::column] = row * sizeof(T);
      for (Int j = 0; j < out.columns; j += kLanes<T>) {
        addressing.offset[Operation::row] = j * sizeof(T);
        at = row * row_bytes + j * sizeof(T);
        run_block<T, false, kBlock>(first, last, addressing);
      }
    }
  }
}

}  // namespace
}  // namespace skort
