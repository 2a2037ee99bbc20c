// matrix_blocks.hpp in standard SYCL. A copy has ended when it returns.
#pragma once

#include <dpreduce/line.hpp>

namespace dpreduce::matrix {

constexpr bool kCopiesInBackground = false;

using Local = char*;
DPREDUCE_INLINE Local as_local(void* memory) { return static_cast<char*>(memory); }

DPREDUCE_INLINE void put(Local to, u16 number) { store(to, number); }

DPREDUCE_INLINE void start_copy(Local to, const char* from, u32 bytes) {
  if (bytes == 16) return store(to, load<Vec<u32, 4>>(from));
  DPREDUCE_ROLLED
  for (u32 at = 0; at < 16; at += 2) put(to + at, at < bytes ? load<u16>(from + at) : 0);
}

DPREDUCE_INLINE void close_copies() {}
template <int>
DPREDUCE_INLINE void await_copies() {}

template <class Body>
DPREDUCE_INLINE void with_directions(bool left, bool right, Body body) {
  body(left, right);
}

struct SubGroupUnit {
  static constexpr u32 kInFlight = 0;

  // Adds `count` instructions' depth, from `first` on, to this sub-group's rows from `row` on.
  // The directions say whose lines run along the depth.
  template <class Element, u32 Tiles>
  static DPREDUCE_INLINE void start(Sums (&sums)[Tiles], Local a, Local b, u32 row, u32 first,
                                    u32 count, bool a_direction, bool b_direction) {
    DPREDUCE_ROLLED
    for (u32 step = first; step < first + count * kDepth; step += kDepth) {
      const Left left = load_left(a, row + lane(), step, a_direction);
      DPREDUCE_UNROLL
      for (u32 t = 0; t < Tiles; ++t) {
        const Right right = load_right(b, t * kColumns, step + lane(), b_direction);
        multiply_add<Element>(sums[t], left, right);
      }
    }
  }

  template <int, u32 Tiles>
  static DPREDUCE_INLINE void await(Sums (&)[Tiles]) {}
  static DPREDUCE_INLINE void publish_blocks() {}

 private:
  static DPREDUCE_INLINE Left load_left(Local blocks, u32 row, u32 step, bool along_depth) {
    Left left;
    if (along_depth) {
      DPREDUCE_UNROLL
      for (u32 half = 0; half < 2; ++half) {
        const auto chunk = load<Vec<u32, 4>>(blocks + offset_of(row, step + kChunk * half, true));
        DPREDUCE_UNROLL
        for (u32 w = 0; w < 4; ++w) left.words[4 * half + w] = chunk[w];
      }
    } else {
      const u32 first = offset_of(row, step, false);
      left.fill([&](u32 i) DPREDUCE_LAMBDA { return load<u16>(blocks + lines_on(first, i)); });
    }
    return left;
  }

  static DPREDUCE_INLINE Right load_right(Local blocks, u32 column, u32 step, bool along_depth) {
    const u32 first = offset_of(column, step, along_depth);
    if (!along_depth) return bit_cast<Right>(load<Vec<u32, 4>>(blocks + first));
    Right right;
    right.fill([&](u32 i) DPREDUCE_LAMBDA { return load<u16>(blocks + lines_on(first, i)); });
    return right;
  }

  // The same place in a later line, from one whose number is a multiple of eight.
  static DPREDUCE_INLINE u32 lines_on(u32 offset, u32 lines) {
    return (offset ^ lines % 8 * 16) + lines * kLineBytes;
  }
};

}  // namespace dpreduce::matrix
