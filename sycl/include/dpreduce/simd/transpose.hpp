// Transposes a block of memory into a dense buffer, through vector registers.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/simd/vectors.hpp>

namespace dpreduce::simd {

// Element (row, column) lies at start + row * row_stride + column * column_stride.
struct Block {
  const char* start;
  i64 row_stride, column_stride;
  int rows, columns;
  const char* later;  // unless null, a transposition helps to prefetch as many bytes from here

  // Field by field. A wider load, as in passing it by value, would wait until the stores that made
  // it and all before them had reached the cache.
  DPREDUCE_INLINE Block copy() const {
    return {start, row_stride, column_stride, rows, columns, later};
  }
};

// Every kernel of a device has its own copy of the staging, and so is kept without the prefetches.
#if defined(__SYCL_DEVICE_ONLY__)
constexpr bool kStagingPrefetches = false;
#else
constexpr bool kStagingPrefetches = true;
#endif

namespace detail {

// Every other line. The operator's loop then asks for them all, so memory is busy during both.
template <int Bytes>
DPREDUCE_INLINE void prefetch_half(const char* later, int offset) {
  if (!kStagingPrefetches || !later) return;
  DPREDUCE_UNROLL
  for (int line = 0; line < Bytes; line += 128) target::prefetch(later + offset + line);
}

// The low or high halves of two vectors, lane by lane, for each Side lanes apart.
template <int Lanes, int Side, int High>
struct Interleave {
  static constexpr int source(int lane) {
    return lane / Side * Side + High * Side / 2 + lane % Side / 2 + lane % 2 * Lanes;
  }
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

// Squares of so many bytes a side. They go two at a time if a vector has the room.
template <class Word, int SideBytes = 16>
struct Squares {
  static constexpr int kSide = SideBytes / sizeof(Word);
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
        using Half = Vec<u64, SideBytes / 8>;
        lines[i] =
            bit_cast<Vec<Word, kColumns>>(target::joined(load<Half>(from), load<Half>(second)));
      }
    }
    transpose(lines);
  }
};

// Every Step-th lane of two vectors, from lane First. Lanes beyond them are junk.
template <int Lanes, int Step, int First>
struct Strided {
  static constexpr int source(int lane) { return (Step * lane + First) % (2 * Lanes); }
};

// Replaces that junk, for a step of three, with the lanes of a third vector.
template <int Lanes, int First>
struct LastThird {
  static constexpr int source(int lane) {
    return 3 * lane + First < 2 * Lanes ? lane : 3 * lane + First - Lanes;
  }
};

// Deals the lanes of consecutive vectors out to them in turn. Rows is three or a power of two.
template <class V, int Rows>
DPREDUCE_INLINE void deal(V (&lines)[Rows]) {
  constexpr int kCount = kLanes<V>;
  if constexpr (Rows == 3) {
    const V a = lines[0], b = lines[1], c = lines[2];
    lines[0] = shuffle<LastThird<kCount, 0>>(shuffle<Strided<kCount, 3, 0>>(a, b), c);
    lines[1] = shuffle<LastThird<kCount, 1>>(shuffle<Strided<kCount, 3, 1>>(a, b), c);
    lines[2] = shuffle<LastThird<kCount, 2>>(shuffle<Strided<kCount, 3, 2>>(a, b), c);
  } else {
    DPREDUCE_UNROLL
    for (int round = 1; round < Rows; round *= 2) {
      V next[Rows];
      DPREDUCE_UNROLL
      for (int i = 0; i < Rows / 2; ++i) {
        next[i] = shuffle<Strided<kCount, 2, 0>>(lines[2 * i], lines[2 * i + 1]);
        next[i + Rows / 2] = shuffle<Strided<kCount, 2, 1>>(lines[2 * i], lines[2 * i + 1]);
      }
      DPREDUCE_UNROLL
      for (int i = 0; i < Rows; ++i) lines[i] = next[i];
    }
  }
}

// Columns that lie end to end are read in whole vectors. False if the block has another shape.
template <class Word, int Rows>
DPREDUCE_INLINE bool transpose_packed(char* buffer, i64 pitch, const Block& block) {
  using V = Native<Word>;
  constexpr i64 kSize = sizeof(Word), kColumnBytes = Rows * kSize;
  if (block.rows != Rows || block.column_stride != kColumnBytes || block.columns < kLanes<V>) {
    return false;
  }
  DPREDUCE_ROLLED
  for (int next = 0; next < block.columns; next += kLanes<V>) {
    const int column = lesser(next, block.columns - kLanes<V>);
    const char* const from = block.start + column * kColumnBytes;
    prefetch_half<Rows * sizeof(V)>(block.later, column * kColumnBytes);
    V lines[Rows];
    DPREDUCE_UNROLL
    for (int i = 0; i < Rows; ++i) lines[i] = load<V>(from + i * sizeof(V));
    deal(lines);
    DPREDUCE_UNROLL
    for (int i = 0; i < Rows; ++i) store(buffer + i * pitch + column * kSize, lines[i]);
  }
  return true;
}

// Returns the columns that it has copied.
template <class Word, int SideBytes>
DPREDUCE_INLINE int transpose_squares(char* buffer, i64 pitch, const Block& block) {
  constexpr int kSize = sizeof(Word), kSide = Squares<Word, SideBytes>::kSide,
                kStep = Squares<Word, SideBytes>::kColumns;
  // A column shorter than a square is read on into the next ones, so the last few must wait.
  int columns = block.columns;
  if (block.rows < kSide) {
    if (block.column_stride < kSize || block.column_stride > 64) return 0;
    for (i64 bytes = block.rows * kSize; bytes < SideBytes; bytes += block.column_stride) --columns;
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
      prefetch_half<kStep * SideBytes>(block.later, (column * block.rows + row * kStep) * kSize);
      Squares<Word, SideBytes> squares;
      squares.read(from + row * kSize, block.column_stride);
      // Backwards, so that the lines which are not wanted can go where a wanted one will.
      char* const to = buffer + row * pitch + column * kSize;
      DPREDUCE_UNROLL
      for (int i = kSide - 1; i >= 0; --i) store(to + (i < rows ? i * pitch : 0), squares.lines[i]);
    }
  }
  return columns;
}

// For a block whose columns are each contiguous. Returns the columns that it has copied.
template <class Word>
DPREDUCE_INLINE int transpose_words(char* buffer, i64 pitch, Block block) {
  constexpr int kSize = sizeof(Word);
  if (block.row_stride < 0) {
    block.start -= (block.rows - 1) * kSize;
    buffer += (block.rows - 1) * pitch;
    pitch = -pitch;
  }
  // Only AVX-512 shuffles two vectors of words freely in one instruction.
  if constexpr (kVectorBytes == 64 && kSize >= 4) {
    if (transpose_packed<Word, 2>(buffer, pitch, block) ||
        transpose_packed<Word, 3>(buffer, pitch, block) ||
        transpose_packed<Word, 4>(buffer, pitch, block) ||
        transpose_packed<Word, 8>(buffer, pitch, block)) {
      return block.columns;
    }
  }
#if defined(DPREDUCE_X86_INTRINSICS) && defined(__AVX512F__)
  // Larger squares take half the loads and stores. A device would take longer to build them.
  if constexpr (kSize >= 4) {
    if (block.rows * kSize > 16) {
      if (const int columns = transpose_squares<Word, 32>(buffer, pitch, block)) return columns;
    }
  }
#endif
  return transpose_squares<Word, 16>(buffer, pitch, block);
}

}  // namespace detail
}  // namespace dpreduce::simd
