// The extremes of complex numbers, ordered by real and then by imaginary part. A number with NaN in
// either part beats all others. Both ends are tracked, so that one kernel serves max, min and ptp.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce {

template <class T>
struct ComplexEnds {
  using Value = T;
  template <class V>
  using Sample = Weighted<Complex<V>>;
  enum Variant : u32 { kLargest, kSmallest, kRange };

  template <class V>
  struct End {
    V rank;  // 0 for no element, 1 for a number, 2 for NaN
    V re, im;
    Counter<V> index;

    template <class F, class... Ends>
    static DPREDUCE_INLINE void fields(F f, Ends&... ends) {
      f(ends.rank...);
      f(ends.re...);
      f(ends.im...);
      f(ends.index...);
    }
  };

  template <class V>
  struct State {
    End<V> high, low;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      End<V>::fields(f, states.high...);
      End<V>::fields(f, states.low...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Sample<V> (&samples)[N], At at) {
    End<V> ends[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      const auto [re, im] = samples[j].value;
      const V rank = ((re != re) | (im != im)) ? splat<V>(2) : samples[j].weight.re;
      ends[j] = {rank, re, im, at(splat<std::conditional_t<kLanes<V> == 1, i32, Bits<V>>>(j))};
    }
    each_in_turn(ends,
                 [&](const End<V>& end, int) DPREDUCE_LAMBDA { merge(state, State<V>{end, end}); });
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    challenge(state.high, other.high, other.high, state.high);
    challenge(state.low, other.low, state.low, other.low);
  }

  static DPREDUCE_INLINE void relocate(State<T>& state, i64 origin, i64 step) {
    state.high.index = origin + state.high.index * step;
    state.low.index = origin + state.low.index * step;
  }

 private:
  // Between two numbers, the rival takes the title if a > b.
  template <class V>
  static DPREDUCE_INLINE void challenge(End<V>& holder, const End<V>& rival, const End<V>& a,
                                        const End<V>& b) {
    const auto differ = (holder.rank == 1) & ((a.re != b.re) | (a.im != b.im));
    const auto above = (a.re > b.re) | ((a.re == b.re) & (a.im > b.im));
    const auto wins_tie = (differ & above) | ((differ == 0) & (rival.index < holder.index));
    const auto take = (rival.rank > holder.rank) | ((rival.rank == holder.rank) & wins_tie);
    End<V>::fields([&](auto& to, const auto& from) DPREDUCE_LAMBDA { to = take ? from : to; },
                   holder, rival);
  }
};

// NaN where no element counted.
template <class T>
struct ComplexExtreme : ComplexEnds<T> {
  static constexpr bool kTakesInitial = true;

  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling& scaling) {
    using V = decltype(state.high.re);
    const auto part = [&](V high, V low, V otherwise) DPREDUCE_LAMBDA {
      if (scaling.variant == ComplexExtreme::kSmallest) high = low;
      if (scaling.variant == ComplexExtreme::kRange) high -= low;
      return state.high.rank == 0 ? otherwise : high;
    };
    return Complex<V>{part(state.high.re, state.low.re, not_a_number<V>()),
                      part(state.high.im, state.low.im, V{})};
  }
};

// -1 where no element counted.
template <class T>
struct ComplexArgExtreme : ComplexEnds<T> {
  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling& scaling) {
    using Index = decltype(state.high.index);
    const Index index =
        scaling.variant == ComplexArgExtreme::kSmallest ? state.low.index : state.high.index;
    return state.high.rank == 0 ? splat<Index>(-1) : index;
  }
};

}  // namespace dpreduce
