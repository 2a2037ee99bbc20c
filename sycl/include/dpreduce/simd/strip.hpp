// The states of neighbouring columns on a CPU, side by side in vectors of type V. That may be a
// scalar.
#pragma once

#include <dpreduce/ops/fold.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::simd {

template <class Op, class V>
struct StripStates {
  using T = typename Op::Value;
  using State = StateOf<Op, V>;
  using Sample = SampleOf<Op, V>;
  static constexpr i64 kPlanes = kParts<SampleOf<Op>>, kPlaneSamples = kPlaneBytes / sizeof(T);

  static DPREDUCE_INLINE i64 vectors_for(i64 columns) {
    return (columns + kLanes<V> - 1) / kLanes<V>;
  }

  static DPREDUCE_INLINE Sample sample(const char* at) {
    Sample found;
    each_part(found, [&](V& part, int plane)
                         DPREDUCE_LAMBDA { part = load<V>(at + plane * kPlanePitch); });
    return found;
  }

  // With a Fold: lanes from `count` on are neutral.
  static DPREDUCE_INLINE Sample first_of(const char* at, Lane<Bits<V>> count) {
    const auto exists = lane_numbers<Bits<V>>() < count;
    return by_parts([&](V own, V other) DPREDUCE_LAMBDA { return exists ? own : other; },
                    sample(at), neutral());
  }

  static DPREDUCE_INLINE Sample neutral() { return Fold<Op>::sample(identity_of<Op, V>()); }

  static DPREDUCE_INLINE void take(State& state, const Sample& sample) {
    const Sample one[1] = {sample};
    Op::absorb(state, one, nullptr);
  }

  static DPREDUCE_INLINE void clear(State* states, i64 count) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) clear_state<Op, V>(states[v]);
  }

  // Lanes beyond the strip get junk.
  static DPREDUCE_INLINE void absorb(State* states, i64 count, const char* samples) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) take(states[v], sample(samples + v * sizeof(V)));
  }

  static DPREDUCE_NOINLINE void merge(State* states, const State* others, i64 count) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) Op::merge(states[v], others[v]);
  }
};

// Stores up to `count` lanes, `step` bytes apart.
template <class V>
DPREDUCE_INLINE void store_lanes(char* at, i64 step, Format format, V value, i64 count) {
  constexpr i64 kSize = sizeof(Lane<V>);
  if constexpr (kLanes<V> == 1) {
    store_result(at, format, value);
  } else {
    const bool whole = (count >= kLanes<V>)&(format.bytes == kSize);
    if (__builtin_expect(whole & (step == kSize), 1)) return store(at, value);
    if (whole & (step == -kSize)) return store(at + kSize - sizeof value, reversed(value));
    const int lanes = lesser<i64>(kLanes<V>, count);
    DPREDUCE_ROLLED
    for (int lane = 0; lane < lanes; ++lane) {
      store_result(at + lane * step, format, Lane<V>(value[lane]));
    }
  }
}

}  // namespace dpreduce::simd
