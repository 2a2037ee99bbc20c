// The matrix instruction: a sub-group multiplies kRows x kDepth by kDepth x kColumns numbers of two
// bytes, and adds the product to float sums. Each item holds a fragment of the three matrices.
//
// It is mma.sync on NVIDIA GPUs from compute capability 8.0. It is DPAS on Xe-HPC, Xe2 and Xe3, in
// a module compiled with -DDPREDUCE_XE_MATRIX. Anywhere else, shuffles stand in for DPAS.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce::matrix {

constexpr u32 kRows = 16, kColumns = 8, kDepth = 16;

DPREDUCE_INLINE u32 lane() { return target::item() % target::kSubGroupSize; }

// The bits of Half or BFloat numbers, two to a word, and the first of those in its low half.
template <u32 Count>
struct Packed {
  static constexpr u32 kPerItem = Count;
  u32 words[Count / 2];

  DPREDUCE_INLINE u16 operator[](u32 i) const { return words[i / 2] >> 16 * (i % 2); }

  // Takes number i from get(i).
  template <class Get>
  DPREDUCE_INLINE void fill(Get get) {
    DPREDUCE_UNROLL
    for (u32 i = 0; i < Count; i += 2) words[i / 2] = u32{get(i)} | u32{get(i + 1)} << 16;
  }
};

}  // namespace dpreduce::matrix

// Each defines these, whose functions say where this item's number i lies:
//
//   Left     Packed, with row(i) and step(i)
//   Right    Packed, with step(i) and column(i)
//   Sums     float values[kPerItem], with row(i) and column(i). They are kItemRows rows of kAcross
//            neighbours each. kSharers consecutive items have the same rows.
//   multiply_add<Element>(sums, left, right), which the whole sub-group must call
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
#include <dpreduce/target/ptx_matrix.hpp>
#else
#include <dpreduce/target/spirv_matrix.hpp>
#endif
