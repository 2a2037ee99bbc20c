// What a scan or a moving window is told. Its samples are an array of outer x length x inner, and
// so are its results.
//
// The axis is cut into pieces, and no job waits for another. One pass finds each piece's total, a
// second links the totals into what lies before each piece, and a third writes the results.
// Only an NVIDIA GPU may do all that in one pass: see look_back.hpp.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/reduce/results.hpp>

namespace dpreduce::scan {

// Neighbouring lanes or items take neighbouring columns, or lie along the axis. For a GPU, a plain
// variant has no initial value and writes the result's own type. A dense one is plain too, and has
// one column, whose results lie side by side.
//
// The others are for generated operators. A GPU's may find only each strip's total, and a CPU's
// lanes may take neighbouring rows.
// clang-format off
enum class Variant : u32 {
  kAcross, kAlong, kPlainAcross, kPlainAlong, kDenseAlong,
  kTotalAcross, kTotalAlong, kTotalDense, kByRows,
};
// clang-format on
// kLead writes the result of no elements before the first.
enum class Stage : u32 { kTotal, kLink, kWrite, kLead, kClear, kLookBack };

constexpr u32 kGroupSize = 128;

struct Work {
  Pass pass;
  Problem problem;  // only its scaling and output
  i64 outer, length, inner;
  i64 first_result, outer_step, step,
      inner_step;  // in bytes, or for a generated operator in results
  i64 piece, pieces;

  i64 width, tiles;  // on a CPU a strip is so many columns of one outer index
  i64 per_job, slot_bytes;

  // A window ends `after` the element that it belongs to. On a GPU the pieces are those of one of
  // the blocks: all the whole pieces that lie inside a window, or one if it is short.
  i64 window, after, min_count, block, blocks, earlier_at;
  u64 neutral_bits;
  u32 averages;  // a sum is divided by its count

  // A scan of one part of a longer axis takes states from `given`, and leaves them in `extra`.
  u32 resumes, carries;
  u32 linked;
  u32 reduces;           // the only result of a strip is its total
  u32 team_log2, share;  // a GPU's item takes `share` elements at a time
  // A bit for each element of a run that starts a short window's block, and for each that the
  // suffixes of its last block lack.
  u32 starts, cut_off;

  DPREDUCE_INLINE Stage stage() const { return Stage(pass.stage); }

  DPREDUCE_INLINE i64 position(i64 row, i64 i, i64 column) const {
    return (row * length + i) * inner + column;
  }

  DPREDUCE_INLINE i64 place(i64 row, i64 i, i64 column) const {
    return first_result + row * outer_step + i * step + column * inner_step;
  }
};

// On a CPU, so many columns of one outer index.
struct Strip {
  i64 row, column, columns;

  static DPREDUCE_INLINE Strip numbered(i64 number, const Work& work) {
    const auto [row, tile] = divide(number, work.tiles);
    return {row, tile * work.width, lesser(work.width, work.inner - tile * work.width)};
  }
};

template <class Op>
using ResultOf = decltype(Op::finish(StateOf<Op>(), Scaling{}));

}  // namespace dpreduce::scan
