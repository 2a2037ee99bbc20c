// How a CPU call is cut into jobs.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce::simd {

// A tile is `columns` results along the inner kept dimension. A job is one split of a few tiles.
struct Schedule {
  i64 tiles, tiles_per_row, tiles_per_job;
  i64 inner_chunk, outer_chunk;  // the elements of a run, and the runs, in one split
  i32 columns;
  i32 fold;  // so many narrow contiguous rows are read as one wide row

  DPREDUCE_INLINE i64 jobs_per_split() const { return (tiles + tiles_per_job - 1) / tiles_per_job; }
  DPREDUCE_INLINE i64 jobs(const Problem& problem) const {
    return jobs_per_split() * (problem.finish == Finish::kSecondPass ? 1 : problem.splits());
  }
};

}  // namespace dpreduce::simd
