// A CPU reduces a tile of neighbouring results at once, one in each lane.
#pragma once

#include <dpreduce/reduce/results.hpp>
#include <dpreduce/reduce/simd_batches.hpp>
#include <dpreduce/simd/scatter.hpp>

namespace dpreduce::simd {

// A tile's values fill at most this much, so that its states stay in the first-level cache.
constexpr int kTileBytes = 4096;

// Up to so many rows, the host has a loop for each count: GCC's loop for any count spends longer on
// its branches and spills than on the rows. On a device they would lengthen the first call's build.
#if defined(__SYCL_DEVICE_ONLY__)
constexpr int kShallowRows = 0;
#else
constexpr int kShallowRows = 4;
#endif

// How a tile's elements lie in memory.
struct Walk {
  Dim down, across;
  int cell;       // each step across is to the next so many neighbouring columns
  bool dense;     // a row is one stretch of memory
  int lookahead;  // bytes to prefetch ahead: through memory if the tile is one block, else in rows
};

// An indexed operator gets row numbers for indices, so it must have one reduced dimension.
template <class Op, class Element>
class Tile {
  using T = typename Op::Value;
  using V = Native<T>;
  using State = StateOf<Op, V>;
  using Read = Reader<Op, Element>;
  using ReadVector = Native<typename Read::Value>;
  using ReadState = StateOf<Read, ReadVector>;
  using Dense = Staged<Element, T>;
  static constexpr bool kGeneral = std::is_same_v<Element, Mixed>;
  static constexpr bool kDigests = kDigested<Op, Element>;
  static constexpr int kWidth = kLanes<ReadVector>, kParts = kWidth / kLanes<V>;
  static constexpr int kVectors = kTileBytes / sizeof(ReadVector);
  static constexpr i64 kSize = sizeof(Stored<Dense>);
  static constexpr i64 kStep = kUsualSize<Op, Element>;
  // Staged rows are at most so many; the tile's width then fits the buffer, or a plane.
  static constexpr int kMostRows = kGeneral ? kPlaneBytes / 256 : 64;
  static constexpr int kBufferBytes = kBatch * kTileBytes;

 public:
  DPREDUCE_INLINE explicit Tile(int columns, bool dense)
      : columns_(columns),
        vectors_((columns + kWidth - 1) / kWidth),
        in_place_(!kGeneral && dense && columns >= kWidth),
        last_(in_place_ ? columns - kWidth : (vectors_ - 1) * kWidth) {}

  // Also with no rows, it leaves every state valid.
  DPREDUCE_INLINE void absorb(const Cursor& start, i64 rows, const Walk& walk,
                              const Recipe& recipe) {
    ahead_ = start.in + walk.lookahead;
    if constexpr (kDigests) {
      i64 row = 0;
      do {
        const int span = lesser<i64>(rows - row, kDigestRows);
        sweep(digests_, true, start.along(walk.down, row), span, walk, recipe);
        const auto first = splat<Bits<V>>(kIndexed<Op> ? row : 0);
        DPREDUCE_ROLLED
        for (int v = 0, end = vectors_ * kParts; v < end; ++v) {
          State state;
          fresh_ ? clear_state<Op, V>(state) : copy_state(state, states_[v]);
          merge_digest<Op, Read, V>(state, digests_[u32(v) / kParts], u32(v) % kParts, span, first,
                                    1);
          copy_state(states_[v], state);
        }
        fresh_ = false;
      } while ((row += kDigestRows) < rows);
    } else {
      sweep(states_, fresh_, start, rows, walk, recipe);
      fresh_ = false;
    }
  }

  DPREDUCE_INLINE StateOf<Op> state(int column) const {
    const int v = column / kWidth, lane = column - lesser(v * kWidth, last_);
    return lane_of<Op>(states_[v * kParts + lane / kLanes<V>], lane % kLanes<V>);
  }

