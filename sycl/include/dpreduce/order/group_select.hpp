// Quantiles on a GPU.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/order/bisect.hpp>
#include <dpreduce/order/radix.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::order {

constexpr int kHeldBytes = kFewRegisters ? 64 : 128;

// A slice in the registers of a team, which lies in one sub-group or spans the work-group.
template <class Key>
class TeamKeys {
  struct Counting {
    using Value = u32;
    template <class>
    using State = u32;
    static DPREDUCE_INLINE void merge(u32& own, u32 other) { own += other; }
  };

  struct Splitting {
    using Value = Key;
    template <class>
    using State = Split<Key>;
    static DPREDUCE_INLINE void merge(Split<Key>& own, const Split<Key>& other) {
      own = {own.count + other.count, greater(own.below, other.below),
             lesser(own.above, other.above)};
    }
  };

 public:
  static constexpr int kHeld = kHeldBytes / sizeof(Key);

  // Counts take turns at two places, so that each needs only one barrier.
  struct Memory {
    LocalStates<Counting> counts[2];
    LocalStates<Splitting> splits;
  };

  DPREDUCE_INLINE TeamKeys(Team team, Memory& memory) : team_(team), memory_(memory) {}

  // Each sub-group has members of all the teams that share its barriers.
  static DPREDUCE_INLINE bool any(bool condition) { return target::ballot(condition); }

  DPREDUCE_INLINE Key count(Key pivot) {
    u32 total =
        pairwise<kHeld>([&](int j) DPREDUCE_LAMBDA { return u32{keys[j] <= pivot}; }, Plus{});
    sub_group_reduce<Counting>(total, team_);
    share_across_sub_groups<Counting>(total, team_, memory_.counts[turn_ ^= 1]);
    return total;
  }

  DPREDUCE_INLINE Split<Key> split(Key pivot) const {
    auto found = Split<Key>::of_none();
    DPREDUCE_UNROLL
    for (Key key : keys) found.take(key, pivot);
    return of_team(found);
  }

  // Of the keys that are not the last: their count, and the largest. `above` is the least of all.
  DPREDUCE_INLINE Split<Key> survey() const {
    auto found = Split<Key>::of_none();
    DPREDUCE_UNROLL
    for (Key key : keys) {
      found.take(key, kLastKey<Key> - 1);
      found.above = lesser(found.above, key);
    }
    return of_team(found);
  }

  Key keys[kHeld];

 private:
  DPREDUCE_INLINE Split<Key> of_team(Split<Key> found) const {
    sub_group_reduce<Splitting>(found, team_);
    share_across_sub_groups<Splitting>(found, team_, memory_.splits);
    if (team_.span() > target::kSubGroupSize) target::barrier();
    return found;
  }

  const Team team_;
  u32 turn_ = 0;
  Memory& memory_;
};

// The first leaders of a slice count in local memory, and any others straight in global memory.
constexpr u32 kLocalCounts = 8192;

template <class Key, class Real>
class GroupSelect {
  using Held = TeamKeys<Key>;
  using Slice = RadixSlice<Key>;
  using Word = typename Slice::Word;

 public:
  using Work = SelectWork;
  using Memory = typename Held::Memory;
  struct Counts {
    u32 of_digits[kLocalCounts];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory,
                                  Counts& counts) {
    if (variant_of<Selection>(work.pass) != Selection::kRadix) return hold(frame, work, memory);
    if (work.stage() == SelectStage::kCount) return count(frame, work, counts.of_digits);
    const bool clears = work.stage() == SelectStage::kClear;
    const i64 job = clears ? item_job(work.pass) : sub_group_job(work.pass);
    if (job >= work.pass.jobs) return;
    if (clears) {
      const auto [in_panel, word] = divide(job, work.targets_at / 8);
      Slice(frame.scratch, work, in_panel).counts(0, 0)[word] = 0;
    } else {
      const auto [wanted, in_panel] = divide(job, work.panel);
      Slice(frame.scratch, work, in_panel).template narrow<Real, SubGroup>(frame, wanted);
    }
  }

 private:
  struct SubGroup {
    static constexpr int kSize = target::kSubGroupSize;
    static DPREDUCE_INLINE int lane() { return target::lane(); }
    static DPREDUCE_INLINE LaneSums<i64> sum(i64 own) { return sum_lanes(own); }
  };

