// Copies from awkward memory to dense buffers in the cache. None of it depends on the operator, so
// the operators' own loops need exist only for dense data.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/simd/vectors.hpp>

namespace dpreduce::simd {

// Element (row, column) lies at start + row * row_stride + column * column_stride.
struct Block {
  const char* start;
  i64 row_stride, column_stride;
  int rows, columns;
};

namespace detail {

// The low or high halves of two vectors, lane by lane, for each Side lanes apart.
template <int Lanes, int Side, int High>
struct Interleave {
  static constexpr int source(int lane) {
    return lane / Side * Side + High * Side / 2 + lane % Side / 2 + lane % 2 * Lanes;
  }
};

// Of a vector, and of a second that starts at its last lane: no word beyond the last is read.
template <int Lanes>
struct EveryOther {
  static constexpr int source(int lane) { return 2 * lane + (2 * lane >= Lanes); }
};

// Interleaving the two halves of a square log2(side) times transposes it. Vectors with more lanes
// than that hold squares side by side.
template <class V, int Side>
DPREDUCE_INLINE void transpose(V (&square)[Side]) {
  DPREDUCE_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    V next[Side];
    DPREDUCE_UNROLL
    for (int i = 0; i < Side / 2; ++i) {
      next[2 * i] = shuffle<Interleave<kLanes<V>, Side, 0>>(square[i], square[i + Side / 2]);
      next[2 * i + 1] = shuffle<Interleave<kLanes<V>, Side, 1>>(square[i], square[i + Side / 2]);
    }
    DPREDUCE_UNROLL
    for (int i = 0; i < Side; ++i) square[i] = next[i];
  }
}

// Squares of 16 bytes a side. They go two at a time if a vector has the room.
template <class Word>
struct Squares {
  static constexpr int kSide = 16 / sizeof(Word);
  static constexpr int kColumns = kLanes<Native<Word>> > kSide ? 2 * kSide : kSide;
  Vec<Word, kColumns> lines[kSide];

