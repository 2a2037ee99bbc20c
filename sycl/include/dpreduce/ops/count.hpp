// count_nonzero.
#pragma once

#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T>
struct Count {
  static_assert(sizeof(T) >= 4, "a vector lane must be able to count to kMaxPiece");
  using Value = T;
  template <class V>
  using State = Single<Counter<V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    const auto found = [&](int j) DPREDUCE_LAMBDA { return convert<Bits<V>>(values[j] != 0); };
    // True is 1 in a scalar, and -1 in a vector's lane.
    state.value += kLanes<V> == 1 ? pairwise<N>(found, Plus{}) : -pairwise<N>(found, Plus{});
  }

  template <class C>
  static DPREDUCE_INLINE void merge(Single<C>& state, const Single<C>& other) {
    state.value += other.value;
  }

  template <class C>
  static DPREDUCE_INLINE C finish(const Single<C>& state, const Scaling&) {
    return state.value;
  }

  template <class Atomics>
  static DPREDUCE_INLINE void publish(Cell* cell, const State<T>& state) {
    Atomics::add(&cell->words[0], static_cast<u64>(state.value));
  }

  static DPREDUCE_INLINE State<T> collect(const Cell& cell) {
    return {static_cast<i64>(cell.words[0])};
  }
};

}  // namespace dpreduce
