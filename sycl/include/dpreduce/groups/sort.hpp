// A stable sort of the indices by their labels, on a GPU, one digit at a time.
//
// Each sub-group counts the digits in its piece. The counts are summed along the pieces, and each
// sub-group then moves its elements to their places. An element with no group sorts last.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/groups/sort_work.hpp>
#include <dpreduce/groups/work.hpp>

namespace dpreduce::groups {

class Sort {
  static constexpr u32 kLanes = target::kSubGroupSize;

 public:
  using Work = SortWork;
  struct Memory {
    u32 counters[kMaxGroupSize / kLanes][kDigits];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    const auto stage = SortStage(work.pass.stage);
    const i64 job = stage == SortStage::kOffsets ? item_job(work.pass) : sub_group_job(work.pass);
    if (job >= work.pass.jobs) return;
    u32* const counters = memory.counters[target::sub_group()];
    if (stage == SortStage::kCount) return count(frame, work, counters, job);
    if (stage == SortStage::kSum) return sum(frame, work, job);
    if (stage == SortStage::kMove) return move(frame, work, counters, job);
    find_offset(frame, work, job);
  }

 private:
  static DPREDUCE_INLINE u32 key(const Frame& frame, const Work& work, i64 i) {
    if (work.shift) return array_at<u32>(frame.scratch, work.from_at)[i];
    const i64 label = sample_at<i64>(frame, i);
    return is_group(label, work.groups, frame.extra) ? label : work.groups;
  }

  // A digit's count in each piece, and then in all.
  static DPREDUCE_INLINE u32* counts(const Frame& frame, const Work& work, i64 digit) {
    return array_at<u32>(frame.scratch, work.counts_at) + digit * (work.pieces + 1);
  }

  static DPREDUCE_INLINE void count(const Frame& frame, const Work& work, u32* counters,
                                    i64 piece) {
    DPREDUCE_ROLLED
    for (u32 digit = target::lane(); digit < kDigits; digit += kLanes) counters[digit] = 0;
    target::sub_group_barrier();
    const i64 end = lesser((piece + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 i = piece * work.piece + target::lane(); i < end; i += kLanes) {
      target::count_locally(counters + (key(frame, work, i) >> work.shift) % kDigits);
    }
    target::sub_group_barrier();
    DPREDUCE_ROLLED
    for (u32 digit = target::lane(); digit < kDigits; digit += kLanes) {
      counts(frame, work, digit)[piece] = counters[digit];
    }
  }

  static DPREDUCE_INLINE void sum(const Frame& frame, const Work& work, i64 digit) {
    u32 *const own = counts(frame, work, digit), total = 0;
    DPREDUCE_ROLLED
    for (i64 first = 0; first <= work.pieces; first += kLanes) {
      const i64 piece = first + target::lane();
      const auto sums = sum_lanes(piece < work.pieces ? own[piece] : 0);
      if (piece <= work.pieces) own[piece] = total + sums.before;
      total += sums.total;
    }
  }

  static DPREDUCE_INLINE void move(const Frame& frame, const Work& work, u32* places, i64 piece) {
    u32 total = 0;
    DPREDUCE_ROLLED
    for (u32 first = 0; first < kDigits; first += kLanes) {
      const u32* const own = counts(frame, work, first + target::lane());
      const auto sums = sum_lanes(own[work.pieces]);
      places[first + target::lane()] = total + sums.before + own[piece];
      total += sums.total;
    }
    const u32* const from = array_at<u32>(frame.scratch, work.from_at);
    u32* const to = array_at<u32>(frame.scratch, work.to_at);
    const i64 end = lesser((piece + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 first = piece * work.piece; first < end; first += kLanes) {
      const i64 i = lesser(first + target::lane(), end - 1);
      const bool exists = first + target::lane() < end;
      const u32 own = key(frame, work, i), index = work.shift ? from[work.length + i] : u32(i);
      const u32 digit = (own >> work.shift) % kDigits;
      const u32 peers = target::lanes_with(exists ? digit : kDigits);
      target::sub_group_barrier();
      const u32 earlier = target::earlier_among(peers), place = places[digit] + earlier;
      target::sub_group_barrier();
      if (exists) {
        if (!earlier) places[digit] = place + __builtin_popcount(peers);
        to[place] = own;
        to[work.length + place] = index;
      }
    }
  }

  static DPREDUCE_INLINE void find_offset(const Frame& frame, const Work& work, i64 group) {
    const u32* const keys = array_at<u32>(frame.scratch, work.to_at);
    i64 low = 0, high = work.length;
    DPREDUCE_ROLLED
    while (low < high) {
      const i64 middle = (low + high) >> 1;
      const bool reaches = keys[middle] >= group;
      low = reaches ? low : middle + 1;
      high = reaches ? middle : high;
    }
    array_at<i64>(frame.out)[group] = low;
  }
};

}  // namespace dpreduce::groups
