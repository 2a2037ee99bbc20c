// The tuples behind dpreduce.stats: two lean ones for the usual requests, and one with every field.
//
// There are too many mixes of fields to compile each. So a call says which fields of its tuple to
// write, and each goes to a plane of one allocation.
#pragma once

#include <dpreduce/ops/count.hpp>
#include <dpreduce/ops/range.hpp>
#include <dpreduce/ops/skipping_nan.hpp>
#include <dpreduce/ops/sum.hpp>

namespace dpreduce {

// Reports the fields from kSum to kMax, or from kNanSum to kNanMax. Each result passes `fix`.
template <class Sum, class Total, class Count, class Real, class V, class Fix, class Report>
DPREDUCE_INLINE void report_moments(Field first, Sum sum, Total total,
                                    const Moments<Count, Real>& moments, V low, V high,
                                    const Scaling& scaling, Fix fix, Report report) {
  const auto field = [&](Field plain) DPREDUCE_LAMBDA { return Field(int(first) + int(plain)); };
  Real count;
  if constexpr (kLanes<Count> == 1) {
    count = splat<Real>(moments.count);
  } else {
    count = moments.count;
  }
  const Real variance =
      moments.squares.total() / degrees_of_freedom(count, scaling.divisor<Lane<Real>>());
  if constexpr (std::is_floating_point_v<Lane<V>>) {
    low = count == 0 ? not_a_number<V>() : low;
    high = count == 0 ? not_a_number<V>() : high;
  }
  report(field(Field::kSum), fix(sum));
  report(field(Field::kMean), fix(total / count));
  report(field(Field::kVar), fix(variance));
  report(field(Field::kStd), fix(square_root(variance)));
  report(field(Field::kMin), fix(low));
  report(field(Field::kMax), fix(high));
}

// A sum of squares that Summary feeds. It is NaN only if a value is: it cannot meet inf - inf.
template <class T>
struct NanProbe {
  using Value = T;
  template <class V>
  using State = Single<V>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    state.value += other.value;
  }

  template <class V>
  static DPREDUCE_INLINE V spoil(const State<V>& state, V result) {
    return state.value == state.value ? result : state.value;
  }
};

template <class T>
struct Summary : Tuple<Sum<T>, Variance<T>, Bound<T, false>, Bound<T, true>, NanProbe<T>> {
  static constexpr int kMostColumns = 2;

  // The members share their work: the sum gives the variance its pivot, the bounds keep that
  // finite, and the squares are then NaN only if a value is.
  template <class State, class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State& state, const V (&values)[N], At) {
    auto& [total, from_moments] = state;
    auto& [moments, from_low] = from_moments;
    auto& [low, from_high] = from_low;
    auto& [high, probe] = from_high;
    V least = values[0], most = values[0];
    DPREDUCE_UNROLL
    for (int j = 1; j < N; ++j) {
      least = target::better<false>(least, values[j]);
      most = target::better<true>(most, values[j]);
    }
    const V sum = pairwise(values, Plus{});
    const V pivot =
        finite_or_zero(target::better<false>(most, target::better<true>(least, sum * (T(1) / N))));
    V offsets[2] = {}, squares[2] = {};
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      const V offset = values[j] - pivot;
      offsets[j % 2] = j < 2 ? offset : offsets[j % 2] + offset;
      squares[j % 2] = j < 2 ? offset * offset : squares[j % 2] + offset * offset;
    }
    const V offset = offsets[0] + offsets[1], square = squares[0] + squares[1];
    const V shift = offset * (T(1) / N);
    total.add(sum);
    Variance<T>::include(moments, N, {pivot, shift}, square - shift * offset);
    low.value = target::better<false>(low.value, least);
    high.value = target::better<true>(high.value, most);
    probe.value += square;
  }

  template <class State, class Report>
  static DPREDUCE_INLINE void each_field(const State& state, const Scaling& scaling,
                                         Report report) {
    const auto& [sum, others] = state;
    const auto low = Summary::template member<2>(state).value;
    const auto high = Summary::template member<3>(state).value;
    const auto fix = [&](auto result) DPREDUCE_LAMBDA {
      return NanProbe<T>::spoil(Summary::template member<4>(state), result);
    };
    report_moments(Field::kSum, sum.total(), sum.total(), others.first, low, high, scaling, fix,
                   report);
    report(Field::kPtp, fix(high - low));
  }
};

template <class T>
struct NanIsZero : NanHasNoWeight<T> {
  template <class V>
  static DPREDUCE_INLINE V apply(V x) {
    return NanHasNoWeight<T>::apply(x).value;
  }
};

template <class T>
struct NanSummary
    : Tuple<Mapped<NanIsZero<T>, Sum<T>>, NanVariance<T>, Bound<T, false>, Bound<T, true>> {
  static constexpr int kMostColumns = 2;

  template <class State, class Report>
  static DPREDUCE_INLINE void each_field(const State& state, const Scaling& scaling,
                                         Report report) {
    const auto total = state.first.total();
    report_moments(
        Field::kNanSum, total, total, state.rest.first, NanSummary::template member<2>(state).value,
        NanSummary::template member<3>(state).value, scaling,
        [](auto result) DPREDUCE_LAMBDA { return result; }, report);
    using Whole = Counter<std::remove_const_t<decltype(total)>>;
    report(Field::kCount, convert<Whole>(state.rest.first.count));
  }
};

