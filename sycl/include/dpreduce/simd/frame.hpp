// What framed kernels share on a CPU.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/simd/source.hpp>

namespace dpreduce::simd {

// Rows of `columns` samples, which start `down` positions apart, go `pitch` samples apart into each
// plane. As many rows again are prefetched.
template <class T>
DPREDUCE_INLINE void load_block(const char* inputs, i64 position, i64 down, i64 rows, i64 columns,
                                i64 pitch, void* planes) {
  constexpr i64 kSize = sizeof(T);
  const bool one_line = down == columns && pitch == columns;
  detail::load_rows(inputs, position * kSize, down * kSize, one_line ? 1 : rows,
                    one_line ? rows * columns : columns, static_cast<char*>(planes), pitch * kSize,
                    rows * down * kSize);
}

template <class T>
DPREDUCE_INLINE void load_line(const char* inputs, i64 position, i64 count, void* planes) {
  load_block<T>(inputs, position, 1, count, 1, 1, planes);
}

// Scratch has a cache line to spare for this.
DPREDUCE_INLINE char* line_aligned(char* scratch) {
  return scratch + (-reinterpret_cast<u64>(scratch) & 63);
}

// Every lane gets the combination of all.
template <class V, class Combine, int Distance = kLanes<V> / 2>
DPREDUCE_INLINE V across_lanes(V v, Combine combine) {
  if constexpr (Distance == 0) {
    return v;
  } else {
    const V both = combine(v, shuffle<detail::Swap<Distance>>(v, v));
    return across_lanes<V, Combine, Distance / 2>(both, combine);
  }
}

template <class V>
DPREDUCE_INLINE bool any_lane(V v) {
  return across_lanes(v, [](V a, V b) DPREDUCE_LAMBDA { return a | b; })[0] != 0;
}

}  // namespace dpreduce::simd
