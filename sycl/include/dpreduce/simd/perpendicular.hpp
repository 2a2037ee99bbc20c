// A CPU reduces a tile of neighbouring results at once, one in each lane.
#pragma once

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

 public:
  DPREDUCE_INLINE explicit Tile(int columns)
      : columns_(columns),
        vectors_((columns + kWidth - 1) / kWidth),
        last_(greater(columns - kWidth, 0)) {
    DPREDUCE_ROLLED
    for (int v = 0; v < vectors_; ++v) states_[v] = identity_of<Op, V>();
    // Spare lanes are computed and dropped; junk in them could be a slow subnormal.
    if (columns < kWidth) __builtin_memset(buffer_, 0, kBatch * kWidth * kSize);
  }

  DPREDUCE_INLINE void absorb(const char* start, i64 rows, i64 row_stride, const Problem& problem) {
    const bool dense = problem.dense && columns_ >= kWidth;
    const Streams streams = streams_over(rows, columns_ * kSize, dense);
    const i64 pitch = dense ? row_stride : vectors_ * kWidth * kSize;
    const auto absorb_from = [&](auto count, i64 row, int gap) DPREDUCE_LAMBDA {
      const char* from = start + row * row_stride;
      if (!dense) {
        const Block block{from, row_stride, problem.kept.inner.stride, count, columns_};
        stage<Element, T>(buffer_, pitch, block, problem.format);
        from = buffer_;
      }
      const auto first = splat<Bits<V>>(kIndexed<Op> ? row : 0);
      DPREDUCE_ROLLED
      for (int v = 0, vectors = vectors_, last = last_; v < vectors; ++v) {
        absorb_rows<Op, Dense, decltype(count)::value, V>(
            states_[v], from + lesser(v * kWidth, last) * kSize, pitch, gap, first, 1);
      }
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
    using Result = Lane<decltype(Op::finish(states_[0], problem.scaling))>;
    static_assert(sizeof(Result) <= kBatch * sizeof(T), "the results must fit the buffer");
    const Scaling scaling = problem.scaling;
    DPREDUCE_ROLLED
    for (int v = 0, vectors = vectors_, last = last_; v < vectors; ++v) {
      store(buffer_ + lesser(v * kWidth, last) * sizeof(Result), Op::finish(states_[v], scaling));
    }
    scatter<Result>(out, problem.kept.inner.step, problem.result_bytes, buffer_, columns_);
  }

 private:
  int columns_, vectors_;
  int last_;  // the last vector starts here, overlapping its neighbour rather than the end
  State states_[kTileBytes / sizeof(V)];
  alignas(64) char buffer_[kBatch * kTileBytes];
};

}  // namespace dpreduce::simd
