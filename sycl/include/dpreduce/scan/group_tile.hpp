// What scans and moving windows share on a GPU.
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

// Moves the runs of a whole sub-group, all of whose items must call it.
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

  template <class X, class Own>
  DPREDUCE_INLINE void load(X (&elements)[Span], Own& tile, Run own, const X& absent) const {
    if (!along_) return fetch(elements, 0, own, absent);
    load(tile, own, absent);
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) elements[j] = tile.template get<X>(j);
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
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) along_ ? tile.put(j, results[j]) : send(j, own, results[j]);
    if (along_) store(tile, own);
  }

 private:
  struct Place {
    u32 j, owner;
  };

  DPREDUCE_INLINE Place place(u32 turn) const {
    if (!along_) return {turn, target::lane()};
    return {target::lane() % Span, turn * (kTileLanes / Span) + target::lane() / Span};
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

// Where a job's piece lies. Across, neighbouring jobs take neighbouring columns.
struct Located {
  i64 row, column, block, piece;
  i64 pitch;  // in jobs, from one piece to the next

  static DPREDUCE_INLINE i64 pitch_of(const Work& work) {
    return lies_along(work) ? 1 : work.inner;
  }

  static DPREDUCE_INLINE Located of(i64 job, const Work& work) {
    const bool along = lies_along(work);
    const Quotient near = along ? Quotient{job, 0} : divide(job, work.inner);
    const auto [blocks, piece] = divide(near.whole, work.pieces);
    const auto [strips, block] = divide(blocks, work.blocks);
    const Quotient far = along && work.inner > 1 ? divide(strips, work.inner) : Quotient{strips, 0};
    return {far.whole, near.rest + far.rest, block, piece, pitch_of(work)};
  }
};

// Of the members of a team, which lies in one sub-group. X has merge(other).
template <class X>
struct Around {
  X before, after, total;

  static DPREDUCE_INLINE Around of(const X& own, const X& none, u32 team) {
    Around found{none, none, own};
    DPREDUCE_ROLLED
    for (u32 mask = 1; mask < team; mask *= 2) {
      const X other = exchange(found.total, mask);
      const bool is_earlier = target::lane() & mask;
      X side = either(is_earlier, found.before, found.after);
      side.merge(other);
      found.before = either(is_earlier, side, found.before);
      found.after = either(is_earlier, found.after, side);
      found.total.merge(other);
    }
    return found;
  }
};

// A team's part in linking the totals of one block: a member takes the pieces from `begin` to
// `end`. The totals are of a type that an X can merge.
template <class X>
struct Links {
  i64 job, first, pitch, begin, end;
  Around<X> around;

  template <class Stored>
  static DPREDUCE_INLINE Links of(const Work& work, const Stored* totals, const X& none) {
    const u32 team = 1u << work.team_log2;
    const i64 job = item_job(work.pass) >> work.team_log2, pitch = Located::pitch_of(work);
    const auto [block, column] = divide(job, pitch);
    const i64 share = (work.pieces + team - 1) >> work.team_log2;
    const i64 begin = target::lane() % team * share;
    const i64 end = item_job(work.pass) < work.pass.jobs ? lesser(begin + share, work.pieces) : 0;
    Links links{job, block * work.pieces * pitch + column, pitch, begin, end, {}};
    X own = none;
    if (team > 1)
      links.each(totals, 1, [&](i64, const Stored& x) DPREDUCE_LAMBDA { own.merge(x); });
    links.around = Around<X>::of(own, none, team);
    return links;
  }

  // Calls visit(slot, total), forwards or backwards. Several loads are in flight.
  template <class Stored, class Visit>
  DPREDUCE_INLINE void each(const Stored* totals, i64 way, Visit visit) const {
    constexpr int kBatch = sizeof(Stored) > 8 ? 1 : kFewRegisters ? 2 : 8;
    i64 slot = first + (way > 0 ? begin : end - 1) * pitch;
    DPREDUCE_ROLLED
    for (i64 left = end - begin; left > 0; left -= kBatch, slot += kBatch * way * pitch) {
      Stored batch[kBatch];
      DPREDUCE_UNROLL
      for (int k = 0; k < kBatch; ++k) batch[k] = totals[k < left ? slot + k * way * pitch : slot];
      DPREDUCE_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (k < left) visit(slot + k * way * pitch, batch[k]);
      }
    }
  }
};

}  // namespace dpreduce::scan
