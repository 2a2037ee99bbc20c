// prod of floats.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

// Floats keep the exponent apart. A parallel product multiplies in another order than the user
// wrote, and could otherwise overflow, or meet 0 * inf, where the true product is ordinary.
template <class T>
struct Prod {
  static_assert(std::is_floating_point_v<T>);
  using Value = T;
  static constexpr bool kTakesInitial = true;

  template <class V>
  struct State {
    V mantissa;  // 1 <= |mantissa| < 2, or zero, infinite or NaN
    Counter<V> exponent;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.mantissa...);
      f(states.exponent...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {splat<V>(1), Counter<V>{}};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    Bits<V> exponent{};
    const auto mantissa = [&](int j) DPREDUCE_LAMBDA {
      const auto subnormal = (bit_cast<Bits<V>>(values[j]) & F::kExponentField) == 0;
      exponent -= subnormal ? splat<Bits<V>>(64) : Bits<V>{};
      return strip_exponent(subnormal ? values[j] * T(0x1p64f) : values[j], exponent);
    };
    // In order, so that a short product rounds as the plain loop does.
    V product = state.mantissa;
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) product *= mantissa(j);
    state.mantissa = strip_exponent(product, exponent);
    state.exponent += exponent;
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    Bits<V> carry{};
    state.mantissa = strip_exponent(state.mantissa * other.mantissa, carry);
    state.exponent += other.exponent + carry;
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling&) {
    return times_power_of_two(state.mantissa, state.exponent);
  }

 private:
  using F = FloatBits<T>;

  // For zero, inf and NaN the exponent is junk, and no scaling can change those.
  template <class V>
  static DPREDUCE_INLINE V strip_exponent(V x, Bits<V>& exponent) {
    using Word = Vec<Unsigned<sizeof(T)>, kLanes<V>>;
    const auto bits = bit_cast<Bits<V>>(x);
    const Bits<V> field = bits & F::kExponentField;
    exponent += convert<Bits<V>>(convert<Word>(field) >> F::kFraction) - F::kBias;
    const V stripped = bit_cast<V>((bits ^ field) | (F::kBias << F::kFraction));
    return ((field == 0) | (field == F::kExponentField)) ? x : stripped;
  }
};

}  // namespace dpreduce
