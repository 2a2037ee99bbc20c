// What a grouped reduction is told. Its samples are an array of outer x length x inner, and its
// results one of outer x groups x inner.
//
// The frame's `given` holds the labels or offsets. `extra` is a flag for a label beyond the groups.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/reduce/results.hpp>

namespace dpreduce::groups {

// On a CPU, the variants with one column have loops of their own.
enum class Variant : u32 { kTables, kSegments, kColumnTables, kColumnSegments, kSorted, kAtomics };
enum class Stage : u32 { kRead, kJoin, kFinish, kClear };

// So many tails of chunks are joined at each level.
constexpr i64 kFanIn = 64;
// The most columns in a CPU's strip.
constexpr i64 kMostStripColumns = 256;

struct Work {
  Pass pass;
  Problem problem;  // only its scaling and output
  i64 outer, length, inner, groups;
  i64 step;           // from one result to the next
  i64 piece, pieces;  // into which the axis is cut
  i64 width, tiles;   // a strip is so many columns of one outer index, and `inner` has so many
  i64 per_job;
  i64 slot_bytes;    // of one table, or of one strip's states
  i64 level;         // the chunks behind each tail that is being joined
  i64 marks_at;      // in the scratch: each chunk's owner, or which groups have elements
  i64 order_at;      // likewise: the indices in the order of their labels
  u32 wide_indices;  // labels and offsets are 64 bits wide, and not 32
  u32 skips_empty;   // the results of empty groups have been filled in

  DPREDUCE_INLINE Stage stage() const { return Stage(pass.stage); }
  DPREDUCE_INLINE i64 strips() const { return outer * tiles; }

  DPREDUCE_INLINE i64 index(const char* given, i64 i) const {
    return wide_indices ? load<i64>(given + 8 * i) : load<i32>(given + 4 * i);
  }
};

struct Strip {
  i64 first_sample, first_result, columns;

  static DPREDUCE_INLINE Strip numbered(i64 number, const Work& work) {
    const auto [outer, tile] = divide(number, work.tiles);
    const i64 column = tile * work.width;
    return {outer * work.length * work.inner + column, outer * work.groups * work.inner + column,
            lesser(work.width, work.inner - column)};
  }
};

// Whether an element with this label belongs to a group.
DPREDUCE_INLINE bool is_group(i64 label, i64 groups, char* too_large) {
  if (__builtin_expect(static_cast<u64>(label) < static_cast<u64>(groups), 1)) return true;
  if (label >= 0) *too_large = 1;
  return false;
}

}  // namespace dpreduce::groups
