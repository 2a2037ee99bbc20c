// Sums, averages and variances of complex numbers, part by part.
#pragma once

#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

template <class V>
using WeightedComplex = Weighted<Complex<V>>;

template <class T>
struct ComplexSum : PartSums<T, Complex> {
  static constexpr bool kTakesInitial = true;

  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling& scaling) {
    auto sum = ComplexSum::totals(state);
    if (scaling.divide) sum = {sum.re / scaling.divisor<T>(), sum.im / scaling.divisor<T>()};
    return sum;
  }
};

// Undivided, it is four sums that share a pass.
template <class T>
struct ComplexAverage : PartSums<T, WeightedComplex> {
  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling& scaling) {
    auto sums = ComplexAverage::totals(state);
    if (scaling.divide) sums.value = quotient(sums.value, sums.weight);
    return sums;
  }

 private:
  template <class V>
  static DPREDUCE_INLINE Complex<V> quotient(const Complex<V>& a, const Complex<V>& b) {
    const V scale = Binade<V>::of(greater(magnitude(b.re), magnitude(b.im))).inverse();
    const Complex<V> near_one{b.re * scale, -b.im * scale};
    const Complex<V> turned = Complex<V>{a.re * scale, a.im * scale} * near_one;
    const V square = near_one.re * near_one.re + near_one.im * near_one.im;
    // A real divisor keeps an infinite part out of the other one.
    const auto real = b.im == 0;
    return {real ? a.re / b.re : turned.re / square, real ? a.im / b.re : turned.im / square};
  }
};

// OnePart is the variance of real numbers, and Shape<V> the sample.
template <class OnePart, template <class> class Shape>
struct VarianceOfParts {
  using Value = typename OnePart::Value;
  template <class V>
  using Sample = Shape<V>;

  template <class V>
  struct State {
    StateOf<OnePart, V> re, im;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      StateOf<OnePart, V>::fields(f, states.re...);
      StateOf<OnePart, V>::fields(f, states.im...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Sample<V> (&samples)[N], At at) {
    SampleOf<OnePart, V> re[N], im[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      if constexpr (PartsOf<Shape<V>>::kWeighted) {
        re[j] = {samples[j].value.re, samples[j].weight.re};
        im[j] = {samples[j].value.im, samples[j].weight.re};
      } else {
        re[j] = samples[j].re;
        im[j] = samples[j].im;
      }
    }
    OnePart::absorb(state.re, re, at);
    OnePart::absorb(state.im, im, at);
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    OnePart::merge(state.re, other.re);
    OnePart::merge(state.im, other.im);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(State<V> state, const Scaling& scaling) {
    state.re.squares.add(state.im.squares);
    return OnePart::finish(state.re, scaling);
  }
};

template <class T>
using ComplexVariance = VarianceOfParts<Variance<T>, Complex>;
template <class T>
using MaskedComplexVariance = VarianceOfParts<MaskedVariance<T>, WeightedComplex>;

}  // namespace dpreduce
