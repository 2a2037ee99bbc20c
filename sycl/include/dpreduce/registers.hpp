// A loop over an array that stays in registers.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

// Calls body(values[i], i) for each i. An index known only at run time would move the array to
// memory, and unrolling would repeat the body, so the array is rotated past one copy of it.
template <class T, int N, class Body>
DPREDUCE_INLINE void each_in_turn(T (&values)[N], Body body) {
  DPREDUCE_ROLLED
  for (int i = 0; i < N; ++i) {
    T value = values[0];
    body(value, i);
    DPREDUCE_UNROLL
    for (int next = 1; next < N; ++next) values[next - 1] = values[next];
    values[N - 1] = value;
  }
}

}  // namespace dpreduce
