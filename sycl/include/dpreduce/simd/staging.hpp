// Copies from awkward memory to dense buffers in the cache. None of it depends on the operator, so
// the operators' own loops need exist only for dense data.
//
// Data are copied a few kilobytes at a time, while a later tile is prefetched:
//
//   strided or reversed             are gathered
//   short rows                      are transposed, so that each lane takes a row
//   columns of small matrices       are laid side by side as one wide matrix
//   columns of one narrow matrix    are folded: several rows are read as one wide row
#pragma once

#include <dpreduce/simd/transpose.hpp>

namespace dpreduce::simd {
namespace detail {

// Of a vector, and of a second that starts at its last lane: no word beyond the last is read.
template <int Lanes>
struct EveryOther {
  static constexpr int source(int lane) { return 2 * lane + (2 * lane >= Lanes); }
};

template <class Word>
DPREDUCE_NOINLINE void gather_words(char* buffer, i64 pitch, const Block& given) {
  const Block block = given.copy();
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
DPREDUCE_NOINLINE inline void gather_cells(char* buffer, i64 pitch, const Block& given, int bytes) {
#if !defined(__SYCL_DEVICE_ONLY__)
  // A cell of a word's size is transposed as one. A device would have to build each size.
  if (bytes == 2) return gather_words<u16>(buffer, pitch, given);
  if (bytes == 4) return gather_words<u32>(buffer, pitch, given);
  if (bytes == 8) return gather_words<u64>(buffer, pitch, given);
#endif
  const Block block = given.copy();
  // The inner loop takes the longer side.
  struct Side {
    i64 cells, from, to;
  } outer{block.rows, block.row_stride, pitch}, inner{block.columns, block.column_stride, bytes};
  if (block.rows > block.columns) {
    outer = inner;
    inner = {block.rows, block.row_stride, pitch};
  }
  const auto each_cell = [&](auto copy) DPREDUCE_LAMBDA {
    DPREDUCE_ROLLED
    for (i64 line = 0, asked = 0; line < outer.cells; ++line) {
      const i64 due = kStagingPrefetches && block.later ? (line + 1) * inner.cells * bytes : 0;
      DPREDUCE_ROLLED
      for (; asked < due; asked += 128) prefetch_half<128>(block.later, asked);
      const char* from = block.start + line * outer.from;
      char* to = buffer + line * outer.to;
      _Pragma("GCC unroll 4") for (i64 left = inner.cells; left > 0; --left) {
        copy(to, from);
        to += inner.to;
        from += inner.from;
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
