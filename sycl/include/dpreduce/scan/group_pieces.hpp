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
    constexpr int kBatch = sizeof(Stored) > 8 ? 1 : kFewRegisters ? 2 : MostInFlight;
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
