// Values with a weight, which an operator may absorb or finish with in place of plain ones.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

// A value times its weight, and that weight. An element that is left out has zero for both.
template <class V>
struct Weighted {
  V value, weight;
};

template <class X>
struct PartsOf {
  using Part = X;
  static constexpr bool kWeighted = false;
};
template <class V>
struct PartsOf<Weighted<V>> {
  using Part = V;
  static constexpr bool kWeighted = true;
};

template <class X>
using Part = typename PartsOf<X>::Part;
template <class X>
constexpr int kParts = sizeof(X) / sizeof(Part<X>);

// Calls f(part, number) on each scalar or vector in x, in the order of their declaration.
template <class X, class F>
DPREDUCE_INLINE void each_part(X& x, F f) {
  if constexpr (PartsOf<std::remove_const_t<X>>::kWeighted) {
    f(x.value, 0);
    f(x.weight, 1);
  } else {
    f(x, 0);
  }
}

}  // namespace dpreduce
