// What outlives a tile on a GPU. Kept in local memory, it leaves the registers to the product.
#pragma once

#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

template <class T>
struct JobMemory {
  Job<T> job;
  u32 zero;

  // One item calls it, before a barrier.
  DPREDUCE_INLINE void hold(const Job<T>& found) { job = found, zero = 0; }

  // This item's number, but not known to be the same as before. The compiler would otherwise work
  // out all that follows from it ahead of the loops, and spill it.
  DPREDUCE_INLINE u32 fresh_item() const {
    return (target::item() + *static_cast<const volatile u32*>(&zero)) % kMaxGroupSize;
  }

  // For an inner loop, where that is worth its cost only if registers are few.
  DPREDUCE_INLINE u32 loop_item() const { return kFewRegisters ? fresh_item() : target::item(); }
};

}  // namespace dpreduce::gemm
