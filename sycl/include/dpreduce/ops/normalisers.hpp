// softmax, log_softmax, layer_norm and rms_norm. Each rescales a row by what an operator found in
// it.
//
// A piece of a row that is at hand, in registers or the cache, is swept twice to get that state:
//
//   survey(x, pivot), combine(a, b)    the first sweep; pivot is any one element of the piece
//   level(surveyed, pivot, count)      what the piece's values are then taken relative to
//   keep(x, level)                     such a value, which stands in for x from here on
//   term(kept), tally(kept)            the second sweep sums the first, and with kTallies both
//   state(origin, terms, tallies, count)
//
// With kScales, a sweep before those finds the piece's largest magnitude, and every x above is in
// units of its binade.
//
// A long series of such states is merged by the operator. `brief(state)` then gives the state of
// Brief, which keeps no rounding errors and so is quicker to merge in a tree. From the row's total,
// each result is kept * scale - shift:
//
//   affine(total, origin, eps, length)  for values that were kept relative to that origin
//   origin_of(total)                    an origin for values that have to be read again
//
// The state is that of logsumexp, variance or hypot. Keeping values relative to their level costs
// softmax only one exponential for each.
#pragma once

#include <dpreduce/ops/hypot.hpp>
#include <dpreduce/ops/logsumexp.hpp>
#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

template <class V>
struct Affine {
  V shift, scale;

  DPREDUCE_INLINE V operator()(V kept) const { return kept * scale - shift; }
};

template <class V>
struct Origin {
  V level, inverse;  // of the unit, if the normaliser scales
};

template <class Norm, class V>
DPREDUCE_INLINE V in_units(V x, V inverse) {
  return Norm::kScales ? x * inverse : x;
}

template <class Norm, class V>
DPREDUCE_INLINE V kept_value(V x, Origin<V> origin) {
  return Norm::keep(in_units<Norm>(x, origin.inverse), origin.level);
}

// A sum, and what its terms are relative to.
template <class V>
struct LevelledSum {
  V level, sum;
};

// A logarithm near 0 needs the digits of the sum that lie below its 1. So log_softmax counts the
// largest values apart, and its brief sum is less that 1.
template <class T, bool Logarithm>
struct Exponentials : LogSumExp<T> {
  static constexpr bool kKeepingIsCostly = !Logarithm, kTakesTerms = false;
  static constexpr bool kTallies = Logarithm, kScales = false;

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
    if constexpr (Logarithm) return kept == 0 ? V{} : exponential_term(kept);
    return kept;
  }
  template <class V>
  static DPREDUCE_INLINE V tally(V kept) {
    return kept == 0 ? splat<V>(1) : V{};
  }
  template <class V>
  static DPREDUCE_INLINE StateOf<LogSumExp<T>, V> state(Origin<V> origin, V terms, V peaks, i32) {
    if constexpr (!Logarithm) return {origin.level, {terms, V{}}};
    const V sum = peaks + terms;
    return {origin.level, {sum, finite_or_zero(terms - (sum - peaks))}};
  }

  struct Brief {
    using Value = T;
    template <class V>
    using State = LevelledSum<V>;

    static DPREDUCE_INLINE void merge(State<T>& a, const State<T>& b) {
      const T ratio = exponential_term(-magnitude(a.level - b.level));
      const auto whole = [](T sum) DPREDUCE_LAMBDA { return Logarithm ? sum + 1 : sum; };
      a = a.level < b.level ? State<T>{b.level, b.sum + whole(a.sum) * ratio}
                            : State<T>{a.level, a.sum + whole(b.sum) * ratio};
    }
  };
  template <class State>
  static DPREDUCE_INLINE auto brief(const State& state) {
    const auto high = Logarithm ? state.total.high - 1 : state.total.high;
    return LevelledSum<decltype(state.level)>{state.level, high + state.total.low};
  }

  template <class V>
  static DPREDUCE_INLINE Origin<V> origin_of(const LevelledSum<V>& total) {
    return {total.level, V{}};
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const LevelledSum<V>& total, Origin<V> origin, T, T) {
    // An infinite element makes its whole row NaN.
    const V sum = total.sum + (total.sum - total.sum);
    if constexpr (Logarithm) {
      const V whole = sum + 1, log = LogSumExp<T>::logarithm_of_sum(whole, sum - (whole - 1));
      return {(total.level - origin.level) + log, splat<V>(1)};
    }
    return {V{}, exponential_term(origin.level - total.level) / sum};
  }
};

template <class T>
using Softmax = Exponentials<T, false>;
template <class T>
using LogSoftmax = Exponentials<T, true>;

