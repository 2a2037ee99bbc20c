// What the sort of labels is told. Its samples are the labels, and `out` gets the groups' offsets.
#pragma once

#include <dpreduce/frame.hpp>

namespace dpreduce::groups {

enum class SortStage : u32 { kCount, kSum, kMove, kOffsets };
constexpr u32 kDigitBits = 8, kDigits = 1 << kDigitBits;

struct SortWork {
  Pass pass;
  i64 length, groups, piece, pieces;
  // In the scratch. Each side is the keys and then their indices.
  i64 from_at, to_at, counts_at;
  u32 shift;
};

}  // namespace dpreduce::groups
