// var and std in one pass: two-pass arithmetic inside a batch, Chan's update between batches.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

template <class Count, class Real>
struct Moments {
  Count count;
  Compensated<Real> mean;     // two parts, so that a large offset leaves digits for the spread
  Compensated<Real> squares;  // the sum of squared deviations from the mean

  template <class F, class... States>
  static DPREDUCE_INLINE void fields(F f, States&... states) {
    f(states.count...);
    Compensated<Real>::fields(f, states.mean...);
    Compensated<Real>::fields(f, states.squares...);
  }

  // Adds another set's mean and squares. It makes up `share` of both, and this one has `own`.
  template <class Share>
  DPREDUCE_INLINE void pool(Compensated<Real> other_mean, Real other_squares, Share share,
                            Share own) {
    const Real gap = (other_mean.high - mean.high) + (other_mean.low - mean.low);
    const Real step = gap * share;
    squares.add(other_squares + step * gap * own);
    mean.add(step);
  }
};

// T is float or double, or a 64-bit integer, whose variance is a double.
template <class T>
struct Deviations {
  using Value = T;
  using Float = std::conditional_t<std::is_integral_v<T>, double, T>;
  template <class V>
  using Real = Vec<Float, kLanes<V>>;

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

 private:
  // An integer as two exact doubles, made by putting each half in the mantissa of a power of two.
  template <class V>
  static DPREDUCE_INLINE Compensated<Real<V>> halves(V value) {
    using Word = Vec<u64, kLanes<V>>;
    constexpr u64 kBias = std::is_signed_v<T> ? u64{1} << 63 : 0;
    const Word biased = bit_cast<Word>(value) ^ kBias;
    return {bit_cast<Real<V>>(biased >> 32 | u64{1023 + 84} << 52) - (0x1p84 + kBias),
            bit_cast<Real<V>>((biased & 0xffffffff) | u64{1023 + 52} << 52) - 0x1p52};
  }
};

// Of every element, so that all the lanes share one count.
template <class T>
struct Variance : Deviations<T> {
  using Float = typename Deviations<T>::Float;
  template <class V>
  using Real = Vec<Float, kLanes<V>>;
  template <class V>
  using State = Moments<i64, Real<V>>;
  static constexpr bool kSharesCount = true;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const V (&values)[N], At) {
    const auto offset = [&](int j)
                            DPREDUCE_LAMBDA { return Variance::difference(values[j], values[0]); };
    const Real<V> shift = pairwise<N>(offset, Plus{}) * (Float(1) / N);
    const auto square = [&](int j) DPREDUCE_LAMBDA {
      const Real<V> deviation = offset(j) - shift;
      return deviation * deviation;
    };
    include(state, N, Variance::sum_of(values[0], shift), pairwise<N>(square, Plus{}));
  }

  template <class R>
  static DPREDUCE_INLINE void merge(Moments<i64, R>& state, const Moments<i64, R>& other) {
    if (other.count) include(state, other.count, other.mean, other.squares.total());
  }

  template <class R>
  static DPREDUCE_INLINE R finish(const Moments<i64, R>& state, const Scaling& scaling) {
    const R result = state.squares.total() / scaling.divisor<Float>();
    return scaling.root ? square_root(result) : result;
  }

  // Adds so many values, given their mean and their squared deviations from it.
  template <class R>
  static DPREDUCE_INLINE void include(Moments<i64, R>& state, i64 count, Compensated<R> mean,
                                      R squares) {
    if (state.count == 0) {
      state.count = count;
      state.mean = mean;
      state.squares = {squares, R{}};
      return;
    }
    const Float share =
        target::count_as<Float>(count) / target::count_as<Float>(state.count + count);
    state.pool(mean, squares, share, target::count_as<Float>(state.count));
    state.count += count;
  }
};

// Of the elements whose weight is not zero. Scaling's divisor is ddof.
template <class T>
struct MaskedVariance : Deviations<T> {
  using Float = typename Deviations<T>::Float;
  template <class V>
  using Real = Vec<Float, kLanes<V>>;
  template <class V>
  using Sample = Weighted<V>;
  // A float lane counts exactly to kMaxPiece.
  template <class V>
  using State = Moments<std::conditional_t<kLanes<V> == 1, i64, Real<V>>, Real<V>>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<V> (&samples)[N], At) {
    using R = Real<V>;
    const auto if_present = [&](int j, R value)
                                DPREDUCE_LAMBDA { return samples[j].weight != 0 ? value : R{}; };
    V pivot = samples[0].value;
    DPREDUCE_UNROLL
    for (int j = 1; j < N; ++j) pivot = samples[j].weight != 0 ? samples[j].value : pivot;
    const auto offset = [&](int j) DPREDUCE_LAMBDA {
      return if_present(j, MaskedVariance::difference(samples[j].value, pivot));
    };
    const R one = splat<R>(1);
    const R count = pairwise<N>([&](int j) DPREDUCE_LAMBDA { return if_present(j, one); }, Plus{});
    const R shift = pairwise<N>(offset, Plus{}) / greater(count, one);
    const auto square = [&](int j) DPREDUCE_LAMBDA {
      const R deviation = if_present(j, offset(j) - shift);
      return deviation * deviation;
    };
    using Count = decltype(state.count);
    const auto whole = convert<std::conditional_t<kLanes<V> == 1, i32, R>>(count);
    include(state, Count(whole), MaskedVariance::sum_of(pivot, shift), pairwise<N>(square, Plus{}));
  }

  template <class Count, class R>
  static DPREDUCE_INLINE void merge(Moments<Count, R>& state, const Moments<Count, R>& other) {
    include(state, other.count, other.mean, other.squares.total());
  }

  template <class Count, class R>
  static DPREDUCE_INLINE R finish(const Moments<Count, R>& state, const Scaling& scaling) {
    const R result = state.squares.total() /
                     degrees_of_freedom(convert<R>(state.count), scaling.divisor<Float>());
    return scaling.root ? square_root(result) : result;
  }

 private:
  template <class Count, class R>
  static DPREDUCE_INLINE void include(Moments<Count, R>& state, Count count, Compensated<R> mean,
                                      R squares) {
    const R own = convert<R>(state.count), added = convert<R>(count);
    // An empty set takes the other's mean, so that no gap comes from it.
    const auto borrow = [](R size, Compensated<R>& to, const Compensated<R>& from) DPREDUCE_LAMBDA {
      to = {size == 0 ? from.high : to.high, size == 0 ? from.low : to.low};
    };
    borrow(own, state.mean, mean);
    borrow(added, mean, state.mean);
    state.pool(mean, squares, added / greater(own + added, splat<R>(1)), own);
    state.count += count;
  }
};

}  // namespace dpreduce
