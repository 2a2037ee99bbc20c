// The states of a strip on a CPU, and how they become a row of results.
#pragma once

#include <dpreduce/groups/work.hpp>
#include <dpreduce/simd/strip.hpp>

namespace dpreduce::groups {

template <class Op, class V>
struct Rows : simd::StripStates<Op, V> {
  static DPREDUCE_NOINLINE void write(char* out, i64 result, const StateOf<Op, V>* states,
                                      i64 columns, const Work* work) {
    const i64 step = work->step;
    DPREDUCE_ROLLED
    for (i64 column = 0; column < columns; column += kLanes<V>, ++states) {
      each_output<Op, V>(*states, work->problem, [&](Destination to, auto value) DPREDUCE_LAMBDA {
        char* const at = out + to.offset + (result + column) * step;
        simd::store_lanes(at, step, to.format, value, columns - column);
      });
    }
  }
};

}  // namespace dpreduce::groups
