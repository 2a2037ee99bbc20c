// Copies one operand of a product to blocks in local memory, one stage of depth at a time.
#pragma once

#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/matrix_blocks.hpp>

namespace dpreduce::gemm {

// Width rows of an operand. In memory a stage is lines of 8 chunks along the depth, or of Width / 8
// along the rows. An item copies the same chunk of every few lines.
template <u32 Width>
class BlockLoader {
  static constexpr u32 kSide = matrix::kBlockSide, kChunk = matrix::kChunk;
  static constexpr u32 kCopies = Width * kSide / kChunk / kMaxGroupSize;
  static constexpr u32 kUnroll = matrix::kCopiesInBackground ? kCopies : 2;

 public:
  static constexpr u32 kBytes = Width * matrix::kLineBytes;

  // So many rows and steps exist from `corner` on. Whatever lies outside becomes zero.
  static DPREDUCE_INLINE void fetch(matrix::Local blocks, const Operand& operand, bool along_depth,
                                    const char* corner, u32 rows, u32 depth, u32 item) {
    const Strides& strides = operand.strides;
    const i64 pitch = along_depth ? strides.row : strides.column;
    const u32 chunks = along_depth ? 8 : Width / kChunk;
    const u32 line = along_depth ? item / 8 : item / (Width / kChunk);
    const u32 lines = along_depth ? kMaxGroupSize / 8 : kSide / kCopies;
    const char* const start = corner + line * pitch;
    const u32 chunk = item & (chunks - 1);
    const matrix::Local first =
        blocks + chunk / 8 * kSide * matrix::kLineBytes + matrix::chunk_offset(line, chunk % 8);
    const auto to = [&](u32 n) DPREDUCE_LAMBDA { return first + n * lines * matrix::kLineBytes; };
    // Stepping it is quicker than multiplying, which a linked kernel's compiler would keep.
    const i64 step = lines * pitch;
    const char* from = start + 16 * chunk;
    if (operand.dense && rows >= Width && depth >= kSide) {
#pragma unroll kUnroll
      for (u32 n = 0; n < kCopies; ++n, from += step) matrix::start_copy(to(n), from, 16);
      return;
    }
    const i32 lines_left = i32(along_depth ? rows : depth) - i32(line);
    const i32 left = i32(along_depth ? depth : rows) - i32(kChunk * chunk);
    // The work-groups at an edge keep to the quick way, as the call waits for them.
    if (operand.dense && (left <= 0 || left >= i32{kChunk})) {
      const i32 whole_lines = left > 0 ? lines_left : 0;
#pragma unroll kUnroll
      for (u32 n = 0; n < kCopies; ++n, from += step) {
        matrix::start_copy(to(n), from, i32(n * lines) < whole_lines ? 16 : 0);
      }
      return;
    }
    const i64 stride = along_depth ? strides.column : strides.row;
    DPREDUCE_ROLLED
    for (u32 n = 0; n < kCopies; ++n) {
      const i32 count = i32(n * lines) < lines_left ? left : 0;
      const char* const source = start + n * step + kChunk * chunk * stride;
      if (operand.dense) {
        matrix::start_copy(to(n), source, 2 * count);
      } else {
        gather(to(n), source, stride, count);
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
