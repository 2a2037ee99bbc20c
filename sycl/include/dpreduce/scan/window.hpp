// The states of a moving window. The axis is cut into blocks as long as the window, so each window
// is a suffix of one block and a prefix of the next. Nothing is ever subtracted.
#pragma once

#include <dpreduce/ops/fold.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::scan {

template <class Op, class V = typename Op::Value>
struct Window {
  using Count = std::conditional_t<kLanes<V> == 1, Unsigned<sizeof(Lane<V>)>, V>;

  // What the loader gives. An element that does not count is neutral as well.
  struct Element {
    V sample, present;
  };

  struct Kept;

  struct Tally {
    static constexpr bool kInOrder = false;
    StateOf<Op, V> state;
    Count count;

    static DPREDUCE_INLINE Tally of_none() { return {identity_of<Op, V>(), Count{}}; }

    DPREDUCE_INLINE void take(const Element& element) {
      merge(Kept{element.sample, element.present});
    }

    DPREDUCE_INLINE void merge(const Tally& other) {
      Op::merge(state, other.state);
      count += other.count;
    }

    DPREDUCE_INLINE void merge(const Kept& other) {
      const V one[1] = {other.total};
      Op::absorb(state, one, nullptr);
      count += other.count;
    }
  };

  // A suffix, while it waits for its prefix.
  struct Kept {
    V total;
    Count count;

    static DPREDUCE_INLINE Kept of(const Tally& tally) {
      return {Fold<Op>::sample(tally.state), tally.count};
    }
  };

  static DPREDUCE_INLINE V result(Tally prefix, const Kept& suffix, const Work& work,
                                  const Problem& problem) {
    prefix.merge(suffix);
    const auto enough = prefix.count >= splat<Count>(u32(work.min_count));
    return finished(prefix.state, prefix.count, enough, work, problem);
  }

  // Too few elements give NaN.
  template <class Mask>
  static DPREDUCE_INLINE V finished(const StateOf<Op, V>& state, V count, Mask enough,
                                    const Work& work, const Problem& problem) {
    V result = conclude<Op, V>(state, problem);
    if constexpr (std::is_same_v<Op, Sum<Lane<V>>>) {
      if (work.averages) result /= count;
    }
    return enough ? result : not_a_number<V>();
  }
};

}  // namespace dpreduce::scan
