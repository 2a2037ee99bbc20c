// nansum, nanmean, nanvar and nanstd of plain floats, which then need no general kernel.
#pragma once

#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

// Feeds an operator of Weighted samples, with no weight for NaN.
template <class Op>
struct SkippingNan : Op {
  template <class V>
  using Sample = V;

  template <class State, class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State& state, const V (&values)[N], At at) {
    Weighted<V> samples[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      const auto number = values[j] == values[j];
      samples[j] = {number ? values[j] : V{}, number ? splat<V>(1) : V{}};
    }
    Op::absorb(state, samples, at);
  }
};

template <class T>
using NanMean = SkippingNan<Average<T>>;
template <class T>
using NanVariance = SkippingNan<MaskedVariance<T>>;

}  // namespace dpreduce
