// A generated operator's moving windows on a GPU. They are cut as scan/group_windows.hpp says, and
// every merge has its earlier side on the left. The operator counts the elements itself.
#pragma once

#include <dpreduce/generated/group_scan.hpp>

namespace dpreduce::generated {

template <class Op, int Span>
class GroupWindows {
  using Own = Total<Op>;
  using Opaque = StateOf<Op>;
  using Around = scan::Around<Own>;
  using Item = scan::WindowItem<Op, Span>;

 public:
  using Work = scan::Work;
  using Memory = scan::Tiles<Span>;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Op::start(frame.inputs);
    Own* const totals = array_at<Own>(frame.scratch);
    Own* const earlier = array_at<Own>(frame.scratch, work.earlier_at);
    if (work.stage() == scan::Stage::kLink) return link(work, totals, earlier);
    const Item item = Item::of(frame, work, memory);
    const bool finds_total = work.stage() == scan::Stage::kTotal;
    Own between = total_of(work, item, item.start_of_total(work), item.length_of_total(work));
    if (finds_total) {
      if (item.leads) totals[item.job] = between;
      return;
    }
    if (work.linked && item.count) {
      DPREDUCE_ROLLED
      for (int side = !item.at.block; side < 2; ++side) {
        between.merge(side ? earlier[item.job] : totals[item.job - work.pieces * item.at.pitch]);
      }
    }
    slide(work, item, between);
  }

 private:
  static DPREDUCE_INLINE Around around(const Opaque (&samples)[Span], u32 team) {
    Own own = Own::of_none();
    own.absorb(samples);
    return Around::of(own, Own::of_none(), team);
  }

  // The total of the team's earlier members, or of its later ones. Around would hold both.
  template <bool Earlier>
  static DPREDUCE_INLINE Own of_others(const Opaque (&samples)[Span], u32 team) {
    if constexpr (!kFewRegisters) {
      return Earlier ? around(samples, team).before : around(samples, team).after;
    }
    Own found = Own::of_none(), total = Own::of_none();
    total.absorb(samples);
    DPREDUCE_ROLLED
    for (u32 mask = 1; mask < team; mask *= 2) {
      const Own other = exchange(total, mask);
      const bool is_earlier = target::lane() & mask;
      if (is_earlier == Earlier) found = scan::joined(found, other, Earlier);
      total = scan::joined(total, other, is_earlier);
    }
    return found;
  }

  // Of a team's `left` elements, which are at most a few pieces.
  static DPREDUCE_INLINE Own total_of(const Work& work, const Item& item, i64 first, i32 left) {
    const i32 offset = (target::lane() & (item.team - 1)) * Span, piece = work.piece;
    Own total = Own::of_none();
    DPREDUCE_ROLLED
    for (; left > 0; left -= piece, first += piece) {
      scan::Run run = item.from(work, first);
      run.end = lesser(run.end, left - offset);
      Opaque samples[1][Span];
      item.mover.load(samples, {run}, Op::neutral());
      total.merge(around(samples[0], item.team).total);
    }
    return total;
  }

  static DPREDUCE_INLINE void slide(const Work& work, const Item& item, Own shared) {
    Opaque runs[2][Span];
    item.mover.load(runs, {item.from(work, item.first - work.window), item.from(work, item.first)},
                    Op::neutral());
    auto &suffixes = runs[0], &entering = runs[1];
    if (item.team > 1) {
      Own after = of_others<false>(suffixes, item.team);
      after.merge(shared);
      after.merge(of_others<true>(entering, item.team));
      shared = after;
    }
    DPREDUCE_UNROLL
    for (int j = Span - 1; j >= 0; --j) {
      const Opaque leaving = std::exchange(suffixes[j], shared.state);
      if (j) Op::prepend(shared.state, leaving);
    }
    Opaque prefix = identity_of<Op>();
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) {
      absorb_one<Op>(prefix, entering[j], 0);
      Op::merge(suffixes[j], prefix);
      entering[j] = Op::finish(suffixes[j]);
    }
    item.mover.store(entering, item.results(work));
  }

  static DPREDUCE_INLINE void link(const Work& work, Own* totals, Own* earlier) {
    const auto links = scan::Links<Own, 1>::of(work, totals, Own::of_none());
    DPREDUCE_ROLLED
    for (i64 way = 1; way >= -1; way -= 2) {
      Own running = scan::either(way > 0, links.around.before, links.around.after);
      links.each(totals, way, [&](i64 slot, const Own& own) DPREDUCE_LAMBDA {
        if (way > 0) earlier[slot] = running;
        running = scan::joined(running, own, way < 0);
        if (way < 0) totals[slot] = running;
      });
    }
  }
};

}  // namespace dpreduce::generated
