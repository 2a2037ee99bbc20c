// The sub-group layer: states meet through butterfly shuffles.
#pragma once

#include <dpreduce/ops/contract.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

// The items that share a result: `size` of them, `spacing` apart. Both are powers of two.
// Teams interleave, so item i is member i / spacing % size, and member 0 leads.
struct Team {
  u32 size, spacing;

  DPREDUCE_INLINE u32 span() const { return size * spacing; }
  // The members that lie in one sub-group; the spacing may not exceed that.
  DPREDUCE_INLINE Team in_sub_group() const {
    return {lesser(size, target::kSubGroupSize >> __builtin_ctz(spacing)), spacing};
  }
  // Which of the work-group's teams an item is in.
  DPREDUCE_INLINE u32 number(u32 item) const {
    return (item >> __builtin_ctz(size) & -spacing) | (item & (spacing - 1));
  }
};

// Any state as the 32-bit words that shuffles and local memory move.
template <class State>
struct Words {
  static constexpr int kCount = (sizeof(State) + 3) / 4;
  u32 words[kCount];

  static DPREDUCE_INLINE Words of(const State& state) {
    Words packed{};
    __builtin_memcpy(packed.words, &state, sizeof state);
    return packed;
  }

  DPREDUCE_INLINE State state() const {
    State unpacked;
    __builtin_memcpy(&unpacked, words, sizeof unpacked);
    return unpacked;
  }

  // The state whose words are word(0), word(1) and so on. It has no loop, because Intel's GPU
  // compiler keeps in memory what is indexed as words and stored as other types.
  template <class Word>
  static DPREDUCE_INLINE State made_of(Word word) {
    return made_of(word, std::make_integer_sequence<int, kCount>{});
  }

  template <class Word, int... W>
  static DPREDUCE_INLINE State made_of(Word word, std::integer_sequence<int, W...>) {
    return Words{{word(W)...}}.state();
  }
};

// The value of the item whose number differs from this one's by the mask.
template <class X>
DPREDUCE_INLINE X exchange(const X& own, u32 mask) {
  const auto packed = Words<X>::of(own);
  return Words<X>::made_of(
      [&](int w) DPREDUCE_LAMBDA { return target::shuffle_xor(packed.words[w], mask); });
}

// The butterfly among the members of each team that lie in one sub-group. It calls round(partner)
// for each stage, where partner(x) is the other member's x. The whole sub-group must call it.
template <class Round>
DPREDUCE_INLINE void each_exchange(Team team, Round round) {
  const u32 end = lesser(team.span(), target::kSubGroupSize);
  DPREDUCE_ROLLED
  for (u32 mask = team.spacing; mask < end; mask *= 2) {
    round([=](auto own) DPREDUCE_LAMBDA { return exchange(own, mask); });
  }
}

// Merges the states of those members.
template <class Op>
DPREDUCE_INLINE void sub_group_reduce(StateOf<Op>& state, Team team = {target::kSubGroupSize, 1}) {
  each_exchange(team, [&](auto partner) DPREDUCE_LAMBDA { Op::merge(state, partner(state)); });
}

// Merges get(0) to get(count - 1), for every member of a team. The members in each sub-group share
// the work, and the whole sub-group must call it.
template <class Op, class Get>
DPREDUCE_INLINE StateOf<Op> merge_for_all(u32 count, Team team, Get get) {
  const u32 sharers = lesser(team.in_sub_group().size, 0x80000000u >> __builtin_clz(count));
  u32 i = target::item() >> __builtin_ctz(team.spacing) & (sharers - 1);
  StateOf<Op> state = get(i);
  DPREDUCE_ROLLED
  while ((i += sharers) < count) Op::merge(state, get(i));
  sub_group_reduce<Op>(state, Team{sharers, team.spacing});
  return state;
}

}  // namespace dpreduce
