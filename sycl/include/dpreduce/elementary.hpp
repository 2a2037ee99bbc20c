// exp, log and the normal distribution's tail, for scalars and vectors of float or double. PTX has
// no math library here and the host none for vectors, so one set serves every target.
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

// e^x - 1 for x <= 0, accurate near zero.
template <class V>
DPREDUCE_INLINE V exponential_minus_one(V x) {
  const auto [scale, excess] = detail::split_exp(x);
  return scale * excess + (scale - 1);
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

// The chance that a standard normal variable exceeds a finite a >= 0. The polynomials are Chebyshev
// fits of (a + 4) e^(a^2 / 2) times that chance, as far as the result is a normal number.
template <class V>
DPREDUCE_INLINE V normal_tail(V a) {
  const V inverse = 1 / (a + 4), u = (a - 4) * inverse;
  V fit;
  if constexpr (sizeof(Lane<V>) == 4) {
    fit = detail::polynomial(u, -1.20184401e-4f, 2.0126173e-4f, 1.57231788e-3f, -3.5261837e-3f,
                             -7.5292507e-3f, 6.04066887e-2f, -1.86522685e-1f, 3.87136684e-1f,
                             -6.07896618e-1f, 7.55285138e-1f);
  } else {
    fit = detail::polynomial(u, -9.6534254202285047e-10, 7.2695454790266895e-11,
                             1.392402399350171e-8, 1.457859334703646e-8, -7.6380820534904503e-8,
                             -1.5426320536771074e-7, 2.6368248576407625e-7, 1.0198048518135173e-6,
                             -6.2513210404786802e-7, -5.9188927317632364e-6, 7.1500559592160987e-7,
                             3.5144181157760973e-5, -1.9078665316613574e-6, -2.3109481831937621e-4,
                             1.3334425401904912e-4, 1.6308184418903596e-3, -3.4796923622425333e-3,
                             -7.540188965593059e-3, 6.0396574890699464e-2, -1.8652185795969416e-1,
                             3.8713740074221888e-1, -6.0789664197189176e-1, 7.5528513041575148e-1);
  }
  return exponential(a * a * Lane<V>(-0.5f)) * fit * inverse;
}

}  // namespace dpreduce
