// Moving windows on a GPU. A team takes a piece of the axis, and the piece that lies a window
// before. What lies between those belongs to all its windows. For a long window most of that is
// whole pieces, whose totals are linked in blocks. The team reads the rest, the gap, itself.
#pragma once

#include <dpreduce/scan/group_pieces.hpp>
#include <dpreduce/scan/window.hpp>

namespace dpreduce::scan {

template <class Op, int Span>
class GroupWindows {
  using T = typename Op::Value;
  using Own = Window<Op>;
  using Element = typename Own::Element;
  using Tally = typename Own::Tally;
  using Kept = typename Own::Kept;
  using Result = ResultOf<Op>;
  static constexpr bool kFolds = Fold<Op>::kExists;
  static constexpr i64 kTooMany = 2 * Span * kTileLanes;  // for the two pieces of a team

 public:
  using Work = scan::Work;
  struct Memory {
    Run runs[kSubGroups][kTileLanes];
    Tile<Element, Result, Span> entering[kSubGroups];
    Tile<Element, Kept, kFolds ? 1 : Span> leaving[kSubGroups];
  };
  static_assert(sizeof(Memory) <= 48 << 10);

  // Once they are linked, `earlier` has what lies before each piece in its block, and `totals` the
  // rest of the block.
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Kept* const totals = array_at<Kept>(frame.scratch);
    Kept* const earlier = array_at<Kept>(frame.scratch, work.earlier_at);
    if (work.stage() == Stage::kLink) return link(work, totals, earlier);
    const u32 team_log2 = kFolds && lies_along(work) ? work.team_log2 : 0, team = 1u << team_log2;
    const i64 job = item_job(work.pass) >> team_log2;
    const Located at = Located::of(job, work);
    const i32 piece = work.piece, offset = (target::lane() & (team - 1)) * Span;
    const bool exists = item_job(work.pass) < work.pass.jobs;
    const Item item{at.block * work.block + at.piece * piece + offset, at.row, at.column,
                    exists ? kFolds ? Span : piece : 0,
                    Mover<Op, Span>(frame, work, memory.runs[target::sub_group()])};

    const bool finds_total = work.stage() == Stage::kTotal;
    Kept before = Kept::of(Tally::of_none()), rest = before;
    if (work.linked && exists && !finds_total) {
      before = earlier[job];
      if (at.block) rest = totals[job - work.pieces * at.pitch];
    }
    const i32 gap = work.window - piece - (work.linked ? work.block : 0);
    Tally between = total_of(work, memory, item, team,
                             finds_total ? item.first : item.first + piece - work.window,
                             finds_total ? piece : gap);
    if (finds_total) {
      if (exists && !offset) totals[job] = Kept::of(between);
      return;
    }
    if (work.linked) between.merge(before), between.merge(rest);
    if constexpr (kFolds) {
      in_registers(work, memory.entering[target::sub_group()], item, between, team);
    } else {
      in_tiles(work, memory, item, between);
    }
  }

 private:
  struct Item {
    i64 first, row, column;
    i32 count;
    Mover<Op, Span> mover;

    DPREDUCE_INLINE Run from(const Work& work, i64 i) const {
      return Run::clipped(work.position(row, i, column), -i, work.length - i, count);
    }

    DPREDUCE_INLINE Run results(const Work& work) const {
      const i64 i = first - work.after;
      return Run::clipped(work.place(row, i, column), -i, work.length - i, count);
    }
  };

  static DPREDUCE_INLINE Element absent(const Work& work) {
    if constexpr (kFolds && kParts<SampleOf<Op>> == 1) return {from_bits<T>(work.neutral_bits), 0};
    return {};
  }

  static DPREDUCE_INLINE Element folded(const Element& a, const Element& b) {
    return {Folding<Op>{}(a.sample, b.sample), a.present + b.present};
  }

  struct Folded {
    Element all;

    DPREDUCE_INLINE void merge(Folded other) { all = folded(all, other.all); }
  };

  // Of the elements whose bits are set.
  static DPREDUCE_INLINE Folded fold(const Work& work, const Element (&elements)[Span],
                                     u32 chosen = ~0u) {
    return {pairwise<Span>(
        [&](int j) DPREDUCE_LAMBDA { return either(chosen >> j & 1, elements[j], absent(work)); },
        [](Element a, Element b) DPREDUCE_LAMBDA { return folded(a, b); })};
  }

