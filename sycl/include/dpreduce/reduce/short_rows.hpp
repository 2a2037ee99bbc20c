// Many short reductions. Read one by one, their loads would be few, narrow and scattered, so a
// work-group copies a tile of them to local memory in whole lines, and an item takes each there.
//
// The reductions may run along the rows of N x 4, or the columns of 4 x N or of small matrices.
#pragma once

#include <dpreduce/reduce/item.hpp>
#include <dpreduce/reduce/results.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce {

// A tile's memory is one segment, in which each `cell` of neighbouring results has a slab of its
// own; or else one segment for each element of a result.
struct ShortRowSchedule {
  i64 tiles_per_row;
  u32 tile_bytes;              // of each segment
  u32 results_per_tile;        // whole cells
  u32 cell, cell_inverse;      // the latter is 2^31 / cell, rounded up
  u32 segments, sharers_log2;  // the items that fetch each
  u32 pitch;  // from one element of a result to the next in local memory; its stride, modulo 16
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

  // Each segment keeps its alignment, and has its own share of the items.
  DPREDUCE_INLINE void fill(const char* start, u32 origin, i64 stride, u32 bytes,
                            const ShortRowSchedule& schedule) {
    const u32 sharers = 1u << schedule.sharers_log2, seat = target::item() & (sharers - 1);
    const u32 segment = target::item() >> schedule.sharers_log2;
    const u32 first = origin + segment * schedule.pitch;
    start += segment * stride;
    if (segment >= schedule.segments) bytes = 0;
    const u32 head = lesser(-first % 16, bytes), tail = bytes - (bytes - head) % 16;

    Whole lines[kLinesPerItem] = {};
    DPREDUCE_UNROLL
    for (u32 r = 0, byte = head + seat * 16; r < kLinesPerItem; ++r, byte += sharers * 16) {
      if (byte < tail) lines[r] = Whole::load(start + byte);
    }
    DPREDUCE_UNROLL
    for (u32 r = 0, byte = head + seat * 16; r < kLinesPerItem; ++r, byte += sharers * 16) {
      if (byte < tail) {
        DPREDUCE_UNROLL
        for (int w = 0; w < Whole::kWords; ++w)
          store(at(first + byte) + w * sizeof(Word), lines[r].words[w]);
      }
    }
    // The elements before and after the whole lines.
    DPREDUCE_ROLLED
    for (u32 i = seat * sizeof(S); i < head + bytes - tail; i += sharers * sizeof(S)) {
      const u32 byte = i < head ? i : i - head + tail;
      store(at(first + byte), load<S>(start + byte));
    }
    target::barrier();
  }

 private:
  static constexpr u32 kMostSegments = 16;
  static constexpr u32 kBytes = kMaxGroupSize * kLinesPerItem * 16 + kMostSegments * 16;
  Word words_[kBytes / sizeof(Word) + kBytes / 128];
};

// Rows that are each one aligned line need no local memory, as neighbouring loads are neighbours.
template <class Op, class Element>
DPREDUCE_INLINE void reduce_single_lines(const char* start, u32 count, char* out, i64 step,
                                         i64 stride, const Problem& problem) {
  using Whole = typename RowTile<Element>::Whole;
  using T = typename Op::Value;
  constexpr int kLength = 16 / sizeof(Stored<Element>);
  Whole lines[kLinesPerItem];
  DPREDUCE_UNROLL
  for (u32 r = 0; r < kLinesPerItem; ++r) {
    lines[r] = Whole::load(start + 16 * lesser(target::item() + r * target::items(), count - 1));
  }
  each_in_turn(lines, [&](const Whole& line, u32 r) DPREDUCE_LAMBDA {
    T values[kLength];
    DPREDUCE_UNROLL
    for (int j = 0; j < kLength; ++j) values[j] = decode<Element, T>(line[j]);
    StateOf<Op> state = identity_of<Op>();
    Op::absorb(state, values, [](u32 j) DPREDUCE_LAMBDA { return i64{j}; });
    if (target::item() + r * target::items() < count) {
      write_result<Op>(out, step + r * stride, state, problem);
    }
  });
}

template <class Op, class Element>
DPREDUCE_INLINE void reduce_short_rows(const Buffers& buffers, const Problem& problem,
                                       const ShortRowSchedule& schedule, RowTile<Element>& tile) {
  using T = typename Op::Value;
  using S = Stored<Element>;
  const Dim& across = problem.kept.inner;  // its stride is from one cell to the next
  const u32 length = problem.reduced.inner.size, slab = across.stride, pitch = schedule.pitch;
  const auto cells_in = [&](u32 results) DPREDUCE_LAMBDA {
    return static_cast<u32>(u64{2 * results} * schedule.cell_inverse >> 32);
  };
  i64 position = problem.first_job + target::group();
  const char* start = buffers.in;
  i64 step = 0;
  if (problem.kept.outer_rank) {
    const auto [row, rest] = divide(position, schedule.tiles_per_row);
    const Offsets offsets = locate(problem.kept, buffers.table, row);
    position = rest;
    start += offsets.input;
    step = offsets.step;
  }
  const i64 first = position * schedule.results_per_tile;
  const u32 count = lesser<i64>(schedule.results_per_tile, across.size - first);
  start += position * schedule.tile_bytes;
  const u32 origin = reinterpret_cast<std::uintptr_t>(start) % 16;
  const i64 stride = across.step * target::items();
  step += (first + target::item()) * across.step;
  if constexpr (!kFewRegisters && sizeof(S) >= 4 && sizeof(StateOf<Op>) <= 16) {
    if (slab == 16 && schedule.cell == 1 && schedule.segments == 1 && !origin) {
      return reduce_single_lines<Op, Element>(start, count, buffers.out, step, stride, problem);
    }
  }
  tile.fill(start, origin, problem.reduced.inner.stride, cells_in(count) * slab, schedule);

  const u32 gap = slab - schedule.cell * sizeof(S);  // from a cell's end to the next one
  DPREDUCE_ROLLED
  for (u32 result = target::item(); result < count; result += target::items(), step += stride) {
    u32 byte = origin + result * sizeof(S) + cells_in(result) * gap, done = 0;
    StateOf<Op> state = identity_of<Op>();
    const auto absorb = [&](auto batch) DPREDUCE_LAMBDA {
      T values[batch];
      DPREDUCE_UNROLL
      for (u32 j = 0; j < batch; ++j, byte += pitch) {
        values[j] = decode<Element, T>(load<S>(tile.at(byte)));
      }
      Op::absorb(state, values, [&](u32 j) DPREDUCE_LAMBDA { return i64{done + j}; });
      done += batch;
    };
    if (length & 1) absorb(std::integral_constant<u32, 1>{});
    if (length & 2) absorb(std::integral_constant<u32, 2>{});
    if (length & 4) absorb(std::integral_constant<u32, 4>{});
    DPREDUCE_ROLLED
    while (done < length) absorb(std::integral_constant<u32, 8>{});
    write_result<Op>(buffers.out, step, state, problem);
  }
}

}  // namespace dpreduce
