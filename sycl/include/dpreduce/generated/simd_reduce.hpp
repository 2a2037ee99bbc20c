// A commutative generated operator's reductions on a CPU. They are cut into jobs, and read, as
// reduce/simd.hpp says. The partial states of all splits lie in one array of columns.
#pragma once

#include <dpreduce/generated/steps.hpp>
#include <dpreduce/reduce/simd_batches.hpp>

namespace dpreduce::generated {

// The states of one tile's columns fit this.
constexpr i64 kTileStateBytes = 32 << 10;

template <class Word, Lines Direction>
class Reduction {
  static constexpr i64 kSize = sizeof(Word), kLanes = kVectorBytes / kSize;
  static constexpr i64 kPlaneSamples = kPlaneBytes / kSize;

 public:
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const simd::Schedule& schedule, i64 job) {
    alignas(64) char states[kTileStateBytes], spare[kTileStateBytes];
    alignas(64) Planes planes;
    const i64 split = schedule.split_of(job);
    const Dims& kept = problem.kept;
    const Reduction own{schedule.piece_of(split, problem),
                        {buffers.in},
                        buffers,
                        problem,
                        schedule,
                        states,
                        spare,
                        planes};
    schedule.each_tile(job, kept, buffers.table, [&](const simd::TilePlace& at) DPREDUCE_LAMBDA {
      const i64 row = split * kept.outer_count + at.row;
      const Tile tile{at.start, row * kept.inner.size + at.column, at.count};
      if (problem.finish == Finish::kSecondPass) {
        own.merge_splits(tile);
      } else if constexpr (Direction == Lines::kParallel) {
        own.reduce_streams(tile);
      } else {
        own.reduce_columns(tile);
      }
    });
  }

  // It is an aggregate, for `run` alone.
  const simd::Piece piece;
  const Steps steps;
  const Buffers buffers;
  const Problem& problem;
  const simd::Schedule& schedule;
  char *const states, *const spare, *const planes;

 private:
  struct Tile {
    Offsets start;
    i64 first_partial, count;
  };

  DPREDUCE_INLINE void deliver(const char* own, const Tile& tile, i64 first, i64 count) const {
    const i64 step = problem.kept.inner.step;
    if (problem.finish == Finish::kFirstPass) {
      steps.move(buffers.partials, own, tile.first_partial + first, 0, count);
    } else {
      steps.write(own, buffers.out, count, tile.start.step + first * step, step);
    }
  }

  // Merges some columns of `source` into the first ones of the states.
  DPREDUCE_INLINE void merge_from(const char* source, i64 first, i64 count) const {
    steps.clear(spare, count);
    steps.move(spare, source, 0, first, count);
    steps.merge(states, spare, count);
  }

  DPREDUCE_INLINE void merge_splits(const Tile& tile) const {
    const i64 results = problem.kept.outer_count * problem.kept.inner.size;
    steps.clear(states, tile.count);
    DPREDUCE_ROLLED
    for (u32 split = 0, splits = problem.splits(); split < splits; ++split) {
      merge_from(buffers.partials, split * results + tile.first_partial, tile.count);
    }
    deliver(states, tile, 0, tile.count);
  }

  DPREDUCE_INLINE void stage(i64 pitch, const simd::Patch& patch, i64 ahead) const {
    simd::detail::load_patch<Word>(planes, pitch, steps.sample_parts(), buffers.in, patch, ahead);
  }

  // Each stream goes through its own share of the results, so that it is long.
  DPREDUCE_INLINE void reduce_streams(const Tile& tile) const {
    const i64 share = (tile.count + schedule.fold - 1) / schedule.fold;
    const i64 apart = problem.kept.inner.stride, vector_bytes = kLanes * steps.state_bytes();
    DPREDUCE_ROLLED
    for (i64 c = 0; c < share; ++c) {
      const i64 streams = divide(tile.count - c - 1, share).whole + 1;
      steps.clear(states, streams * kLanes);
      DPREDUCE_ROLLED
      for (i64 run = piece.first_run; run < piece.end_run; ++run) {
        const i64 start = tile.start.input + locate(problem.reduced, buffers.table, run).input;
        read_run(start + c * apart, streams, share * apart);
      }
      DPREDUCE_ROLLED
      for (i64 k = 0; k < streams; ++k) {
        steps.collapse(states + k * vector_bytes);
        deliver(states + k * vector_bytes, tile, c + k * share, 1);
      }
    }
  }

