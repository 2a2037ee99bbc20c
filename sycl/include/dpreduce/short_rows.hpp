// Many short rows lying end to end. Read row by row, their loads would be narrow and scattered, so
// a work-group copies a tile of them to local memory in whole lines, and an item takes a row there.
#pragma once

#include <dpreduce/item.hpp>
#include <dpreduce/results.hpp>

namespace dpreduce {

struct ShortRowSchedule {
  u32 rows_per_tile;  // a tile starts on a 16-byte boundary, and fits kLinesPerItem lines an item
};

constexpr u32 kLinesPerItem = 4;

template <class Element>
class RowTile {
 public:
  using S = Stored<Element>;
  using Whole = Line<S, 16 / sizeof(S)>;
  using Word = typename Whole::Word;

  // A word of padding after every 128 bytes keeps rows of 2^n elements out of each other's banks.
  DPREDUCE_INLINE char* at(u32 byte) {
    return reinterpret_cast<char*>(words_) + (byte + byte / 128 * static_cast<u32>(sizeof(Word)));
  }

  DPREDUCE_INLINE void fill(const char* start, u32 bytes) {
    const u32 first = target::item() * 16, stride = target::items() * 16, whole = bytes & -16;
    Whole lines[kLinesPerItem] = {};
    DPREDUCE_UNROLL
    for (u32 r = 0, byte = first; r < kLinesPerItem; ++r, byte += stride) {
      if (byte < whole) lines[r] = Whole::load(start + byte);
    }
    DPREDUCE_UNROLL
    for (u32 r = 0, byte = first; r < kLinesPerItem; ++r, byte += stride) {
      if (byte < whole) {
        DPREDUCE_UNROLL
        for (int w = 0; w < Whole::kWords; ++w)
          store(at(byte) + w * sizeof(Word), lines[r].words[w]);
      }
    }
    const u32 spare = whole + target::item() * sizeof(S);
    if (spare < bytes) store(at(spare), load<S>(start + spare));
    target::barrier();
  }

 private:
  static constexpr u32 kBytes = kMaxGroupSize * kLinesPerItem * 16;
  Word words_[kBytes / sizeof(Word) + kBytes / 128];
};

template <class Op, class Element>
DPREDUCE_INLINE void reduce_short_rows(const Buffers& buffers, const Problem& problem,
                                       const ShortRowSchedule& schedule, RowTile<Element>& tile) {
  using T = typename Op::Value;
  using S = Stored<Element>;
  const u32 length = problem.reduced.inner.size, row_bytes = length * sizeof(S);
  const i64 first_row = (problem.first_job + target::group()) * schedule.rows_per_tile;
  const u32 rows = lesser<i64>(schedule.rows_per_tile, problem.kept.inner.size - first_row);
  tile.fill(buffers.start.in + first_row * row_bytes, rows * row_bytes);

  DPREDUCE_ROLLED
  for (u32 row = target::item(); row < rows; row += target::items()) {
    StateOf<Op> state = identity_of<Op>();
    u32 done = 0;
    const auto absorb = [&](auto count) DPREDUCE_LAMBDA {
      T values[count];
      DPREDUCE_UNROLL
      for (u32 j = 0; j < count; ++j) {
        values[j] = decode<Element, T>(load<S>(tile.at(row * row_bytes + (done + j) * sizeof(S))));
      }
      Op::absorb(state, values, [&](u32 j) DPREDUCE_LAMBDA { return i64{done + j}; });
      done += count;
    };
    if (length & 1) absorb(std::integral_constant<u32, 1>{});
    if (length & 2) absorb(std::integral_constant<u32, 2>{});
    if (length & 4) absorb(std::integral_constant<u32, 4>{});
    DPREDUCE_ROLLED
    while (done < length) absorb(std::integral_constant<u32, 8>{});
    write_result<Op>(buffers.out, (first_row + row) * problem.kept.inner.step, state, problem);
  }
}

}  // namespace dpreduce
