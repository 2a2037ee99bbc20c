// The item layer: one work-item reads its share of a run of elements into private state.
//
// An item keeps several vector loads in flight, and checks bounds only on heads and tails. It reads
// columns of bytes in words of four. Where rows do not start at words, as those of RGB pixels do
// not, the planner gives a team at least four items, so that all of an item's rows start at the
// same place in a word.
#pragma once

#include <dpreduce/line.hpp>
#include <dpreduce/loader.hpp>
#include <dpreduce/reduce/read_budget.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

// Of every `stride` lines or elements in a run, an item takes the one at `first`.
struct Share {
  u32 first, stride;
};

struct Run {
  const char* start;  // or, with `position`, a loader's inputs
  i64 position;
  i64 origin;  // the logical index of its first element
  Dim dim;
};

template <class Op, class Element, class Sample, int N, class At>
DPREDUCE_INLINE void absorb_elements(StateOf<Op>& state, const Sample (&values)[N], At at) {
  if constexpr (kAbsorbsNarrow<Op> && std::is_integral_v<Element> && sizeof(Element) <= 2) {
    Op::absorb_narrow(state, values, at);
  } else {
    Op::absorb(state, values, at);
  }
}

// Reads along the reduced dimension.
template <class Op, class Element>
class ParallelReader {
 public:
  static constexpr int kColumns = 1;

  template <bool Dense>
  static DPREDUCE_INLINE void read(StateOf<Op>& state, const Run& run, Share share) {
    // Elements before `head`, and from head + body on, are read singly.
    i64 head = run.dim.size, body = 0, next = share.first;
    if constexpr (Dense) {
      head = lesser<i64>(head, -reinterpret_cast<std::uintptr_t>(run.start) % 16 / sizeof(S));
      body = (run.dim.size - head) & -kLine;
      read_lines(state, run, head, static_cast<u64>(body) / kLine, share);
    } else {
      next = read_strided(state, run, share);
    }
    const i64 stride = Dense ? sizeof(S) : run.dim.stride;
    DPREDUCE_ROLLED
    for (; next < run.dim.size - body; next += share.stride) {
      const i64 i = next < head ? next : next + body;
      absorb_one<Op>(state, decode<Element, T>(load<S>(run.start + i * stride)),
                     run.origin + i * run.dim.step);
    }
  }

 private:
  using T = typename Op::Value;
  using S = Stored<Element>;
  static constexpr int kLine = 16 / sizeof(S);
  static constexpr ReadBudget kBudget = read_budget<Op, Element>();
  static constexpr int kInFlight = kBudget.lines;
  static constexpr int kLinesPerBatch = std::clamp(kBudget.dense_batch / kLine, 1, kInFlight);

  // A line that is longer than a batch is absorbed in pieces, of which this one starts at From.
  template <int Count, int From = 0>
  static DPREDUCE_INLINE void absorb_lines(StateOf<Op>& state, const Line<S, kLine>* lines,
                                           const Run& run, i64 first, u32 stride) {
    constexpr int kBatch = std::min(Count * kLine, kBudget.dense_batch);
    T values[kBatch];
    DPREDUCE_UNROLL
    for (int j = 0; j < kBatch; ++j) {
      values[j] = decode<Element, T>(lines[j / kLine][From + j % kLine]);
    }
    absorb_elements<Op, Element>(state, values, [&](u32 j) DPREDUCE_LAMBDA {
      return run.origin + (first + (j / kLine * stride * kLine + j % kLine + From)) * run.dim.step;
    });
    if constexpr (From + kBatch < kLine) {
      absorb_lines<1, From + kBatch>(state, lines, run, first, stride);
    }
  }

  static DPREDUCE_INLINE void read_lines(StateOf<Op>& state, const Run& run, i64 head, i64 count,
                                         Share share) {
    const i64 stride = share.stride;
    const char* const start = run.start + head * sizeof(S);
    Line<S, kLine> lines[kInFlight] = {};
    i64 i = share.first;
    DPREDUCE_ROLLED
    for (; i + (kInFlight - 1) * stride < count; i += kInFlight * stride) {
      DPREDUCE_UNROLL
      for (int r = 0; r < kInFlight; ++r) {
        lines[r] = Line<S, kLine>::load(start + (i + r * stride) * 16);
      }
      DPREDUCE_UNROLL
      for (int r = 0; r < kInFlight; r += kLinesPerBatch) {
        absorb_lines<kLinesPerBatch>(state, lines + r, run, head + (i + r * stride) * kLine,
                                     share.stride);
      }
    }
    if (i >= count) return;
    // The last lines are also requested together, then absorbed one by one.
    DPREDUCE_UNROLL
    for (int r = 0; r < kInFlight - 1; ++r) {
      if (i + r * stride < count) lines[r] = Line<S, kLine>::load(start + (i + r * stride) * 16);
    }
    DPREDUCE_ROLLED
    for (; i < count; i += stride) {
      absorb_lines<1>(state, lines, run, head + i * kLine, share.stride);
      DPREDUCE_UNROLL
      for (int r = 0; r < kInFlight - 2; ++r) lines[r] = lines[r + 1];
    }
  }

