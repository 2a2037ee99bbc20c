// The grid layer: work-groups that share a result meet in global memory. None waits for another.
#pragma once

#include <dpreduce/problem.hpp>
#include <dpreduce/registers.hpp>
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

// The zeroed buffer holds a ticket for each tile, padded to a Cell, then a Cell for each result.
struct Meeting {
  char* zeroed;
  i64 tiles;

  DPREDUCE_INLINE u32* ticket(i64 tile) const {
    return reinterpret_cast<u32*>(reinterpret_cast<Cell*>(zeroed) + tile);
  }
  DPREDUCE_INLINE Cell* cell(i64 result) const {
    return reinterpret_cast<Cell*>(zeroed) + tiles + result;
  }
};

// What is left for a work-group after it has handed in its split.
enum class Duty { kLeave, kGather, kWrite };

// Every item must call it. One that `holds` states hands them in, to its cells or as partials, and
// for kWrite gets the totals back.
template <class Op, int N>
DPREDUCE_INLINE Duty hand_in(StateOf<Op> (&states)[N], bool holds, Finish finish, Cell* cells,
                             const Partials<Op, N>& partials, u32 split, u32 splits, u32* ticket,
                             u32& verdict) {
  const bool atomic = kHasAtomic<Op> && finish == Finish::kAtomic;
  if (holds && atomic) {
    each_in_turn(states, [&](StateOf<Op>& state, int c)
                             DPREDUCE_LAMBDA { publish_atomically<Op>(cells + c, state); });
  }
  if (holds && !atomic) partials.put(split, states);
  if (finish == Finish::kFirstPass || !arrives_last(ticket, splits, verdict)) return Duty::kLeave;
  if (holds && atomic) {
    each_in_turn(states, [&](StateOf<Op>& state, int c)
                             DPREDUCE_LAMBDA { collect_and_clear<Op>(cells + c, state); });
  }
  return atomic ? Duty::kWrite : Duty::kGather;
}

}  // namespace dpreduce
