// Operators made of operators. A tuple's states travel as one, so its members share each load,
// each round of shuffles, the local memory and the barrier.
#pragma once

#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class First, class Rest>
struct Pair {
  First first;
  Rest rest;

  template <class F, class... States>
  static DPREDUCE_INLINE void fields(F f, States&... states) {
    First::fields(f, states.first...);
    Rest::fields(f, states.rest...);
  }
};

// Every member absorbs the same samples. Derive from it to say what becomes of their states.
template <class First, class... Others>
struct Tuple {
  using Rest = Tuple<Others...>;
  using Value = typename First::Value;
  template <class V>
  using Sample = SampleOf<First, V>;
  template <class V>
  using State = Pair<StateOf<First, V>, StateOf<Rest, V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {identity_of<First, V>(), identity_of<Rest, V>()};
  }

  template <class S, class X, int N, class At>
  static DPREDUCE_INLINE void absorb(S& state, const X (&samples)[N], At at) {
    First::absorb(state.first, samples, at);
    Rest::absorb(state.rest, samples, at);
  }

  template <class S>
  static DPREDUCE_INLINE void merge(S& state, const S& other) {
    First::merge(state.first, other.first);
    Rest::merge(state.rest, other.rest);
  }

  // The state of member I.
  template <int I, class S>
  static DPREDUCE_INLINE const auto& member(const S& state) {
    if constexpr (I == 0) {
      return state.first;
    } else if constexpr (sizeof...(Others) == 1) {
      return state.rest;
    } else {
      return Rest::template member<I - 1>(state.rest);
    }
  }
};

template <class Only>
struct Tuple<Only> : Only {};

// An operator behind a change of samples. Map names the `Value` and `Sample<V>` that it takes, and
// Map::apply turns one into a sample of Op.
template <class Map, class Op>
struct Mapped : Op {
  using Value = typename Map::Value;
  template <class V>
  using Sample = typename Map::template Sample<V>;
  template <class V>
  using Inner = Vec<typename Op::Value, kLanes<V>>;
  template <class V>
  using State = StateOf<Op, Inner<V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return identity_of<Op, Inner<V>>();
  }

  template <class S, class X, int N, class At>
  static DPREDUCE_INLINE void absorb(S& state, const X (&samples)[N], At at) {
    SampleOf<Op, Inner<Part<X>>> mapped[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) mapped[j] = Map::apply(samples[j]);
    Op::absorb(state, mapped, at);
  }
};

}  // namespace dpreduce
