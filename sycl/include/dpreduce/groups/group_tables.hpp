// Few groups and one column on a GPU. Each item has a table of its own in local memory. A sub-group
// takes a piece of the axis, and leaves one state for each group.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/groups/work.hpp>

namespace dpreduce::groups {

constexpr int kTableWords = 8192, kMostTableGroups = 64, kMostTableStateBytes = 40;

template <class Op>
class GroupTables {
  using State = StateOf<Op>;
  using Packed = Words<State>;
  static constexpr int kBatch = kFewRegisters || sizeof(State) > 16 ? 2 : 8;

  struct Tally {
    State state;
    u32 seen;
  };

 public:
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, u32* words) {
    const i64 job = sub_group_job(work.pass);
    if (job >= work.pass.jobs) return;
    if (work.stage() == Stage::kRead) return read(frame, work, words + target::item(), job);
    Tally total{identity_of<Op>(), 0};
    DPREDUCE_ROLLED
    for (i64 piece = target::lane(); piece < work.pieces; piece += target::kSubGroupSize) {
      const Tally other = *slot(frame, work, job, piece);
      Op::merge(total.state, other.state);
      total.seen |= other.seen;
    }
    total = of_sub_group(total);
    if (target::lane() == 0 && (total.seen || !work.skips_empty)) {
      write_result<Op>(frame.out, job * work.step, total.state, work.problem);
    }
  }

 private:
  static DPREDUCE_INLINE void read(const Frame& frame, const Work& work, u32* own, i64 job) {
    const auto [outer, piece] = divide(job, work.pieces);
    const u32 groups = work.groups;
    DPREDUCE_ROLLED
    for (u32 group = 0; group < groups; ++group) put(own, group, identity_of<Op>());
    u64 seen = 0;
    const i64 end = lesser((piece + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 first = piece * work.piece + target::lane(); first < end;
         first += kBatch * target::kSubGroupSize) {
      SampleOf<Op> samples[kBatch];
      i64 labels[kBatch];
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        const i64 i = lesser(first + j * target::kSubGroupSize, end - 1);
        samples[j] = sample_at<SampleOf<Op>>(frame, outer * work.length + i);
        labels[j] = work.index(frame.given, i);
      }
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        const i64 i = first + j * target::kSubGroupSize;
        if (i >= end || !is_group(labels[j], groups, frame.extra)) continue;
        State state = get(own, labels[j]);
        absorb_one<Op>(state, samples[j], i);
        put(own, labels[j], state);
        seen |= u64{1} << labels[j];
      }
    }
    DPREDUCE_ROLLED
    for (u32 group = 0; group < groups; ++group) {
      const Tally tally = of_sub_group({get(own, group), u32(seen >> group) & 1});
      if (target::lane() == 0) *slot(frame, work, outer * groups + group, piece) = tally;
    }
  }

  static DPREDUCE_INLINE Tally of_sub_group(Tally tally) {
    sub_group_reduce<Op>(tally.state);
    return {tally.state, target::ballot(tally.seen)};
  }

  static DPREDUCE_INLINE Tally* slot(const Frame& frame, const Work& work, i64 result, i64 piece) {
    return array_at<Tally>(frame.scratch, (result * work.pieces + piece) * work.slot_bytes);
  }

  // Word by word, so that each item keeps to one bank.
  static DPREDUCE_INLINE State get(const u32* own, u32 group) {
    Packed packed;
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) {
      packed.words[w] = own[(group * Packed::kCount + w) * target::items()];
    }
    return packed.state();
  }

  static DPREDUCE_INLINE void put(u32* own, u32 group, const State& state) {
    const Packed packed = Packed::of(state);
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) {
      own[(group * Packed::kCount + w) * target::items()] = packed.words[w];
    }
  }
};

}  // namespace dpreduce::groups
