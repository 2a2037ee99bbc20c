// Sums of floats in doubles. On a CPU that is as accurate as compensation, at a fifth of the steps,
// which counts where each element goes to a state of its own.
#pragma once

#include <dpreduce/ops/average.hpp>

namespace dpreduce {

template <class T>
struct WideSum {
  using Value = T;
  static constexpr bool kTakesInitial = true;
  template <class V>
  using State = Single<V>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    state.value += pairwise(values, Plus{});
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state.value += other.value;
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling&) {
    return state.value;
  }
};

template <class T>
struct WideAverage {
  using Value = T;
  template <class V>
  using Sample = Weighted<V>;

  template <class V>
  struct State {
    V sum, weight;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.sum...);
      f(states.weight...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<V> (&samples)[N], At) {
    state.sum += pairwise<N>([&](int j) DPREDUCE_LAMBDA { return samples[j].value; }, Plus{});
    state.weight += pairwise<N>([&](int j) DPREDUCE_LAMBDA { return samples[j].weight; }, Plus{});
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state = {state.sum + other.sum, state.weight + other.weight};
  }

  template <class V>
  static DPREDUCE_INLINE Weighted<V> finish(const State<V>& state, const Scaling& scaling) {
    const StateOf<Average<T>, V> exact{{{state.sum, V{}}, {state.weight, V{}}}};
    return Average<T>::finish(exact, scaling);
  }
};

}  // namespace dpreduce
