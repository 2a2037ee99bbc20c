// Where a piece of a scan or a window lies on a GPU, and how the totals of pieces are linked.
#pragma once

#include <dpreduce/scan/group_tile.hpp>

namespace dpreduce::scan {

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

// X has merge(later), and says in kInOrder whether the sides matter.
template <class X>
DPREDUCE_INLINE X joined(const X& own, const X& other, bool other_is_earlier) {
  const bool swaps = X::kInOrder && other_is_earlier;
  X early = either(swaps, other, own);
  early.merge(either(swaps, own, other));
  return early;
}

// Of the members of a team, which lies in one sub-group.
template <class X>
struct Around {
  X before, after, total;

  static DPREDUCE_INLINE Around of(const X& own, const X& none, u32 team) {
    Around found{none, none, own};
    DPREDUCE_ROLLED
    for (u32 mask = 1; mask < team; mask *= 2) {
      const X other = exchange(found.total, mask);
      const bool is_earlier = target::lane() & mask;
      const X side = joined(either(is_earlier, found.before, found.after), other, is_earlier);
      found.before = either(is_earlier, side, found.before);
      found.after = either(is_earlier, found.after, side);
      found.total = joined(found.total, other, is_earlier);
    }
    return found;
  }
};

// A team's part in linking the totals of one block: a member takes the pieces from `begin` to
// `end`. The totals are of a type that an X can merge.
template <class X, int MostInFlight>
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
    constexpr int kMost = sizeof(Stored) > 32 || (kFewRegisters && sizeof(Stored) > 8) ? 1
                          : kFewRegisters                                              ? 2
                                                                                       : 16;
    constexpr int kBatch = kMost < MostInFlight ? kMost : MostInFlight;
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

// Turns the totals of a scan's pieces into what lies before each. One member then calls
// finish(strip, its total).
template <int MostInFlight, class Total, class Finish>
DPREDUCE_INLINE void link_totals(const Frame& frame, const Work& work, Total* totals,
                                 Finish finish) {
  const auto links = Links<Total, MostInFlight>::of(work, totals, Total::of_none());
  if (links.begin >= links.end) return;
  Total before = work.resumes ? array_at<Total>(frame.given)[links.job] : Total::of_none();
  before.merge(links.around.before);
  links.each(totals, 1, [&](i64 slot, const Total& own) DPREDUCE_LAMBDA {
    totals[slot] = before;
    before.merge(own);
  });
  if (links.end < work.pieces) return;
  if (work.carries) array_at<Total>(frame.extra)[links.job] = before;
  finish(links.job, before);
}

// One item's part in a moving window. Its team takes a piece, of which it has the run from `first`.
template <class Op, int Span>
struct WindowItem {
  i64 job, first;
  Located at;
  u32 team;
  i32 count;  // of the run, or zero if there is no such job
  bool leads;
  Mover<Op, Span> mover;

  static DPREDUCE_INLINE WindowItem of(const Frame& frame, const Work& work, Tiles<Span>& tiles) {
    const u32 team_log2 = lies_along(work) ? work.team_log2 : 0, team = 1u << team_log2;
    const i64 job = item_job(work.pass) >> team_log2;
    const Located at = Located::of(job, work);
    const i32 piece = work.piece, offset = (target::lane() & (team - 1)) * Span;
    const bool exists = item_job(work.pass) < work.pass.jobs;
    return {job,
            at.block * work.block + at.piece * piece + offset,
            at,
            team,
            !exists          ? 0
            : kGenerated<Op> ? lesser(piece, Span)
                             : Span,
            exists && !offset,
            {frame, work, tiles}};
  }

  // A team adds up its piece for the links, and later the gap that those leave.
  DPREDUCE_INLINE i64 start_of_total(const Work& work) const {
    return work.stage() == Stage::kTotal ? first : first + work.piece - work.window;
  }
  DPREDUCE_INLINE i32 length_of_total(const Work& work) const {
    if (work.stage() == Stage::kTotal) return work.piece;
    return work.window - work.piece - (work.linked ? work.block : 0);
  }

  DPREDUCE_INLINE Run from(const Work& work, i64 i) const {
    return Run::clipped(work.position(at.row, i, at.column), -i, work.length - i, count);
  }

  DPREDUCE_INLINE Run results(const Work& work) const {
    const i64 i = first - work.after;
    return Run::clipped(work.place(at.row, i, at.column), -i, work.length - i, count);
  }
};

}  // namespace dpreduce::scan
