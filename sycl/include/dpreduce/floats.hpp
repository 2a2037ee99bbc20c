// Magnitudes, roots and exact scaling by powers of two, for scalars and vectors of floats.
#pragma once

#include <dpreduce/samples.hpp>
#include <dpreduce/target/math.hpp>
#include <limits>

namespace dpreduce {

template <class T>
struct FloatBits {
  static constexpr Bits<T> kFraction = std::numeric_limits<T>::digits - 1;
  static constexpr Bits<T> kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr Bits<T> kExponentField = (2 * kBias + 1) << kFraction;
};

template <class V>
DPREDUCE_INLINE V infinity() {
  return splat<V>(std::numeric_limits<Lane<V>>::infinity());
}

template <class V>
DPREDUCE_INLINE V not_a_number() {
  return splat<V>(std::numeric_limits<Lane<V>>::quiet_NaN());
}

template <class V>
DPREDUCE_INLINE V magnitude(V x) {
  return bit_cast<V>(bit_cast<Bits<V>>(x) & std::numeric_limits<Lane<Bits<V>>>::max());
}

template <class V>
DPREDUCE_INLINE V square_root(V x) {
  if constexpr (kLanes<V> == 1) {
    return target::sqrt(x);
  } else {
    DPREDUCE_UNROLL
    for (int lane = 0; lane < kLanes<V>; ++lane) x[lane] = target::sqrt(Lane<V>(x[lane]));
    return x;
  }
}

// The power of two at or below |x|, kept where both it and its inverse are normal numbers.
template <class V>
struct Binade {
  using F = FloatBits<Lane<V>>;
  V unit;

  static DPREDUCE_INLINE Binade of(V x) {
    constexpr Lane<V> kLeast = std::numeric_limits<Lane<V>>::min();
    const V power = bit_cast<V>(bit_cast<Bits<V>>(x) & F::kExponentField);
    return {lesser(greater(power, splat<V>(kLeast)), splat<V>(1 / kLeast))};
  }
  DPREDUCE_INLINE V inverse() const {
    return bit_cast<V>((2 * F::kBias << F::kFraction) - bit_cast<Bits<V>>(unit));
  }
  DPREDUCE_INLINE Bits<V> exponent() const {
    using Word = Vec<Unsigned<sizeof(Lane<V>)>, kLanes<V>>;
    return bit_cast<Bits<V>>(bit_cast<Word>(unit) >> F::kFraction) - F::kBias;
  }
};

// x * 2^exponent, in two halves that are each a normal number; only the second can round.
template <class V>
DPREDUCE_INLINE V times_power_of_two(V x, Counter<V> exponent) {
  using F = FloatBits<Lane<V>>;
  const auto limit = splat<Counter<V>>(2 * (F::kBias - 1));
  const auto whole = convert<Bits<V>>(greater(-limit, lesser(exponent, limit)));
  const Bits<V> half = whole / 2;
  return x * bit_cast<V>((half + F::kBias) << F::kFraction) *
         bit_cast<V>((whole - half + F::kBias) << F::kFraction);
}

}  // namespace dpreduce
