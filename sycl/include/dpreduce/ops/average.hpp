// A sum beside the sum of its weights: average, and the means of some of the elements.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

// Sums each part of a sample apart, as Sum does. Scaling's divisor is ddof here, which only a count
// of elements can have.
template <class T>
struct Average {
  using Value = T;
  template <class V>
  using Sample = Weighted<V>;
  static constexpr int kCount = kParts<Weighted<T>>;

  template <class V>
  struct State {
    Compensated<V> parts[kCount];

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      DPREDUCE_UNROLL
      for (int k = 0; k < kCount; ++k) Compensated<V>::fields(f, states.parts[k]...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<V> (&samples)[N], At) {
    V parts[kCount][N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      each_part(samples[j], [&](V part, int k) DPREDUCE_LAMBDA { parts[k][j] = part; });
    }
    DPREDUCE_UNROLL
    for (int k = 0; k < kCount; ++k) state.parts[k].add(pairwise(parts[k], Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    DPREDUCE_UNROLL
    for (int k = 0; k < kCount; ++k) state.parts[k].add(other.parts[k]);
  }

  template <class V>
  static DPREDUCE_INLINE Weighted<V> totals(const State<V>& state) {
    Weighted<V> sums;
    each_part(sums, [&](V& part, int k) DPREDUCE_LAMBDA { part = state.parts[k].total(); });
    return sums;
  }

  template <class V>
  static DPREDUCE_INLINE Weighted<V> finish(const State<V>& state, const Scaling& scaling) {
    auto sums = totals(state);
    const T ddof = scaling.divisor<T>();
    if (scaling.divide)
      sums.value /= ddof == 0 ? sums.weight : degrees_of_freedom(sums.weight, ddof);
    if (scaling.root) sums.value = square_root(sums.value);
    return sums;
  }
};

}  // namespace dpreduce
