// A whole reduction on a CPU, as independent jobs: host threads and the work-items of a SYCL CPU
// device run the same ones. The jobs depend on the plan alone, never on who runs them.
//
// A job walks its own contiguous piece, since a GPU's interleaved reads would defeat a CPU's
// prefetchers. It reads four long streams in turns: four rows, or the quarters of one. Where that
// is slower, as on Zen 4, Zen 5 and Skylake, the threshold `streams` makes it read one stream and
// prefetch that into the second-level cache. A loader of several arrays reads one stream of each.
#pragma once

#include <dpreduce/reduce/simd_parallel.hpp>
#include <dpreduce/reduce/simd_perpendicular.hpp>
#include <dpreduce/simd/schedule.hpp>

namespace dpreduce::simd {

template <class Op, class Element, Lines Direction>
class Reduction {
 public:
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const Schedule& schedule, i64 job) {
    const i64 split = schedule.split_of(job);
    const Piece piece = schedule.piece_of(split, problem);
    const Dims& kept = problem.kept;
    schedule.each_tile(job, kept, buffers.table, [&](const TilePlace& tile) DPREDUCE_LAMBDA {
      const Results results{{buffers, problem},
                            tile.start.input,
                            buffers.out,
                            tile.start.step,
                            reinterpret_cast<State*>(buffers.partials),
                            (split * kept.outer_count + tile.row) * kept.inner.size + tile.column,
                            tile.count};
      if (problem.finish == Finish::kSecondPass) {
        merge_splits(results, problem);
      } else if constexpr (Direction == Lines::kParallel) {
        reduce_streams(results, piece, buffers.table, problem, schedule);
      } else {
        reduce_tile(results, piece, buffers.table, problem, schedule);
      }
    });
  }

 private:
  using State = StateOf<Op>;

  struct Results {
    Source<Op, Element> input;
    i64 position;
    char* out;
    i64 step;
    State* partials;
    i64 first_partial;
    int count;
  };

  static DPREDUCE_INLINE void deliver(const State& state, int column, const Results& results,
                                      const Problem& problem) {
    if (problem.finish == Finish::kFirstPass) {
      results.partials[results.first_partial + column] = state;
    } else {
      const i64 step = results.step + column * problem.kept.inner.step;
      scalar_step<Op, WriteStep<Op>>(results.out, step, &state, &problem);
    }
  }

  static DPREDUCE_INLINE void merge_splits(const Results& results, const Problem& problem) {
    const i64 pitch = problem.kept.outer_count * problem.kept.inner.size;
    State* const totals = results.partials + results.first_partial;
    DPREDUCE_ROLLED
    for (u32 split = 1, splits = problem.splits(); split < splits; ++split) {
      DPREDUCE_ROLLED
      for (int c = 0; c < results.count; ++c) {
        merge_relocated<Op>(totals[c], totals[split * pitch + c], 0, 1);
      }
    }
    DPREDUCE_ROLLED
    for (int c = 0; c < results.count; ++c) deliver(totals[c], c, results, problem);
  }

  // Each stream goes through its own share of the results, so that it is long.
  static DPREDUCE_INLINE void reduce_streams(const Results& results, const Piece& piece,
                                             const Dim* table, const Problem& problem,
                                             const Schedule& schedule) {
    const int most = schedule.fold, share = (results.count + most - 1) / most;
    Streams<Op, Element> streams;
    DPREDUCE_ROLLED
    for (int c = 0; c < share; ++c) {
      int count = most;
      while (c + (count - 1) * share >= results.count) --count;
      streams.reduce(results.input, results.position + c * problem.kept.inner.stride, count, share,
                     piece, table, problem, schedule);
      DPREDUCE_ROLLED
      for (int k = 0; k < count; ++k) deliver(streams.totals[k], c + k * share, results, problem);
    }
  }

  // Folding needs one reduced dimension, and a tile that holds whole rows.
  static DPREDUCE_INLINE void reduce_tile(const Results& results, const Piece& piece,
                                          const Dim* table, const Problem& problem,
                                          const Schedule& schedule) {
    const Dim& down = problem.reduced.inner;
    const int fold = schedule.fold;
    Walk walk{down.stride * fold, problem.kept.inner.stride, schedule.cell, problem.dense != 0,
              schedule.lookahead};
    if (fold > 1 && down.stride != results.count * walk.across) {
      walk = {walk.down, down.stride, results.count, false, walk.lookahead};
    }
    const i64 rows = divide(piece.count, fold).whole;
    const i64 start = results.position + piece.first * down.stride;
    Tile<Op, Element> tile(results.input, results.count * fold, walk.dense);
    DPREDUCE_ROLLED
    for (i64 run = piece.first_run; run < piece.end_run; ++run) {
      tile.absorb(start + locate(problem.reduced, table, run).input, rows, walk);
    }
    if (fold == 1 && problem.finish == Finish::kNone && !problem.output.keeps_state)
      return tile.write(results.out, results.step, problem);

    DPREDUCE_ROLLED
    for (int c = 0; c < results.count; ++c) {
      State total = identity_of<Op>();
      if (rows > 0) {
        total = tile.state(c);
        if constexpr (kIndexed<Op>) Op::relocate(total, piece.first, fold);
        DPREDUCE_ROLLED
        for (int f = 1; f < fold; ++f) {
          merge_relocated<Op>(total, tile.state(f * results.count + c), piece.first + f, fold);
        }
      }
      const i64 taken = rows * fold;
      results.input.absorb_singly(total,
                                  start + taken * down.stride + c * problem.kept.inner.stride, down,
                                  piece.count - taken, piece.first + taken, 1, tile.planes());
      deliver(total, c, results, problem);
    }
  }
};

}  // namespace dpreduce::simd
