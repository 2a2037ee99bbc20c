// The epilogue's activations. Each keeps NaN, and gives its limit at an infinity.
#pragma once

#include <dpreduce/elementary.hpp>

namespace dpreduce::gemm {

enum class Activation : u32 { kNone, kRelu, kGelu, kSigmoid, kTanh, kSilu };

// |x|, cut off where every activation has reached its limit.
template <class V>
DPREDUCE_INLINE V bounded_magnitude(V x) {
  const V magnitude = x < 0 ? -x : x;
  return 1000 < magnitude ? splat<V>(1000) : magnitude;
}

template <class V>
DPREDUCE_INLINE V relu(V x) {
  return 0 > x ? V{} : x;
}

// The exact form, x times the normal distribution function.
template <class V>
DPREDUCE_INLINE V gelu(V x) {
  const V a = bounded_magnitude(x), loss = a * normal_tail(a);
  return x < 0 ? -loss : x - loss;
}

template <class V>
DPREDUCE_INLINE V sigmoid(V x) {
  const V small = exponential(x < 0 ? x : -x);
  return (x < 0 ? small : splat<V>(1)) / (small + 1);
}

template <class V>
DPREDUCE_INLINE V tanh(V x) {
  const V below_one = exponential_minus_one(-2 * bounded_magnitude(x));
  return (x < 0 ? below_one : 0 - below_one) / (below_one + 2);
}

template <class V>
DPREDUCE_INLINE V silu(V x) {
  return (-1000 > x ? splat<V>(-1000) : x) * sigmoid(x);
}

// Calls apply(function), so that the choice is made outside the caller's loop.
template <class V, class Apply>
DPREDUCE_INLINE void with_activation(Activation activation, Apply apply) {
  switch (activation) {
    case Activation::kNone:
      return;
    case Activation::kRelu:
      return apply([](V x) DPREDUCE_LAMBDA { return relu(x); });
    case Activation::kGelu:
      return apply([](V x) DPREDUCE_LAMBDA { return gelu(x); });
    case Activation::kSigmoid:
      return apply([](V x) DPREDUCE_LAMBDA { return sigmoid(x); });
    case Activation::kTanh:
      return apply([](V x) DPREDUCE_LAMBDA { return gemm::tanh(x); });
    case Activation::kSilu:
      return apply([](V x) DPREDUCE_LAMBDA { return silu(x); });
  }
}

}  // namespace dpreduce::gemm
