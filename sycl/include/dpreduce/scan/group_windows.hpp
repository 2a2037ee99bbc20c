// Moving windows on a GPU, for operators with a Fold. A team takes a piece of the axis, and the
// piece that lies a window before. What lies between those belongs to all its windows. For a long
// window most of that is whole pieces, whose totals are linked in blocks. The team reads the rest,
// the gap, itself.
#pragma once

#include <dpreduce/registers.hpp>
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
  using Item = WindowItem<Op, Span>;
  static constexpr i64 kTooMany = 2 * Span * kTileLanes;  // for the two pieces of a team
  // Xe-LPG divides doubles in a long routine, which has no room beside both runs. A loop that
  // stays rolled makes the compiler combine the runs first.
  static constexpr bool kFinishesInTurn = kFewRegisters && std::is_same_v<Op, Sum<double>>;

 public:
  using Work = scan::Work;
  using Memory = Tiles<Span>;

  // Once they are linked, `earlier` has what lies before each piece in its block, and `totals` the
  // rest of the block.
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Kept* const totals = array_at<Kept>(frame.scratch);
    Kept* const earlier = array_at<Kept>(frame.scratch, work.earlier_at);
    if (work.stage() == Stage::kLink) return link(work, totals, earlier);
    const Item item = Item::of(frame, work, memory);
    const bool finds_total = work.stage() == Stage::kTotal;
    Kept before = Kept::of(Tally::of_none()), rest = before;
    // Where there is room to hold the links, they arrive while the gap is read.
    if (!kFewRegisters && work.linked && item.count && !finds_total) {
      before = earlier[item.job];
      if (item.at.block) rest = totals[item.job - work.pieces * item.at.pitch];
    }
    Tally between = total_of(work, item, item.start_of_total(work), item.length_of_total(work));
    if (finds_total) {
      if (item.leads) totals[item.job] = Kept::of(between);
      return;
    }
    if (kFewRegisters && work.linked && item.count) {
      before = earlier[item.job];
      if (item.at.block) rest = totals[item.job - work.pieces * item.at.pitch];
    }
    if (work.linked) between.merge(before), between.merge(rest);
    slide(work, item, between);
  }

 private:
  static DPREDUCE_INLINE Element absent(const Work& work) {
    return {from_bits<T>(work.neutral_bits), 0};
  }

  static DPREDUCE_INLINE Element folded(const Element& a, const Element& b) {
    return {Folding<Op>{}(a.sample, b.sample), a.present + b.present};
  }

  struct Folded {
    static constexpr bool kInOrder = false;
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
  static DPREDUCE_INLINE Tally total_of(const Work& work, const Item& item, i64 first, i32 left) {
    Tally total = Tally::of_none();
    if (left <= 0) return total;
    const Folded none{absent(work)};
    Folded own = none;
    DPREDUCE_ROLLED
    for (; left > 0; left -= item.team * Span, first += item.team * Span) {
      Element elements[Span];
      const i32 count =
          item.mover.load_for_team(elements, item.from(work, first), none.all, item.team, left);
      own.merge(fold(work, elements, (1u << greater(lesser(count, Span), 0)) - 1));
    }
    const Element all = Around<Folded>::of(own, none, item.team).total.all;
    total.merge(Kept{all.sample, u32(all.present)});
    return total;
  }

  // Adds the runs of the team's earlier members, or of its later ones. Both runs of a window are in
  // registers by then, which leaves room to exchange only one number at a time.
  template <bool Earlier>
  static DPREDUCE_INLINE Element with_others(const Work& work, Element shared,
                                             const Element (&run)[Span], u32 team) {
    if (team == 1) return shared;
    const auto add = [=](T found, T total, auto combine) DPREDUCE_LAMBDA {
      DPREDUCE_ROLLED
      for (u32 mask = 1; mask < team; mask *= 2) {
        const T other = exchange(total, mask);
        if (bool(target::lane() & mask) == Earlier) found = combine(found, other);
        total = combine(total, other);
      }
      return found;
    };
    const Element own = fold(work, run).all;
    return {add(shared.sample, own.sample, Folding<Op>{}),
            add(shared.present, own.present, Folding<Sum<T>>{})};
  }

  // A run holds several blocks of a window that is shorter than it. The last may be cut off, and
  // its suffixes then end in elements of the entering run.
  static DPREDUCE_INLINE void slide(const Work& work, const Item& item, const Tally& between) {
    const u32 team = item.team;
    const auto starts = [&](int j) DPREDUCE_LAMBDA { return work.starts >> j & 1; };
    Element runs[2][Span];
    item.mover.load(runs, {item.from(work, item.first - work.window), item.from(work, item.first)},
                    absent(work));
    auto &suffixes = runs[0], &entering = runs[1];
    Element shared{Fold<Op>::sample(between.state), 0};
    if constexpr (kFewRegisters) {
      shared = with_others<false>(work, shared, suffixes, team);
      shared = with_others<true>(work, shared, entering, team);
    } else if (team > 1) {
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
    T results[Span];
    running = absent(work);
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) {
      running = either(starts(j), entering[j], folded(running, entering[j]));
      const Element all = folded(suffixes[j], running);
      if constexpr (kFinishesInTurn) {
        suffixes[j] = all;
      } else {
        results[j] = Own::finished(Fold<Op>::state(all.sample), all.present + T(u32(between.count)),
                                   all.present >= missing, work, settled<Op>(work));
      }
    }
    if constexpr (kFinishesInTurn) {
      each_in_turn(suffixes, [&](Element& all, int) DPREDUCE_LAMBDA {
        all.sample = Own::finished(Fold<Op>::state(all.sample), all.present + T(u32(between.count)),
                                   all.present >= missing, work, settled<Op>(work));
      });
      DPREDUCE_UNROLL
      for (int j = 0; j < Span; ++j) results[j] = suffixes[j].sample;
    }
    item.mover.store(results, item.results(work));
  }

  static DPREDUCE_INLINE void link(const Work& work, Kept* totals, Kept* earlier) {
    const auto links = Links < Tally,
               sizeof(Kept) <= 8 ? 8 : 1 > ::of(work, totals, Tally::of_none());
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
