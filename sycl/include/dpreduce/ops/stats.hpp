// The tuples for the usual requests of dpreduce.stats. Any other mix of fields is generated.
//
// A call says which fields of its tuple to write, and each goes to a plane of one allocation.
#pragma once

#include <dpreduce/ops/bound.hpp>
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

}  // namespace dpreduce
