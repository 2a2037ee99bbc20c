// The two directions of max, min, argmax and argmin.
#pragma once

#include <dpreduce/target/math.hpp>
#include <limits>

namespace dpreduce {

template <bool Largest>
struct Order {
  static constexpr bool kLargest = Largest, kNanWins = true;

  // The value that beats no other.
  template <class T>
  static constexpr T worst() {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) return Largest ? -Limits::infinity() : Limits::infinity();
    return Largest ? Limits::lowest() : Limits::max();
  }

  // Strictly better. NaN beats every number, and ties with NaN.
  template <class V>
  static DPREDUCE_INLINE auto beats(V a, V b) {
    if constexpr (std::is_integral_v<Lane<V>>) {
      return Largest ? a > b : a < b;
    } else {
      return (!(Largest ? a <= b : a >= b)) & (b == b);
    }
  }

  template <class V>
  DPREDUCE_INLINE V operator()(V a, V b) const {
    if constexpr (std::is_integral_v<Lane<V>>) {
      return Largest ? (a > b ? a : b) : (a < b ? a : b);
    } else {
      return target::better_or_nan<Largest>(a, b);
    }
  }
};

// The same for floats, except that every number beats NaN.
template <bool Largest>
struct NumbersFirst {
  static constexpr bool kLargest = Largest, kNanWins = false;

  template <class T>
  static constexpr T worst() {
    return std::numeric_limits<T>::quiet_NaN();
  }

  template <class V>
  static DPREDUCE_INLINE auto beats(V a, V b) {
    return (!(Largest ? a <= b : a >= b)) & (a == a);
  }

  template <class V>
  DPREDUCE_INLINE V operator()(V a, V b) const {
    const V best = Largest ? (a > b ? a : b) : (a < b ? a : b);
    return b != b ? a : best;
  }
};

}  // namespace dpreduce
