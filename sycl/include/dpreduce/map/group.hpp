// A map on a GPU. A team of items takes a piece of a row.
//
// What it stores may depend on sums and maxima of that row. The team then takes the whole row, and
// goes through it once for each such phase. If an item has only one batch of the row, what a phase
// has read or computed stays in its registers. Otherwise the later phases read the cache.
#pragma once

#include <dpreduce/map/work.hpp>
#include <dpreduce/ops/extreme.hpp>
#include <dpreduce/ops/sum.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::map {

constexpr int kBatch = 8, kMostPhases = 4;
constexpr int kHeldBatch = kFewRegisters ? kBatch : 16, kMostHeldValues = 6;  // for each sample

// The loader's side. A phase makes samples from the `totals` of those before it. The last one,
// whose number is kMostPhases, stores. Lines from `count` on repeat the first.
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_phases(), dpreduce_holds();
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_phases_that_sum();  // a bit for each
using Step = void(const char* inputs, const i64* offsets, i64 index, i64 gap, i32 count,
                  void* samples, i32 phase, const void* totals, void* held);
DPREDUCE_GENERATED Step dpreduce_step_1, dpreduce_step_8, dpreduce_step_16;

// Unlike a compensated merge it is symmetric, so all members end with the same bits.
template <class T>
struct PlainSum {
  using Value = T;
  template <class V>
  using State = Single<V>;

  static DPREDUCE_INLINE void merge(Single<T>& state, const Single<T>& other) {
    state.value += other.value;
  }
};

template <class T>
class Group {
 public:
  struct Memory {
    LocalStates<PlainSum<T>> sums;
    LocalStates<Max<T>> maxima;
  };

  static DPREDUCE_INLINE void run(const char* inputs, const Work& work, Memory& memory) {
    const Team team{1u << work.team_log2, 1};
    const auto [tile, piece] = divide(work.first_job + target::group(), work.pieces);
    const i64 row = tile * (target::items() >> work.team_log2) + team.number(target::item());
    const i64 first = piece * work.piece;
    // Apart from the rest, and with constant indices alone, they can stay in registers.
    i64 offsets[kMostArrays];
    T totals[kMostPhases];
    u64 held[kMostHeldValues * kHeldBatch];
    const i64 end = row < work.rows ? lesser(first + work.piece, work.length) : first;
    const Group self(inputs, offsets, totals, held, team, first, end);
    dpreduce_seek(inputs, offsets, row * work.length * kUnit);
    self.template take_phases<0>(memory);
  }

 private:
  static constexpr T kLowest = -std::numeric_limits<T>::infinity();

  DPREDUCE_INLINE Group(const char* inputs, const i64* offsets, T* totals, u64* held, Team team,
                        i64 first, i64 end)
      : first_(first),
        end_(end),
        team_(team),
        inputs_(inputs),
        offsets_(offsets),
        totals_(totals),
        held_(held) {}

  template <int Phase>
  DPREDUCE_INLINE void take_phases(Memory& memory) const {
    if constexpr (Phase == kMostPhases) {
      walk(Phase, [](auto&, i32) DPREDUCE_LAMBDA {});
    } else {
      if (Phase < dpreduce_phases()) {
        totals_[Phase] = dpreduce_phases_that_sum() >> Phase & 1
                             ? reduce<Sum<T>>(Phase, T(0), memory.sums)
                             : reduce<Max<T>>(Phase, kLowest, memory.maxima);
      }
      take_phases<Phase + 1>(memory);
    }
  }

  // Calls take(samples, count) for this item's share of the piece.
  template <class Take>
  DPREDUCE_INLINE void walk(int phase, Take take) const {
    const u32 width = dpreduce_width(), lines = kBatch / width, gap = team_.size * width;
    const u32 member = target::item() & (team_.size - 1);
    if (dpreduce_holds()) {
      const i32 left = end_ - member * width;
      if (left <= 0) return;
      const i32 count = (left + gap - 1) >> __builtin_ctz(gap);
      T samples[kHeldBatch];
      constexpr auto kStep = kHeldBatch == 16 ? dpreduce_step_16 : dpreduce_step_8;
      kStep(inputs_, offsets_, member * width, gap, count, samples, phase, totals_, held_);
      return take(samples, count * width);
    }
    const i64 whole = end_ - ((end_ - first_) & (width - 1));
    DPREDUCE_ROLLED
    for (i64 next = first_ + member * width; next < whole; next += gap * lines) {
      const u32 left = lesser<i64>(whole - next, gap * lines);
      const i32 count = (left + gap - 1) >> __builtin_ctz(gap);
      T samples[kBatch];
      dpreduce_step_8(inputs_, offsets_, next, gap, count, samples, phase, totals_, held_);
      take(samples, count * width);
    }
    DPREDUCE_ROLLED
    for (i64 next = whole + member; width > 1 && next < end_; next += team_.size) {
      T sample[1];
      dpreduce_step_1(inputs_, offsets_, next, 0, 1, sample, phase, totals_, held_);
      take(sample, 1);
    }
  }

  template <class Op, class Merging>
  DPREDUCE_INLINE T reduce(int phase, T neutral, LocalStates<Merging>& local) const {
    StateOf<Op> state = identity_of<Op>();
    walk(phase, [&](auto& samples, i32 count) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (int j = 1; j < int{sizeof samples / sizeof(T)}; ++j) {
        samples[j] = j < count ? samples[j] : neutral;
      }
      Op::absorb(state, samples, [](u32) DPREDUCE_LAMBDA { return 0; });
    });
    Single<T> total{Op::finish(state, Scaling{})};
    sub_group_reduce<Merging>(total, team_);
    share_across_sub_groups<Merging>(total, team_, local);
    if (team_.size > target::kSubGroupSize) target::barrier();
    return total.value;
  }

  const i64 first_, end_;
  const Team team_;
  const char* const inputs_;
  const i64* const offsets_;
  T* const totals_;
  u64* const held_;
};

}  // namespace dpreduce::map
