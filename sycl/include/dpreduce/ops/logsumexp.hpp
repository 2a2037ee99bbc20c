// logsumexp in one pass: a sum of exponentials, kept relative to a level near the largest value.
// The value at that level adds exactly 1, apart from the others, so a result near 0 keeps its
// digits.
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
    // Knockout rounds find the largest value, and leave the others in the places from 1 on.
    V ranked[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) ranked[j] = values[j];
    const V peak = knock_out<0, N>(ranked), top = kLargest < peak ? splat<V>(kLargest) : peak;
    const auto raised = rises(state.level, top);
    const V level = raised ? top : state.level;
    V added = exponential_term((raised ? state.level : peak) - level);
    added *= raised ? state.total.total() : splat<V>(1);
    if constexpr (N > 1) {
      const auto term = [&](int j) DPREDUCE_LAMBDA { return exponential_term(ranked[j] - level); };
      added += pairwise<N - 1, 1>(term, Plus{});
    }
    // The peak's own term is infinite if the peak is.
    state = {level, {raised ? 1 + (peak - top) : state.total.high, raised ? V{} : state.total.low}};
    state.total.add(added);
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    const auto raised = rises(state.level, other.level);
    const V gap = other.level - state.level;
    const V added = (raised ? state.total.total() : other.total.total()) *
                    exponential_term(raised ? -gap : gap);
    state = {
        raised ? other.level : state.level,
        {raised ? other.total.high : state.total.high, raised ? other.total.low : state.total.low}};
    state.total.add(added);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling&) {
    return state.level + logarithm_of_sum(state.total.high, state.total.low);
  }

  // For a `low` below the last digit of `high`.
  template <class V>
  static DPREDUCE_INLINE V logarithm_of_sum(V high, V low) {
    return logarithm(high) + finite_or_zero(low / high);
  }

 private:
  static constexpr T kLargest = std::numeric_limits<T>::max();

  // Only in steps above 1: following slowly rising values would round the total at every batch.
  template <class V>
  static DPREDUCE_INLINE auto rises(V level, V peak) {
    return peak - level > 1;
  }

  // Returns the winner, whose place is then stale. A NaN may win or lose, but is never lost.
  template <int First, int Count, class V, int N>
  static DPREDUCE_INLINE V knock_out(V (&values)[N]) {
    if constexpr (Count == 1) {
      return values[First];
    } else {
      const V a = knock_out<First, Count / 2>(values);
      const V b = knock_out<First + Count / 2, Count - Count / 2>(values);
      values[First + Count / 2] = b < a ? b : a;
      return a > b ? a : b;
    }
  }
};

}  // namespace dpreduce
