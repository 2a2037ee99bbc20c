// A CPU reduces a tile of neighbouring results at once, one in each lane.
#pragma once

#include <dpreduce/results.hpp>
#include <dpreduce/simd/batches.hpp>

namespace dpreduce::simd {

// A tile's values fill at most this much, so that its states stay in the first-level cache.
constexpr int kTileBytes = 4096;

// An indexed operator gets row numbers for indices, so it must have one reduced dimension.
template <class Op, class Element>
class Tile {
  using T = typename Op::Value;
  using V = Native<T>;
  using Dense = Staged<Element, T>;
  using State = StateOf<Op, V>;
  static constexpr int kWidth = kLanes<V>;
  static constexpr i64 kSize = sizeof(Stored<Dense>);
  static constexpr bool kGeneral = std::is_same_v<Element, Mixed>;
  // The vectors of each row that are staged at once.
  static constexpr int kChunk = (kGeneral ? kPlaneBytes / kBatch : kTileBytes) / sizeof(V);

 public:
  DPREDUCE_INLINE explicit Tile(int columns)
      : columns_(columns),
        vectors_((columns + kWidth - 1) / kWidth),
        last_(kGeneral ? (vectors_ - 1) * kWidth : greater(columns - kWidth, 0)) {
    DPREDUCE_ROLLED
    for (int v = 0; v < vectors_; ++v) states_[v] = identity_of<Op, V>();
    // Spare lanes are computed and dropped; junk in them could be a slow subnormal.
    if (!kGeneral && columns < kWidth) __builtin_memset(buffer_, 0, kBatch * kWidth * kSize);
  }

  DPREDUCE_INLINE void absorb(const Cursor& start, i64 rows, const Dim& down,
                              const Problem& problem) {
    const bool dense = !kGeneral && problem.dense && columns_ >= kWidth;
    const Streams streams = streams_over(rows, columns_ * kSize, dense);
    const auto absorb_chunk = [&](auto count, i64 row, int gap, int first_vector) DPREDUCE_LAMBDA {
      const Dim& across = problem.kept.inner;
      const int column = first_vector * kWidth, last = last_ - column;
      const int vectors = lesser(vectors_ - first_vector, kChunk);
      const Cursor corner = start.along(down, row).along(across, column);
      const i64 pitch = dense ? down.stride : vectors * kWidth * kSize;
      const char* from = corner.in;
      if (!dense) {
        const Patch patch{corner, down, across, count, lesser(columns_ - column, kChunk * kWidth)};
        stage<Op, Element>(buffer_, pitch, patch, problem.recipe);
        from = buffer_;
      }
      const auto first = splat<Bits<V>>(kIndexed<Op> ? row : 0);
      DPREDUCE_ROLLED
      for (int v = 0; v < vectors; ++v) {
        absorb_rows<Op, Dense, decltype(count)::value, V>(states_[first_vector + v],
                                                          from + lesser(v * kWidth, last) * kSize,
                                                          pitch, gap, first, 1);
      }
    };
    const auto absorb_from = [&](auto count, i64 row, int gap) DPREDUCE_LAMBDA {
      DPREDUCE_ROLLED
      for (int v = 0; v < (kGeneral ? vectors_ : 1); v += kChunk) absorb_chunk(count, row, gap, v);
    };
    DPREDUCE_ROLLED
    for (i64 row = 0; row < streams.end; row += streams.advance) {
      absorb_from(std::integral_constant<int, kBatch>{}, row, streams.gap);
    }
    if (rows & 4) absorb_from(std::integral_constant<int, 4>{}, rows & -kBatch, 2);
    DPREDUCE_ROLLED
    for (i64 row = rows & -4; row < rows; ++row) {
      absorb_from(std::integral_constant<int, 1>{}, row, 2);
    }
  }

  DPREDUCE_INLINE StateOf<Op> state(int column) const {
    const int v = column / kWidth;
    return lane_of<Op>(states_[v], column - lesser(v * kWidth, last_));
  }

  DPREDUCE_INLINE void write(char* out, i64 first_step, const Problem& problem) {
    const i64 step = problem.kept.inner.step;
    const auto send = [&](Destination to, auto lane, const char* results, int column,
                          int count) DPREDUCE_LAMBDA {
      scatter<decltype(lane)>(out + to.offset + (first_step + column * step) * to.unit,
                              step * to.unit, to.format, results, count);
    };
    DPREDUCE_ROLLED
    for (int v = 0, vectors = vectors_, last = last_; v < vectors; ++v) {
      const int column = lesser(v * kWidth, last);
      each_output<Op, V>(states_[v], problem, [&](Destination to, auto value) DPREDUCE_LAMBDA {
        const Lane<decltype(value)> lane{};
        if constexpr (has_one_output()) {
          // Rows can be so short that a call for each vector would show.
          store(buffer_ + column * sizeof lane, value);
          if (v + 1 == vectors) send(to, lane, buffer_, 0, columns_);
        } else {
          store(buffer_, value);
          send(to, lane, buffer_, column, lesser(kWidth, columns_ - column));
        }
      });
    }
  }

 private:
  static constexpr bool has_one_output() {
    if constexpr (kHasFields<Op>) {
      return false;
    } else {
      return kParts<decltype(Op::finish(std::declval<State>(), Scaling{}))> == 1;
    }
  }

  int columns_, vectors_;
  int last_;  // the last vector starts here; in memory it overlaps its neighbour, not the end
  State states_[kTileBytes / sizeof(V)];
  alignas(64) char buffer_[kBatch * kTileBytes];
  static_assert(kPlanes * kPlanePitch <= sizeof buffer_);
};

}  // namespace dpreduce::simd
