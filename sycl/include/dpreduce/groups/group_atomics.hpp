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

  struct Term {
    Sample sample;
    i64 label, i;
    i64 slot;  // of group 0
  };

  static DPREDUCE_INLINE Term term_at(const Frame& frame, const Work& work, i64 position) {
    const auto [row, column] =
        work.inner == 1 ? Quotient{position, 0} : divide(position, work.inner);
    const auto [outer, i] = divide(row, work.length);
    return {sample_at<Sample>(frame, position), work.index(frame.given, i), i,
            outer * work.groups * work.inner + column};
  }

  static DPREDUCE_INLINE void read(const Frame& frame, const Work& work) {
    // These are loaded together, or each load would wait for the atomic before it.
    constexpr int kAhead = kFewRegisters ? 1 : kAtomicBatch;
    const i64 size = work.outer * work.length * work.inner;
    const i64 first = group_job(work.pass) * target::items() * kAtomicBatch + target::item();
    const auto position = [&](int j) DPREDUCE_LAMBDA { return first + j * target::items(); };
    Term terms[kAhead];
    DPREDUCE_UNROLL
    for (int j = 0; j < kAtomicBatch; ++j) {
      if (position(j) >= size) return;
      DPREDUCE_UNROLL
      for (int k = 0; j % kAhead == 0 && k < kAhead; ++k) {
        terms[k] = term_at(frame, work, lesser(position(j + k), size - 1));
      }
      add(frame, work, terms[j % kAhead]);
    }
  }

  static DPREDUCE_INLINE void add(const Frame& frame, const Work& work, const Term& term) {
    if (!is_group(term.label, work.groups, frame.extra)) return;
    char* const seen = frame.scratch + work.marks_at;
    if (work.skips_empty && !seen[term.label]) seen[term.label] = 1;
    const i64 copy = (sub_group_job(work.pass) & (work.pieces - 1)) * results(work);
    const i64 slot = copy + term.slot + term.label * work.inner,
              pitch = results(work) * work.pieces;
    if constexpr (kExact<Op>) {
      each_part(term.sample, [&](float value, int part) DPREDUCE_LAMBDA {
        add_exactly(array_at<u64>(frame.scratch) + part * kExactWords * pitch + slot, pitch, value);
      });
    } else {
      State state = identity_of<Op>();
      absorb_one<Op>(state, term.sample, term.i);
      Op::template publish<target::Atomics>(array_at<Cell>(frame.scratch) + slot, state);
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
