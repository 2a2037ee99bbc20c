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
    SampleOf<Op, V> sample;
    V present;
  };

  struct Kept;

  struct Tally {
    StateOf<Op, V> state;
    Count count;

    static DPREDUCE_INLINE Tally of_none() { return {identity_of<Op, V>(), Count{}}; }

    DPREDUCE_INLINE void take(const Element& element, i64 index) {
      if constexpr (kLanes<V> == 1) {
        if (element.present == 0) return;
        count += 1;
      } else {
        count += element.present;
      }
      const SampleOf<Op, V> one[1] = {element.sample};
      Op::absorb(state, one, [=](auto) DPREDUCE_LAMBDA { return index; });
    }

    DPREDUCE_INLINE void merge(const Tally& other) {
      Op::merge(state, other.state);
      count += other.count;
    }

    DPREDUCE_INLINE void merge(const Kept& other) {
      if constexpr (Fold<Op>::kExists) {
        const SampleOf<Op, V> one[1] = {other.total};
        Op::absorb(state, one, [](auto) DPREDUCE_LAMBDA { return 0; });
      } else {
        Op::merge(state, other.total);
      }
      count += other.count;
    }
  };

  // A suffix, while it waits for its prefix.
  struct Kept {
    std::conditional_t<Fold<Op>::kExists, SampleOf<Op, V>, StateOf<Op, V>> total;
    Count count;

    static DPREDUCE_INLINE Kept of(const Tally& tally) {
      if constexpr (Fold<Op>::kExists) {
        return {Fold<Op>::sample(tally.state), tally.count};
      } else {
        return {tally.state, tally.count};
      }
    }
  };

  static DPREDUCE_INLINE ResultOf<Op, V> result(Tally prefix, const Kept& suffix, const Work& work,
                                                const Problem& problem) {
    prefix.merge(suffix);
    const auto enough = prefix.count >= splat<Count>(u32(work.min_count));
    return finished(prefix.state, prefix.count, enough, work, problem);
  }

  // Too few elements give NaN, or -1 for an integer, which a later kernel turns into NaN.
  template <class Number, class Mask>
  static DPREDUCE_INLINE ResultOf<Op, V> finished(const StateOf<Op, V>& state, Number count,
                                                  Mask enough, const Work& work,
                                                  const Problem& problem) {
    auto result = result_of<Op, V>(state, problem);
    each_part(result, [&](auto& part, int) DPREDUCE_LAMBDA {
      using R = std::decay_t<decltype(part)>;
      if constexpr (std::is_integral_v<Lane<R>>) {
        part = enough ? part : splat<R>(-1);
      } else {
        if constexpr (std::is_same_v<Op, Sum<Lane<V>>>) {
          if (work.averages) part /= convert<R>(count);
        }
        part = enough ? part : not_a_number<R>();
      }
    });
    return result;
  }
};

}  // namespace dpreduce::scan
