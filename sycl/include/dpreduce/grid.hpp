// The grid layer: work-groups that share a result meet in global memory. None waits for another.
#pragma once

#include <dpreduce/ops/contract.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

// True in the last of `expected` work-groups to call it, which then sees what they all wrote
// before. It leaves the ticket at zero. Every item must call it; `verdict` is in local memory.
DPREDUCE_INLINE bool arrives_last(u32* ticket, u32 expected, u32& verdict) {
  target::device_fence();
  target::barrier();
  if (target::item() == 0) {
    target::device_fence();
    const bool last = target::Atomics::add(ticket, 1u) == expected - 1;
    target::device_fence();
    if (last) *ticket = 0;
    verdict = last;
  }
  target::barrier();
  const bool last = verdict;
  if (last) target::device_fence();
  return last;
}

// The partial states of one team's columns, one set for each split.
template <class Op, int Columns>
struct Partials {
  StateOf<Op>* first;
  i64 pitch;

  DPREDUCE_INLINE void put(u32 split, const StateOf<Op> (&states)[Columns]) const {
    DPREDUCE_UNROLL
    for (int c = 0; c < Columns; ++c) first[split * pitch + c] = states[c];
  }

  // The order depends on the split numbers alone, never on who finished first.
  DPREDUCE_INLINE void gather(StateOf<Op> (&states)[Columns], u32 member, u32 members,
                              u32 splits) const {
    DPREDUCE_ROLLED
    for (u32 split = member; split < splits; split += members) {
      StateOf<Op> others[Columns];
      DPREDUCE_UNROLL
      for (int c = 0; c < Columns; ++c) others[c] = first[split * pitch + c];
      DPREDUCE_UNROLL
      for (int c = 0; c < Columns; ++c) Op::merge(states[c], others[c]);
    }
  }
};

template <class Op>
DPREDUCE_INLINE void publish_atomically(Cell* cell, const StateOf<Op>& state) {
  if constexpr (kHasAtomic<Op>) Op::template publish<target::Atomics>(cell, state);
}

// Leaves the cell at zero.
template <class Op>
DPREDUCE_INLINE void collect_and_clear(Cell* cell, StateOf<Op>& state) {
  if constexpr (kHasAtomic<Op>) {
    state = Op::collect(*cell);
    cell->words[0] = cell->words[1] = 0;
  }
}

}  // namespace dpreduce
