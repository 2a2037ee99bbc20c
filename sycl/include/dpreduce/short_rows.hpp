// Many short reductions. Read one by one, their loads would be few, narrow and scattered, so a
// work-group copies a tile of them to local memory in whole lines, and an item takes each there.
#pragma once

#include <dpreduce/item.hpp>
#include <dpreduce/results.hpp>

namespace dpreduce {

// A tile's memory is one segment, in which each `cell` of neighbouring results has a slab of its
// own; or else one segment for each element of a result.
struct ShortRowSchedule {
  i64 tiles_per_row;
  u32 results_per_tile;    // whole cells
  u32 cell, cell_inverse;  // the latter is 2^31 / cell, rounded up
  u32 segments, segment_lines_log2;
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

  // Each segment keeps its alignment. Returns where the first one starts.
  DPREDUCE_INLINE u32 fill(const char* start, i64 stride, u32 bytes,
                           const ShortRowSchedule& schedule) {
    const u32 origin = reinterpret_cast<std::uintptr_t>(start) % 16;
    const auto each_line = [&](auto body) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (u32 r = 0, q = target::item(); r < kLinesPerItem; ++r, q += target::items()) {
        const u32 segment = q >> schedule.segment_lines_log2;
        const u32 first = origin + segment * schedule.pitch;
        const u32 byte = -first % 16 + (q - (segment << schedule.segment_lines_log2)) * 16;
        if (segment < schedule.segments && byte + 16 <= bytes) {
          body(r, start + segment * stride + byte, first + byte);
        }
      }
    };
    Whole lines[kLinesPerItem] = {};
    each_line([&](u32 r, const char* from, u32) DPREDUCE_LAMBDA { lines[r] = Whole::load(from); });
    // The elements before and after a segment's whole lines.
    constexpr u32 kEdge = 16 / sizeof(S);
    DPREDUCE_ROLLED
    for (u32 i = target::item(); i < schedule.segments * 2 * kEdge; i += target::items()) {
      const u32 segment = i / (2 * kEdge), first = origin + segment * schedule.pitch;
      const u32 head = lesser(-first % 16, bytes), tail = bytes - (bytes - head) % 16;
      const u32 byte = (i & kEdge ? tail : 0) + i % kEdge * sizeof(S);
      if (byte < (i & kEdge ? bytes : head)) {
        store(at(first + byte), load<S>(start + segment * stride + byte));
      }
    }
    each_line([&](u32 r, const char*, u32 to) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (int w = 0; w < Whole::kWords; ++w) store(at(to) + w * sizeof(Word), lines[r].words[w]);
    });
    target::barrier();
    return origin;
  }

 private:
  static constexpr u32 kMostSegments = 16;
  static constexpr u32 kBytes = kMaxGroupSize * kLinesPerItem * 16 + kMostSegments * 16;
  Word words_[kBytes / sizeof(Word) + kBytes / 128];
};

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
  const auto [row, position] = divide(problem.first_job + target::group(), schedule.tiles_per_row);
  const i64 first = position * schedule.results_per_tile;
  const u32 count = lesser<i64>(schedule.results_per_tile, across.size - first);
  const Offsets offsets = locate(problem.kept, buffers.table, row);
  const char* const start =
      buffers.start.in + offsets.input + position * (cells_in(schedule.results_per_tile) * slab);
  const u32 origin =
      tile.fill(start, problem.reduced.inner.stride, cells_in(count) * slab, schedule);

  DPREDUCE_ROLLED
  for (u32 result = target::item(); result < count; result += target::items()) {
    const u32 cell = cells_in(result);
    u32 byte = origin + cell * slab + (result - cell * schedule.cell) * sizeof(S), done = 0;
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
    write_result<Op>(buffers.out, offsets.step + (first + result) * across.step, state, problem);
  }
}

}  // namespace dpreduce
