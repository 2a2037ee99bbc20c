// ptp: the largest value less the smallest.
#pragma once

#include <dpreduce/ops/extreme.hpp>

namespace dpreduce {

template <class T>
struct Range {
  using Value = T;

  template <class V>
  struct State {
    Single<V> high, low;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.high.value...);
      f(states.low.value...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {identity_of<Max<T>, V>(), identity_of<Low, V>()};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At at) {
    Max<T>::absorb(state.high, values, at);
    Low::absorb(state.low, values, at);
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    Max<T>::merge(state.high, other.high);
    Low::merge(state.low, other.low);
  }

  template <class V>
  static DPREDUCE_INLINE auto finish(const State<V>& state, const Scaling&) {
    if constexpr (std::is_integral_v<T>) {
      using Word = Vec<std::make_unsigned_t<T>, kLanes<V>>;
      return static_cast<Word>(convert<Word>(state.high.value) - convert<Word>(state.low.value));
    } else {
      return state.high.value - state.low.value;
    }
  }

 private:
  // One NaN is enough to make the difference NaN, so this end need not look for it.
  struct Least : Order<false> {
    template <class V>
    DPREDUCE_INLINE V operator()(V a, V b) const {
      return lesser(a, b);
    }
  };
  using Low = Extreme<T, Least>;
};

}  // namespace dpreduce
