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
#if defined(__SYCL_DEVICE_ONLY__) || (defined(__x86_64__) && !defined(__AVX2__))
constexpr int kShallowRows = 0;
#else
constexpr int kShallowRows = 4;
#endif

// How a tile's elements lie in memory.
struct Walk {
  i64 down, across;  // strides
  int cell;          // each step across is to the next so many neighbouring columns
  bool dense;        // a row is one stretch of memory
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
  using Input = Source<Op, Element>;
  static constexpr bool kDigests = kDigested<Op, Element>;
  static constexpr int kWidth = kLanes<ReadVector>, kParts = kWidth / kLanes<V>;
  static constexpr int kVectors = kTileBytes / sizeof(ReadVector);
  static constexpr i64 kSize = Input::kSize;
  static constexpr int kMostRows = 64;  // that are staged at once
  static constexpr bool kEveryCount = !kLarge<Op>;
  static_assert(kBatch * kTileBytes <= kStagedBytes && kMostRows * sizeof(V) <= kPlaneBytes);

 public:
  DPREDUCE_INLINE Tile(const Input& input, int columns, bool dense)
      : columns_(columns),
        vectors_((columns + kWidth - 1) / kWidth),
        in_place_(!input.loaded() && dense && columns >= kWidth),
        last_(in_place_ ? columns - kWidth : (vectors_ - 1) * kWidth),
        input_(input) {}

