// The innermost CPU step: several dense vectors go into one vector state.
#pragma once

#include <dpreduce/simd/digests.hpp>
#include <dpreduce/simd/general.hpp>

namespace dpreduce::simd {

constexpr int kBatch = 8;

// Four long streams keep four hardware prefetchers busy, and one core of a Zen 3 then reads 1.1 to
// 1.5 times as fast as from a single one. The planner knows which processors prefer one.
constexpr int kStreams = 4;
constexpr i64 kShortestStreamBytes = 4096;

// What an operator's loops read: the elements as they are, or a general kernel's planes of T.
template <class Element, class T>
using Staged = std::conditional_t<std::is_same_v<Element, Mixed>, T, Element>;

// Of an element in memory. A general kernel takes any, but mostly numbers of its own precision.
template <class Op, class Element, class T = typename Op::Value>
constexpr i64 kUsualSize =
    sizeof(Stored<Staged<Element, T>>) * (PartsOf<SampleOf<Op, T>>::kComplex ? 2 : 1);

// The loops that compute call this, so that memory is busy while they are.
template <int Bytes>
DPREDUCE_INLINE void prefetch_next(const char*& at) {
  DPREDUCE_UNROLL
  for (int line = 0; line < Bytes; line += 64) target::prefetch(at + line);
  at += Bytes;
}

// Copies a patch into rows of whole vectors, `pitch` bytes apart. Each step across it is to the
// next `cell` neighbouring elements.
template <class Op, class Element>
DPREDUCE_INLINE void stage(char* buffer, i64 pitch, const Patch& patch, int cell,
                           const Recipe& recipe) {
  if constexpr (std::is_same_v<Element, Mixed>) {
    stage_samples<SampleOf<Op, Native<typename Op::Value>>, kTakesPairs<Op>>(buffer, patch, recipe);
  } else {
    constexpr int kSize = sizeof(Stored<Element>);
    const Block block{patch.corner.in, patch.down.stride, patch.across.stride, patch.rows,
                      patch.columns};
    cell == 1 ? detail::gather_words<Unsigned<kSize>>(buffer, pitch, block)
              : detail::gather_cells(buffer, pitch, block, cell * kSize);
  }
}

// Absorbs N rows of one vector each: pairs of neighbours, `gap` rows from one pair to the next.
// Row r of lane l has the index first[l] + r * index_step.
template <class Op, class Element, int N, class V, class State>
DPREDUCE_INLINE void absorb_rows(State& state, const char* start, i64 pitch, int gap, Bits<V> first,
                                 int index_step) {
  SampleOf<Op, V> values[N];
  DPREDUCE_UNROLL
  for (int j = 0; j < N; ++j) {
    using Packed = Vec<Stored<Element>, kLanes<V>>;
    const char* const row = start + (j / 2 * i64{gap} + j % 2) * pitch;
    each_part(values[j], [&](V& part, int plane) DPREDUCE_LAMBDA {
      part = decode<Element, V>(load<Packed>(row + plane * kPlanePitch));
      // Samples of several parts come from the cache, and would not fit the registers.
      if constexpr (std::is_same_v<SampleOf<Op, V>, V>) target::keep_in_order(part);
    });
  }
  Op::absorb(state, values, [&](auto slot) DPREDUCE_LAMBDA {
    using Slot = decltype(slot);
    const Slot row =
        __builtin_constant_p(gap) && gap == 2 ? slot : (slot >> 1) * splat<Slot>(gap) + (slot & 1);
    return first + row * splat<Slot>(index_step);
  });
}

// The part of the reduced dimensions that one job covers.
struct Piece {
  i64 first_run, end_run;
  i64 first, count;  // along the inner dimension
};

// Merges a state whose indices count from `origin` in units of `step`.
template <class Op>
DPREDUCE_INLINE void merge_relocated(StateOf<Op>& total, StateOf<Op> part, i64 origin, i64 step) {
  if constexpr (kIndexed<Op>) Op::relocate(part, origin, step);
  Op::merge(total, part);
}

}  // namespace dpreduce::simd
