// What scans and moving windows share on a GPU.
//
// Each item works through a short run of elements in turn. The runs of a sub-group pass through a
// tile of local memory, so that its loads and stores can follow the array's order and not theirs.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::scan {

constexpr u32 kTileLanes = target::kSubGroupSize, kSubGroups = kGroupSize / kTileLanes;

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
template <class T>
class Mover {
 public:
  DPREDUCE_INLINE Mover(const Frame& frame, const Work& work, Run* runs)
      : along_(variant_of<Variant>(work.pass) == Variant::kAlong),
        frame_(frame),
        work_(work),
        runs_(runs) {}

  template <class X, class Own>
  DPREDUCE_INLINE void load(Own& tile, Run own) const {
    constexpr int kBatch = sizeof(X) > 16 || (kFewRegisters && sizeof(X) > 8) ? 2
                           : kFewRegisters || sizeof(X) > 8                   ? 4
                                                                              : 8;
    publish(own);
    DPREDUCE_ROLLED
    for (u32 first = 0; first < 1u << work_.span_log2; first += kBatch) {
      X loaded[kBatch][1];
      DPREDUCE_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        visit(first + k, own, [&](i64 start, u32 j, u32) DPREDUCE_LAMBDA {
          Cursor(frame_.inputs, (start + j * work_.inner) * sizeof(T)).load(loaded[k], 0, 0);
        });
      }
      DPREDUCE_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const auto [j, owner] = place(first + k);
        if (first + k < 1u << work_.span_log2) tile.put(j, loaded[k][0], owner);
      }
    }
    meet();
  }

  template <class X, class Own>
  DPREDUCE_INLINE void store(const Own& tile, Run own) const {
    publish(own);
    DPREDUCE_ROLLED
    for (u32 turn = 0; turn < 1u << work_.span_log2; ++turn) {
      visit(turn, own, [&](i64 start, u32 j, u32 owner) DPREDUCE_LAMBDA {
        store_parts(frame_.out + start + j * work_.step, work_.problem.output.format,
                    tile.template get<X>(j, owner));
      });
    }
    meet();
  }

 private:
  struct Place {
    u32 j, owner;
  };

  DPREDUCE_INLINE Place place(u32 turn) const {
    if (!along_) return {turn, target::lane()};
    const u32 number = turn * kTileLanes + target::lane();
    return {number & ((1u << work_.span_log2) - 1), number >> work_.span_log2};
  }

  template <class Visit>
  DPREDUCE_INLINE void visit(u32 turn, Run own, Visit action) const {
    const auto [j, owner] = place(turn);
    const Run run = along_ ? runs_[owner % kTileLanes] : own;
    if (run.has(j) & (owner < kTileLanes)) action(run.start, j, owner);
  }

  DPREDUCE_INLINE void publish(Run own) const {
    if (along_) runs_[target::lane()] = own;
    meet();
  }

  DPREDUCE_INLINE void meet() const {
    if (along_) target::sub_group_barrier();
  }

  const bool along_;
  const Frame frame_;
  const Work& work_;
  Run* const runs_;
};

// Where a job's piece lies. Across, neighbouring jobs take neighbouring columns.
struct Located {
  i64 row, column, block, piece;
  i64 pitch;  // in jobs, from one piece to the next

  static DPREDUCE_INLINE i64 pitch_of(const Work& work) {
    return variant_of<Variant>(work.pass) == Variant::kAlong ? 1 : work.inner;
  }

  static DPREDUCE_INLINE Located of(i64 job, const Work& work) {
    const bool along = variant_of<Variant>(work.pass) == Variant::kAlong;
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
      X side = target::lane() & mask ? found.before : found.after;
      side.merge(other);
      found.before = target::lane() & mask ? side : found.before;
      found.after = target::lane() & mask ? found.after : side;
      found.total.merge(other);
    }
    return found;
  }
};

// A team's part in linking the totals of one block: a member takes the pieces from `begin` to
// `end`.
template <class X>
struct Links {
  i64 job, first, pitch, begin, end;
  Around<X> around;

  static DPREDUCE_INLINE Links of(const Work& work, const X* totals, const X& none) {
    const u32 team = 1u << work.team_log2;
    const i64 job = item_job(work.pass) >> work.team_log2, pitch = Located::pitch_of(work);
    const auto [block, column] = divide(job, pitch);
    const i64 share = (work.pieces + team - 1) >> work.team_log2;
    const i64 first = block * work.pieces * pitch + column, begin = target::lane() % team * share;
    const i64 end = item_job(work.pass) < work.pass.jobs ? lesser(begin + share, work.pieces) : 0;
    X own = none;
    DPREDUCE_ROLLED
    for (i64 piece = begin; piece < (team > 1 ? end : 0); ++piece)
      own.merge(totals[first + piece * pitch]);
    return {job, first, pitch, begin, end, Around<X>::of(own, none, team)};
  }

  DPREDUCE_INLINE i64 slot(i64 piece) const { return first + piece * pitch; }
};

}  // namespace dpreduce::scan
