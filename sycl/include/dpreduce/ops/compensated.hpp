// A running float total that carries its rounding error, so that error does not grow with length.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

// Once a total is infinite its error is meaningless, and would turn the total into NaN.
template <class V>
DPREDUCE_INLINE V finite_or_zero(V error) {
  return error - error == 0 ? error : V{};
}

// Exactly what rounding took from sum = a + b (Knuth's two-sum).
template <class V>
DPREDUCE_INLINE V rounding_error(V a, V b, V sum) {
  const V from_b = sum - a;
  return finite_or_zero((a - (sum - from_b)) + (b - from_b));
}

template <class V>
struct Compensated {
  V high, low;

  template <class F, class... States>
  static DPREDUCE_INLINE void fields(F f, States&... states) {
    f(states.high...);
    f(states.low...);
  }

  // Kahan's step.
  DPREDUCE_INLINE void add(V term) {
    const V corrected = term + low, sum = high + corrected;
    low = finite_or_zero(corrected - (sum - high));
    high = sum;
  }

  DPREDUCE_INLINE void add(const Compensated& other) {
    const V sum = high + other.high, error = rounding_error(high, other.high, sum);
    high = sum;
    add(error + other.low);
  }

  DPREDUCE_INLINE V total() const { return high + low; }
};

}  // namespace dpreduce
