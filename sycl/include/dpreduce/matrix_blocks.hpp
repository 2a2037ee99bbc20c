// Operands of the matrix instruction in local memory, and how they get there.
//
// A block is 64 x 64 numbers, in lines that run as the operand does in global memory: along the
// depth, or across it. A line is eight chunks of 16 bytes. Their order differs from line to line,
// so that the same chunk of eight lines lies in all the banks. Hopper's instructions expect just
// that.
#pragma once

#include <dpreduce/matrix.hpp>

namespace dpreduce::matrix {

constexpr u32 kBlockSide = 64, kChunk = 8, kLineBytes = 128, kBlockBytes = kBlockSide * kLineBytes;
constexpr u32 kBlockAlignment = 8 * kLineBytes;

DPREDUCE_INLINE u32 chunk_offset(u32 line, u32 chunk) {
  return line * kLineBytes + (chunk ^ line % 8) * 16;
}

// Of a number, in blocks that follow each other. `side` is its row in Left, or its column in Right.
DPREDUCE_INLINE u32 offset_of(u32 side, u32 step, bool along_depth) {
  if (along_depth) return chunk_offset(side, step / kChunk) + step % kChunk * 2;
  return side / kBlockSide * kBlockBytes + chunk_offset(step, side % kBlockSide / kChunk) +
         side % kChunk * 2;
}

}  // namespace dpreduce::matrix

// Each defines these:
//
//   Local, as_local(pointer)           an address in local memory, to which bytes can be added
//   start_copy(to, from, bytes)        of an aligned chunk, whose other bytes become zero
//   put(to, number)
//   close_copies(), await_copies<N>()  end a group of copies, and wait for all but the last N
//   groups with_directions(a, b, body)        calls body(a, b), with constants where that is needed
//   SubGroupUnit                       multiplies blocks with multiply_add
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
#include <dpreduce/target/ptx_blocks.hpp>
#include <dpreduce/target/ptx_warpgroup.hpp>
#else
#include <dpreduce/target/spirv_blocks.hpp>
#endif
