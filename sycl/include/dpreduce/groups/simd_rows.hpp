// The states of a strip on a CPU, side by side in vectors of type V. That may be a scalar.
#pragma once

#include <dpreduce/groups/work.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::groups {

template <class Op, class V>
struct Rows {
  using T = typename Op::Value;
  using State = StateOf<Op, V>;
  static constexpr i64 kPlanes = kParts<SampleOf<Op>>, kPlaneSamples = kPlaneBytes / sizeof(T);

  static DPREDUCE_INLINE i64 vectors_for(i64 columns) {
    return (columns + kLanes<V> - 1) / kLanes<V>;
  }

  static DPREDUCE_INLINE SampleOf<Op, V> sample(const char* at) {
    SampleOf<Op, V> found;
    each_part(found, [&](V& part, int plane)
                         DPREDUCE_LAMBDA { part = load<V>(at + plane * kPlanePitch); });
    return found;
  }

  static DPREDUCE_INLINE void clear(State* states, i64 count) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) simd::clear_state<Op, V>(states[v]);
  }

  // Lanes beyond the strip get junk.
  static DPREDUCE_INLINE void absorb(State* states, i64 count, const char* samples, i64 index) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) {
      const SampleOf<Op, V> one[1] = {sample(samples + v * sizeof(V))};
      Op::absorb(states[v], one, [=](auto) DPREDUCE_LAMBDA { return index; });
    }
  }

  static DPREDUCE_NOINLINE void merge(State* states, const State* others, i64 count) {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count; ++v) Op::merge(states[v], others[v]);
  }

  static DPREDUCE_NOINLINE void write(char* out, i64 result, const State* states, i64 columns,
                                      const Work* work) {
    const i64 step = work->step;
    DPREDUCE_ROLLED
    for (i64 column = 0; column < columns; column += kLanes<V>, ++states) {
      each_output<Op, V>(*states, work->problem, [&](Destination to, auto value) DPREDUCE_LAMBDA {
        char* const at = out + to.offset + (result + column) * step * to.unit;
        if constexpr (kLanes<V> == 1) {
          store_result(at, to.format, value);
        } else if (step == sizeof(T) && column + kLanes<V> <= columns) {
          store(at, value);
        } else {
          for (int lane = 0; lane < lesser<i64>(kLanes<V>, columns - column); ++lane) {
            store_result(at + lane * step, to.format, Lane<decltype(value)>(value[lane]));
          }
        }
      });
    }
  }
};

}  // namespace dpreduce::groups
