// Moving windows on a GPU. An item takes a piece of one block, and the same piece of the block
// before.
#pragma once

#include <dpreduce/scan/group_tile.hpp>
#include <dpreduce/scan/window.hpp>

namespace dpreduce::scan {

template <class Op, int Span>
class GroupWindows {
  using Own = Window<Op>;
  using Element = typename Own::Element;
  using Tally = typename Own::Tally;
  using Kept = typename Own::Kept;
  using Result = ResultOf<Op>;

 public:
  using Work = scan::Work;
  struct Memory {
    Run runs[kSubGroups][kTileLanes];
    Tile<Element, Result, Span> entering[kSubGroups];
    Tile<Element, Kept, Span> leaving[kSubGroups];
  };
  static_assert(sizeof(Memory) <= 48 << 10);

  // Once they are linked, `earlier` has what lies before each piece in its block, and `totals` what
  // lies after it.
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Tally* const totals = array_at<Tally>(frame.scratch);
    Tally* const earlier = array_at<Tally>(frame.scratch, work.earlier_at);
    if (work.stage() == Stage::kLink) return link(work, totals, earlier);
    const i64 job = item_job(work.pass);
    const Located at = Located::of(job, work);
    const i64 offset = at.piece * work.piece, first = at.block * work.window + offset;
    const i32 count = job < work.pass.jobs ? lesser(work.piece, work.window - offset) : 0;
    const auto run_from = [&](i64 start, i64 i) DPREDUCE_LAMBDA {
      return Run::clipped(start, -i, work.length - i, count);
    };
    const Mover<typename Op::Value> mover(frame, work, memory.runs[target::sub_group()]);
    auto& entering = memory.entering[target::sub_group()];
    auto& leaving = memory.leaving[target::sub_group()];
    const Run own = run_from(work.position(at.row, first, at.column), first);
    mover.template load<Element>(entering, own);
    Tally prefix = Tally::of_none(), suffix = Tally::of_none();
    if (work.stage() == Stage::kTotal) {
      DPREDUCE_ROLLED
      for (i32 j = 0; j < own.end; ++j) {
        prefix.take(entering.template get<Element>(j), work.index(first + j));
      }
      if (count) totals[job] = prefix;
      return;
    }

    const i64 old = first - work.window, old_job = job - work.pieces * at.pitch;
    const Run last = run_from(work.position(at.row, old, at.column), old);
    mover.template load<Element>(leaving, last);
    if (count && work.linked) {
      prefix = earlier[job];
      if (at.block) suffix = totals[old_job];
    } else if (count) {
      DPREDUCE_ROLLED
      for (i64 gap = -at.piece; gap < 0; ++gap) prefix.merge(Tally(totals[job + gap * at.pitch]));
      DPREDUCE_ROLLED
      for (i64 gap = 1; gap < (at.block ? work.pieces - at.piece : 0); ++gap) {
        suffix.merge(Tally(totals[old_job + gap * at.pitch]));
      }
    }
    DPREDUCE_ROLLED
    for (i32 j = count - 1; j >= 0; --j) {
      const Element element = leaving.template get<Element>(j);
      leaving.put(j, Kept::of(suffix));
      if (last.has(j)) suffix.take(element, work.index(old + j));
    }
    DPREDUCE_ROLLED
    for (i32 j = 0; j < count; ++j) {
      if (j < own.end) prefix.take(entering.template get<Element>(j), work.index(first + j));
      entering.put(j, Own::result(prefix, leaving.template get<Kept>(j), work));
    }
    const i64 written = first - work.after;
    mover.template store<Result>(entering,
                                 run_from(work.place(at.row, written, at.column), written));
  }

 private:
  static DPREDUCE_INLINE void link(const Work& work, Tally* totals, Tally* earlier) {
    const auto links = Links<Tally>::of(work, totals, Tally::of_none());
    Tally before = links.around.before, after = links.around.after;
    DPREDUCE_ROLLED
    for (i64 piece = links.begin; piece < links.end; ++piece) {
      const Tally own = totals[links.slot(piece)];
      earlier[links.slot(piece)] = before;
      before.merge(own);
    }
    DPREDUCE_ROLLED
    for (i64 piece = links.end - 1; piece >= links.begin; --piece) {
      const Tally own = totals[links.slot(piece)];
      totals[links.slot(piece)] = after;
      after.merge(own);
    }
  }
};

}  // namespace dpreduce::scan
