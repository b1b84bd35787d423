// The instruction `map`: a program of entrywise operations.
//
// Its accumulator is a block of up to 8 vectors that stays in registers for the whole
// program, so an operation costs one dispatch for a block and touches memory only for
// its operand.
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
inline double long_operation(Operation::Code code, double x, double y) {
  switch (code) {
    case Operation::exp: return __builtin_exp(x);
    case Operation::log: return __builtin_log(x);
    case Operation::tanh: return __builtin_tanh(x);
    case Operation::erf: return __builtin_erf(x);
    case Operation::sin: return __builtin_sin(x);
    case Operation::floor: return __builtin_floor(x);
    default: return __builtin_pow(x, y);
  }
}

template <class T>
__attribute__((noinline)) void long_operation(Operation::Code code, Vector<T>* x,
                                              const Vector<T>* y, int n) {
  if (code == Operation::exp) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::exp(x[i]);
  } else if (code == Operation::log) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::log(x[i]);
  } else if (code == Operation::tanh) {
    for (int i = 0; i < n; ++i) x[i] = Elementary<T>::tanh(x[i]);
  } else {
    for (int i = 0; i < n * kLanes<T>; ++i) {
      const int k = i / kLanes<T>, lane = i % kLanes<T>;
      const T second = code == Operation::power ? y[k][lane] : 0;
      x[k][lane] = T(long_operation(code, x[k][lane], second));
    }
  }
}

// Runs a program on N values of type V: vectors of T, or one double.
template <class T, class V, int N>
SKORT_INLINE inline void run_block(const Operation* op, const Operation* end,
                                   const Addressing& addressing) {
  constexpr bool kScalar = std::is_same_v<V, T>;
  using Bits = std::conditional_t<kScalar, Word<T>, Vector<Word<T>>>;
  const V zero{}, one = splat<T, V>(1);
  V block[N] = {};
  for (; op != end; ++op) {
    const std::uintptr_t address = op->address + addressing.offset[op->mode];
    const Int step = addressing.step[op->mode];
    const auto at = [&](int i) SKORT_INLINE {
      return reinterpret_cast<T*>(address + i * step);
    };
    const auto each = [&](auto action) SKORT_INLINE {
      SKORT_UNROLL
      for (int i = 0; i < N; ++i) action(block[i], i);
    };
    const auto each_operand = [&](auto action) SKORT_INLINE {
      if (kScalar || op->mode < Operation::column) {
        each([&](V& x, int i) SKORT_INLINE { action(x, load<T, V>(at(i)), i); });
      } else {
        each([&](V& x, int i) SKORT_INLINE { action(x, splat<T, V>(*at(i)), i); });
      }
    };
#define UNARY(result)                             \
  each([&](V& x, int) SKORT_INLINE { x = result; }); \
  break
#define BINARY(result)                                          \
  each_operand([&]([[maybe_unused]] V& x, V y, int) SKORT_INLINE { x = result; }); \
  break
    switch (op->code) {
      case Operation::abs: UNARY(bits_as<V>(bits_as<Bits>(x) & (~Word<T>{} >> 1)));
      case Operation::sqrt: UNARY(square_root(x));
      case Operation::relu: UNARY(zero > x ? zero : x);
      case Operation::load: BINARY(y);
      case Operation::add: BINARY(x + y);
      case Operation::subtract: BINARY(x - y);
      case Operation::subtract_reversed: BINARY(y - x);
      case Operation::multiply: BINARY(x * y);
      case Operation::divide: BINARY(x / y);
      case Operation::divide_reversed: BINARY(y / x);
      case Operation::maximum: BINARY(kLarger(x, y));
      case Operation::minimum: BINARY(x != x ? x : (x < y ? x : y));
      case Operation::less: BINARY(x < y ? one : zero);
      case Operation::less_equal: BINARY(x <= y ? one : zero);
      case Operation::greater: BINARY(x > y ? one : zero);
      case Operation::greater_equal: BINARY(x >= y ? one : zero);
      case Operation::equal: BINARY(x == y ? one : zero);
      case Operation::keep: BINARY(y == zero ? zero : x);
      case Operation::drop: BINARY(y == zero ? x : zero);
      case Operation::join: BINARY(bits_as<V>(bits_as<Bits>(x) | bits_as<Bits>(y)));
      case Operation::store:
        each([&](V& x, int i) SKORT_INLINE { store(at(i), x); });
        break;
      case Operation::load_float:
        if constexpr (kScalar) block[0] = load<T, float>(at(0));
        break;
      case Operation::store_float:
        if constexpr (kScalar) store(at(0), float(block[0]));
        break;
      default:
        if constexpr (kScalar) {
          const T second = op->code == Operation::power ? load<T, V>(at(0)) : 0;
          block[0] = long_operation(op->code, block[0], second);
        } else {
          V xs[N], ys[N];
          each([&](V& x, int i) SKORT_INLINE { xs[i] = x; });
          if (op->code == Operation::power) {
            each_operand([&](V&, V y, int i) SKORT_INLINE { ys[i] = y; });
          }
          long_operation<T>(op->code, xs, ys, N);
          each([&](V& x, int i) SKORT_INLINE { x = xs[i]; });
        }
    }
#undef UNARY
#undef BINARY
  }
}

inline bool is_skipped(const Instruction& in, const Call& call) {
  return in.a != kNone && *Matrix<double>(call, in.a)[0] == 0;
}

void map_numbers(const Instruction& in, Call& call, Range) {
  if (is_skipped(in, call)) return;
  alignas(kLine) char temporaries[kTemporaries * 8 * kLine];
  Addressing addressing{};
  addressing.offset[Operation::temporary] = std::uintptr_t(temporaries);
  run_block<double, double, 1>(call.operations + in.p, call.operations + in.q, addressing);
}

// A block is the same vector of several rows. Where nothing but numbers is broadcast,
// the matrix is taken as one of a single vector in each row.
template <class T>
void map(const Instruction& in, Call& call, Range rows) {
  if (is_skipped(in, call)) return;
  const Buffer& out = call.buffers[in.out];
  Int row_bytes = out.stride * Int(sizeof(T)), width = vectors_in<T>(out.columns);
  if (in.flat) {
    const Int last = out.rows.fixed == 1 ? out.columns : rows.end * out.stride;
    rows = {rows.begin * out.stride / kLanes<T>, vectors_in<T>(last)};
    row_bytes = kVectorBytes;
    width = 1;
  }
  alignas(kLine) char temporaries[kTemporaries * 8 * kLine];
  Addressing addressing{{0, 0, std::uintptr_t(temporaries), 0, 0},
                        {row_bytes, 0, kVectorBytes, sizeof(T), 0}};
  const Operation *first = call.operations + in.p, *end = call.operations + in.q;
  Int row = rows.begin;
  const auto run_blocks = [&](auto height) SKORT_INLINE {
    for (; row + height <= rows.end; row += height) {
      addressing.offset[Operation::column] = row * sizeof(T);
      for (Int j = 0; j < width; ++j) {
        addressing.offset[Operation::row] = j * kVectorBytes;
        addressing.offset[Operation::full] = row * row_bytes + j * kVectorBytes;
        run_block<T, Vector<T>, height>(first, end, addressing);
      }
    }
  };
  run_blocks(std::integral_constant<int, 8>{});
  run_blocks(std::integral_constant<int, 4>{});
  run_blocks(std::integral_constant<int, 2>{});
  run_blocks(std::integral_constant<int, 1>{});
}

}  // namespace
}  // namespace skort
