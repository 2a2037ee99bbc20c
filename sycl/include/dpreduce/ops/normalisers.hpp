// softmax, log_softmax, layer_norm and rms_norm. Each rescales a row by what an operator found in
// it.
//
// A piece of a row that is at hand, in registers or the cache, is swept twice to get that state:
//
//   survey(x, pivot), combine(a, b)    the first sweep; pivot is any one element of the piece
//   level(surveyed, pivot, count)      what the piece's values are then taken relative to
//   keep(x, level)                     such a value, which stands in for x from here on
//   term(kept)                         the second sweep sums these, and with kSumsKeptValues those
//   too state(level, terms, kept, count)
//
// A long series of such states is merged by the operator. `brief(state)` then gives the state of
// Brief, which keeps no rounding errors and so is quicker to merge in a tree. From the row's total,
// each result is (kept - shift) * scale:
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

// A sum, and what its terms are relative to.
template <class V>
struct LevelledSum {
  V level, sum;
};

template <class T, bool Logarithm>
struct Exponentials : LogSumExp<T> {
  static constexpr bool kKeepingIsCostly = !Logarithm, kTakesTerms = false, kSumsKeptValues = false;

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

  struct Brief {
    using Value = T;
    template <class V>
    using State = LevelledSum<V>;

    static DPREDUCE_INLINE void merge(State<T>& a, const State<T>& b) {
      const T ratio = exponential_term(-magnitude(a.level - b.level));
      a = a.level < b.level ? State<T>{b.level, b.sum + a.sum * ratio}
                            : State<T>{a.level, a.sum + b.sum * ratio};
    }
  };
  template <class State>
  static DPREDUCE_INLINE auto brief(const State& state) {
    return LevelledSum<decltype(state.level)>{state.level, state.total.total()};
  }

  template <class V>
  static DPREDUCE_INLINE V level_of(const LevelledSum<V>& total) {
    return total.level;
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const LevelledSum<V>& total, V level, T, T) {
    // An infinite element makes its whole row NaN.
    const V sum = total.sum + (total.sum - total.sum);
    if constexpr (Logarithm) return {(total.level - level) + logarithm(sum), splat<V>(1)};
    return {V{}, exponential_term(level - total.level) / sum};
  }
};

template <class T>
using Softmax = Exponentials<T, false>;
template <class T>
using LogSoftmax = Exponentials<T, true>;

template <class T>
struct LayerNorm : Variance<T> {
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true, kSumsKeptValues = true;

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
  struct Spread {
    V level, shift, squares;  // the mean is level + shift
    T count;
  };
  struct Brief {
    using Value = T;
    template <class V>
    using State = Spread<V>;

    static DPREDUCE_INLINE void merge(State<T>& a, const State<T>& b) {
      const T gap = (b.level - a.level) + (b.shift - a.shift), count = a.count + b.count;
      const T step = gap * (b.count / greater(count, T(1)));
      const State<T> both{a.level, a.shift + step, a.squares + b.squares + step * gap * a.count,
                          count};
      a = a.count == 0 ? b : both;
    }
  };
  template <class V>
  static DPREDUCE_INLINE Spread<V> brief(const Moments<i64, V>& state) {
    return {state.mean.high, state.mean.low, state.squares.total(),
            target::count_as<T>(state.count)};
  }

  template <class V>
  static DPREDUCE_INLINE V level_of(const Spread<V>& total) {
    return total.level + total.shift;
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const Spread<V>& total, V level, T eps, T length) {
    // A variance that has overflowed gives NaN, and not a row of zeros.
    const V variance = total.squares / length + eps;
    return {(total.level - level) + total.shift, 1 / square_root(variance + (variance - variance))};
  }
};

// Its level is the inverse of a power of two.
template <class T>
struct RmsNorm : Hypot<T> {
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true, kSumsKeptValues = false;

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

  // Its level is the unit itself.
  struct Brief {
    using Value = T;
    template <class V>
    using State = LevelledSum<V>;

    static DPREDUCE_INLINE void merge(State<T>& a, const State<T>& b) {
      const Binade<T> binade{greater(a.level, b.level)};
      const T own = a.level * binade.inverse(), other = b.level * binade.inverse();
      a = {binade.unit, a.sum * own * own + b.sum * other * other};
    }
  };
  template <class State>
  static DPREDUCE_INLINE auto brief(const State& state) {
    using V = decltype(state.peak);
    return LevelledSum<V>{Binade<V>::of(state.peak).unit, state.total.total()};
  }

  template <class V>
  static DPREDUCE_INLINE V level_of(const LevelledSum<V>& total) {
    return Binade<V>{total.level}.inverse();
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const LevelledSum<V>& total, V level, T eps, T length) {
    // In units of the larger of the row's peak and the root of eps.
    const V floor = splat<V>(square_root(eps));
    const V inverse = Binade<V>::of(greater(total.level, floor)).inverse();
    const V row = total.level * inverse, added = floor * inverse;
    const V root = square_root(total.sum / length * row * row + added * added);
    return {V{}, Binade<V>{level}.inverse() * inverse / root};
  }
};

}  // namespace dpreduce
