// How scans and moving windows move their elements on a GPU.
//
// Each item works through a short run of elements in its registers. Along a row, the runs of a
// sub-group pass through a tile of local memory, so that its loads and stores can follow the
// array's order.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/ops/fold.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::scan {

constexpr u32 kTileLanes = target::kSubGroupSize, kSubGroups = kGroupSize / kTileLanes;

DPREDUCE_INLINE bool lies_along(const Work& work) {
  const auto variant = variant_of<Variant>(work.pass);
  return variant != Variant::kAcross && variant != Variant::kPlainAcross &&
         variant != Variant::kTotalAcross;
}

// Whether it writes a result for each element, and not one for the whole axis.
DPREDUCE_INLINE bool has_results(const Work& work) {
  return variant_of<Variant>(work.pass) < Variant::kTotalAcross;
}

// With constants for what the variant has settled.
template <class Op>
DPREDUCE_INLINE Problem settled(const Work& work) {
  Problem problem{};
  problem.scaling = work.problem.scaling;
  problem.output = work.problem.output;
  if constexpr (std::is_same_v<Op, Sum<typename Op::Value>>) problem.scaling.divide = 0;
  if (variant_of<Variant>(work.pass) >= Variant::kPlainAcross) {
    problem.output.has_initial = 0;
    problem.output.format = {Format::kFloat, sizeof(typename Op::Value), 0, 0};
  }
  return problem;
}

// Element j lies at start + j * step, and exists from `first` up to `end`.
struct alignas(16) Run {
  i64 start;
  i32 first, end;

  static DPREDUCE_INLINE Run clipped(i64 start, i64 first, i64 end, i64 count) {
    const auto within = [=](i64 j)
                            DPREDUCE_LAMBDA { return i32(greater<i64>(lesser(j, count), 0)); };
    return {start, within(first), within(end)};
  }

  DPREDUCE_INLINE bool has(i32 j) const { return (j >= first) & (j < end); }
};

// Word by word. A choice between the structs themselves would keep them in memory.
template <class X>
DPREDUCE_INLINE X either(bool first, const X& a, const X& b) {
  const auto one = Words<X>::of(a), other = Words<X>::of(b);
  return Words<X>::made_of([&](int w) DPREDUCE_LAMBDA {
    const u32 own = one.words[w], theirs = other.words[w];
    return first ? own : theirs;
  });
}

// The local memory of a work-group. A tile holds one word of each element at a time.
template <int Span>
struct Tiles {
  Run runs[kSubGroups][kTileLanes];
  u32 words[kSubGroups][Span][kTileLanes + 2];  // the padding spreads a run over the banks
};

// Moves the runs of a whole sub-group, all of whose items must call it. Most runs are regular: they
// are whole, and along a row each follows the last. Those move to and from registers with no
// checks, in a third of the instructions.
template <class Op, int Span>
class Mover {
  using Result = ResultOf<Op>;
  // A generated operator's places count results.
  static constexpr i64 kDenseStep = kGenerated<Op> ? 1 : sizeof(Result);

 public:
  DPREDUCE_INLINE Mover(const Frame& frame, const Work& work, Tiles<Span>& tiles)
      : along_(lies_along(work)),
        format_(settled<Op>(work).output.format),
        down_(is_dense(work) ? 1 : work.inner),
        step_(is_dense(work) ? kDenseStep : work.step),
        zero_(work.team_log2 / kTileLanes),
        frame_(frame),
        runs_(tiles.runs[target::sub_group()]),
        tile_(tiles.words[target::sub_group()][0]) {}

  // The runs lie as far apart for every item, and their loads fly together. Elements that do not
  // exist are `absent`.
  template <class X, int Count>
  DPREDUCE_INLINE void load(X (&elements)[Count][Span], const Run (&runs)[Count],
                            const X& absent) const {
    bool are_whole = true;
    DPREDUCE_UNROLL
    for (const Run& run : runs) are_whole &= is_whole(run);
    if (is_regular(runs[0], are_whole, down_)) {
      DPREDUCE_UNROLL
      for (int n = 0; n < Count; ++n) fetch_regular(elements[n], runs[n]);
    } else {
      DPREDUCE_UNROLL
      for (int n = 0; n < Count; ++n) fetch_checked(elements[n], runs[n], absent);
    }
    DPREDUCE_UNROLL
    for (int n = 0; n < Count; ++n) transpose<true>(elements[n], runs[n]);
  }

  // For a team that only adds up its runs. If it is the whole sub-group, its members may keep what
  // they loaded. Returns how many of this one's elements are among the team's first `count`.
  template <class X>
  DPREDUCE_INLINE i32 load_for_team(X (&elements)[Span], Run own, const X& absent, u32 team,
                                    i32 count) const {
    if (is_regular(own, is_whole(own), down_)) {
      fetch_regular(elements, own);
      if (team == kTileLanes) return (count + kTileLanes - 1 - target::lane()) / kTileLanes;
    } else {
      fetch_checked(elements, own, absent);
    }
    transpose<true>(elements, own);
    return count - i32(target::lane() & (team - 1)) * Span;
  }

