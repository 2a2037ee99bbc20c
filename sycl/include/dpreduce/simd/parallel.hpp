// A CPU reduces one result with its vectors lying along the reduced dimension.
#pragma once

#include <dpreduce/simd/batches.hpp>

namespace dpreduce::simd {

// Such an operator's work fills the processor's window, and its loads would start too late.
template <class Op>
constexpr bool kBusy = sizeof(StateOf<Op>) > 2 * sizeof(typename Op::Value) && !kIndexed<Op>;

template <class Op, class Element>
DPREDUCE_INLINE StateOf<Op> reduce_parallel(const Cursor& first, const Piece& piece,
                                            const Dim* table, const Problem& problem) {
  using T = typename Op::Value;
  using V = Native<T>;
  using Dense = Staged<Element, T>;
  constexpr bool kGeneral = std::is_same_v<Element, Mixed>;
  constexpr int kWidth = kLanes<V>;
  constexpr i64 kPitch = kWidth * sizeof(Stored<Dense>), kStagedVectors = kPlaneBytes / kPitch;
  alignas(64) char buffer[kGeneral ? kPlanes * kPlanePitch : kPlaneBytes];

  const Dim inner = problem.reduced.inner;
  const bool dense = !kGeneral && problem.dense;
  const i64 vectors = piece.count / kWidth;
  StateOf<Op> total = identity_of<Op>();
  StateOf<Op, V> lanes = identity_of<Op, V>();
  for (i64 run = piece.first_run; run < piece.end_run; ++run) {
    const Offsets offsets = locate(problem.reduced, table, run);
    const Cursor start = first.moved(offsets).along(inner, piece.first);
    const i64 origin = offsets.step + piece.first * inner.step;

    for (i64 done = 0, count; done < vectors; done += count) {
      count = dense ? vectors : lesser(vectors - done, kStagedVectors);
      const char* from = start.in;
      if (!dense) {
        const Patch patch{start.along(inner, done * kWidth), Dim{}, inner, 1,
                          static_cast<int>(count * kWidth)};
        stage<Op, Element>(buffer, 0, patch, problem.recipe);
        from = buffer;
      }
      const auto indices = [&](i64 row) DPREDUCE_LAMBDA {
        return lane_numbers<Bits<V>>() + splat<Bits<V>>(kIndexed<Op> ? (done + row) * kWidth : 0);
      };
      const Streams streams = streams_over(count, kPitch, dense);
      DPREDUCE_ROLLED
      for (i64 row = 0; row < streams.end; row += streams.advance) {
        if constexpr (kBusy<Op>) {
          // The next row of the array is likely to follow this one.
          const i64 ahead = count * kPitch <= 32 << 10 ? count * kPitch : 1024;
          DPREDUCE_UNROLL
          for (int s = 0; s < kStreams; ++s) {
            target::prefetch(from + (row + s * i64{streams.gap}) * kPitch + ahead);
          }
        }
        absorb_rows<Op, Dense, kBatch, V>(lanes, from + row * kPitch, kPitch, streams.gap,
                                          indices(row), kWidth);
      }
      DPREDUCE_ROLLED
      for (i64 row = count & -kBatch; row < count; ++row) {
        absorb_rows<Op, Dense, 1, V>(lanes, from + row * kPitch, kPitch, 2, indices(row), kWidth);
      }
    }
    // Indices in the lanes count from the start of this run, so they cannot outlive it.
    if (vectors > 0 && (kIndexed<Op> || run + 1 == piece.end_run)) {
      merge_relocated<Op>(total, merge_lanes<Op, kWidth>(lanes), origin, inner.step);
      lanes = identity_of<Op, V>();
    }
    DPREDUCE_ROLLED
    for (i64 i = vectors * kWidth; i < piece.count; ++i) {
      absorb_one<Op>(total, read_sample<Op, Element>(start.along(inner, i), problem.recipe),
                     origin + i * inner.step);
    }
  }
  return total;
}

}  // namespace dpreduce::simd
