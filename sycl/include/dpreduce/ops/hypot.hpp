// A 2-norm that overflows or underflows only if its result does.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

// Values are scaled by a power of two, which is exact.
template <class T>
struct Hypot {
  using Value = T;
  enum Variant : u32 { kNanWins, kInfinityWins };

  template <class V>
  struct State {
    V peak;                // the largest magnitude that is not NaN
    Compensated<V> total;  // of squares, in units of the peak's binade

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.peak...);
      Compensated<V>::fields(f, states.total...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    V peak{};
    DPREDUCE_UNROLL
    for (V value : values) peak = greater(peak, magnitude(value));
    const V scale = raise(state, peak);
    const auto square = [&](int j) DPREDUCE_LAMBDA {
      const V scaled = values[j] * scale;
      return scaled * scaled;
    };
    state.total.add(pairwise<N>(square, Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, State<V> other) {
    raise(state, other.peak);
    raise(other, state.peak);
    state.total.add(other.total);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling& scaling) {
    const V norm = square_root(state.total.total()) * Binade<V>::of(state.peak).unit;
    if (scaling.variant == kNanWins) return norm;
    return state.peak == infinity<V>() ? state.peak : norm;
  }

 private:
  // Returns what values must now be multiplied by.
  template <class V>
  static DPREDUCE_INLINE V raise(State<V>& state, V peak) {
    const V unit = Binade<V>::of(state.peak).unit;
    state.peak = greater(state.peak, peak);
    const V scale = Binade<V>::of(state.peak).inverse(), factor = unit * scale;
    state.total = {state.total.high * factor * factor, state.total.low * factor * factor};
    return scale;
  }
};

}  // namespace dpreduce