  // It leaves junk in the results.
  DPREDUCE_INLINE void store(Result (&results)[Span], Run own) const {
    transpose<false>(results, own);
    if (is_regular(own, is_whole(own), step_)) {
      const i64 first = first_moved(own, step_);
      DPREDUCE_UNROLL
      for (int k = 0; k < Span; ++k) send(first, k * between_turns(step_), results[k]);
      return;
    }
    publish(own);
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k) {
      const Run run = run_in(k, own);
      const u32 j = place(k, lane_for(own)).j;
      if (run.has(j)) send(run.start, j * step_, results[k]);
    }
  }

 private:
  struct Place {
    u32 j, owner;
  };

  static DPREDUCE_INLINE bool is_dense(const Work& work) {
    const auto variant = variant_of<Variant>(work.pass);
    return variant == Variant::kDenseAlong || variant == Variant::kTotalDense;
  }

  // The item's lane. Intel's compiler finds each address that depends only on the lane once, and
  // holds all of them from the first move to the last, in half of an item's registers. So this adds
  // a zero that the compiler cannot foresee, and which is a new one for each run and each `use`.
  DPREDUCE_INLINE u32 lane_for(Run own, u32 use = 0) const {
    if constexpr (!kFewRegisters) return target::lane();
    return (target::lane() + ((u32(own.start >> 32) + use) & zero_)) % kTileLanes;
  }

  // Which element an item moves in this turn.
  DPREDUCE_INLINE Place place(u32 turn, u32 lane) const {
    if (!along_) return {turn, lane};
    return {lane % Span, turn * (kTileLanes / Span) + lane / Span};
  }

  static DPREDUCE_INLINE bool is_whole(Run run) { return (run.first == 0) & (run.end == Span); }

  // Where lane 0's run starts, if the runs are regular.
  DPREDUCE_INLINE i64 origin(Run own, i64 step) const {
    return own.start - lane_for(own) * Span * step;
  }

  DPREDUCE_INLINE bool is_regular(Run own, bool whole, i64 step) const {
    if (!along_) return whole;
    const auto mine = Words<i64>::of(origin(own, step));
    const i64 of_lane_0 = Words<i64>::made_of(
        [&](int w) DPREDUCE_LAMBDA { return target::shuffle(mine.words[w], 0); });
    return !target::ballot(!whole | (mine.state() != of_lane_0));
  }

  DPREDUCE_INLINE i64 first_moved(Run own, i64 step) const {
    return along_ ? origin(own, step) + lane_for(own) * step : own.start;
  }

  DPREDUCE_INLINE i64 between_turns(i64 step) const { return along_ ? kTileLanes * step : step; }

  template <class X>
  DPREDUCE_INLINE void fetch_regular(X (&loaded)[Span], Run own) const {
    const i64 first = first_moved(own, down_);
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k)
      loaded[k] = sample_at<X>(frame_, first + k * between_turns(down_));
  }

  template <class X>
  DPREDUCE_INLINE void fetch_checked(X (&loaded)[Span], Run own, const X& absent) const {
    publish(own);
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k) {
      const Run run = run_in(k, own);
      const u32 j = place(k, lane_for(own)).j;
      // Behind a branch, whatever the loader computes would make each load wait for the last.
      const X found = sample_at<X>(frame_, run.has(j) ? run.start + j * down_ : 0);
      loaded[k] = either(run.has(j), found, absent);
    }
  }

  // From the items that moved the elements to those that own them, or back.
  template <bool ToOwners, class X>
  DPREDUCE_INLINE void transpose(X (&elements)[Span], Run own) const {
    if (!along_) return;
    const u32 lane = lane_for(own, 1);
    Words<X> packed[Span];
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k) packed[k] = Words<X>::of(elements[k]);
    DPREDUCE_UNROLL
    for (u32 w = 0; w < Words<X>::kCount; ++w) {
      if constexpr (kGenerated<Op>) {
        if (w >= Op::used_words(ToOwners)) continue;
      }
      target::sub_group_barrier();
      DPREDUCE_UNROLL
      for (u32 k = 0; k < Span; ++k) word(k, lane, ToOwners) = packed[k].words[w];
      target::sub_group_barrier();
      DPREDUCE_UNROLL
      for (u32 k = 0; k < Span; ++k) packed[k].words[w] = word(k, lane, !ToOwners);
    }
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k) elements[k] = packed[k].state();
  }

  DPREDUCE_INLINE u32& word(u32 k, u32 lane, bool is_moved) const {
    const auto [j, owner] = is_moved ? place(k, lane) : Place{k, lane};
    return tile_[j * (kTileLanes + 2) + owner];
  }

  DPREDUCE_INLINE Run run_in(u32 turn, Run own) const {
    return along_ ? runs_[place(turn, lane_for(own)).owner] : own;
  }

  DPREDUCE_INLINE void send(i64 start, i64 distance, const Result& result) const {
    if constexpr (kGenerated<Op>) {
      Op::store(frame_.out, start + distance, result);
    } else {
      store_result(frame_.out + start + distance, format_, result);
    }
  }

  // The first barrier keeps the last runs for those who have yet to read them.
  DPREDUCE_INLINE void publish(Run own) const {
    if (!along_) return;
    target::sub_group_barrier();
    runs_[lane_for(own)] = own;
    target::sub_group_barrier();
  }

  const bool along_;
  const Format format_;
  const i64 down_, step_;
  const u32 zero_;  // as no team is larger than a sub-group, which the compiler cannot know
  const Frame frame_;
  Run* const runs_;
  u32* const tile_;
};

}  // namespace dpreduce::scan
