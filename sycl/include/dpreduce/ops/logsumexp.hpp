// logsumexp in one pass: a sum of exponentials, kept relative to a level near the largest value.
#pragma once

#include <dpreduce/elementary.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T>
struct LogSumExp {
  using Value = T;

  template <class V>
  struct State {
    V level;               // always finite, so that no difference is inf - inf
    Compensated<V> total;  // of e^(value - level); infinities and NaN show here

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.level...);
      Compensated<V>::fields(f, states.total...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {splat<V>(-kLargest), Compensated<V>()};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    const V peak = pairwise(values, [](V a, V b) DPREDUCE_LAMBDA { return a > b ? a : b; });
    raise(state, kLargest < peak ? splat<V>(kLargest) : peak);
    const auto term = [&](int j)
                          DPREDUCE_LAMBDA { return exponential_term(values[j] - state.level); };
    state.total.add(pairwise<N>(term, Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    raise(state, other.level);
    state.total.add(other.total.total() * exponential_term(other.level - state.level));
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling&) {
    return state.level + logarithm(state.total.total());
  }

 private:
  static constexpr T kLargest = std::numeric_limits<T>::max();

  // Only in steps above 1: following slowly rising values would round the total at every batch.
  template <class V>
  static DPREDUCE_INLINE void raise(State<V>& state, V peak) {
    const V level = peak - state.level > 1 ? peak : state.level;
    const V factor = exponential_term(state.level - level);
    state = {level, {state.total.high * factor, state.total.low * factor}};
  }
};

}  // namespace dpreduce
