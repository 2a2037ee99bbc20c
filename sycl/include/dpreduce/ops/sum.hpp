// sum and mean.
//
// A sum of a plain complex array runs these real kernels too, with each part as a result.
#pragma once

#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T, class Narrow>
struct SumDigest {
  using Value = Narrow;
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

  template <class V, class At>
  static DPREDUCE_INLINE auto expand(const State<Bits<V>>& digest, int, At) {
    if constexpr (std::is_integral_v<T>) {
      return Single<V>{bit_cast<V>(digest.value)};
    } else {
      return Compensated<V>{small_integer<V>(digest.value), V{}};
    }
  }
};

// Floats: each batch is added pairwise, and the batches with compensation.
template <class T>
struct Sum {
  static_assert(std::is_floating_point_v<T>, "integers of either sign are summed as u64");
  using Value = T;
  static constexpr bool kTakesInitial = true;
  template <class V>
  using State = Compensated<V>;
  template <class Narrow>
  using Digest = SumDigest<T, Narrow>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    state.add(pairwise(values, Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state.add(other);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling& scaling) {
    if (scaling.divide) return state.total() / scaling.divisor<T>();
    return state.total();
  }

  // The first addition returns what it added to, so its rounding error can follow in a second.
  template <class Atomics>
  static DPREDUCE_INLINE void publish(Cell* cell, const State<T>& state) {
    const T before = Atomics::add(reinterpret_cast<T*>(&cell->words[0]), state.high);
    const T error = state.low + rounding_error(before, state.high, before + state.high);
    if (error != 0) Atomics::add(reinterpret_cast<T*>(&cell->words[1]), error);
  }

  static DPREDUCE_INLINE State<T> collect(const Cell& cell) {
    using Word = Unsigned<sizeof(T)>;
    return {bit_cast<T>(static_cast<Word>(cell.words[0])),
            bit_cast<T>(static_cast<Word>(cell.words[1]))};
  }
};

// Integers, modulo 2^64: the low bits are the result for every sign and width.
template <>
struct Sum<u64> {
  using Value = u64;
  static constexpr bool kTakesInitial = true;
  template <class V>
  using State = Single<V>;
  template <class Narrow>
  using Digest = SumDigest<u64, Narrow>;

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

  template <class Atomics>
  static DPREDUCE_INLINE void publish(Cell* cell, const State<u64>& state) {
    Atomics::add(&cell->words[0], state.value);
  }

  static DPREDUCE_INLINE State<u64> collect(const Cell& cell) { return {cell.words[0]}; }
};

}  // namespace dpreduce