  // Returns the first of this item's elements that is still unread.
  static DPREDUCE_INLINE i64 read_strided(StateOf<Op>& state, const Run& run, Share share) {
    constexpr int kBatch = kBudget.strided_batch;
    const i64 stride = share.stride;
    i64 i = share.first;
    DPREDUCE_ROLLED
    for (; i + (kBatch - 1) * stride < run.dim.size; i += kBatch * stride) {
      T values[kBatch];
      const char* address = run.start + i * run.dim.stride;
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j, address += stride * run.dim.stride) {
        values[j] = decode<Element, T>(load<S>(address));
      }
      Op::absorb(state, values, [&](u32 j) DPREDUCE_LAMBDA {
        return run.origin + (i + j * share.stride) * run.dim.step;
      });
    }
    return i;
  }
};

// The same through a loader, whose lines have as many samples as suit its arrays.
template <class Op>
class ParallelReader<Op, Loaded> {
 public:
  static constexpr int kColumns = 1;

  template <bool>
  static DPREDUCE_INLINE void read(StateOf<Op>& state, const Run& run, Share share) {
    const Cursor cursor(run.start, run.position);
    const i64 size = run.dim.size, stride = share.stride, head = lesser<i64>(cursor.head(), size);
    i64 done = head;
    with_batch<Op, kBatch>([&](auto batch) DPREDUCE_LAMBDA {
      if constexpr (batch > kSmallBatch) {
        DPREDUCE_ROLLED
        for (; done + batch * stride <= size; done += batch * stride) {
          absorb<batch>(state, run, cursor, done + i64{share.first} * width(batch), stride);
        }
      }
    });
    u32 line;
    i64 next, end = size;
    with_batch<Op, kSmallBatch>([&](auto batch) DPREDUCE_LAMBDA {
      line = width(batch);
      next = done + i64{share.first} * line;
      DPREDUCE_ROLLED
      for (; next + (batch - line) * stride + line <= size; next += batch * stride) {
        absorb<batch>(state, run, cursor, next, stride);
      }
    });
    // The item's last lines, and then its share of the head.
    DPREDUCE_ROLLED
    for (int turn = 0; turn < 2; ++turn, next = share.first, line = 1, end = head) {
      DPREDUCE_ROLLED
      for (u32 taken = 1; next < end; next += taken++ & (line - 1) ? 1 : (stride - 1) * line + 1) {
        absorb<1>(state, run, cursor, next, stride);
      }
    }
  }

 private:
  static constexpr int kBatch = read_budget<Op, Loaded>().dense_batch;
  static constexpr int kSmallBatch = std::min(kBatch, 4);

  static DPREDUCE_INLINE u32 width(u32 batch) { return lesser(dpreduce_width(), batch); }

  template <int N>
  static DPREDUCE_INLINE void absorb(StateOf<Op>& state, const Run& run, const Cursor& cursor,
                                     i64 first, i64 stride) {
    const u32 line = width(N);
    SampleOf<Op> samples[N];
    cursor.load(samples, first, stride * line);
    Op::absorb(state, samples, [&](u32 j) DPREDUCE_LAMBDA {
      return run.origin + (first + (j & -line) * stride + (j & (line - 1))) * run.dim.step;
    });
  }
};

// Reads across neighbouring results: an item holds one state for each of its columns.
template <class Op, class Element>
class PerpendicularReader {
  using T = typename Op::Value;
  using S = Stored<Element>;
  static constexpr ReadBudget kBudget = read_budget<Op, Element>();

 public:
  static constexpr int kColumns = kBudget.columns;

  // An item's columns lie `spacing` bytes apart, or for a loader so many columns. Only the first
  // `count` exist.
  struct Columns {
    i64 spacing;
    int count;
  };

