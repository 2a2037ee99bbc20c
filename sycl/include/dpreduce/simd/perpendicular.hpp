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

  DPREDUCE_INLINE void write(char* out, const Problem& problem) {
    using Result = decltype(conclude<Op, V>(states_[0], problem));
    using R = Lane<Part<Result>>;
    constexpr i64 kPartBytes = kTileBytes / sizeof(T) * sizeof(R);
    static_assert(kParts<Result> * kPartBytes <= sizeof buffer_, "the results must fit");
    DPREDUCE_ROLLED
    for (int v = 0, vectors = vectors_, last = last_; v < vectors; ++v) {
      Result result = conclude<Op, V>(states_[v], problem);
      each_part(result, [&](auto value, int part) DPREDUCE_LAMBDA {
        store(buffer_ + part * kPartBytes + lesser(v * kWidth, last) * sizeof(R), value);
      });
    }
    DPREDUCE_ROLLED
    for (int part = 0; part < kParts<Result>; ++part) {
      place_part<Result>(part, problem.output, [&](i64 offset) DPREDUCE_LAMBDA {
        scatter<R>(out + offset, problem.kept.inner.step, problem.output.format,
                   buffer_ + part * kPartBytes, columns_);
      });
    }
  }

 private:
  int columns_, vectors_;
  int last_;  // the last vector starts here; in memory it overlaps its neighbour, not the end
  State states_[kTileBytes / sizeof(V)];
  alignas(64) char buffer_[kBatch * kTileBytes];
  static_assert(kPlanes * kPlanePitch <= sizeof buffer_);
};

}  // namespace dpreduce::simd
