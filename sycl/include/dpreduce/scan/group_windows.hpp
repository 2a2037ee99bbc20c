// Moving windows on a GPU. An item takes a piece of the axis, and the piece that lies a window
// before. What lies between those belongs to all its windows.
#pragma once

#include <dpreduce/scan/group_tile.hpp>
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

 public:
  using Work = scan::Work;
  struct Memory {
    Run runs[kSubGroups][kTileLanes];
    Tile<Element, Result, Span> entering[kSubGroups];
    Tile<Element, Kept, kFolds ? 1 : Span> leaving[kSubGroups];
  };
  static_assert(sizeof(Memory) <= 48 << 10);

  // Once they are linked, `earlier` has what lies before each piece in its block, and `totals` what
  // lies after it.
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Kept* const totals = array_at<Kept>(frame.scratch);
    Kept* const earlier = array_at<Kept>(frame.scratch, work.earlier_at);
    if (work.stage() == Stage::kLink) return link(work, totals, earlier);
    const i64 job = item_job(work.pass);
    const Located at = Located::of(job, work);
    const i64 offset = at.piece * work.piece;
    const i32 count = job < work.pass.jobs ? lesser(work.piece, work.block - offset) : 0;
    const Item item{at.block * work.block + offset, at.row, at.column, count,
                    Mover<Op, Span>(frame, work, memory.runs[target::sub_group()])};
    if (work.stage() == Stage::kTotal) {
      const Kept own = Kept::of(total_of(work, memory, item, item.first, count));
      if (count) totals[job] = own;
      return;
    }
    Tally between = Tally::of_none();
    if (work.linked) {
      if (count) between.merge(Kept(earlier[job]));
      if (count && at.block) between.merge(Kept(totals[job - work.pieces * at.pitch]));
    } else {
      // A short window's is read again. Every item then has a whole block.
      DPREDUCE_ROLLED
      for (i64 gap = work.window - work.block; gap > 0; gap -= Span) {
        const i32 size = count ? lesser<i64>(gap, Span) : 0;
        between.merge(total_of(work, memory, item, item.first - gap, size));
      }
    }
    if constexpr (kFolds) {
      in_registers(work, memory.entering[target::sub_group()], item, between);
    } else {
      in_tiles(work, memory, item, between);
    }
  }

 private:
  struct Item {
    i64 first, row, column;
    i32 count;
    Mover<Op, Span> mover;

    DPREDUCE_INLINE Run from(const Work& work, i64 i, i32 size) const {
      return Run::clipped(work.position(row, i, column), -i, work.length - i, size);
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

  static DPREDUCE_INLINE Tally total_of(const Work& work, Memory& memory, const Item& item,
                                        i64 first, i32 size) {
    auto& tile = memory.entering[target::sub_group()];
    Tally total = Tally::of_none();
    if constexpr (kFolds) {
      Element elements[Span];
      item.mover.load(elements, tile, item.from(work, first, size), absent(work));
      const Element all =
          pairwise(elements, [](Element a, Element b) DPREDUCE_LAMBDA { return folded(a, b); });
      total.merge(Kept{all.sample, u32(all.present)});
    } else {
      item.mover.load(tile, item.from(work, first, size), absent(work));
      DPREDUCE_ROLLED
      for (i32 j = 0; j < size; ++j)
        total.take(tile.template get<Element>(j), work.index(first + j));
    }
    return total;
  }

  // The piece may hold several blocks of a window that is shorter than it.
  template <class OwnTile>
  static DPREDUCE_INLINE void in_registers(const Work& work, OwnTile& tile, const Item& item,
                                           const Tally& between) {
    const auto starts = [&](int j) DPREDUCE_LAMBDA { return work.starts >> j & 1; };
    Element suffixes[Span], entering[Span];
    item.mover.load(suffixes, tile, item.from(work, item.first - work.window, item.count),
                    absent(work));
    item.mover.load(entering, tile, item.from(work, item.first, item.count), absent(work));
    const Element shared{Fold<Op>::sample(between.state), 0};
    Element running = shared;
    DPREDUCE_UNROLL
    for (int j = Span - 1; j >= 0; --j) {
      const Element own = suffixes[j];
      suffixes[j] = running;
      running = either(starts(j), shared, folded(own, running));
    }
    const T missing = lesser<i64>(greater<i64>(work.min_count - i64(between.count), 0), 4 * Span);
    Result results[Span];
    running = absent(work);
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) {
      running = either(starts(j), entering[j], folded(running, entering[j]));
      const Element all = folded(suffixes[j], running);
      StateOf<Op> state = identity_of<Op>();
      absorb_one<Op>(state, all.sample, 0);
      results[j] = Own::finished(state, all.present + T(u32(between.count)), all.present >= missing,
                                 work, settled<Op>(work));
    }
    item.mover.store(results, tile, item.results(work));
  }

  static DPREDUCE_INLINE void in_tiles(const Work& work, Memory& memory, const Item& item,
                                       Tally prefix) {
    auto& entering = memory.entering[target::sub_group()];
    auto& leaving = memory.leaving[target::sub_group()];
    const i64 old = item.first - work.window;
    item.mover.load(leaving, item.from(work, old, item.count), absent(work));
    item.mover.load(entering, item.from(work, item.first, item.count), absent(work));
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
    const auto links = Links<Tally>::of(work, totals, Tally::of_none());
    DPREDUCE_ROLLED
    for (i64 way = 1; way >= -1; way -= 2) {
      Tally running = either(way > 0, links.around.before, links.around.after);
      links.each(totals, way, [&](i64 slot, const Kept& own) DPREDUCE_LAMBDA {
        (way > 0 ? earlier : totals)[slot] = Kept::of(running);
        running.merge(own);
      });
    }
  }
};

}  // namespace dpreduce::scan
