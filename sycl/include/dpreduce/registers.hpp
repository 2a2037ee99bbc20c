// Loops over an array that stays in registers.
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

// Calls body(half, number) for both halves of an array that is only read. Nested, such loops move
// each value less often than each_in_turn does.
template <class T, int N, class Body>
DPREDUCE_INLINE void each_half(const T (&values)[N], Body body) {
  T half[N / 2];
  const auto take = [&](int first) DPREDUCE_LAMBDA {
    DPREDUCE_UNROLL
    for (int i = 0; i < N / 2; ++i) half[i] = values[first + i];
  };
  take(0);
  DPREDUCE_ROLLED
  for (u32 number = 0;; ++number) {
    body(half, number);
    if (number) break;
    take(N / 2);
  }
}

// Calls body(values[i], first + i) for each i.
template <class T, int N, class Body>
DPREDUCE_INLINE void each_by_halves(const T (&values)[N], Body body, u32 first = 0) {
  if constexpr (N == 1) {
    body(values[0], first);
  } else {
    each_half(values, [&](const auto& half, u32 number) DPREDUCE_LAMBDA {
      each_by_halves(half, body, first + number * (N / 2));
    });
  }
}

}  // namespace dpreduce
