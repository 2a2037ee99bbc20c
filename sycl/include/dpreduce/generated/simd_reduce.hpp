// A commutative generated operator's reductions on a CPU. They are cut into jobs, and read, as
// reduce/simd.hpp says. The partial states of all splits lie in one array of columns.
#pragma once

#include <dpreduce/generated/steps.hpp>
#include <dpreduce/reduce/simd_batches.hpp>

namespace dpreduce::generated {

// The states of one tile's columns fit this.
constexpr i64 kTileStateBytes = 32 << 10;
// Of the states of the rows that are swept together, which should stay in the first-level cache.
constexpr i64 kSweptBytes = 8 << 10;

template <class Word, Lines Direction>
class Reduction {
  static constexpr i64 kSize = sizeof(Word), kLanes = kVectorBytes / kSize;
  static constexpr i64 kPlaneSamples = kPlaneBytes / kSize;

 public:
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const simd::Schedule& schedule, i64 job) {
    // A sweep has no use for the spare states, and may run on into them.
    alignas(64) char states[2 * kTileStateBytes];
    alignas(64) Planes planes;
    const i64 split = schedule.split_of(job);
    const Dims& kept = problem.kept;
    const Reduction own{
        schedule.piece_of(split, problem), {buffers.in}, buffers, problem, schedule, states,
        states + kTileStateBytes,          planes};
    schedule.each_tile(job, kept, buffers.table, [&](const simd::TilePlace& at) DPREDUCE_LAMBDA {
      const i64 row = split * kept.outer_count + at.row;
      const Tile tile{at.start, row * kept.inner.size + at.column, at.count};
      if (problem.finish == Finish::kSecondPass) {
        own.merge_splits(tile);
      } else if constexpr (Direction == Lines::kParallel) {
        own.steps.sweeps() ? own.sweep_rows(tile) : own.reduce_runs(tile);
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

  DPREDUCE_INLINE void reduce_runs(const Tile& tile) const {
    DPREDUCE_ROLLED
    for (i64 c = 0; c < tile.count; ++c) {
      const i64 start = tile.start.input + c * problem.kept.inner.stride;
      steps.clear(states, kLanes);
      DPREDUCE_ROLLED
      for (i64 run = piece.first_run; run < piece.end_run; ++run) {
        read_run(start + locate(problem.reduced, buffers.table, run).input);
      }
      steps.collapse(states);
      deliver(states, tile, c, 1);
    }
  }

  // Each result is one short run, which no other job shares.
  DPREDUCE_INLINE void sweep_rows(const Tile& tile) const {
    static_assert(kLanes * kMostVectorBytes <= 2 * kTileStateBytes);
    const i64 vector_bytes = steps.state_bytes() * kLanes, down = problem.kept.inner.stride;
    const i64 most = greater(divide(kSweptBytes, vector_bytes).whole & -kLanes, kLanes);
    DPREDUCE_ROLLED
    for (i64 first = 0; first < tile.count; first += most) {
      const i64 rows = lesser(most, tile.count - first);
      if (rows % kLanes) {
        steps.clear(states + rows * vector_bytes, (steps.padded(rows) - rows) * kLanes);
      }
      steps.sweep(states, tile.start.input + first * down, down, rows, piece.count);
      deliver(states, tile, first, rows);
    }
  }

  DPREDUCE_INLINE void read_run(i64 start) const {
    constexpr i64 kTurn = kPlaneSamples / 2;
    const i64 stride = problem.reduced.inner.stride, first = start + piece.first * stride;
    const i64 streamed = steps.streams() ? piece.count & -kLanes : 0;
    if (streamed) steps.stream(states, first, kVectorBytes, streamed / kLanes, kLanes);
    DPREDUCE_ROLLED
    for (i64 done = streamed; done < piece.count; done += kTurn) {
      const i64 count = lesser(kTurn, piece.count - done), rest = count & (kLanes - 1);
      stage(0, {first + done * stride, 0, stride, 1, int(count), 1},
            greater<i64>(schedule.lookahead, kPlaneBytes));
      if (count > rest) steps.absorb(states, planes, count / kLanes, kLanes, kVectorBytes);
      if (rest) steps.absorb(states, planes + (count - rest) * kSize, 1, rest, 0);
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
      const i64 streamed = steps.streams() ? columns & -kLanes : 0;
      if (streamed) steps.stream(states, start + row * down, down, taken, streamed);
      DPREDUCE_ROLLED
      for (i64 column = streamed; column < columns; column += chunk) {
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
