// The item layer: one work-item reads its share of a run of elements into private state.
#pragma once

#include <algorithm>
#include <dpreduce/general.hpp>
#include <dpreduce/reduce/read_budget.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

// Of every `stride` lines or elements in a run, an item takes the one at `first`.
struct Share {
  u32 first, stride;
};

struct Run {
  Cursor start;
  i64 origin;  // the logical index of its first element
  Dim dim;
};

// Consecutive elements that one instruction loads. Narrow ones stay packed while it is in flight.
template <class S, int Count>
struct Line {
  using Word = Unsigned<std::clamp<int>(4, sizeof(S), Count * sizeof(S))>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(S), kWords = Count / kPerWord;
  Word words[kWords];

  // Last says that the cache need not keep it.
  template <bool Last = false>
  static DPREDUCE_INLINE Line load(const char* address) {
    if constexpr (Last) return bit_cast<Line>(target::load_last<Vec<Word, kWords>>(address));
    return bit_cast<Line>(*reinterpret_cast<const Vec<Word, kWords>*>(address));
  }

  DPREDUCE_INLINE S operator[](int i) const {
    Word word = words[i / kPerWord];
    if constexpr (sizeof(S) == 1) word = target::as_scalar(word);
    return bit_cast<S>(static_cast<Unsigned<sizeof(S)>>(word >> 8 * sizeof(S) * (i % kPerWord)));
  }
};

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
      head = lesser<i64>(head, -reinterpret_cast<std::uintptr_t>(run.start.in) % 16 / sizeof(S));
      body = (run.dim.size - head) & -kLine;
      read_lines(state, run, head, static_cast<u64>(body) / kLine, share);
    } else {
      next = read_strided(state, run, share);
    }
    const i64 stride = Dense ? sizeof(S) : run.dim.stride;
    DPREDUCE_ROLLED
    for (; next < run.dim.size - body; next += share.stride) {
      const i64 i = next < head ? next : next + body;
      absorb_one<Op>(state, decode<Element, T>(load<S>(run.start.in + i * stride)),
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
    Op::absorb(state, values, [&](u32 j) DPREDUCE_LAMBDA {
      return run.origin + (first + (j / kLine * stride * kLine + j % kLine + From)) * run.dim.step;
    });
    if constexpr (From + kBatch < kLine) {
      absorb_lines<1, From + kBatch>(state, lines, run, first, stride);
    }
  }

  static DPREDUCE_INLINE void read_lines(StateOf<Op>& state, const Run& run, i64 head, i64 count,
                                         Share share) {
    const i64 stride = share.stride;
    const char* const start = run.start.in + head * sizeof(S);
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
      const char* address = run.start.in + i * run.dim.stride;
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

// Reads across neighbouring results: an item holds one state for each of its columns.
template <class Op, class Element>
class PerpendicularReader {
  using T = typename Op::Value;
  using S = Stored<Element>;
  static constexpr ReadBudget kBudget = read_budget<Op, Element>();

 public:
  static constexpr int kColumns = kBudget.columns;

  // An item's columns lie `spacing` bytes apart, and only the first `count` exist.
  struct Columns {
    i64 spacing;
    int count;
  };

  template <bool Dense>
  static DPREDUCE_INLINE void read(StateOf<Op> (&states)[kColumns], const Run& run, Columns columns,
                                   Share share) {
    constexpr int kInFlight = Dense ? kBudget.dense_rows : kBudget.strided_rows;
    i64 row = share.first;
    read_rows<kInFlight, Dense>(states, run, columns, row, share.stride);
    read_rows<1, Dense>(states, run, columns, row, share.stride);
  }

 private:
  // Reads batches of Rows rows while whole ones remain, and leaves `row` at the first unread one.
  template <int Rows, bool Dense>
  static DPREDUCE_INLINE void read_rows(StateOf<Op> (&states)[kColumns], const Run& run,
                                        Columns columns, i64& row, u32 stride) {
    const i64 pitch = stride * run.dim.stride, end = run.dim.size - (Rows - 1) * i64{stride};
    const char* address = run.start.in + row * run.dim.stride;
    DPREDUCE_ROLLED
    for (; row < end; row += Rows * i64{stride}) {
      T values[kColumns][Rows];
      DPREDUCE_UNROLL
      for (int r = 0; r < Rows; ++r, address += pitch) {
        if constexpr (Dense) {
          const auto line = Line<S, kColumns>::load(address);
          DPREDUCE_UNROLL
          for (int c = 0; c < kColumns; ++c) values[c][r] = decode<Element, T>(line[c]);
        } else {
          DPREDUCE_UNROLL
          for (int c = 0; c < kColumns; ++c) {
            // A missing column repeats the first, which spares the loop a bound check.
            const i64 offset = c < columns.count ? c * columns.spacing : 0;
            values[c][r] = decode<Element, T>(load<S>(address + offset));
            target::need_now(values[c][r]);
          }
        }
      }
      if constexpr (kSharesCount<Op>) {
        // Told so, the compiler keeps one count, and divides by it once.
        DPREDUCE_UNROLL
        for (int c = 1; c < kColumns; ++c) states[c].count = states[0].count;
      }
      DPREDUCE_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        Op::absorb(states[c], values[c], [&](u32 r) DPREDUCE_LAMBDA {
          return run.origin + (row + r * stride) * run.dim.step;
        });
      }
    }
  }
};

// Reads whatever a recipe describes. An item has one result, so this serves both directions.
template <class Op>
struct GeneralReader {
  static constexpr int kColumns = 1;

  static DPREDUCE_INLINE void read(StateOf<Op>& state, const Run& run, Share share,
                                   const Recipe& recipe) {
    constexpr int kBatch = read_budget<Op, Mixed>().strided_batch;
    const i64 stride = share.stride;
    DPREDUCE_ROLLED
    for (i64 i = share.first; i < run.dim.size; i += kBatch * stride) {
      int count = kBatch;
      DPREDUCE_ROLLED
      while (i + (count - 1) * stride >= run.dim.size) --count;
      SampleOf<Op> samples[kBatch];
      read_samples<Op>(samples, run.start.along(run.dim, i), run.dim, stride, count, recipe);
      const auto index = [&](u32 j) DPREDUCE_LAMBDA {
        return run.origin + (i + j * share.stride) * run.dim.step;
      };
      if (kBatch > 1 && count == kBatch) {
        Op::absorb(state, samples, index);
      } else {
        each_in_turn(samples, [&](const SampleOf<Op>& sample, int j) DPREDUCE_LAMBDA {
          if (j < count) absorb_one<Op>(state, sample, index(j));
        });
      }
    }
  }
};

}  // namespace dpreduce
