// Copies one operand of a product to blocks in local memory, one stage of depth at a time.
#pragma once

#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/matrix_blocks.hpp>

namespace dpreduce::gemm {

// Width rows of an operand. An item copies the same chunk of every 32nd line.
template <u32 Width>
class BlockLoader {
  static constexpr u32 kSide = matrix::kBlockSide, kChunk = matrix::kChunk;
  static constexpr u32 kLines = kMaxGroupSize / 8, kPerBlock = kSide / kLines;

 public:
  static constexpr u32 kBytes = Width * matrix::kLineBytes;

  // So many rows and steps exist from `corner` on. Whatever lies outside becomes zero.
  static DPREDUCE_INLINE void fetch(matrix::Local blocks, const Operand& operand, bool along_depth,
                                    const char* corner, u32 rows, u32 depth, u32 item) {
    const Strides& strides = operand.strides;
    const i64 pitch = along_depth ? strides.row : strides.column;
    const u32 line = item / 8, chunk = item % 8;
    const matrix::Local first = blocks + matrix::chunk_offset(line, chunk);
    const auto source = [&](u32 n) DPREDUCE_LAMBDA {
      return corner + line * pitch + n % kPerBlock * kLines * pitch +
             n / kPerBlock * kSide * strides.row;
    };
    if (operand.dense && rows >= Width && depth >= kSide) {
      constexpr u32 kUnroll = matrix::kCopiesInBackground ? Width / kLines : 2;
#pragma unroll kUnroll
      for (u32 n = 0; n < Width / kLines; ++n) {
        matrix::start_copy(first + n * kLines * matrix::kLineBytes, source(n) + 16 * chunk, 16);
      }
      return;
    }
    const i64 stride = along_depth ? strides.column : strides.row;
    DPREDUCE_ROLLED
    for (u32 n = 0; n < Width / kLines; ++n) {
      const i32 rows_left = rows - n / kPerBlock * kSide, own_line = line + n % kPerBlock * kLines;
      const bool exists = own_line < (along_depth ? rows_left : i32(depth));
      const i32 left = exists ? (along_depth ? i32(depth) : rows_left) - i32(kChunk * chunk) : 0;
      const matrix::Local to = first + n * kLines * matrix::kLineBytes;
      const char* const from = left > 0 ? source(n) + kChunk * chunk * stride : corner;
      if (operand.dense) {
        matrix::start_copy(to, from, 2 * greater(lesser<i32>(left, kChunk), 0));
      } else {
        gather(to, from, stride, left);
      }
    }
  }

 private:
  static DPREDUCE_INLINE void gather(matrix::Local to, const char* from, i64 stride, i32 count) {
    constexpr i32 kAtOnce = matrix::kCopiesInBackground ? kChunk : 1;
    DPREDUCE_ROLLED
    for (i32 first = 0; first < i32{kChunk}; first += kAtOnce) {
      u16 numbers[kAtOnce];
      DPREDUCE_UNROLL
      for (i32 i = 0; i < kAtOnce; ++i, from += stride) {
        numbers[i] = first + i < count ? load<u16>(from) : 0;
      }
      DPREDUCE_UNROLL
      for (i32 i = 0; i < kAtOnce; ++i) matrix::put(to + 2 * (first + i), numbers[i]);
    }
  }
};

}  // namespace dpreduce::gemm
