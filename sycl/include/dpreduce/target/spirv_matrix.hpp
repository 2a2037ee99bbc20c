// matrix.hpp for Intel GPUs, after cl_intel_subgroup_matrix_multiply_accumulate.
//
// That instruction gives each item a column of the product. Here it computes the transpose, so an
// item has a row, and can reduce it alone. Its matrix A is then Right, and its matrix B is Left.
#pragma once

#if defined(__SYCL_DEVICE_ONLY__) && defined(DPREDUCE_XE_MATRIX)
#define DPREDUCE_DPAS(name)                                                      \
  SYCL_EXTERNAL __attribute__((convergent)) dpreduce::matrix::Eight<float> name( \
      dpreduce::matrix::Eight<short>, dpreduce::matrix::Eight<int>,              \
      dpreduce::matrix::Eight<float>)
namespace dpreduce::matrix {
template <class T>
using Eight = T __attribute__((ext_vector_type(8)));
}
DPREDUCE_DPAS(intel_sub_group_f16_f16_matrix_mad_k16);
DPREDUCE_DPAS(intel_sub_group_bf16_bf16_matrix_mad_k16);
#endif

namespace dpreduce::matrix {

struct Left : Packed<16> {
  static DPREDUCE_INLINE u32 row(u32) { return lane(); }
  static DPREDUCE_INLINE u32 step(u32 i) { return i; }
};

struct Right : Packed<8> {
  static DPREDUCE_INLINE u32 step(u32) { return lane(); }
  static DPREDUCE_INLINE u32 column(u32 i) { return i; }
};

struct Sums {
  static constexpr u32 kItemRows = 1, kAcross = 8, kSharers = 1, kPerItem = 8;
  float values[kPerItem];

  static DPREDUCE_INLINE u32 row(u32) { return lane(); }
  static DPREDUCE_INLINE u32 column(u32 i) { return i; }
};

template <class Element>
DPREDUCE_INLINE void multiply_add(Sums& sums, const Left& left, const Right& right) {
#if defined(DPREDUCE_DPAS)
  const auto a = bit_cast<Eight<short>>(right);
  const auto b = bit_cast<Eight<int>>(left);
  const auto c = bit_cast<Eight<float>>(sums);
  if constexpr (std::is_same_v<Element, Half>) {
    sums = bit_cast<Sums>(intel_sub_group_f16_f16_matrix_mad_k16(a, b, c));
  } else {
    sums = bit_cast<Sums>(intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c));
  }
#else
  // Item k has step k of Right. Left's steps pass through its first word, so no index is variable.
  Left rest = left;
  DPREDUCE_ROLLED
  for (u32 step = 0; step < kDepth; ++step) {
    const float own = decode<Element, float>(rest[0]);
    Right theirs;
    DPREDUCE_UNROLL
    for (u32 w = 0; w < 4; ++w) theirs.words[w] = target::shuffle(right.words[w], step);
    DPREDUCE_UNROLL
    for (u32 c = 0; c < kColumns; ++c) sums.values[c] += own * decode<Element, float>(theirs[c]);
    rest.fill([before = rest](u32 i) DPREDUCE_LAMBDA { return before[(i + 1) % kDepth]; });
  }
#endif
}

}  // namespace dpreduce::matrix
