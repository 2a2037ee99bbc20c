// max, min, nanmax and nanmin.
#pragma once

#include <dpreduce/ops/contract.hpp>
#include <dpreduce/ops/order.hpp>

namespace dpreduce {

template <class T, class Best>
struct Extreme {
  using Value = T;
  static constexpr bool kTakesInitial = true;
  template <class V>
  using State = Single<V>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {splat<V>(Best::template worst<T>())};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    merge(state, State<V>{pairwise(values, Best{})});
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state.value = Best{}(state.value, other.value);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling&) {
    return state.value;
  }

  // A cell holds an unsigned key that rises as values get better; NaN has the highest or the
  // lowest.
  template <class Atomics>
  static DPREDUCE_INLINE void publish(Cell* cell, const State<T>& state) {
    Key key = bit_cast<Key>(state.value);
    key ^= (kFloat && key & kSign ? kAll : kSign) ^ kDirection;
    if (state.value != state.value) key = Best::kNanWins ? kAll : 0;
    Atomics::max(&cell->words[0], key);
  }

  static DPREDUCE_INLINE State<T> collect(const Cell& cell) {
    const Key key = static_cast<Key>(cell.words[0]) ^ kDirection;
    return {bit_cast<T>(static_cast<Key>(key ^ (kFloat && !(key & kSign) ? kAll : kSign)))};
  }

 private:
  using Key = Unsigned<sizeof(T)>;
  static constexpr bool kFloat = std::is_floating_point_v<T>;
  static constexpr Key kAll = std::numeric_limits<Key>::max();
  static constexpr Key kSign = std::is_signed_v<T> ? kAll / 2 + 1 : 0;
  static constexpr Key kDirection = Best::kLargest ? 0 : kAll;
};

template <class T>
using Max = Extreme<T, Order<true>>;
template <class T>
using Min = Extreme<T, Order<false>>;
template <class T>
using NanMax = Extreme<T, NumbersFirst<true>>;
template <class T>
using NanMin = Extreme<T, NumbersFirst<false>>;

}  // namespace dpreduce
