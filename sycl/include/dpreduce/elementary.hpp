// exp and log, for scalars and vectors of float or double. PTX has no math library here and the
// host none for vectors, so one set serves every target.
#pragma once

#include <dpreduce/floats.hpp>

namespace dpreduce {
namespace detail {

template <class T>
struct FloatFormat : FloatBits<T> {
  static constexpr bool kSingle = sizeof(T) == 4;
  // An integer added to this lands in the low bits, and a fraction is rounded away.
  static constexpr T kRounder = T(3) * (Bits<T>{1} << (FloatBits<T>::kFraction - 1));
  // ln 2 in two parts; an exponent times the first is exact.
  static constexpr T kLn2High = kSingle ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  static constexpr T kLn2Low = kSingle ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;
};

constexpr i64 factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// 1 / N! + r / (N + 1)! + ... up to Last!
template <int N, int Last, class V>
DPREDUCE_INLINE V exp_series(V r) {
  constexpr Lane<V> kTerm = Lane<V>(1) / factorial(N);
  if constexpr (N == Last) {
    return splat<V>(kTerm);
  } else {
    return exp_series<N + 1, Last>(r) * r + kTerm;
  }
}

// 1 / N + s / (N + 2) + ... up to Last
template <int N, int Last, class V>
DPREDUCE_INLINE V atanh_series(V s) {
  constexpr Lane<V> kTerm = Lane<V>(1) / N;
  if constexpr (N == Last) {
    return splat<V>(kTerm);
  } else {
    return atanh_series<N + 2, Last>(s) * s + kTerm;
  }
}

// The highest power's coefficient comes first.
template <class V, class... Coefficients>
DPREDUCE_INLINE V polynomial(V x, Lane<V> leading, Coefficients... others) {
  V sum = splat<V>(leading);
  ((sum = sum * x + others), ...);
  return sum;
}

// e^x = scale * (1 + excess)
template <class V>
struct Exponential {
  V scale, excess;
};

// x, clamped to where the scale is exactly zero or infinity, and the nearest n ln 2.
template <class V>
struct Reduced {
  static constexpr Lane<V> kLog2E = 1.4426950408889634;
  V x, n, scale;  // the scale is 2^n
};

// NaN passes through.
template <class V>
DPREDUCE_INLINE Reduced<V> reduce_range(V x) {
  using T = Lane<V>;
  using F = FloatFormat<T>;
  using Word = Vec<Unsigned<sizeof(T)>, kLanes<V>>;
  constexpr T kLowest = -F::kBias * F::kLn2High, kHighest = (F::kBias + 1) * F::kLn2High;
  x = kLowest > x ? splat<V>(kLowest) : x;
  x = kHighest < x ? splat<V>(kHighest) : x;
  const V biased = x * Reduced<V>::kLog2E + (F::kRounder + F::kBias);
  return {x, biased - (F::kRounder + F::kBias),
          bit_cast<V>(bit_cast<Word>(biased) << F::kFraction)};
}

template <class V>
DPREDUCE_INLINE Exponential<V> split_exp(V unclamped) {
  using F = FloatFormat<Lane<V>>;
  const auto [x, n, scale] = reduce_range(unclamped);
  const V r = x - n * F::kLn2High - n * F::kLn2Low;
  return {scale, exp_series<2, F::kSingle ? 7 : 13>(r) * (r * r) + r};
}

}  // namespace detail

// A result below the normal range is zero, and one in the top half of the last binade infinite.
template <class V>
DPREDUCE_INLINE V exponential(V x) {
  const auto [scale, excess] = detail::split_exp(x);
  return scale * (excess + 1);
}

// For terms of a sum whose largest is near 1: the error may grow as the result shrinks.
template <class V>
DPREDUCE_INLINE V exponential_term(V x) {
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
  if constexpr (std::is_same_v<V, float>) return __nvvm_ex2_approx_ftz_f(x * 1.44269504f);
#endif
  if constexpr (sizeof(Lane<V>) == 4) {
    // 2^f, fitted for |f| <= 1/2 to within 1e-7, and exact at zero.
    const auto [clamped, n, scale] = detail::reduce_range(x);
    const V f = clamped * detail::Reduced<V>::kLog2E - n;
    return scale * detail::polynomial(f, 0.00132647273f, 0.00967151279f, 0.0555073374f,
                                      0.240222421f, 0.693146978f, 1.0f);
  } else {
    return exponential(x);
  }
}

// For zero, infinity, NaN and positive normal numbers.
template <class V>
DPREDUCE_INLINE V logarithm(V x) {
  using T = Lane<V>;
  using F = detail::FloatFormat<T>;
  using Word = Vec<Unsigned<sizeof(T)>, kLanes<V>>;
  constexpr T kRootOfTwo = 1.4142135623730951, kInfinity = std::numeric_limits<T>::infinity();
  // x = 2^n m, with m between the roots of a half and of two.
  const Word biased = bit_cast<Word>(x * kRootOfTwo) >> F::kFraction;
  const V m = bit_cast<V>(bit_cast<Word>(x) - ((biased - F::kBias) << F::kFraction));
  const V n =
      bit_cast<V>(bit_cast<Word>(splat<V>(F::kRounder)) + biased) - (F::kRounder + F::kBias);
  const V s = (m - 1) / (m + 1);
  const V of_m = 2 * s * detail::atanh_series<1, F::kSingle ? 9 : 21>(s * s);
  const V finite = n * F::kLn2High + (n * F::kLn2Low + of_m);
  return x == 0 ? splat<V>(-kInfinity) : x < kInfinity ? finite : x;
}

}  // namespace dpreduce