  // Each line is then one of the rows.
  DPREDUCE_INLINE void read(const char* from, i64 column_stride) {
    const char* second = from + kSide * column_stride;
    DPREDUCE_UNROLL
    for (int i = 0; i < kSide; ++i, from += column_stride, second += column_stride) {
      if constexpr (kColumns == kSide) {
        lines[i] = load<Vec<Word, kSide>>(from);
      } else {
        lines[i] = bit_cast<Vec<Word, kColumns>>(
            target::joined(load<Vec<u64, 2>>(from), load<Vec<u64, 2>>(second)));
      }
    }
    transpose(lines);
  }
};

// For a block whose columns are each contiguous. Returns the columns that it has copied.
template <class Word>
DPREDUCE_INLINE int transpose_words(char* buffer, i64 pitch, Block block) {
  constexpr int kSize = sizeof(Word), kSide = Squares<Word>::kSide, kStep = Squares<Word>::kColumns;
  if (block.row_stride < 0) {
    block.start -= (block.rows - 1) * kSize;
    buffer += (block.rows - 1) * pitch;
    pitch = -pitch;
  }
  // A column shorter than a square is read on into the next ones, so the last few must wait.
  int columns = block.columns;
  if (block.rows < kSide) {
    if (block.column_stride < kSize || block.column_stride > 64) return 0;
    for (i64 bytes = block.rows * kSize; bytes < 16; bytes += block.column_stride) --columns;
  }
  if (columns < kStep) return 0;
  const int rows = lesser(block.rows, kSide);
  DPREDUCE_ROLLED
  for (int next_column = 0; next_column < columns; next_column += kStep) {
    // The last squares overlap their neighbours, not the end.
    const int column = lesser(next_column, columns - kStep);
    const char* const from = block.start + column * block.column_stride;
    DPREDUCE_ROLLED
    for (int next_row = 0; next_row < block.rows; next_row += kSide) {
      const int row = lesser(next_row, block.rows - rows);
      Squares<Word> squares;
      squares.read(from + row * kSize, block.column_stride);
      // Backwards, so that the lines which are not wanted can go where a wanted one will.
      char* const to = buffer + row * pitch + column * kSize;
      DPREDUCE_UNROLL
      for (int i = kSide - 1; i >= 0; --i) store(to + (i < rows ? i * pitch : 0), squares.lines[i]);
    }
  }
  return columns;
}

template <class Word>
DPREDUCE_NOINLINE void gather_words(char* buffer, i64 pitch, Block block) {
  constexpr i64 kSize = sizeof(Word);
  using Stretch = Vec<Word, kSize == 1 ? 16 : Squares<Word>::kColumns>;
  const bool transposable =
      block.rows > 1 && (block.row_stride == kSize || block.row_stride == -kSize);
  const int transposed = transposable ? transpose_words<Word>(buffer, pitch, block) : 0;
  if (transposed == block.columns) return;
  for (int row = 0; row < block.rows; ++row) {
    const char* const from = block.start + row * block.row_stride;
    char* const to = buffer + row * pitch;
    int column = transposed;
    constexpr int kCount = kLanes<Stretch>;
    const auto copy = [&](i64 words_apart, auto stretch_at) DPREDUCE_LAMBDA {
      if (block.column_stride != words_apart * kSize) return;
      DPREDUCE_ROLLED
      for (; column + kCount <= block.columns; column += kCount) {
        store(to + column * kSize, stretch_at(from + column * words_apart * kSize));
      }
    };
    copy(0, [](const char* at) DPREDUCE_LAMBDA { return splat<Stretch>(load<Word>(at)); });
    copy(1, [](const char* at) DPREDUCE_LAMBDA { return load<Stretch>(at); });
    copy(-1, [](const char* at) DPREDUCE_LAMBDA {
      target::prefetch(at - 1024);
      return reversed(load<Stretch>(at - (kCount - 1) * kSize));
    });
    copy(2, [](const char* at) DPREDUCE_LAMBDA {
      return shuffle<EveryOther<kCount>>(load<Stretch>(at),
                                         load<Stretch>(at + (kCount - 1) * kSize));
    });
    _Pragma("GCC unroll 4") for (; column < block.columns; ++column) {
      store(to + column * kSize, load<Word>(from + column * block.column_stride));
    }
  }
}

// Likewise for a block of cells, each two or more contiguous bytes. An odd size takes two moves
// that overlap.
DPREDUCE_NOINLINE inline void gather_cells(char* buffer, i64 pitch, Block block, int bytes) {
  const auto each_cell = [&](auto copy) DPREDUCE_LAMBDA {
    DPREDUCE_ROLLED
    for (int row = 0; row < block.rows; ++row) {
      const char* from = block.start + row * block.row_stride;
      char *to = buffer + row * pitch, *const end = to + block.columns * bytes;
      _Pragma("GCC unroll 4") for (; to < end; to += bytes, from += block.column_stride) {
        copy(to, from);
      }
    }
  };
  const auto in_moves_of = [&](auto word) DPREDUCE_LAMBDA {
    using Word = decltype(word);
    const int last = bytes - sizeof word;
    if (last < 0) return false;
    if (last == 0) {
      each_cell([](char* to, const char* from) DPREDUCE_LAMBDA { store(to, load<Word>(from)); });
      return true;
    }
    each_cell([&](char* to, const char* from) DPREDUCE_LAMBDA {
      store(to, load<Word>(from));
      if constexpr (sizeof word == 32) {
        DPREDUCE_ROLLED
        for (int at = 32; at < last; at += 32) store(to + at, load<Word>(from + at));
      }
      store(to + last, load<Word>(from + last));
    });
    return true;
  };
  in_moves_of(Vec<u64, 4>{}) || in_moves_of(Vec<u64, 2>{}) || in_moves_of(u64{}) ||
      in_moves_of(u32{}) || in_moves_of(u16{});
}

}  // namespace detail
}  // namespace dpreduce::simd
