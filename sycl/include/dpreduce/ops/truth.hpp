// any and all: a search for a non-zero element, or for a zero one.
#pragma once

#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T, bool SeekZero>
struct Truth {
  using Value = T;
  static constexpr bool kTakesInitial = sizeof(T) >= 4;  // narrow kernels have no register for it
  // The lowest bit says that a match was found, for a scalar's true and a vector's -1 alike.
  template <class V>
  using State = Single<Bits<V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      state.value |= convert<Bits<V>>(SeekZero ? values[j] == 0 : values[j] != 0);
    }
  }

  template <class B>
  static DPREDUCE_INLINE void merge(Single<B>& state, const Single<B>& other) {
    state.value |= other.value;
  }

  template <class B>
  static DPREDUCE_INLINE B finish(const Single<B>& state, const Scaling&) {
    return (SeekZero ? ~state.value : state.value) & 1;
  }

  template <class Atomics>
  static DPREDUCE_INLINE void publish(Cell* cell, const State<T>& state) {
    if (state.value) Atomics::max(&cell->words[0], 1);
  }

  static DPREDUCE_INLINE State<T> collect(const Cell& cell) {
    return {static_cast<Bits<T>>(cell.words[0])};
  }
};

template <class T>
using Any = Truth<T, false>;
template <class T>
using All = Truth<T, true>;

}  // namespace dpreduce
