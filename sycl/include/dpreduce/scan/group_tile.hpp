// How scans and moving windows move their elements on a GPU.
//
// Each item works through a short run of elements in turn. Along a row, the runs of a sub-group
// pass through a tile of local memory, so that its loads and stores can follow the array's order.
// An operator with a Fold then works in registers, and any other in the tile.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/ops/fold.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::scan {

constexpr u32 kTileLanes = target::kSubGroupSize, kSubGroups = kGroupSize / kTileLanes;

DPREDUCE_INLINE bool lies_along(const Work& work) {
  const auto variant = variant_of<Variant>(work.pass);
  return variant != Variant::kAcross && variant != Variant::kPlainAcross;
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
    problem.output.format = {Format::kFloat, sizeof(Part<ResultOf<Op>>), 0, 0};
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

// Each of its places holds an A or a B.
template <class A, class B, int Span>
class Tile {
  static constexpr int kWords =
      Words<A>::kCount > Words<B>::kCount ? Words<A>::kCount : Words<B>::kCount;
  // The padding spreads a run over the banks.
  u32 words_[kWords][Span][kTileLanes + 2];

 public:
  template <class X>
  DPREDUCE_INLINE X get(u32 j, u32 owner = target::lane()) const {
    Words<X> packed;
    DPREDUCE_UNROLL
    for (int w = 0; w < Words<X>::kCount; ++w) packed.words[w] = words_[w][j][owner];
    return packed.state();
  }

  template <class X>
  DPREDUCE_INLINE void put(u32 j, const X& x, u32 owner = target::lane()) {
    const auto packed = Words<X>::of(x);
    DPREDUCE_UNROLL
    for (int w = 0; w < Words<X>::kCount; ++w) words_[w][j][owner] = packed.words[w];
  }
};

// Moves the runs of a whole sub-group, all of whose items must call it. Most runs are regular: they
// are whole, and along a row each follows the last. Those move to and from registers with no
// checks, in a third of the instructions.
template <class Op, int Span>
class Mover {
  using Result = ResultOf<Op>;
  static constexpr int kBatch = kFewRegisters && Span > 2 ? 2 : Span;

 public:
  DPREDUCE_INLINE Mover(const Frame& frame, const Work& work, Run* runs)
      : along_(lies_along(work)),
        format_(settled<Op>(work).output.format),
        down_(variant_of<Variant>(work.pass) == Variant::kDenseAlong ? 1 : work.inner),
        step_(variant_of<Variant>(work.pass) == Variant::kDenseAlong ? sizeof(Result) : work.step),
        frame_(frame),
        runs_(runs) {}

  // Into the tile. Elements that do not exist are `absent`.
  template <class X, class Own>
  DPREDUCE_INLINE void load(Own& tile, Run own, const X& absent) const {
    publish(own);
    DPREDUCE_ROLLED
    for (u32 first = 0; first < Span; first += kBatch) {
      X loaded[kBatch];
      fetch(loaded, first, own, absent);
      DPREDUCE_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        tile.put(place(first + k).j, loaded[k], place(first + k).owner);
      }
    }
    meet();
  }

  // Into registers. The runs lie as far apart for every item, and their loads fly together.
  template <class X, int Count, class Own>
  DPREDUCE_INLINE void load(X (&elements)[Count][Span], Own& tile, const Run (&runs)[Count],
                            const X& absent) const {
    bool are_whole = true;
    DPREDUCE_UNROLL
    for (const Run& run : runs) are_whole &= is_whole(run);
    if (is_regular(runs[0], are_whole, down_)) {
      DPREDUCE_UNROLL
      for (int n = 0; n < Count; ++n) fetch_regular(elements[n], runs[n]);
      DPREDUCE_UNROLL
      for (int n = 0; n < Count; ++n) hand_to_owners(elements[n], tile);
      return;
    }
    DPREDUCE_UNROLL
    for (int n = 0; n < Count; ++n) load_checked(elements[n], tile, runs[n], absent);
  }

  // For a team that only adds up its runs. If it is the whole sub-group, its members may keep what
  // they loaded. Returns how many of this one's elements are among the team's first `count`.
  template <class X, class Own>
  DPREDUCE_INLINE i32 load_for_team(X (&elements)[Span], Own& tile, Run own, const X& absent,
                                    u32 team, i32 count) const {
    if (is_regular(own, is_whole(own), down_)) {
      fetch_regular(elements, own);
      if (team == kTileLanes) return (count + kTileLanes - 1 - target::lane()) / kTileLanes;
      hand_to_owners(elements, tile);
    } else {
      load_checked(elements, tile, own, absent);
    }
    return count - i32(target::lane() & (team - 1)) * Span;
  }

  template <class Own>
  DPREDUCE_INLINE void store(const Own& tile, Run own) const {
    publish(own);
    DPREDUCE_ROLLED
    for (u32 first = 0; first < Span; first += kBatch) {
      DPREDUCE_UNROLL
      for (u32 k = 0; k < kBatch; ++k) {
        const auto [j, owner] = place(first + k);
        send(first + k, own, tile.template get<Result>(j, owner));
      }
    }
    meet();
  }

  template <class Own>
  DPREDUCE_INLINE void store(const Result (&results)[Span], Own& tile, Run own) const {
    if (along_) {
      DPREDUCE_UNROLL
      for (int j = 0; j < Span; ++j) tile.put(j, results[j]);
    }
    if (is_regular(own, is_whole(own), step_)) {
      meet();
      char* const first = frame_.out + first_moved(own, step_);
      DPREDUCE_UNROLL
      for (int k = 0; k < Span; ++k) {
        const auto [j, owner] = place(k);
        store_parts(first + k * between_turns(step_), format_,
                    along_ ? tile.template get<Result>(j, owner) : results[k]);
      }
      meet();
    } else if (along_) {
      store(tile, own);
    } else {
      DPREDUCE_UNROLL
      for (int j = 0; j < Span; ++j) send(j, own, results[j]);
    }
  }

 private:
  struct Place {
    u32 j, owner;
  };

  DPREDUCE_INLINE Place place(u32 turn) const {
    if (!along_) return {turn, target::lane()};
    return {target::lane() % Span, turn * (kTileLanes / Span) + target::lane() / Span};
  }

  static DPREDUCE_INLINE bool is_whole(Run run) { return (run.first == 0) & (run.end == Span); }

  // Where lane 0's run starts, if the runs are regular.
  static DPREDUCE_INLINE i64 origin(Run own, i64 step) {
    return own.start - target::lane() * Span * step;
  }

  DPREDUCE_INLINE bool is_regular(Run own, bool whole, i64 step) const {
    if (!along_) return whole;
    const auto mine = Words<i64>::of(origin(own, step));
    const i64 of_lane_0 = Words<i64>::made_of(
        [&](int w) DPREDUCE_LAMBDA { return target::shuffle(mine.words[w], 0); });
    return !target::ballot(!whole | (mine.state() != of_lane_0));
  }

  DPREDUCE_INLINE i64 first_moved(Run own, i64 step) const {
    return along_ ? origin(own, step) + target::lane() * step : own.start;
  }

  DPREDUCE_INLINE i64 between_turns(i64 step) const { return along_ ? kTileLanes * step : step; }

  template <class X>
  DPREDUCE_INLINE void fetch_regular(X (&loaded)[Span], Run own) const {
    const i64 first = first_moved(own, down_);
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k)
      loaded[k] = sample_at<X>(frame_, first + k * between_turns(down_));
  }

  template <class X, class Own>
  DPREDUCE_INLINE void hand_to_owners(X (&elements)[Span], Own& tile) const {
    if (!along_) return;
    meet();
    DPREDUCE_UNROLL
    for (int k = 0; k < Span; ++k) tile.put(place(k).j, elements[k], place(k).owner);
    meet();
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) elements[j] = tile.template get<X>(j);
  }

  template <class X, class Own>
  DPREDUCE_INLINE void load_checked(X (&elements)[Span], Own& tile, Run own,
                                    const X& absent) const {
    if (!along_) return fetch(elements, 0, own, absent);
    load(tile, own, absent);
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) elements[j] = tile.template get<X>(j);
  }

  DPREDUCE_INLINE Run run_in(u32 turn, Run own) const {
    return along_ ? runs_[place(turn).owner] : own;
  }

  template <class X, int Count>
  DPREDUCE_INLINE void fetch(X (&loaded)[Count], u32 first, Run own, const X& absent) const {
    DPREDUCE_UNROLL
    for (int k = 0; k < Count; ++k) {
      const Run run = run_in(first + k, own);
      const u32 j = place(first + k).j;
      // Behind a branch, whatever the loader computes would make each load wait for the last.
      const X found = sample_at<X>(frame_, run.has(j) ? run.start + j * down_ : 0);
      loaded[k] = either(run.has(j), found, absent);
    }
  }

  DPREDUCE_INLINE void send(u32 turn, Run own, const Result& result) const {
    const Run run = run_in(turn, own);
    const u32 j = place(turn).j;
    if (run.has(j)) store_parts(frame_.out + run.start + j * step_, format_, result);
  }

  // The barrier also keeps the tile from those who have yet to read it.
  DPREDUCE_INLINE void publish(Run own) const {
    if (along_) runs_[target::lane()] = own;
    meet();
  }

  DPREDUCE_INLINE void meet() const {
    if (along_) target::sub_group_barrier();
  }

  const bool along_;
  const Format format_;
  const i64 down_, step_;
  const Frame frame_;
  Run* const runs_;
};

}  // namespace dpreduce::scan
