// Copies a block of any floats and strides into the cache, as dense vectors of T.
#pragma once

#include <dpreduce/simd/staging.hpp>

namespace dpreduce::gemm {

// Packed columns come in strips of two vectors.
template <class T>
constexpr int kStrip = 2 * kLanes<simd::Native<T>>;

template <class T>
struct Packed {
  T* start;
  int row_pitch, strip_pitch = kStrip<T>;

  DPREDUCE_INLINE T* at(u32 row, u32 column) const {
    return start + row * row_pitch + column / kStrip<T> * strip_pitch + column % kStrip<T>;
  }
};

template <class V>
DPREDUCE_INLINE V get(const Lane<V>* address) {
  return load<V>(reinterpret_cast<const char*>(address));
}

template <class V>
DPREDUCE_INLINE void put(Lane<V>* address, V values) {
  store(reinterpret_cast<char*>(address), values);
}

namespace detail {

template <class Element, class T>
DPREDUCE_INLINE void pack_singly(Packed<T> to, const simd::Block& block, int first_row,
                                 int first_column, Format format) {
  for (int row = first_row; row < block.rows; ++row) {
    const char* const from = block.start + row * block.row_stride;
    for (int column = first_column; column < block.columns; ++column) {
      *to.at(row, column) = load_value<Element, T>(from + column * block.column_stride, format);
    }
  }
}

template <class Element, class T>
DPREDUCE_INLINE void pack_rows(Packed<T> to, const simd::Block& block) {
  using V = simd::Native<T>;
  using S = Stored<Element>;
  const int columns = block.columns & -kStrip<T>;
  for (int row = 0; row < block.rows; ++row) {
    const char* from = block.start + row * block.row_stride;
    T* strip = to.at(row, 0);
    for (int column = 0; column < columns; column += kStrip<T>, strip += to.strip_pitch) {
      DPREDUCE_UNROLL
      for (int v = 0; v < 2; ++v, from += kLanes<V> * sizeof(S)) {
        put(strip + v * kLanes<V>, decode<Element, V>(load<Vec<S, kLanes<V>>>(from)));
      }
    }
  }
  pack_singly<Element>(to, block, 0, columns, {});
}

// The columns are contiguous, so small squares of them are transposed.
template <class T>
DPREDUCE_INLINE void pack_columns(Packed<T> to, const simd::Block& block) {
  constexpr int kSide = 16 / sizeof(T);
  using Edge = Vec<T, kSide>;
  const int rows = block.rows & -kSide, columns = block.columns & -kSide;
  for (int column = 0; column < columns; column += kSide) {
    const char* from = block.start + column * block.column_stride;
    T* corner = to.at(0, column);
    for (int row = 0; row < rows; row += kSide, from += sizeof(Edge)) {
      Edge square[kSide];
      DPREDUCE_UNROLL
      for (int i = 0; i < kSide; ++i) {
        square[i] = load<Edge>(from + i * block.column_stride);
      }
      simd::detail::transpose(square);
      DPREDUCE_UNROLL
      for (int i = 0; i < kSide; ++i, corner += to.row_pitch) put(corner, square[i]);
    }
  }
  if (columns < block.columns) pack_singly<T>(to, block, 0, columns, {});
  pack_singly<T>(to, block, rows, 0, {});
}

// Halves are widened along their columns first, which takes whole vectors.
template <class Element>
DPREDUCE_INLINE void pack_half_columns(Packed<float> to, const simd::Block& block) {
  constexpr int kWidth = kStrip<float>, kLength = 64;
  float widened[kWidth * kLength];
  for (int column = 0; column < block.columns; column += kWidth) {
    for (int row = 0; row < block.rows; row += kLength) {
      const int rows = lesser(block.rows - row, kLength);
      const int columns = lesser(block.columns - column, kWidth);
      const char* const corner =
          block.start + row * block.row_stride + column * block.column_stride;
      pack_rows<Element, float>({widened, kLength},
                                {corner, block.column_stride, 2, columns, rows});
      pack_columns<float>({to.at(row, column), to.row_pitch},
                          {reinterpret_cast<const char*>(widened), 4, 4 * kLength, rows, columns});
    }
  }
}

template <class Element, class T>
DPREDUCE_INLINE void pack_native(Packed<T> to, const simd::Block& block) {
  constexpr i64 kSize = sizeof(Stored<Element>);
  if (block.column_stride == kSize) {
    pack_rows<Element>(to, block);
  } else if (block.row_stride != kSize) {
    pack_singly<Element>(to, block, 0, 0, {});
  } else if constexpr (kSize == 2) {
    pack_half_columns<Element>(to, block);
  } else {
    pack_columns(to, block);
  }
}

}  // namespace detail

// The rest of the last strip is zeroed: it is computed and dropped, and junk could be a slow
// subnormal.
template <class T>
DPREDUCE_NOINLINE void pack(Packed<T> to, simd::Block block, Format format) {
  using V = simd::Native<T>;
  if (block.columns % kStrip<T>) {
    for (int row = 0; row < block.rows; ++row) {
      T* const strip = to.at(row, block.columns & -kStrip<T>);
      put(strip, V{});
      put(strip + kLanes<V>, V{});
    }
  }
  if (format.swapped) {
    detail::pack_singly<Mixed>(to, block, 0, 0, format);
  } else if (format.bytes == sizeof(T)) {
    detail::pack_native<T>(to, block);
  } else if constexpr (std::is_same_v<T, float>) {
    format.kind == Format::kBFloat ? detail::pack_native<BFloat>(to, block)
                                   : detail::pack_native<Half>(to, block);
  }
}

}  // namespace dpreduce::gemm