// Every state has a unit of its own, so no square of a finite row overflows or underflows.
template <class T>
struct LayerNorm {
  using Value = T;
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true;
  static constexpr bool kTallies = true, kScales = true;

  template <class V>
  struct State {
    Moments<i64, V> moments;
    V unit;
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    const Binade<V> binade{greater(state.unit, other.unit)};
    const auto rescaled = [&](const State<V>& own) DPREDUCE_LAMBDA -> Moments<i64, V> {
      const V ratio = own.unit * binade.inverse();
      const Compensated<V>&mean = own.moments.mean, &squares = own.moments.squares;
      return {own.moments.count,
              {mean.high * ratio, mean.low * ratio},
              {squares.high * ratio * ratio, squares.low * ratio * ratio}};
    };
    Moments<i64, V> both = rescaled(state);
    Variance<T>::merge(both, rescaled(other));
    state = {both, binade.unit};
  }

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
  static DPREDUCE_INLINE V tally(V kept) {
    return kept;
  }
  template <class V>
  static DPREDUCE_INLINE State<V> state(Origin<V> origin, V squares, V deviations, i32 count) {
    const V shift = deviations / T(count);
    return {{count, {origin.level, shift}, {greater(squares - shift * deviations, V{}), V{}}},
            Binade<V>{origin.inverse}.inverse()};
  }

  template <class V>
  struct Spread {
    V level, shift, squares, unit;  // the mean is level + shift
    T count;
  };
  struct Brief {
    using Value = T;
    template <class V>
    using State = Spread<V>;

    static DPREDUCE_INLINE void merge(State<T>& a, const State<T>& b) {
      const Binade<T> binade{greater(a.unit, b.unit)};
      const T own = a.unit * binade.inverse(), other = b.unit * binade.inverse();
      const T level = a.level * own, shift = a.shift * own, count = a.count + b.count;
      const T gap = (b.level * other - level) + (b.shift * other - shift);
      const T step = gap * (b.count / greater(count, T(1)));
      const T squares = a.squares * own * own + b.squares * other * other + step * gap * a.count;
      a = a.count == 0 ? b : State<T>{level, shift + step, squares, binade.unit, count};
    }
  };
  template <class V>
  static DPREDUCE_INLINE Spread<V> brief(const State<V>& state) {
    const Moments<i64, V>& moments = state.moments;
    return {moments.mean.high, moments.mean.low, moments.squares.total(), state.unit,
            target::count_as<T>(moments.count)};
  }

  template <class V>
  static DPREDUCE_INLINE Origin<V> origin_of(const Spread<V>& total) {
    return {total.level + total.shift, Binade<V>{total.unit}.inverse()};
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const Spread<V>& total, Origin<V> origin, T eps,
                                          T length) {
    // In units of the larger of the row's and the root of eps. Beside a huge constant row that
    // root underflows, and the least normal number takes its place.
    const V floor = splat<V>(square_root(eps));
    const V inverse = Binade<V>::of(greater(total.unit, floor)).inverse();
    const V row = total.unit * inverse, added = floor * inverse;
    const V least = splat<V>(eps == 0 ? 0 : std::numeric_limits<T>::min());
    const V scale = row / square_root(total.squares / length * row * row + (added * added + least));
    const V piece = Binade<V>{origin.inverse}.inverse() * Binade<V>{total.unit}.inverse();
    return {((total.level - origin.level * piece) + total.shift) * scale, piece * scale};
  }
};

// Its level is the inverse of a power of two.
template <class T>
struct RmsNorm : Hypot<T> {
  static constexpr bool kKeepingIsCostly = false, kTakesTerms = true;
  static constexpr bool kTallies = false, kScales = false;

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
  static DPREDUCE_INLINE V tally(V) {
    return V{};
  }
  template <class V>
  static DPREDUCE_INLINE StateOf<Hypot<T>, V> state(Origin<V> origin, V squares, V, i32) {
    return {Binade<V>{origin.level}.inverse(), {squares, V{}}};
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
  static DPREDUCE_INLINE Origin<V> origin_of(const LevelledSum<V>& total) {
    return {Binade<V>{total.level}.inverse(), V{}};
  }
  template <class V>
  static DPREDUCE_INLINE Affine<V> affine(const LevelledSum<V>& total, Origin<V> origin, T eps,
                                          T length) {
    // In units of the larger of the row's peak and the root of eps.
    const V floor = splat<V>(square_root(eps));
    const V inverse = Binade<V>::of(greater(total.level, floor)).inverse();
    const V row = total.level * inverse, added = floor * inverse;
    const V root = square_root(total.sum / length * row * row + added * added);
    return {V{}, Binade<V>{origin.level}.inverse() * inverse / root};
  }
};

}  // namespace dpreduce
