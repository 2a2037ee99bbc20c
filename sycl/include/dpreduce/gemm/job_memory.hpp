// What outlives a tile on a GPU. Kept in local memory, it leaves the registers to the product.
#pragma once

#include <dpreduce/gemm/item_grid.hpp>
#include <dpreduce/gemm/reducers.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

template <class T>
struct JobMemory {
  Job<T> job;
  PerReducer<T, LocalStates> states;
  u32 zero;

  // Every item must call it.
  template <bool Product>
  DPREDUCE_INLINE void start(const Call& call, const Problem& problem) {
    if (target::item() == 0) {
      job = find_job<T, Product>(call, problem, problem.first_job + target::group());
      zero = 0;
    }
    with_reducer(problem.reducer, states, [](auto op, auto& held) DPREDUCE_LAMBDA {
      held.put(target::item(), identity_of<decltype(op)>());
    });
    target::barrier();
  }

  // This item's number, but not known to be the same as before. The compiler would otherwise work
  // out all that follows from it ahead of the loops, and spill it.
  DPREDUCE_INLINE u32 fresh_item() const {
    return (target::item() + *static_cast<const volatile u32*>(&zero)) % kMaxGroupSize;
  }

  // For an inner loop, where that is worth its cost only if registers are few.
  DPREDUCE_INLINE u32 loop_item() const { return kFewRegisters ? fresh_item() : target::item(); }
};

}  // namespace dpreduce::gemm
