// matrix_blocks.hpp for NVIDIA GPUs: cp.async and ldmatrix.
#pragma once

namespace dpreduce::matrix {

constexpr bool kCopiesInBackground = true;

using Local = u32;
DPREDUCE_INLINE Local as_local(void* memory) {
  Local address;
  asm("{ .reg .b64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }"
      : "=r"(address)
      : "l"(memory));
  return address;
}

DPREDUCE_INLINE void put(Local to, u16 number) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(to), "h"(number) : "memory");
}

DPREDUCE_INLINE void start_copy(Local to, const char* from, u32 bytes) {
  asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(bytes)
               : "memory");
}

DPREDUCE_INLINE void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Left>
DPREDUCE_INLINE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

template <class Body>
DPREDUCE_INLINE void with_directions(bool left, bool right, Body body) {
  const auto with_left = [&](auto known) DPREDUCE_LAMBDA {
    right ? body(known, std::true_type{}) : body(known, std::false_type{});
  };
  left ? with_left(std::true_type{}) : with_left(std::false_type{});
}

// As in spirv_blocks.hpp.
struct SubGroupUnit {
  static constexpr u32 kInFlight = 0;

  template <class Element, u32 Tiles, class A, class B>
  static DPREDUCE_INLINE void start(Sums (&sums)[Tiles], Local a, Local b, u32 row, u32 first,
                                    u32 count, A, B) {
    // A quarter of the items names the lines of each of four squares.
    const u32 low = lane() / 8 % 2 * 8, high = lane() / 16 * 8;
    DPREDUCE_ROLLED
    for (u32 step = first; step < first + count * kDepth; step += kDepth) {
      const auto left = bit_cast<Left>(load_squares<A::value>(a, row + low, step + high));
      DPREDUCE_UNROLL
      for (u32 t = 0; t < Tiles; t += 2) {
        const auto four = load_squares<B::value>(b, t * kColumns + high, step + low);
        multiply_add<Element>(sums[t], left, Right{{{four[0], four[1]}}});
        multiply_add<Element>(sums[t + 1], left, Right{{{four[2], four[3]}}});
      }
    }
  }

  template <int, u32 Tiles>
  static DPREDUCE_INLINE void await(Sums (&)[Tiles]) {}
  static DPREDUCE_INLINE void publish_blocks() {}

 private:
  template <bool AlongDepth>
  static DPREDUCE_INLINE Vec<u32, 4> load_squares(Local blocks, u32 side, u32 step) {
    u32 a, b, c, d;
    if constexpr (AlongDepth) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(blocks + offset_of(side + lane() % 8, step, true)));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(blocks + offset_of(side, step + lane() % 8, false)));
    }
    return Vec<u32, 4>{a, b, c, d};
  }
};

}  // namespace dpreduce::matrix
