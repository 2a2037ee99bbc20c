// The work-group layer: states meet in local memory. Every item of the work-group must call these;
// each team's leader gets its result, and the local memory is free again on return.
#pragma once

#include <dpreduce/sub_group.hpp>

namespace dpreduce {

// One state for each item, word by word so that neighbours use different banks.
template <class Op>
class LocalStates {
  using Packed = Words<StateOf<Op>>;
  u32 words_[Packed::kCount][kMaxGroupSize];

 public:
  DPREDUCE_INLINE void put(u32 item, const StateOf<Op>& state) {
    const Packed packed = Packed::of(state);
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) words_[w][item] = packed.words[w];
  }

  DPREDUCE_INLINE StateOf<Op> get(u32 item) const {
    Packed packed;
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) packed.words[w] = words_[w][item];
    return packed.state();
  }
};

// Shuffles in each sub-group, one exchange through local memory, then shuffles in the first.
template <class Op>
DPREDUCE_INLINE void work_group_reduce(StateOf<Op>& state, Team team, LocalStates<Op>& local) {
  sub_group_reduce<Op>(state, team);
  const u32 stride = greater(team.spacing, target::kSubGroupSize);
  if (team.span() <= stride) return;

  const u32 item = target::item(), seat = item & (team.span() - 1);
  const u32 leader = item - seat + (seat & (team.spacing - 1));
  if ((item & (stride - 1)) < team.spacing) local.put(item, state);
  target::barrier();
  if (seat < stride) {
    // The members in the team's first sub-group take the other sub-groups' states in turn.
    const u32 scale = stride / team.spacing;
    state = identity_of<Op>();
    DPREDUCE_ROLLED
    for (u32 from = (item - leader) * scale; from < team.span(); from += stride * scale) {
      Op::merge(state, local.get(leader + from));
    }
    sub_group_reduce<Op>(state, Team{lesser(scale, team.span() / stride), team.spacing});
  }
  target::barrier();
}

// Gives every member the team's result, through one barrier, once each has that of its own
// sub-group. The local memory is not free on return.
template <class Op>
DPREDUCE_INLINE void share_across_sub_groups(StateOf<Op>& state, Team team,
                                             LocalStates<Op>& local) {
  if (team.span() <= target::kSubGroupSize) return;
  const u32 item = target::item(), leader = (item & -team.span()) | (item & (team.spacing - 1));
  if (item % target::kSubGroupSize < team.spacing) local.put(item, state);
  target::barrier();
  state = merge_for_all<Op>(team.span() / target::kSubGroupSize, team, [&](u32 i) DPREDUCE_LAMBDA {
    return local.get(leader + i * target::kSubGroupSize);
  });
}

// Halves the team through local memory alone, with no shuffles.
template <class Op>
DPREDUCE_INLINE void tree_reduce(StateOf<Op>& state, Team team, LocalStates<Op>& local) {
  const u32 item = target::item(), seat = item & (team.span() - 1);
  DPREDUCE_ROLLED
  for (u32 half = team.span() / 2; half >= team.spacing; half /= 2) {
    if (seat >= half && seat < 2 * half) local.put(item, state);
    target::barrier();
    if (seat < half) Op::merge(state, local.get(item + half));
  }
  target::barrier();
}

}  // namespace dpreduce