  DPREDUCE_INLINE void write(char* out, i64 first_step, const Problem& problem) {
    const i64 step = problem.kept.inner.step;
    const auto send = [&](Destination to, auto lane, const char* results, int column,
                          int count) DPREDUCE_LAMBDA {
      scatter<decltype(lane)>(out + to.offset + (first_step + column * step) * to.unit,
                              step * to.unit, to.format, results, count);
    };
    DPREDUCE_ROLLED
    for (u32 v = 0, vectors = vectors_ * kParts, last = last_; v < vectors; ++v) {
      const int column = lesser(v / kParts * kWidth, last) + v % kParts * kLanes<V>;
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
      return dpreduce::kParts<decltype(Op::finish(std::declval<State>(), Scaling{}))> == 1;
    }
  }

  // Takes the rows in blocks. A block is one batch, unless it is staged by transposing it.
  DPREDUCE_INLINE void sweep(ReadState* states, bool fresh, const Cursor& start, i64 rows,
                             const Walk& walk, const Recipe& recipe) {
    const i64 row_bytes = vectors_ * kWidth * kSize;
    int block = kBatch;
    if (!in_place_ && magnitude_of(walk.down.stride) < magnitude_of(walk.across.stride)) {
      while (block < kMostRows && 2 * block * row_bytes <= kBufferBytes) block *= 2;
    }
    // Far apart, the four pairs of rows in a batch are streams.
    const i64 quarter = (rows & -kBatch) / kStreams;
    const i64 dealt =
        in_place_ && !walk.lookahead && quarter * row_bytes >= kShortestStreamBytes ? quarter : 0;
    i64 row = 0;
    do {
      const bool streams = row < dealt;
      const int count = streams ? kBatch : lesser<i64>(block, rows - row);
      absorb_block(states, fresh, start.along(walk.down, row), row, count, streams ? dealt : 2,
                   row + count < rows, walk, recipe);
      fresh = false;
      row += !streams ? count : row + 2 < dealt ? 2 : dealt * kStreams - row;
    } while (row < rows);
  }

  DPREDUCE_INLINE void absorb_block(ReadState* states, bool fresh, const Cursor& corner, i64 row,
                                    int rows, int gap, bool more, const Walk& walk,
                                    const Recipe& recipe) {
    // A plane of a general kernel holds only some of the columns.
    const int chunk = kGeneral ? kPlaneBytes / sizeof(V) / greater(rows, 1) : vectors_;
    int first_vector = 0;
    do {
      const int column = first_vector * kWidth, last = last_ - column;
      const int vectors = lesser(vectors_ - first_vector, chunk);
      const char* from = corner.in;
      i64 pitch = walk.down.stride;
      if (!in_place_) {
        const int columns = lesser(columns_ - column, vectors * kWidth);
        from = buffer_;
        pitch = vectors * kWidth * kSize;
        if (!kGeneral && columns % kWidth) clear_spare_lanes(pitch, rows);
        const Patch patch{corner.along(walk.across, column), walk.down, walk.across, rows,
                          walk.cell == 1 ? columns : columns / walk.cell};
        if (rows) stage<Op, Element>(buffer_, pitch, patch, walk.cell, recipe);
      }
      const bool rows_apart = walk.lookahead && (in_place_ || kGeneral) &&
                              walk.across.stride == kStep && walk.down.stride != columns_ * kStep;
      const char* ahead = walk.lookahead && !rows_apart ? ahead_ : nullptr;
      if (!fresh || rows_apart || !absorb_shallow(states, from, pitch, rows, ahead)) {
        DPREDUCE_ROLLED
        for (int v = 0; v < vectors; ++v) {
          if (rows_apart) prefetch_rows(corner.in, rows, first_vector + v, more, walk);
          ReadState state;
          fresh ? clear_state<Read, ReadVector>(state)
                : copy_state(state, states[first_vector + v]);
          absorb_column(state, from + lesser(v * kWidth, last) * kSize, pitch, row, rows, gap,
                        ahead);
          copy_state(states[first_vector + v], state);
        }
      }
      ahead_ += lesser(columns_ - column, vectors * kWidth) * kStep * rows;
    } while (kGeneral && (first_vector += chunk) < vectors_);
  }

