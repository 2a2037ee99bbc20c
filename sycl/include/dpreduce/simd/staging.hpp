// Copies between awkward memory and dense buffers in the cache. None of it depends on the
// operator, so the operators' own loops need exist only for dense data.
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

template <int Lanes, int First>
struct Interleave {
  static constexpr int source(int lane) { return First + lane / 2 + lane % 2 * Lanes; }
};

template <int Lanes>
struct Reverse {
  static constexpr int source(int lane) { return Lanes - 1 - lane; }
};

// Of a vector, and of a second that starts at its last lane: no word beyond the last is read.
template <int Lanes>
struct EveryOther {
  static constexpr int source(int lane) { return 2 * lane + (2 * lane >= Lanes); }
};

// Interleaving the two halves of a square log2(side) times transposes it.
template <class V, int Side>
DPREDUCE_INLINE void transpose(V (&square)[Side]) {
  DPREDUCE_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    V next[Side];
    DPREDUCE_UNROLL
    for (int i = 0; i < Side / 2; ++i) {
      next[2 * i] = shuffle<Interleave<Side, 0>>(square[i], square[i + Side / 2]);
      next[2 * i + 1] = shuffle<Interleave<Side, Side / 2>>(square[i], square[i + Side / 2]);
    }
    DPREDUCE_UNROLL
    for (int i = 0; i < Side; ++i) square[i] = next[i];
  }
}

template <class Word>
DPREDUCE_NOINLINE void gather_words(char* buffer, i64 pitch, Block block) {
  constexpr i64 kSize = sizeof(Word);
  constexpr int kSide = kSize == 8 ? 2 : 4;
  using Edge = Vec<Word, kSide>;
  using Stretch = Vec<Word, 16 / kSize>;
  // Short contiguous runs become rows by transposing small squares.
  const bool transposable = block.row_stride == kSize && kSize > 1;
  const int square_rows = transposable ? block.rows & -kSide : 0;
  const int square_columns = block.columns & -kSide;
  for (int row = 0; row < square_rows; row += kSide) {
    const char* from = block.start + row * kSize;
    for (int column = 0; column < square_columns; column += kSide) {
      Edge square[kSide];
      DPREDUCE_UNROLL
      for (int i = 0; i < kSide; ++i, from += block.column_stride) square[i] = load<Edge>(from);
      transpose(square);
      DPREDUCE_UNROLL
      for (int i = 0; i < kSide; ++i) store(buffer + (row + i) * pitch + column * kSize, square[i]);
    }
  }
  for (int row = 0; row < block.rows; ++row) {
    const char* const from = block.start + row * block.row_stride;
    char* const to = buffer + row * pitch;
    int column = row < square_rows ? square_columns : 0;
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
      const auto words = load<Stretch>(at - (kCount - 1) * kSize);
      return shuffle<Reverse<kCount>>(words, words);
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

}  // namespace detail

// Writes `count` results of type R from a buffer to the output array.
template <class R>
DPREDUCE_NOINLINE void scatter(char* out, i64 stride, Format format, const char* results,
                               int count) {
  int i = 0;
  if (stride == sizeof(R) && format.bytes == sizeof(R)) {
    for (; i + kLanes<Native<R>> <= count; i += kLanes<Native<R>>) {
      store(out + i * sizeof(R), load<Native<R>>(results + i * sizeof(R)));
    }
  }
  for (; i < count; ++i) store_result(out + i * stride, format, load<R>(results + i * sizeof(R)));
}

}  // namespace dpreduce::simd
