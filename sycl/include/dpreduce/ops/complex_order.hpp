// The extremes of complex numbers, ordered by real and then by imaginary part. A number with NaN in
// either part beats all others. Each is multiplied by its weight: with -1, the largest is the
// smallest negated, so one kernel serves both ends.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class T>
struct ComplexLargest {
  using Value = T;
  template <class V>
  using Sample = Weighted<Complex<V>>;

  template <class V, class Index>
  struct Ranked {
    V rank;  // 0 for no element, 1 for a number, 2 for NaN
    V re, im;
    Index index;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.rank...);
      f(states.re...);
      f(states.im...);
      f(states.index...);
    }
  };
  template <class V>
  using State = Ranked<V, Counter<V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  // A knockout, as for real numbers.
  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Sample<V> (&samples)[N], At at) {
    using Slot = std::conditional_t<kLanes<V> == 1, i32, Bits<V>>;
    using Entry = Ranked<V, Slot>;
    const auto entry = [&](int j) DPREDUCE_LAMBDA {
      const auto [re, im] = samples[j].value;
      const V sign = samples[j].weight.re;
      const V rank = ((re != re) | (im != im)) ? splat<V>(2) : magnitude(sign);
      return Entry{rank, re * sign, im * sign, splat<Slot>(j)};
    };
    const Entry winner = pairwise<N>(entry, [](Entry early, const Entry& late) DPREDUCE_LAMBDA {
      replace_if(beats(late, early), early, late);
      return early;
    });
    merge(state, State<V>{winner.rank, winner.re, winner.im, at(winner.index)});
  }

  template <class S>
  static DPREDUCE_INLINE void merge(S& state, const S& other) {
    const auto wins_tie = (other.index < state.index) & (beats(state, other) == 0);
    replace_if(beats(other, state) | wins_tie, state, other);
  }

  static DPREDUCE_INLINE void relocate(State<T>& state, i64 origin, i64 step) {
    state.index = origin + state.index * step;
  }

 private:
  template <class S>
  static DPREDUCE_INLINE auto beats(const S& a, const S& b) {
    const auto above = (a.re > b.re) | ((a.re == b.re) & (a.im > b.im));
    return (a.rank > b.rank) | ((a.rank * b.rank == 1) & above);
  }

  template <class Mask, class S>
  static DPREDUCE_INLINE void replace_if(Mask take, S& holder, const S& rival) {
    S::fields([&](auto& to, const auto& from) DPREDUCE_LAMBDA { to = take ? from : to; }, holder,
              rival);
  }
};

// NaN where no element counted. Scaling's variant is 1 if the weights were -1.
template <class T>
struct ComplexExtreme : ComplexLargest<T> {
  static constexpr bool kTakesInitial = true;

  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling& scaling) {
    using V = decltype(state.re);
    const T sign = scaling.variant ? -1 : 1;
    return Complex<V>{state.rank == 0 ? not_a_number<V>() : state.re * sign,
                      state.rank == 0 ? V{} : state.im * sign};
  }
};

// -1 where no element counted.
template <class T>
struct ComplexArgExtreme : ComplexLargest<T> {
  template <class State>
  static DPREDUCE_INLINE auto finish(const State& state, const Scaling&) {
    return state.rank == 0 ? splat<decltype(state.index)>(-1) : state.index;
  }
};

// ptp: the largest, plus the largest of the negated.
template <class T>
struct ComplexRange {
  using Value = T;
  using End = ComplexLargest<T>;
  template <class V>
  using Sample = SampleOf<End, V>;

  template <class V>
  struct State {
    StateOf<End, V> high, low;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      StateOf<End, V>::fields(f, states.high...);
      StateOf<End, V>::fields(f, states.low...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<Complex<V>> (&samples)[N],
                                     At at) {
    Sample<V> negated[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) negated[j] = {samples[j].value, {-samples[j].weight.re, V{}}};
    End::absorb(state.high, samples, at);
    End::absorb(state.low, negated, at);
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    End::merge(state.high, other.high);
    End::merge(state.low, other.low);
  }

  template <class V>
  static DPREDUCE_INLINE Complex<V> finish(const State<V>& state, const Scaling&) {
    return {state.high.re + state.low.re, state.high.im + state.low.im};
  }

  static DPREDUCE_INLINE void relocate(State<T>& state, i64 origin, i64 step) {
    End::relocate(state.high, origin, step);
    End::relocate(state.low, origin, step);
  }
};

}  // namespace dpreduce
