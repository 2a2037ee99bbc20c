// argmax and argmin. The first NaN wins, then the first of equal values.
#pragma once

#include <dpreduce/ops/contract.hpp>
#include <dpreduce/ops/order.hpp>

namespace dpreduce {

template <class T, class Best>
struct ArgExtreme {
  static_assert(sizeof(T) >= 4, "a vector lane must be able to count to kMaxPiece");
  using Value = T;
  static constexpr bool kAbsorbsNarrow = std::is_integral_v<T>;

  template <class V>
  using State = Placed<V>;

  // With the last possible index, the identity loses its tie with a real element.
  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {splat<V>(Best::template worst<T>()),
            splat<Counter<V>>(std::numeric_limits<Lane<Counter<V>>>::max())};
  }

  // A knockout on small slot numbers; only the winner's full index is worked out.
  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At at) {
    using Slot = std::conditional_t<kLanes<V> == 1, i32, Bits<V>>;
    struct Entry {
      V value;
      Slot slot;
    };
    const Entry winner = pairwise<N>(
        [&](int j) DPREDUCE_LAMBDA { return Entry{values[j], splat<Slot>(j)}; },
        [](const Entry& early, const Entry& late) DPREDUCE_LAMBDA {
          const auto upset = Best::beats(late.value, early.value);
          return Entry{upset ? late.value : early.value, upset ? late.slot : early.slot};
        });
    merge(state, State<V>{winner.value, at(winner.slot)});
  }

  // Such values leave room for their slots in one key, so each match is a single instruction.
  template <int N, class At>
  static DPREDUCE_INLINE void absorb_narrow(State<T>& state, const T (&values)[N], At at) {
    static_assert(!(N & (N - 1)));
    constexpr T kFlip = Best::kLargest ? N - 1 : 0;
    // A known factor would become shifts and masks, which take more instructions on NVIDIA GPUs.
    const T slots = target::opaque(N);
    const T key =
        pairwise<N>([&](int j) DPREDUCE_LAMBDA { return values[j] * slots + (j ^ kFlip); }, Best{});
    merge(state, State<T>{key >> __builtin_ctz(N), at((key & (N - 1)) ^ kFlip)});
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    const auto wins_tie = (other.index < state.index) & !Best::beats(state.value, other.value);
    const auto take = Best::beats(other.value, state.value) | wins_tie;
    state.value = take ? other.value : state.value;
    state.index = take ? other.index : state.index;
  }

  template <class V>
  static DPREDUCE_INLINE Counter<V> finish(const State<V>& state, const Scaling&) {
    return state.index;
  }

  static DPREDUCE_INLINE void relocate(State<T>& state, i64 origin, i64 step) {
    state.index = origin + state.index * step;
  }

  // One key holds a value, and below it its row, counted so that the first of equals is the best.
  template <class Narrow>
  struct Digest {
    using Value = Narrow;
    static constexpr Narrow kRows = kDigestRows, kFlip = Best::kLargest ? kRows - 1 : 0;
    template <class V>
    using State = Single<V>;

    template <class V>
    static DPREDUCE_INLINE State<V> identity() {
      return {splat<V>(Best::template worst<Narrow>())};
    }

    template <class V, int N, class At>
    static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At at) {
      const V first = at(V{});
      const auto key = [&](int j) DPREDUCE_LAMBDA {
        const V later = at(splat<V>(j)) - first;
        return values[j] * kRows + (Best::kLargest ? -later : later);
      };
      state.value = Best{}(state.value, pairwise<N>(key, Best{}) + (first ^ kFlip));
    }

    template <class V, class At>
    static DPREDUCE_INLINE Placed<V> expand(const State<Bits<V>>& digest, int, At at) {
      return {digest.value >> kDigestRowsLog2, at((digest.value & (kRows - 1)) ^ kFlip)};
    }
  };
};

template <class T>
using ArgMax = ArgExtreme<T, Order<true>>;
template <class T>
using ArgMin = ArgExtreme<T, Order<false>>;

}  // namespace dpreduce
