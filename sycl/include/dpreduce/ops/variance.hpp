// var and std in one pass: two-pass arithmetic inside a batch, Chan's update between batches.
#pragma once

#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/target/math.hpp>

namespace dpreduce {

// T is float or double, or a 64-bit integer, whose variance is a double.
template <class T>
struct Variance {
  using Value = T;
  using Float = std::conditional_t<std::is_integral_v<T>, double, T>;
  template <class V>
  using Real = Vec<Float, kLanes<V>>;

  template <class V>
  struct State {
    i64 count;                     // the same in every lane
    Compensated<Real<V>> mean;     // two parts, so that a large offset leaves digits for the spread
    Compensated<Real<V>> squares;  // the sum of squared deviations from the mean

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.count...);
      Compensated<Real<V>>::fields(f, states.mean...);
      Compensated<Real<V>>::fields(f, states.squares...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    const auto offset = [&](int j) DPREDUCE_LAMBDA { return difference(values[j], values[0]); };
    const Real<V> shift = pairwise<N>(offset, Plus{}) * (Float(1) / N);
    const auto square = [&](int j) DPREDUCE_LAMBDA {
      const Real<V> deviation = offset(j) - shift;
      return deviation * deviation;
    };
    include(state, N, sum_of(values[0], shift), pairwise<N>(square, Plus{}));
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    if (other.count) include(state, other.count, other.mean, other.squares.total());
  }

  template <class V>
  static DPREDUCE_INLINE Real<V> finish(const State<V>& state, const Scaling& scaling) {
    Real<V> result = state.squares.total() / scaling.divisor<Float>();
    if (!scaling.root) return result;
    if constexpr (kLanes<V> == 1) {
      return target::sqrt(result);
    } else {
      DPREDUCE_UNROLL
      for (int lane = 0; lane < kLanes<V>; ++lane) result[lane] = target::sqrt(Float(result[lane]));
      return result;
    }
  }

 private:
  // Integers are subtracted before they are rounded: timestamps in nanoseconds exceed 2^53.
  template <class V>
  static DPREDUCE_INLINE Real<V> difference(V a, V b) {
    if constexpr (std::is_integral_v<T>) {
      const Compensated<Real<V>> x = halves(a), y = halves(b);
      return (x.high - y.high) + (x.low - y.low);
    } else {
      return a - b;
    }
  }

  template <class V>
  static DPREDUCE_INLINE Compensated<Real<V>> sum_of(V pivot, Real<V> shift) {
    if constexpr (std::is_integral_v<T>) {
      const auto [high, low] = halves(pivot);
      const Real<V> rounded = high + low;
      return {rounded, (low - (rounded - high)) + shift};
    } else {
      return {pivot, shift};
    }
  }

  // An integer as two exact doubles, made by putting each half in the mantissa of a power of two.
  template <class V>
  static DPREDUCE_INLINE Compensated<Real<V>> halves(V value) {
    using Word = Vec<u64, kLanes<V>>;
    constexpr u64 kBias = std::is_signed_v<T> ? u64{1} << 63 : 0;
    const Word biased = bit_cast<Word>(value) ^ kBias;
    return {bit_cast<Real<V>>(biased >> 32 | u64{1023 + 84} << 52) - (0x1p84 + kBias),
            bit_cast<Real<V>>((biased & 0xffffffff) | u64{1023 + 52} << 52) - 0x1p52};
  }

  template <class V>
  static DPREDUCE_INLINE void include(State<V>& state, i64 count, Compensated<Real<V>> mean,
                                      Real<V> squares) {
    if (state.count == 0) {
      state = {count, mean, {squares, Real<V>{}}};
      return;
    }
    const Real<V> gap = (mean.high - state.mean.high) + (mean.low - state.mean.low);
    const Real<V> step =
        gap * (static_cast<Float>(count) / static_cast<Float>(state.count + count));
    state.squares.add(squares + step * gap * static_cast<Float>(state.count));
    state.mean.add(step);
    state.count += count;
  }
};

}  // namespace dpreduce
