// ptp: the largest value less the smallest.
#pragma once

#include <dpreduce/ops/extreme.hpp>
#include <dpreduce/ops/tuple.hpp>

namespace dpreduce {

// The largest or smallest value that is not NaN, at one instruction for each.
template <class T, bool Largest>
struct Bound {
  using Value = T;
  template <class V>
  using State = Single<V>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {splat<V>(Order<Largest>::template worst<T>())};
  }

  // The batch has a chain of its own, which need not wait for the one before.
  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    State<V> batch = identity<V>();
    DPREDUCE_UNROLL
    for (V value : values) merge(batch, State<V>{value});
    merge(state, batch);
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state.value = target::better<Largest>(state.value, other.value);
  }
};

// Integers wrap.
template <class V>
DPREDUCE_INLINE V width_of(V low, V high) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    using Word = Vec<std::make_unsigned_t<Lane<V>>, kLanes<V>>;
    return convert<V>(convert<Word>(high) - convert<Word>(low));
  } else {
    return high - low;
  }
}

// One NaN is enough to make the difference NaN, so only one end looks for it.
template <class T>
struct Range : Tuple<Bound<T, false>, Max<T>> {
  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling&) {
    return width_of(state.first.value, state.rest.value);
  }
};

}  // namespace dpreduce
