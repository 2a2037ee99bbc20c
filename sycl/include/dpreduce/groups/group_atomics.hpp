// Many groups on a GPU: each element goes to its result through an atomic. There are `pieces`
// copies of all the results, so that fewer items meet at one.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/groups/exact_sums.hpp>
#include <dpreduce/groups/work.hpp>
#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/sum.hpp>

namespace dpreduce::groups {

constexpr int kAtomicBatch = 4;  // elements for each item

template <class Op>
constexpr bool kExact = std::is_same_v<Op, Sum<float>> || std::is_same_v<Op, Average<float>>;

template <class Op>
class GroupAtomics {
  using State = StateOf<Op>;
  using Sample = SampleOf<Op>;

 public:
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work) {
    if (work.stage() == Stage::kRead) return read(frame, work);
    const i64 job = item_job(work.pass);
    if (job >= work.pass.jobs) return;
    if (work.stage() == Stage::kFinish) return finish(frame, work, job);
    array_at<u64>(frame.scratch)[job] = 0;
  }

 private:
  static DPREDUCE_INLINE i64 results(const Work& work) {
    return work.outer * work.groups * work.inner;
  }

  static DPREDUCE_INLINE void read(const Frame& frame, const Work& work) {
    const i64 size = work.outer * work.length * work.inner, pitch = results(work) * work.pieces;
    const i64 first = group_job(work.pass) * target::items() * kAtomicBatch + target::item();
    const i64 copy = (sub_group_job(work.pass) & (work.pieces - 1)) * results(work);
    char* const seen = frame.scratch + work.marks_at;
    DPREDUCE_UNROLL
    for (int j = 0; j < kAtomicBatch; ++j) {
      const i64 position = first + j * target::items();
      if (position >= size) return;
      const Sample sample = sample_at<Sample>(frame, position);
      const auto [row, column] =
          work.inner == 1 ? Quotient{position, 0} : divide(position, work.inner);
      const auto [outer, i] = divide(row, work.length);
      const i64 label = work.index(frame.given, i);
      if (!is_group(label, work.groups, frame.extra)) continue;
      if (work.skips_empty && !seen[label]) seen[label] = 1;
      const i64 slot = copy + (outer * work.groups + label) * work.inner + column;
      if constexpr (kExact<Op>) {
        each_part(sample, [&](float term, int part) DPREDUCE_LAMBDA {
          add_exactly(array_at<u64>(frame.scratch) + part * kExactWords * pitch + slot, pitch,
                      term);
        });
      } else {
        State state = identity_of<Op>();
        absorb_one<Op>(state, sample, i);
        Op::template publish<target::Atomics>(array_at<Cell>(frame.scratch) + slot, state);
      }
    }
  }

  static DPREDUCE_INLINE void finish(const Frame& frame, const Work& work, i64 result) {
    const i64 group = divide(divide(result, work.inner).whole, work.groups).rest;
    if (work.skips_empty && !frame.scratch[work.marks_at + group]) return;
    const i64 count = results(work), pitch = count * work.pieces;
    State state = identity_of<Op>();
    if constexpr (kExact<Op>) {
      const auto total = [&](int part) DPREDUCE_LAMBDA {
        return exact_total([&](int w) DPREDUCE_LAMBDA {
          const u64* const words = array_at<u64>(frame.scratch) + (part * kExactWords + w) * pitch;
          u64 sum = 0;
          for (i64 slot = result; slot < pitch; slot += count) sum += words[slot];
          return sum;
        });
      };
      if constexpr (kParts<Sample> == 1) {
        state = total(0);
      } else {
        state = {{total(0), total(1)}};
      }
    } else {
      DPREDUCE_ROLLED
      for (i64 slot = result; slot < pitch; slot += count) {
        // No atomic has changed a cell that is still zero, and it need not stand for the identity.
        const Cell cell = array_at<Cell>(frame.scratch)[slot];
        if (cell.words[0] | cell.words[1]) Op::merge(state, Op::collect(cell));
      }
    }
    write_result<Op>(frame.out, result * work.step, state, work.problem);
  }
};

}  // namespace dpreduce::groups
