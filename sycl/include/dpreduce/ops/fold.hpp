// For some operators a few samples can stand for each other: absorbing the `combine` of their parts
// is absorbing them all, at the accuracy of a batch. `sample` likewise turns a state back into one,
// and `state` is that of a sample alone, fit only to be finished.
#pragma once

#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/extreme.hpp>
#include <dpreduce/ops/sum.hpp>

namespace dpreduce {

template <class Op>
struct Fold {
  static constexpr bool kExists = false;
};

template <class T>
struct Fold<Sum<T>> {
  static constexpr bool kExists = true;

  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return a + b;
  }

  template <class State>
  static DPREDUCE_INLINE auto sample(const State& state) {
    return Sum<T>::finish(state, Scaling{});
  }

  static DPREDUCE_INLINE StateOf<Sum<T>> state(T sample) {
    StateOf<Sum<T>> state{};
    if constexpr (std::is_integral_v<T>) {
      state.value = sample;
    } else {
      state.high = sample;
    }
    return state;
  }
};

template <class T, class Best>
struct Fold<Extreme<T, Best>> {
  static constexpr bool kExists = true;

  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return Best{}(a, b);
  }

  template <class V>
  static DPREDUCE_INLINE V sample(const Single<V>& state) {
    return state.value;
  }

  static DPREDUCE_INLINE Single<T> state(T sample) { return {sample}; }
};

template <class T>
struct Fold<Average<T>> {
  static constexpr bool kExists = true;

  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return a + b;
  }

  template <class State>
  static DPREDUCE_INLINE auto sample(const State& state) {
    return Average<T>::totals(state);
  }

  static DPREDUCE_INLINE StateOf<Average<T>> state(const Weighted<T>& sample) {
    return {{{sample.value, 0}, {sample.weight, 0}}};
  }
};

// Each part is f(part), or f(part, the other's part).
template <class X, class F, class... Others>
DPREDUCE_INLINE auto by_parts(F f, const X& x, const Others&... others) {
  if constexpr (PartsOf<X>::kWeighted) {
    using Result = decltype(f(x.value, others.value...));
    return Weighted<Result>{f(x.value, others.value...), f(x.weight, others.weight...)};
  } else {
    return f(x, others...);
  }
}

template <class Op>
struct Folding {
  template <class X>
  DPREDUCE_INLINE X operator()(const X& a, const X& b) const {
    return by_parts([](auto x, auto y) DPREDUCE_LAMBDA { return Fold<Op>::combine(x, y); }, a, b);
  }
};

}  // namespace dpreduce
