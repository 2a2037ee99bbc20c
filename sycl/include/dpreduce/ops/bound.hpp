// The extremes that stats keeps beside its moments.
#pragma once

#include <dpreduce/ops/contract.hpp>
#include <dpreduce/ops/order.hpp>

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

}  // namespace dpreduce
