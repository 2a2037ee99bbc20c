// prod of complex numbers. Like Prod it keeps the exponent apart, which the two parts share.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T>
struct ComplexProd {
  using Value = T;
  template <class V>
  using Sample = Complex<V>;
  static constexpr bool kTakesInitial = true;

  template <class V>
  struct State {
    Complex<V> mantissa;
    Counter<V> exponent;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.mantissa.re...);
      f(states.mantissa.im...);
      f(states.exponent...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {{splat<V>(1), V{}}, Counter<V>{}};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Complex<V> (&values)[N], At) {
    const auto single = [&](int j) DPREDUCE_LAMBDA { return normalised(values[j], Counter<V>{}); };
    merge(state, pairwise<N>(single, [](State<V> a, const State<V>& b) DPREDUCE_LAMBDA {
            merge(a, b);
            return a;
          }));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state = normalised(state.mantissa * other.mantissa, state.exponent + other.exponent);
  }

  template <class V>
  static DPREDUCE_INLINE Complex<V> finish(const State<V>& state, const Scaling&) {
    return {times_power_of_two(state.mantissa.re, state.exponent),
            times_power_of_two(state.mantissa.im, state.exponent)};
  }

 private:
  template <class V>
  static DPREDUCE_INLINE State<V> normalised(const Complex<V>& z, Counter<V> exponent) {
    const auto binade = Binade<V>::of(greater(magnitude(z.re), magnitude(z.im)));
    return {{z.re * binade.inverse(), z.im * binade.inverse()}, exponent + binade.exponent()};
  }
};

}  // namespace dpreduce
