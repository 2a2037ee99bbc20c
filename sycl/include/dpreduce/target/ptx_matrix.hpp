// matrix.hpp for NVIDIA GPUs: mma.sync.m16n8k16.
#pragma once

namespace dpreduce::matrix {

struct Left : Packed<8> {
  static DPREDUCE_INLINE u32 row(u32 i) { return lane() / 4 + i / 2 % 2 * 8; }
  static DPREDUCE_INLINE u32 step(u32 i) { return lane() % 4 * 2 + i % 2 + i / 4 * 8; }
};

struct Right : Packed<4> {
  static DPREDUCE_INLINE u32 step(u32 i) { return lane() % 4 * 2 + i % 2 + i / 2 * 8; }
  static DPREDUCE_INLINE u32 column(u32) { return lane() / 4; }
};

struct Sums {
  static constexpr u32 kItemRows = 2, kAcross = 2, kSharers = 4, kPerItem = 4;
  float values[kPerItem];

  static DPREDUCE_INLINE u32 row(u32 i) { return lane() / 4 + i / 2 * 8; }
  static DPREDUCE_INLINE u32 column(u32 i) { return lane() % 4 * 2 + i % 2; }
};

#define DPREDUCE_MMA(type)                                                                     \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                   \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : "+f"(sums.values[0]), "+f"(sums.values[1]), "+f"(sums.values[2]), "+f"(sums.values[3]) \
      : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]),        \
        "r"(right.words[0]), "r"(right.words[1]))

template <class Element>
DPREDUCE_INLINE void multiply_add(Sums& sums, const Left& left, const Right& right) {
  if constexpr (std::is_same_v<Element, Half>) {
    DPREDUCE_MMA("f16");
  } else {
    DPREDUCE_MMA("bf16");
  }
}

}  // namespace dpreduce::matrix
