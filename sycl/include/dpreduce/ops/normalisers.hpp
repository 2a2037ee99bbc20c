// softmax, log_softmax, layer_norm and rms_norm. Each rescales a row by what an operator found in
// it.
//
// A piece of a row that is at hand, in registers or the cache, is swept twice to get that state:
//
//   survey(x, pivot), combine(a, b)    the first sweep; pivot is any one element of the piece
//   level(surveyed, pivot, count)      what the piece's values are then taken relative to
//   keep(x, level)                     such a value, which stands in for x from here on
//   term(kept)                         the second sweep sums these, and the kept values too
//   state(level, terms, kept, count)
//
// Once the pieces' states are merged, each result is (kept - shift) * scale:
//
//   affine(total, level, eps, length)  for values that were kept relative to that level
//   level_of(total)                    a level for values that have to be read again
#pragma once

#include <dpreduce/ops/logsumexp.hpp>
#include <dpreduce/ops/norms.hpp>
#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

template <class V>
struct Affine {
  V shift, scale;

  DPREDUCE_INLINE V operator()(V kept) const { return (kept - shift) * scale; }
};

template <class T, bool Logarithm>
struct Exponentials : LogSumExp<T> {
  static constexpr bool kKeepingIsCostly = !Logarithm, kTakesTerms = false;

  template <class V>
  static DPREDUCE_INLINE V survey(V x, V) {
    return x;
  }
  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return target::better<true>(a, b);
  }
  template <class V>
  static DPREDUCE_INLINE V level(V peak, V, T) {
    const V largest = splat<V>(std::numeric_limits<T>::max());
    return greater(lesser(peak, largest), -largest);
  }
  template <class V>
  static DPREDUCE_INLINE V keep(V x, V level) {
    return Logarithm ? x - level : exponential_term(x - level);
  }
  template <class V>
  static DPREDUCE_INLINE V term(V kept) {
    return Logarithm ? exponential_term(kept) : kept;
  }
  template <class V>
  static DPREDUCE_INLINE StateOf<LogSumExp<T>, V> state(V level, V terms, V, i32) {
    return {level, {terms, V{}}};
  }

  template <class State>
  static DPREDUCE_INLINE auto level_of(const State& total) {
    return total.level;
  }
  template <class State, class V>
  static DPREDUCE_INLINE Affine<V> affine(const State& total, V level, T, T) {
    // An infinite element makes its whole row NaN.
    const V sum = total.total.total(), checked = sum + (sum - sum);
    if constexpr (Logarithm) return {(total.level - level) + logarithm(checked), splat<V>(1)};
    return {V{}, exponential_term(level - total.level) / checked};
  }
};

template <class T>
using Softmax = Exponentials<T, false>;
template <class T>
using LogSoftmax = Exponentials<T, true>;

template <class T>
struct LayerNorm : Variance<T> {
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true;

  template <class V>
  static DPREDUCE_INLINE V survey(V x, V pivot) {
    return x - pivot;
  }
  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return a + b;
  }
  // The float nearest to the mean. No element is nearer, so `state` cancels at most one bit.
  template <class V>
  static DPREDUCE_INLINE V level(V offsets, V pivot, T count) {
    return pivot + offsets / count;
  }
  template <class V>
  static DPREDUCE_INLINE V keep(V x, V level) {
    return x - level;
  }
  template <class V>
  static DPREDUCE_INLINE V term(V kept) {
    return kept * kept;
  }
  template <class V>
  static DPREDUCE_INLINE Moments<i64, V> state(V level, V squares, V deviations, i32 count) {
    const V shift = deviations / T(count);
    return {count, {level, shift}, {greater(squares - shift * deviations, V{}), V{}}};
  }

  template <class V>
  static DPREDUCE_INLINE V level_of(const Moments<i64, V>& total) {
    return total.mean.high;
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const Moments<i64, V>& total, V level, T eps, T length) {
    // A variance that has overflowed gives NaN, and not a row of zeros.
    const V variance = total.squares.total() / length + eps;
    return {(total.mean.high - level) + total.mean.low,
            1 / square_root(variance + (variance - variance))};
  }
};

// Its level is the inverse of a power of two.
template <class T>
struct RmsNorm : Hypot<T> {
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true;

  template <class V>
  static DPREDUCE_INLINE V survey(V x, V) {
    return magnitude(x);
  }
  template <class V>
  static DPREDUCE_INLINE V combine(V a, V b) {
    return target::better<true>(a, b);
  }
  template <class V>
  static DPREDUCE_INLINE V level(V peak, V, T) {
    return Binade<V>::of(peak).inverse();
  }
  template <class V>
  static DPREDUCE_INLINE V keep(V x, V level) {
    return x * level;
  }
  template <class V>
  static DPREDUCE_INLINE V term(V kept) {
    return kept * kept;
  }
  template <class V>
  static DPREDUCE_INLINE StateOf<Hypot<T>, V> state(V level, V squares, V, i32) {
    return {Binade<V>{level}.inverse(), {squares, V{}}};
  }

  template <class State>
  static DPREDUCE_INLINE auto level_of(const State& total) {
    return level(total.peak, total.peak, 0);
  }
  template <class State, class V>
  static DPREDUCE_INLINE Affine<V> affine(const State& total, V level, T eps, T length) {
    // In units of the larger of the row's peak and the root of eps.
    const V floor = splat<V>(square_root(eps));
    const V inverse = Binade<V>::of(greater(total.peak, floor)).inverse();
    const V row = Binade<V>::of(total.peak).unit * inverse, added = floor * inverse;
    const V root = square_root(total.total.total() / length * row * row + added * added);
    return {V{}, Binade<V>{level}.inverse() * inverse / root};
  }
};

}  // namespace dpreduce