  static DPREDUCE_INLINE void hold(const Frame& frame, const Work& work, Memory& memory) {
    const Team team{1u << work.team_log2, 1u << work.spacing_log2};
    const u32 member = target::item() >> work.spacing_log2 & (team.size - 1), length = work.length;
    const i64 number =
        group_job(work.pass) * (target::items() >> work.team_log2) + team.number(target::item());
    const i64 slice = lesser(number, work.slices - 1);
    Held held(team, memory);
    DPREDUCE_UNROLL
    for (int j = 0; j < Held::kHeld; ++j) {
      const u32 i = member + j * team.size;
      const Key key =
          sample_at<Key>(frame, slice * work.slice_step + lesser(i, length - 1) * work.step);
      held.keys[j] = i < length ? key : kLastKey<Key>;
    }
    const auto [numbers, largest, least] = held.survey();
    // An integer may have the last key too.
    const bool to_the_end = work.keys != Keys::kFloats && numbers < Key(length);
    const Key most = to_the_end ? kLastKey<Key> : greater(least, largest);
    DPREDUCE_ROLLED
    for (i64 wanted = 0; wanted < work.wanted; ++wanted) {
      const Quantile<Key, Real> quantile(frame, work, slice, wanted, numbers);
      const auto [low, high] = bisect(held, least, most, Key(quantile.lower()));
      if (member == 0 && number == slice) quantile.write(frame, work, low, high);
    }
  }

  static DPREDUCE_INLINE void count(const Frame& frame, const Work& work, u32* local) {
    constexpr int kBatch = kFewRegisters ? 4 : 16 * 4 / sizeof(Key);
    const auto [piece, in_panel] = divide(group_job(work.pass), work.panel);
    const Slice slice(frame.scratch, work, in_panel);
    const u32 digits = slice.digits(), targets = slice.counted(), items = target::items();
    // Calls visit(target, place in local memory) for each leader.
    const auto each_leader = [&](auto visit) DPREDUCE_LAMBDA {
      u32 place = 0;
      DPREDUCE_ROLLED
      for (u32 leader = 0; leader < targets; ++leader) {
        if (!slice.leads(leader)) continue;
        visit(leader, place);
        place = lesser(place + digits, kLocalCounts);
      }
    };
    const auto each_local_count = [&](auto visit) DPREDUCE_LAMBDA {
      each_leader([&](u32 leader, u32 place) DPREDUCE_LAMBDA {
        DPREDUCE_ROLLED
        for (u32 digit = target::item(); place < kLocalCounts && digit < digits; digit += items) {
          visit(local[place + digit], slice.counts(leader, 0) + digit);
        }
      });
    };

    each_local_count([](u32& own, u64*) DPREDUCE_LAMBDA { own = 0; });
    target::barrier();
    const i64 origin = slice.number * work.length + piece * work.piece;
    const u32 size = lesser(work.piece, work.length - piece * work.piece);
    const Word settled = slice.settled();
    u32 lasts = 0;
    DPREDUCE_ROLLED
    for (u32 first = target::item(); first < size; first += kBatch * items) {
      Word keys[kBatch];
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        keys[j] =
            sample_at<Key>(frame, origin + lesser(first + j * items, size - 1)) ^ Slice::kSign;
        lasts += first + j * items < size && keys[j] == ~Word{};
      }
      each_leader([&](u32 leader, u32 place) DPREDUCE_LAMBDA {
        const Word prefix = slice.prefix(leader);
        DPREDUCE_UNROLL
        for (int j = 0; j < kBatch; ++j) {
          if ((keys[j] & settled) != prefix || first + j * items >= size) continue;
          const u32 digit = u32(keys[j] >> work.shift) & (digits - 1);
          if (place < kLocalCounts) {
            target::count_locally(local + place + digit);
          } else {
            target::Atomics::add<u64>(slice.counts(leader, 0) + digit, 1);
          }
        }
      });
    }
    target::barrier();
    each_local_count([](u32& own, u64* all) DPREDUCE_LAMBDA {
      if (own) target::Atomics::add<u64>(all, own);
    });
    lasts = sum_lanes(lasts).total;
    if (lasts && target::lane() == 0) target::Atomics::add<u64>(slice.counts(0, 0) + digits, lasts);
  }
};

}  // namespace dpreduce::order