  // Also with no rows, it leaves every state valid.
  DPREDUCE_INLINE void absorb(i64 start, i64 rows, const Walk& walk) {
    ahead_ = start + walk.lookahead;
    if constexpr (kDigests) {
      i64 row = 0;
      do {
        const int span = lesser<i64>(rows - row, kDigestRows);
        sweep(digests_, true, start + row * walk.down, span, walk);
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
      sweep(states_, fresh_, start, rows, walk);
      fresh_ = false;
    }
  }

  DPREDUCE_INLINE StateOf<Op> state(int column) const {
    const int v = column / kWidth, lane = column - lesser(v * kWidth, last_);
    return lane_of<Op>(states_[v * kParts + lane / kLanes<V>], lane % kLanes<V>);
  }

  // Free between the calls of `absorb` and `write`.
  DPREDUCE_INLINE char* planes() { return buffer_; }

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
  DPREDUCE_INLINE void sweep(ReadState* states, bool fresh, i64 start, i64 rows, const Walk& walk) {
    const i64 row_bytes = vectors_ * kWidth * kSize;
    int block = kBatch;
    if (!in_place_ && magnitude_of(walk.down) < magnitude_of(walk.across)) {
      while (block < kMostRows && 2 * block * row_bytes <= kStagedBytes) block *= 2;
    }
    // Far apart, the four pairs of rows in a batch are streams.
    const i64 quarter = (rows & -kBatch) / kStreams;
    const i64 dealt =
        in_place_ && !walk.lookahead && quarter * row_bytes >= kShortestStreamBytes ? quarter : 0;
    i64 row = 0;
    do {
      const bool streams = row < dealt;
      const int count = streams ? kBatch : lesser<i64>(block, rows - row);
      absorb_block(states, fresh, start + row * walk.down, row, count, streams ? dealt : 2,
                   row + count < rows, walk);
      fresh = false;
      row += !streams ? count : row + 2 < dealt ? 2 : dealt * kStreams - row;
    } while (row < rows);
  }

  DPREDUCE_INLINE void absorb_block(ReadState* states, bool fresh, i64 corner, i64 row, int rows,
                                    int gap, bool more, const Walk& walk) {
    // A loader's plane holds only some of the columns, and so stays in the first-level cache.
    const bool loaded = input_.loaded();
    const int chunk =
        loaded && walk.cell == 1 ? kPlaneBytes / (kWidth * kSize) / greater(rows, 1) : vectors_;
    int first_vector = 0;
    do {
      const int column = first_vector * kWidth, last = last_ - column;
      const int vectors = lesser(vectors_ - first_vector, chunk);
      const char* from = in_place_ ? input_.at(corner) : buffer_;
      const i64 pitch = in_place_ ? walk.down : vectors * kWidth * kSize;
      const bool prefetches = walk.lookahead && !loaded;
      if (!in_place_ && rows) {
        const int columns = lesser(columns_ - column, vectors * kWidth);
        if (columns % kWidth) clear_spare_lanes(pitch, rows);
        const Patch patch{corner + column * walk.across,
                          walk.down,
                          walk.across,
                          rows,
                          walk.cell > 1 ? columns / walk.cell : columns,
                          walk.cell};
        const i64 distance = kStagingPrefetches && prefetches ? ahead_ - corner : 0;
        input_.stage(buffer_, pitch, patch, loaded ? loader_lookahead(rows, more, walk) : distance);
      }
      const bool rows_apart =
          prefetches && in_place_ && walk.across == kSize && walk.down != columns_ * kSize;
      const char* ahead = prefetches && !rows_apart ? input_.at(ahead_) : nullptr;
      if (!fresh || rows_apart ||
          !absorb_shallow(states + first_vector, vectors, last, from, pitch, rows, ahead)) {
        DPREDUCE_ROLLED
        for (int v = 0; v < vectors; ++v) {
          if (rows_apart) prefetch_rows(from, rows, first_vector + v, more, walk);
          ReadState state;
          fresh ? clear_state<Read, ReadVector>(state)
                : copy_state(state, states[first_vector + v]);
          absorb_column(state, from + lesser(v * kWidth, last) * kSize, pitch, row, rows, gap,
                        ahead);
          copy_state(states[first_vector + v], state);
        }
      }
      ahead_ += lesser(columns_ - column, vectors * kWidth) * kSize * rows;
    } while (loaded && (first_vector += chunk) < vectors_);
  }

  // To the same place in the next block, or after the last block in the next tile.
  DPREDUCE_INLINE i64 loader_lookahead(int rows, bool more, const Walk& walk) const {
    const bool rows_apart = walk.across == kSize && walk.down > columns_ * kSize;
    if (rows_apart) return more ? rows * walk.down : columns_ * kSize;
    return greater<i64>(walk.lookahead, kPlaneBytes);
  }

  // Starts every state from the tile's first rows. False if no loop is made for so many.
  template <int Rows = kEveryCount ? kShallowRows : 0>
  DPREDUCE_INLINE bool absorb_shallow(ReadState* states, int vectors, int last, const char* from,
                                      i64 pitch, int rows, const char* ahead) const {
    if constexpr (Rows == 0) {
      return false;
    } else {
      if (rows != Rows)
        return absorb_shallow<Rows - 1>(states, vectors, last, from, pitch, rows, ahead);
      DPREDUCE_ROLLED
      for (int v = 0; v < vectors; ++v) {
        ReadState state;
        clear_state<Read, ReadVector>(state);
        absorb_batch<Rows>(state, from + lesser(v * kWidth, last) * kSize, pitch, 0, 2, ahead);
        copy_state(states[v], state);
      }
      return true;
    }
  }

  // Beyond the tile's width come the next block's rows, or after the last block the next tile.
  DPREDUCE_INLINE void prefetch_rows(const char* from, int rows, int vector, bool more,
                                     const Walk& walk) const {
    constexpr int kBytes = kWidth * kSize;
    if (vector * kBytes % 64) return;
    const i64 offset = vector * kBytes + walk.lookahead;
    const i64 width = columns_ * kSize, pitch = walk.down;
    from += more && offset >= width ? offset - width + rows * pitch : offset;
    DPREDUCE_ROLLED
    for (int row = 0; row < rows; ++row, from += pitch) {
      const char* line = from;
      prefetch_next<kBytes>(line);
    }
  }

  template <int Rows>
  DPREDUCE_INLINE void absorb_batch(ReadState& state, const char* from, i64 pitch, i64 row, int gap,
                                    const char*& ahead) const {
    if (ahead) prefetch_next<Rows * kWidth * kSize>(ahead);
    const auto first = splat<Bits<ReadVector>>(kIndexed<Op> ? row : 0);
    absorb_rows<Read, Element, Rows, ReadVector>(state, from, pitch, gap, first, 1, input_.twin());
  }

  DPREDUCE_INLINE void absorb_column(ReadState& state, const char* from, i64 pitch, i64 row,
                                     int rows, int gap, const char*& ahead) const {
    const auto absorb = [&](auto batch, int gap) DPREDUCE_LAMBDA {
      absorb_batch<batch>(state, from, pitch, row, gap, ahead);
      from += batch * pitch;
      row += batch;
    };
    DPREDUCE_ROLLED
    for (; rows >= kBatch; rows -= kBatch) absorb(std::integral_constant<int, kBatch>{}, gap);
    if (rows & 4) absorb(std::integral_constant<int, 4>{}, 2);
    if constexpr (kEveryCount) {
      if (rows & 2) absorb(std::integral_constant<int, 2>{}, 2);
    }
    DPREDUCE_ROLLED
    for (rows &= kEveryCount ? 1 : 3; rows; --rows) absorb(std::integral_constant<int, 1>{}, 2);
  }

  // They are computed and dropped; junk in them could be a slow subnormal.
  DPREDUCE_INLINE void clear_spare_lanes(i64 pitch, int rows) {
    using Packed = Vec<Stored<Element>, kWidth>;
    DPREDUCE_ROLLED
    for (int row = 1; row <= rows; ++row) {
      for (int plane = 0; plane < Input::kPlanes; ++plane) {
        store(buffer_ + plane * kPlanePitch + row * pitch - sizeof(Packed), Packed{});
      }
    }
  }

  static DPREDUCE_INLINE i64 magnitude_of(i64 stride) { return stride < 0 ? -stride : stride; }

  const int columns_, vectors_;
  const bool in_place_;
  const int last_;  // the last vector starts here; in place it overlaps its neighbour, not the end
  // Not first: LLVM's SPIR-V back end would take the whole tile for the pointer that starts it.
  const Input input_;
  bool fresh_ = true;
  i64 ahead_;
  State states_[kVectors * kParts];
  ReadState digests_[kDigests ? kVectors : 1];
  alignas(64) char buffer_[kStagedBytes];
};

}  // namespace dpreduce::simd
