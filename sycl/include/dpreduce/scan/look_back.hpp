// How a scan on an NVIDIA GPU learns what lies before its tile, so that it reads the axis only
// once.
//
// Each work-group publishes its tile's total, and waits for earlier ones. That relies on
// work-groups starting in their order, which Intel GPUs do not promise.
//
// The totals form a tree, in which the last of every 32 nodes publishes their parent. A tile merges
// the earlier siblings of its own node and of each ancestor. So no tile waits for a long chain, and
// the order of the merges, and with it the result's bits, does not depend on who was first.
#pragma once

#include <dpreduce/scan/group_tile.hpp>

namespace dpreduce::scan {

constexpr u32 kLevels = 4;
// An item holds so much of its tile. With less, too few loads are under way while a tile waits.
constexpr u32 kHeldBytes = 256;

template <class Total>
class LookBack {
  static constexpr u32 kSiblings = 32, kWords = Words<Total>::kCount;
  static_assert(kFewRegisters || (kSiblings == kTileLanes && kLevels == kSubGroups));

 public:
  // Each word of a node comes with a flag above it. `slots` has been cleared.
  DPREDUCE_INLINE LookBack(u64* slots, i64 tiles, i64 tile)
      : slots_(slots), tiles_(tiles), tile_(tile) {}

  // Takes the total of each sub-group's part of the tile, and gives what lies before that part.
  // Every item must call it.
  DPREDUCE_INLINE Total before(const Total& own, Total (&shared)[2][kSubGroups]) const {
    const u32 part = target::sub_group();
    if (!target::lane()) shared[0][part] = own;
    target::barrier();
    if (!part) publish_path(merged(shared[0], kSubGroups));
    const Total earlier = earlier_siblings(kLevels - 1 - part);
    if (!target::lane()) shared[1][part] = earlier;
    target::barrier();
    Total found = merged(shared[1], kLevels);
    found.merge(merged(shared[0], part));
    return found;
  }

 private:
  DPREDUCE_INLINE i64 node(u32 level) const { return tile_ >> 5 * level; }
  DPREDUCE_INLINE volatile u64* slot(u32 level, i64 number) const {
    return slots_ + (level * tiles_ + number) * kWords;
  }

  static DPREDUCE_INLINE Total merged(const Total* totals, u32 count) {
    Total found = Total::of_none();
    DPREDUCE_UNROLL
    for (u32 k = 0; k < kSubGroups; ++k) {
      if (k < count) found.merge(totals[k]);
    }
    return found;
  }

  // This tile's node, and each ancestor that it completes.
  DPREDUCE_INLINE void publish_path(Total total) const {
    DPREDUCE_ROLLED
    for (u32 level = 0;; ++level) {
      const auto packed = Words<Total>::of(total);
      DPREDUCE_UNROLL
      for (u32 w = 0; w < kWords; ++w) {
        if (!target::lane()) slot(level, node(level))[w] = u64{1} << 32 | packed.words[w];
      }
      if (level + 1 == kLevels || (node(level) + 1) % kSiblings) return;
      total.merge(earlier_siblings(level));
    }
  }

  // Lane 0 gets their total.
  DPREDUCE_INLINE Total earlier_siblings(u32 level) const {
    const u32 count = node(level) % kSiblings;
    Total found = Total::of_none();
    if (target::lane() < count) {
      const volatile u64* const words = slot(level, node(level) - count + target::lane());
      u64 seen[kWords], flags;
      DPREDUCE_ROLLED
      do {
        flags = ~u64{0};
        DPREDUCE_UNROLL
        for (u32 w = 0; w < kWords; ++w) flags &= seen[w] = words[w];
      } while (!(flags >> 32));
      found = Words<Total>::made_of([&](int w) DPREDUCE_LAMBDA { return u32(seen[w]); });
    }
    each_exchange({kSiblings, 1},
                  [&](auto partner) DPREDUCE_LAMBDA { found.merge(partner(found)); });
    return found;
  }

  u64* const slots_;
  const i64 tiles_, tile_;
};

}  // namespace dpreduce::scan
