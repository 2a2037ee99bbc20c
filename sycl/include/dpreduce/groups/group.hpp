// Grouped reductions on a GPU.
//
// Few groups use tables in local memory, and many use integer atomics, which add float32 exactly.
// Where neither serves, the labels are sorted, and the groups become segments.
#pragma once

#include <dpreduce/groups/group_atomics.hpp>
#include <dpreduce/groups/group_tables.hpp>
#include <dpreduce/groups/segments.hpp>

namespace dpreduce::groups {

// The Row of segments.hpp, for an item that walks one column. Labels that have been sorted are
// segments too, of elements that lie elsewhere.
template <class Op>
class ItemRow {
  using State = StateOf<Op>;
  static constexpr int kBatch = kFewRegisters || sizeof(State) > 32 ? 4 : 8;

 public:
  DPREDUCE_INLINE ItemRow(const Frame& frame, const Work& work, Strip strip)
      : strip_(strip), frame_(frame), work_(work) {}

  DPREDUCE_INLINE void clear() { state_ = identity_of<Op>(); }

  DPREDUCE_INLINE void absorb(i64 begin, i64 end) {
    DPREDUCE_ROLLED
    for (; begin + kBatch <= end; begin += kBatch) take<kBatch>(begin);
    DPREDUCE_ROLLED
    for (; begin < end; ++begin) take<1>(begin);
  }

  DPREDUCE_INLINE void write(i64 segment) const {
    const i64 result = strip_.first_result + segment * work_.inner;
    write_result<Op>(frame_.out, result * work_.step, state_, work_.problem);
  }

  DPREDUCE_INLINE void save(char* slot) const { *array_at<State>(slot) = state_; }
  DPREDUCE_INLINE void merge(char* slot) { Op::merge(state_, State(*array_at<State>(slot))); }

 private:
  template <int N>
  DPREDUCE_INLINE void take(i64 first) {
    const auto index = [&](i32 j) DPREDUCE_LAMBDA -> i64 {
      if (variant_of<Variant>(work_.pass) != Variant::kSorted) return first + j;
      return array_at<u32>(frame_.scratch, work_.order_at)[first + j];
    };
    SampleOf<Op> samples[N];
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) {
      samples[j] = sample_at<SampleOf<Op>>(frame_, strip_.first_sample + index(j) * work_.inner);
    }
    Op::absorb(state_, samples, index);
  }

  const Strip strip_;
  State state_;
  const Frame frame_;  // LLVM's SPIR-V back end would damage one that stayed in memory alone
  const Work& work_;
};

template <class Op>
struct Group {
  using Work = groups::Work;
  struct Memory {
    u32 words[kTableWords];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    if constexpr (kGenerated<Op>) Op::start(frame.inputs);
    const auto variant = variant_of<Variant>(work.pass);
    if constexpr (sizeof(StateOf<Op>) <= kMostTableStateBytes) {
      if (variant == Variant::kTables) return GroupTables<Op>::run(frame, work, memory.words);
    }
    if constexpr (!kGenerated<Op> && (kExact<Op> || kHasAtomic<Op>)) {
      if (variant == Variant::kAtomics) return GroupAtomics<Op>::run(frame, work);
    }
    const i64 job = item_job(work.pass);
    if (job >= work.pass.jobs) return;
    const auto [chunk, strip] = divide(job, work.strips());
    ItemRow<Op> row(frame, work, Strip::numbered(strip, work));
    Chunk<ItemRow<Op>>(work, frame.given, frame.scratch, strip, chunk).run(row);
  }
};

}  // namespace dpreduce::groups
