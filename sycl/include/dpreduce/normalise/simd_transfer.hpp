// Moves a block of elements into a buffer of the operator's type, and results back out of it.
#pragma once

#include <dpreduce/simd/staging.hpp>

namespace dpreduce::simd {

// The buffer's rows are whole vectors, `pitch` bytes apart. Narrow elements are converted in place.
template <class Element, class T>
DPREDUCE_NOINLINE void block_to_buffer(char* buffer, i64 pitch, Block block) {
  using V = Native<T>;
  using Packed = Vec<Stored<Element>, kLanes<V>>;
  const int last = (block.columns - 1) / kLanes<V>;
  const bool dense =
      block.column_stride == sizeof(Stored<Element>) && block.columns % kLanes<V> == 0;
  if (!dense) {
    DPREDUCE_ROLLED
    for (int row = 0; row < block.rows; ++row)
      store(buffer + row * pitch + last * sizeof(Packed), Packed{});
    detail::gather_words<Unsigned<sizeof(Stored<Element>)>>(buffer, pitch, block);
    if (sizeof(Packed) == sizeof(V)) return;
  }
  DPREDUCE_ROLLED
  for (int row = 0; row < block.rows; ++row) {
    char* const to = buffer + row * pitch;
    const auto convert_at = [&](const char* from, int v) DPREDUCE_LAMBDA {
      store(to + v * sizeof(V), decode<Element, V>(load<Packed>(from + v * sizeof(Packed))));
    };
    DPREDUCE_ROLLED
    for (int v = 0; dense && v <= last; ++v) convert_at(block.start + row * block.row_stride, v);
    DPREDUCE_ROLLED
    for (int v = last; !dense && v >= 0; --v) convert_at(to, v);
  }
}

// `block` gives the shape and strides of what lies at `out`.
template <class Element, class T>
DPREDUCE_NOINLINE void buffer_to_block(char* out, Block block, const char* buffer, i64 pitch) {
  using V = Native<T>;
  constexpr int kWidth = kLanes<V>;
  const int whole = block.column_stride == sizeof(Stored<Element>) ? block.columns & -kWidth : 0;
  DPREDUCE_ROLLED
  for (int row = 0; row < block.rows; ++row, out += block.row_stride, buffer += pitch) {
    int column = 0;
    DPREDUCE_ROLLED
    for (; column < whole; column += kWidth) {
      store(out + column * block.column_stride,
            encode<Element>(load<V>(buffer + column * sizeof(T))));
    }
    _Pragma("GCC unroll 4") for (; column < block.columns; ++column) {
      store(out + column * block.column_stride,
            encode<Element>(load<T>(buffer + column * sizeof(T))));
    }
  }
}

}  // namespace dpreduce::simd
