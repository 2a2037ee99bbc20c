// var and std in one pass: two-pass arithmetic inside a batch, Chan's update between batches.
#pragma once

#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/target/math.hpp>

namespace dpreduce {

template <class T>
struct Variance {
  using Value = T;

  template <class V>
  struct State {
    i64 count;               // the same in every lane
    Compensated<V> mean;     // two parts, so that a large offset leaves digits for the spread
    Compensated<V> squares;  // the sum of squared deviations from the mean

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.count...);
      Compensated<V>::fields(f, states.mean...);
      Compensated<V>::fields(f, states.squares...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    const V pivot = values[0];
    const auto offset = [&](int j) DPREDUCE_LAMBDA { return values[j] - pivot; };
    const V shift = pairwise<N>(offset, Plus{}) * (T(1) / N);
    const auto square = [&](int j) DPREDUCE_LAMBDA {
      const V deviation = offset(j) - shift;
      return deviation * deviation;
    };
    include(state, N, Compensated<V>{pivot, shift}, pairwise<N>(square, Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    if (other.count) include(state, other.count, other.mean, other.squares.total());
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling& scaling) {
    V result = state.squares.total() / scaling.divisor<T>();
    if (!scaling.root) return result;
    if constexpr (kLanes<V> == 1) {
      return target::sqrt(result);
    } else {
      DPREDUCE_UNROLL
      for (int lane = 0; lane < kLanes<V>; ++lane) result[lane] = target::sqrt(T(result[lane]));
      return result;
    }
  }

 private:
  template <class V>
  static DPREDUCE_INLINE void include(State<V>& state, i64 count, Compensated<V> mean, V squares) {
    if (state.count == 0) {
      state = {count, mean, {squares, V{}}};
      return;
    }
    const V gap = (mean.high - state.mean.high) + (mean.low - state.mean.low);
    const V step = gap * (static_cast<T>(count) / static_cast<T>(state.count + count));
    state.squares.add(squares + step * gap * static_cast<T>(state.count));
    state.mean.add(step);
    state.count += count;
  }
};

}  // namespace dpreduce