  // The streams take turns, and so do the quarters of a long one.
  DPREDUCE_INLINE void read_run(i64 start, i64 streams, i64 apart) const {
    constexpr i64 kTurn = kPlaneSamples / 2;
    const i64 stride = problem.reduced.inner.stride, turns = (piece.count + kTurn - 1) / kTurn;
    // Odd, so that the quarters fall in different sets of the caches.
    const i64 quarter = schedule.quarters && turns >= 8 ? (turns / simd::kStreams - 1) | 1 : 0;
    const i64 ahead = schedule.lookahead ? schedule.lookahead : kTurn * kSize;
    DPREDUCE_ROLLED
    for (u64 turn = 0; turn < u64(turns); ++turn) {
      const bool dealt = i64(turn) < quarter * simd::kStreams;
      const i64 done =
          (dealt ? turn % simd::kStreams * quarter + turn / simd::kStreams : turn) * kTurn;
      const i64 count = lesser(kTurn, piece.count - done), rest = count & (kLanes - 1);
      DPREDUCE_ROLLED
      for (i64 k = 0; k < streams; ++k) {
        char* const own = states + k * kLanes * steps.state_bytes();
        stage(0, {start + k * apart + (piece.first + done) * stride, 0, stride, 1, int(count), 1},
              ahead);
        if (count > rest) steps.absorb(own, planes, count / kLanes, kLanes, kVectorBytes);
        if (rest) steps.absorb(own, planes + (count - rest) * kSize, 1, rest, 0);
      }
    }
  }

  // Narrow rows that follow each other are folded into wide ones, whose halves merge at the end.
  DPREDUCE_INLINE void reduce_columns(const Tile& tile) const {
    const i64 stride = problem.reduced.inner.stride, down = stride * schedule.fold;
    const auto [rows, rest] = divide(piece.count, schedule.fold);
    steps.clear(states, tile.count * schedule.fold);
    DPREDUCE_ROLLED
    for (i64 run = piece.first_run; run < piece.end_run; ++run) {
      const i64 start = tile.start.input + locate(problem.reduced, buffers.table, run).input;
      DPREDUCE_ROLLED
      for (int is_rest = 0; is_rest < 2; ++is_rest) {
        read_rows(start + piece.first * stride + is_rest * rows * down, down,
                  is_rest ? rest > 0 : rows, tile.count * (is_rest ? rest : schedule.fold));
      }
    }
    DPREDUCE_ROLLED
    for (i64 left = schedule.fold; left > 1; left = (left + 1) / 2) {
      merge_from(states, (left + 1) / 2 * tile.count, left / 2 * tile.count);
    }
    deliver(states, tile, 0, tile.count);
  }

  DPREDUCE_INLINE void read_rows(i64 start, i64 down, i64 rows, i64 columns) const {
    const i64 across = problem.kept.inner.stride;
    const bool rows_apart = across == kSize && down > columns * kSize;
    // Columns that lie along memory are transposed, and so are read in longer pieces.
    const i64 block = down < across ? kPlaneSamples / kLanes : simd::kBatch;
    DPREDUCE_ROLLED
    for (i64 row = 0; row < rows; row += block) {
      const i64 taken = lesser(block, rows - row);
      const i64 chunk = divide(kPlaneSamples, taken).whole & -kLanes;
      // To the same place in the next block, or after the last block in the next tile.
      const i64 ahead = !rows_apart          ? greater<i64>(schedule.lookahead, kPlaneBytes)
                        : row + block < rows ? block * down
                                             : columns * kSize;
      DPREDUCE_ROLLED
      for (i64 column = 0; column < columns; column += chunk) {
        const i64 count = lesser(chunk, columns - column), pitch = steps.padded(count) * kSize;
        stage(pitch,
              {start + row * down + column * across, down, across, int(taken), int(count), 1},
              ahead);
        steps.absorb(states + column * steps.state_bytes(), planes, taken, count, pitch);
      }
    }
  }
};

}  // namespace dpreduce::generated
