// Norms that overflow or underflow only if their result does.
#pragma once

#include <dpreduce/elementary.hpp>
#include <dpreduce/floats.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce {

// The 2-norm. Values are scaled by a power of two, which is exact.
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

// (sum of x^p)^(1 / p) for magnitudes x, and any finite p but zero. Each sample's weight is p, and
// so is Scaling's divisor. Powers are kept relative to a level near the one that counts most.
template <class T>
struct PowerNorm {
  using Value = T;
  template <class V>
  using Sample = Weighted<V>;

  template <class V>
  struct State {
    V exponent, rest;      // the level is 2^exponent * e^rest, and always finite
    Compensated<V> total;  // of (x / level)^p; infinities and NaN show here
    V power;

    template <class F, class... States>
    static DPREDUCE_INLINE void fields(F f, States&... states) {
      f(states.exponent...);
      f(states.rest...);
      Compensated<V>::fields(f, states.total...);
      f(states.power...);
    }
  };

  template <class V>
  static DPREDUCE_INLINE State<V> identity() {
    return State<V>();
  }

  template <class V, int N, class At>
  static DPREDUCE_INLINE void absorb(State<V>& state, const Weighted<V> (&samples)[N], At) {
    V values[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) values[j] = samples[j].value;
    each_in_turn(values,
                 [&](V x, int) DPREDUCE_LAMBDA { merge(state, state_of(x, samples[0].weight)); });
  }

  template <class V>
  static DPREDUCE_INLINE void merge(State<V>& state, const State<V>& other) {
    const V added = other.total.total();
    const auto empty = state.total.high == 0;
    state.power = state.power == 0 ? other.power : state.power;
    V rise = ((other.exponent - state.exponent) * kLn2 + (other.rest - state.rest)) * state.power;
    rise = (empty | (added == 0)) ? V{} : rise;
    // Only in steps above 1: following slowly rising values would round the total every time.
    const auto raised = empty | (rise > 1);
    // Never zero, which would turn an infinite total into NaN.
    const V ratio = greater(exponential(raised ? -rise : rise), splat<V>(0x1p-80f));
    const V kept = raised ? ratio : splat<V>(1);
    state.exponent = raised ? other.exponent : state.exponent;
    state.rest = raised ? other.rest : state.rest;
    state.total = {state.total.high * kept, state.total.low * kept};
    state.total.add(raised ? added : added * ratio);
  }

  template <class V>
  static DPREDUCE_INLINE V finish(const State<V>& state, const Scaling& scaling) {
    const V log = state.rest + logarithm(state.total.total()) / scaling.divisor<T>();
    // Its whole powers of two join the exponent, so that e^log itself cannot overflow.
    const V bounded = magnitude(log) < 4096 ? log : V{};
    const Bits<V> twos = convert<Bits<V>>(bounded * (1 / kLn2));
    const V whole = convert<V>(twos);
    using F = detail::FloatFormat<T>;
    return times_power_of_two(exponential(log - whole * F::kLn2High - whole * F::kLn2Low),
                              convert<Bits<V>>(state.exponent) + twos);
  }

 private:
  static constexpr T kLn2 = 0.6931471805599453;

  template <class V>
  static DPREDUCE_INLINE State<V> state_of(V x, V power) {
    const auto ordinary = (x > 0) & (x - x == 0);
    const auto binade = Binade<V>::of(x);
    // A subnormal x gives a small but normal number here.
    const V rest = logarithm(ordinary ? x * binade.inverse() : splat<V>(1));
    const V special = x != x ? x : (x == 0) == (power > 0) ? V{} : infinity<V>();
    return {convert<V>(binade.exponent()), rest, {ordinary ? splat<V>(1) : special, V{}}, power};
  }
};

}  // namespace dpreduce