  template <bool Dense>
  static DPREDUCE_INLINE void read(StateOf<Op> (&states)[kColumns], const Run& run, Columns columns,
                                   Share share) {
    constexpr int kInFlight = Dense ? kBudget.dense_rows : kBudget.strided_rows;
    // In blocks, a batch is of neighbouring rows, and the team's members take batches in turns.
    bool in_blocks = false;
    if constexpr (kLoaded<Element>) in_blocks = dpreduce_in_blocks();
    const u32 down = in_blocks ? 1 : share.stride;
    i64 row = share.first;
    const auto read_all = [&](auto load_row) DPREDUCE_LAMBDA {
      with_batch<Op, kInFlight>([&](auto batch) DPREDUCE_LAMBDA {
        if (in_blocks) row *= batch;
        read_rows<batch>(states, run, row, down, share.stride, load_row);
      });
      if constexpr (kInFlight > 1) read_rows<1>(states, run, row, down, down, load_row);
    };
    if constexpr (kLoaded<Element>) {
      const Cursor cursor(run.start, run.position);
      read_all([&](auto& samples, i64 number, const char*) DPREDUCE_LAMBDA {
        cursor.load(samples, number, columns.spacing, columns.count, down);
      });
    } else {
      if constexpr (!Dense && sizeof(S) == 1) {
        read_unaligned_words(states, run, columns, row, share.stride);
      }
      read_all([&](auto& values, i64, const char* address)
                   DPREDUCE_LAMBDA { load_values<Dense>(values, address, columns); });
    }
  }

 private:
  template <bool Dense>
  static DPREDUCE_INLINE void load_values(T (&values)[kColumns], const char* address,
                                          Columns columns) {
    if constexpr (Dense) {
      const auto line = Line<S, kColumns>::load(address);
      DPREDUCE_UNROLL
      for (int c = 0; c < kColumns; ++c) values[c] = decode<Element, T>(line[c]);
    } else {
      DPREDUCE_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        // A missing column repeats the first, which spares the loop a bound check.
        const i64 offset = c < columns.count ? c * columns.spacing : 0;
        values[c] = decode<Element, T>(load<S>(address + offset));
        target::need_now(values[c]);
      }
    }
  }

  // Adjacent bytes in rows of any length, such as the channels of pixels, are cut out of two words.
  // Those reach past an item's columns, so the last rows are left unread.
  static DPREDUCE_INLINE void read_unaligned_words(StateOf<Op> (&states)[kColumns], Run run,
                                                   Columns columns, i64& row, u32 stride) {
    using Word = Line<S, 4>;
    if (columns.spacing != 1 || run.dim.stride <= 0 || stride * run.dim.stride % 4) return;
    const u32 skew = (reinterpret_cast<std::uintptr_t>(run.start) + row * run.dim.stride) % 4;
    run.start -= skew;
    run.dim.size -= 2 * sizeof(u32);
    const auto load_row = [&](auto& values, i64, const char* address) DPREDUCE_LAMBDA {
      const u64 low = Word::load(address).words[0], high = Word::load(address + 4).words[0];
      const Word line{static_cast<u32>((high << 32 | low) >> 8 * skew)};
      DPREDUCE_UNROLL
      for (int c = 0; c < kColumns; ++c) values[c] = decode<Element, T>(line[c]);
    };
    // A costly operator gains by skipping missing columns. A cheap one loses more by the branches.
    const int absorbed = sizeof(StateOf<Op>) > 8 ? columns.count : kColumns;
    read_rows<kBudget.unaligned_rows>(states, run, row, stride, stride, load_row, absorbed);
  }

  // Reads batches of Rows rows, `down` apart, while whole ones remain, and leaves `row` at the
  // first unread one. Batches start Rows * stride apart. Only the first `count` states absorb them.
  template <int Rows, class LoadRow>
  static DPREDUCE_INLINE void read_rows(StateOf<Op> (&states)[kColumns], const Run& run, i64& row,
                                        u32 down, u32 stride, LoadRow load_row,
                                        int count = kColumns) {
    // A loader may branch, and a later row's load would then wait for an earlier row's work.
    constexpr int kTogether =
        kLoaded<Element> && !kFewRegisters ? std::min(Rows, 16 / kColumns) : 1;
    const i64 pitch = stride * run.dim.stride, end = run.dim.size - (Rows - 1) * i64{down};
    const char* address = run.start + row * run.dim.stride;
    DPREDUCE_ROLLED
    for (; row < end; row += Rows * i64{stride}) {
      SampleOf<Op> values[kColumns][Rows];
      DPREDUCE_UNROLL
      for (int r = 0; r < Rows; r += kTogether, address += kTogether * pitch) {
        SampleOf<Op> lines[kTogether * kColumns];
        load_row(lines, row + r * i64{down}, address);
        DPREDUCE_UNROLL
        for (int j = 0; j < kTogether * kColumns; ++j)
          values[j % kColumns][r + j / kColumns] = lines[j];
      }
      if constexpr (kSharesCount<Op>) {
        // Told so, the compiler keeps one count, and divides by it once.
        DPREDUCE_UNROLL
        for (int c = 1; c < kColumns; ++c) states[c].count = states[0].count;
      }
      DPREDUCE_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        if (c > 0 && c >= count) continue;
        absorb_elements<Op, Element>(states[c], values[c], [&](u32 r) DPREDUCE_LAMBDA {
          return run.origin + (row + r * down) * run.dim.step;
        });
      }
    }
  }
};

}  // namespace dpreduce
