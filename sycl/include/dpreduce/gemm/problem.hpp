// What a gemm kernel is told about one launch. _plans/gemm/problem.py packs these structs.
//
// The kernels reduce only along rows. The planner transposes a call that reduces down columns.
//
// GPUs (group_*.hpp) and CPUs (simd_*.hpp) each have three kernels:
//
//   product         multiplies, and then runs the epilogue on each tile
//   stored tiles    runs it on a vendor's panel, a split's partial products or a user's tiles
//   merge           finishes the results that several jobs shared, from their partial states
//
// A CPU has a fourth, in simd_nearest.hpp. Their epilogue scales, adds c and a bias, and reduces.
// Any other is generated, and runs in the kernels of *_generated.hpp.
//
// The factors have no loader. A product converts them as it packs them, between float formats only.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce::gemm {

// In bytes, or in the units of an index.
struct Strides {
  i64 outer_batch, inner_batch, row, column;
};

struct Operand {
  Strides strides;
  Format format;        // of zero bytes if there is no such operand
  u16 rows_are_closer;  // in memory, than columns
  // Four neighbours along the closer dimension may be moved at once, or eight for a matrix unit.
  u16 dense;

  DPREDUCE_INLINE bool present() const { return format.bytes != 0; }
};

// min and argmin are these of negated values, and mean is a sum with a Scaling.
enum class Reducer : u32 { kNone, kSum, kMax, kArgMax, kLogSumExp };

// States are for a merge kernel to finish. A later launch merges its own into an earlier one's.
enum class Writes : u32 { kResults, kStates, kMergedStates };

struct Problem {
  // A product kernel multiplies `a`, rows x depth, by the transpose of `b`, columns x depth. An
  // epilogue kernel adds `depth` copies of `a`, rows x columns. A merge kernel finishes each row of
  // the partial states in `a`.
  Operand a, b, c, bias;
  // Without a reducer, the values. With one, a result or state for each row, or each tile of rows
  // if `whole`, and each job along the columns.
  Operand out;
  i64 copy_stride;  // between copies of `a`, or between the outputs of the jobs along the depth
  i64 rows, columns, depth, inner_batches;
  i64 job_rows, job_columns, job_depth;
  i64 row_jobs, column_jobs, depth_jobs;
  i64 first_job, jobs;
  i64 index_origin;
  Strides index;
  Scaling scaling;
  Reducer reducer;
  u32 negated;
  u32 whole;  // the rows' states are merged too
  Writes writes;
  u32 named_barriers;
  u32 differences;  // a CPU adds (a - b)² in place of a b. A GPU's kernel knows that anyway
  i64 neighbours;   // that SimdNearest keeps for each row
};

// What changes from call to call. dpctl passes whole allocations, hence the offsets.
struct Call {
  i64 a, b, c, bias, out;
  u64 alpha_bits, beta_bits;  // as in Scaling
};

struct Buffers {
  const char *a, *b, *c, *bias;
  char* out;
};

// One job's block of the problem, with the offsets and index of its first row and column. A pointer
// that had passed through local memory would no longer be known to be global.
template <class T>
struct Job {
  i64 a, b, c, bias, out;
  i64 rows, columns, depth, index;
  T alpha, beta;
};

template <class T, bool Product>
DPREDUCE_INLINE Job<T> find_job(const Call& call, const Problem& problem, i64 number) {
  const auto [past_columns, column_job] = divide(number, problem.column_jobs);
  const auto [past_rows, row_job] = divide(past_columns, problem.row_jobs);
  const auto [batch, depth_job] = divide(past_rows, problem.depth_jobs);
  const Quotient batches = divide(batch, problem.inner_batches);
  const i64 row = row_job * problem.job_rows, column = column_job * problem.job_columns;
  const i64 depth = lesser(depth_job * problem.job_depth, problem.depth);
  const auto at = [&](const Strides& strides, i64 down, i64 across) DPREDUCE_LAMBDA {
    return batches.whole * strides.outer_batch + batches.rest * strides.inner_batch +
           down * strides.row + across * strides.column;
  };
  const bool reduces = problem.reducer != Reducer::kNone;
  const i64 out =
      at(problem.out.strides, problem.whole ? row_job : row, reduces ? column_job : column);
  using Word = Unsigned<sizeof(T)>;
  return {call.a + at(problem.a.strides, row, Product ? depth : column),
          call.b + at(problem.b.strides, column, depth),
          call.c + at(problem.c.strides, row, column),
          call.bias + at(problem.bias.strides, row, column),
          call.out + out + depth_job * problem.copy_stride,
          lesser(problem.job_rows, problem.rows - row),
          lesser(problem.job_columns, problem.columns - column),
          lesser(problem.job_depth, problem.depth - depth),
          problem.index_origin + at(problem.index, row, column),
          bit_cast<T>(static_cast<Word>(call.alpha_bits)),
          bit_cast<T>(static_cast<Word>(call.beta_bits))};
}

}  // namespace dpreduce::gemm