  // Starts every state from the tile's first rows. False if no loop is made for so many.
  template <int Rows = kGeneral ? 0 : kShallowRows>
  DPREDUCE_INLINE bool absorb_shallow(ReadState* states, const char* from, i64 pitch, int rows,
                                      const char* ahead) const {
    if constexpr (Rows == 0) {
      return false;
    } else {
      if (rows != Rows) return absorb_shallow<Rows - 1>(states, from, pitch, rows, ahead);
      DPREDUCE_ROLLED
      for (int v = 0, vectors = vectors_, last = last_; v < vectors; ++v) {
        ReadState state;
        clear_state<Read, ReadVector>(state);
        absorb_column(state, from + lesser(v * kWidth, last) * kSize, pitch, 0, Rows, 2, ahead);
        copy_state(states[v], state);
      }
      return true;
    }
  }

  // Beyond the tile's width come the next block's rows, or after the last block the next tile.
  DPREDUCE_INLINE void prefetch_rows(const char* from, int rows, int vector, bool more,
                                     const Walk& walk) const {
    constexpr int kBytes = kWidth * kStep;
    if (vector * kBytes % 64) return;
    const i64 offset = vector * kBytes + walk.lookahead;
    const i64 width = columns_ * kStep, pitch = walk.down.stride;
    from += more && offset >= width ? offset - width + rows * pitch : offset;
    DPREDUCE_ROLLED
    for (int row = 0; row < rows; ++row, from += pitch) {
      const char* line = from;
      prefetch_next<kBytes>(line);
    }
  }

  static DPREDUCE_INLINE void absorb_column(ReadState& state, const char* from, i64 pitch, i64 row,
                                            int rows, int gap, const char*& ahead) {
    auto first = splat<Bits<ReadVector>>(kIndexed<Op> ? row : 0);
    const auto absorb = [&](auto batch, int gap) DPREDUCE_LAMBDA {
      if (ahead) prefetch_next<batch * kWidth * kStep>(ahead);
      absorb_rows<Read, Dense, decltype(batch)::value, ReadVector>(state, from, pitch, gap, first,
                                                                   1);
      from += batch * pitch;
      first += splat<Bits<ReadVector>>(int{batch});
    };
    DPREDUCE_ROLLED
    for (; rows >= kBatch; rows -= kBatch) absorb(std::integral_constant<int, kBatch>{}, gap);
    if (rows & 4) absorb(std::integral_constant<int, 4>{}, 2);
    if (!kGeneral && rows & 2) absorb(std::integral_constant<int, 2>{}, 2);
    DPREDUCE_ROLLED
    for (rows &= kGeneral ? 3 : 1; rows; --rows) absorb(std::integral_constant<int, 1>{}, 2);
  }

  // They are computed and dropped; junk in them could be a slow subnormal.
  DPREDUCE_INLINE void clear_spare_lanes(i64 pitch, int rows) {
    using Packed = Vec<Stored<Dense>, kWidth>;
    DPREDUCE_ROLLED
    for (int row = 1; row <= rows; ++row) store(buffer_ + row * pitch - sizeof(Packed), Packed{});
  }

  static DPREDUCE_INLINE i64 magnitude_of(i64 stride) { return stride < 0 ? -stride : stride; }

  const int columns_, vectors_;
  const bool in_place_;
  const int last_;  // the last vector starts here; in place it overlaps its neighbour, not the end
  bool fresh_ = true;
  const char* ahead_;
  State states_[kVectors * kParts];
  ReadState digests_[kDigests ? kVectors : 1];
  alignas(64) char buffer_[kBufferBytes];
  static_assert(kPlanes * kPlanePitch <= kBufferBytes);
};

}  // namespace dpreduce::simd
