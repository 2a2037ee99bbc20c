// How a CPU call is cut into jobs.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce::simd {

// The results of one tile: `count` from `column` on, along the inner kept dimension of `row`.
struct TilePlace {
  i64 number, row, column;
  int count;
  Offsets start;
};

// The part of the reduced dimensions that one job covers.
struct Piece {
  i64 first_run, end_run;
  i64 first, count;  // along the inner dimension
};

// A tile is `columns` results along the inner kept dimension. A job is one split of a few tiles.
struct Schedule {
  i64 tiles, tiles_per_row, tiles_per_job;
  i64 inner_chunk, outer_chunk;  // the elements of a run, and the runs, in one split
  i32 columns;
  // Across results, so many narrow rows are read as one wide row. Along them, so many results are
  // read at once.
  i32 fold;
  i32 cell;       // the inner kept dimension's stride is from so many neighbours to the next
  i32 lookahead;  // bytes to prefetch ahead
  i32 quarters;   // a long result is read as four streams, in turns

  DPREDUCE_INLINE i64 jobs_per_split() const { return (tiles + tiles_per_job - 1) / tiles_per_job; }
  DPREDUCE_INLINE i64 jobs(const Problem& problem) const {
    return jobs_per_split() * (problem.finish == Finish::kSecondPass ? 1 : problem.splits());
  }
  DPREDUCE_INLINE i64 split_of(i64 job) const { return divide(job, jobs_per_split()).whole; }

  DPREDUCE_INLINE Piece piece_of(i64 split, const Problem& problem) const {
    const auto [outer, inner] = divide(split, problem.inner_splits);
    const i64 first_run = outer * outer_chunk, size = problem.reduced.inner.size;
    const i64 first = lesser(inner * inner_chunk, size);
    return {first_run, lesser(first_run + outer_chunk, problem.reduced.outer_count), first,
            lesser(inner_chunk, size - first)};
  }

  template <class Body>
  DPREDUCE_INLINE void each_tile(i64 job, const Dims& kept, const Dim* table, Body body) const {
    const i64 first = divide(job, jobs_per_split()).rest * tiles_per_job;
    const i64 end = lesser(first + tiles_per_job, tiles);
    DPREDUCE_ROLLED
    for (i64 t = first; t < end; ++t) {
      const auto [row, tile_in_row] = divide(t, tiles_per_row);
      const i64 column = tile_in_row * columns;
      TilePlace place{t, row, column,
                      static_cast<int>(lesser<i64>(columns, kept.inner.size - column)),
                      locate(kept, table, row)};
      place.start.advance(kept.inner, column);
      if (cell > 1) place.start.input -= (column - divide(column, cell).whole) * kept.inner.stride;
      body(place);
    }
  }
};

}  // namespace dpreduce::simd
