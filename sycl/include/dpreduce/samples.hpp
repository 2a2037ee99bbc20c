// Values of several parts, which an operator may absorb or finish with in place of plain ones.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

template <class V>
struct Complex {
  V re, im;
};

// A value times its weight, and that weight. An element that is left out has zero for both.
template <class X>
struct Weighted {
  X value, weight;
};

template <class X>
struct PartsOf {
  using Part = X;
  static constexpr bool kComplex = false, kWeighted = false;
};
template <class V>
struct PartsOf<Complex<V>> : PartsOf<V> {
  static constexpr bool kComplex = true;
};
template <class X>
struct PartsOf<Weighted<X>> : PartsOf<X> {
  static constexpr bool kWeighted = true;
};

template <class X>
using Part = typename PartsOf<X>::Part;
template <class X>
constexpr int kParts = sizeof(X) / sizeof(Part<X>);

// Calls f(part, number) on each scalar or vector in x, in the order of their declaration.
template <class X, class F>
DPREDUCE_INLINE void each_part(X& x, F f, int first = 0) {
  using Parts = PartsOf<std::remove_const_t<X>>;
  if constexpr (Parts::kWeighted) {
    each_part(x.value, f);
    each_part(x.weight, f, Parts::kComplex ? 2 : 1);
  } else if constexpr (Parts::kComplex) {
    f(x.re, first);
    f(x.im, first + 1);
  } else {
    f(x, first);
  }
}

// As much of a complex number as X holds.
template <class X, class V>
DPREDUCE_INLINE X narrowed(const Complex<V>& z) {
  if constexpr (PartsOf<X>::kComplex) {
    return z;
  } else {
    return z.re;
  }
}

template <class Sample, class V>
DPREDUCE_INLINE Sample sample_of(const Complex<V>& value, const Complex<V>& weight) {
  if constexpr (PartsOf<Sample>::kWeighted) {
    using X = decltype(Sample::value);
    return Sample{narrowed<X>(value), narrowed<X>(weight)};
  } else {
    return narrowed<Sample>(value);
  }
}

template <class V>
DPREDUCE_INLINE Complex<V> operator*(const Complex<V>& a, const Complex<V>& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

}  // namespace dpreduce
