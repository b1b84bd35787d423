// exp, log and tanh of a vector, within a few units in the last place. Each reduces its
// argument to a short interval, and sums a Taylor series there.
#pragma once

#include "vector.h"

namespace skort {
namespace {

template <class T>
struct Elementary {
  using V = Vector<T>;
  using Bits = Vector<Word<T>>;

  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr int kMantissa = kSingle ? 23 : 52, kBias = kSingle ? 127 : 1023;
  // Adding this rounds to an integer, and leaves it in the low bits.
  static constexpr T kRounder = T(Word<T>{3} << (kMantissa - 1));
  // log(2) in two parts, of which the first times any exponent is exact.
  static constexpr T kLog2High = T(45426.0 / 65536),
                     kLog2Low = T(1.4286068203094173e-6);
  static constexpr T kInfinity = T(__builtin_inf());

  static V exp(V x) {
    constexpr T kBeyondRange = kSingle ? 110 : 750;
    x = x > kBeyondRange ? splat(kBeyondRange) : x;
    x = x < -kBeyondRange ? splat(-kBeyondRange) : x;
    const V n = rounded(x * T(1.4426950408889634)), half = rounded(n * T(0.5));
    // In two factors, so that the result overflows and underflows where it should.
    return (reduced_expm1(x, n) + 1) * power_of_two(half) * power_of_two(n - half);
  }

  static V tanh(V x) {
    const Bits sign = bits_as<Bits>(x) & bits_as<Word<T>>(T(-0.0));
    V twice = 2 * bits_as<V>(bits_as<Bits>(x) ^ sign);
    twice = twice > 40 ? splat(T(40)) : twice;
    const V n = rounded(twice * T(1.4426950408889634)), scale = power_of_two(n);
    const V expm1 = scale * reduced_expm1(twice, n) + (scale - 1);
    return bits_as<V>(bits_as<Bits>(expm1 / (expm1 + 2)) | sign);
  }

  static V log(V x) {
    // x = m * 2**n, with m between sqrt(1/2) and sqrt(2).
    const Word<T> one = bits_as<Word<T>>(T(1)), low = bits_as<Word<T>>(T(0.70710678));
    const Bits exponent = (bits_as<Bits>(x) + (one - low)) >> kMantissa;
    const V m = bits_as<V>(bits_as<Bits>(x) - (exponent << kMantissa) + one);
    const V n = bits_as<V>(exponent + bits_as<Word<T>>(kRounder)) - (kRounder + kBias);
    // log(m) = 2 atanh(s) = 2s + 2s**3 / 3 + ..., and 2s = f - s * f.
    const V f = m - 1, s = f / (m + 1), square = s * s;
    V series{};
    SKORT_UNROLL
    for (int k = kSingle ? 9 : 21; k > 1; k -= 2)
      series = (series + T(2.0 / k)) * square;
    V result = n * kLog2High + (f + (n * kLog2Low - s * (f - series)));
    result = x < kInfinity ? result : x;
    result = x < 0 ? splat(T(__builtin_nan(""))) : result;
    return x == 0 ? splat(-kInfinity) : result;
  }

 private:
  static V rounded(V x) { return (x + kRounder) - kRounder; }

  static V power_of_two(V n) {
    return bits_as<V>(bits_as<Bits>(n + (kRounder + kBias)) << kMantissa);
  }

  static constexpr double factorial(int k) { return k ? k * factorial(k - 1) : 1; }

  // 1 / k! + r / (k + 1)! + ...
  template <int k>
  SKORT_INLINE static V series_from(V r) {
    constexpr T kCoefficient = T(1 / factorial(k));
    if constexpr (k == (kSingle ? 7 : 13))
      return splat(kCoefficient);
    else
      return series_from<k + 1>(r) * r + kCoefficient;
  }

  // exp(x - n * log(2)) - 1
  SKORT_INLINE static V reduced_expm1(V x, V n) {
    const V r = (x - n * kLog2High) - n * kLog2Low;
    return r + r * r * series_from<2>(r);
  }
};

}  // namespace
}  // namespace skort