  // Of a team's `left` elements, which are at most a few pieces.
  static DPREDUCE_INLINE Tally total_of(const Work& work, Memory& memory, const Item& item,
                                        u32 team, i64 first, i32 left) {
    auto& tile = memory.entering[target::sub_group()];
    Tally total = Tally::of_none();
    if constexpr (kFolds) {
      if (left <= 0) return total;
      const Folded none{absent(work)};
      Folded own = none;
      DPREDUCE_ROLLED
      for (; left > 0; left -= team * Span, first += team * Span) {
        Element elements[Span];
        const i32 count =
            item.mover.load_for_team(elements, tile, item.from(work, first), none.all, team, left);
        own.merge(fold(work, elements, (1u << greater(lesser(count, Span), 0)) - 1));
      }
      const Element all = Around<Folded>::of(own, none, team).total.all;
      total.merge(Kept{all.sample, u32(all.present)});
    } else {
      DPREDUCE_ROLLED
      for (; left > 0; left -= Span, first += Span) {
        item.mover.load(tile, item.from(work, first), absent(work));
        DPREDUCE_ROLLED
        for (i32 j = 0; j < lesser(left, Span); ++j)
          total.take(tile.template get<Element>(j), work.index(first + j));
      }
    }
    return total;
  }

  // A run holds several blocks of a window that is shorter than it. The last may be cut off, and
  // its suffixes then end in elements of the entering run.
  template <class OwnTile>
  static DPREDUCE_INLINE void in_registers(const Work& work, OwnTile& tile, const Item& item,
                                           const Tally& between, u32 team) {
    const auto starts = [&](int j) DPREDUCE_LAMBDA { return work.starts >> j & 1; };
    Element runs[2][Span];
    item.mover.load(runs, tile,
                    {item.from(work, item.first - work.window), item.from(work, item.first)},
                    absent(work));
    auto &suffixes = runs[0], &entering = runs[1];
    Element shared{Fold<Op>::sample(between.state), 0};
    if (team > 1) {
      const Folded none{absent(work)};
      const Folded after = Around<Folded>::of(fold(work, suffixes), none, team).after;
      const Folded before = Around<Folded>::of(fold(work, entering), none, team).before;
      shared = folded(shared, folded(after.all, before.all));
    }
    Element running = work.cut_off ? fold(work, entering, work.cut_off).all : shared;
    DPREDUCE_UNROLL
    for (int j = Span - 1; j >= 0; --j) {
      const Element own = suffixes[j];
      suffixes[j] = running;
      running = either(starts(j), shared, folded(own, running));
    }
    const T missing = lesser<i64>(greater<i64>(work.min_count - i64(between.count), 0), kTooMany);
    Result results[Span];
    running = absent(work);
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) {
      running = either(starts(j), entering[j], folded(running, entering[j]));
      const Element all = folded(suffixes[j], running);
      results[j] = Own::finished(Fold<Op>::state(all.sample), all.present + T(u32(between.count)),
                                 all.present >= missing, work, settled<Op>(work));
    }
    item.mover.store(results, tile, item.results(work));
  }

  static DPREDUCE_INLINE void in_tiles(const Work& work, Memory& memory, const Item& item,
                                       Tally prefix) {
    auto& entering = memory.entering[target::sub_group()];
    auto& leaving = memory.leaving[target::sub_group()];
    const i64 old = item.first - work.window;
    item.mover.load(leaving, item.from(work, old), absent(work));
    item.mover.load(entering, item.from(work, item.first), absent(work));
    Tally suffix = Tally::of_none();
    DPREDUCE_ROLLED
    for (i32 j = item.count - 1; j >= 0; --j) {
      const Element element = leaving.template get<Element>(j);
      leaving.put(j, Kept::of(suffix));
      suffix.take(element, work.index(old + j));
    }
    DPREDUCE_ROLLED
    for (i32 j = 0; j < item.count; ++j) {
      prefix.take(entering.template get<Element>(j), work.index(item.first + j));
      entering.put(j, Own::result(prefix, leaving.template get<Kept>(j), work, settled<Op>(work)));
    }
    item.mover.store(entering, item.results(work));
  }

  static DPREDUCE_INLINE void link(const Work& work, Kept* totals, Kept* earlier) {
    const auto links = Links<Tally, 8>::of(work, totals, Tally::of_none());
    DPREDUCE_ROLLED
    for (i64 way = 1; way >= -1; way -= 2) {
      Tally running = either(way > 0, links.around.before, links.around.after);
      links.each(totals, way, [&](i64 slot, const Kept& own) DPREDUCE_LAMBDA {
        if (way > 0) earlier[slot] = Kept::of(running);
        running.merge(own);
        if (way < 0) totals[slot] = Kept::of(running);
      });
    }
  }
};

}  // namespace dpreduce::scan
