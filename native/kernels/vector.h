// The thin layer of vector types that every kernel is written against.
#pragma once

#include <type_traits>

#include "../call.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define SKORT_INLINE __attribute__((always_inline))
#define SKORT_UNROLL _Pragma("GCC unroll 16")

// Nothing here has linkage, so one instruction set's code can't stand in for another's.
namespace skort {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
template <class T>
constexpr Int kLanes = kVectorBytes / sizeof(T);

inline Int least(Int a, Int b) { return a < b ? a : b; }

template <class T>
Int vectors_in(Int entries) {
  return std::uint64_t(entries + kLanes<T> - 1) / kLanes<T>;
}

template <class To, class From>
SKORT_INLINE inline To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, class V = Vector<T>>
SKORT_INLINE inline V load(const T* from) {
  V x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class T>
__attribute__((noinline, cold)) Vector<T> load_few(const T* from, Int n) {
  T entries[kLanes<T>] = {};
  for (Int i = 0; i < n; ++i) entries[i] = from[i];
  return load(entries);
}

// For memory that is not padded: reads nothing at or after `end`.
template <class T>
SKORT_INLINE inline Vector<T> load_before(const T* from, const T* end) {
  return end - from >= kLanes<T> ? load(from) : load_few(from, end - from);
}

template <class T, class V>
SKORT_INLINE inline void store(T* to, V x) {
  __builtin_memcpy(to, &x, sizeof x);
}

template <class T, class V = Vector<T>>
SKORT_INLINE inline V splat(T x) {
  return x - V{};
}

// The first `n` lanes of `x`, and `rest` in the others.
template <class T>
SKORT_INLINE inline Vector<T> first_lanes(Vector<T> x, Int n, T rest) {
  static constexpr T kNumbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                   8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers) < T(n) ? x : splat(rest);
}

// Combines the lanes in pairs, down to one.
template <class T, int kBytes = kVectorBytes, class Combine>
SKORT_INLINE inline T fold(Vector<T, kBytes> x, Combine combine) {
  if constexpr (kBytes == 16) {
    if constexpr (sizeof(T) == 8)
      return combine(x[0], x[1]);
    else
      return combine(combine(x[0], x[2]), combine(x[1], x[3]));
  } else {
    Vector<T, kBytes / 2> halves[2];
    __builtin_memcpy(halves, &x, sizeof x);
    return fold<T, kBytes / 2>(combine(halves[0], halves[1]), combine);
  }
}

// Unlike the processor's own, these keep a NaN from either side.
constexpr auto kSmaller = [](auto a, auto b)
                              SKORT_INLINE { return a != a ? a : (a < b ? a : b); };
constexpr auto kLarger = [](auto a, auto b)
                             SKORT_INLINE { return a != a ? a : (a > b ? a : b); };

#if defined(__AVX512F__)
inline Vector<float> square_root(Vector<float> x) {
  return _mm512_maskz_sqrt_ps(-1, x);
}
inline Vector<double> square_root(Vector<double> x) {
  return _mm512_maskz_sqrt_pd(-1, x);
}
#elif defined(__AVX2__)
inline Vector<float> square_root(Vector<float> x) { return _mm256_sqrt_ps(x); }
inline Vector<double> square_root(Vector<double> x) { return _mm256_sqrt_pd(x); }
#elif defined(__x86_64__)
inline Vector<float> square_root(Vector<float> x) { return _mm_sqrt_ps(x); }
inline Vector<double> square_root(Vector<double> x) { return _mm_sqrt_pd(x); }
#else
template <class V>
V square_root(V x) {
  SKORT_UNROLL
  for (unsigned i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = __builtin_sqrt(x[i]);
  return x;
}
#endif

// Calls `function` with `n`, from 1 to kMost, as a compile-time constant.
template <int kMost, class Function>
SKORT_INLINE inline void with_constant(Int n, Function function) {
  if constexpr (kMost > 1) {
    if (n < kMost) return with_constant<kMost - 1>(n, function);
  }
  function(std::integral_constant<int, kMost>{});
}

// A loop over a row of up to this many vectors is written out for that number.
constexpr int kShortRow = 4;

// The size of the first of the fewest equal blocks, of up to `most`, that cover `n`.
inline Int even_block(Int n, Int most) {
  return n <= most ? n : n >= 2 * most ? most : (n + 1) / 2;
}

template <class T>
struct Matrix {
  Matrix(const Call& call, Int number)
      : data(reinterpret_cast<T*>(call.buffers[number].data)),
        rows(call.size(call.buffers[number].rows)),
        columns(call.buffers[number].columns),
        stride(call.buffers[number].stride) {}

  T* operator[](Int row) const { return data + row * stride; }
  const T* end() const { return (*this)[rows]; }

  T* data;
  Int rows, columns, stride;
};

}  // namespace
}  // namespace skort