// The first largest or smallest of the samples that have weight; its index is -1 if none has.
template <class T, bool Largest>
struct Best {
  using Value = T;
  template <class V>
  using Sample = Weighted<V>;
  template <class V>
  using State = Placed<V>;

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return {identity_of<Bound<T, Largest>, V>().value, splat<Counter<V>>(-1)};
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<V> (&samples)[N], At at) {
    using Slot = std::conditional_t<kLanes<V> == 1, i32, Bits<V>>;
    const V worst = identity<V>().value;
    V best = worst;
    Slot slot = splat<Slot>(-1);
    DPREDUCE_UNROLL
    for (int j = N - 1; j >= 0; --j) {
      const V value = samples[j].value;
      const auto take = (samples[j].weight != 0) & (Largest ? value >= best : value <= best);
      best = take ? value : best;
      slot = take ? splat<Slot>(j) : slot;
    }
    merge(state, State<V>{best, slot < 0 ? splat<Counter<V>>(-1) : at(slot & 0xff)});
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    using Word = Vec<std::make_unsigned_t<Lane<Counter<V>>>, kLanes<V>>;
    const auto earlier = convert<Word>(other.index) < convert<Word>(state.index);  // -1 is last
    const auto beats = Largest ? other.value > state.value : other.value < state.value;
    const auto take = beats | ((other.value == state.value) & earlier);
    state = {take ? other.value : state.value, take ? other.index : state.index};
  }

  static DPREDUCE_INLINE void relocate(State<T>& state, i64 origin, i64 step) {
    if (state.index >= 0) state.index = origin + state.index * step;
  }
};

// What the members of a Census see of its samples, as values of type To.
enum class Seen { kNumbers, kNumbersOrZero, kNans, kValues };

template <class T, Seen What, class To = T>
struct Seeing {
  using Value = T;
  template <class V>
  using Sample = Weighted<V>;

  template <class V>
  static DPREDUCE_INLINE auto apply(const Weighted<V>& x) {
    using R = Vec<To, kLanes<V>>;
    const auto number = x.value == x.value;
    const R value = convert<R>(number ? x.value : V{});
    if constexpr (What == Seen::kNumbers) {
      return Weighted<R>{value, convert<R>(number ? x.weight : V{})};
    } else if constexpr (What == Seen::kNumbersOrZero) {
      return value;
    } else if constexpr (What == Seen::kNans) {
      return Weighted<V>{V{}, number ? V{} : x.weight};
    } else {
      return x.value;
    }
  }
};

// Every field, of the samples that have weight. It reduces the numbers and notes the first NaN,
// from which the plain fields follow. Integers are averaged as Float.
template <class T, class Float = T, class Spread = T>
struct Census : Tuple<Mapped<Seeing<T, Seen::kNumbersOrZero, Float>, Sum<Float>>,
                      Mapped<Seeing<T, Seen::kNumbers, Spread>, MaskedVariance<Spread>>,
                      Mapped<Seeing<T, Seen::kNumbers>, Best<T, false>>,
                      Mapped<Seeing<T, Seen::kNumbers>, Best<T, true>>,
                      Mapped<Seeing<T, Seen::kValues>, Count<T>>,
                      std::conditional_t<std::is_integral_v<T>,
                                         Mapped<Seeing<T, Seen::kNumbersOrZero, u64>, Sum<u64>>,
                                         Mapped<Seeing<T, Seen::kNans>, Best<T, true>>>> {
  static constexpr int kMostColumns = 1;

  static DPREDUCE_INLINE void relocate(typename Census::template State<T>& state, i64 origin,
                                       i64 step) {
    Census::relocate_members(state, origin, step);
  }

  template <class State, class Report>
  static DPREDUCE_INLINE void each_field(const State& state, const Scaling& scaling,
                                         Report report) {
    const auto& low = Census::template member<2>(state);
    const auto& high = Census::template member<3>(state);
    const auto& last = Census::template member<5>(state);
    const auto unchanged = [](auto result) DPREDUCE_LAMBDA { return result; };
    const auto unless_nan = [&](auto result) DPREDUCE_LAMBDA {
      using R = decltype(result);
      if constexpr (std::is_integral_v<T>) {
        return result;
      } else if constexpr (std::is_integral_v<Lane<R>>) {
        return last.index < 0 ? result : last.index;
      } else {
        return last.index < 0 ? result : not_a_number<R>();
      }
    };
    const auto moments = [&](Field first, auto fix) DPREDUCE_LAMBDA {
      const auto total = state.first.total();
      const auto with_sum = [&](auto sum) DPREDUCE_LAMBDA {
        report_moments(first, sum, total, state.rest.first, low.value, high.value, scaling, fix,
                       report);
      };
      if constexpr (std::is_integral_v<T>) {
        with_sum(last.value);
      } else {
        with_sum(total);
      }
    };
    moments(Field::kSum, unless_nan);
    report(Field::kPtp, unless_nan(width_of(low.value, high.value)));
    report(Field::kArgMin, unless_nan(low.index));
    report(Field::kArgMax, unless_nan(high.index));
    report(Field::kCountNonzero, Census::template member<4>(state).value);
    moments(Field::kNanSum, unchanged);
    report(Field::kNanArgMin, low.index);
    report(Field::kNanArgMax, high.index);
    report(Field::kCount, convert<std::decay_t<decltype(high.index)>>(state.rest.first.count));
  }
};

template <class T>
struct AllHaveWeight : NanHasNoWeight<T> {
  template <class V>
  static DPREDUCE_INLINE Weighted<V> apply(V x) {
    return {x, splat<V>(1)};
  }
};

template <class T>
using PlainCensus = Mapped<AllHaveWeight<T>, Census<T>>;
template <class T>
using IntegerCensus = Census<T, double>;
template <class T>
using IntegerCensusInFloat = Census<T, float, float>;

}  // namespace dpreduce
